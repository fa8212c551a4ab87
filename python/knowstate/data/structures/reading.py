"""Reading knowledge structures."""

from typing import Any

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, doubt, listing
from knowstate.base.labels import Coded, texts
from knowstate.data.structures import building
from knowstate.data.structures.building import Pairs, States
from knowstate.data.structures.kinds import pair_columns, plausible_kinds, recognise
from knowstate.data.structures.structure import Structure
from knowstate.options.declare import takes
from knowstate.options.reading import Source, StructureOptions
from knowstate.tables import kst
from knowstate.tables.answers import read_members
from knowstate.tables.lists import in_one_case, split_cells
from knowstate.tables.sources import open_table
from knowstate.tables.table import MISSING, Table


@takes(StructureOptions)
def read_structure(source: Source, options: StructureOptions) -> Structure:
    """Read a structure from a file, a DataFrame, an Arrow table or an array.

    The `kind` is recognised from the header: a 0/1 table of `states`, a table of `skills` with a
    column `item`, or `pairs` of prerequisites in the columns `before` and `after`. The formats of
    R's kstIO are recognised too. A `basis`, a square `relation`, and `clauses`, which are laid out
    like skills with items in place of skills, must be named unless their file says so.
    """
    if isinstance(source, Structure):
        return source
    table = open_table(source, options, recognise, kst.parse)
    kind = options.kind or (None if options.skill_prerequisites is None else "skills")
    if kind != "skills" and options.skill_prerequisites is not None:
        raise InputError("prerequisites among skills need a table of skills")
    kinds = [kind] if kind else plausible_kinds(table)
    first, *others = (Structure.of(_read_as(each, table, options)) for each in kinds)
    if any(other != first for other in others):
        raise doubt(
            f"{table.source} can be read in several ways", *(Option("kind", each) for each in kinds)
        )
    return first


def _read_as(kind: str, table: Table, options: StructureOptions) -> States:
    if kind == "states":
        return building.from_table(table)
    if kind == "basis":
        return building.from_basis(table, None)
    if kind == "skills":
        pairs: Pairs = ()
        if options.skill_prerequisites is not None:
            pairs, _ = _read_pairs(
                open_table(options.skill_prerequisites, options, recognise), options
            )
        return building.from_skills(table, pairs, options)
    built = (
        building.from_prerequisites(*_read_pairs(table, options))
        if kind == "pairs"
        else _read_items_by_items(kind, table)
    )
    return built._replace(named=table.has_header, notes=(f"{table.source} as {kind}", *table.notes))


def _read_items_by_items(kind: str, table: Table) -> States:
    place, names = building.row_names(table)
    places = [other for other in range(len(table.names)) if other != place]
    items, members = [table.names[other] for other in places], read_members(table, places)
    if names is None and (kind == "clauses" or len(members) != len(items)):
        need = "have a column item" if kind == "clauses" else "be square"
        raise InputError(f"{table.source} must {need} to hold {kind}")
    owners = items if names is None else names.values().tolist()
    if kind == "relation":
        pairs = [(owners[row], items[column]) for row, column in np.argwhere(members)]
        return building.from_prerequisites(pairs, items)
    clauses: dict[Any, list[Any]] = {}
    for item, needs in zip(owners, members, strict=True):
        clauses.setdefault(item, []).append([items[at] for at in np.flatnonzero(needs)])
    return building.from_clauses(clauses, items)


def _read_pairs(table: Table, options: StructureOptions) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """The (before, after) pairs of a table, and every label in it. A row may name just one."""
    if (names := pair_columns(table.names)) is None:
        raise InputError(
            f"{table.source} has the columns {listing(table.names)}; prerequisites need 'before' "
            "and 'after'"
        )
    table.short_rows_ok = True
    before, after = (table.labels(table.require(name)) for name in names)
    known = texts(after.labels)
    before = before.without(
        [label for label in texts(before.labels) if label.lower() in MISSING and label not in known]
    )
    listed, rows = split_cells(before, table.source, options, known=set(known))
    rows = np.arange(len(before.codes)) if rows is None else rows
    # Both sides as one column, so that each label has one spelling.
    cells = Coded.of(np.concatenate([side.values().to_numpy(object) for side in (after, listed)]))
    afters, befores = np.split(
        in_one_case(cells, table.source, options.ignore_case).values().to_numpy(object),
        [len(after.codes)],
    )
    pairs = [pair for pair in zip(befores, afters[rows], strict=True) if pd.notna(list(pair)).all()]
    by_row = np.append(befores, afters)[np.append(rows, range(len(afters))).argsort(kind="stable")]
    return pairs, pd.unique(by_row[pd.notna(by_row)]).tolist()
