"""How often the verdicts on structures are wrong, by simulation."""

from dataclasses import dataclass, field
from itertools import pairwise, product

import knowstate as ks
import numpy as np
import pandas as pd
from harness import show

#: The fewest replicates that give a test of exactly 5%, which leaves the time for more data sets.
REPLICATES = 19


def skill_table(items, skills, random):
    """Each skill has two items to itself, as far as items go; the others need two or three."""
    table = np.zeros((items, skills), int)
    for item, row in enumerate(table):
        own = item < min(2 * skills, max(skills, items - 4))
        row[
            [item % skills]
            if own
            else random.choice(skills, random.integers(2, min(skills, 3) + 1), False)
        ] = 1
    return pd.DataFrame(table, [f"q{item}" for item in range(items)]).add_prefix("s")


def correlated_skills(structure, table, random):
    """The states' probabilities where all skills rise with one ability."""
    ability = random.normal(size=(200_000, 1))
    chance = 1 / (1 + np.exp(random.uniform(-0.8, 0.8, table.shape[1]) - 1.5 * ability))
    profiles, counts = np.unique(
        (random.random(chance.shape) < chance) @ 2 ** np.arange(table.shape[1]), return_counts=True
    )
    held = profiles[:, None] >> np.arange(table.shape[1]) & 1
    place = {state.tobytes(): at for at, state in enumerate(structure.to_frame().to_numpy(bool))}
    states = [place[state.tobytes()] for state in (1 - held) @ table.to_numpy().T == 0]
    return np.bincount(states, counts, len(structure)) / counts.sum()


@dataclass(frozen=True)
class Design:
    """`size` counts skills, or states if they are random; a chain needs none."""

    kind: str
    items: int
    size: int
    students: int
    guess: float
    booklets: bool = False
    weighted: bool = False
    options: dict = field(default_factory=dict)
    data_sets: int = 400

    def truth(self, seed=0):
        random, probability = np.random.default_rng(seed), None
        if self.kind == "chain":
            structure = ks.Structure.from_prerequisites(
                pairwise(f"q{item}" for item in range(self.items))
            )
        elif self.kind == "random":
            structure = ks.Structure.random(
                [f"q{item}" for item in range(self.items)], self.size, seed=seed
            )
            probability = random.dirichlet(np.ones(self.size))
        else:
            table = skill_table(self.items, self.size, random)
            structure = ks.Structure.from_skills(table)
            if self.kind == "correlated skills":
                probability = correlated_skills(structure, table, random)
        slip, guess = (
            random.uniform(0.05, 0.15, self.items),
            self.guess * random.uniform(0.8, 1.1, self.items),
        )
        return ks.blim.Model(structure, slip=slip, guess=guess, probability=probability)

    def answers(self, truth, seed):
        answers, random = (
            truth.simulate(self.students, seed=seed).to_frame(),
            np.random.default_rng(seed),
        )
        if self.booklets:  # Each of three booklets leaves out a third of the items.
            answers = answers.mask(
                np.arange(self.students)[:, None] % 3 == np.arange(self.items) % 3
            )
        return (
            answers.assign(weight=random.lognormal(0, 0.6, self.students))
            if self.weighted
            else answers
        )

    def describe(self, truth):
        extras = [name for name in ("booklets", "weighted") if getattr(self, name)]
        extras += [name for name in self.options if name != "max_slip"]
        return {
            "states": f"{len(truth.structure)} ({self.kind})",
            "items": self.items,
            "students": self.students,
            "guess": self.guess,
            "also": ", ".join(extras),
            "data sets": self.data_sets,
        }


CAPS = {"max_slip": 0.25, "max_guess": 0.25}
PRIORS = {"priors": {"slip": (2, 18), "guess": (3, 17)}}
GRID = [
    Design("chain", 4, 0, 100, 0.05),
    Design("chain", 4, 0, 5000, 0.2),
    Design("random", 5, 12, 1000, 0.2),
    Design("chain", 6, 0, 500, 0.2, booklets=True),
    Design("skills", 9, 3, 500, 0.6),
    Design("skills", 9, 3, 5000, 0.2, options=CAPS),
    Design("skills", 12, 4, 500, 0.2, weighted=True),
    Design("skills", 20, 6, 100, 0.2),
    Design("correlated skills", 12, 8, 200, 0.2, data_sets=200),
    Design("skills", 20, 6, 200, 0.2, options=CAPS),
    Design("skills", 20, 6, 200, 0.2, options=PRIORS),
    Design("skills", 20, 7, 200, 0.2),
    Design("correlated skills", 20, 7, 200, 0.2),
    Design("correlated skills", 21, 5, 1000, 0.2, booklets=True, data_sets=200),
    Design("correlated skills", 28, 3, 3000, 0.6, data_sets=200),
    Design("random", 20, 200, 1000, 0.05, data_sets=200),
    Design("random", 12, 300, 500, 0.2, data_sets=100),
    Design("correlated skills", 18, 9, 350, 0.2, data_sets=100),
    Design("skills", 100, 6, 300, 0.2, booklets=True, data_sets=200),
    Design("correlated skills", 40, 11, 300, 0.2, data_sets=100),
    Design("random", 100, 2000, 5000, 0.2, data_sets=20),
]


def bootstraps(design, truth, data_sets):
    for seed in range(data_sets):
        fit = ks.blim.fit(
            design.answers(truth, seed), truth.structure, starts=2, tolerance=1e-3, **design.options
        )
        yield fit.bootstrap(REPLICATES, seed=10**6 + seed)


def level_and_coverage(design, data_sets, with_intervals):
    """Intervals cost more than the test, so they are made for the first data sets only."""
    truth, rejected, by_g2, covered, widths = design.truth(), [], [], [], []
    for number, boot in enumerate(bootstraps(design, truth, data_sets)):
        rejected.append(boot.p_value <= 0.05)
        by_g2.append(boot.p_value_g2 <= 0.05)
        if number < with_intervals:
            for rate in ("slip", "guess"):
                rows = boot.items.dropna(subset=f"{rate}_low")
                low, high, true = (
                    rows[f"{rate}_low"],
                    rows[f"{rate}_high"],
                    truth.items[rate][rows.index],
                )
                covered += list((low <= true) & (true <= high))
                widths += list(high - low)
    return {
        **design.describe(truth),
        "rejected": np.mean(rejected),
        "by G2": np.mean(by_g2),
        "covered": np.mean(covered),
        "least width": min(widths),
    }


def structures():
    rows = [
        level_and_coverage(each, each.data_sets, min(each.data_sets // 4, 1000 // each.items))
        for each in GRID
    ]
    show("True structures: the test's level, and the 95% intervals", rows)
    return []


def with_wrong_rows(table, random):
    """Two items need other skills than they do."""
    wrong = table.copy()
    for item in random.choice(len(table), 2, replace=False):
        while (wrong.iloc[item] == table.iloc[item]).all():
            wrong.iloc[item] = random.permutation(table.iloc[item])
    return wrong


def power(data_sets):
    """Each data set has a skill table of its own, on 20 items and 6 skills."""
    found = []
    for seed in range(data_sets):
        random = np.random.default_rng(seed)
        table = skill_table(20, 6, random)
        wrong = with_wrong_rows(table, random)
        truth = ks.blim.Model(ks.Structure.from_skills(table), slip=0.1, guess=0.2)
        answers = truth.simulate(1000, seed=seed)
        boot, sound = (
            ks.blim.fit(answers, ks.Structure.from_skills(each), starts=4).bootstrap(39)
            for each in (wrong, table)
        )
        found.append(
            {
                "rejected": boot.p_value <= 0.05,
                "by G2": boot.p_value_g2 <= 0.05,
                "worst item is wrong": (wrong != table).any(axis=1)[boot.item_misfit.index[0]],
                "true table, an item named": (sound.item_misfit["p_value"] <= 0.05).any(),
                "true table, a pair named": (sound.pair_misfit["p_value"] <= 0.05).any(),
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def choices(guess, students, data_sets):
    """How often `compare`, and BIC without a cap, pick the generator among three candidates."""
    random = np.random.default_rng(0)
    table = skill_table(20, 3, random)
    candidates = {
        "free skills": ks.Structure.from_skills(table),
        "a hierarchy within them": ks.Structure.from_skills(table, [("s0", "s1"), ("s1", "s2")]),
        "two other rows": ks.Structure.from_skills(with_wrong_rows(table, random)),
    }
    for name, structure in candidates.items():
        truth = ks.blim.Model(structure, slip=0.1, guess=guess * random.uniform(0.8, 1.2, 20))
        found = [
            ks.blim.compare(truth.simulate(students, seed=seed), candidates, starts=2)
            for seed in range(data_sets)
        ]
        yield {
            "guess": guess,
            "students": students,
            "generator": name,
            "compare": np.mean([each.best == name for each in found]),
            "uncapped BIC": np.mean([each.winners[1] == name for each in found]),
        }


def choices_under_caps(noise, data_sets):
    """The 2009 design, in which a wrong structure may buy its fit with high rates."""
    found = []
    for seed in range(data_sets):
        candidates = {
            number: ks.Structure.random(8, 20, seed=3 * seed + number) for number in range(3)
        }
        slip, guess = np.random.default_rng(seed).uniform(0, noise, (2, 8))
        answers = ks.blim.Model(candidates[0], slip=slip, guess=guess).simulate(150, seed=seed)
        found.append(ks.blim.compare(answers, candidates, starts=4))
    return {
        "rates up to": noise,
        "compare": np.mean([each.best == 0 for each in found]),
        "uncapped BIC": np.mean([each.winners[1] == 0 for each in found]),
    }


def wrong_structures():
    show("Two wrong rows of 20, with 1,000 students", [power(200)])
    designs = product((0.05, 0.12, 0.25, 0.6), (100, 500, 3000))
    show("Choosing the generator", [row for design in designs for row in choices(*design, 30)])
    show(
        "Random structures, 8 items x 20 states x 150 students",
        [choices_under_caps(noise, 200) for noise in (0.1, 0.25, 0.5)],
    )
    return []
