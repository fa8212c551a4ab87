"""Where a model and its data differ, and whether chi-square may judge that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.bitsets import BitSets
from knowstate.blim.model import Model
from knowstate.labels import Array, index_of
from knowstate.responses import Responses, to_strings

#: The most response patterns that are listed to check the expected counts.
MOST_CELLS = 2**18


class Booklets(NamedTuple):
    """The distinct patterns, grouped by the set of items that they answer."""

    patterns: Array
    counts: Array
    of_pattern: Array
    #: Per booklet: its items, and its number of students.
    items: Array
    students: Array

    @classmethod
    def of(cls, responses: Responses) -> "Booklets":
        patterns, counts = _core.distinct_patterns((responses.answers, responses.weighted_counts))
        seen = BitSets.pack(patterns >= 0)
        is_new = np.append(True, (seen.words[1:] != seen.words[:-1]).any(axis=1))
        of_pattern = is_new.cumsum() - 1
        return cls(
            patterns, counts, of_pattern, patterns[is_new] >= 0, np.bincount(of_pattern, counts)
        )

    @property
    def cells(self) -> int:
        """The number of patterns that could occur, less one per booklet."""
        sizes, booklets = np.unique(self.items.sum(axis=1), return_counts=True)
        return sum(
            (2**size - 1) * count
            for size, count in zip(sizes.tolist(), booklets.tolist(), strict=True)
        )


def _probabilities(model: Model, patterns: Array) -> Array:
    no_features = BitSets(1, np.zeros((len(model.structure), 1), np.uint64))
    found = model.core.diagnose((patterns, np.ones(len(patterns))), no_features, None)
    return np.exp(found["log_probability"][found["pattern"]])


def is_sparse(model: Model, booklets: Booklets) -> bool:
    """Cochran's rule: no expected count below 1, and at most a fifth below 5."""
    if booklets.cells > min(MOST_CELLS, booklets.students.sum() / 4):
        return True
    expected = []
    for items, students in zip(booklets.items, booklets.students, strict=True):
        if items.any():
            patterns = np.full((2 ** items.sum(), len(items)), -1, np.int8)
            patterns[:, items] = np.arange(len(patterns))[:, None] >> np.arange(items.sum()) & 1
            expected.append(students * _probabilities(model, patterns))
    counts = np.concatenate(expected)
    return bool(counts.min() < 1 or (counts < 5).mean() > 0.2)


def _largest_first(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values("residual", key=np.abs, ascending=False, kind="stable")


def pattern_residuals(model: Model, booklets: Booklets) -> pd.DataFrame:
    names = pd.Index(to_strings(booklets.patterns), name="pattern")
    chance = _probabilities(model, booklets.patterns)
    expected = booklets.students[booklets.of_pattern] * chance
    residual = (booklets.counts - expected) / np.sqrt(np.maximum(expected * (1 - chance), 1e-300))
    return _largest_first(
        pd.DataFrame(
            {"observed": booklets.counts, "expected": expected, "residual": residual}, names
        )
    )


def pair_residuals(margins: "_core.Margins", items: Sequence[Any]) -> pd.DataFrame:
    pairs, labels = np.nonzero(np.triu(margins["students"], 1)), index_of(items)
    names = pd.MultiIndex.from_arrays([labels[side] for side in pairs], names=["item", "other"])
    columns = {
        "observed": margins["observed"][pairs],
        "expected": margins["expected"][pairs],
        "residual": margins["residuals"][pairs],
    }
    return _largest_first(pd.DataFrame(columns, names))
