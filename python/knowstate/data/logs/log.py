"""Practice over time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.base.labels import Array, Coded
from knowstate.options.reading import LogOptions
from knowstate.output.results import Result, immutable
from knowstate.output.summary import Summary, reading_notes
from knowstate.tables.answers import NO_ANSWER
from knowstate.tables.table import Excerpt, Table


@immutable
class Log(Result):
    """Answers in practice, as `knowstate.read_log` returns them: a row per answer and skill."""

    student: Coded
    skill: Coded
    #: 1 is right, 0 is wrong and -1 is practice without an answer.
    correct: Array
    #: Sorts each student's rows on a skill; ties, or all rows if this is None, stay in order.
    order: Array | None
    #: The same for the rows of one answer, if any answer has several skills.
    answer_number: Array | None
    #: The source, for further columns; each row's place in it, unless that is its own place.
    table: Table
    rows: Array | None = None
    item_columns: tuple[int, ...] = ()
    #: How the source was read.
    notes: tuple[str, ...] = ()
    left_out: tuple[tuple[str, int], ...] = ()
    #: Whether `order` counts within each skill, so that it cannot sort a student's skills.
    order_is_per_skill: bool = False
    #: The source's column of times, if any.
    time_column: int | None = None
    options: LogOptions = LogOptions()

    def __len__(self) -> int:
        return len(self.correct)

    @property
    def dropped(self) -> dict[str, int]:
        """From each reason to the number of the source's rows that were left out for it."""
        return dict(self.left_out)

    @property
    def index(self) -> pd.Index:
        """For a log made from a DataFrame, each row's label there."""
        if self.table.index is None:
            return pd.RangeIndex(len(self))
        return self.table.index if self.rows is None else self.table.index[self.rows]

    @property
    def source_rows(self) -> Array:
        return np.arange(len(self)) if self.rows is None else self.rows

    def where(self, row: int) -> str:
        return self.table.where(self.source_rows[row])

    def column(self, name: str, option: str) -> Coded:
        """A column by its name here or in the source."""
        if name in ("student", "skill"):
            return self.student if name == "student" else self.skill
        if name != "item" or not self.item_columns:
            return self.table.labels(int(self.table.column(option, name) or 0)).take(self.rows)
        self.table.load(self.item_columns)
        item, *parts = (self.table.labels(place).take(self.rows) for place in self.item_columns)
        for part in parts:
            item = item.joined(part, " / ")
        return item

    def first_of_answer(self) -> Array:
        """Whether each row is the first of its answer."""
        if self.answer_number is None:
            return np.ones(len(self), bool)
        return ~pd.Index(self.answer_number).duplicated()

    def histories(self) -> _core.Histories:
        students, skills = self.student.codes.view(np.uint32), self.skill.codes.view(np.uint32)
        return _core.Histories(students, skills, self.order, len(self.skill.labels))

    def take(self, rows: Array) -> "Log":
        """These rows alone."""
        return replace(
            self,
            student=self.student.take(rows).compact(),
            skill=self.skill.take(rows).compact(),
            correct=self.correct[rows],
            order=None if self.order is None else self.order[rows],
            answer_number=None if self.answer_number is None else self.answer_number[rows],
            rows=rows if self.rows is None else self.rows[rows],
        )

    def portable(self, columns: Mapping[str, str]) -> "Log":
        """For sending to workers: of its source, only items, times, and columns by their option."""
        table, times = self.table, [] if self.time_column is None else [self.time_column]
        own = {"student", "skill", *["item"] * bool(self.item_columns)}
        named = (table.column(option, name) for name, option in columns.items() if name not in own)
        places = [
            *self.item_columns,
            *times,
            *(at for at in (*named, table.find("date")) if at is not None),
        ]
        table.load(places, numeric=times)
        return replace(self, table=Excerpt(table, places))

    def shuffled_students(self, seed: int) -> Array:
        """Each row's student's place in a random order of the students."""
        codes, labels = self.student.sorted()
        return np.random.default_rng(limits.seed_of(seed)).permutation(len(labels))[codes]

    def split(self, test_share: float = 0.2, *, seed: int = 0) -> tuple["Log", "Log"]:
        """A log to train on and one to test on, with no student in both."""
        students = len(self.student.labels)
        held_out = round(limits.number("test_share", test_share) * students)
        if not 0 < held_out < students:
            raise InputError(
                f"test_share={test_share} of {students} students leaves one side empty"
            )
        is_test = self.shuffled_students(seed) < held_out
        return self.take(np.flatnonzero(~is_test)), self.take(np.flatnonzero(is_test))

    def to_frame(self, *columns: str) -> pd.DataFrame:
        """Student, skill, correct (NaN for no answer), and any further `columns` of the source.

        `order`, `item` and `answer_number` are there if the log has them.
        """
        unanswered = self.correct == NO_ANSWER
        data: dict[str, Any] = {
            "student": self.student.values(),
            "skill": self.skill.values(),
            "correct": np.where(unanswered, np.nan, self.correct)
            if unanswered.any()
            else self.correct.astype(int),
            "order": self.order,
            "answer_number": self.answer_number,
        }
        if self.order is not None and self.answer_number is None:
            data["answer_number"] = np.arange(len(self))  # Equal times must not read as one answer.
        for name in ("item", *columns) if self.item_columns else columns:
            data[name] = self.column(name, "column").values()
        return pd.DataFrame(
            {name: values for name, values in data.items() if values is not None}, self.index
        )

    def counts(self) -> dict[str, int]:
        outcomes = self.correct[self.first_of_answer()]
        return {
            "students": len(self.student.labels),
            "skills": len(self.skill.labels),
            "answers": int((outcomes != NO_ANSWER).sum()),
            "right": int((outcomes == 1).sum()),
            "rows without an answer": int((outcomes == NO_ANSWER).sum()),
            "answer-skill pairs": len(self),
        }

    def describe(self) -> Summary:
        return Summary("Log", self.counts(), reading_notes(self.notes, self.dropped))
