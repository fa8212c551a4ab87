"""Mastery in a running tutor, under individual tracing."""

from typing import Any, Self, TypeVar

from knowstate import _core
from knowstate.base.labels import texts
from knowstate.bkt.individual.estimate import IndividualEstimate
from knowstate.bkt.live import Live
from knowstate.options.reading import Source
from knowstate.output import schema

Tracked = TypeVar("Tracked", bound=IndividualEstimate)


def _labels(model: IndividualEstimate) -> list[list[str]]:
    return [texts(model.rates.skills), texts(model.item_labels), list(model.features)]


class IndividualTracker(_core.IndividualTracker, Live[Tracked]):
    """Each student's ability and mastery, updated in constant time. Threads may share it.

    It gives exactly what `predict` gives for the same answers. Labels are kept as text.
    """

    _state = schema.IndividualState

    def __new__(cls, model: Tracked) -> Self:
        tracker = super().__new__(cls, model.core, _labels(model))
        tracker._model = model._without_log()
        return tracker

    def _use(self, model: Tracked) -> None:
        self._switch(model.core, _labels(model))

    def _parts(self, student: object) -> dict[str, Any]:
        return self._export(student)

    def _put(self, student: object, state: schema.IndividualState) -> None:
        self._restore(student, state)

    def _after(self, source: Source) -> Self:
        log, rows, new_skills, new_items, _ = self.model._apply(source)
        self._start_after(rows, [texts(log.student.labels), new_skills, new_items])
        return self

    def _stored(self) -> schema.IndividualTracker:
        return schema.IndividualTracker(model=self.model._stored(), students=self._states())

    @classmethod
    def _restored(cls, saved: schema.IndividualTracker, model: Tracked) -> Self:
        tracker = cls(model)
        for student, state in saved.students.items():
            tracker._put(student, state)
        return tracker
