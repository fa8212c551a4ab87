"""How often the verdicts of skill diagnosis are wrong, by simulation."""

from itertools import product

import calibration
import knowstate as ks
import numpy as np
import pandas as pd
from harness import show

QUICK = {"starts": 2, "tolerance": 1e-3}


def m2_level(design, data_sets):
    truth, rows = design.truth(), []
    for seed in range(data_sets):
        answers = design.answers(truth, seed)
        fit = ks.blim.fit(answers, truth.structure, **QUICK, **design.options)
        p_value, items = fit.m2_p_value, fit.item_fit["p_value"]
        rows.append(
            {
                "p shown": p_value is not None,
                "rejected": np.nan if p_value is None else float(p_value <= 0.05),
                "an item named": np.nan if items.isna().all() else float(items.min() <= 0.05),
                "persons named": (fit.diagnose(answers).person_fit["p_value"] <= 0.05).mean(),
            }
        )
    return design.describe(truth) | pd.DataFrame(rows).mean().to_dict()


def power(data_sets):
    rows = []
    for seed in range(data_sets):
        random = np.random.default_rng(seed)
        table = calibration.skill_table(20, 6, random)
        wrong = calibration.with_wrong_rows(table, random)
        truth = ks.blim.Model(ks.Structure.from_skills(table), slip=0.1, guess=0.2)
        fit = ks.blim.fit(truth.simulate(1000, seed=seed), ks.Structure.from_skills(wrong), **QUICK)
        careless = pd.DataFrame(random.integers(2, size=(100, 20)), columns=table.index)
        rows.append(
            {
                "M2 rejects": (1 if fit.m2_p_value is None else fit.m2_p_value) <= 0.05,
                "a wrong row is named": (
                    fit.item_fit["p_value"][(wrong != table).any(axis=1)] <= 0.05
                ).any(),
                "coin-flipping students named": (
                    truth.diagnose(careless).person_fit["p_value"] <= 0.05
                ).mean(),
            }
        )
    return pd.DataFrame(rows).mean().to_dict()


def rule_tests(students, noise, data_sets):
    table = calibration.skill_table(18, 4, np.random.default_rng(0))
    rules = dict(zip(table.index[8:], ["dina", "dino", "gdina"] * 4, strict=False))
    truth = ks.blim.Model(ks.Structure.from_skills(table).with_rule(rules), slip=noise, guess=noise)
    tests = pd.concat(
        ks.blim.fit(
            truth.simulate(students, seed=seed), truth.structure, rule="gdina", **QUICK
        ).rule_tests
        for seed in range(data_sets)
    )
    true = tests.index.map(rules)
    return {
        "students": students,
        "rates": noise,
        **{
            f"true {rule} rejected": (tests[f"p_{rule}"][true == rule] <= 0.05).mean()
            for rule in ("dina", "dino")
        },
        "true gdina kept": (tests["rule"][true == "gdina"] == "gdina").mean(),
        "right rule chosen": (tests["rule"] == true).mean(),
    }


def two_groups(table, students, noise, gain, seed, rule="dina"):
    """Answers, and each group's shares. The second has `gain` more on the first skill's logit."""
    random, needs = np.random.default_rng(seed), table.to_numpy()
    intercepts = np.linspace(-0.5, 1, needs.shape[1]) + np.outer(
        [0, gain], np.arange(needs.shape[1]) == 0
    )
    group = np.arange(students) % 2
    held = random.logistic(size=(students, needs.shape[1])) < intercepts[
        group
    ] + 1.5 * random.normal(size=(students, 1))
    share = held @ needs.T / needs.sum(axis=1)
    chances = noise + (1 - 2 * noise) * (share if rule == "gdina" else share == 1)
    answers = pd.DataFrame(random.random(chances.shape) < chances, columns=table.index).assign(
        group=group
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    return answers, 1 / (1 + np.exp(-intercepts[..., None] - 1.5 * nodes)) @ weights / weights.sum()


def groups(students, noise, rule, distribution, weighted, data_sets):
    table, rows = calibration.skill_table(15, 4, np.random.default_rng(0)), []
    for seed, gain in product(range(data_sets), (0, 1)):
        answers, shares = two_groups(table, students, noise, gain, seed, rule)
        if weighted:
            answers["weight"] = np.random.default_rng(seed).lognormal(0, 0.6, students)
        fit = ks.blim.fit(
            answers,
            ks.Structure.from_skills(table),
            rule=rule,
            group="group",
            distribution=distribution,
            **QUICK,
        )
        found, gap, skills = fit.differences, shares[1] - shares[0], fit.skills
        claim = (
            {"true difference found": found["clear"].iloc[0]}
            if gain
            else {"any false difference": found["clear"].any()}
        )
        rows.append(
            {
                "shares covered": (
                    (skills["low"] <= shares.mean(axis=0)) & (shares.mean(axis=0) <= skills["high"])
                ).mean(),
                "differences covered": ((found["low"] <= gap) & (gap <= found["high"])).mean(),
                **{name: float(value) for name, value in claim.items()},
            }
        )
    design = {
        "students": students,
        "rates": noise,
        "rule": rule,
        "distribution": distribution,
        "weighted": weighted,
    }
    return design | pd.DataFrame(rows).mean().to_dict()


def limited_information():
    grid = [each for each in calibration.GRID if each.items <= 40]
    show(
        "M2, item fit and person fit, for true structures",
        [m2_level(each, each.data_sets) for each in grid],
    )
    show("Two wrong rows of 20, with 1,000 students", [power(100)])
    return []


def skill_verdicts():
    show(
        "The test of rules",
        [rule_tests(*design, 60) for design in product((200, 500, 2000), (0.1, 0.25))],
    )
    designs = [
        (200, 0.15, "dina", "free", False),
        (1000, 0.25, "dina", "free", False),
        (600, 0.15, "dina", "free", True),
        (600, 0.15, "gdina", "free", False),
        (600, 0.15, "dina", "higher-order", False),
    ]
    show("Shares of 4 skills in two groups", [groups(*design, 60) for design in designs])
    return []
