"""Matching the items of responses to those of a structure."""

from dataclasses import replace
from typing import Any

import numpy as np

from knowstate.errors import InputError, counted, listing
from knowstate.files.responses import read_responses
from knowstate.files.structures import read_structure
from knowstate.labels import positions
from knowstate.responses import Responses
from knowstate.structure import Structure
from knowstate.tables.table import NO_ANSWER


def match(responses: Any, structure: Any, *, partial: bool = False) -> tuple[Responses, Structure]:
    """Both with the same items in the same order. With `partial`, the responses may lack some."""
    responses, structure = read_responses(responses), read_structure(structure)
    if responses.items == structure.items:
        return responses, structure
    columns = positions(structure.items, responses.items)
    unknown = positions(responses.items, structure.items) < 0
    by_name = responses.named and (structure.named or not unknown.any())
    if not by_name:
        if len(responses.items) != len(structure.items):
            raise InputError(
                f"the responses have {counted(len(responses.items), 'item')} and the structure has "
                f"{len(structure.items)}; as one side does not name its items, they are matched "
                "by position"
            )
        structure = structure.renamed(responses.items) if responses.named else structure
        return replace(responses, items=structure.items, named=structure.named), structure

    extra = [responses.items[at] for at in np.flatnonzero(unknown)]
    lacking = [] if partial else [structure.items[at] for at in np.flatnonzero(columns < 0)]
    if extra or lacking:
        problems = [f"only the responses have {listing(extra)}"] * bool(extra)
        problems += [f"only the structure has {listing(lacking)}"] * bool(lacking)
        raise InputError(
            f"the items do not match: {' and '.join(problems)}; "
            "correct the names, drop the columns, or use structure.project(items)"
        )
    answers = np.ascontiguousarray(responses.answers[:, columns])
    answers[:, columns < 0] = NO_ANSWER
    return replace(responses, answers=answers, items=structure.items), structure
