"""Mastery in a running tutor."""

from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import listing
from knowstate.base.labels import positions, texts
from knowstate.bkt import prediction
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.rates import PARTS
from knowstate.options.reading import Source
from knowstate.output import saving, schema
from knowstate.output.saving import Saveable

Tracked = TypeVar("Tracked", bound=Parameters)
#: Student, skill, the chances of known and unknown, and the exponent of the smaller.
Entry = tuple[str, str, float, float, int]


class Tracker(_core.Tracker, Saveable, Generic[Tracked]):
    """Each student's mastery of each skill, updated in constant time. Threads may share it.

    It gives exactly what `Model.predict` gives for the same answers. Labels are kept as text.
    """

    _model: Tracked

    def __new__(cls, model: Tracked, entries: list[Entry] | None = None) -> Self:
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
    def model(self) -> Tracked:
        """The model that it tracks with, without any log that this was fitted to."""
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._entries())

    def mastered(
        self, student: object, skill: object, threshold: float = 0.95, *, group: object = None
    ) -> bool:
        """Whether the chance that the student knows the skill has reached `threshold`."""
        return self.mastery(student, skill, group=group) >= limits.number("threshold", threshold)

    def _start_after(self, source: Source) -> None:
        applied = prediction.apply(self.model.rates, source)
        log, traced = applied.log, applied.trace("beliefs")
        students, skills = (
            texts(column.take(traced["last_row"]).values()) for column in (log.student, log.skill)
        )
        beliefs = traced["known"].tolist(), traced["unknown"].tolist(), traced["exponent"].tolist()
        self._restore(list(zip(students, skills, *beliefs, strict=True)))

    @property
    def unseen_skills(self) -> list[str]:
        """The skills that were updated although the model lacks them, with its `fallback` rates."""
        return sorted({entry[1] for entry in self._entries()} - set(texts(self.model.rates.skills)))

    def to_frame(self) -> pd.DataFrame:
        """Student, skill and mastery, for every pair that has had practice."""
        return pd.DataFrame(
            [entry[:3] for entry in self._entries()], columns=["student", "skill", "mastery"]
        )

    def _stored(self) -> schema.Tracker:
        return schema.Tracker(model=self.model._stored(), beliefs=self._entries())

    @classmethod
    def _restored(cls, saved: schema.Tracker, model: Tracked) -> Self:
        is_sound = all(abs(known + unknown - 1) < 1e-6 for _, _, known, unknown, _ in saved.beliefs)
        saving.check(is_sound, "a belief's two chances must sum to 1")
        return cls(model, saved.beliefs)

    def __repr__(self) -> str:
        unseen = self.unseen_skills
        lacking = f"; the model lacks the skills {listing(unseen)}" if unseen else ""
        return f"Tracker of {len(self._entries()):,} pairs of student and skill{lacking}"
