"""The envelope of a saved file, and the plain forms that several kinds store."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from knowstate import _core
from knowstate.base.bitsets import from_strings, to_strings
from knowstate.base.errors import InputError
from knowstate.base.files import FilePath, replacing
from knowstate.base.labels import Array, text_of
from knowstate.output import schema


class Saveable:
    def save(self, path: FilePath) -> None:
        """Write versioned JSON that `knowstate.load` reads. A failed save leaves the old file."""
        file = schema.File(
            format="knowstate",
            version=schema.VERSION,
            written_by=_core.VERSION,
            content=self._stored(),
        )
        with replacing(path) as opened:
            opened.write(msgspec.json.encode(file) + b"\n")

    def _stored(self) -> Any:
        """Its part of the schema."""
        raise NotImplementedError


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def labels(given: Iterable[Any]) -> list[Any]:
    """Text, numbers and None stay; any other label becomes the text that it is matched by."""
    plain = (label.item() if isinstance(label, np.number | np.bool_) else label for label in given)
    return [
        label
        if label is None
        or type(label) in (str, int, bool)
        or (type(label) is float and np.isfinite(label))
        else text_of(label)
        for label in plain
    ]


def named(names: Sequence[str], table: Array) -> dict[str, Any]:
    return dict(zip(names, table.tolist(), strict=True))


def rows(by_rate: Mapping[str, Any], names: Sequence[str], length: int | None = None) -> Array:
    check(by_rate.keys() == set(names), f"expected the rates {', '.join(names)}")
    check(
        length is None or all(len(row) == length for row in by_rate.values()),
        f"each rate needs {length} entries",
    )
    return np.array([by_rate[name] for name in names])


def sets(members: Array) -> list[str]:
    return to_strings(members.view(np.int8)).tolist()


def members(strings: list[str], universe: int) -> Array:
    found = from_strings(strings, universe)
    check(found.size and found.min() >= 0, "a set must be a string of 0s and 1s")
    return found.view(bool)


def lists(record: Any) -> dict[str, Any]:
    """The fields of a named tuple of arrays."""
    return {name: np.asarray(values).tolist() for name, values in record._asdict().items()}
