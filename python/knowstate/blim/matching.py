"""Matching the items of responses to those of a structure."""

from dataclasses import replace

import numpy as np

from knowstate.base.errors import InputError, Option, counted, listing
from knowstate.base.labels import positions
from knowstate.data.responses.reading import responses_to
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.reading import read_structure
from knowstate.data.structures.structure import Structure
from knowstate.options.reading import ResponseOptions, Source

AS_THEY_ARE = ResponseOptions()


def responses_for(
    structure: Structure, source: Source, options: ResponseOptions, group: str | None = None
) -> Responses:
    return responses_to(structure.items if structure.named else (), source, options, group)


def match(
    source: Source, theory: Source, options: ResponseOptions = AS_THEY_ARE, *, partial: bool = False
) -> tuple[Responses, Structure]:
    """Both with the same items in the same order. With `partial`, the responses may lack some."""
    structure = read_structure(theory)
    responses = responses_for(structure, source, options)
    if responses.items == structure.items:
        return responses, structure
    places = positions(responses.items, structure.items)
    is_shuffled = places.min() >= 0 and (np.diff(places) < 0).any()
    if responses.named and (
        structure.named
        or (places.min() >= 0 and not is_shuffled)
        or (partial and places.min() >= 0)
    ):
        return responses.of_items(structure.items, partial=partial), structure
    if len(responses.items) != len(structure.items):
        raise InputError(
            f"the responses have {counted(len(responses.items), 'item')} and the structure has "
            f"{len(structure.items)}; as one side does not name its items, they are matched by "
            "position"
        )
    if responses.named and (not responses.in_order or is_shuffled):
        raise InputError(
            f"the structure does not name its items, and the order of {listing(responses.items)} "
            "may not be its order; name them there, or read the responses with their order as ",
            Option("items"),
        )
    structure = structure.renamed(responses.items) if responses.named else structure
    notes = (
        *responses.notes,
        f"matched to the structure by position, as {listing(structure.items)}",
    )
    return replace(responses, items=structure.items, named=structure.named, notes=notes), structure
