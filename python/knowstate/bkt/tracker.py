"""Mastery in a running tutor."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from knowstate import _core, limits
from knowstate.bkt.rates import PARTS
from knowstate.errors import listing
from knowstate.labels import positions, texts
from knowstate.results import Saveable

if TYPE_CHECKING:
    from knowstate.bkt.model import Model

Entry = tuple[str, str, float, float, int]


class Tracker(_core.Tracker, Saveable):
    """Each student's mastery of each skill, updated in constant time. Threads may share it.

    It gives exactly what `Model.predict` gives for the same answers. Labels are kept as text.
    """

    _model: "Model"

    def __new__(cls, model: "Model", entries: list[Entry] | None = None) -> Self:
        rates, tables = model.rates, []
        for part, variant in zip(PARTS, rates.variants, strict=True):
            pair = [part.rates[0], part.rates[-1]]
            classes = []
            if variant:
                _, skills, labels = variant.classes

                classes = list(
                    zip(
                        skills.tolist(),
                        texts(labels),
                        variant.values[:, [0, -1]].tolist(),
                        strict=True,
                    )
                )
            tables.append((np.vstack([rates.values, rates.fallback])[:, pair].tolist(), classes))
        # Version 1 kept apart some labels that now match; the last is found, as in a table.
        names = texts(rates.skills)
        names = [
            name if at == found else f"{name}\0{at}"
            for at, (name, found) in enumerate(zip(names, positions(names, names), strict=True))
        ]
        tracker = super().__new__(cls, names, tables)
        tracker._model = model._without_log()
        tracker._restore(entries or [])
        return tracker

    @property
    def model(self) -> "Model":
        """The model that it tracks with, without any log that this was fitted to."""
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._entries())

    def mastered(
        self, student: Any, skill: Any, threshold: float = 0.95, *, group: Any = None
    ) -> bool:
        """Whether the chance that the student knows the skill has reached `threshold`."""
        return self.mastery(student, skill, group=group) >= limits.number("threshold", threshold)

    def _start_after(self, log: Any) -> None:
        applied = self.model._apply(log)
        log, (_, traced) = applied.log, applied.trace(0)
        students, skills = (
            texts(column.take(traced["last_row"]).values()) for column in (log.student, log.skill)
        )
        known, unknown, debt = traced["beliefs"].T
        self._restore(
            list(
                zip(
                    students,
                    skills,
                    known.tolist(),
                    unknown.tolist(),
                    debt.astype(int).tolist(),
                    strict=True,
                )
            )
        )

    @property
    def unseen_skills(self) -> list[str]:
        """The skills that were updated although the model lacks them, with its `fallback` rates."""
        return sorted({entry[1] for entry in self._entries()} - set(texts(self.model.rates.skills)))

    def to_frame(self) -> pd.DataFrame:
        """Student, skill and mastery, for every pair that has had practice."""
        return pd.DataFrame(
            [entry[:3] for entry in self._entries()], columns=["student", "skill", "mastery"]
        )

    def __repr__(self) -> str:
        unseen = self.unseen_skills
        lacking = f"; the model lacks the skills {listing(unseen)}" if unseen else ""
        return f"Tracker of {len(self._entries()):,} pairs of student and skill{lacking}"
