"""Numbers and times as people write them. Where two readings differ, the user must choose."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from knowstate import limits
from knowstate.errors import InputError
from knowstate.labels import Array, Coded, texts
from knowstate.tables.table import Table

#: From the option that would select a reading to each label's value under it.
Readings = Mapping[str, Array]

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}\s']\d{{3}})+(?:[{1}]\d*)?"
_DAY_AND_MONTH = r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}"
#: What a spreadsheet leaves of a time when it shows only the month, or only the minutes.
_FRAGMENT = r"[^\W\d]+-\d\d|\d+:\d\d\.\d"


def _plain_numbers(labels: pd.Index) -> Array:
    numbers = np.asarray(pd.to_numeric(labels, errors="coerce"))
    if numbers.dtype.kind == "f" and np.isfinite(numbers).all():
        with suppress(ValueError):  # NumPy rounds correctly; pandas may be a digit off.
            numbers = labels.to_numpy(object).astype(float)
    return (
        numbers if np.isfinite(numbers).all() else np.where(np.isfinite(numbers), numbers, np.nan)
    )


def _number_readings(labels: pd.Index, table: Table, decimal: str | None) -> Readings:
    is_plain = decimal is None and table.delimiter != ";"
    if is_plain and not np.isnan(plain := _plain_numbers(labels)).any():
        return {"": plain}
    readings = {}
    for point, grouping in ((".", ","), (",", ".")):
        if decimal is None or limits.one_of("decimal", decimal, [".", ","]) == point:
            grouped = labels.str.fullmatch(_GROUPED.format(grouping, point))
            bare = labels.where(~grouped, labels.str.replace(rf"[{grouping}\s']", "", regex=True))
            bare = bare.str.replace(grouping, "?").str.replace(point, ".")
            readings[f"decimal={point!r}"] = _plain_numbers(bare)
    return readings


def _parse_times(
    labels: pd.Index, spelling: str | None, day_first: bool = False
) -> pd.DatetimeIndex:
    """NaT for what is no time. Parsing by one spelling is far faster than by each label's own."""
    for attempt in (spelling or "mixed", "mixed"):
        times = pd.to_datetime(
            labels, format=attempt, dayfirst=day_first, utc=True, errors="coerce"
        )
        if not times.hasnans:
            break
    return times


def _ticks(times: pd.DatetimeIndex) -> Array:
    return np.where(times.isna(), np.nan, 0) if times.hasnans else times.asi8


def _time_readings(labels: pd.Index, day_first: bool | None) -> Readings:
    is_year_first = labels.str.match(r"\d{4}\D")
    year_first, others = _parse_times(labels[is_year_first], "ISO8601"), labels[~is_year_first]
    if is_year_first.all():
        return {"": _ticks(year_first)}
    parts = others.str.extract(_DAY_AND_MONTH).astype(float).to_numpy()
    places = np.argsort(np.argsort(~is_year_first, kind="stable"))
    readings = {}
    for choice in (True, False) if day_first is None else (bool(day_first),):
        is_wrong = (parts[:, int(choice)] > 12) | others.str.fullmatch(_FRAGMENT)
        if is_wrong.any():
            values = np.append(np.zeros(len(year_first)), np.where(is_wrong, np.nan, 0))
        else:
            times = _parse_times(others, guess_datetime_format(others[0], dayfirst=choice), choice)
            values = _ticks(year_first.as_unit("us").append(times.as_unit("us")))
        readings[f"day_first={choice}"] = values[places]
    return readings


def _settle(
    table: Table,
    place: int,
    column: Coded,
    rows: Array | None,
    readings: Readings,
    outcome: Callable[[Array], Array],
    wanted: str,
) -> Array:
    """Each row's value, if every reading that fits all cells has the same `outcome`."""

    def refuse(row: int, reason: str) -> InputError:
        return table.refuse(row if rows is None else rows[row], place, reason)

    failures = {name: column.look_up(np.isnan(values), True) for name, values in readings.items()}
    fitting = {
        name: readings[name][column.codes] for name, failed in failures.items() if not failed.any()
    }
    if not fitting:
        raise refuse(int(min(failures.values(), key=np.sum).argmax()), f"it must be {wanted}")
    first, *others = fitting.values()
    for other in others:
        if (first != other).any() and (differs := outcome(first) != outcome(other)).any():
            raise refuse(
                int(differs.argmax()), f"it can be read in two ways; choose {' or '.join(fitting)}"
            )
    return first


def read_numbers(
    table: Table, place: int, decimal: str | None = None, least: float = 0, most: float = 1e15
) -> Array:
    wanted = f"a number from {least:g} to {most:g}"
    column = table.raw(place)
    if isinstance(column, Coded):
        readings = _number_readings(pd.Index(texts(column.labels), dtype=str), table, decimal)
        readings = {
            name: np.where(values <= most, values, np.nan) for name, values in readings.items()
        }
        column = _settle(table, place, column, None, readings, lambda values: values, wanted)
    numbers = column.astype(float)
    if (wrong := ~((numbers >= least) & (numbers <= most))).any():
        raise table.refuse(int(wrong.argmax()), place, f"it must be {wanted}")
    return numbers


def read_order(
    table: Table,
    place: int,
    column: Coded | Array,
    rows: Array | None,
    students: Array,
    decimal: str | None,
    day_first: bool | None,
) -> Array:
    """Integers that sort as the column's numbers or times do.

    `column` has an entry for each of the table's `rows`.
    """
    wanted = "a number or a time, like the others; order=False keeps the order of the file"
    if not isinstance(column, Coded):
        if column.dtype.kind in "fmM" and (empty := np.isnan(column)).any():
            row = int(empty.argmax())
            raise table.refuse(row if rows is None else rows[row], place, f"it must be {wanted}")
        return _sortable(column)

    column = column.compact()
    labels = pd.Index(texts(column.labels) or [""], dtype=str)
    sample = _number_readings(labels[:100], table, decimal)
    is_time = all(np.isnan(values).mean() > 0.5 for values in sample.values())
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of pandas's guesses.
        readings = (
            _time_readings(labels, day_first)
            if is_time
            else _number_readings(labels, table, decimal)
        )

    def rank_within_student(values: Array) -> Array:
        return np.lexsort((values, students)).argsort()

    return _sortable(_settle(table, place, column, rows, readings, rank_within_student, wanted))


def _sortable(values: Array) -> Array:
    if values.dtype.kind == "f" or values.dtype == np.uint64:
        return np.unique(values, return_inverse=True)[1].astype(np.int64)
    return values.astype(np.int64)
