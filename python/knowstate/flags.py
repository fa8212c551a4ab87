"""Reasons to doubt an estimate, in the same words for both models."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from knowstate.errors import counted, listing
from knowstate.labels import Array
from knowstate.rules import LOWER, UPPER, Rules

#: A rate this close to a bound is on it.
ON_BOUND = 1e-4
#: An answer tells next to nothing if knowing raises its chance by less than this.
UNINFORMATIVE = 0.01
#: Fewer expected trials than this are no evidence.
NO_EVIDENCE = 1e-3

MEANINGS = {
    "no evidence": "the data say nothing about some rate",
    "on its upper bound": "a rate is on its upper bound, and the data would take it higher",
    "on its lower bound": "a rate is on its lower bound, which probably understates it",
    "above .5": "guess or slip is above .5, and an error that is likelier than not is hard to "
    "believe",
    "uninformative": "uninformative, as knowing makes a right answer no likelier",
}


def on_cap(values: Array, rules: Rules) -> Array:
    return (values >= rules.table[..., UPPER] - ON_BOUND) & ~rules.fixed


def on_floor(values: Array, rules: Rules) -> Array:
    return (values <= rules.table[..., LOWER] + ON_BOUND) & ~rules.fixed


def rate_flags(values: Array, evidence: Array, rules: Rules) -> dict[str, Array]:
    """From each flag to the labels that have it. The arrays are rates x labels."""
    flags = {}
    unknown = (evidence < NO_EVIDENCE) & ~rules.fixed
    capped, floored = on_cap(values, rules), on_floor(values, rules)
    for row, rate in enumerate(rules.rates):
        flags[f"{rate}: no evidence"] = unknown[row]
        flags[f"{rate} on its upper bound"] = capped[row] & ~unknown[row]
        flags[f"{rate} on its lower bound"] = floored[row] & ~unknown[row]
        if rate in ("guess", "slip"):
            flags[f"{rate} above .5"] = (values[row] > 0.5 + ON_BOUND) & ~unknown[row]
    noise = values[rules.rates.index("guess")] + values[rules.rates.index("slip")]
    flags["uninformative"] = noise > 1 - UNINFORMATIVE
    return flags


def join_flags(flags: Mapping[str, Array]) -> Array:
    """Each label's flags as one text, which is empty if it has none."""
    kinds, kind_of_label = np.unique(np.array(list(flags.values())), axis=1, return_inverse=True)
    names = np.array(list(flags))
    return np.array(["; ".join(names[kind]) for kind in kinds.T], object)[kind_of_label.ravel()]


def _by_kind(flags: Mapping[str, Array], kind: str) -> list[str]:
    return [name for name in flags if name.endswith(kind)]


def leading_flags(flags: Mapping[str, Array], kinds: Iterable[str]) -> dict[str, Array]:
    """Only each label's first flag, in the order of `kinds`."""
    names = [name for kind in kinds for name in _by_kind(flags, kind)]
    table = np.array([flags[name] for name in names])
    return dict(zip(names, table & (table.cumsum(axis=0) == 1), strict=True))


def explain_flags(
    flags: Mapping[str, Array], labels: Sequence[object], noun: str, meanings: Mapping[str, str]
) -> list[str]:
    """One sentence per kind of flag that occurs."""
    sentences = []
    for kind, meaning in meanings.items():
        places = np.flatnonzero(np.any([flags[name] for name in _by_kind(flags, kind)], axis=0))
        if len(places):
            names = listing((labels[place] for place in places.tolist()), most=5)
            sentences.append(f"{counted(len(places), noun)} ({names}): {meaning}.")
    return sentences
