"""Reading practice logs, in any of the layouts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, Option, counted, listing
from knowstate.base.labels import JOINER, Array, Coded, key_of, positions
from knowstate.data.logs.layouts import (
    Layout,
    layout_of,
    parse_sequences,
    recognise,
    role_column,
    skill_models,
)
from knowstate.data.logs.log import Log
from knowstate.data.logs.order import (
    ANSWER_IDS,
    ROWS,
    as_answers,
    order_columns,
    with_order,
    with_ties_reversed_if_newest_first,
    without_repeats,
)
from knowstate.options.declare import takes
from knowstate.options.reading import LogOptions, Source
from knowstate.tables.answers import NO_ANSWER, grade, require_answers, score_of
from knowstate.tables.lists import in_one_case, split_cells
from knowstate.tables.sources import is_folder, open_table, with_index_as_columns
from knowstate.tables.table import Stack, Table


@takes(LogOptions)
def read_log(source: Source, options: LogOptions) -> Log:
    """Read a practice log from a file, several files, a DataFrame, an Arrow table or an array.

    The layout is recognised from the header. Print the result to see how the source was read.
    `order=False` keeps the rows in the order that they come in.
    """
    if isinstance(source, Log):
        if options != LogOptions():
            raise InputError("this log is already read; pass the options with its source")
        return source
    return _log_of(_open(source, options), options, is_folder(source))


def read_skill_models(
    source: Source, names: Sequence[object] | None, options: LogOptions
) -> dict[Any, Log]:
    """A log per named skill model or column of skills; by default per model with answers."""
    if isinstance(source, Log):
        students, options = read_log(source, **vars(options)).student.labels, source.options
        logs = read_skill_models(source.table, names, options)
        return {
            name: log.take(
                np.flatnonzero(
                    log.student.look_up(positions(log.student.labels, students) >= 0, False)
                )
            )
            for name, log in logs.items()
        }
    table = _open(
        source, replace(options, skill=options.skill or (str(names[0]) if names else None))
    )
    models, logs = skill_models(table.names), {}
    for name in names or [
        model for model, places in models.items() if set(table.labels(places[0]).cells()) - {"."}
    ]:
        is_model = key_of(name) in map(key_of, models)
        own = (
            replace(options, kc_model=str(name), skill=None)
            if is_model
            else replace(options, kc_model=None, skill=str(name))
        )
        logs[name] = _log_of(table, own, is_folder(source))
    return logs


def _open(source: Source, options: LogOptions) -> Table:
    def is_header(row: list[str]) -> bool | None:
        is_hmm_scalable = len(row) >= 4 and not any(row[4:]) and row[0] in ("1", "2", ".")
        if is_hmm_scalable or (
            len(row) == 3 and score_of(row[2]) in (0, 1) and row[2][0].isdigit()
        ):
            return False
        return True if recognise(row, options) else None

    return open_table(with_index_as_columns(source), options, is_header, parse_sequences)


def _log_of(table: Table, options: LogOptions, from_folder: bool) -> Log:
    layout, skills = layout_of(table, options)
    student, correct = (
        role_column(table, layout, options, role) for role in ("student", "correct")
    )
    orders, numbers = order_columns(table, layout, options), table.find("answer_number")
    others = [numbers, *map(table.find, ("original", "Sample", "Sample Name", "Attempt At Step"))]
    table.load(
        [student, *skills, correct, *orders[:1], *(place for place in others if place is not None)],
        numeric=orders,
    )

    if options.allow_empty and not len(table.coded(student).codes):
        # Parquet needs a type for the labels even where there are none.
        nobody, nothing = (
            Coded(codes, labels.astype(str) if labels.dtype == object else labels)
            for codes, labels in map(table.labels, (student, skills[0]))
        )
        return Log(nobody, nothing, np.empty(0, np.int8), None, None, table, options=options)
    log, order = with_order(
        _read_rows(table, layout, student, skills, correct, options), orders, layout, options
    )
    if order is None and options.order is None and isinstance(table, Stack) and from_folder:
        files = table.file_of_row[log.source_rows].astype(np.int64)
        if log.histories().moves(files)["rises"]:
            raise InputError(
                f"no column orders the files of {table.source}; list them in order or, to take "
                "them by name, set ",
                ROWS,
            )
    if layout.has_attempts and table.find("Attempt At Step") is None and len(log.item_columns) > 1:
        log = _first_attempts(log)
    if numbers is not None:
        log = as_answers(log, table.coded(numbers).take(log.rows).codes.astype(np.int64))
    elif order is not None:
        # A spreadsheet rounds long ids to the likes of 1.23E+12, which tell no answers apart.
        by_id = table.keys[order] in ANSWER_IDS and table.first_cell(order).isdigit()
        log = without_repeats(
            as_answers(log, np.asarray(log.order)) if by_id else log, by_id, options.repeats
        )
        log = with_ties_reversed_if_newest_first(log)

    limits.within("skills", len(log.skill.labels))
    limits.within("rows", len(log))
    roles = {"student": student, "skill": skills[0], "correct": correct}
    used = ", ".join(f"{role} from {table.names[place]!r}" for role, place in roles.items())
    by = "order from " + ("the rows" if order is None else repr(table.names[order]))
    return replace(
        log, notes=(f"{table.source} as {layout.name}", *table.notes, used, by, *log.notes)
    )


def _read_rows(
    table: Table,
    layout: Layout,
    student: int,
    skill_columns: list[int],
    correct: int,
    options: LogOptions,
) -> Log:
    students, outcomes = (
        table.labels(student),
        grade(table, [correct], options.threshold, layout.outcomes),
    )
    if not len(outcomes):
        raise InputError(f"{table.source} has no rows")
    cells, *more = map(table.labels, skill_columns)
    for other in more:
        cells = cells.joined(other, JOINER)
    skills, rows = split_cells(cells, table.source, options, layout.separator)

    # Each row is counted under the first reason that applies to it.
    unwanted = {
        "repeated header": _is_header(table, student, correct),
        "another sample": _other_samples(table, layout, options.sample),
    }
    if not options.scaffolding:
        unwanted["scaffolding"] = grade(table, [table.require("original")])[:, 0] != 1
    if layout.has_attempts and (attempt := table.find("Attempt At Step")) is not None:
        unwanted["not a first attempt"] = grade(table, [attempt])[:, 0] != 1
    unwanted["no student"] = students.codes < 0
    unwanted["no skill"] = (
        skills.codes < 0 if rows is None else np.bincount(rows, minlength=len(outcomes)) == 0
    )
    unwanted["no outcome"] = outcomes[:, 0] == NO_ANSWER if layout.is_datashop else None
    dropped, gone = {}, np.zeros(len(outcomes), bool)
    for reason, these in unwanted.items():
        if these is not None and these.any() and (count := int((these & ~gone).sum())):
            dropped[reason], gone = count, gone | these
    if gone.all():
        reasons = ", ".join(f"{counted(count, 'row')} ({why})" for why, count in dropped.items())
        raise InputError(f"every row of {table.source} was left out: {reasons}")
    if dropped:
        outcomes[gone] = 1
    require_answers(table, [correct], outcomes, options.threshold)

    items = [table.column("item", options.item, *layout.item)]
    if layout.is_datashop and options.item is None:
        items = [table.find(name) for name in layout.item]
    answers = outcomes[:, 0] if rows is None else outcomes[rows, 0]
    is_split = rows is not None and (rows[1:] == rows[:-1]).any()
    log = Log(
        students.take(rows),
        skills,
        answers,
        None,
        rows if is_split else None,
        table,
        rows,
        tuple(place for place in items if place is not None),
        left_out=tuple(dropped.items()),
        options=options,
    )
    if dropped:
        log = log.take(np.flatnonzero(~gone[log.source_rows]))
    # A platform's own names are exact.
    ignore_case = False if options.ignore_case is None and layout.separator else options.ignore_case
    return replace(log, skill=in_one_case(log.skill, table.source, ignore_case).sorted())


def _is_header(table: Table, *places: int) -> Array | None:
    """As in exports that were joined end to end."""
    columns = [table.raw(place) for place in places]
    found = [
        column.look_up(column.labels == table.names[place], False)
        for place, column in zip(places, columns, strict=True)
        if isinstance(column, Coded) and table.names[place] in column.labels and table.has_header
    ]
    return np.all(found, axis=0) if len(found) == len(places) else None


def _other_samples(table: Table, layout: Layout, wanted: str | None) -> Array | None:
    """DataShop repeats a row once for each sample that it is in."""
    if (place := table.find("Sample", "Sample Name") if layout.is_datashop else None) is None:
        if wanted is not None:
            raise InputError(
                Option("sample", wanted), f" was given, but {table.source} has no samples"
            )
        return None
    codes, labels = table.labels(place).without([table.names[place]])
    if wanted is None and len(labels) <= 1:
        return None
    keys = list(map(key_of, labels))
    if key_of(wanted or "All Data") not in keys:
        raise InputError(
            f"{table.source} has the samples {listing(labels)}; choose one with ", Option("sample")
        )
    return codes != keys.index(key_of(wanted or "All Data"))


def _first_attempts(log: Log) -> Log:
    """Where attempts are not numbered: each step's first row in each visit to its problem."""
    table, rows = log.table, log.source_rows
    visit = [
        place
        for place in map(
            table.find, ("Problem Name", "Problem View", "Problem Start Time", "Session Id")
        )
        if place is not None
    ]
    frame = pd.DataFrame(
        {
            "student": log.student.codes,
            **{str(place): table.coded(place).codes[rows] for place in visit},
        }
    )
    frame = frame.iloc[np.lexsort((rows if log.order is None else log.order, log.student.codes))]
    steps = pd.DataFrame(
        {
            "visit": frame.diff().any(axis=1).cumsum(),
            "step": log.column("item", "item").codes[frame.index],
            "row": rows[frame.index],
        }
    )
    is_first = (
        (steps.groupby(["visit", "step"])["row"].transform("first") == steps["row"])
        .sort_index()
        .to_numpy()
    )
    later = len(np.unique(rows[~is_first]))
    return (
        replace(
            log.take(np.flatnonzero(is_first)),
            left_out=(*log.left_out, ("not a first attempt", later)),
        )
        if later
        else log
    )
