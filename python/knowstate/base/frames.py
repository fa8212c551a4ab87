"""What shown and written tables share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


def flat(frame: "DataFrame") -> "DataFrame":
    """With a named index as ordinary columns, and any other left out."""
    return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
