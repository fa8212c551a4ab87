"""One face for a delimited file, a spreadsheet and a DataFrame."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from knowstate.errors import InputError, listing
from knowstate.labels import Array, Coded, text_of, texts

NO_ANSWER = -1
REFUSED = -2
ANSWER_WORDS = {
    "true": 1,
    "false": 0,
    "correct": 1,
    "incorrect": 0,
    "yes": 1,
    "no": 0,
} | dict.fromkeys(["na", "n/a", "#n/a", "nan", "null", "none", "."], NO_ANSWER)


def key_of(name: object) -> str:
    """A column's name without case or spacing."""
    return re.sub(r"[\s_-]", "", str(name).casefold())


def score_of(label: object, words: Mapping[str, int] = ANSWER_WORDS) -> float:
    """The number that a cell stands for, or NaN."""
    text = text_of(label).strip().casefold()
    if text in words:
        return words[text]
    return (
        float(text.replace(",", "."))
        if re.fullmatch(r"-?\d*[.,]?\d+(e[-+]?\d+)?", text, re.ASCII)
        else np.nan
    )


class Table:
    """Named columns of cells. Rows count from 0, below the header."""

    #: For messages: the file's name, or "the table".
    source: str
    names: list[Any]
    has_header: bool
    #: How the file was read, for the user to check.
    notes: tuple[str, ...] = ()
    #: A DataFrame's own row labels.
    index: pd.Index | None = None
    delimiter = ""

    def load(self, places: Sequence[int], numeric: Collection[int] = ()) -> None:
        """Say which columns will be needed, so that a file is read once."""

    def raw(self, place: int) -> Coded | Array:
        """A column as labels, or as an array if it is known to hold numbers or times."""
        raise NotImplementedError

    def where(self, row: int) -> str:
        raise NotImplementedError

    def require_full_rows(self) -> None:
        """Refuse rows with fewer cells than the header."""

    def coded(self, place: int) -> Coded:
        column = self.raw(place)
        return column if isinstance(column, Coded) else Coded.of(column)

    def find(self, *aliases: str) -> int | None:
        """The column with the first of these names that any has."""
        keys = [key_of(name) for name in self.names]
        for alias in map(key_of, aliases):
            if alias and keys.count(alias) > 1:
                raise InputError(f"{self.source} has more than one column named {alias!r}")
            if alias in keys:
                return keys.index(alias)
        return None

    def named(self, name: object, option: str) -> int:
        exact = texts(self.names)
        place = exact.index(text_of(name)) if text_of(name) in exact else self.find(str(name))
        if place is None:
            raise InputError(
                f"{option}={name!r} names no column of {self.source}; "
                f"its columns are {listing(self.names, most=40)}"
            )
        return place

    def require(self, *aliases: str) -> int:
        if (place := self.find(*aliases)) is None:
            raise InputError(
                f"{self.source} has no column {aliases[0]!r}, only {listing(self.names, most=40)}"
            )
        return place

    def refuse(self, row: int, place: int, reason: str) -> InputError:
        codes, labels = self.coded(place)
        found = f"holds {listing([labels[codes[row]]])}" if codes[row] >= 0 else "is empty"
        return InputError(
            f"{self.where(row)}: column {listing([self.names[place]])} {found}; {reason}"
        )

    def answers(self, places: Sequence[int], *, missing_ok: bool, hint: str = "") -> Array:
        """Rows x places: 1, 0, or -1 for an empty cell."""
        answers = self._answers(places)
        least = NO_ANSWER if missing_ok else 0
        if answers.size and answers.min() < least:
            row, column = np.argwhere(answers < least)[0]
            allowed = "0 or 1 (or TRUE or FALSE)" + ", or blank for no answer" * missing_ok
            raise self.refuse(row, places[column], f"it must be {allowed}{hint}")
        return answers

    def _answers(self, places: Sequence[int]) -> Array:
        def answer_of(label: object) -> float:
            score = score_of(label)
            return score if score in (0, 1) or str(label).casefold() in ANSWER_WORDS else REFUSED

        self.load(places)
        return np.column_stack(
            [
                column.look_up(np.array(list(map(answer_of, column.labels)), np.int8), NO_ANSWER)
                for column in map(self.coded, places)
            ]
        )


def answers_of_numbers(values: Array) -> Array:
    """1, 0, -1 for NaN, and -2 for any other number."""
    right = values == 1
    answers = np.ascontiguousarray(right).view(np.int8)
    if np.count_nonzero(right) < np.count_nonzero(values):
        other = (values != 0) & ~right
        answers[other] = np.where(np.isnan(values[other]), NO_ANSWER, REFUSED)
    return answers


def _holds_numbers(dtype: object, kinds: str = "biuf") -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame, source: str = "the table") -> None:
        self.frame, self.source = frame, source
        self.names = frame.columns.tolist()
        self.has_header = not isinstance(frame.columns, pd.RangeIndex)
        self.index = frame.index

    def raw(self, place: int) -> Coded | Array:
        column = self.frame.iloc[:, place]
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            column = column.dt.tz_convert(None)
        return column.to_numpy() if _holds_numbers(column.dtype, "biufmM") else Coded.of(column)

    def where(self, row: int) -> str:
        return f"row {text_of(self.frame.index[row])} of {self.source}"

    def _answers(self, places: Sequence[int]) -> Array:
        chosen = self.frame if len(places) == len(self.names) else self.frame.iloc[:, list(places)]
        values = chosen.to_numpy()
        return (
            answers_of_numbers(values) if _holds_numbers(values.dtype) else super()._answers(places)
        )


class ArrayTable(Table):
    """A plain matrix of numbers, which needs no DataFrame around it."""

    def __init__(self, values: Array) -> None:
        self.values, self.source, self.has_header = values, "the array", False
        self.names = list(range(values.shape[1]))

    def raw(self, place: int) -> Array:
        return self.values[:, place]

    def where(self, row: int) -> str:
        return f"row {row} of the array"

    def _answers(self, places: Sequence[int]) -> Array:
        is_all = len(places) == len(self.names)
        return answers_of_numbers(self.values if is_all else self.values[:, places])
