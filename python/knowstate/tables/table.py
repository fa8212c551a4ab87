"""One face for a delimited file, a workbook, a DataFrame and an array."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, listing
from knowstate.base.labels import Array, Coded, key_of, positions, text_of, texts

#: How programs write that a value is missing.
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", ".", "-")
#: What R and pandas call a column of row names.
UNNAMED = ("", "Unnamed: 0")


class Table:
    """Named columns of cells. Rows count from 0, below the header."""

    #: For messages: the file's name, or "the table".
    source: str
    names: list[Any]
    has_header = True
    #: How the file was read, for the user to check.
    notes: tuple[str, ...] = ()
    #: A DataFrame's own row labels.
    index: pd.Index | None = None
    delimiter = ""
    #: Whether a row may end before the header does.
    short_rows_ok = False

    def load(self, places: Sequence[int], numeric: Collection[int] = ()) -> None:
        """Say which columns will be needed, so that a file is read once."""

    def raw(self, place: int) -> Coded | Array:
        """A column's cells as they are, or an array if it is known to hold numbers or times."""
        raise NotImplementedError

    def first_cell(self, place: int) -> str:
        raise NotImplementedError

    def where(self, row: int) -> str:
        raise NotImplementedError

    def numbers(self, places: Sequence[int]) -> Array | None:
        """Rows x places, if they are at hand as a matrix of numbers."""
        return None

    def coded(self, place: int) -> Coded:
        column = self.raw(place)
        return column if isinstance(column, Coded) else Coded.of(column)

    def labels(self, place: int) -> Coded:
        """A column of labels. Among numbers `NA` is missing; among names it is one more name."""
        column = self.coded(place).canonical()
        if column.labels.dtype.kind != "O":
            return column
        marks = [cell for cell in column.cells() if len(cell) < 5 and cell.lower() in MISSING]
        if not marks:
            return column
        others = column.without(marks)
        is_number = re.compile(r"0|-?[1-9][\d,;|_ ]*").fullmatch
        return (
            others if len(others.labels) and all(map(is_number, texts(others.labels))) else column
        )

    @cached_property
    def keys(self) -> list[str]:
        return [key_of(name) for name in self.names]

    def find(self, *aliases: str) -> int | None:
        """The column with the first of these names that any has."""
        for alias in map(key_of, aliases):
            if self.keys.count(alias) > 1:
                raise InputError(f"{self.source} has more than one column named {alias!r}")
            if alias in self.keys:
                return self.keys.index(alias)
        return None

    def column(self, option: str, name: object, *aliases: str) -> int | None:
        """The column that an option names or, without a name, the first with one of the aliases."""
        if name is None:
            return self.find(*aliases)
        [place] = positions([name], self.names, loosely=True)
        if place < 0:
            raise InputError(
                Option(option, name),
                f" names no column of {self.source}; its columns are {listing(self.names, 40)}",
            )
        return int(place)

    def require(self, *aliases: str) -> int:
        if (place := self.find(*aliases)) is None:
            raise InputError(
                f"{self.source} has no column {aliases[0]!r}, only {listing(self.names, 40)}"
            )
        return place

    def cell(self, row: int, place: int) -> str:
        """For a message: where a cell is, and what it holds."""
        codes, labels = self.coded(place)
        found = f"holds {listing([labels[codes[row]]])}" if codes[row] >= 0 else "is empty"
        return f"{self.where(row)}: column {listing([self.names[place]])} {found}"

    def refuse(self, row: int, place: int, *reason: str | Option) -> InputError:
        return InputError(f"{self.cell(row, place)}; ", *reason)


def _is_one_of(dtype: object, kinds: str) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame, source: str = "the table") -> None:
        self.frame, self.source, self.index = frame, source, frame.index
        self.names = frame.columns.tolist()
        self.has_header = not isinstance(frame.columns, pd.RangeIndex)

    def raw(self, place: int) -> Coded | Array:
        column = self.frame.iloc[:, place]
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            column = column.dt.tz_convert(None)
        return column.to_numpy() if _is_one_of(column.dtype, "biufmM") else Coded.of(column)

    def first_cell(self, place: int) -> str:
        return text_of(self.frame.iat[0, place]) if len(self.frame) else ""

    def where(self, row: int) -> str:
        return f"row {text_of(self.frame.index[row])} of {self.source}"

    def numbers(self, places: Sequence[int]) -> Array | None:
        chosen = (
            self.frame if places == list(range(len(self.names))) else self.frame.iloc[:, places]
        )
        return values if _is_one_of((values := chosen.to_numpy()).dtype, "biuf") else None


class ArrayTable(Table):
    """A plain matrix of numbers, which needs no DataFrame around it."""

    has_header = False

    def __init__(self, values: Array, source: str = "the array") -> None:
        self.values, self.source, self.names = values, source, list(range(values.shape[1]))

    def raw(self, place: int) -> Array:
        return self.values[:, place]

    def first_cell(self, place: int) -> str:
        return text_of(self.values[0, place])

    def where(self, row: int) -> str:
        return f"row {row} of {self.source}"

    def numbers(self, places: Sequence[int]) -> Array:
        return self.values if places == list(range(len(self.names))) else self.values[:, places]


class Excerpt(Table):
    """Some columns of a table, without the file or the frame that they came from."""

    def __init__(self, table: Table, places: Sequence[int]) -> None:
        self.source, self.names, self.delimiter = table.source, table.names, table.delimiter
        self.columns = {place: (table.raw(place), table.first_cell(place)) for place in places}

    def raw(self, place: int) -> Coded | Array:
        return self.columns[place][0]

    def first_cell(self, place: int) -> str:
        return self.columns[place][1]

    def where(self, row: int) -> str:
        return f"row {row + 1} below the header of {self.source}"


class Stack(Table):
    """Tables with the same columns, one below the other. A last column names each row's `file`."""

    def __init__(self, parts: dict[str, Table], source: str) -> None:
        self.files, self.parts, self.source = list(parts), list(parts.values()), source
        first = self.parts[0]
        for part in self.parts:
            if sorted(part.keys) != sorted(first.keys):
                raise InputError(f"{part.source} has other columns than {first.source}")
        self.names, self.has_header = list(first.names), first.has_header
        self.delimiter, self.notes = first.delimiter, first.notes
        if self.has_header and "file" not in first.keys:
            self.names.append("file")

    def _own(self, part: Table, place: int) -> int:
        return place if part.keys == self.parts[0].keys else part.require(self.keys[place])

    def load(self, places: Sequence[int], numeric: Collection[int] = ()) -> None:
        for part in self.parts:
            part.load([self._own(part, place) for place in places if place < len(part.names)])

    @cached_property
    def file_of_row(self) -> Array:
        return np.repeat(range(len(self.parts)), [len(part.coded(0).codes) for part in self.parts])

    def raw(self, place: int) -> Coded | Array:
        if place == len(self.parts[0].names):
            return Coded.of(np.array(self.files, object)).take(self.file_of_row)
        columns = [part.coded(self._own(part, place)) for part in self.parts]
        merged = Coded.of(np.array([text for each in columns for text in each.cells()], object))
        ends = np.cumsum([len(each.labels) for each in columns])
        codes = [
            each.look_up(own, -1)
            for each, own in zip(columns, np.split(merged.codes, ends), strict=False)
        ]
        return Coded(np.concatenate(codes), merged.labels)

    def first_cell(self, place: int) -> str:
        return self.parts[0].first_cell(place) if place < len(self.parts[0].names) else ""

    def where(self, row: int) -> str:
        file = self.file_of_row[row]
        return self.parts[file].where(row - int(self.file_of_row.searchsorted(file)))
