"""Reasons to doubt an estimate. They are data until `join` or `explain` words them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from knowstate.base.errors import counted, listing
from knowstate.base.labels import Array
from knowstate.estimation.rules import Rules

#: A rate this close to a bound is on it.
ON_BOUND = 1e-4
#: An answer tells next to nothing if knowing raises its chance by less than this.
UNINFORMATIVE = 0.01
#: Fewer expected trials than this are no evidence.
NO_EVIDENCE = 1e-3


class Flag(NamedTuple):
    #: With `{}` for the rate, if it concerns one.
    name: str
    meaning: str = ""
    rate: str = ""

    def of(self, rate: str) -> "Flag":
        return Flag(self.name, self.meaning, rate)

    def __str__(self) -> str:
        return self.name.format(self.rate)


#: From each flag to whether each item or skill has it.
Flags: TypeAlias = dict[Flag, Array]

UNKNOWN = Flag("{}: no evidence", "the data say nothing about some rate")
ON_CAP = Flag(
    "{} on its upper bound", "a rate is on its upper bound, and the data would take it higher"
)
ON_FLOOR = Flag(
    "{} on its lower bound", "a rate is on its lower bound, which probably understates it"
)
ABOVE_HALF = Flag(
    "{} above .5",
    "guess or slip is above .5, and an error that is likelier than not is hard to believe",
)
TELLS_NOTHING = Flag("uninformative", "uninformative, as knowing makes a right answer no likelier")
OF_RATES = (UNKNOWN, ON_CAP, ON_FLOOR, ABOVE_HALF, TELLS_NOTHING)


def on_cap(values: Array, rules: Rules) -> Array:
    return (values >= rules.upper - ON_BOUND) & ~rules.fixed


def on_floor(values: Array, rules: Rules) -> Array:
    return (values <= rules.lower + ON_BOUND) & ~rules.fixed


def rate_flags(values: Array, evidence: Array, rules: Rules) -> Flags:
    """The arrays are rates x labels."""
    flags = {}
    unknown = (evidence < NO_EVIDENCE) & ~rules.fixed
    capped, floored = on_cap(values, rules), on_floor(values, rules)
    for row, rate in enumerate(rules.rates):
        flags[UNKNOWN.of(rate)] = unknown[row]
        flags[ON_CAP.of(rate)] = capped[row] & ~unknown[row]
        flags[ON_FLOOR.of(rate)] = floored[row] & ~unknown[row]
        if rate in ("guess", "slip"):
            flags[ABOVE_HALF.of(rate)] = (values[row] > 0.5 + ON_BOUND) & ~unknown[row]
    noise = values[rules.rates.index("guess")] + values[rules.rates.index("slip")]
    return flags | {TELLS_NOTHING: noise > 1 - UNINFORMATIVE}


def of_kind(flags: Flags, kind: Flag) -> Flags:
    """Whichever rate they concern."""
    return {flag: labels for flag, labels in flags.items() if flag.of("") == kind}


def any_of(flags: Flags) -> Array:
    return np.any(list(flags.values()), axis=0)


def leading(flags: Flags, kinds: Iterable[Flag]) -> Flags:
    """Only each label's first flag, in the order of `kinds`."""
    ordered = [flag for kind in kinds for flag in of_kind(flags, kind)]
    table = np.array([flags[flag] for flag in ordered])
    return dict(zip(ordered, table & (table.cumsum(axis=0) == 1), strict=True))


def join(flags: Flags) -> Array:
    """Each label's flags as one text, which is empty if it has none."""
    kinds, kind_of_label = np.unique(np.array(list(flags.values())), axis=1, return_inverse=True)
    names = np.array(list(map(str, flags)))
    return np.array(["; ".join(names[kind]) for kind in kinds.T], object)[kind_of_label.ravel()]


def explain(flags: Flags, labels: Sequence[object], noun: str, kinds: Iterable[Flag]) -> list[str]:
    """One sentence per kind of flag that occurs."""
    sentences = []
    for kind in kinds:
        if places := np.flatnonzero(any_of(of_kind(flags, kind))).tolist():
            names = listing((labels[place] for place in places), most=5)
            sentences.append(f"{counted(len(places), noun)} ({names}): {kind.meaning}.")
    return sentences
