"""Both models, on data that are made here."""

import knowstate as ks

# One test. Adding comes before subtracting and multiplying, and both come before dividing.
structure = ks.Structure.from_prerequisites(
    [("add", "subtract"), ("add", "multiply"), ("subtract", "divide"), ("multiply", "divide")]
)
responses = ks.blim.Model(structure, slip=0.1, guess=0.15).simulate(500, seed=1)
fit = ks.blim.fit(responses, structure, max_slip=0.25, max_guess=0.25)
print(fit.bootstrap(1000, seed=1), end="\n\n")

# Practice over time.
rates = {"skill": ["fractions", "decimals"], "initial": [0.2, 0.5], "learn": [0.1, 0.25]}
log = ks.bkt.Model({**rates, "guess": 0.2, "slip": 0.1}).simulate(students=300, seed=1)
tracing = ks.bkt.fit(log)
print(tracing, end="\n\n")

tracker = tracing.tracker()
print(f"After one right answer: {tracker.update('ana', 'fractions', True):.2f}")
