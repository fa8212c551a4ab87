"""Reading practice logs, in any of the layouts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from knowstate import limits
from knowstate.errors import InputError, counted, listing
from knowstate.files import layouts
from knowstate.files.layouts import MODEL, Layout
from knowstate.labels import Array, Coded, texts
from knowstate.log import Log
from knowstate.tables.numbers import read_order
from knowstate.tables.sources import open_table, with_index_as_columns
from knowstate.tables.table import NO_ANSWER, REFUSED, Table, answers_of_numbers, key_of, score_of

#: Columns of order that also identify an answer, as a time does not.
ANSWER_IDS = ("order", "orderid", "logid")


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
        return True if layouts.recognise(row, given) else None

    table = open_table(with_index_as_columns(source), is_header, encoding, sheet)
    layout = _layout_of(table, given)
    if not scaffolding:
        table.require("original")
        layout = replace(layout, only_if=("original", "scaffolding"))
    if skill is not None and key_of(skill) not in map(key_of, layout.skill):
        layout = replace(layout, joiner=layouts.PLAIN.joiner, padding="")
    columns = _find_columns(table, layout, {**given, "order": order, "item": item}, kc_model)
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


@dataclass(frozen=True)
class _Columns:
    student: int
    skills: list[int]
    correct: int
    order: int | None
    #: Goes before `order`, if that is only a time of day.
    date: int | None
    items: tuple[int, ...]
    answer_number: int | None
    only_if: int | None
    sample: int | None

    def all(self) -> list[int]:
        places = [
            self.student,
            *self.skills,
            self.correct,
            self.order,
            self.date,
            self.answer_number,
            self.only_if,
            self.sample,
        ]
        return list({place for place in places if place is not None})


def _layout_of(table: Table, given: Mapping[str, object]) -> Layout:
    if not table.has_header and not any(name is not None for name in given.values()):
        if len(table.names) == 4 and table.delimiter == "\t":
            return layouts.HMM_SCALABLE
        if len(table.names) != 3:
            raise InputError(
                f"{table.source} has no header, so it needs just three columns: student, skill "
                "and correct"
            )
        return layouts.POSITIONAL
    return layouts.recognise(table.names, given) or layouts.PLAIN


def _find_columns(
    table: Table, layout: Layout, given: Mapping[str, Any], kc_model: str | None
) -> _Columns:
    models = layouts.skill_models(table.names)
    model = ""
    if given["skill"] is not None:
        named = table.named(given["skill"], "skill")
        model = next((name for name, places in models.items() if named in places), "")
    elif kc_model is not None or MODEL in layout.skill[0]:
        wanted = kc_model or (next(iter(models)) if len(models) == 1 else "Default")
        model = (
            wanted
            if wanted in models
            else next((name for name in models if key_of(name) == key_of(wanted)), "")
        )
        if not model:
            raise InputError(
                f"{table.source} has no skill model {wanted!r}; choose one with kc_model= "
                f"from [{listing(models, most=60)}]"
            )

    def find(role: str) -> int | None:
        if given[role] is not None:
            return None if given[role] is False else table.named(given[role], role)
        return table.find(*(alias.replace(MODEL, model) for alias in getattr(layout, role)))

    def need(role: str) -> int:
        if (place := find(role)) is None:
            raise InputError(
                f"{table.source} has no column for {role!r} (such as "
                f"{listing(getattr(layout, role), 3)}); "
                f"name it with {role}= from {listing(table.names, most=40)}"
            )
        return place

    is_joined = layout.item_is_joined and given["item"] is None
    items = map(table.find, layout.item) if is_joined else [find("item")]
    return _Columns(
        need("student"),
        models[model] if model else [need("skill")],
        need("correct"),
        find("order"),
        table.find("date")
        if given["order"] is None and find("order") == table.find("time")
        else None,
        tuple(place for place in items if place is not None),
        table.find("answer_number"),
        table.find(layout.only_if[0]) if layout.only_if else None,
        table.find(*layout.sample),
    )


def _read_rows(
    table: Table,
    layout: Layout,
    columns: _Columns,
    sample: str | None,
    threshold: float | None,
    decimal: str | None,
    day_first: bool | None,
) -> Log:
    students = table.coded(columns.student)
    if not len(students.codes):
        raise InputError(f"{table.source} has no rows")
    outcomes = _read_outcomes(table, columns.correct, layout, threshold)
    skills, rows = _read_skills(table, columns.skills, layout)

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
        log, names_answers = _with_order(
            log, columns.order, columns.date, layout, decimal, day_first
        )
    if columns.answer_number is not None:
        numbers = table.coded(columns.answer_number).take(log.rows).codes
        return _merge_answers(log, numbers.astype(np.int64), drop_repeats=False)
    return (
        _merge_answers(log, log.order, drop_repeats=True)
        if names_answers and log.order is not None
        else log
    )


def _repeated_headers(table: Table, columns: _Columns) -> Array | None:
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


def _split(column: Coded, parts: list[list[str]]) -> tuple[Coded, Array]:
    """An entry per part of each row's label, and the row that each came from."""
    flat = Coded.of(np.array([part for some in parts for part in some], object))
    sizes = np.array([len(some) for some in parts], np.intp)
    size_of_row = column.look_up(sizes, 0)
    rows = np.repeat(np.arange(len(size_of_row)), size_of_row)
    shift = column.look_up(sizes.cumsum() - sizes, 0) - (size_of_row.cumsum() - size_of_row)
    return flat.take(np.arange(len(rows)) + shift[rows]), rows


def _parts(label: str, layout: Layout) -> list[str]:
    parts = re.split(layout.joiner, re.sub(layout.padding, "", label))
    parts = [part.strip() for part in parts] if len(parts) > 1 else parts
    return [part for part in parts if part and part not in layout.empty_cells]


def _read_skills(table: Table, places: list[int], layout: Layout) -> tuple[Coded, Array | None]:
    """Each answer's skills, and their rows unless every row has at most one."""
    column, *more = map(table.coded, places)
    for other in more:
        column = column.joined(other, "~~")
    if column.labels.inferred_type != "string":
        return column, None
    labels = texts(column.labels)
    parts = [list(dict.fromkeys(_parts(label, layout))) for label in labels]
    if all(len(some) <= 1 for some in parts):
        renamed = dict(zip(labels, ("".join(some) for some in parts), strict=True))
        is_same = all(old == new for old, new in renamed.items())
        return (column if is_same else column.rename(renamed.__getitem__)), None
    return _split(column, parts)


def _with_order(
    log: Log,
    place: int,
    date: int | None,
    layout: Layout,
    decimal: str | None,
    day_first: bool | None,
) -> tuple[Log, bool]:
    """The log with its order, and whether that column may identify answers."""
    table = log.table
    column = table.raw(place) if date is None else table.coded(date).joined(table.coded(place), " ")
    if log.rows is not None:
        column = column.take(log.rows)
    if isinstance(column, Coded):
        column = column.without(layout.empty_cells)
        if (column.codes < 0).all():
            return log, False
        if log.rows is not None and "~~" in "\n".join(texts(column.labels)):
            column = _order_per_skill(log, log.rows, place, layout)
    elif column.dtype.kind == "f" and np.isnan(column).all():
        return log, False
    order = read_order(table, place, column, log.rows, log.student.codes, decimal, day_first)
    if order.min() == order.max() and len(order) > len(log.skill.labels) + 1:
        return log, False
    # A spreadsheet rounds long ids to the likes of 1.23E+12, which no longer tell answers apart.
    is_rounded = (
        isinstance(column, Coded) and not "".join(texts(column.labels)).replace(".0", "").isdigit()
    )
    return replace(log, order=order), key_of(table.names[place]) in ANSWER_IDS and not is_rounded


def _order_per_skill(log: Log, rows: Array, place: int, layout: Layout) -> Coded:
    """DataShop joins an opportunity for each of a row's skills, as it joins the skills."""
    kept, skills_of_row = np.unique(rows, return_counts=True)
    column = log.table.coded(place).take(kept)
    parts, owners = _split(column, [_parts(label, layout) for label in texts(column.labels)])
    extra = np.bincount(owners, minlength=len(kept)) - skills_of_row
    if extra.any():
        raise log.table.refuse(
            kept[np.flatnonzero(extra)[0]],
            place,
            "it must have one number for each different skill of its row",
        )
    return parts


def _merge_answers(log: Log, names: Array, *, drop_repeats: bool) -> Log:
    """Rows with the same student and name are one answer, unless any such rows contradict that."""
    if (np.diff(names) > 0).all():
        return log
    span = int(names.max()) - int(names.min()) + 1
    names = names - names.min() if span < 2**31 else pd.factorize(names)[0]
    keys = log.student.codes.astype(np.int64) << 31 | names
    if (np.diff(keys) > 0).all():
        return log
    numbers, distinct = pd.factorize(keys)
    if len(distinct) == len(numbers):
        return log
    first = np.flatnonzero(~pd.Index(numbers).duplicated())[numbers]
    traits = [log.correct, *([log.column("item", "item").codes] if log.item_columns else [])]
    if any((trait != trait[first]).any() for trait in traits):
        return replace(log, notes=("rows of equal order are separate answers, as some differ",))

    log = replace(
        log,
        answer_number=numbers,
        notes=("a student's rows of equal order are one answer",) * drop_repeats,
    )
    repeats = pd.Index(numbers * len(log.skill.labels) + log.skill.codes).duplicated()
    if not drop_repeats or not repeats.any():
        return log
    kept = log.take(np.flatnonzero(~repeats))
    rows_before = len(log) if log.rows is None else len(np.unique(log.rows))
    lost = rows_before - len(np.unique(np.asarray(kept.rows)))
    return replace(kept, left_out=(*log.left_out, ("duplicate", lost)))
