"""Bounds, priors, fixed values and ties: what constrains the rates of either model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, Option, listing
from knowstate.base.labels import Array, locate, positions
from knowstate.options.fitting import Constraints

STRONGEST_PRIOR = 1e12
#: Products of smaller rates could underflow, and make possible answers seem impossible.
LEAST_RATE = 1e-20


class Prior(NamedTuple):
    """Pseudo-counts that are added to the data's: `yes` for the event and `no` against it."""

    yes: float
    no: float

    @classmethod
    def from_mean(cls, mean: float, strength: float) -> "Prior":
        """A prior that weighs as much as `strength` observations with this mean."""
        mean = limits.number("a prior's mean", mean)
        strength = limits.number("a prior's strength", strength, 0, STRONGEST_PRIOR)
        return cls(mean * strength, (1 - mean) * strength)


class LearnedPrior(Prior):
    """The mean of the priors that were learned, for new skills; the others keep their own."""

    by_skill: Mapping[Any, Prior]


def _pair(name: str, value: Any, most: float) -> tuple[float, float]:
    if not isinstance(value, Sequence | np.ndarray) or len(value) != 2:
        raise InputError(f"{name} must be a pair of numbers, not {value!r}")
    return limits.number(name, value[0], 0, most), limits.number(name, value[1], 0, most)


class Rules(NamedTuple):
    """The constraints, as arrays of rates x items or skills."""

    rates: tuple[str, ...]
    #: A fixed rate has equal bounds.
    lower: Array
    upper: Array
    #: The prior's counts.
    yes: Array
    no: Array
    #: The first label that each is tied to, which may be itself.
    leaders: Array

    @property
    def fixed(self) -> Array:
        return self.lower == self.upper

    @property
    def prior_strength(self) -> Array:
        return self.yes + self.no

    @property
    def is_leader(self) -> Array:
        """Tied rates are one parameter, which the first of them stands for."""
        return self.leaders == np.arange(self.leaders.shape[1])

    @property
    def slots(self) -> Array:
        """The number of the parameter that each rate is."""
        numbers = self.is_leader.cumsum().reshape(self.leaders.shape) - 1
        return numbers[np.arange(len(self.rates))[:, None], self.leaders]

    def take(self, where: Any) -> "Rules":
        return Rules(self.rates, *(values[where] for values in self[1:]))

    def check(self, labels: Sequence[Any], noun: str, monotone: bool) -> None:
        lower, upper = self.lower, self.upper
        for rate, label in np.argwhere(lower > upper)[:1]:
            raise InputError(
                f"the {self.rates[rate]} of {noun} {listing([labels[label]])} cannot be at least "
                f"{lower[rate, label]:g} and at most {upper[rate, label]:g}; "
                "check its bounds, its fixed value and its ties"
            )
        least = lower[self.rates.index("guess")] + lower[self.rates.index("slip")]
        if monotone and (least > 1).any():
            raise InputError(
                f"the bounds or fixed values of {noun} {listing([labels[least.argmax()]])} make "
                "guess + slip exceed 1; lower them, or set ",
                Option("monotone", False),
            )


def make_rules(
    rates: tuple[str, ...],
    labels: Sequence[Any],
    noun: str,
    given: Constraints,
    *,
    absent_labels_ok: bool = False,
) -> Rules:
    lower, upper, yes, no = np.zeros((4, len(rates), len(labels)))
    upper[:] = 1
    leaders = np.tile(np.arange(len(labels)), (len(rates), 1))

    def by_rate(option: str, settings: object) -> Iterable[tuple[int, str, Any]]:
        if settings is not None and not isinstance(settings, Mapping):
            raise InputError(f"{option} must map the names of rates to values, not be {settings!r}")
        for rate, setting in (settings or {}).items():
            limits.one_of(f"a rate in {option}", rate, rates)
            yield rates.index(rate), f"{option}[{rate!r}]", setting

    def find(names: Iterable[Any], option: str) -> Array:
        return positions(names, labels) if absent_labels_ok else locate(names, labels, noun, option)

    def spread(option: str, setting: Any, read: Callable[[str, Any], Any]) -> tuple[Any, Array]:
        """The labels that a setting applies to, and a pair of numbers for each."""
        if not isinstance(setting, Mapping | pd.Series):
            return slice(None), np.array([read(option, setting)])
        pairs = [read(f"{option}[{label!r}]", value) for label, value in setting.items()]
        places = find(setting.keys(), option)
        return places[places >= 0], np.array(pairs).reshape(-1, 2)[places >= 0]

    def narrow(rate: int, option: str, setting: Any, read: Callable[[str, Any], Any]) -> None:
        places, pairs = spread(option, setting, read)
        lower[rate, places] = np.maximum(lower[rate, places], pairs[:, 0])
        upper[rate, places] = np.minimum(upper[rate, places], pairs[:, 1])

    for name, cap in (("slip", given.max_slip), ("guess", given.max_guess)):
        narrow(rates.index(name), f"max_{name}", cap, lambda *named: (0, limits.number(*named)))
    for rate, option, setting in by_rate("bounds", given.bounds):
        narrow(rate, option, setting, partial(_pair, most=1))
    for rate, option, setting in by_rate("fixed", given.fixed):
        narrow(rate, option, setting, lambda *named: (limits.number(*named),) * 2)
    for rate, option, setting in by_rate("priors", given.priors):
        places, pairs = spread(option, setting, partial(_pair, most=STRONGEST_PRIOR))
        yes[rate, places], no[rate, places] = pairs.T
        if isinstance(setting, LearnedPrior):
            own = positions(labels, setting.by_skill)
            yes[rate, own >= 0], no[rate, own >= 0] = np.array(list(setting.by_skill.values()))[
                own[own >= 0]
            ].T
    for rate, option, setting in by_rate("ties", given.ties):
        for group in _groups(option, setting, labels, noun):
            places = find(group, option)
            joined = np.isin(leaders[rate], leaders[rate, places[places >= 0]])
            leaders[rate, joined] = joined.argmax()
        for values, pooling in ((lower, "max"), (upper, "min"), (yes, "mean"), (no, "mean")):
            values[rate] = pd.Series(values[rate]).groupby(leaders[rate]).transform(pooling)

    if ((upper > 0) & (upper < LEAST_RATE)).any():
        raise InputError(f"a rate cannot be held below {LEAST_RATE:g}, except at exactly 0")
    rules = Rules(rates, lower, upper, yes, no, leaders)
    rules.check(labels, noun, given.monotone)
    return rules


def _groups(option: str, setting: Any, labels: Sequence[Any], noun: str) -> Sequence[Any]:
    if isinstance(setting, str) and setting == "all":
        return [labels]
    kinds = (list, tuple, set, frozenset)
    if isinstance(setting, kinds) and all(isinstance(group, kinds) for group in setting):
        return list(setting)
    raise InputError(f"{option} must be 'all' or a list of lists of {noun}s, not {setting!r}")
