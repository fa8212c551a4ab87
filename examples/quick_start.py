"""Both models, on data that are made here."""

import knowstate as ks

# One test. Each of three skills has two items to itself, and two more items need a pair of them.
skills = {
    "item": ["add 1", "add 2", "halve 1", "halve 2", "round 1", "round 2", "mean", "estimate"],
    "add": [1, 1, 0, 0, 0, 0, 1, 1],
    "halve": [0, 0, 1, 1, 0, 0, 1, 0],
    "round": [0, 0, 0, 0, 1, 1, 0, 1],
}
structure = ks.Structure.from_skills(skills)
responses = ks.blim.Model(structure, slip=0.1, guess=0.15).simulate(1000)
fit = ks.blim.fit(responses, structure)
print(fit.bootstrap(1000), end="\n\n")

# Practice over time.
rates = {"skill": ["fractions", "decimals"], "initial": [0.2, 0.5], "learn": [0.1, 0.25]}
log = ks.bkt.Model({**rates, "guess": 0.2, "slip": 0.1}).simulate(students=300, seed=1)
tracing = ks.bkt.fit(log)
print(tracing, end="\n\n")

tracker = tracing.tracker()
print(f"After one right answer: {tracker.update('ana', 'fractions', True):.2f}")
