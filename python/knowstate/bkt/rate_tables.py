"""Reading tables of known rates."""

from typing import Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, index_of, locate, require_distinct
from knowstate.bkt.rates import (
    FORGET,
    PARTS,
    PYBKT_NAMES,
    RATES,
    Classes,
    Part,
    Rates,
    Variant,
)
from knowstate.data.logs.layouts import PLAIN
from knowstate.options.reading import FileOptions
from knowstate.tables.numbers import read_numbers
from knowstate.tables.sources import PLAIN_FILE, open_table
from knowstate.tables.table import Table


def open_by_skill(source: Any, options: FileOptions = PLAIN_FILE) -> Table:
    if isinstance(source, pd.DataFrame) and open_table(source).find(*PLAIN.skill) is None:
        source = source.rename_axis(["skill", *source.index.names[1:]]).reset_index()
    cells = open_table(source, options, lambda row: None)
    cells.load(range(len(cells.names)))
    return cells


def skills_of(cells: Table) -> pd.Index:
    """Every row is about a skill, so even `NA` among numbers is a name."""
    return cells.coded(cells.require(*PLAIN.skill)).canonical().values()


def _read_rates(cells: Table, rates: list[int]) -> Array:
    columns: list[Array] = []
    for rate in rates:
        names = RATES[rate], PYBKT_NAMES[rate]
        if rate == FORGET and cells.find(*names) is None:
            columns.append(np.zeros_like(columns[0]))
        else:
            columns.append(read_numbers(cells, cells.require(*names), most=1))
    if not len(columns[0]):
        raise InputError(f"{cells.source} has no rows")
    return np.column_stack(columns)


def _read_variant(source: Any, part: Part, skills: pd.Index) -> Variant:
    cells, name = open_by_skill(source), f"by_{part.keyword}"
    if len(cells.names) < 3 or cells.find(*PLAIN.skill) != 0 or cells.names[1] in RATES:
        raise InputError(
            f"{name} needs the skill, then the log's column, then the rates; it has "
            f"{listing(cells.names)}"
        )
    owners = locate(skills_of(cells), skills, "skill", name)
    labels = cells.labels(1).values().to_numpy(object, na_value=None)
    classes = Classes(str(cells.names[1]), owners, labels)
    require_distinct(
        (f"{skills[skill]} / {label}" for skill, label in zip(owners, labels, strict=True)),
        "row",
        name,
    )
    return Variant(classes, _read_rates(cells, part.rates))


def read_model(table: Any, given: tuple[Any, ...], options: FileOptions) -> Rates:
    """`given` has, per part, its table of classes or None."""
    cells = open_by_skill(table, options)
    labels = skills_of(cells)
    skills = index_of(labels.tolist(), "skill")
    limits.within("skills", len(skills))
    require_distinct(skills, "skill", cells.source)
    values = _read_rates(cells, list(range(len(RATES))))
    variants = tuple(
        None if each is None else _read_variant(each, part, skills)
        for each, part in zip(given, PARTS, strict=True)
    )
    return Rates(skills, values, values.mean(axis=0), variants)
