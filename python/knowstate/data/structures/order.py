"""Prerequisites whose states are too many to list."""

from typing import Any

from knowstate.base import limits
from knowstate.base.errors import InputError
from knowstate.base.labels import index_of
from knowstate.data.structures.building import LargeOrderError
from knowstate.data.structures.structure import Structure
from knowstate.output.summary import Summary


class LargeOrder(Structure):
    """It holds only each item's smallest state, which imply the same prerequisites as all would."""

    is_space = True

    @property
    def is_well_graded(self) -> bool:
        return not self.equivalent_items()

    def forward_graded(self) -> list[Any]:
        return index_of(self.items)[self.precedence.sum(axis=0) == 1].tolist()

    def backward_graded(self) -> list[Any]:
        return index_of(self.items)[self.precedence.sum(axis=1) == 1].tolist()

    def properties(self) -> dict[str, Any]:
        return super().properties() | {"states": None}

    def describe(self) -> Summary:
        note = f"It has over {limits.MOST['states']:,} states, too many to list or to fit."
        return Summary("Knowledge structure", {}, [note])


def outline_after(error: InputError) -> LargeOrder:
    """What can be said of a structure that was refused, if anything can."""
    if not isinstance(error, LargeOrderError):
        raise error
    return LargeOrder.of(error.needs)
