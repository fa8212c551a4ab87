"""A class at a glance, for a teacher: words and signs, and no statistics."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base.errors import counted, listing
from knowstate.base.files import FilePath
from knowstate.base.labels import Array, texts
from knowstate.output.report import MOST_ROWS, write_page
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary

#: A page's grid keeps to about so many cells, so that it opens at once, but has at least so many
#: columns.
MOST_CELLS, FEWEST_COLUMNS = 60_000, 20


class Status(IntEnum):
    MASTERED = 0
    LEARNING = 1
    STUCK = 2
    NOT_STARTED = 3
    NOT_YET = 4
    UNSURE = 5

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def sign(self) -> str:
        return "✓○! –?"[self]


@immutable
class ClassReport(Result):
    student_labels: pd.Index
    labels: pd.Index
    #: What the labels are: "skill" or "item".
    noun: str
    #: Students x labels; and per student, the position of what to do next, or -1.
    status: Array
    next_steps: Array
    meanings: Mapping[Status, str]
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Students x skills, in words."""
        words = np.array(list(map(str, Status)), object)[self.status]
        return pd.DataFrame(words, self.student_labels.rename("student"), texts(self.labels))

    def _counts(self, axis: int) -> dict[str, Array]:
        return {each.name.lower(): (self.status == each).sum(axis=axis) for each in self.meanings}

    @table
    def students(self) -> pd.DataFrame:
        """Those who need help first: their counts of skills, what they are `stuck_on`, and what is
        `next`.
        """
        names = np.array([*texts(self.labels), ""], object)
        stuck_on = ["; ".join(names[:-1][row == Status.STUCK]) for row in self.status]
        frame = pd.DataFrame(self._counts(1), self.student_labels.rename("student"))
        return frame.assign(stuck_on=stuck_on, next=names[self.next_steps]).iloc[self._order(1)]

    @table
    def skills(self) -> pd.DataFrame:
        """Those that hold up most students first: how many students stand where."""
        return pd.DataFrame(self._counts(0), self.labels.rename(self.noun)).iloc[self._order(0)]

    def _order(self, axis: int) -> Array:
        stuck, not_yet, begun = (
            (self.status == Status.STUCK).sum(axis),
            (self.status == Status.NOT_YET).sum(axis),
            (self.status != Status.NOT_STARTED).sum(axis),
        )
        return np.lexsort((-begun, -not_yet, -stuck))

    def describe(self) -> Summary:
        students, skills = self.students, self.skills
        stuck, hard = students.index[students["stuck"] > 0], skills.index[skills["stuck"] > 0]
        verdict = ["Nobody is stuck."]
        if len(stuck):
            verdict = [
                f"{len(stuck):,} of {counted(len(students), 'student')} could use your help. "
                f"Start with {listing(stuck[:5])}.",
                f"The {self.noun}s that hold up most students: {listing(hard[:3])}.",
            ]
        tables = {"Students": students, f"{self.noun.capitalize()}s": skills}
        facts = {"students": len(students), f"{self.noun}s": len(skills)}
        return Summary("Class report", facts, [*verdict, *self.notes], tables)

    def to_dict(self) -> dict[str, Any]:
        return self._fields("students skills") | {"verdict": self.describe().verdict}

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page."""
        rows = self._order(1)[:MOST_ROWS]
        columns = np.sort(self._order(0)[: max(FEWEST_COLUMNS, MOST_CELLS // len(rows))])
        names = np.array([*texts(self.labels), ""], object)
        students = zip(
            texts(self.student_labels[rows]),
            (names[:-1][self.status[row] == Status.STUCK].tolist() for row in rows),
            names[self.next_steps[rows]],
            self.status[np.ix_(rows, columns)].tolist(),
            strict=True,
        )
        write_page(
            path,
            "class.html",
            summary=self.describe(),
            report=self,
            students=list(students),
            columns=names[columns],
            signs=[each.sign for each in Status],
        )
