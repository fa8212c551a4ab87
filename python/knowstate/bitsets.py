"""Families of sets, packed as the core takes them."""

from typing import NamedTuple

import numpy as np

from knowstate.labels import Array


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
