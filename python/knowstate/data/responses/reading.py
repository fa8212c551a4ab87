"""Reading answers to a test: wide, long, or as pattern strings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.bitsets import from_strings
from knowstate.base.errors import InputError, Option, doubt, listing
from knowstate.base.labels import Array, Coded, key_of, letters, positions, require_distinct, texts
from knowstate.data.responses.responses import Responses
from knowstate.options.declare import takes
from knowstate.options.reading import ResponseOptions, Source
from knowstate.tables import kst
from knowstate.tables.answers import (
    NO_ANSWER,
    REFUSED,
    grade,
    require_answers,
    score_of,
    unless_answers,
)
from knowstate.tables.numbers import read_numbers
from knowstate.tables.sources import open_table, with_index_as_columns
from knowstate.tables.table import UNNAMED, Table

ROLES = {
    "student": (
        "student",
        "student_id",
        "user_id",
        "user",
        "subject",
        "participant",
        "person",
        "id",
        "email",
        "email_address",
        "name",
    ),
    "count": ("count", "counts", "frequency", "freq", "n"),
    "weight": ("weight", "weights"),
    "item": ("item", "item_id", "question", "question_id", "problem", "problem_id"),
    "answer": ("correct", "is_correct", "score", "answer", "response"),
}
PATTERN = ("pattern", "patterns", "response_pattern")
#: The name of a row or column that sums up the others.
_TOTAL = re.compile("(overall|group|grand)?(total|sum|average|mean|grade|score|marks?)(score)?")
_PATTERN = re.compile(r"(?![01]\.0+$)(?=.*[01])[01.?-]{2,}")

#: The column of each role that has one.
Roles = dict[str, int]


@takes(ResponseOptions)
def read_responses(source: Source, options: ResponseOptions) -> Responses:
    """Read answers to a test from a file, a DataFrame, an Arrow table or an array.

    The layout is recognised from the columns: wide (a row per student, or per pattern with a
    count), long (student, item, answer), or pattern strings such as `00101`. Print the result to
    see how the source was read.
    """
    return responses_to((), source, options)


def responses_to(
    expected: Sequence[object], source: Source, options: ResponseOptions, group: str | None = None
) -> Responses:
    """If the table has a column for each of the `expected` items, those are its items.

    If it has the column `group`, that holds its groups.
    """
    if isinstance(source, Responses):
        if options != ResponseOptions():
            raise InputError("these responses are already read; pass the options with their source")
        return source
    if isinstance(source, Mapping | pd.Series) and all(map(_is_pattern, source.keys())):
        source = pd.DataFrame(dict(source).items(), columns=["pattern", "count"])
    elif isinstance(source, pd.DataFrame) and source.shape[1] == 1 and source.index.nlevels == 2:
        source = with_index_as_columns(source)
    table = open_table(source, options, _recognise, kst.parse)
    limits.within("items", len(table.names) / 2)
    found = {
        role: table.column(role, getattr(options, role), *aliases)
        for role, aliases in ROLES.items()
        if table.has_header or getattr(options, role) is not None
    }
    found["group"] = table.column(
        "group",
        options.group or (group if positions([group], table.names, loosely=True)[0] >= 0 else None),
    )
    # A column that the user names has that role alone.
    found = {
        role: place for role, place in found.items() if role == "group" or place != found["group"]
    }
    roles = {role: place for role, place in found.items() if place is not None}
    if roles.keys() >= {"student", "item", "answer"}:
        responses = _read_long(table, roles, options)
    elif options.item is not None or options.answer is not None:
        raise InputError(
            f"a long table needs three columns; name them in {table.source} with ",
            Option("student"),
            ", ",
            Option("item"),
            " and ",
            Option("answer"),
        )
    else:
        responses = _read_wide(table, roles, expected, options)
    limits.within("items", len(responses.items))
    if not responses.answers.size or not responses.weighted_counts.any():
        raise InputError(f"{table.source} has no students or no items")
    layout, *columns = responses.notes
    return replace(responses, notes=(f"{table.source} as {layout}", *table.notes, *columns))


def _is_pattern(cell: object) -> bool:
    return isinstance(cell, str) and bool(_PATTERN.fullmatch(cell))


def _recognise(row: list[str]) -> bool | None:
    if row == ["0", "1"]:
        return None  # As pandas names two columns; `_read_wide` asks which it is.
    if len(row) <= 2 and _is_pattern(row[0]) and (len(row) == 1 or score_of(row[1]) < np.inf):
        return False
    return unless_answers(row)


def _weighted(responses: Responses, weights: Array) -> Responses:
    mean = weights @ responses.counts / max(responses.counts.sum(), 1e-300)
    return replace(responses, weights=weights / max(mean, 1e-300))


def _grouped(responses: Responses, table: Table, roles: Roles, rows: Array | None) -> Responses:
    if (place := roles.get("group")) is None:
        return responses
    groups = table.labels(place).take(rows).compact().sorted()
    limits.within("groups", len(groups.labels))
    return replace(responses, groups=groups, group_column=str(table.names[place]))


def _read_long(table: Table, roles: Roles, options: ResponseOptions) -> Responses:
    table.load(list(roles.values()))
    students, items = table.labels(roles["student"]), table.labels(roles["item"])
    answers = grade(table, [roles["answer"]], options.threshold)
    require_answers(table, [roles["answer"]], answers, options.threshold)
    for role, column in (("student", students), ("item", items)):
        if (column.codes < 0).any():
            raise table.refuse(
                int(column.codes.argmin()), roles[role], f"every answer needs its {role}"
            )
    limits.within("items", len(items.labels))
    limits.within("numbers in one result", len(students.labels) * len(items.labels))
    sittings = students
    if "group" in roles:
        sittings = Coded.of(
            students.codes.astype(np.int64) << 32 | table.labels(roles["group"]).codes + 1
        )
    firsts = np.unique(sittings.codes, return_index=True)[1] if "group" in roles else None
    is_numbered = all(map(str.isdecimal, texts(items.labels)))
    in_order = is_numbered or items.sorted() is items
    items = items.sorted() if is_numbered else items

    wide = np.full((len(sittings.labels), len(items.labels)), NO_ANSWER, np.int8)
    answers, given = answers[:, 0], answers[:, 0] != NO_ANSWER
    wide[sittings.codes[given], items.codes[given]] = answers[given]
    if (clash := given & (wide[sittings.codes, items.codes] != answers)).any():
        raise table.refuse(
            int(clash.argmax()),
            roles["answer"],
            "this student has another answer to this item; keep one",
        )
    repeats = int(given.sum() - (wide != NO_ANSWER).sum())
    responses = Responses(
        wide,
        np.ones(len(wide)),
        tuple(items.labels.tolist()),
        row_labels=(students.labels if firsts is None else students.take(firsts).values()).rename(
            "student"
        ),
        notes=(
            "a row per answer",
            *(f"{role} from {table.names[at]!r}" for role, at in roles.items() if role != "count"),
        ),
        left_out=(("duplicate", repeats),) if repeats else (),
        in_order=in_order,
    )
    if "weight" in roles:
        weights = pd.Series(read_numbers(table, roles["weight"], options.decimal)).groupby(
            sittings.codes
        )
        if (weights.nunique() > 1).any():
            raise InputError(
                f"the sampling weights in {table.source} must be the same in all of a student's "
                "rows"
            )
        responses = _weighted(responses, weights.first().to_numpy())
    responses = _grouped(responses, table, roles, firsts)
    return responses if options.items is None else responses.of_items(options.items)


def _read_wide(
    table: Table, roles: Roles, expected: Sequence[object], options: ResponseOptions
) -> Responses:
    """A row per student or per pattern."""
    table.load(places := list(range(len(table.names))))
    first, *rest = texts(table.names) or [""]
    if (
        table.has_header
        and table.index is None
        and first
        and rest
        and all(name in ("0", "1") or (len(name) > 2 and _is_pattern(name)) for name in rest)
    ):
        raise InputError(
            f"the first row of {table.source} may be names or answers; give it a header with other "
            "names"
        )
    items = None
    if options.items is not None:
        items = [int(table.column("items", name) or 0) for name in options.items]
    elif (
        table.has_header
        and len(expected)
        and (found := positions(expected, table.names, loosely=True)).min() >= 0
    ):
        items = sorted(found.tolist())
    # An item may well be called "subject", "weight" or "n".
    roles = {
        role: place
        for role, place in roles.items()
        if role in ("student", "count", "weight", "group")
        and (
            role == "group"
            or getattr(options, role) is not None
            or table.keys[place] == "count"
            or not (
                place in items
                if items
                else _is_binary(table, place)
                and len(table.coded(place).labels) < len(table.coded(place).codes)
            )
        )
    }
    places = [place for place in places if place not in roles.values()]
    unnamed = [
        place
        for place in places
        if table.names[place] in UNNAMED and (place == 0 or not len(table.coded(place).labels))
    ]
    places = [place for place in places if place not in unnamed]
    if not places:
        raise InputError(f"{table.source} has no column of answers")

    patterns = table.find(*PATTERN) if table.has_header else None
    if (
        patterns is None
        and items is None
        and len(places) <= 2
        and isinstance(column := table.raw(places[0]), Coded)
    ):
        patterns = places[0] if len(column.labels) and _is_pattern(column.labels[0]) else None
    rows = _rows_of_students(table, 0)
    if patterns is not None and items is None:
        items, answers, layout = (
            [patterns],
            _read_patterns(table, patterns, rows),
            "pattern strings",
        )
        if len(places) > 1 and "count" not in roles:
            if table.has_header:
                raise doubt(
                    f"what does the column beside the patterns in {table.source} hold",
                    Option("count"),
                    Option("student"),
                )
            roles["count"] = places[1]
    else:
        items, answers = _read_items(table, items or places, rows, items is None, options)
        layout = "a column per item"
    others = [place for place in unnamed[:1] + places if place not in (*items, *roles.values())]
    if "count" in roles and options.count is None and _numbers_rows(table, roles["count"], answers):
        others.insert(0, roles.pop("count"))
    ids = (
        place
        for place in others
        if len(table.coded(place).labels) == len(table.coded(place).codes)
        and not _is_binary(table, place)
        and not any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in table.coded(place).cells()[:20])
    )
    is_labelled = "student" in roles or getattr(table.index, "name", None) is not None
    if not is_labelled and (place := next(ids, None)) is not None:
        roles["student"] = place

    notes = [layout, *(f"{role}s from {table.names[place]!r}" for role, place in roles.items())]
    if unused := [
        table.names[place] for place in others if place not in (*roles.values(), *unnamed)
    ]:
        notes.append(f"left out the columns {listing(unused)}")
    named = table.has_header and layout != "pattern strings"
    names = (
        [table.names[at] for at in items]
        if layout != "pattern strings"
        else letters(answers.shape[1])
    )
    require_distinct(names, "item", table.source)
    labels = (
        table.labels(roles["student"]).values().rename("student")
        if "student" in roles
        else table.index
    )
    responses = Responses(
        answers,
        read_numbers(table, roles["count"], options.decimal, rows=rows)
        if "count" in roles
        else np.ones(len(answers)),
        tuple(names),
        named,
        labels if labels is None or rows is None else labels[rows],
        tuple(notes),
        () if rows is None else (("total", len(table.coded(0).codes) - len(rows)),),
    )
    if "weight" in roles:
        responses = _weighted(
            responses, read_numbers(table, roles["weight"], options.decimal, rows=rows)
        )
    responses = _grouped(responses, table, roles, rows)
    return (
        _without_repeats(responses, table.source, options.repeats)
        if "student" in roles
        else responses
    )


def _is_binary(table: Table, place: int) -> bool:
    labels = table.coded(place).labels
    return len(labels) < 4 and all(score_of(label) in (0, 1, NO_ANSWER) for label in labels)


def _rows_of_students(table: Table, place: int) -> Array | None:
    """The rows above any totals at the foot of the table; None if there are none."""
    if not isinstance(column := table.raw(place), Coded):
        return None
    end = len(column.codes)
    while (
        end
        and column.codes[end - 1] >= 0
        and _TOTAL.fullmatch(key_of(column.labels[column.codes[end - 1]]))
    ):
        end -= 1
    return np.arange(end) if end < len(column.codes) else None


def _read_items(
    table: Table,
    places: list[int],
    rows: Array | None,
    may_be_others: bool,
    options: ResponseOptions,
) -> tuple[list[int], Array]:
    """The columns that are items, and their answers. A column mostly of other things is no item."""
    answers = grade(table, places, options.threshold)[slice(None if rows is None else len(rows))]
    if (
        may_be_others
        and table.has_header
        and (options.threshold is not None or answers.min(initial=0) == REFUSED)
    ):
        is_item = [
            (options.threshold is None and least > REFUSED)
            or _is_item(table, place, options.threshold)
            for place, least in zip(places, answers.min(axis=0, initial=0), strict=True)
        ]
        if any(is_item):
            places, answers = (
                np.compress(is_item, places).tolist(),
                np.compress(is_item, answers, axis=1),
            )
    require_answers(table, places, answers, options.threshold)
    return places, answers


def _is_item(table: Table, place: int, threshold: float | None) -> bool:
    name, column = str(table.names[place]), table.coded(place)
    if _TOTAL.fullmatch(key_of(name.split("/")[0])) or len(column.labels) > 1000:
        return _is_binary(table, place)
    scores = column.look_up(np.array([score_of(label) for label in column.labels.tolist()]), np.nan)
    scores = scores[~np.isnan(scores)]
    if not len(scores) or " /" in name or np.mean(scores <= max(1, 2 * (threshold or 0))) >= 0.5:
        return True
    if threshold is not None and np.isfinite(scores).all() and len(column.labels) < len(scores):
        raise InputError(
            f"the column {name!r} of {table.source} may be an item or not; list the items with ",
            Option("items"),
        )
    return False


def _numbers_rows(table: Table, place: int, answers: Array) -> bool:
    """Whether a column called N numbers the rows. Counts belong to patterns that all differ."""
    if table.keys[place] != "n":
        return False
    steps = np.diff([score_of(label) for label in table.coded(place).values()[: len(answers)]])
    if len(steps) > 1 and (steps == 1).all():
        return True
    if len(np.unique(answers, axis=0)) == len(answers):
        return False
    name = table.names[place]
    raise doubt(
        f"the column {name!r} of {table.source} may count students or number them",
        Option("count", name),
        Option("student", name),
    )


def _read_patterns(table: Table, place: int, rows: Array | None) -> Array:
    column = table.coded(place).take(rows).compact()
    patterns = [cell if re.fullmatch(r"[01.?-]+", cell) else "" for cell in column.cells()]
    lengths = column.look_up(np.array(list(map(len, patterns)), int), 0)
    items = int(lengths.max(initial=1))
    if (lengths != items).any():
        advice = "a spreadsheet or a numeric column may have dropped leading zeros"
        raise table.refuse(
            int((lengths != items).argmax()),
            place,
            f"it must be {items} answers, each 0, 1 or '.'; {advice}",
        )
    return from_strings(patterns, items)[column.codes]


def _without_repeats(responses: Responses, source: str, repeats: str | None) -> Responses:
    """A student may sit a test twice, but two sittings are seldom alike for all who did."""
    if repeats == "keep" or responses.index.is_unique:
        return responses
    sittings = pd.DataFrame(
        {"student": responses.index, "group": responses.groups.codes if responses.groups else 0}
    )
    is_repeat = pd.DataFrame(responses.answers).join(sittings).duplicated().to_numpy()
    if repeats is None and 0 < is_repeat.sum() == sittings.duplicated().sum():
        raise doubt(
            f"{source} repeats the rows of {listing(responses.index[is_repeat].unique())}",
            Option("repeats", "drop"),
            Option("repeats", "keep"),
        )
    if repeats is None or not is_repeat.any():
        return responses
    return replace(
        responses.take(~is_repeat),
        left_out=(*responses.left_out, ("duplicate", int(is_repeat.sum()))),
    )
