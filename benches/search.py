"""How near the search comes to the true structure, and to the experts'."""

import knowstate as ks
import numpy as np
import pandas as pd
from calibration import correlated_skills, skill_table
from harness import data, once, show


def random_order(items, states, random):
    """Adds random prerequisites until there are no more than so many states."""
    names, pairs = random.permutation(items).tolist(), []
    near = [(first, second) for first in range(items) for second in range(first + 1, items)]
    for count, at in enumerate(random.permutation(len(near)), 1):
        pairs.append((names[near[at][0]], names[near[at][1]]))
        if count >= 2 * (items - 10):
            structure = ks.Structure.from_prerequisites(pairs, range(items))
            if len(structure) <= states:
                return structure
    raise ValueError("no order has so few states")


def truth_of(kind, items, size, seed, noise=0.15):
    """`size` counts the skills of a table, and else the states."""
    random = np.random.default_rng(seed)
    if kind == "skills":
        table = skill_table(items, size, random)
        structure = ks.Structure.from_skills(table)
        probability = correlated_skills(structure, table, random)
    else:
        is_order = kind == "prerequisites"
        structure = (
            random_order(items, size, random)
            if is_order
            else ks.Structure.random(items, size, seed=seed)
        )
        probability = random.dirichlet(np.full(len(structure), 5))
    slip, guess = random.uniform(noise / 5, noise, (2, items))
    return ks.blim.Model(structure, slip=slip, guess=guess, probability=probability)


def per_student(train, structure, test):
    fit = ks.blim.fit(train, structure, starts=2, tolerance=1e-3)
    return np.average(fit.diagnose(test).log_probability, weights=ks.read_responses(test).counts)


def recovered(kind, items, size, seed, students=3000):
    truth = truth_of(kind, items, size, seed)
    answers, new = truth.simulate(students, seed=seed), truth.simulate(5000, seed=seed + 1000)
    proposal, seconds = once(lambda: ks.blim.propose(answers, seed=seed))
    found, true = (set(each.prerequisites()) for each in (proposal.structure, truth.structure))
    sure = set(proposal.prerequisites.query("share >= 0.8").index)
    return {
        "truth": kind,
        "items": items,
        "states": len(truth.structure),
        "best": proposal.best,
        "behind": per_student(answers, truth.structure, new)
        - per_student(answers, proposal.structure, new),
        "times the states": len(proposal.structure) / len(truth.structure),
        "precision": len(found & true) / len(found) if found else np.nan,
        "recall": len(found & true) / len(true) if true else np.nan,
        "precision of the firm": len(sure & true) / len(sure) if sure else np.nan,
        "called firm": "It is firm" in proposal.summary(),
        "seconds": seconds,
    }


DESIGNS = [
    *[("prerequisites", *each) for each in ((10, 40), (20, 150), (30, 150), (30, 800))],
    *[("skills", *each) for each in ((10, 3), (20, 5), (30, 7))],
    *[("states", *each) for each in ((10, 30), (20, 100), (30, 200))],
]


def independent(items, students, seed):
    random = np.random.default_rng(seed)
    return (random.random((students, items)) < random.uniform(0.2, 0.8, items)).astype(int)


def mended(seed, flipped, students=2000):
    """Of a table of 5 skills and 30 items."""
    random = np.random.default_rng(seed)
    table = skill_table(30, 5, random)
    slip, guess = random.uniform(0.05, 0.2, (2, 30))
    answers = ks.blim.Model(ks.Structure.from_skills(table), slip=slip, guess=guess).simulate(
        students, seed=seed
    )
    is_flipped = random.permutation(table.size).reshape(table.shape) < flipped * table.size
    is_wrong = (
        ks.blim.check_skills(answers, table ^ is_flipped, resamples=0).table != table
    ).to_numpy()
    return {
        "flipped": flipped,
        "students": students,
        "mended": 1 - is_wrong[is_flipped].mean() if flipped else np.nan,
        "right ones changed": is_wrong[~is_flipped].mean(),
    }


def search_recovery():
    # Constants were chosen on the seeds 0 to 12.
    show(
        "The search, with 3,000 students",
        [recovered(*design, seed) for design in DESIGNS for seed in (21, 22, 23)],
    )
    rows = [
        {
            "items": items,
            "students": students,
            "no structure": np.mean(
                [
                    ks.blim.propose(
                        independent(items, students, seed), resamples=0, effort=0.1
                    ).best
                    == "no structure"
                    for seed in range(10)
                ]
            ),
        }
        for items, students in ((5, 100), (10, 3000), (20, 300))
    ]
    show("Independent items", rows)
    rows = [
        mended(seed, flipped, students)
        for flipped in (0.1, 0)
        for students in (2000, 300)
        for seed in range(30)
    ]
    show("check_skills", pd.DataFrame(rows).groupby(["flipped", "students"]).mean().reset_index())
    return []


def smoothed(train, structure):
    """Else one answer that a rate of 0 rules out would decide the comparison."""
    fit = ks.blim.fit(train, structure, starts=4, priors={"slip": (0.5, 0.5), "guess": (0.5, 0.5)})
    counts = len(train) * fit.probability + 1 / len(fit.structure)
    return ks.blim.Model(
        fit.structure,
        slip=fit.items["slip"],
        guess=fit.items["guess"],
        probability=counts / counts.sum(),
    )


def against_experts(name, experts, seed=1):
    """Constants were chosen on the folds of seed 0."""
    responses = ks.read_responses(
        data(f"tests/{name}_responses.csv"),
        items=ks.read_structure(data(f"tests/{experts[0]}.csv")).items,
    )
    answers = (
        responses.to_frame()
        .drop(columns="count", errors="ignore")
        .take(np.repeat(range(len(responses)), responses.counts.astype(int)))
    )
    answers = answers.reset_index(drop=True)
    folds, rows, kinds = np.random.default_rng(seed).permutation(len(answers)) % 5, [], []
    for fold in range(5):
        train, test = answers[folds != fold], answers[folds == fold]
        proposal = ks.blim.propose(train, resamples=0)
        structures = [proposal.structure, *(data(f"tests/{each}.csv") for each in experts)]
        rows.append(
            np.array([smoothed(train, each).diagnose(test).log_probability for each in structures])
        )
        kinds.append(f"{proposal.best} ({len(proposal.structure)})")
    ours, *theirs = np.hstack(rows)
    best = max(theirs, key=np.mean)
    return {
        "data": name,
        "search": ours.mean(),
        "experts": best.mean(),
        "se of the gap": (ours - best).std() / len(ours) ** 0.5,
        "found": ", ".join(kinds),
    }


EXPERTS = {
    "probability": ["probability_k1_structure", "probability_k2_structure"],
    "chess": ["chess_dst1_structure", "chess_dst3_structure", "chess_dst4_structure"],
    "fraction": ["fraction_skills"],
    "ecpe": ["ecpe_skills"],
}


def search_experts():
    show(
        "Five-fold log-likelihood per student", [against_experts(*each) for each in EXPERTS.items()]
    )
    return []


def search_study():
    """The 2009 design, with no candidates given."""
    rows = []
    for noise in (0.1, 0.25, 0.5, 1):
        for seed in range(5):
            random, structure = np.random.default_rng(seed), ks.Structure.random(20, 200, seed=seed)
            weights, (slip, guess) = random.uniform(size=200), random.uniform(0, noise, (2, 20))
            answers = ks.blim.Model(
                structure, slip=slip, guess=guess, probability=weights / weights.sum()
            ).simulate(1000, seed=seed)
            for cap in (0.1, 0.25, 1):
                found = ks.blim.propose(
                    answers, family="states", max_slip=cap, max_guess=cap, held_out=0, resamples=0
                ).candidates["states"]
                distances = {
                    "found to true": found.discrepancy(structure).mean,
                    "true to found": structure.discrepancy(found).mean,
                }
                rows.append({"rates up to": noise, "cap": cap, "states": len(found), **distances})
    show(
        "The 2009 study by search",
        pd.DataFrame(rows).groupby(["rates up to", "cap"]).mean().reset_index(),
    )
    return []
