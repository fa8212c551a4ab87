"""Mastery in a running tutor, under plain tracing."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from knowstate import _core
from knowstate.base.labels import texts
from knowstate.bkt import prediction
from knowstate.bkt.live import Live, Tracked
from knowstate.bkt.rates import PARTS, Rates
from knowstate.options.reading import Source
from knowstate.output import schema


def _laid_out(rates: Rates) -> tuple[list[str], list[Any]]:
    """The skills; and per part, a pair of rates for each skill and for each class."""
    tables = []
    for part, variant in zip(PARTS, rates.variants, strict=True):
        pair, classes = [part.rates[0], part.rates[-1]], []
        if variant:
            _, skills, labels = variant.classes
            values = variant.values[:, [0, -1]].tolist()
            classes = list(zip(skills.tolist(), texts(labels), values, strict=True))
        tables.append((np.vstack([rates.values, rates.fallback])[:, pair].tolist(), classes))
    return texts(rates.skills), tables


class Tracker(_core.Tracker, Live[Tracked]):
    """Each student's mastery of each skill, updated in constant time. Threads may share it.

    It gives exactly what `Model.predict` gives for the same answers. Labels are kept as text.
    """

    _state = schema.TracingState

    def __new__(cls, model: Tracked) -> Self:
        tracker = super().__new__(cls, *_laid_out(model.rates))
        tracker._model = model._without_log()
        return tracker

    def _use(self, model: Tracked) -> None:
        self._switch(*_laid_out(model.rates))

    def _parts(self, student: object) -> dict[str, Any]:
        return {"skills": {skill: list(own) for skill, own in self._export(student).items()}}

    def _put(self, student: object, state: schema.TracingState) -> None:
        self._restore(student, state.skills)

    def _fill(self, beliefs: Iterable[Any]) -> Self:
        students = defaultdict[str, dict[str, Any]](dict)
        for student, skill, known, unknown, exponent in beliefs:
            students[student][skill] = known, unknown, exponent
        for student, skills in students.items():
            # Version 1 kept apart some students whose labels now match.
            self._put(
                student, schema.TracingState(version=1, skills=self._export(student) | skills)
            )
        return self

    def _start_after(self, source: Source) -> Self:
        applied = prediction.apply(self.model.rates, source)
        log, traced = applied.log, applied.trace("beliefs")
        students, skills = (
            texts(column.take(traced["last_row"]).values()) for column in (log.student, log.skill)
        )
        beliefs = traced["known"].tolist(), traced["unknown"].tolist(), traced["exponent"].tolist()
        return self._fill(zip(students, skills, *beliefs, strict=True))

    def _stored(self) -> schema.Tracker:
        beliefs = [
            (student, skill, *own)
            for student in sorted(self._students())
            for skill, own in self._export(student).items()
        ]
        return schema.Tracker(model=self.model._stored(), beliefs=beliefs)

    @classmethod
    def _restored(cls, saved: schema.Tracker, model: Tracked) -> Self:
        return cls(model)._fill(saved.beliefs)
