"""Delimited text files."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from knowstate import _core, limits
from knowstate.errors import InputError, counted
from knowstate.labels import Array, Coded
from knowstate.tables.table import Table
from knowstate.tables.write import unguard

HEAD_ROWS = 50
SAMPLE_LINES, SAMPLE_BYTES = 16, 16_384
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
#: Matches each well-quoted cell of a tab-separated text, or else captures a stray opening quote.
_QUOTED_CELL = re.compile(
    rb'"(?<![^\t\r\n]")(?:(?:(?:[^"\t]|"")*+|(?:[^"\r\n]|"")*+)"(?![^\t\r\n])|())'
)

#: Whether a row is a header (True), is data (False), or cannot be told by itself (None).
Recognise = Callable[[list[str]], bool | None]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def is_saved_model(start: bytes) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', start))


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """The file's text as UTF-8, and the encoding that it had."""
    raw = read_bytes(path)
    if is_saved_model(raw):
        raise InputError(
            f"{path} is a saved model, where a table is wanted; swap the arguments, or open it "
            "with knowstate.load"
        )
    if encoding is None and raw.isascii() and b"\0" not in raw:
        return raw, "ASCII"
    import chardet

    encoding = (
        encoding or chardet.detect(raw, max_bytes=len(raw), include_encodings=ENCODINGS)["encoding"]
    )
    try:
        text = raw.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError):
        text = b"\0"
    if b"\0" in text:
        raise InputError(
            f"{path} is not plain {encoding or 'UTF-8'} text; unpack it or mend its suffix or, "
            "if it is text, name its encoding with encoding="
        )
    return text, str(encoding)


def find_header(head: list[list[str]], recognise: Recognise, source: str) -> tuple[int, bool]:
    """The first row below any title, and whether it is a header."""
    if not head:
        raise InputError(f"{source} is empty")
    reaches = [max((at + 1 for at, cell in enumerate(row) if cell), default=0) for row in head]
    first_full = next(at for at, reach in enumerate(reaches) if reach >= median_low(reaches))
    for number, row in enumerate(head):
        is_header = recognise(row)
        if is_header or (is_header is not None and number <= first_full):
            return number, is_header
    return first_full, True


def column_names(head: list[list[str]], first: int, has_header: bool) -> list[str] | list[int]:
    filled = max(at for row in head[first:] for at, cell in enumerate(row) if cell) + 1
    if not has_header:
        return list(range(min(filled, len(head[first]))))
    return [unguard(name) for name in head[first][:filled]]


def title_note(rows: int) -> tuple[str, ...]:
    return (f"skipped {counted(rows, 'title row')}",) if rows else ()


class TextTable(Table):
    def __init__(self, text: bytes, encoding: str, source: str, recognise: Recognise) -> None:
        from clevercsv import Detector

        self.text, self.source = text, source
        lines = [line for line in text[:SAMPLE_BYTES].splitlines() if line.strip()]
        sample = b"\n".join(
            lines[: max(1, min(SAMPLE_LINES, len(lines) - (len(text) > SAMPLE_BYTES)))]
        )
        sample = re.sub(rb'"[^"\n]*"|["\'\\]', b"x", sample)  # Only the delimiter is in question.
        dialect = Detector().detect(sample.decode(errors="replace"), delimiters=list(DELIMITERS))
        delimiter = (dialect and dialect.delimiter) or ","
        # Tab-separated exports leave quotes unescaped. A spreadsheet's quotes always come in pairs.
        unclosed = delimiter == "\t" and any(cell.lastindex for cell in _QUOTED_CELL.finditer(text))
        self.dialect = (ord(delimiter), not unclosed)
        self.delimiter = delimiter

        head = _core.read_head(text, *self.dialect, HEAD_ROWS)
        first, self.has_header = find_header(head, recognise, source)
        self.names = list(column_names(head, first, self.has_header))
        self.skip = first + self.has_header
        self.notes = (f"{encoding} text, split at {DELIMITERS[delimiter]}", *title_note(first))
        self.columns: dict[int, Coded | Array] = {}

    def load(self, places: Sequence[int], numeric: Collection[int] = ()) -> None:
        wanted = [(place, place in numeric) for place in places if place not in self.columns]
        if not wanted:
            return
        cells = _core.read_cells(self.text, *self.dialect, (self.skip, len(self.names)), wanted)
        if cells["empty_rows"] and not self.columns:
            self.notes += (f"skipped {counted(cells['empty_rows'], 'row')} of empty cells",)
        self.offsets, self.too_short = cells["offsets"], cells["too_short"]
        limits.within("rows", len(self.offsets))
        if cells["swallowing"] is not None:
            raise InputError(
                f"{self.where(cells['swallowing'])} opens a quote that takes in the rows below it; "
                "close the quote or remove it"
            )
        self._refuse_ragged(cells["too_long"], "put quotes around a cell that holds the separator")
        for (place, _), column in zip(wanted, cells["columns"], strict=True):
            if isinstance(column, tuple):
                coded = Coded(column[0].view(np.int32), pd.Index(column[1])).without([""])
                is_guarded = "\n'" in "\n".join(["", *column[1]])
                self.columns[place] = coded.rename(unguard) if is_guarded else coded
            else:
                self.columns[place] = column

    def raw(self, place: int) -> Coded | Array:
        self.load([place])
        return self.columns[place]

    def where(self, row: int) -> str:
        start = re.compile(rb"[^\r\n]|$").search(self.text, int(self.offsets[row]))
        above = self.text[: start.start() if start else None]
        line = max(above.count(b"\n"), above.count(b"\r")) + 1
        return f"line {line} of {self.source}"

    def require_full_rows(self) -> None:
        self._refuse_ragged(
            self.too_short, "the file may be cut short; leave an empty cell for what is missing"
        )

    def _refuse_ragged(self, ragged: tuple[int, int] | None, advice: str) -> None:
        if ragged:
            row, cells = ragged
            raise InputError(
                f"{self.where(row)} has {counted(cells, 'cell')}, not {len(self.names)}; {advice}"
            )
