"""Reading practice logs, in any of the layouts."""

from dataclasses import replace
from typing import Any

import numpy as np

from knowstate import limits
from knowstate.errors import InputError, counted, listing
from knowstate.files.logs import layouts
from knowstate.files.logs.columns import Columns, find_columns, layout_of
from knowstate.files.logs.layouts import Layout
from knowstate.files.logs.order import merge_answers, with_order
from knowstate.files.logs.skills import read_skills
from knowstate.labels import Array, Coded
from knowstate.log import Log
from knowstate.tables.sources import open_table, with_index_as_columns
from knowstate.tables.table import NO_ANSWER, REFUSED, Table, answers_of_numbers, key_of, score_of


def read_log(
    source: Any,
    *,
    student: str | None = None,
    skill: str | None = None,
    correct: str | None = None,
    order: str | bool | None = None,
    item: str | None = None,
    kc_model: str | None = None,
    sample: str | None = None,
    threshold: float | None = None,
    scaffolding: bool = True,
    day_first: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read a practice log from a file, a DataFrame, an Arrow table or an array.

    The layout is recognised from the header. Print the result to see how the source was read.

    Args:
        student, skill, correct, order, item: Columns, where they are not recognised.
            `order=False` keeps the rows in the order that they come in.
        kc_model, sample: Which skill model and which sample of a DataShop export.
        threshold: Counts partial credit of at least this as right.
        scaffolding: Whether to keep ASSISTments rows whose `original` is 0.
        day_first, decimal: Settle dates and numbers that can be read in two ways.
    """
    if isinstance(source, Log):
        return source
    given = {"student": student, "skill": skill, "correct": correct}

    def is_header(row: list[str]) -> bool | None:
        if len(row) >= 4 and not any(row[4:]) and row[0] in ("1", "2", "."):
            return False
        if len(row) == 3 and row[2] in ("0", "1"):
            return False
        return True if layouts.recognise(row, given) else None

    table = open_table(with_index_as_columns(source), is_header, encoding, sheet)
    layout = layout_of(table, given)
    if not scaffolding:
        table.require("original")
        layout = replace(layout, only_if=("original", "scaffolding"))
    if skill is not None and key_of(skill) not in map(key_of, layout.skill):
        layout = replace(layout, joiner=layouts.PLAIN.joiner, padding="")
    columns = find_columns(table, layout, {**given, "order": order, "item": item}, kc_model)
    table.load(columns.all(), numeric=[] if columns.order is None else [columns.order])
    table.require_full_rows()
    log = _read_rows(table, layout, columns, sample, threshold, decimal, day_first)
    limits.within("skills", len(log.skill.labels))
    limits.within("rows", len(log))
    roles = {"student": columns.student, "skill": columns.skills[0], "correct": columns.correct}
    used = ", ".join(f"{role} from {table.names[place]!r}" for role, place in roles.items())
    by = "the rows" if log.order is None else repr(table.names[columns.order or 0])
    return replace(
        log,
        notes=(
            f"{table.source} as {layout.name}",
            *table.notes,
            used,
            f"order from {by}",
            *log.notes,
        ),
    )


def _read_rows(
    table: Table,
    layout: Layout,
    columns: Columns,
    sample: str | None,
    threshold: float | None,
    decimal: str | None,
    day_first: bool | None,
) -> Log:
    students = table.coded(columns.student)
    if not len(students.codes):
        raise InputError(f"{table.source} has no rows")
    outcomes = _read_outcomes(table, columns.correct, layout, threshold)
    skills, rows = read_skills(table, columns.skills, layout)

    # Each row is counted under the first reason that applies to it.
    unwanted = {
        "repeated header": _repeated_headers(table, columns),
        "another sample": _other_samples(table, columns.sample, sample),
    }
    if layout.only_if and columns.only_if is not None:
        marks = table.coded(columns.only_if)
        unwanted[layout.only_if[1]] = marks.look_up(
            np.array([score_of(mark) != 1 for mark in marks.labels], bool), True
        )
    unwanted["no student"] = students.codes < 0
    unwanted["no skill"] = (
        skills.codes < 0 if rows is None else np.bincount(rows, minlength=len(outcomes)) == 0
    )
    unwanted["no outcome"] = outcomes == NO_ANSWER if layout.needs_outcome else None
    dropped, gone = {}, np.zeros(len(outcomes), bool)
    for reason, these in unwanted.items():
        if these is not None and these.any() and (count := int((these & ~gone).sum())):
            dropped[reason], gone = count, gone | these
    if (refused := (outcomes == REFUSED) & ~gone).any():
        wanted = (
            "1 (right), 2 (wrong) or '.'"
            if layout is layouts.HMM_SCALABLE
            else "0 or 1, or blank for no answer"
        )
        value = table.coded(columns.correct).take(refused).values()[0]
        advice = "; to count partial credit as right from some value up, set threshold=" * (
            score_of(value) > 0
        )
        raise table.refuse(int(refused.argmax()), columns.correct, f"it must be {wanted}{advice}")
    if gone.all():
        reasons = ", ".join(
            f"{counted(count, 'row')} ({reason})" for reason, count in dropped.items()
        )
        raise InputError(f"every row of {table.source} was left out: {reasons}")

    log = Log(
        students.take(rows),
        skills,
        outcomes if rows is None else outcomes[rows],
        None,
        rows,
        table,
        rows,
        columns.items,
        left_out=tuple(dropped.items()),
    )
    if dropped:
        log = log.take(np.flatnonzero(~(gone if rows is None else gone[rows])))
    log = replace(log, skill=log.skill.sorted())
    names_answers = False
    if columns.order is not None:
        log, names_answers = with_order(
            log, columns.order, columns.date, layout, decimal, day_first
        )
    if columns.answer_number is not None:
        numbers = table.coded(columns.answer_number).take(log.rows).codes
        return merge_answers(log, numbers.astype(np.int64), drop_repeats=False)
    return (
        merge_answers(log, log.order, drop_repeats=True)
        if names_answers and log.order is not None
        else log
    )


def _repeated_headers(table: Table, columns: Columns) -> Array | None:
    """As in exports that were joined end to end."""
    repeats = None
    for place in (columns.student, columns.correct):
        column = table.raw(place)
        if not isinstance(column, Coded) or column.labels.dtype.kind != "O":
            return None
        is_name = column.look_up(column.labels == table.names[place], False)
        repeats = is_name if repeats is None else repeats & is_name
    return repeats


def _other_samples(table: Table, place: int | None, wanted: str | None) -> Array | None:
    """DataShop repeats a row once for each sample that it is in."""
    if place is None:
        if wanted is not None:
            raise InputError(f"sample={wanted!r} was given, but {table.source} has no samples")
        return None
    codes, labels = table.coded(place)
    if wanted is None and len(labels) <= 1:
        return None
    keys = list(map(key_of, labels))
    if key_of(wanted or "All Data") not in keys:
        raise InputError(
            f"{table.source} has the samples {listing(labels)}; choose one with sample="
        )
    return codes != keys.index(key_of(wanted or "All Data"))


def _read_outcomes(table: Table, place: int, layout: Layout, threshold: float | None) -> Array:
    def answers_of(scores: Array) -> Array:
        answers = answers_of_numbers(scores)
        if threshold is not None:
            graded = np.isfinite(scores) & (scores >= 0)
            answers[graded] = scores[graded] >= limits.number("threshold", threshold, 0, 1e9)
        if answers.min(initial=0) == REFUSED:
            answers[scores == NO_ANSWER] = NO_ANSWER
        return answers

    column = table.raw(place)
    if (
        not isinstance(column, Coded)
        and column.dtype.kind in "biuf"
        and layout is not layouts.HMM_SCALABLE
    ):
        return answers_of(column)
    column = table.coded(place)
    scores = np.array([score_of(label, layout.outcomes) for label in column.labels], float)
    return column.look_up(answers_of(np.where(np.isnan(scores), np.inf, scores)), NO_ANSWER)
