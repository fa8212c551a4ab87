"""What plain and individual tracing can tell a tutor's designers, and a teacher."""

from typing import Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.base.labels import Array, positions
from knowstate.bkt.live import NEAR_CEILING
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.rates import INITIAL
from knowstate.bkt.thresholds import LONG
from knowstate.data.logs.log import Log
from knowstate.data.logs.reading import read_log
from knowstate.options.reading import Source
from knowstate.output.classroom import ClassReport, Status
from knowstate.output.summary import reading_notes
from knowstate.tables.answers import NO_ANSWER

#: The students that are simulated per skill, and the practices that they get in each round.
SIMULATED, HORIZONS = 301, (6, 24, 100, 400)
ROWS_AT_ONCE = 2_000_000
#: So many of a student's last answers must bear out what a class report says.
RECENT = 5
MEANINGS = {
    Status.MASTERED: "has very probably learned it",
    Status.LEARNING: "has begun, and needs more practice",
    Status.STUCK: f"has tried {LONG} times or more, and still gets most answers wrong",
    Status.NOT_STARTED: "has not practised it",
}


class Advising(Parameters):
    """It builds on the verbs that both kinds of tracing have."""

    predict: Any
    mastery: Any
    simulate: Any

    @property
    def _columns(self) -> tuple[str, ...]:
        """The log's further columns that the rates depend on."""
        raise NotImplementedError

    def _median_until(self, threshold: float, skills: Array, practices: int, seed: int) -> Array:
        student = np.arange(len(skills) * SIMULATED).repeat(practices)
        design = pd.DataFrame(
            {
                "student": student,
                "skill": self.rates.skills[skills[student // SIMULATED]],
                "correct": 1,
            }
        )
        blank = {name: np.nan for name in self._columns if name not in design}
        answers = self.simulate(design.assign(**blank), seed=seed)["correct"]
        predicted = self.predict(design.assign(correct=answers, **blank))
        before, after = (
            predicted[name].to_numpy().reshape(len(skills), SIMULATED, -1)
            for name in ("known_before", "known_next")
        )
        reached = np.concatenate([before[..., :1], after], axis=-1) >= threshold
        return np.median(np.where(reached.any(axis=-1), reached.argmax(axis=-1), np.inf), axis=1)

    def practice_until_declared(self, threshold: float = 0.95, *, seed: int = 0) -> pd.DataFrame:
        """Per skill, the practices after which a tutor declares the `median_student` a master.

        That is simulated on average items, and is inf past 400. `practice_to_mastery` stands beside
        it.
        """
        frame = self.practice_to_mastery(threshold).to_frame()
        medians = np.full(len(frame), np.inf)
        for practices in HORIZONS:
            skills = np.flatnonzero(np.isinf(medians) & (self._after_runs[1] >= threshold))
            step = ROWS_AT_ONCE // (SIMULATED * practices)
            for first in range(0, len(skills), step):
                some = skills[first : first + step]
                medians[some] = self._median_until(threshold, some, practices, seed)
        return frame.assign(median_student=medians)

    def class_report(self, log: Source, threshold: float = 0.95) -> ClassReport:
        """For a teacher: each student's standing on each skill, who is stuck, and what is next."""
        log, threshold = read_log(log), limits.number("threshold", threshold)
        if (log.correct == NO_ANSWER).all():
            raise InputError("the log holds no answers")
        limits.within(
            "numbers in one result",
            len(log.student.labels) * len(log.skill.labels),
            "; report on fewer students at a time",
        )
        pairs = _standing(log, self.mastery(log))
        student, skill, mastery, answers, recent = (pairs[name].to_numpy() for name in pairs)
        is_mastered = (mastery >= threshold) & (recent >= 0.5)
        is_stuck = (answers >= LONG) & (recent < np.where(mastery < 0.5, 0.5, 0.1))
        students, skills = log.student.labels, log.skill.labels
        status = np.full((len(students), len(skills)), Status.NOT_STARTED, np.int8)
        status[student, skill] = np.select(
            [is_mastered, is_stuck], [Status.MASTERED, Status.STUCK], Status.LEARNING
        )

        # As a tracker recommends: a begun skill first, and the one nearest mastery.
        in_model = positions(skills, self.rates.skills)
        initial = np.append(self.rates.values[:, INITIAL], self.rates.fallback[INITIAL])[in_model]
        ceiling = np.append(self._after_runs[1], 1)[in_model][skill]
        can_gain = (mastery < ceiling - NEAR_CEILING) | (ceiling >= threshold) | (recent < 1)
        promise = np.tile(initial.astype(np.float32), (len(students), 1))
        promise[student, skill] = np.where(can_gain & ~is_mastered & ~is_stuck, 1 + mastery, -1)
        next_skill = np.where(promise.max(axis=1) < 0, -1, promise.argmax(axis=1))
        notes = tuple(reading_notes((), log.dropped))
        return ClassReport(students, skills, "skill", status, next_skill, MEANINGS, notes)


def _standing(log: Log, mastery: pd.DataFrame) -> pd.DataFrame:
    """By the codes of student and skill: mastery, answers, and the recent share of right ones."""
    rows = pd.DataFrame(
        {"student": log.student.codes, "skill": log.skill.codes, "right": log.correct},
        log.histories().places(),
    )
    pair = ["student", "skill"]
    histories = rows[log.correct != NO_ANSWER].sort_index(kind="stable").groupby(pair)
    record = {
        "answers": histories.size(),
        "recent": histories.tail(RECENT).groupby(pair)["right"].mean(),
    }
    coded = mastery[[*pair, "mastery"]].assign(
        student=log.student.labels.get_indexer(mastery["student"]),
        skill=log.skill.labels.get_indexer(mastery["skill"]),
    )
    return coded.join(pd.DataFrame(record), on=pair)
