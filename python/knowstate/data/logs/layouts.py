"""The layouts of practice logs, and which of a table's columns plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, listing
from knowstate.base.labels import key_of
from knowstate.options.reading import LogOptions
from knowstate.tables.answers import NO_ANSWER, WORDS
from knowstate.tables.table import FrameTable, Table

#: Stands for the name of a skill model, in layouts that offer several.
MODEL = "{model}"
#: `KC (Default)`, also as R renames it, and as pandas and R number its repeats.
_KC = re.compile(r"\s*KC(?:\s*\((.*)\)|\.+(?!Category)(.*?)\.)(?:\.\d+)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Each role lists the names that its column may have, best first."""

    name: str
    student: tuple[str, ...]
    skill: tuple[str, ...]
    correct: tuple[str, ...]
    order: tuple[str, ...] = ()
    item: tuple[str, ...] = ()
    #: Columns that must be there too.
    marks: tuple[str, ...] = ()
    #: The pattern that splits a cell into skills, if the platform has one.
    separator: str | None = None
    outcomes: Mapping[str, int] = field(default_factory=lambda: WORDS)
    #: Whether `.` is an empty cell, the item is all its columns, and a row needs an outcome.
    is_datashop: bool = False
    #: Whether each attempt at a step has a row.
    has_attempts: bool = False


PLAIN = Layout(
    "a plain log",
    ("student", "student_id", "user_id", "user", "Anon Student Id", "learner", "learner_id"),
    (
        "skill",
        "skill_id",
        "skill_name",
        "kc_id",
        "kc",
        "skills",
        "tags",
        "knowledge_code",
        "subject_id",
    ),
    ("correct", "is_correct"),
    (
        "order",
        "order_id",
        "log_id",
        "timestamp",
        "time",
        "start_time",
        "datetime",
        "date",
        "opportunity",
    ),
    ("item", "item_id", "problem_id", "problem", "question_id"),
)
HMM_SCALABLE = Layout(
    "hmm-scalable",
    ("1",),
    ("3",),
    ("0",),
    item=("2",),
    separator=r"~|^\.$",
    outcomes={"1": 1, "2": 0, "0": -2, ".": NO_ANSWER},
)
POSITIONAL = Layout("student, skill and correct by position", ("0",), ("1",), ("2",))
_STEPS = Layout(
    "DataShop student-step",
    ("Anon Student Id",),
    (f"KC ({MODEL})",),
    ("First Attempt",),
    (f"Opportunity ({MODEL})", "First Transaction Time"),
    ("Problem Name", "Step Name"),
    separator=r"(?:^|(?<=~~))\.(?=~~|$)",
    outcomes=WORDS | {"hint": 0, "unknown": NO_ANSWER, "study": NO_ANSWER},
    is_datashop=True,
)
_ASSISTMENTS = Layout(
    "ASSISTments 2009",
    ("user_id",),
    ("skill_id",),
    ("correct",),
    ("order_id",),
    ("problem_id",),
    ("order_id",),
    r"(?<=\d)[_,](?=\d[\d_,]*$)",
)
LAYOUTS = (
    replace(
        _STEPS,
        name="DataShop transactions",
        correct=("Outcome",),
        order=("Time",),
        marks=("Attempt At Step",),
        has_attempts=True,
    ),
    _STEPS,
    replace(_STEPS, name="KDD Cup 2010", correct=("Correct First Attempt",)),
    replace(
        _STEPS,
        name="DataShop transactions",
        correct=("Outcome",),
        order=("Time",),
        has_attempts=True,
    ),
    _ASSISTMENTS,
    replace(
        _ASSISTMENTS,
        name="ASSISTments 2012",
        order=("start_time",),
        marks=("start_time", "problem_id"),
    ),
    PLAIN,
    replace(
        _ASSISTMENTS,
        name="ASSISTments 2015",
        skill=("sequence_id",),
        order=("log_id",),
        marks=("log_id",),
    ),
)


def skill_models(names: Sequence[object]) -> dict[str, list[int]]:
    """From the name of each skill model in a DataShop header to its columns."""
    models: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if match := _KC.fullmatch(str(name)):
            models.setdefault((match[1] or match[2] or "").strip(), []).append(place)
    return models


def recognise(names: Sequence[object], options: LogOptions) -> Layout | None:
    """The first layout that has a column for each role that the user has not named one for."""
    keys = {*map(key_of, names), *([key_of(_STEPS.skill[0])] if skill_models(names) else [])}

    def has(*aliases: object) -> bool:
        return not keys.isdisjoint(key_of(alias) for alias in aliases if alias is not None)

    for layout in LAYOUTS:
        # Columns that the user names make a plain log, unless the header still shows the platform.
        named = (
            options
            if layout is PLAIN
            else LogOptions(skill=None if layout.is_datashop else options.skill)
        )
        if all(
            has(*getattr(layout, role), getattr(named, role))
            for role in ("student", "skill", "correct")
        ) and all(map(has, layout.marks)):
            return layout
    return None


def layout_of(table: Table, options: LogOptions) -> tuple[Layout, list[int]]:
    """The layout, with its skill model filled in, and the columns of skills."""
    layout = recognise(table.names, options) or PLAIN
    if not table.has_header and (options.student, options.skill, options.correct) == (None,) * 3:
        if len(table.names) != 3 and (len(table.names), table.delimiter) != (4, "\t"):
            raise InputError(
                f"{table.source} has no header, so it needs just three columns: student, skill and "
                "correct"
            )
        layout = POSITIONAL if len(table.names) == 3 else HMM_SCALABLE
    models = skill_models(table.names)
    if options.skill is not None or not (layout.is_datashop or options.kc_model):
        place = role_column(table, layout, options, "skill")
        model = next((name for name, places in models.items() if place in places), None)
        if model is None:
            is_usual = table.keys[place] in map(key_of, layout.skill)
            return layout if is_usual else replace(layout, separator=None), [place]
    else:
        wanted = options.kc_model or (next(iter(models)) if len(models) == 1 else "Default")
        model = next(
            (
                name
                for name in [wanted, *models]
                if name in models and key_of(name) == key_of(wanted)
            ),
            None,
        )
        if model is None:
            raise InputError(
                f"{table.source} has no skill model {wanted!r}; choose one with ",
                Option("kc_model"),
                f" from [{listing(models, 60)}]",
            )
    return replace(
        layout, order=tuple(name.replace(MODEL, model) for name in layout.order)
    ), models[model]


def role_column(table: Table, layout: Layout, options: LogOptions, role: str) -> int:
    if (place := table.column(role, getattr(options, role), *getattr(layout, role))) is None:
        raise InputError(
            f"{table.source} has no column for {role!r} (such as "
            f"{listing(getattr(layout, role), 3)}); name it with ",
            Option(role),
            f" from {listing(table.names, 40)}",
        )
    return place


def parse_sequences(text: bytes, source: str) -> Table | None:
    """Three lines per student: the number of answers (perhaps after an id), skills, outcomes."""
    if not re.match(rb"\s*([^\s,]+,)?\d+,*\s*\n[^\n]+\n[-01,\t ]+\r?(\n|$)", text):
        return None
    lines = [
        re.split(r"\s*[,\t]\s*", line.strip(" ,\t"))
        for line in text.decode().splitlines()
        if line.strip()
    ]
    heads, skills, outcomes = lines[::3], lines[1::3], lines[2::3]
    for number, head in enumerate(heads):
        if {str(len(line)) for line in lines[3 * number + 1 : 3 * number + 3]} != {
            head[-1]
        } or number >= len(outcomes):
            raise InputError(
                f"sequence {number + 1} of {source} must have {listing(head[-1:])} skills on its "
                "second line and outcomes on its third"
            )
    students = [
        head[0] if len(head) > 1 else f"{source}: {number}" for number, head in enumerate(heads, 1)
    ]
    columns = {"student": np.repeat(np.array(students, object), list(map(len, skills)))}
    columns |= {
        "skill": np.array([cell for line in skills for cell in line], object),
        "correct": np.array([cell for line in outcomes for cell in line], object),
    }
    table = FrameTable(pd.DataFrame(columns), source)
    table.notes = ("three lines per student",)
    return table
