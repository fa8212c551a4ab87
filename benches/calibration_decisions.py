"""How often the advice to a tutor's designers, and to teachers, is wrong."""

import knowstate as ks
import numpy as np
from harness import random_tracing, show


def _advice(students, seed):
    random = np.random.default_rng(seed)
    log = random_tracing(6, seed).simulate(students=students, practices=12, seed=seed)
    log["item"] = random.integers(10, size=len(log))
    # The two halves are equally wrong, so neither should clearly win.
    for name in ("halves", "other halves"):
        log[name] = 2 * log["skill"] + random.integers(2, size=len(log))
    log["merged"] = log["skill"] // 2
    ranking = ks.bkt.compare(log, ["skill", "merged"], starts=2).table
    fit = ks.bkt.fit(log)
    sound = fit.evaluate(log)
    faulty = log.assign(
        correct=log["correct"].mask(
            (log["item"] == 0) & (log["skill"] == 0) & (random.random(len(log)) < 0.5), 0
        )
    )
    status = fit.class_report(log).to_frame().stack()
    known = log.groupby(["student", "skill"])["known"].last().to_numpy()
    return {
        "true model clearly best": ranking["clear"]["merged"],
        "false model clearly best": ranking["clear"]["skill"],
        "one of two equals clearly best": ks.bkt.compare(log, ["halves", "other halves"], starts=2)
        .table["clear"]
        .any(),
        "any false odd item": len(sound.odd_items) > 0,
        "any false gap": sound.skills_to_review["gap"].any(),
        "faulty item named": (0, 0) in ks.bkt.fit(faulty).evaluate(faulty).odd_items.index,
        "mastered and known": known[status == "mastered"].mean(),
        "stuck and known": known[status == "stuck"].mean(),
    }


def advice():
    rows = []
    for students in (10, 50, 300):
        found = [_advice(students, seed) for seed in range(100)]
        rows.append(
            {"students": students}
            | {name: np.nanmean([each[name] for each in found]) for name in found[0]}
        )
    show("Advice, on 100 logs of 6 skills and 12 practices", rows)
    return []
