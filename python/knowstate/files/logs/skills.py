"""Cells that name several skills."""

import re

import numpy as np

from knowstate.files.logs.layouts import Layout
from knowstate.labels import Array, Coded, texts
from knowstate.tables.table import Table


def explode(column: Coded, parts: list[list[str]]) -> tuple[Coded, Array]:
    """An entry per part of each row's label, and the row that each came from."""
    flat = Coded.of(np.array([part for some in parts for part in some], object))
    sizes = np.array([len(some) for some in parts], np.intp)
    size_of_row = column.look_up(sizes, 0)
    rows = np.repeat(np.arange(len(size_of_row)), size_of_row)
    shift = column.look_up(sizes.cumsum() - sizes, 0) - (size_of_row.cumsum() - size_of_row)
    return flat.take(np.arange(len(rows)) + shift[rows]), rows


def parts_of(label: str, layout: Layout) -> list[str]:
    parts = re.split(layout.joiner, re.sub(layout.padding, "", label))
    parts = [part.strip() for part in parts] if len(parts) > 1 else parts
    return [part for part in parts if part and part not in layout.empty_cells]


def read_skills(table: Table, places: list[int], layout: Layout) -> tuple[Coded, Array | None]:
    """Each answer's skills, and their rows unless every row has at most one."""
    column, *more = map(table.coded, places)
    for other in more:
        column = column.joined(other, "~~")
    if column.labels.inferred_type != "string":
        return column, None
    labels = texts(column.labels)
    parts = [list(dict.fromkeys(parts_of(label, layout))) for label in labels]
    if all(len(some) <= 1 for some in parts):
        renamed = dict(zip(labels, ("".join(some) for some in parts), strict=True))
        is_same = all(old == new for old, new in renamed.items())
        return (column if is_same else column.rename(renamed.__getitem__)), None
    return explode(column, parts)
