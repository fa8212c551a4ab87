"""Reading and writing knowledge structures."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from knowstate import building, limits, results
from knowstate.building import ITEM_COLUMNS, States
from knowstate.errors import InputError, Option, doubt, listing
from knowstate.files import kst
from knowstate.labels import Array, Coded, key_of, letters, positions, text_of, texts
from knowstate.options.declare import takes
from knowstate.options.reading import Source, StructureOptions
from knowstate.structure import Structure
from knowstate.tables.answers import grade, read_members, score_of, unless_answers
from knowstate.tables.lists import in_one_case, split_cells
from knowstate.tables.sources import open_table
from knowstate.tables.table import MISSING, UNNAMED, Table
from knowstate.tables.write import replacing, write_table

FORMS = ("table", "pairs", "matrix", "kst", "structure", "space", "basis", "relation")
#: The names of the columns (before, after).
PAIR_COLUMNS = (
    ("before", "after"),
    ("prerequisite", "item"),
    ("prerequisites", "item"),
    ("from", "to"),
    ("source", "target"),
)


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
    table = open_table(source, options, _recognise, kst.parse)
    kind = options.kind or (None if options.skill_prerequisites is None else "skills")
    if kind != "skills" and options.skill_prerequisites is not None:
        raise InputError("prerequisites among skills need a table of skills")
    kinds = [kind] if kind else _plausible_kinds(table)
    first, *others = (Structure.of_bits(*_read_as(each, table, options)) for each in kinds)
    if any(other != first for other in others):
        raise doubt(
            f"{table.source} can be read in several ways", *(Option("kind", each) for each in kinds)
        )
    return first


def _pair_columns(names: Iterable[object]) -> tuple[str, str] | None:
    keys = set(map(key_of, names))
    return next((pair for pair in PAIR_COLUMNS if keys >= set(pair)), None)


def _recognise(row: list[str]) -> bool | None:
    return True if _pair_columns(row) else unless_answers(row)


def _is_order(matrix: Array) -> bool:
    """Whether it is square, reflexive and transitive. No family with an empty state is."""
    if (
        not 1 < len(matrix) == matrix.shape[1]
        or not (matrix.diagonal() == 1).all()
        or matrix.min() < 0
    ):
        return False
    return bool(((matrix.astype(np.float32) @ matrix > 0) == matrix).all())


def _plausible_kinds(table: Table) -> list[str]:
    if isinstance(table, kst.Digits) and table.form not in ("KST", "matrix"):
        return [table.form if table.form in ("basis", "relation") else "states"]
    if table.has_header and _pair_columns(table.names):
        table.short_rows_ok = True
        return ["pairs"]
    table.load(range(len(table.names)))
    place, names = building.row_names(table)
    is_items = (
        table.find(*ITEM_COLUMNS) is not None
        or key_of(getattr(table.index, "name", "")) in ITEM_COLUMNS
    )
    others = [other for other in range(len(table.names)) if other != place]
    if (
        names
        and others
        and set(texts(names.labels)) == set(texts(table.names[at] for at in others))
    ):
        members = grade(table, others)
        if (
            members[
                range(len(members)), positions(names.values(), [table.names[at] for at in others])
            ]
            == 1
        ).all():
            return (
                ["skills", "clauses"]
                if is_items
                else ["clauses", *(["relation"] if _is_order(members) else ["states"])]
            )
    if is_items or (names and place is not None):
        return ["skills"] if is_items else ["states", "skills"]
    if not (places := building.item_columns(table)):
        return ["states"]
    members = grade(table, places)
    # kstIO writes a basis with 2s, and it has no empty state.
    if members.min(initial=0) < 0 and table.notes and (members != 0).any(axis=1).all():
        if all(score_of(label) in (0, 1, 2) for at in places for label in table.coded(at).labels):
            return ["basis"]
    is_square = len(places) == len(table.names) - (table.names[0] in UNNAMED) and _is_order(members)
    return (
        ["states", "relation", "basis"]
        if is_square
        else ["basis" if table.source.lower().endswith(".bas") else "states"]
    )


def _read_as(kind: str, table: Table, options: StructureOptions) -> States:
    if kind == "skills":
        pairs = (
            ()
            if options.skill_prerequisites is None
            else _read_pairs(open_table(options.skill_prerequisites, options, _recognise), options)[
                0
            ]
        )
        return building.from_skills(table, pairs, options)
    if kind in ("states", "basis"):
        return building.from_table(table) if kind == "states" else building.from_basis(table, None)
    if kind == "pairs":
        built = building.from_prerequisites(*_read_pairs(table, options))
    else:
        place, names = building.row_names(table)
        places = [other for other in range(len(table.names)) if other != place]
        items, members = [table.names[other] for other in places], read_members(table, places)
        if names is None and (kind == "clauses" or len(members) != len(items)):
            raise InputError(
                f"{table.source} must {'have a column item' if kind == 'clauses' else 'be square'} "
                f"to hold {kind}"
            )
        owners = items if names is None else names.values().tolist()
        if kind == "relation":
            built = building.from_prerequisites(
                [(owners[row], items[column]) for row, column in np.argwhere(members)], items
            )
        else:
            clauses: dict[Any, list[Any]] = {}
            for item, needs in zip(owners, members, strict=True):
                clauses.setdefault(item, []).append([items[at] for at in np.flatnonzero(needs)])
            built = building.from_clauses(clauses, items)
    return built._replace(named=table.has_header, notes=(f"{table.source} as {kind}", *table.notes))


def _read_pairs(table: Table, options: StructureOptions) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """The (before, after) pairs of a table, and every label in it. A row may name just one."""
    if (names := _pair_columns(table.names)) is None:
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


def write_structure(structure: Structure, path: results.Path, form: str) -> None:
    limits.one_of("form", form, FORMS)
    if form == "table":
        frame = structure.to_frame()
        header = open_table(frame[:1].rename(columns=text_of))
        if (
            _recognise(header.names) is not None
            or building.row_names(header)[0] is not None
            or len(building.item_columns(header)) < len(header.names)
        ):
            if structure.named:
                raise InputError(
                    f"as a header, the items {listing(structure.items)} would be read as something "
                    "else; rename them"
                )
            frame.columns = letters(len(structure.items))
        # Numbering its rows keeps a square table from being taken for a relation.
        return write_table(
            frame.rename_axis("state") if _is_order(frame.to_numpy()) else frame, path
        )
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
    if form in ("matrix", "kst") and _is_order(rows):
        raise InputError(
            f"in the form {form!r} these states would look like a relation; use 'structure'"
        )
    with replacing(path) as file:
        file.write(
            kst.format_rows(
                "KST" if form == "kst" else form,
                structure.precedence if form == "relation" else rows,
            )
        )
    return None
