"""Knowledge structures: which sets of items a student can have mastered."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core, building
from knowstate.bitsets import BitSets
from knowstate.building import Pairs, Skills
from knowstate.errors import InputError, listing
from knowstate.labels import Array, index_of, locate, texts
from knowstate.results import Path, Result, Saveable, Summary, frozen, immutable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Discrepancy(NamedTuple):
    mean: float
    sd: float


@immutable
class Structure(Result, Saveable):
    """A family of knowledge states. `len(structure)` is the number of states."""

    items: tuple[Any, ...]
    bits: BitSets
    #: False if the items had no names of their own, so that they may be matched by position.
    named: bool
    skills: Skills | None
    #: How the source was read.
    notes: tuple[str, ...]

    def __init__(self, table: Any) -> None:
        """From a table of states x items, holding 0 and 1. A repeated state is kept once."""
        self.__setstate__(vars(Structure.of_bits(*building.from_table(table))))

    @classmethod
    def of_bits(
        cls,
        items: Iterable[Any],
        words: Array,
        named: bool = True,
        skills: Skills | None = None,
        notes: tuple[str, ...] = (),
    ) -> "Structure":
        """From packed states that are known to differ."""
        items = tuple(items)

        structure = cls.__new__(cls)
        bits = BitSets(len(items), words)
        structure.__setstate__(
            {"items": items, "bits": bits, "named": named, "skills": skills, "notes": notes}
        )
        return structure

    @classmethod
    def of_states(
        cls,
        items: Iterable[Any],
        members: Array,
        *,
        named: bool = True,
        notes: tuple[str, ...] = (),
    ) -> "Structure":
        """From a checked matrix of states x items."""
        return cls.of_bits(*building.from_members(items, members, named=named, notes=notes))

    @classmethod
    def from_prerequisites(cls, pairs: Pairs, items: Iterable[Any] | None = None) -> "Structure":
        """All states that respect each (before, after). `items` may add unrelated ones."""
        return cls.of_bits(*building.from_prerequisites(pairs, items))

    @classmethod
    def from_clauses(
        cls, clauses: Mapping[Any, Iterable[Iterable[Any]]], items: Iterable[Any] | None = None
    ) -> "Structure":
        """All states in which each item has every item of one of its clauses.

        `{"c": [["a"], ["b"]]}` says that c needs a or b. An item without clauses needs nothing.
        """
        return cls.of_bits(*building.from_clauses(clauses, items))

    @classmethod
    def from_basis(cls, basis: Any, items: Iterable[Any] | None = None) -> "Structure":
        """All unions of some states, given as a 0/1 table or as a list of sets of items."""
        return cls.of_bits(*building.from_basis(basis, items))

    @classmethod
    def from_skills(cls, table: Any, prerequisites: Pairs = ()) -> "Structure":
        """The states that sets of skills give rise to.

        `table` has a column `item` and a 0/1 column per skill. An item needs every skill in its
        row; an item with several rows can be solved in several ways. `prerequisites` are
        (before, after) pairs of skills.
        """
        return cls.of_bits(*building.from_skills(table, prerequisites))

    @classmethod
    def random(cls, items: int | Iterable[Any], states: int, *, seed: int = 0) -> "Structure":
        """The empty set, the full set, and other states drawn uniformly without repeats."""
        return cls.of_bits(*building.at_random(items, states, seed))

    def __len__(self) -> int:
        return len(self.bits.words)

    def __eq__(self, other: object) -> bool:
        """The same items and states, in any order."""
        if not isinstance(other, Structure):
            return NotImplemented
        if len(self) != len(other) or set(texts(self.items)) != set(texts(other.items)):
            return False
        both = np.vstack([self.bits.words, other.project(self.items).bits.words])
        return len(_core.distinct_states(self.bits.like(both))) == len(self)

    def __hash__(self) -> int:
        return hash((frozenset(texts(self.items)), len(self)))

    def renamed(self, items: Iterable[Any]) -> "Structure":
        """The same states with new names for the items, in order."""
        return Structure.of_bits(
            building.new_names(items, len(self.items)),
            self.bits.words,
            skills=self.skills,
            notes=self.notes,
        )

    def _frame(self, words: Array) -> pd.DataFrame:
        return pd.DataFrame(
            self.bits.like(words).unpack().view(np.int8), columns=index_of(self.items)
        )

    def to_frame(self) -> pd.DataFrame:
        """States x items, holding 0 and 1."""
        return self._frame(self.bits.words).astype(int)

    def state_names(self, states: Array | slice = slice(None)) -> list[str]:
        """States as text, such as `{a, b}`."""
        items = np.array(texts(self.items), object)
        return [
            "{" + ", ".join(items[held]) + "}"
            for held in self.bits.like(self.bits.words[states]).unpack()
        ]

    def closure(self) -> "Structure":
        """The smallest family that holds these states and all their unions."""
        return Structure.of_bits(self.items, building.closure(self.bits), named=self.named)

    def project(self, items: Iterable[Any]) -> "Structure":
        """The structure on fewer items: each state cut down to them."""
        places = locate(items, self.items, "item", "the projection")
        kept = Structure.of_states(
            [self.items[place] for place in places], self.bits.unpack()[:, places]
        )
        skills = self.skills if len(kept) == len(self) else None
        return Structure.of_bits(kept.items, kept.bits.words, self.named, skills, self.notes)

    def basis(self) -> pd.DataFrame:
        """The states that are no union of others, as a 0/1 table."""
        return self._frame(_core.basis(self.bits))

    @cached_property
    def precedence(self) -> Array:
        """Items x items: whether every state that holds the column's item holds the row's."""
        return frozen(self.bits.like(_core.precedence(self.bits)).unpack().T)

    def prerequisites(self, *, direct: bool = False) -> list[tuple[Any, Any]]:
        """The implied (before, after) pairs; with `direct`, only those that no others imply."""
        before = self.precedence & ~np.eye(len(self.items), dtype=bool)
        if direct:
            strictly = (before & ~before.T).astype(np.float32)
            before = before & (strictly @ strictly == 0)
        return [(self.items[first], self.items[second]) for first, second in np.argwhere(before)]

    def equivalent_items(self) -> list[tuple[Any, ...]]:
        """Groups of items that always go together."""
        return _groups((self.precedence & self.precedence.T).argmax(axis=0), self.items)

    def indistinguishable_skills(self) -> list[tuple[Any, ...]]:
        """Groups of skills about which every state says the same."""
        if self.skills is None:
            return []
        evidence = np.packbits(
            np.vstack([self.skills.certain.unpack(), self.skills.possible.unpack()]), axis=0
        )
        return _groups(
            pd.factorize(np.array([column.tobytes() for column in evidence.T], object))[0],
            self.skills.names,
        )

    @cached_property
    def _fringes(self) -> Array:
        return _core.fringes(self.bits)

    @cached_property
    def next_steps(self) -> BitSets:
        """Per state, the items that the smallest states above it add.

        In a learning space this is the outer fringe, which elsewhere is often empty.
        """
        if self.is_learning_space:
            return self.bits.like(frozen(self._fringes & ~self.bits.words))
        return self.bits.like(frozen(_core.next_steps(self.bits)))

    def inner_fringe(self) -> pd.DataFrame:
        """States x items: the items that a state can lose and still be a state."""
        return self._frame(self._fringes & self.bits.words)

    def outer_fringe(self) -> pd.DataFrame:
        """States x items: the items that a state can gain and still be a state."""
        return self._frame(self._fringes & ~self.bits.words)

    def _graded(self, side: Array) -> list[Any]:
        blocked = np.bitwise_or.reduce(side & ~self._fringes, keepdims=True)
        return index_of(self.items)[~self.bits.like(blocked).unpack()[0]].tolist()

    def forward_graded(self) -> list[Any]:
        """The items that can be added to every state. Their guess is not identified."""
        return self._graded(~self.bits.words)

    def backward_graded(self) -> list[Any]:
        """The items that can be taken from every state. Their slip is not identified."""
        return self._graded(self.bits.words)

    @cached_property
    def is_space(self) -> bool:
        """Whether it holds the empty set, the full set and every union of states."""
        return _core.is_space(self.bits)

    @cached_property
    def is_well_graded(self) -> bool:
        """Whether any two states are joined by single-item steps, as many as they differ by."""
        return _core.is_well_graded(self.bits)

    @property
    def is_learning_space(self) -> bool:
        return self.is_space and self.is_well_graded

    def discrepancy(self, other: "Structure") -> Discrepancy:
        """The mean and SD, over these states, of the distance to the nearest state of `other`."""
        if not isinstance(other, Structure) or len(other.items) != len(self.items):
            raise InputError("a discrepancy needs two Structures on the same items")
        theirs = other.project(self.items) if self.named and other.named else other
        distances = _core.blim_distances(
            (self.bits.unpack().view(np.int8), np.ones(len(self))), theirs.bits
        )
        return Discrepancy(float(distances.mean()), float(distances.std()))

    def write(self, path: Path, form: str = "table") -> None:
        """Write a `table` (CSV, TSV or Parquet), `pairs` of prerequisites, or a form of R's kstIO.

        Those are `matrix`, `kst`, `structure`, `space`, `basis` and `relation`; they hold no item
        names. A form that could not give this structure back is refused.
        """
        from knowstate.files.structures import write_structure

        write_structure(self, path, form)

    def plot_states(self, probability: Iterable[float] | None = None) -> "Figure":
        """The Hasse diagram of the states, shaded by `probability` if that is given."""
        from knowstate.plots.hasse import plot_states

        return plot_states(self, probability)

    def plot_prerequisites(self) -> "Figure":
        """The Hasse diagram of the implied prerequisites."""
        from knowstate.plots.hasse import plot_prerequisites

        return plot_prerequisites(self)

    def properties(self) -> dict[str, Any]:
        return {
            "items": list(self.items),
            "states": len(self),
            "is_space": self.is_space,
            "is_well_graded": self.is_well_graded,
            "is_learning_space": self.is_learning_space,
            "direct_prerequisites": self.prerequisites(direct=True),
            "equivalent_items": self.equivalent_items(),
            "forward_graded": self.forward_graded(),
            "backward_graded": self.backward_graded(),
            "indistinguishable_skills": self.indistinguishable_skills(),
        }

    def describe(self) -> Summary:
        facts = {"items": f"{len(self.items):,}: {listing(self.items)}", "states": len(self)}
        return Summary(
            "Knowledge structure", facts, [f"Read {'; '.join(self.notes)}."] * bool(self.notes)
        )


def _groups(kinds: Array, labels: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    shared = np.flatnonzero(np.bincount(kinds) > 1)
    return [tuple(index_of(labels)[kinds == kind].tolist()) for kind in shared]
