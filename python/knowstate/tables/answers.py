"""What a cell means as an answer, in every kind of table."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from knowstate.base.errors import InputError, Option
from knowstate.base.labels import Array, Coded, text_of
from knowstate.tables.table import MISSING, Table

NO_ANSWER, REFUSED = -1, -2
WORDS = (
    dict.fromkeys(["true", "t", "correct", "right", "yes", "y"], 1)
    | dict.fromkeys(["false", "f", "incorrect", "wrong", "no", "n"], 0)
    | dict.fromkeys(MISSING, NO_ANSWER)
)
#: With this many of -1 and no 0 at all, -1 may well mean wrong.
MANY_MINUS_ONES = 10


def score_of(cell: object, words: Mapping[str, int] = WORDS) -> float:
    """The number that a cell stands for, or inf."""
    text = text_of(cell).casefold()
    if text in words:
        return words[text]
    is_number = re.fullmatch(r"-?\d*[.,]?\d+(e[-+]?\d+)?", text, re.ASCII)
    return float(text.replace(",", ".")) if is_number else np.inf


def unless_answers(row: list[str]) -> bool | None:
    """A row of nothing but scores is data; any other may be a header. Letters may be names."""
    cells = set(row) - {""}
    scores = [np.inf if len(cell) == 1 and cell.isalpha() else score_of(cell) for cell in cells]
    return False if scores and max(map(abs, scores)) <= 1 and max(scores) >= 0 else None


def _graded(scores: Array, threshold: float | None) -> Array:
    answers = np.ascontiguousarray(scores == 1).view(np.int8)
    if threshold is not None or np.count_nonzero(answers) < np.count_nonzero(scores):
        is_graded = (scores == 0) | (scores == 1)
        if threshold is not None:
            is_graded = (scores >= 0) & (scores < np.inf)
            answers[:] = scores >= threshold
        others = scores[~is_graded]
        answers[~is_graded] = np.where(np.isnan(others) | (others == -1), NO_ANSWER, REFUSED)
    return answers


def grade(
    table: Table,
    places: Sequence[int],
    threshold: float | None = None,
    words: Mapping[str, int] = WORDS,
) -> Array:
    """Rows x places: 1, 0, `NO_ANSWER` or `REFUSED`. A name like `Q. 1 /2.00` gives full marks."""
    table.load(places)
    marks = [re.search(r" /(\d+[.,]\d+)$", str(table.names[place])) for place in places]
    if words is WORDS and not any(marks) and (scores := table.numbers(places)) is not None:
        return _graded(scores, threshold)

    def of_column(column: Coded, full: re.Match[str] | None) -> Array:
        scores = np.array([score_of(label, words) for label in column.labels.tolist()], float)
        scores[scores > 0] /= (full and score_of(full[1])) or 1
        return column.look_up(_graded(scores, threshold), NO_ANSWER)

    return np.column_stack(
        [of_column(table.coded(place), full) for place, full in zip(places, marks, strict=True)]
    )


def require_answers(
    table: Table, places: Sequence[int], answers: Array, threshold: float | None
) -> None:
    """Refuses the first cell that `grade` could not read."""
    if (least := answers.min(initial=0)) == REFUSED:
        row, column = np.argwhere(answers == REFUSED)[0]
        [value] = table.coded(places[column]).take([row]).values()
        hint = ("; to count partial credit as right from some value up, set ", Option("threshold"))
        raise table.refuse(
            row,
            places[column],
            "it must be right or wrong, such as 1 or 0, or blank for no answer",
            *(hint if 0 < score_of(value) < np.inf else ()),
        )
    if least == NO_ANSWER and threshold is None and answers.all():
        minus_ones = sum(
            np.count_nonzero(table.coded(place).values().astype(str).str.fullmatch(r"-1([.,]0+)?"))
            for place in places
        )
        if minus_ones >= MANY_MINUS_ONES:
            raise InputError(
                f"{table.source} holds -1 and no 0, so -1 may be wrong or no answer; write 0 for "
                "wrong or, to keep it as no answer, set ",
                Option("threshold", 1),
            )


def read_members(
    table: Table, places: Sequence[int], hint: str = "", words: Mapping[str, int] = WORDS
) -> Array:
    """Rows x places, each 0 or 1."""
    members = grade(table, places, words=words) if places else np.empty(0)
    if not members.size:
        raise InputError(f"{table.source} has no rows or no columns")
    if members.min() < 0:
        row, column = np.argwhere(members < 0)[0]
        raise table.refuse(row, places[column], f"it must be 0 or 1 (or TRUE or FALSE){hint}")
    return members
