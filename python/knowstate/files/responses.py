"""Reading answers to a test: wide, long, or as pattern strings."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.errors import InputError, listing
from knowstate.files import kst
from knowstate.labels import Array, Coded, letters, require_distinct, texts
from knowstate.responses import Responses, from_strings
from knowstate.tables.numbers import read_numbers
from knowstate.tables.sources import is_text_file, open_table, unless_answers, with_index_as_columns
from knowstate.tables.table import NO_ANSWER, FrameTable, Table, key_of, score_of
from knowstate.tables.text import TextTable, read_utf8

STUDENT = (
    "student",
    "student_id",
    "user_id",
    "user",
    "subject",
    "participant",
    "person",
    "name",
    "id",
)
ROW_NUMBER = ("", "Unnamed: 0")
COUNT = ("count", "counts", "frequency", "freq", "n")
WEIGHT = ("weight", "weights")
ITEM = ("item", "item_id", "question", "question_id", "problem", "problem_id")
ANSWER = ("correct", "score", "answer", "response")
PATTERN = ("pattern", "patterns", "response_pattern")
_PATTERN = re.compile(r"([01][01.?-]+|[.?-][01.?-]*[01][01.?-]*)(?:\s+(\S+))?")


_DECIMAL = re.compile(r"[01]\.0+")


def read_responses(
    source: Any,
    *,
    student: str | None = None,
    count: str | None = None,
    weight: str | None = None,
    item: str | None = None,
    answer: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Responses:
    """Read answers to a test from a file, a DataFrame, an Arrow table or an array.

    The layout is recognised from the columns: wide (a row per student, or per pattern with a
    count), long (student, item, answer), or pattern strings such as `00101`. `student`, `count`,
    `item` and `answer` name columns that are not recognised. Print the result to see how the source
    was read.
    """
    if isinstance(source, Responses):
        if weight is not None:
            raise InputError("these responses are already read; pass weight= to read_responses")
        return source
    if is_text_file(source):
        text, encoding = read_utf8(Path(source), encoding)
        if digits := kst.parse(text, str(source)):
            names, counts_of_one = letters(digits.rows.shape[1]), np.ones(len(digits.rows))
            return _checked(
                Responses(
                    digits.rows, counts_of_one, names, False, notes=(f"{source} as rows of digits",)
                ),
                source,
            )
        source = TextTable(text, encoding, str(source), _recognise)
    elif isinstance(source, Mapping | pd.Series) and all(map(_is_pattern, source.keys())):
        source = pd.DataFrame(dict(source).items(), columns=["pattern", "count"])
    elif isinstance(source, pd.DataFrame) and source.shape[1] == 1 and source.index.nlevels == 2:
        source = with_index_as_columns(source)
    table = open_table(source, _recognise, sheet=sheet)
    limits.within("items", len(table.names) - 2)

    def column(given: str | None, option: str, aliases: tuple[str, ...]) -> int | None:
        if given is not None:
            return table.named(given, option)
        return table.find(*aliases) if table.has_header else None

    students, counts = column(student, "student", STUDENT), column(count, "count", COUNT)
    items, answers = column(item, "item", ITEM), column(answer, "answer", ANSWER)
    if students is not None and items is not None and answers is not None:
        responses = _read_long(table, students, items, answers)
    elif item is not None or answer is not None:
        raise InputError(
            f"a long table needs three columns; name them in {table.source} with student=, item= "
            "and answer="
        )
    else:
        table.load(range(len(table.names)))
        # An item may well be called "subject", "weight" or "n".
        if student is None and students is not None and _holds_answers(table, students):
            students = None
        if (
            count is None
            and counts is not None
            and table.find("count") is None
            and _holds_answers(table, counts)
        ):
            counts = None
        weights = column(weight, "weight", WEIGHT)
        if (
            weight is None
            and weights is not None
            and (weights == counts or _holds_answers(table, weights))
        ):
            weights = None
        responses = _read_rows(table, students, counts, weights, decimal)
    layout, *columns = responses.notes
    notes = (f"{table.source} as {layout}", *table.notes, *columns)
    return _checked(replace(responses, notes=notes), table.source)


def _is_pattern(cell: object) -> bool:
    return isinstance(cell, str) and bool(_PATTERN.fullmatch(cell)) and not _DECIMAL.fullmatch(cell)


def _recognise(row: list[str]) -> bool | None:
    if row == ["0", "1"]:
        return None  # As pandas names two columns; `_read_rows` asks which it is.
    if (
        len(row) <= 2
        and _is_pattern(row[0])
        and not np.isnan(score_of(row[-1].split()[-1] if row[-1] else ""))
    ):
        return False
    return unless_answers(row)


def _checked(responses: Responses, source: object) -> Responses:
    limits.within("items", len(responses.items))
    if not responses.answers.size or not responses.counts.any():
        raise InputError(f"{source} has no students or no items")
    return responses


def _read_long(table: Table, *places: int) -> Responses:
    table.load(places)
    table.require_full_rows()
    students, items = table.coded(places[0]), table.coded(places[1])
    answers = table.answers(places[2:], missing_ok=True)[:, 0]
    for place, column in zip(places, (students, items), strict=False):
        if (column.codes < 0).any():
            raise table.refuse(
                int(column.codes.argmin()), place, "every answer needs its student and its item"
            )
    limits.within("items", len(items.labels))
    limits.within("numbers in one result", len(students.labels) * len(items.labels))
    wide = np.full((len(students.labels), len(items.labels)), NO_ANSWER, np.int8)
    given = answers != NO_ANSWER
    wide[students.codes[given], items.codes[given]] = answers[given]
    if (clash := given & (wide[students.codes, items.codes] != answers)).any():
        raise table.refuse(
            int(clash.argmax()), places[2], "this student has another answer to this item; keep one"
        )
    repeats = int(given.sum() - (wide != NO_ANSWER).sum())
    return Responses(
        wide,
        np.ones(len(wide)),
        tuple(items.labels.tolist()),
        row_labels=students.labels.rename("student"),
        notes=("a row per answer", f"columns {listing(table.names[place] for place in places)}"),
        left_out=(("duplicate", repeats),) if repeats else (),
    )


def _read_rows(
    table: Table,
    students: int | None,
    counts: int | None,
    sampling: int | None,
    decimal: str | None,
) -> Responses:
    """A row per student or per pattern."""
    places = list(range(len(table.names)))
    table.require_full_rows()
    if table.has_header and places:
        first, *rest = texts(table.names)
        if (
            table.index is None
            and first
            and rest
            and all(name in ("0", "1") or (len(name) > 2 and _is_pattern(name)) for name in rest)
        ):
            raise InputError(
                f"the first row of {table.source} may be names or answers; give it a header with "
                "other names"
            )
        unnamed = [
            place
            for place in places
            if table.names[place] in ROW_NUMBER
            and (place == 0 or not len(table.coded(place).labels))
        ]
        places = [place for place in places if place not in unnamed]
        if (
            students is None
            and places
            and places[0] not in (counts, sampling)
            and _holds_ids(table, places[0])
        ):
            students = places[0]
        places = [place for place in places if place not in (students, counts, sampling)]
        if students is None and unnamed[:1] == [0] and len(table.coded(0).labels):
            students = 0
        if students is not None:
            places = [
                place
                for place in places
                if key_of(table.names[place]) not in map(key_of, STUDENT)
                or _holds_answers(table, place)
            ]
    if not places:
        raise InputError(f"{table.source} has no column of answers")

    patterns = table.raw(places[0]) if len(places) <= 2 else None
    is_named_pattern = table.has_header and table.find(*PATTERN) == places[0]
    if is_named_pattern or (
        isinstance(patterns, Coded) and any(map(_is_pattern, patterns.labels[:1]))
    ):
        answers, weights = _read_patterns(table, places[0], decimal)
        items, named, layout = letters(answers.shape[1]), False, "pattern strings"
        if len(places) > 1:
            if table.has_header:
                raise InputError(
                    f"what is the column {listing([table.names[places[1]]])} of {table.source}? "
                    "Name it with student= or count=, or remove it"
                )
            counts = places[1]
    else:
        hint = "; if this column is no item, name it with student= or count=, or remove it"
        answers = table.answers(places, missing_ok=True, hint=hint)
        items = tuple(table.names[place] for place in places)
        named, layout = table.has_header, "a column per item"
        require_distinct(items, "item", table.source)
        weights = np.ones(len(answers))

    notes, row_labels = [layout], table.index
    if counts is not None:
        weights = read_numbers(table, counts, decimal)
        notes.append(f"counts from {table.names[counts]!r}")

    if students is not None:
        row_labels = table.coded(students).values().rename("student")
        notes.append(f"students from {table.names[students]!r}")
    shares = None
    if sampling is not None:
        shares = read_numbers(table, sampling, decimal)
        shares = shares / max(np.average(shares, weights=weights + 1e-300), 1e-300)
        notes.append(f"sampling weights from {table.names[sampling]!r}")
    return Responses(answers, weights, items, named, row_labels, tuple(notes), weights=shares)


def _holds_answers(table: Table, place: int) -> bool:
    codes, labels = table.coded(place)
    return len(labels) < min(len(codes), 4) and all(
        score_of(label) in (0, 1, NO_ANSWER) for label in labels
    )


def _holds_ids(table: Table, place: int) -> bool:
    """Whether every row has its own label, which no column of answers has beyond a few rows."""
    column = table.raw(place)
    if not isinstance(column, Coded) and len(np.unique(column[:9])) < len(column[:9]):
        return False
    codes, labels = table.coded(place)
    others = [label for label in labels[:9] if score_of(label) not in (0, 1, NO_ANSWER)]
    is_patterns = all(map(_is_pattern, labels[:9])) and len(table.names) <= 2
    enough = len(others) >= min(len(codes), 3)
    return len(labels) == len(codes) and len(table.names) > 1 and enough and not is_patterns


def _read_patterns(table: Table, place: int, decimal: str | None) -> tuple[Array, Array]:
    """Strings of answers, each perhaps followed by a space and its count."""
    column = table.coded(place)
    matches = [_PATTERN.fullmatch(label) for label in texts(column.labels)]
    patterns = [match[1] if match else "" for match in matches]
    lengths = column.look_up(np.array([len(pattern) for pattern in patterns], int), 0)
    items = int(lengths.max(initial=1))
    if (lengths != items).any():
        advice = "a spreadsheet or a numeric column may have dropped leading zeros"
        raise table.refuse(
            int((lengths != items).argmax()),
            place,
            f"it must be {items} answers, each 0, 1 or '.'; {advice}",
        )
    answers = from_strings(patterns, items)
    counts = pd.DataFrame({"count": [match[2] or "1" for match in matches if match]}, column.labels)
    return answers[column.codes], read_numbers(FrameTable(counts, table.source), 0, decimal)[
        column.codes
    ]
