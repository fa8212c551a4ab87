"""The order of a log's rows, and which of them are one answer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knowstate.files.logs.layouts import Layout
from knowstate.files.logs.skills import explode, parts_of
from knowstate.labels import Array, Coded, texts
from knowstate.log import Log
from knowstate.tables.numbers import read_order
from knowstate.tables.table import key_of

#: Columns of order that also identify an answer, as a time does not.
ANSWER_IDS = ("order", "orderid", "logid")


def with_order(
    log: Log,
    place: int,
    date: int | None,
    layout: Layout,
    decimal: str | None,
    day_first: bool | None,
) -> tuple[Log, bool]:
    """The log with its order, and whether that column may identify answers."""
    table = log.table
    column = table.raw(place) if date is None else table.coded(date).joined(table.coded(place), " ")
    if log.rows is not None:
        column = column.take(log.rows)
    if isinstance(column, Coded):
        column = column.without(layout.empty_cells)
        if (column.codes < 0).all():
            return log, False
        if log.rows is not None and "~~" in "\n".join(texts(column.labels)):
            column = _order_per_skill(log, log.rows, place, layout)
    elif column.dtype.kind == "f" and np.isnan(column).all():
        return log, False
    order = read_order(table, place, column, log.rows, log.student.codes, decimal, day_first)
    if key_of(table.names[place]) not in ANSWER_IDS:
        return (log if order.min() == order.max() else replace(log, order=order)), False
    # A spreadsheet rounds long ids to the likes of 1.23E+12, which no longer tell answers apart.
    is_rounded = (
        isinstance(column, Coded) and not "".join(texts(column.labels)).replace(".0", "").isdigit()
    )
    return replace(log, order=order), not is_rounded


def _order_per_skill(log: Log, rows: Array, place: int, layout: Layout) -> Coded:
    """DataShop joins an opportunity for each of a row's skills, as it joins the skills."""
    kept, skills_of_row = np.unique(rows, return_counts=True)
    column = log.table.coded(place).take(kept)
    parts, owners = explode(column, [parts_of(label, layout) for label in texts(column.labels)])
    extra = np.bincount(owners, minlength=len(kept)) - skills_of_row
    if extra.any():
        raise log.table.refuse(
            kept[np.flatnonzero(extra)[0]],
            place,
            "it must have one number for each different skill of its row",
        )
    return parts


def merge_answers(log: Log, names: Array, *, drop_repeats: bool) -> Log:
    """Rows with the same student and name are one answer, unless any such rows contradict that."""
    if (np.diff(names) > 0).all():
        return log
    span = int(names.max()) - int(names.min()) + 1
    names = names - names.min() if span < 2**31 else pd.factorize(names)[0]
    keys = log.student.codes.astype(np.int64) << 31 | names
    if np.diff(np.sort(keys)).all():
        return log
    numbers = pd.factorize(keys)[0]
    first = np.flatnonzero(~pd.Index(numbers).duplicated())[numbers]
    traits = [log.correct, *([log.column("item", "item").codes] if log.item_columns else [])]
    if any((trait != trait[first]).any() for trait in traits):
        return replace(log, notes=("rows of equal order are separate answers, as some differ",))

    log = replace(
        log,
        answer_number=numbers,
        notes=("a student's rows of equal order are one answer",) * drop_repeats,
    )
    repeats = pd.Index(numbers * len(log.skill.labels) + log.skill.codes).duplicated()
    if not drop_repeats or not repeats.any():
        return log
    kept = log.take(np.flatnonzero(~repeats))
    rows_before = len(log) if log.rows is None else len(np.unique(log.rows))
    lost = rows_before - len(np.unique(np.asarray(kept.rows)))
    return replace(kept, left_out=(*log.left_out, ("duplicate", lost)))
