"""The statistical results that the docs quote."""

import knowstate as ks
import numpy as np
import pandas as pd
from harness import IMAGES, data, log_frame, show
from scipy.special import expit


def recovery():
    studies = [ks.blim.recovery_study(seed=seed) for seed in (1, 2, 3)]
    shares = pd.concat(study.table for study in studies).groupby(
        ["true_bound", "fit_bound", "statistic"]
    )["p0"]
    show(
        "p0 over three seeds",
        shares.agg(lambda p0: f"{p0.min():.2f} to {p0.max():.2f}").unstack().reset_index(),
    )
    show("Mean statistics, first seed", studies[0].table.query("fit_bound == 1"))
    for name, figure in studies[0].figures().items():
        figure.savefig(IMAGES / f"study-{name}.png", dpi=80)
    graded = ks.blim.recovery_study(
        distances=[0.5, 1, 2], true_bounds=[0.5, 0.1], fit_bounds=[1, 0.1], data_sets=50, seed=1
    )
    show("Candidates at chosen distances", graded.table.query("statistic == 'g2'"))
    return []


def worked_examples():
    structures = {
        name: data(f"tests/chess_{name}_structure.csv") for name in ("dst1", "dst3", "dst4")
    }
    comparison = ks.blim.compare(data("tests/chess_responses.csv"), structures, bootstrap=100)
    print(comparison, comparison.relax(), sep="\n")
    show(
        "Chess",
        [
            {"candidate": name, "bootstrap p": comparison.fit(name).bootstrap(1000).p_value}
            for name in structures
        ],
    )

    fit = ks.blim.fit(data("tests/fraction_responses.csv"), data("tests/fraction_skills.csv"))
    print(fit.diagnose(fit.responses).describe().tables["The class, by skill"])
    tests = {
        level: fit.simulate_adaptive(fit.responses, confidence=level)
        for level in (0.5, 0.7, 0.8, 0.9)
    }
    show(
        "Adaptive tests that replay the fraction students",
        [
            {
                "confidence": level,
                "items": each.mean_length,
                "reached it": (each.students["probability"] >= level).mean(),
                "same state": each.agreement,
                "same per item": each.item_agreement,
            }
            for level, each in tests.items()
        ],
    )
    return []


def reading_tutor(seed=1):
    """The shape of Beck and Chang's data, with rates drawn from their priors.

    Common words are better known at first.
    """
    random = np.random.default_rng(seed)
    frequency = 1 / np.arange(1, 3533)
    rates = {rate: random.beta(*prior, len(frequency)) for rate, prior in ks.bkt.BECK_CHANG.items()}
    commonness = (np.log(frequency) - np.log(frequency).mean()) / np.log(frequency).std()
    rates["initial"] = expit(0.4 + 0.4 * commonness + random.normal(0, 0.4, len(frequency)))
    truth, rows = ks.bkt.Model(pd.DataFrame(rates)), 1_950_000
    design = {
        "student": np.sort(random.integers(360, size=rows)),
        "skill": random.choice(len(frequency), rows, p=frequency / frequency.sum()),
        "correct": 1,
    }
    log = ks.read_log(truth.simulate(design, seed=seed))
    return truth, *log.split(0.5), pd.Series(np.log(frequency))


def priors():
    truth, *simulated = reading_tutor()
    logs = {"simulation": simulated}
    for name in ("assistments09", "statics"):
        train, test = log_frame(name), log_frame(name, "test")
        logs[name] = ks.read_log(train), ks.read_log(test), np.log(train["skill_id"].value_counts())

    def row(name, method, model):
        _, test, frequency = logs[name]
        evaluation, practices = model.evaluate(test), model.practice_to_mastery()
        gain = evaluation.versus(plain.evaluate(test)).table.loc["auc"]
        return {
            "log": name,
            "priors": method,
            "AUC": evaluation.auc,
            "se": evaluation.auc_se,
            "over none": gain["difference"],
            "its se": gain["se"],
            "log-likelihood": evaluation.log_likelihood,
            "learn <= .002": (model.skills["learn"] <= 0.002).sum(),
            "median practice": practices.median(),
            "over 100": (practices > 100).sum(),
            "R2": model.regress_initial(frequency).r_squared,
        }

    rows, few = [], []
    for name, (train, test, _) in logs.items():
        plain = ks.bkt.fit(train, priors=None)
        models = {
            "none": plain,
            "Beck & Chang": ks.bkt.fit(train, priors=ks.bkt.BECK_CHANG),
            "learned": ks.bkt.fit(train),
        }
        models |= (
            {"truth": truth}
            if name == "simulation"
            else {"learned, per item": ks.bkt.fit(train, guess_slip_by="item")}
        )
        rows += [row(name, method, model) for method, model in models.items()]
        if name != "simulation":
            samples = [train.split(0.05, seed=seed)[1] for seed in range(20)]
            none, learned = (
                np.array([ks.bkt.fit(sample, priors=each).evaluate(test).auc for sample in samples])
                for each in (None, "learned")
            )
            few.append(
                {
                    "log": name,
                    "none": none.mean(),
                    "learned": learned.mean(),
                    "least gain": min(learned - none),
                    "most": max(learned - none),
                }
            )
    show("Priors, on held-out students", rows)
    show("AUC when trained on 5% of the students, 20 samples", few)

    table = pd.DataFrame(
        {"initial": [0.56, 0.36, 0.01], "learn": 0.1, "guess": [0, 0.3, 0.53], "slip": 0.05},
        ["Knowledge", "Guess", "Reading Tutor"],
    )
    ks.bkt.Model(table).plot_learning(practices=40).savefig(IMAGES / "identifiability.png", dpi=80)
    ks.bkt.fit(logs["simulation"][0], priors=ks.bkt.BECK_CHANG).plot_parameters().savefig(
        IMAGES / "priors.png", dpi=80
    )
    return []
