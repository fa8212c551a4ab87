"""Individual tracing: its predictions, its claims and its speed."""

import runpy
import sys
from dataclasses import replace

import knowstate as ks
import numpy as np
import pandas as pd
from harness import ROOT, data, log_frame, once, random_tracing, show, simulated_log, timed

sys.path.append(str(ROOT / "tests"))
from reference import individual_tutor

LOGS = ("assistments09", "statics", "assistments17")
INGREDIENTS = ("ability", "drift", "items", "forgetting", "spacing", "history")


def logistic(train, test):
    """The regression on practice counts that comes with the public data."""
    names = {"user_id": "student", "item_id": "item", "skill_id": "skill"}
    fit_predict = runpy.run_path(str(data("../baselines/logistic.py")))["fit_predict"]
    return fit_predict(train.rename(columns=names), test.rename(columns=names))


def gap_in_hindsight(model, test):
    """The worst gap on first attempts, with students in fifths by all of their answers."""
    fifths = pd.qcut(
        test.groupby("user_id")["correct"].mean().rank(method="first"), 5, labels=False
    )
    gaps = model.predict(test)["p_correct"] - test["correct"]
    first = ~test.duplicated(["user_id", "skill_id"])
    return gaps[first].groupby(test["user_id"].map(fifths)).mean().abs().max()


def individual():
    scores, ingredients, beliefs = [], [], []
    for name in LOGS:
        train, test = log_frame(name), ks.read_log(frame := log_frame(name, "test"), repeats="keep")
        fit, plain = ks.bkt.fit_individual(train), ks.bkt.fit(train)
        ours, chances = fit.evaluate(test), logistic(train, frame)
        rivals = {
            "logistic": replace(
                ours,
                forecasts=ours.forecasts._replace(chances=np.column_stack([1 - chances, chances])),
            ),
            "plain": plain.evaluate(test),
            "per item": ks.bkt.fit(train, guess_slip_by="item", forgetting=True).evaluate(test),
        }
        for rival, evaluation in rivals.items():
            scores.append({"log": name, "rival": rival, **ours.versus(evaluation).table.loc["auc"]})
        for left_out in INGREDIENTS:
            without = ks.bkt.fit_individual(train, **{left_out: False}).evaluate(test)
            ingredients.append(
                {"log": name, "without": left_out, **ours.versus(without).table.loc["auc"]}
            )
        for kind, model in {"individual": fit, "plain": plain}.items():
            fifths = model.evaluate(test).calibration_by_student(first_attempts=True)
            mastered = model.predict(frame)["known_before"] >= 0.95
            beliefs.append(
                {
                    "log": name,
                    "model": kind,
                    "worst gap": fifths.eval("predicted - observed").abs().max(),
                    "in hindsight": gap_in_hindsight(model, frame),
                    "right": frame["correct"].mean(),
                    "mastered": mastered.mean(),
                    "then right": frame["correct"][mastered].mean(),
                    "skills believed": (model.skills["flags"] == "").mean(),
                }
            )
    show("Held-out AUC", scores)
    show("What each ingredient adds", ingredients)
    show("Calibration by fifths on first attempts, and the meaning of mastery", beliefs)
    return []


def individual_verdicts():
    def row(students, skills, items, practices):
        found = []
        for seed in range(20):
            log, ability, difficulty = individual_tutor(students, skills, items, practices, seed)
            fit = ks.bkt.fit_individual(log)
            people, tasks = fit.abilities().sort_index(), fit.items
            coins = np.random.default_rng(seed).integers(2, size=len(log))
            half = log.assign(correct=log["correct"].where(log["skill"] % 2 == 0, coins))
            alike = random_tracing(skills, seed).simulate(log, seed=seed)
            found.append(
                {
                    "abilities covered": people["low"]
                    .le(ability)
                    .mul(people["high"].ge(ability))
                    .mean(),
                    "difficulties covered": pd.Series(difficulty[tasks.index], tasks.index)
                    .between(tasks["low"], tasks["high"])
                    .mean(),
                    "sound believed": (fit.skills["flags"] == "").mean(),
                    "noise believed": (
                        ks.bkt.fit_individual(half).skills.sort_index()["flags"][1::2] == ""
                    ).mean(),
                    "advised": "Students differ" in ks.bkt.fit(log).summary(),
                    "advised for nothing": "Students differ" in ks.bkt.fit(alike).summary(),
                }
            )
        return {
            "design": f"{students} x {skills} x {items} x {practices}",
            **pd.DataFrame(found).mean(),
        }

    designs = [
        (50, 4, 5, 6),
        (200, 10, 10, 8),
        (200, 10, 100, 8),
        (300, 40, 5, 10),
        (3000, 4, 20, 6),
    ]
    show("Students x skills x items per skill x practices", [row(*each) for each in designs])
    return []


def individual_speed():
    def row(name):
        train = log_frame(name)
        fit, time = timed(lambda: ks.bkt.fit_individual(train))
        _, peer = once(lambda: logistic(train, train[:100].assign(user_id=-1)))
        return {
            "log": name,
            "s": time,
            "passes": fit.iterations,
            "x logistic": peer / time,
            "x one thread": timed(lambda: ks.bkt.fit_individual(train, threads=1))[1] / time,
            "predict ms": 1e3 * timed(lambda: fit.predict(train))[1],
        }

    rows = list(map(row, LOGS))
    show("Individual tracing from a DataFrame", rows)
    large = simulated_log(10**7, 1000)
    large = large.assign(item=large["skill"] * 20 + large.index % 20, timestamp=large.index * 30)
    fit, time = once(lambda: ks.bkt.fit_individual(large))
    tracker, calls = fit.tracker(), large[:200_000].astype(int).to_numpy().tolist()
    _, each = once(
        lambda: [tracker.update(*call[:3], item=call[3], time=call[4]) for call in calls]
    )
    show(
        "Ten million answers",
        [{"s": time, "passes": fit.iterations, "us per update": 1e6 * each / len(calls)}],
    )
    return [
        (f"Individual tracing, {row['log']}", "logistic regression", row["x logistic"], 20)
        for row in rows
    ]
