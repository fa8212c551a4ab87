"""The order of a log's rows, and which of them are one answer or mere repeats."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, doubt
from knowstate.base.labels import JOINER, Array, Coded
from knowstate.data.logs.layouts import PLAIN, Layout
from knowstate.data.logs.log import Log
from knowstate.options.reading import LogOptions
from knowstate.tables.lists import explode
from knowstate.tables.numbers import WHOLE_DATE, Readings, fitting, number_readings, time_readings
from knowstate.tables.table import Table

#: Columns of order that also identify an answer, as a time does not.
ANSWER_IDS = ("order", "orderid", "logid")
ROWS = Option("order", False)
#: Seconds since 1970, or any finer unit, have at least nine digits; durations do not.
_EPOCH = r"\d{9,}(\.\d*)?"


def _is_time(table: Table, place: int) -> bool:
    """Whether a column seems to tell when each row happened."""
    key, cell = table.keys[place], table.first_cell(place)
    if re.search("due|birth|deadline", key):
        return False
    is_named = re.search("time|date|stamp|when|at$", key)
    return bool(
        re.search(WHOLE_DATE, cell)
        and (is_named or ":" in cell or re.fullmatch(r"\d{4}-\d\d-\d\d", cell))
    ) or bool(is_named and re.fullmatch(_EPOCH, cell))


def order_columns(table: Table, layout: Layout, options: LogOptions) -> list[int]:
    """The columns that could be the order, best first."""
    if options.order is not None:
        return [] if options.order is False else [int(table.column("order", options.order) or 0)]
    return [place for place in map(table.find, layout.order) if place is not None]


def order_readings(log: Log, place: int, options: LogOptions) -> tuple[Readings, int]:
    """Per reading that fits, the column's numbers or times; and a row that fails."""
    table, column = log.table, log.table.raw(place)
    if (
        table.keys[place] == "time"
        and (date := table.find("date")) is not None
        and ":" in table.first_cell(place)
        and not _is_time(table, place)
    ):
        column = table.coded(date).joined(table.coded(place), " ")
    if not isinstance(column, Coded):
        values = column if log.rows is None else column[log.rows]
        if values.dtype.kind in "fmM" and (empty := np.isnan(values)).any():
            return ({ROWS: np.zeros(len(log), np.int64)} if empty.all() else {}), int(
                empty.argmax()
            )
        return {ROWS: values}, 0

    column = column.take(log.rows).compact()
    if table.keys[place].startswith("opportunity") and JOINER in "".join(column.cells()):
        # DataShop joins an opportunity for each of a row's skills, as it joins the skills.
        firsts = np.append(True, np.diff(log.source_rows) != 0)
        column, owners = explode(
            column.take(firsts), [cell.split(JOINER) for cell in column.cells()]
        )
        if not np.array_equal(owners, firsts.cumsum() - 1):
            raise InputError(
                f"column {table.names[place]!r} of {table.source} must have one number for each "
                "different skill of its row; else set ",
                Option("order"),
            )
    if column.labels[:2].tolist() in ([], ["."]):
        return {ROWS: np.zeros(len(log), np.int64)}, 0
    cells = column.labels.astype(str)
    is_time = all(
        np.isnan(values).mean() > 0.5
        for values in number_readings(cells[:100], table, options.decimal).values()
    )
    found, failure = fitting(
        time_readings(cells, options.day_first)
        if is_time
        else number_readings(cells, table, options.decimal),
        column,
    )
    if is_time:
        found = {
            option: ticks.astype("M8[us]") if ticks.dtype.kind == "f" else ticks
            for option, ticks in found.items()
        }
    return found, failure


def sortable(values: Array) -> Array:
    if values.dtype.kind == "f" or values.dtype == np.uint64:
        return np.unique(values, return_inverse=True)[1].astype(np.int64)
    return values.astype(np.int64)


def contradiction(log: Log, other: Array) -> int | None:
    """A row that `other` would put before the one that it follows in the log, if any."""
    if log.order is None and (other[1:] >= other[:-1]).all():
        return None
    row = log.histories().moves(other)["first_fall"]
    return None if row is None else int(log.source_rows[row])


def _ordered_by(log: Log, place: int, options: LogOptions) -> Log:
    found, failure = order_readings(log, place, options)
    if not found:
        raise log.table.refuse(
            log.source_rows[failure],
            place,
            "it must be a number or a whole date or time; ",
            ROWS,
            " keeps the order of the file",
        )
    order, *others = map(sortable, found.values())
    log = replace(log, order=order)
    for other in others:
        if (row := contradiction(log, other)) is not None:
            raise doubt(f"{log.table.cell(row, place)}; it can be read in two ways", *found)
    return log


def with_order(
    log: Log, places: list[int], layout: Layout, options: LogOptions
) -> tuple[Log, int | None]:
    """The log in order, and the column that gave it."""
    table, chosen = log.table, None
    for place in places:
        ordered = _ordered_by(log, place, options)
        order, key = np.asarray(ordered.order), table.keys[place]
        is_broken = (
            key.startswith("opportunity")
            and place != places[-1]
            and ordered.histories().moves(order)["ties"]
        )
        if key in ANSWER_IDS or (order.min() < order.max() and not is_broken):
            log, chosen = replace(ordered, order_is_per_skill=key.startswith("opportunity")), place
            break
    if options.order is None and layout.name == PLAIN.name:
        _require_agreement(log, chosen, places, options)
    for place in places:
        if _is_time(table, place) or (
            place == chosen and re.search("time|date|stamp", table.keys[place])
        ):
            return replace(log, time_column=place), chosen
    return log, chosen


def with_ties_reversed_if_newest_first(log: Log) -> Log:
    """In a log that runs from new to old, so do rows of equal time."""
    order = np.asarray(log.order)
    if ((order[1:] > order[:-1]) & (np.diff(log.student.codes) == 0)).any():
        return log
    moves = replace(log, order=None).histories().moves(order)
    if moves["rises"] or not moves["ties"] or moves["falls"] < 3:
        return log
    return replace(
        log,
        order=np.lexsort((-log.source_rows, order)).argsort(),
        notes=(*log.notes, "newest first"),
    )


def _require_agreement(
    log: Log, chosen: int | None, places: list[int], options: LogOptions
) -> None:
    """Refuses a plain log in which another column, or the rows, could as well be the order."""
    table = log.table
    ours = ROWS if chosen is None else Option("order", table.names[chosen])
    is_time = chosen is not None and (_is_time(table, chosen) or ":" in table.first_cell(chosen))
    if chosen is not None and table.keys[chosen] == "time" and not is_time:
        row = contradiction(replace(log, order=None), np.asarray(log.order))
        if row is not None:
            raise doubt(
                f"{table.cell(row, chosen)}, less than an earlier row, so it may hold times or "
                "durations",
                ours,
                ROWS,
            )
    others = [
        place
        for place in places
        if place != chosen and (table.keys[place] != "time" or _is_time(table, place))
    ]
    if not is_time and table.has_header:
        others += [
            place
            for place in range(len(table.names))
            if place not in places and _is_time(table, place)
        ]
    table.load(others, numeric=others)
    for place in others:
        rows = [
            contradiction(log, sortable(order))
            for order in order_readings(log, place, options)[0].values()
        ]
        if rows and None not in rows:
            by = "the rows" if chosen is None else repr(table.names[chosen])
            raise doubt(
                f"{table.cell(rows[0] or 0, place)}, against the order of {by}",
                Option("order", table.names[place]),
                ours,
            )


def first_alike(*columns: Array) -> Array:
    """Per row, the first row that is the same in every column."""
    groups = (
        pd.DataFrame(dict(enumerate(columns)), copy=False)
        .groupby(list(range(len(columns))), sort=False)
        .ngroup()
        .to_numpy()
    )
    return np.flatnonzero(~pd.Index(groups).duplicated())[groups]


def _has_ties(log: Log, names: Array) -> bool:
    """Whether any two of a student's rows might have the same name. This is quick."""
    if (names[1:] > names[:-1]).all():
        return False
    return not np.diff(
        np.sort(names * 1_000_003 + log.student.codes * np.int64(0x1E3779B97F4A7C15))
    ).all()


def as_answers(log: Log, names: Array) -> Log:
    """A student's rows with the same name are one answer, unless any such rows contradict that."""
    if not _has_ties(log, names):
        return log
    first = first_alike(log.student.codes, names)
    traits = [log.correct, *([log.column("item", "item").codes] if log.item_columns else [])]
    if any((trait != trait[first]).any() for trait in traits):
        return replace(log, notes=("rows of equal order are separate answers, as some differ",))
    return replace(
        log, answer_number=first, notes=("a student's rows of equal order are one answer",)
    )


def without_repeats(log: Log, by_id: bool, repeats: str | None) -> Log:
    """Leaves out rows that repeat an answer, as in exports that overlap."""
    if (
        repeats == "keep"
        or log.order is None
        or not (
            log.answer_number is not None
            if by_id
            else _has_ties(log, log.order * len(log.skill.labels) + log.skill.codes)
        )
    ):
        return log
    moment = first_alike(log.student.codes, log.skill.codes, log.order)
    items = [log.column("item", "item").codes] if log.item_columns else []
    first = first_alike(moment, log.correct, *items)
    is_new = first == np.arange(len(log))
    if is_new.all():
        return log
    # A time is evidence of a repeat only if it otherwise tells the answers apart.
    is_fine = np.mean(moment[is_new] == first[is_new]) > 0.99
    if not (by_id or repeats == "drop" or (items and is_fine)):
        if (np.bincount(first)[first] > 1).all() and is_new.sum() > 1:
            raise doubt(
                f"every row of {log.table.source} is there more than once",
                Option("repeats", "drop"),
                Option("repeats", "keep"),
            )
        return log
    kept = log.take(np.flatnonzero(is_new))
    lost = len(np.unique(log.source_rows)) - len(np.unique(kept.source_rows))
    return replace(kept, left_out=(*log.left_out, ("duplicate", lost)))
