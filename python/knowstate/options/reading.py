"""The options that settle how a table is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypeAlias

from knowstate.base import limits
from knowstate.options.declare import Options, option

if TYPE_CHECKING:
    from collections.abc import Iterable

#: A path, a folder, an open file, a DataFrame, an Arrow table, a mapping of columns, an array, or
#: a list of rows or of paths. Any library's table will do, so no narrower type holds them all.
Source: TypeAlias = "str | PathLike[str] | Iterable[object] | object"


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    decimal: str | None = option(None, "The decimal sign, if it is in doubt.", (".", ","))
    encoding: str | None = option(None, "The text encoding, if it is not recognised.")
    sheet: str | None = option(None, "The sheet of a workbook that has several.")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(FileOptions):
    separator: str | None = option(None, "The sign between several labels in a cell, or 'none'.")
    ignore_case: bool | None = option(
        None, "Whether labels that differ only in case are one.", bool
    )


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(FileOptions):
    student: str | None = option(None, "The column of students.")
    item: str | None = option(None, "The column of items, where each row is one answer.")
    threshold: float | None = option(
        None, "Count partial credit from this up as right.", float, partial(limits.number, most=1e9)
    )
    repeats: str | None = option(None, "What becomes of rows that repeat others.", ("drop", "keep"))


@dataclass(frozen=True, kw_only=True)
class LogOptions(LabelOptions, AnswerOptions):
    skill: str | None = option(None, "The column of skills.")
    correct: str | None = option(None, "The column of outcomes.")
    order: str | Literal[False] | None = option(None, "The column of times or positions.")
    kc_model: str | None = option(None, "The skill model of a DataShop export.")
    sample: str | None = option(None, "The sample of a DataShop export.")
    scaffolding: bool = option(True, "Keep ASSISTments' scaffolding rows.", bool)
    day_first: bool | None = option(None, "How to read dates like 01/02/2024.", bool)
    allow_empty: bool = option(False, "Take a header without rows as an empty log.", None)


@dataclass(frozen=True, kw_only=True)
class ResponseOptions(AnswerOptions):
    count: str | None = option(None, "The column that counts the students of each row.")
    weight: str | None = option(None, "The column of sampling weights.")
    group: str | None = option(None, "The column of groups or occasions.")
    answer: str | None = option(None, "The column of answers, where each row is one answer.")
    items: Sequence[object] | None = option(None, "The columns that are items, in order.", list)


@dataclass(frozen=True, kw_only=True)
class StructureOptions(LabelOptions):
    kind: str | None = option(
        None,
        "What the structure's table holds.",
        ("states", "basis", "skills", "pairs", "clauses", "relation"),
    )
    skill_prerequisites: Source = option(
        None, "A table of pairs of skills, in the columns before and after.", PathLike
    )
