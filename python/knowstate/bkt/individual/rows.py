"""A log as individual tracing takes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError
from knowstate.base.labels import Array, Coded, positions, texts
from knowstate.data.logs.log import Log
from knowstate.data.logs.timeline import order_across_skills
from knowstate.tables.answers import NO_ANSWER
from knowstate.tables.numbers import read_numbers
from knowstate.tables.table import MISSING

#: A feature gives its row away if, among its highest or lowest values, one outcome is this many
#: times rarer than elsewhere, where at least so many of that outcome were to be expected.
TELLING, FEWEST_EXPECTED = 50, 20
#: One that parts all right answers from all wrong ones does so with fewer of each.
FEWEST_TO_SPLIT = 8


_TRUTHS = {"true": 1, "false": 0} | dict.fromkeys(MISSING, np.nan)


class Rows(NamedTuple):
    student: Array
    #: Positions among the model's labels, and past them for new ones. No item is -1.
    skill: Array
    item: Array | None
    correct: Array
    order: Array | None
    answer_number: Array | None
    seconds: Array | None
    #: Rows x the user's features.
    given: Array

    @classmethod
    def of(
        cls,
        log: Log,
        skills: Array,
        items: Array | None,
        seconds: Array | None,
        features: Sequence[str],
    ) -> "Rows":
        given = np.empty((len(log), len(features)), np.float32)
        for column, name in enumerate(features):
            given[:, column] = _feature(log, name)
        numbers = None if log.answer_number is None else log.answer_number.astype(np.int64)
        student, order = log.student.codes.view(np.uint32), order_across_skills(log)
        return cls(
            student, skills.astype(np.uint32), items, log.correct, order, numbers, seconds, given
        )


def items_of(log: Log) -> Coded | None:
    return log.column("item", "item").compact() if log.item_columns else None


def among(column: Coded, known: pd.Index) -> tuple[Array, list[str]]:
    """Each row's position among the known labels followed by its new ones; and those."""
    places = positions(column.labels, known)
    new = texts(column.labels[places < 0])
    places[places < 0] = len(known) + np.arange(len(new))
    return column.look_up(places.astype(np.int32), -1), new


def _feature(log: Log, name: str) -> Array:
    """An empty cell is NaN."""
    table, place = log.table, int(log.table.column("features", name) or 0)
    table.load([place], numeric=[place])
    cells = table.raw(place)
    if isinstance(cells, Coded):
        truths = np.array([_TRUTHS.get(cell.strip().lower(), -1) for cell in cells.cells()], float)
        if (truths != -1).all():
            return cells.look_up(truths, np.nan)[log.source_rows]
        is_filled = (
            table.labels(place)
            .without([cell for cell in cells.cells() if cell.lower() in MISSING])
            .codes
            >= 0
        )
    elif cells.dtype.kind in "mM":
        raise InputError(f"the feature {name!r} holds times, and must hold numbers")
    else:
        is_filled = ~np.isnan(cells)
    values, is_filled = np.full(len(log), np.nan), is_filled[log.source_rows]
    if is_filled.any():
        values[is_filled] = read_numbers(table, place, least=-1e15, rows=log.source_rows[is_filled])
    return values


def require_no_leak(rows: Rows, features: Sequence[str]) -> None:
    answered = rows.correct != NO_ANSWER
    for name, values in zip(features, rows.given[answered].T, strict=True):
        _, kind_of_row = np.unique(values, return_inverse=True)
        counts = np.column_stack(
            [np.bincount(kind_of_row, rows.correct[answered] == outcome) for outcome in (0, 1)]
        )
        shares, filled = (
            counts.sum(axis=0) / counts.sum(),
            counts[: len(counts) - np.isnan(values).any()],
        )
        tails = np.vstack(
            [filled.cumsum(axis=0), filled[::-1].cumsum(axis=0), counts[len(filled) :]]
        )
        expected = tails.sum(axis=1, keepdims=True) * shares
        is_rare = (expected >= FEWEST_EXPECTED) & (tails * TELLING < expected)
        is_split = (
            (tails == 0)
            & (tails == counts.sum(axis=0))[:, ::-1]
            & (counts.sum(axis=0).min() >= FEWEST_TO_SPLIT)
        )
        for tail, outcome in np.argwhere(is_rare | is_split)[-1:]:
            raise InputError(
                f"the feature {name!r} gives away its own row's outcome: "
                f"{tails[tail, 1 - outcome]:,.0f} of the "
                f"{tails[tail].sum():,.0f} rows at one end of its values are "
                f"{('right', 'wrong')[outcome]}; "
                "use its value on the student's earlier rows"
            )
