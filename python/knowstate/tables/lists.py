"""Cells that hold several labels, and labels that are spelled in several ways."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from knowstate.base.errors import Option, doubt, listing
from knowstate.base.labels import JOINER, Array, Coded, texts
from knowstate.options.reading import LabelOptions

_ELEMENT = r"""\s*(?:-?\d+(?:\.0)?|'[^']*'|"[^"]*")\s*"""
#: A list as Python, JSON or NumPy writes it.
_LIST = re.compile(rf"[\[({{](?:{_ELEMENT},?)*+[\])}}]")
#: Whole numbers with a sign between them that no single id has.
_NUMBERS = re.compile(r"-?\d+(?:\s*[,;|]\s*\d+)*")


def _separator_of(cells: list[str], source: str, known: Collection[str]) -> str | None:
    """The pattern that splits the cells, if that is evident; refuses if it is only likely."""
    text = "\n".join(cells)
    if re.search("[,;|]", text) and all(map(_NUMBERS.fullmatch, cells)):
        return "[,;|]"
    for sign in ";|,_ " if re.fullmatch(r"[\d_ \n]*", text) else ";|,":
        lists = {
            cell: [part.strip() for part in cell.split(sign)]
            for cell in cells
            if sign in cell and cell not in known
        }
        if lists and all(part in known for parts in lists.values() for part in parts):
            return re.escape(sign)
        alone, sets = {*cells, *known}, Counter(map(frozenset, lists.values()))
        for cell, parts in lists.items():
            if sets[frozenset(parts)] > 1 or not alone.isdisjoint(parts):
                raise doubt(
                    f"in {source}, {listing([cell])} may be one label or several",
                    Option("separator", sign),
                    Option("separator", "none"),
                )
    return None


def split_cells(
    column: Coded,
    source: str,
    options: LabelOptions,
    pattern: str | None = None,
    known: Collection[str] = (),
) -> tuple[Coded, Array | None]:
    """An entry per label in each row's cell, and its row; None if no cell has several.

    `pattern` is the layout's own way to split, and `known` are labels that stand alone elsewhere.
    """
    if options.separator == "none" or column.labels.dtype.kind != "O":
        return column, None
    cells = texts(column.labels)
    if pattern is None and all(map(_LIST.fullmatch, cells)):
        parts = [
            [part.strip().strip("'\"") for part in re.findall(_ELEMENT, cell)] for cell in cells
        ]
    else:
        pattern = (
            re.escape(options.separator)
            if options.separator
            else pattern or _separator_of(cells, source, known)
        )
        splitter = re.compile(f"{JOINER}|{pattern}" if pattern else JOINER, re.MULTILINE)
        if not splitter.search("\n".join(cells)):
            return column, None
        # Among lists of ids, -1 is the empty one.
        parts = [splitter.split(cell) if cell != "-1" else [] for cell in cells]
    return explode(column, [list(dict.fromkeys(filter(None, texts(some)))) for some in parts])


def explode(column: Coded, parts: list[list[str]]) -> tuple[Coded, Array]:
    """An entry per part of each row's label, and the row that each came from."""
    flat = Coded.of(np.array([part for some in parts for part in some], object))
    sizes = np.array([len(some) for some in parts], np.intp)
    size_of_row = column.look_up(sizes, 0)
    rows = np.repeat(np.arange(len(size_of_row)), size_of_row)
    shift = column.look_up(sizes.cumsum() - sizes, 0) - (size_of_row.cumsum() - size_of_row)
    return flat.take(np.arange(len(rows)) + shift[rows]), rows


def in_one_case(column: Coded, source: str, ignore_case: bool | None) -> Coded:
    """Labels that differ only in case are one, with its first spelling, if the user says so."""
    if ignore_case is False or column.labels.dtype.kind != "O":
        return column
    first: dict[str, str] = {}
    renamed = {text: first.setdefault(text.casefold(), text) for text in texts(column.labels)}
    if len(first) == len(renamed):
        return column
    if ignore_case is None:
        pair = next(pair for pair in renamed.items() if pair[0] != pair[1])
        raise doubt(
            f"in {source}, {listing(pair)} may be one label or two",
            Option("ignore_case", True),
            Option("ignore_case", False),
        )
    return column.rename(renamed.values())
