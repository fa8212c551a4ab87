"""The effects that a fit finds, and the rates that they give."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knowstate import _core
from knowstate.base.labels import Array
from knowstate.bkt.rates import RATES

#: The step of numerical slopes, in logits.
STEP = 1e-2


class Plan(NamedTuple):
    """What the core is to fit."""

    skills: int
    items: int
    #: Per feature and rate, whether the one may move the other.
    moves: list[list[bool]]
    ability: bool
    drift: bool
    forgetting: bool
    max_guess: float
    max_slip: float
    tolerance: float
    max_iterations: int


class Logits(NamedTuple):
    """Each effect has an entry per rate."""

    overall: Array
    #: Per SD.
    ability: Array
    features: Array
    skills: Array
    items: Array
    #: Features x (mean, SD).
    scales: Array
    drift: float
    max_guess: float
    max_slip: float

    def skill_rates(self) -> Array:
        """Of an average student on an average item: for each skill, and last for a new one."""
        skills = np.arange(len(self.skills) + 1, dtype=np.uint32)
        return _core.Individual(self).rates(skills, np.full(len(skills), -1, np.int32))

    def item_rates(self) -> Array:
        """The same in an average skill: for each item, and last for a new one."""
        items = np.arange(len(self.items) + 1, dtype=np.int32)
        return _core.Individual(self).rates(np.full(len(items), len(self.skills), np.uint32), items)

    def difficulties(self) -> Array:
        """By how much each item lowers the logit of a right first attempt at a skill."""
        initial, _, guess, slip, _ = self.item_rates().T
        right = guess + initial * (1 - slip - guess)
        logits = np.log(right) - np.log1p(-right)
        return logits[-1] - logits[:-1]

    def errors(self, of: Callable[["Logits"], Array], effects: str, covariances: Array) -> Array:
        """By the delta method, of something with a row per skill or per item, as `effects` says."""
        own, steps = getattr(self, effects), STEP * np.eye(len(RATES))
        slopes = (
            np.array([of(self._replace(**{effects: own + step})) for step in steps]) - of(self)
        ) / STEP
        matrices = covariances.reshape(-1, len(RATES), len(RATES))
        return np.sqrt(np.einsum("ai...,iab,bi...->i...", slopes, matrices, slopes).clip(0))
