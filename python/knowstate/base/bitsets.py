"""Families of sets, packed as the core takes them or written as text."""

from typing import NamedTuple

import numpy as np

from knowstate.base.errors import InputError
from knowstate.base.labels import Array


class BitSets(NamedTuple):
    #: The sets are subsets of range(universe).
    universe: int
    #: One row of 64-bit words per set.
    words: Array

    @classmethod
    def pack(cls, members: Array) -> "BitSets":
        count, universe = members.shape
        packed = np.zeros((count, 8 * max(1, -(-universe // 64))), np.uint8)
        packed[:, : -(-universe // 8)] = np.packbits(members, axis=1, bitorder="little")
        return cls(universe, packed.view("<u8"))

    def unpack(self) -> Array:
        """Sets x universe, as booleans."""
        packed = np.ascontiguousarray(self.words).view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.universe, bitorder="little").view(bool)

    def like(self, words: Array) -> "BitSets":
        return BitSets(self.universe, words)


def to_strings(answers: Array) -> Array:
    """Each row as text, such as `01.1`, where the dot is no answer."""
    signs = np.ascontiguousarray(np.frombuffer(b"01.", np.uint8)[answers])
    return signs.view(f"S{answers.shape[1]}").ravel().astype(str)


def from_strings(strings: list[str], items: int) -> Array:
    """The reverse of `to_strings`; `?` and `-` are no answer too."""
    joined = "".join(strings)
    if set(map(len, strings)) - {items} or joined.strip("01.?-"):
        raise InputError(f"every pattern must be {items} signs from 0, 1 and '.'")
    signs = np.frombuffer(joined.encode(), np.uint8).reshape(len(strings), items)
    return np.select([signs == ord("1"), signs == ord("0")], [1, 0], -1).astype(np.int8)
