"""What a table that describes a structure may hold."""

from collections.abc import Iterable

import numpy as np

from knowstate.base.labels import Array, Coded, key_of, positions, texts
from knowstate.data.structures import building
from knowstate.data.structures.building import ITEM_COLUMNS
from knowstate.tables import kst
from knowstate.tables.answers import grade, score_of, unless_answers
from knowstate.tables.table import UNNAMED, Table

#: The names of the columns (before, after).
PAIR_COLUMNS = (
    ("before", "after"),
    ("prerequisite", "item"),
    ("prerequisites", "item"),
    ("from", "to"),
    ("source", "target"),
)


def pair_columns(names: Iterable[object]) -> tuple[str, str] | None:
    keys = set(map(key_of, names))
    return next((pair for pair in PAIR_COLUMNS if keys >= set(pair)), None)


def recognise(row: list[str]) -> bool | None:
    return True if pair_columns(row) else unless_answers(row)


def is_order(matrix: Array) -> bool:
    """Whether it is square, reflexive and transitive. No family with an empty state is."""
    if (
        not 1 < len(matrix) == matrix.shape[1]
        or not (matrix.diagonal() == 1).all()
        or matrix.min() < 0
    ):
        return False
    return bool(((matrix.astype(np.float32) @ matrix > 0) == matrix).all())


def plausible_kinds(table: Table) -> list[str]:
    if isinstance(table, kst.Digits) and table.form not in ("KST", "matrix"):
        return [table.form if table.form in ("basis", "relation") else "states"]
    if table.has_header and pair_columns(table.names):
        table.short_rows_ok = True
        return ["pairs"]
    table.load(range(len(table.names)))
    place, names = building.row_names(table)
    has_items = (
        table.find(*ITEM_COLUMNS) is not None
        or key_of(getattr(table.index, "name", "")) in ITEM_COLUMNS
    )
    if names and (members := _if_rows_hold_themselves(table, place, names)) is not None:
        if has_items:
            return ["skills", "clauses"]
        return ["clauses", "relation" if is_order(members) else "states"]
    if has_items:
        return ["skills"]
    return ["states", "skills"] if names and place is not None else _kinds_of_matrix(table)


def _if_rows_hold_themselves(table: Table, place: int | None, names: Coded) -> Array | None:
    """The cells, if the rows are named as the columns are, and each has a 1 in its own."""
    others = [other for other in range(len(table.names)) if other != place]
    columns = [table.names[other] for other in others]
    if not others or set(texts(names.labels)) != set(texts(columns)):
        return None
    members = grade(table, others)
    return (
        members
        if (members[range(len(members)), positions(names.values(), columns)] == 1).all()
        else None
    )


def _kinds_of_matrix(table: Table) -> list[str]:
    if not (places := building.item_columns(table)):
        return ["states"]
    members = grade(table, places)
    # kstIO writes a basis with 2s, and it has no empty state.
    if (
        members.min(initial=0) < 0
        and table.notes
        and (members != 0).any(axis=1).all()
        and all(score_of(label) in (0, 1, 2) for at in places for label in table.coded(at).labels)
    ):
        return ["basis"]
    if len(places) == len(table.names) - (table.names[0] in UNNAMED) and is_order(members):
        return ["states", "relation", "basis"]
    return ["basis" if table.source.lower().endswith(".bas") else "states"]
