"""A student's rows across all skills: their times, their order, and which are one answer."""

from dataclasses import replace

import numpy as np

from knowstate import _core
from knowstate.base.errors import InputError, Option
from knowstate.base.labels import Array
from knowstate.data.logs.log import Log
from knowstate.data.logs.order import contradiction, first_alike, order_readings, sortable

#: Twin rows are one answer if there are so many, and this share of them agree in their outcome.
FEWEST_TWINS, AGREEING = 10, 0.95


def seconds_of(log: Log) -> Array | None:
    """When each row happened, if the log tells."""
    if (place := log.time_column) is None:
        return None
    log.table.load([place], numeric=[place])
    for times in order_readings(log, place, log.options)[0].values():
        if times.dtype.kind in "mM":
            return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
        if np.isfinite(times).all() and times.any():
            return times.astype(float) / _core.ticks_per_second(float(times.max()))
    return None


def _restarts_with_each_skill(log: Log, order: Array) -> bool:
    starts = order[log.histories().places() == 0]
    return len(starts) > len(log.student.labels) and bool(np.mean(starts == starts.min()) > 0.9)


def order_across_skills(log: Log) -> Array | None:
    """Sorts all of a student's rows, keeping each answer's together; None if they are in order."""
    order = log.order
    if order is not None and (log.order_is_per_skill or _restarts_with_each_skill(log, order)):
        order = None if (seconds := seconds_of(log)) is None else sortable(seconds)
        if order is None and contradiction(log, np.arange(len(log))) is not None:
            raise InputError(
                f"{log.table.source} is ordered within each skill only; read it with a column of "
                "times as ",
                Option("order"),
            )
    if log.answer_number is None:
        return order
    first = first_alike(log.student.codes, log.answer_number)
    return first if order is None else np.lexsort((first, order[first])).argsort()


def _twins(log: Log, seconds: Array | None) -> tuple[Array, Array]:
    """The rows in order, and whether each but the first differs from the last only in its skill."""
    order = order_across_skills(log)
    rows = np.lexsort([log.student.codes] if order is None else [order, log.student.codes])
    traits = [] if seconds is None else [seconds]
    if log.item_columns:
        items = log.column("item", "item").codes
        traits.append(np.where(items < 0, np.nan, items))
    is_twin = (np.diff(log.skill.codes[rows]) != 0) & bool(traits)
    for trait in (log.student.codes, *traits):
        is_twin &= np.diff(trait[rows]) == 0
    return rows, is_twin


def has_twins(log: Log, seconds: Array | None) -> bool:
    """Whether it repeats an answer's row for each skill without saying so."""
    if log.answer_number is not None:
        return False
    rows, is_twin = _twins(log, seconds)
    return bool(
        is_twin.sum() >= FEWEST_TWINS
        and np.mean(np.diff(log.correct[rows])[is_twin] == 0) >= AGREEING
    )


def with_twins_joined(log: Log, seconds: Array | None) -> Log:
    """Else the first row of each answer would give the others away."""
    if log.answer_number is not None:
        return log
    rows, is_twin = _twins(log, seconds)
    numbers = np.append(0, (~is_twin).cumsum())[rows.argsort()]
    return replace(
        log,
        answer_number=numbers,
        notes=(*log.notes, "rows that differ only in their skill are one answer"),
    )
