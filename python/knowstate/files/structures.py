"""Reading and writing knowledge structures."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knowstate import limits, results
from knowstate.building import ITEM_COLUMNS
from knowstate.errors import InputError, listing
from knowstate.files import kst
from knowstate.labels import letters, text_of, texts
from knowstate.structure import Structure
from knowstate.tables.sources import is_text_file, open_table, unless_answers
from knowstate.tables.table import Table, key_of
from knowstate.tables.text import TextTable, read_utf8
from knowstate.tables.write import replacing, write_table

KINDS = ("states", "basis", "skills", "pairs", "clauses")
FORMS = ("table", "pairs", "matrix", "kst", "structure", "space", "basis", "relation")
#: The names of the columns (before, after).
PAIR_COLUMNS = (("before", "after"), ("prerequisite", "item"), ("from", "to"), ("source", "target"))


def read_structure(
    source: Any,
    *,
    kind: str | None = None,
    skill_prerequisites: Any = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Structure:
    """Read a structure from a file, a DataFrame, an Arrow table or an array.

    The `kind` is recognised from the header: a 0/1 table of `states`, a table of `skills` with a
    column `item`, or `pairs` of prerequisites in the columns `before` and `after`. The text formats
    of R's kstIO are recognised too. Two kinds must be named: a `basis`, and `clauses`, which are
    laid out like skills, with items in place of skills.

    `skill_prerequisites` is a table of pairs of skills.
    """
    if isinstance(source, Structure):
        return source
    kind = (
        "skills" if skill_prerequisites is not None else kind and limits.one_of("kind", kind, KINDS)
    )
    if is_text_file(source):
        text, encoding = read_utf8(Path(source), encoding)
        if digits := kst.parse(text, str(source)):
            return _from_digits(digits, kind, str(source))
        source = TextTable(text, encoding, str(source), _recognise)
    table = open_table(source, _recognise, sheet=sheet)
    kind = kind or _kind_of(table)
    if kind == "pairs":
        pairs, items = read_pairs(table)
        built = Structure.from_prerequisites(pairs, items)
        return Structure.of_bits(
            items, built.bits.words, notes=(f"{table.source} as prerequisite pairs", *table.notes)
        )
    if kind == "skills":
        return Structure.from_skills(
            table, () if skill_prerequisites is None else read_pairs(skill_prerequisites)[0]
        )
    if kind == "clauses":
        return _from_clause_table(table)
    return Structure.from_basis(table) if kind == "basis" else Structure(table)


def _from_clause_table(table: Table) -> Structure:
    place = table.require(*ITEM_COLUMNS)
    places = [other for other in range(len(table.names)) if other != place]
    items = np.array([table.names[other] for other in places], object)
    clauses: dict[Any, list[Any]] = {}
    for item, needs in zip(
        table.coded(place).values(), table.answers(places, missing_ok=False), strict=True
    ):
        clauses.setdefault(item, []).append(items[needs == 1])
    return Structure.from_clauses(clauses, items)


def _pair_columns(names: Iterable[object]) -> tuple[str, str] | None:
    keys = set(map(key_of, names))
    return next((pair for pair in PAIR_COLUMNS if keys >= set(pair)), None)


def _recognise(row: list[str]) -> bool | None:
    return True if _pair_columns(row) else unless_answers(row)


def _kind_of(table: Table) -> str:
    if not table.has_header or not table.names:
        return "states"
    if _pair_columns(table.names):
        return "pairs"
    if (
        table.find(*ITEM_COLUMNS) is not None
        or key_of(getattr(table.index, "name", "")) in ITEM_COLUMNS
    ):
        return "skills"
    if table.find("", "Unnamed: 0") == 0 and not all(
        map(str.isdigit, texts(table.coded(0).labels))
    ):
        raise InputError(
            f"the named rows of {table.source} may be states or items; choose kind='states' or "
            "kind='skills'"
        )
    return "states"


def read_pairs(source: Any) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """The (before, after) pairs of a table, and every label in it. A row may name just one."""
    table = open_table(source, _recognise)
    names = _pair_columns(table.names)
    if names is None:
        raise InputError(
            f"{table.source} has the columns {listing(table.names)}; prerequisites need 'before' "
            "and 'after'"
        )
    table.load(range(len(table.names)))
    cells = np.column_stack(
        [table.coded(table.require(name)).values().astype(object) for name in names]
    )
    is_filled = pd.notna(cells)
    is_filled[:, 0] &= ~pd.Index(cells[:, 0]).isin({"NA", "none", "None", "-"} - set(cells[:, 1]))
    pairs = [(before, after) for before, after in cells[is_filled.all(axis=1)]]
    return pairs, pd.unique(cells[is_filled]).tolist()


def _from_digits(digits: kst.Digits, kind: str | None, source: str) -> Structure:
    items = letters(digits.rows.shape[1])
    if kind in ("skills", "pairs", "clauses"):
        raise InputError(f"{source} holds rows of digits, not a table of {kind}")
    if digits.kind == "relation":
        limits.within("items", len(items))
        built = Structure.from_prerequisites(
            [(items[a], items[b]) for a, b in np.argwhere(digits.rows)], items
        )
    else:
        built = Structure.of_states(items, digits.rows)
        built = built.closure() if "basis" in (digits.kind, kind) else built
    return Structure.of_bits(
        items,
        built.bits.words,
        named=False,
        notes=(f"{source} as a kstIO {digits.kind}", *built.notes),
    )


def write_structure(structure: Structure, path: results.Path, form: str) -> None:
    limits.one_of("form", form, FORMS)
    if form == "table":
        header = open_table(structure.to_frame()[:1].rename(columns=text_of))
        is_plain = _recognise(header.names) is None and _kind_of(header) == "states"
        if structure.named and not (is_plain and len(Structure(header).items) == len(header.names)):
            raise InputError(
                f"as a header, the items {listing(structure.items)} would be read as something "
                "else; rename them"
            )
        names = structure.items if is_plain else letters(len(structure.items))
        return write_table(structure.renamed(names).to_frame(), path)
    if form in ("space", "basis", "relation", "pairs") and not structure.is_space:
        raise InputError(
            f"this structure is no knowledge space, so the form {form!r} would change it; use "
            "'table' or 'structure'"
        )
    rows = structure.bits.unpack()
    if form in ("basis", "relation", "pairs"):
        basis = structure.basis().to_numpy()
        # An item is marked 1 in the basis states that are minimal for it, and 2 in the others.
        members = basis.astype(np.float32)
        below = (members @ (1 - members).T == 0) & ~np.eye(len(basis), dtype=bool)
        rows = basis * (1 + (below.T.astype(np.float32) @ members > 0))
        if form != "basis" and ((rows == 1).sum(axis=0) > 1).any():
            raise InputError(
                f"some items can be reached in several ways, which the form {form!r} cannot say; "
                "use 'basis'"
            )
    if form == "pairs":
        pairs = [*((None, item) for item in structure.items), *structure.prerequisites(direct=True)]
        return write_table(pd.DataFrame(pairs, columns=["before", "after"], dtype=object), path)
    with replacing(path) as file:
        file.write(
            kst.format_rows(
                "KST" if form == "kst" else form,
                structure.precedence if form == "relation" else rows,
            )
        )
    return None
