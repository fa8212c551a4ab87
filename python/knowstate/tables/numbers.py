"""Numbers and times as people write them, in each of their plausible readings."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from knowstate.base.errors import Option, doubt
from knowstate.base.labels import Array, Coded
from knowstate.tables.table import Table

#: From the option that would select a reading to each cell's value under it, or NaN.
Readings = dict[Option, Array]

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}\s']\d{{3}})+(?:[{1}]\d*)?"
_DATE = r"^(\D*)(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d\d)\b"
#: A date with its year, month and day. A time of day will do for an order too.
WHOLE_DATE = r"\d+[./-]\w+[./-]\d+|\d+\W+[^\W\d]+\W+\d{4}|[^\W\d]+\W+\d+\w*\W+(.*\W)?\d{4}|\d{8}T"
_CLOCK = r"^\d+:\d\d(:\d\d\S*)?( ?[AaPp][Mm])?$"
_YEAR = 366 * 86400e6
_ZONES = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "AEST": 10, "AEDT": 11}


def _numbers(cells: pd.Index) -> Array:
    numbers = np.asarray(pd.to_numeric(cells, errors="coerce"))
    if numbers.dtype.kind != "f":
        return numbers
    with suppress(ValueError):  # NumPy rounds correctly; pandas may be a digit off.
        numbers = cells.to_numpy(object).astype(float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def number_readings(cells: pd.Index, table: Table, decimal: str | None) -> Readings:
    if decimal is None and table.delimiter != ";" and not np.isnan(plain := _numbers(cells)).any():
        return {Option("decimal", "."): plain}
    readings = {}
    for point, grouping in ((".", ","), (",", ".")):
        if decimal in (None, point):
            grouped = cells.str.fullmatch(_GROUPED.format(grouping, point))
            bare = cells.where(~grouped, cells.str.replace(rf"[{grouping}\s']", "", regex=True))
            readings[Option("decimal", point)] = _numbers(
                bare.str.replace(grouping, "?").str.replace(point, ".")
            )
    return readings


def _ticks(cells: pd.Index) -> Array:
    """Microseconds, or NaN. One spelling for all is far faster to parse than each cell's own."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # pandas guesses a 12-hour clock only from a morning hour.
        spelling = (
            guess_datetime_format(re.sub(r"\d+(:[\d:.]+ ?)[AP]M", r"01\1AM", cells[0])) or "mixed"
        )
        spelling = "mixed" if re.match(r"\D*%Y.%d", spelling) else spelling
        times = pd.to_datetime(cells, format=spelling, utc=True, errors="coerce")
        if times.hasnans:
            times = pd.to_datetime(cells, format="mixed", utc=True, errors="coerce")
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8)


def time_readings(cells: pd.Index, day_first: bool | None) -> Readings:
    plain = Option("day_first", False)
    if re.match(r"\d{4}-\d\d-\d\d", cells[0]):
        times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        if not times.hasnans:
            return {plain: times.tz_localize(None).to_numpy()}
    if not (is_whole := cells.str.match(f".*?(?:{WHOLE_DATE})|{_CLOCK}")).all():
        return {plain: np.where(is_whole, 0, np.nan)}
    if cells.str.contains("[A-Z]{3}").any():
        # pandas knows no names of zones, and takes GMT-4 for four hours ahead.
        cells = cells.str.replace(r"(?:GMT|UTC)(?=[-+]\d)", "", regex=True)
        cells = cells.str.replace(
            rf"\b({'|'.join(_ZONES)})\b", lambda zone: f"{_ZONES[zone[0]]:+03}00", regex=True
        )
    if not cells.str.match(_DATE).any():
        return {plain: _ticks(cells)}

    parts = cells.str.extract(_DATE).iloc[:, 1:].astype(float).to_numpy().T
    readings = {}
    # Each order of year, month and day, as the parts that hold them.
    for option, (year, month, day) in {
        Option("day_first", True): (2, 1, 0),
        Option("day_first", False): (2, 0, 1),
        Option("order", False): (0, 1, 2),
    }.items():
        if day_first is None or option == Option("day_first", day_first):
            is_wrong = (parts[month] > 12) | (parts[day] > 31)
            century = "20" if np.nanmax(parts[year]) < 100 else ""
            iso = rf"{century}\{year + 2}-\{month + 2}-\{day + 2}"
            readings[option] = (
                np.where(is_wrong, np.nan, 0)
                if is_wrong.any()
                else _ticks(cells.str.replace(_DATE, iso, regex=True))
            )
    # Taking days for years spreads a log over more years than it has, which tells that reading.
    spans = {
        option: np.ptp(ticks) for option, ticks in readings.items() if not np.isnan(ticks).any()
    }
    return {
        option: readings[option]
        for option, span in spans.items()
        if span <= min(spans.values()) + _YEAR
    } or readings


def fitting(readings: Readings, column: Coded) -> tuple[Readings, int]:
    """Per row, the readings that fit every cell; and where the nearest to fitting first fails."""
    failures = {
        option: column.look_up(np.isnan(values), True) for option, values in readings.items()
    }
    found = {
        option: readings[option][column.codes]
        for option, failed in failures.items()
        if not failed.any()
    }
    return found, 0 if found else int(min(failures.values(), key=np.sum).argmax())


def read_numbers(
    table: Table,
    place: int,
    decimal: str | None = None,
    least: float = 0,
    most: float = 1e15,
    rows: Array | None = None,
) -> Array:
    """A column's numbers, in all rows or in the given ones."""
    column = table.raw(place)
    rows = (
        np.arange(len(column.codes if isinstance(column, Coded) else column))
        if rows is None
        else rows
    )
    if isinstance(column, Coded):
        cells, column = pd.Index(column.cells(), dtype=str), column.take(rows)
        readings = number_readings(cells, table, decimal)
    else:
        readings, column = {Option("decimal"): column}, Coded(rows, pd.RangeIndex(0))
    allowed = {
        option: np.where((values >= least) & (values <= most), values, np.nan)
        for option, values in readings.items()
    }
    found, failure = fitting(allowed, column)
    if not found:
        raise table.refuse(rows[failure], place, f"it must be a number from {least:g} to {most:g}")
    first, *others = found.values()
    if others and (differs := first != others[0]).any():
        raise doubt(
            f"{table.cell(rows[differs.argmax()], place)}; it can be read in two ways", *found
        )
    return first
