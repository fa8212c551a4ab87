"""Delimited text."""

import re
from collections.abc import Callable, Collection, Sequence
from statistics import median_low

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError, counted
from knowstate.base.labels import Array, Coded
from knowstate.tables.table import Table
from knowstate.tables.write import unguard

HEAD_ROWS = 50
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
#: Matches each well-quoted cell of a tab-separated text, or else captures a stray opening quote.
_QUOTED_CELL = re.compile(
    rb'"(?<![^\t\r\n]")(?:(?:(?:[^"\t]|"")*+|(?:[^"\r\n]|"")*+)"(?![^\t\r\n])|())'
)

#: Whether a row is a header (True), is data (False), or cannot be told by itself (None).
Recognise = Callable[[list[str]], bool | None]


def _find_header(head: list[list[str]], recognise: Recognise) -> tuple[int, bool]:
    """The first row below any title, and whether it is a header."""
    reaches = [max((at + 1 for at, cell in enumerate(row) if cell), default=0) for row in head]
    usual = median_low(reaches)
    # R leaves the column of row names out of the header.
    first_full = next(
        at
        for at, row in enumerate(head)
        if reaches[at] >= usual or 1 < reaches[at] == len(row) == usual - 1
    )
    for number, row in enumerate(head):
        is_header = recognise(row)
        if is_header or (is_header is not None and number <= first_full):
            return number, is_header
    return first_full, True


class TextTable(Table):
    def __init__(
        self, text: bytes, source: str, form: str, recognise: Recognise, delimiter: str = ""
    ) -> None:
        """`form` says how the text was got from its file."""
        self.source, self.delimiter = source, delimiter or _core.find_delimiter(text)
        self.text = re.sub(rb"(?m)^ +| +(?= )", b"", text) if self.delimiter == " " else text
        # Tab-separated exports leave quotes unescaped. A spreadsheet's quotes always come in pairs.
        unclosed = self.delimiter == "\t" and any(
            cell.lastindex for cell in _QUOTED_CELL.finditer(text)
        )
        self.dialect = (ord(self.delimiter), not unclosed)
        head = _core.read_head(self.text, *self.dialect, HEAD_ROWS)
        if not any(map(any, head)):
            raise InputError(f"{source} is empty")

        titles, self.has_header = _find_header(head, recognise)
        self.skip = titles + self.has_header
        first, self.rows = head[titles], head[self.skip :]
        if (
            self.has_header
            and self.rows
            and all(len(row) == len(first) + 1 and row[-1] for row in self.rows)
        ):
            first = ["", *first]
        filled = max(at for row in [first, *self.rows] for at, cell in enumerate(row) if cell) + 1
        self.names = [
            unguard(name) if self.has_header else at for at, name in enumerate(first[:filled])
        ]
        self.notes = (form if delimiter else f"{form}, split at {DELIMITERS[self.delimiter]}",)
        if titles:
            self.notes += (f"skipped {counted(titles, 'title row')}",)
        # Where names are quoted, as by R, a bare NA is no name.
        self.empty = ["", "NA"] if text.startswith(b'"') and b'"NA"' not in text else [""]
        self.columns: dict[int, Coded | Array] = {}

    def load(self, places: Sequence[int], numeric: Collection[int] = ()) -> None:
        wanted = [(place, place in numeric) for place in set(places) - self.columns.keys()]
        if not wanted:
            return
        cells = _core.read_cells(self.text, *self.dialect, (self.skip, len(self.names)), wanted)
        if cells["empty_rows"] and not self.columns:
            self.notes += (f"skipped {counted(cells['empty_rows'], 'row')} of empty cells",)
        self.offsets = cells["offsets"]
        limits.within("rows", len(self.offsets))
        if cells["swallowing"] is not None:
            raise InputError(
                f"{self.where(cells['swallowing'])} opens a quote that takes in the rows below it; "
                "close the quote or remove it"
            )
        self._refuse_ragged(cells["too_long"], "put quotes around a cell that holds the separator")
        self.too_short = cells["too_short"]
        for (place, _), column in zip(wanted, cells["columns"], strict=True):
            if isinstance(column, tuple):
                codes, labels = column
                text = "\n".join(["", *labels, ""])
                coded = Coded(codes.view(np.int32), pd.Index(labels))
                coded = coded.without(self.empty) if "\n\n" in text or "\nNA\n" in text else coded
                self.columns[place] = (
                    coded.rename(map(unguard, coded.labels)) if "\n'" in text else coded
                )
            else:
                self.columns[place] = column

    def raw(self, place: int) -> Coded | Array:
        self.load([place])
        if not self.short_rows_ok:
            self._refuse_ragged(
                self.too_short, "the file may be cut short; leave an empty cell for what is missing"
            )
        return self.columns[place]

    def first_cell(self, place: int) -> str:
        return next((row[place] for row in self.rows if place < len(row) and row[place]), "")

    def where(self, row: int) -> str:
        start = re.compile(rb"[^\r\n]|$").search(self.text, int(self.offsets[row]))
        above = self.text[: start.start() if start else None]
        line = max(above.count(b"\n"), above.count(b"\r")) + 1
        return f"line {line} of {self.source}"

    def _refuse_ragged(self, ragged: tuple[int, int] | None, advice: str) -> None:
        if ragged:
            row, cells = ragged
            raise InputError(
                f"{self.where(row)} has {counted(cells, 'cell')}, not {len(self.names)}; {advice}"
            )
