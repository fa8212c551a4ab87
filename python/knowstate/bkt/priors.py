"""Priors for tracing: presets, and priors learned from the spread of many skills."""

from collections.abc import Mapping

import numpy as np

from knowstate.labels import Array
from knowstate.rules import Prior

#: Beck and Chang's (2007). Their guess suits speech recognition and harms most other data.
BECK_CHANG: Mapping[str, Prior] = {
    "initial": Prior(9, 6),
    "learn": Prior(2, 9),
    "guess": Prior(19, 9),
    "slip": Prior(1, 15),
}
#: Where learned priors start, and what they stay when skills are few.
WEAK: Mapping[str, Prior] = {
    "initial": Prior(1, 1),
    "learn": Prior(1, 3),
    "guess": Prior(1, 3),
    "slip": Prior(1, 5),
    "forget": Prior(1, 19),
}

ROUNDS = 3
FEWEST_SKILLS = 10
#: A skill with this many trials has half the say of a huge one. Smaller ones mostly echo the prior.
HALF_WEIGHT = 100.0
#: Limits on the number of observations that a learned prior weighs as. Expected counts vary less
#: than real ones, so with little data the strength would otherwise feed on itself.
WEAKEST, STRONGEST = 2.0, 10.0
#: How hard classes are pulled towards their skill before there is evidence on that.
CLASS_STRENGTH = 5.0


def learn_strength(counts: Array, means: Array, strength: float) -> float:
    """The beta-binomial's strength, by the method of moments, for (yes, no) around known means.

    Each row is weighted by how well its own data determine it under the `strength` so far.
    """
    trials = counts.sum(axis=1)
    weights = (trials / (trials + strength)) ** 2
    spread = np.maximum(means * (1 - means), 1e-9)
    excess = weights @ ((counts[:, 0] / trials - means) ** 2 - spread / trials)
    correlation = excess / (weights @ (spread * (1 - 1 / trials)))
    return float(np.clip(1 / max(correlation, 1e-9) - 1, WEAKEST, STRONGEST))


def learn_prior(counts: Array, so_far: Prior) -> Prior:
    """A beta-binomial fitted to the skills' expected (yes, no) counts of one rate."""
    counts = counts[counts.sum(axis=1) > 1.5]
    if len(counts) < FEWEST_SKILLS:
        return so_far
    counts = counts[np.lexsort(counts.T)]  # The sums must not depend on the skills' names.
    weights = 1 / (counts.sum(axis=1) + HALF_WEIGHT)
    mean = float(np.clip(weights @ counts[:, 0] / (weights @ counts.sum(axis=1)), 0.005, 0.995))
    return Prior.from_mean(mean, learn_strength(counts, np.array(mean), sum(so_far)))
