"""The layouts of practice logs. Names are matched without case or spacing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from knowstate.tables.table import ANSWER_WORDS, NO_ANSWER, key_of

#: Stands for the name of a skill model, in layouts that offer several.
MODEL = "{model}"
_KC = re.compile(r"\s*KC\s*\((.*)\)(?:\.\d+)?\s*", re.IGNORECASE)
_DATASHOP_WORDS = ANSWER_WORDS | {"hint": 0, "unknown": NO_ANSWER, "study": NO_ANSWER}


@dataclass(frozen=True)
class Layout:
    """Each role lists the names that its column may have, best first."""

    name: str
    student: tuple[str, ...]
    skill: tuple[str, ...]
    correct: tuple[str, ...]
    order: tuple[str, ...] = ()
    item: tuple[str, ...] = ()
    #: The item is all of its columns together, not the first that is there.
    item_is_joined: bool = False
    #: Columns that must be there too.
    marks: tuple[str, ...] = ()
    #: Splits a cell into several skills.
    joiner: str = "~~"
    #: Taken off the end of a cell of skills.
    padding: str = ""
    empty_cells: tuple[str, ...] = ()
    outcomes: Mapping[str, int] = field(default_factory=ANSWER_WORDS.copy)
    #: A row counts only if this column, where there is one, holds 1; then the reason otherwise.
    only_if: tuple[str, str] | None = None
    #: A row without an outcome is no practice, and is left out.
    needs_outcome: bool = False
    sample: tuple[str, ...] = ()


def _datashop(name: str, correct: str, order: str, **rest: object) -> Layout:
    return Layout(
        name,
        ("Anon Student Id",),
        (f"KC ({MODEL})",),
        (correct,),
        (order, "First Transaction Time"),
        item=("Problem Name", "Step Name"),
        item_is_joined=True,
        empty_cells=(".",),
        outcomes=_DATASHOP_WORDS,
        needs_outcome=True,
        sample=("Sample", "Sample Name"),
        **rest,  # type: ignore[arg-type]
    )


PLAIN = Layout(
    "a plain log",
    ("student", "student_id", "user_id", "user", "Anon Student Id"),
    ("skill", "skill_id", "skill_name", "kc_id", "kc"),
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
    joiner="~",
    empty_cells=(".",),
    outcomes={"1": 1, "2": 0, "0": 2, ".": NO_ANSWER},
)
#: Three columns of an array.
POSITIONAL = Layout("student, skill and correct by position", ("0",), ("1",), ("2",))


def _assistments(year: int, skill: str, order: str, *marks: str) -> Layout:
    return Layout(
        f"ASSISTments {year}",
        ("user_id",),
        (skill,),
        ("correct",),
        (order,),
        ("problem_id",),
        marks=(order, *marks),
        joiner=r"~~|(?<=\d)[_,](?=\d)(?=[\d_,]*$)" if year == 2009 else "~~",
        padding=r"(?<=\d)[.,]0$",
    )


LAYOUTS = (
    _datashop(
        "DataShop transactions",
        "Outcome",
        "Time",
        only_if=("Attempt At Step", "not a first attempt"),
        marks=("Attempt At Step",),
    ),
    _datashop("DataShop student-step", "First Attempt", f"Opportunity ({MODEL})"),
    _datashop("KDD Cup 2010", "Correct First Attempt", f"Opportunity ({MODEL})"),
    _assistments(2009, "skill_id", "order_id"),
    _assistments(2012, "skill_id", "start_time", "problem_id"),
    PLAIN,
    _assistments(2015, "sequence_id", "log_id"),
)


def skill_models(names: Sequence[object]) -> dict[str, list[int]]:
    """From the name of each skill model in a DataShop header to its columns."""
    models: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if match := _KC.fullmatch(str(name)):
            models.setdefault(match[1].strip(), []).append(place)
    return models


def recognise(names: Sequence[object], given: Mapping[str, object]) -> Layout | None:
    """The first layout that has a column for each role that the user has not `given` one."""
    keys = set(map(key_of, names))
    if skill_models(names):
        keys.add(key_of(f"KC ({MODEL})"))

    def has(aliases: Sequence[str]) -> bool:
        return any(key_of(alias) in keys for alias in aliases)

    for layout in LAYOUTS:
        roles = {"student": layout.student, "skill": layout.skill, "correct": layout.correct}
        found = [has(aliases) for aliases in roles.values()]
        named = [given.get(role) is not None and has([str(given[role])]) for role in roles]
        # Columns that the user names make a plain log, unless the header still shows the platform.
        is_evident = layout is PLAIN or (
            found[0] and (found[1] if MODEL in layout.skill[0] else True) and found[2]
        )
        if is_evident and all(map(max, found, named)) and all(has([mark]) for mark in layout.marks):
            return layout
    return None
