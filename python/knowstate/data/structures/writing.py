"""Writing a structure, in a form that gives it back."""

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.errors import InputError, listing
from knowstate.base.files import FilePath, replacing
from knowstate.base.labels import Array, letters, text_of
from knowstate.data.structures import building
from knowstate.data.structures.family import StateFamily
from knowstate.data.structures.kinds import is_order, recognise
from knowstate.tables import kst
from knowstate.tables.sources import open_table
from knowstate.tables.write import write_table

FORMS = ("table", "pairs", "matrix", "kst", "structure", "space", "basis", "relation")


def write_structure(structure: StateFamily, path: FilePath, form: str) -> None:
    limits.one_of("form", form, FORMS)
    if form == "table":
        return write_table(_as_table(structure), path)
    if form in ("space", "basis", "relation", "pairs") and not structure.is_space:
        raise InputError(
            f"this structure is no knowledge space, so the form {form!r} would change it; use "
            "'table' or 'structure'"
        )
    rows = (
        _marked_basis(structure)
        if form in ("basis", "relation", "pairs")
        else structure.bits.unpack()
    )
    if form in ("relation", "pairs") and ((rows == 1).sum(axis=0) > 1).any():
        raise InputError(
            f"some items can be reached in several ways, which the form {form!r} cannot say; use "
            "'basis'"
        )
    if form == "pairs":
        pairs = [*((None, item) for item in structure.items), *structure.prerequisites(direct=True)]
        return write_table(pd.DataFrame(pairs, columns=["before", "after"], dtype=object), path)
    if form in ("matrix", "kst") and is_order(rows):
        raise InputError(
            f"in the form {form!r} these states would look like a relation; use 'structure'"
        )
    rows = structure.precedence if form == "relation" else rows
    with replacing(path) as file:
        file.write(kst.format_rows("KST" if form == "kst" else form, rows))
    return None


def _as_table(structure: StateFamily) -> pd.DataFrame:
    frame = structure.to_frame()
    header = open_table(frame[:1].rename(columns=text_of))
    if (
        recognise(header.names) is not None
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
    return frame.rename_axis("state") if is_order(frame.to_numpy()) else frame


def _marked_basis(structure: StateFamily) -> Array:
    """An item is 1 in the basis states that are minimal for it, and 2 in the others."""
    basis = structure.basis().to_numpy()
    members = basis.astype(np.float32)
    below = (members @ (1 - members).T == 0) & ~np.eye(len(basis), dtype=bool)
    return basis * (1 + (below.T.astype(np.float32) @ members > 0))
