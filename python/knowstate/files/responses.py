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
from knowstate.tables.sources import is_text_file, open_table, unless_answers
from knowstate.tables.table import NO_ANSWER, FrameTable, Table, score_of
from knowstate.tables.text import TextTable, read_utf8

STUDENT = (
    "student",
    "student_id",
    "user_id",
    "user",
    "id",
    "subject",
    "participant",
    "person",
    "name",
)
ROW_NUMBER = ("", "Unnamed: 0")
COUNT = ("count", "counts", "frequency", "freq", "weight", "weights")
ITEM = ("item", "item_id", "question", "question_id", "problem", "problem_id")
ANSWER = ("answer", "correct", "response", "score")
PATTERN = ("pattern", "patterns", "response_pattern")
_PATTERN = re.compile(r"([01][01.?-]+|[.?-][01.?-]*[01][01.?-]*)(?:\s+(\S+))?")


def read_responses(
    source: Any,
    *,
    student: str | None = None,
    count: str | None = None,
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
        return source
    if is_text_file(source):
        text, encoding = read_utf8(Path(source), encoding)
        if digits := kst.parse(text, str(source)):
            names = letters(digits.rows.shape[1])
            return _checked(
                Responses(
                    digits.rows,
                    np.ones(len(digits.rows)),
                    names,
                    False,
                    None,
                    (f"{source} as rows of digits",),
                ),
                source,
            )
        source = TextTable(text, encoding, str(source), _recognise)
    elif isinstance(source, Mapping | pd.Series) and all(_is_pattern(key) for key in source.keys()):  # noqa: SIM118
        source = pd.DataFrame(dict(source).items(), columns=["pattern", "count"])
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
        responses = _read_rows(table, students, counts, decimal)
    layout, *columns = responses.notes
    notes = (f"{table.source} as {layout}", *table.notes, *columns)
    return _checked(replace(responses, notes=notes), table.source)


def _is_pattern(cell: object) -> bool:
    return isinstance(cell, str) and bool(_PATTERN.fullmatch(cell))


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
    table: Table, students: int | None, counts: int | None, decimal: str | None
) -> Responses:
    """A row per student or per pattern."""
    places = list(range(len(table.names)))
    table.load(places)
    table.require_full_rows()
    if table.index is None and table.names == ["0", "1"]:
        raise InputError(
            f"the first row of {table.source} may be names or answers; give the items other names"
        )
    if table.has_header and places:
        numbers = table.find(*ROW_NUMBER) if table.names[0] in ROW_NUMBER else None
        if students is None and (numbers == 0 or _holds_ids(table, 0)):
            students = 0
        places = [place for place in places if place not in (students, counts, numbers)]
    if not places:
        raise InputError(f"{table.source} has no column of answers")

    patterns = table.raw(places[0]) if len(places) <= 2 else None
    is_named_pattern = table.has_header and table.find(*PATTERN) == places[0]
    if is_named_pattern or (
        isinstance(patterns, Coded) and any(map(_is_pattern, patterns.labels[:1]))
    ):
        answers, weights = _read_patterns(table, places[0], decimal)
        items, named, layout = letters(answers.shape[1]), False, "pattern strings"
        counts = places[1] if len(places) == 2 and counts is None else counts
    else:
        hint = "; if this column is no item, name it with student= or count=, or remove it"
        answers = table.answers(places, missing_ok=True, hint=hint)
        items, named, layout = (
            tuple(table.names[place] for place in places),
            table.has_header,
            "a column per item",
        )
        require_distinct(items, "item", table.source)
        weights = np.ones(len(answers))

    notes, row_labels = [layout], table.index
    if counts is not None:
        weights = read_numbers(table, counts, decimal)
        notes.append(f"counts from {table.names[counts]!r}")
    if (bad := (weights < 0) | (weights > 1e15)).any():
        raise table.refuse(
            int(bad.argmax()),
            places[0] if counts is None else counts,
            "a count must be from 0 to 1e15",
        )
    if students is not None:
        row_labels = table.coded(students).values().rename("student")
        notes.append(f"students from {table.names[students]!r}")
    return Responses(answers, weights, items, named, row_labels, tuple(notes))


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
