"""Running a model's rates along a log."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.errors import InputError, Option, listing
from knowstate.base.labels import JOINER, Array, texts
from knowstate.bkt.rates import PARTS, Rates, Strata
from knowstate.data.logs.log import Log
from knowstate.data.logs.reading import read_log
from knowstate.options.reading import Source


class Rows(NamedTuple):
    """Each row's answer and, per part that varies, its stratum."""

    correct: Array
    strata: list[Array | None]


class Forecasts(NamedTuple):
    """Per row of a log."""

    #: Of a wrong answer and of a right one, each exact near 0.
    chances: Array
    known_before: Array
    known_next: Array

    @classmethod
    def of(cls, values: Array, columns: list[str]) -> "Forecasts":
        wrong, right, before, after = map(
            columns.index, ("p_wrong", "p_correct", "known_before", "known_next")
        )
        return cls(values.take([wrong, right], axis=1), values[:, before], values[:, after])


class Application(NamedTuple):
    """A model's rates, laid out for one log."""

    log: Log
    rows: Rows
    tables: list[Array]
    #: The rows that fall back, by what the model lacks for them.
    unseen: dict[str, int]

    @classmethod
    def of(cls, rates: Rates, log: Log, strata: Strata | None = None) -> "Application":
        strata = strata or Strata.of(log, rates.columns)
        tables, lacking = rates.of_strata(log.skill.labels, strata.classes)
        of_row = {
            "skill": log.skill.codes,
            **{part.keyword: own for part, own in zip(PARTS, strata.of_row, strict=True)},
        }
        unseen = {kind: int(new[of_row[kind]].sum()) for kind, new in lacking.items() if new.any()}
        return cls(log, Rows(log.correct, strata.of_row), tables, unseen)

    def trace(self, wanted: Literal["beliefs", "predictions", "smoothed"]) -> "_core.Traced":
        log = self.log
        traced = log.histories().trace(self.rows, self.tables, wanted)
        if (row := traced["impossible"]) is not None:
            student, skill = (
                listing(column.take([row]).values()) for column in (log.student, log.skill)
            )
            raise InputError(
                f"{log.where(row)}: this answer of student {student} is impossible under the rates "
                f"of skill {skill}, as some are exactly 0 or 1; allow the rates some room"
            )
        return traced

    def forecasts(self) -> Forecasts:
        traced = self.trace("predictions")
        return Forecasts.of(traced["values"], traced["columns"])

    def predictions(self, smoothed: bool) -> pd.DataFrame:
        traced = self.trace("smoothed" if smoothed else "predictions")
        frame = pd.DataFrame(traced["values"], self.log.index, traced["columns"], copy=False)
        frame.attrs["unseen"] = self.unseen
        return with_labels(frame, self.log)

    def mastery(self) -> pd.DataFrame:
        traced = self.trace("beliefs")
        return mastery_table(
            self.log, traced["last_row"], traced["known"], traced["practices"], self.unseen
        )


def with_labels(predictions: pd.DataFrame, log: Log) -> pd.DataFrame:
    del predictions["p_wrong"]
    predictions["student"], predictions["skill"] = log.student.values(), log.skill.values()
    predictions["row"] = log.source_rows
    return predictions


def rows_to_predict(source: Source) -> Log:
    """A day without rows is no error."""
    return source if isinstance(source, Log) else read_log(source, allow_empty=True)


def simulate(rates: Rates, design: Source, seed: int) -> pd.DataFrame:
    log, rows, tables, _ = apply(rates, design)
    answers, known = log.histories().simulate(rows, tables, limits.seed_of(seed))
    return replace(log, correct=answers).to_frame(*filter(None, rates.columns)).assign(known=known)


def design_for(rates: Rates, design: Source, students: int | None, practices: int | None) -> Source:
    """The given log, or one in which everyone practises every skill."""
    if design is not None:
        if students is not None or practices is not None:
            raise InputError("a design has its own students and practices; leave them out")
        return design
    if any(rates.variants):
        raise InputError(
            "rates that vary by class need a design: a log with the columns of classes"
        )
    shape = (
        limits.whole("students", 100 if students is None else students),
        len(rates.skills),
        limits.whole("practices", 10 if practices is None else practices),
    )
    limits.within(
        "rows of practice to simulate",
        np.prod(shape, dtype=float),
        "; simulate fewer at a time, each with a seed of its own",
    )
    student = np.arange(shape[0], dtype=np.int32).repeat(shape[1] * shape[2])
    skill = np.tile(np.arange(shape[1], dtype=np.int32).repeat(shape[2]), shape[0])
    columns = {"student": student, "skill": pd.Categorical.from_codes(skill, rates.skills)}
    return pd.DataFrame(columns | {"correct": np.ones(len(skill), np.int8)}, copy=False)


def mastery_table(
    log: Log, last_rows: Array, mastery: Array, practices: Array, unseen: dict[str, int]
) -> pd.DataFrame:
    order = np.lexsort([column.codes[last_rows] for column in (log.skill, log.student)])
    student, skill = (column.take(last_rows[order]).values() for column in (log.student, log.skill))
    frame = pd.DataFrame(
        {
            "student": student,
            "skill": skill,
            "mastery": mastery[order],
            "practices": practices[order],
        }
    )
    frame.attrs["unseen"] = unseen
    return frame


def require_some_skills(skills: pd.Index, log: Log, all_are_new: bool) -> None:
    joined = [skill for skill in texts(skills) if JOINER in skill]
    if joined and log.answer_number is not None:
        raise InputError(
            f"the model has rates for the joined skill {listing(joined)}, but the log lists skills "
            "one by one; refit, or keep them joined by reading it with ",
            Option("separator", "none"),
        )
    if all_are_new and len(log):
        raise InputError(
            f"the model has none of the log's skills: it has {listing(skills, 4)}, and the log "
            f"{listing(log.skill.labels, 4)}; name the column that holds the model's with ",
            Option("skill"),
            f" from {listing(log.table.names, 40)}",
        )


def apply(rates: Rates, source: Source) -> Application:
    """To a user's log."""
    applied = Application.of(rates, log := rows_to_predict(source))
    require_some_skills(rates.skills, log, applied.unseen.get("skill") == len(log))
    return applied
