"""Mastery in a running tutor, under individual tracing."""

from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

import msgspec
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import counted
from knowstate.base.labels import texts
from knowstate.bkt.individual.estimate import IndividualEstimate
from knowstate.options.reading import Source
from knowstate.output import saving, schema
from knowstate.output.saving import Saveable

Tracked = TypeVar("Tracked", bound=IndividualEstimate)


class IndividualTracker(_core.IndividualTracker, Saveable, Generic[Tracked]):
    """Each student's ability and mastery, updated in constant time. Threads may share it.

    It gives exactly what `predict` gives for the same answers. Labels are kept as text.
    """

    _model: Tracked

    def __new__(
        cls,
        model: Tracked,
        skills: list[str],
        items: list[str],
        students: Sequence[schema.StudentState] = (),
    ) -> Self:
        tracker = super().__new__(cls, model.core, skills, items, list(model.features))
        tracker._model = model._without_log()
        tracker._restore(students)
        return tracker

    @classmethod
    def after(cls, model: Tracked, source: Source) -> Self:
        skills, items = texts(model.rates.skills), texts(model.item_labels)
        if source is None:
            return cls(model, skills, items)
        log, rows, new_skills, new_items, _ = model._apply(source)
        tracker = cls(model, skills + new_skills, items + new_items)
        tracker._start_after(rows, texts(log.student.labels))
        return tracker

    @property
    def model(self) -> Tracked:
        """The model that it tracks with, without any log that this was fitted to."""
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._state()
        students = msgspec.convert(state["students"], list[schema.StudentState])
        return type(self), (self.model, state["skills"], state["items"], students)

    def mastered(self, student: object, skill: object, threshold: float = 0.95) -> bool:
        """Whether the chance that the student knows the skill has reached `threshold`."""
        return self.mastery(student, skill) >= limits.number("threshold", threshold)

    @property
    def unseen_skills(self) -> list[str]:
        """The skills that were updated although the model lacks them, as average ones."""
        return sorted(self._state()["skills"][len(self.model.rates.skills) :])

    def to_frame(self) -> pd.DataFrame:
        """Student, skill and mastery, for every pair that has had practice."""
        state = self._state()
        pairs = [
            (each["student"], state["skills"][own["skill"]])
            for each in state["students"]
            for own in each["skills"]
        ]
        return pd.DataFrame(
            [(*pair, self.mastery(*pair)) for pair in pairs],
            columns=["student", "skill", "mastery"],
        )

    def _stored(self) -> schema.IndividualTracker:
        return schema.IndividualTracker(model=self.model._stored(), **self._state())

    @classmethod
    def _restored(cls, saved: schema.IndividualTracker, model: Tracked) -> Self:
        for labels, known in ((saved.skills, model.rates.skills), (saved.items, model.item_labels)):
            is_sound = labels[: len(known)] == texts(known) and len(set(labels)) == len(labels)
            saving.check(is_sound, "the labels must differ, and start with the model's")
        for each in saved.students:
            skills = {own.skill for own in each.skills if own.skill < len(saved.skills)}
            saving.check(
                len(skills) == len(each.skills), "a student's skill is unknown or repeated"
            )
            saving.check(abs(sum(each.weights) - 1) < 1e-3, "a student's weights must sum to 1")
        return cls(model, saved.skills, saved.items, saved.students)

    def __repr__(self) -> str:
        return f"Individual tracker of {counted(len(self._state()['students']), 'student')}"
