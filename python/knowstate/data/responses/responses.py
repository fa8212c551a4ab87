"""Answers to one test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, Coded, index_of, positions
from knowstate.output.results import Result, immutable, lazy
from knowstate.output.summary import Summary, reading_notes


class Booklets(NamedTuple):
    """The distinct patterns, grouped by the set of items that they answer."""

    patterns: Array
    counts: Array
    of_pattern: Array
    #: Per booklet: its items, and its number of students.
    items: Array
    students: Array

    @property
    def possible_patterns(self) -> int:
        """The number that could occur, less one per booklet."""
        sizes = Counter(self.items.sum(axis=1).tolist())
        return sum((2**size - 1) * booklets for size, booklets in sizes.items())


@immutable
class Responses(Result):
    """Students' answers to a set of items, as `knowstate.read_responses` returns them."""

    #: Rows x items: 1 is right, 0 is wrong and -1 is no answer.
    answers: Array
    #: How many students each row stands for.
    counts: Array
    items: tuple[Any, ...]
    #: False if the items had no names of their own, so that they may be matched by position.
    named: bool = True
    row_labels: pd.Index | None = None
    #: How the source was read.
    notes: tuple[str, ...] = ()
    left_out: tuple[tuple[str, int], ...] = ()
    #: The sampling weight of each row's students, with a mean of 1; None if all weigh the same.
    weights: Array | None = None
    #: False if the items merely came in this order, as in a long table.
    in_order: bool = True
    #: Each row's group or occasion, and their column.
    groups: Coded | None = None
    group_column: str | None = None

    def __len__(self) -> int:
        return len(self.answers)

    @property
    def students(self) -> float:
        """The number of students who answered anything."""
        return float(self.counts[(self.answers >= 0).any(axis=1)].sum())

    @property
    def weighted_counts(self) -> Array:
        return self.counts if self.weights is None else self.counts * self.weights

    @property
    def design_effect(self) -> float:
        """How many of these students tell as much as one of equally weighted ones (Kish 1965)."""
        return (
            1.0 if self.weights is None else float(np.average(self.weights**2, weights=self.counts))
        )

    @lazy
    def prepared(self) -> _core.Prepared:
        """Made once, for any number of structures."""
        return self.counted_as(self.weighted_counts)

    def counted_as(self, counts: Array) -> _core.Prepared:
        return _core.Prepared(self.answers, np.array([counts * own for own in self.members]))

    @property
    def members(self) -> list[Array]:
        """Per group, whether each row is in it."""
        if self.groups is None:
            return [np.ones(len(self), bool)]
        return [self.groups.codes == group for group in range(len(self.groups.labels))]

    @lazy
    def by_group(self) -> "list[Responses]":
        if self.groups is None:
            return [self]
        return [replace(self.take(rows), groups=None) for rows in self.members]

    @lazy
    def booklets(self) -> Booklets:
        return Booklets(**self.prepared.booklets())

    def of_items(self, items: Sequence[Any], *, partial: bool = False) -> "Responses":
        """With just these items, by name. With `partial`, nobody answered those that it lacks."""
        columns = positions(items, self.items, loosely=True)
        others = [self.items[at] for at in sorted({*range(len(self.items))} - {*columns.tolist()})]
        if (columns < 0).any() and (others or not partial):
            extra = f"only the responses have {listing(others)} and " if others else ""
            lacking = listing(item for item, at in zip(items, columns, strict=True) if at < 0)
            raise InputError(
                f"the items do not match: {extra}only the structure has {lacking}; correct the "
                "names, or project the structure onto fewer items"
            )
        answers = np.ascontiguousarray(self.answers[:, columns])
        answers[:, columns < 0] = -1
        notes = (*self.notes, f"left out the columns {listing(others)}") if others else self.notes
        return replace(self, answers=answers, items=tuple(items), notes=notes, in_order=True)

    def take(self, rows: Array) -> "Responses":
        return replace(
            self,
            answers=self.answers[rows],
            counts=self.counts[rows],
            row_labels=self.index[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups.take(rows).compact(),
        )

    @property
    def dropped(self) -> dict[str, int]:
        """From each reason to the number of rows that were left out for it."""
        return dict(self.left_out)

    @property
    def index(self) -> pd.Index:
        # Parquet keeps a RangeIndex in notes that only pandas reads.
        is_numbered = self.row_labels is None
        return pd.Index(np.arange(len(self)), name="student") if is_numbered else self.row_labels

    def to_frame(self) -> pd.DataFrame:
        """One column per item, with NaN for no answer, and any `count`, group and `weight`."""
        missing = self.answers < 0
        values = np.where(missing, np.nan, self.answers) if missing.any() else self.answers
        frame = pd.DataFrame(values, self.index, index_of(self.items), copy=True)
        if (self.counts != 1).any():
            frame["count"] = self.counts.copy()
        if self.groups is not None:
            frame[self.group_column] = self.groups.values()
        return frame if self.weights is None else frame.assign(weight=self.weights.copy())

    def describe(self) -> Summary:
        facts = {
            "students": f"{self.students:,.10g}",
            "items": len(self.items),
            "missing answers": f"{np.average(self.answers < 0, 0, self.counts).mean():.1%}",
        }
        return Summary("Responses", facts, reading_notes(self.notes, self.dropped))
