"""Where a model and its data differ, and whether chi-square may judge that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.bitsets import BitSets, to_strings
from knowstate.base.labels import Array, index_of
from knowstate.blim.parameters import Parameters
from knowstate.data.responses.responses import Booklets

#: The most response patterns that are listed to check the expected counts.
MOST_PATTERNS = 2**18


def _probabilities(model: Parameters, patterns: Array) -> Array:
    no_features = BitSets(1, np.zeros((len(model.structure), 1), np.uint64))
    found = model.core.diagnose(patterns, no_features)
    return np.exp(found["log_probability"][found["pattern"]])


def is_sparse(model: Parameters, booklets: Booklets) -> bool:
    """Cochran's rule: no expected count below 1, and at most a fifth below 5."""
    if booklets.possible_patterns > min(MOST_PATTERNS, float(booklets.students.sum()) / 4):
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


def pattern_residuals(model: Parameters, booklets: Booklets) -> pd.DataFrame:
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
