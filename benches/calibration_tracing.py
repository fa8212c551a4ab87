"""How often the verdicts on tracing are wrong, by simulation."""

import knowstate as ks
import numpy as np
import pandas as pd
from harness import random_tracing, show

RATES = ["initial", "learn", "guess", "slip"]


def coverage(skills, students, practices, data_sets=1, guess=None, alike=False, **options):
    """Of the 95% intervals, per rate. Skills that are `alike` all have the same rates."""
    covered, widths = [], []
    for seed in range(data_sets):
        rates = random_tracing(skills, seed).skills
        if alike:
            rates[:] = rates.iloc[0].to_numpy()
        rates = rates.assign(
            guess=guess or rates["guess"], forget=0.04 * options.get("forgetting", 0)
        )
        log = ks.bkt.Model(rates).simulate(students=students, practices=practices, seed=seed)
        log["item"] = np.random.default_rng(seed).integers(4, size=len(log))
        boot = ks.bkt.fit(log, **options).bootstrap(seed=seed)
        found = {}
        for rate in RATES:
            rows = boot.skills if rate in boot.skills else boot.by_item
            true = rates[rate][rows.index.get_level_values(0)].to_numpy()
            found[rate] = np.mean((rows[f"{rate}_low"] <= true) & (true <= rows[f"{rate}_high"]))
            widths.append((rows[f"{rate}_high"] - rows[f"{rate}_low"]).min())
        covered.append(found)
    also = [
        f"{name}={value}"
        for name, value in {"guess": guess, "alike": alike, **options}.items()
        if value or name == "priors"
    ]
    design = {
        "skills": skills,
        "students": students,
        "practices": practices,
        "also": ", ".join(also),
    }
    means = pd.DataFrame(covered).mean()
    return {**design, "covered": means.mean(), **means, "least width": min(widths)}


def believed(log):
    return np.mean(ks.bkt.fit(log).skills["flags"] == "")


def noise(skills, students, practices):
    """Each skill's answers are right at a constant rate of its own."""
    random = np.random.default_rng(students)
    student, skill, _ = np.indices((students, skills, practices)).reshape(3, -1)
    correct = random.random(len(skill)) < random.uniform(0.2, 0.9, skills)[skill]
    return pd.DataFrame({"student": student, "skill": skill, "correct": correct})


def tracing_verdicts():
    rows = [
        {
            "students": students,
            "practices": practices,
            "noise believed": believed(noise(300, students, practices)),
            "sound believed": believed(
                random_tracing(300).simulate(students=students, practices=practices)
            ),
        }
        for students, practices in [(25, 6), (100, 10), (300, 10), (1000, 10), (300, 50), (5000, 5)]
    ]
    show("300 skills of noise, and 300 sound ones", rows)
    return []


def tracing_intervals():
    rows = [
        coverage(200, 10, 5, 3),
        coverage(200, 25, 6, 3),
        coverage(200, 25, 6, 3, priors=None),
        coverage(3, 100, 8, 150),
        coverage(200, 100, 8, 3),
        coverage(200, 100, 8, 3, priors=None),
        coverage(30, 100, 8, 20, alike=True),
        coverage(200, 100, 8, 3, guess=0.05),
        coverage(200, 100, 8, 3, guess=0.6),
        coverage(200, 100, 8, 3, max_guess=0.4, max_slip=0.25),
        coverage(100, 200, 15, 3, forgetting=True),
        coverage(100, 200, 10, 3, guess_slip_by="item"),
        coverage(100, 5000, 8, 3),
    ]
    show("Tracing's 95% intervals", rows)
    return []
