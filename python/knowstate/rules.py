"""Bounds, priors, fixed values and ties: the options that constrain the rates of either model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.errors import InputError, Option, listing
from knowstate.labels import Array, locate, positions

LOWER, UPPER, YES, NO = range(4)
STRONGEST_PRIOR = 1e12
#: Products of smaller rates could underflow, and make possible answers seem impossible.
LEAST_RATE = 1e-20

#: One value for all, or a mapping from items or skills to their own.
PerLabel = float | Mapping[Any, float]
#: From the name of a rate to its setting.
PerRate = Mapping[str, Any] | None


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
    """The constraints on each rate of each item or skill."""

    rates: tuple[str, ...]
    #: Rates x labels x (lower, upper, prior yes, prior no). A fixed rate has equal bounds.
    table: Array
    #: Rates x labels: the first label that each is tied to, which may be itself.
    leaders: Array

    @property
    def fixed(self) -> Array:
        return self.table[..., LOWER] == self.table[..., UPPER]

    def parameters(self) -> tuple[Array, Array]:
        """The parameter that each rate of each label is, and each parameter's row of `table`."""
        is_leader = self.leaders == np.arange(self.leaders.shape[1])
        numbers = is_leader.cumsum().reshape(is_leader.shape) - 1
        slots = numbers[np.arange(len(self.rates))[:, None], self.leaders]
        return slots.astype(np.uint32), self.table[is_leader]

    def free_parameters(self) -> int:
        return int(((self.leaders == np.arange(self.leaders.shape[1])) & ~self.fixed).sum())

    def check(self, labels: Sequence[Any], noun: str, monotone: bool) -> None:
        lower, upper = self.table[..., LOWER], self.table[..., UPPER]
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
    *,
    monotone: bool,
    max_slip: PerLabel = 1,
    max_guess: PerLabel = 1,
    bounds: PerRate = None,
    fixed: PerRate = None,
    priors: PerRate = None,
    ties: PerRate = None,
    absent_labels_ok: bool = False,
) -> Rules:
    table = np.zeros((len(rates), len(labels), 4))
    table[..., UPPER] = 1
    leaders = np.tile(np.arange(len(labels)), (len(rates), 1))

    def by_rate(option: str, given: PerRate) -> Iterable[tuple[int, str, Any]]:
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"{option} must map the names of rates to values, not be {given!r}")
        for rate, setting in (given or {}).items():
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
        table[rate, places, LOWER] = np.maximum(table[rate, places, LOWER], pairs[:, 0])
        table[rate, places, UPPER] = np.minimum(table[rate, places, UPPER], pairs[:, 1])

    for name, cap in (("slip", max_slip), ("guess", max_guess)):
        narrow(rates.index(name), f"max_{name}", cap, lambda *given: (0, limits.number(*given)))
    for rate, option, setting in by_rate("bounds", bounds):
        narrow(rate, option, setting, partial(_pair, most=1))
    for rate, option, setting in by_rate("fixed", fixed):
        narrow(rate, option, setting, lambda *given: (limits.number(*given),) * 2)
    for rate, option, setting in by_rate("priors", priors):
        places, pairs = spread(option, setting, partial(_pair, most=STRONGEST_PRIOR))
        table[rate, places, YES:] = pairs
        if isinstance(setting, LearnedPrior):
            own = positions(labels, setting.by_skill)
            table[rate, own >= 0, YES:] = np.array(list(setting.by_skill.values()))[own[own >= 0]]
    for rate, option, setting in by_rate("ties", ties):
        for group in _groups(option, setting, labels, noun):
            places = find(group, option)
            joined = np.isin(leaders[rate], leaders[rate, places[places >= 0]])
            leaders[rate, joined] = joined.argmax()
        shared = pd.DataFrame(table[rate]).groupby(leaders[rate])
        for column, pooling in enumerate(["max", "min", "mean", "mean"]):
            table[rate, :, column] = shared[column].transform(pooling)

    if ((table[..., UPPER] > 0) & (table[..., UPPER] < LEAST_RATE)).any():
        raise InputError(f"a rate cannot be held below {LEAST_RATE:g}, except at exactly 0")
    rules = Rules(rates, table, leaders)
    rules.check(labels, noun, monotone)
    return rules


def _groups(option: str, setting: Any, labels: Sequence[Any], noun: str) -> Sequence[Any]:
    if isinstance(setting, str) and setting == "all":
        return [labels]
    kinds = (list, tuple, set, frozenset)
    if isinstance(setting, kinds) and all(isinstance(group, kinds) for group in setting):
        return list(setting)
    raise InputError(f"{option} must be 'all' or a list of lists of {noun}s, not {setting!r}")
