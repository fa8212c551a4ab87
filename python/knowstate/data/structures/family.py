"""A family of states, and what can be asked of it."""

from typing import Any

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, listing
from knowstate.base.labels import Array, index_of, texts
from knowstate.data.structures.skills import Skills, SkillTable
from knowstate.output.results import Result, immutable, lazy
from knowstate.output.summary import Summary, reading_notes


@immutable
class StateFamily(Result):
    items: tuple[Any, ...]
    bits: BitSets
    #: False if the items had no names of their own, so that they may be matched by position.
    named: bool
    skills: Skills | None
    #: How the source was read.
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.bits.words)

    @lazy
    def graded(self) -> list[tuple[int, Array]]:
        return self.skills.graded() if self.skills else []

    @lazy
    def _family(self) -> tuple[BitSets, Array | slice]:
        """The distinct sets of items, and each state's. Under G-DINA, states share them."""
        if not self.graded:
            return self.bits, slice(None)
        words, places = np.unique(self.bits.words, axis=0, return_inverse=True)
        return self.bits.like(words), places.ravel()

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

    def profile_names(self, states: Array | slice = slice(None)) -> list[str]:
        """States by their skills, such as `{add, reduce?}`, where the items leave `reduce` open."""
        labels, certain, possible, _ = self._skills()
        names = np.array(texts(labels), object)
        rows = (sets.like(sets.words[states]).unpack() for sets in (certain, possible))
        return [
            "{" + ", ".join(np.where(has, names, names + "?")[may]) + "}"
            for has, may in zip(*rows, strict=True)
        ]

    def basis(self) -> pd.DataFrame:
        """The states that are no union of others, as a 0/1 table."""
        return self._frame(_core.basis(self._family[0]))

    @lazy
    def precedence(self) -> Array:
        """Items x items: whether every state that holds the column's item holds the row's."""
        return self.bits.like(_core.precedence(self.bits)).unpack().T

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

    @lazy
    def _fringes(self) -> Array:
        family, places = self._family
        return _core.fringes(family)[places]

    @lazy
    def next_steps(self) -> BitSets:
        """Per state, the items that the smallest states above it add.

        In a learning space this is the outer fringe, which elsewhere is often empty.
        """
        if self.is_learning_space:
            return self.bits.like(self._fringes & ~self.bits.words)
        family, places = self._family
        return self.bits.like(_core.next_steps(family)[places])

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

    @lazy
    def is_space(self) -> bool:
        """Whether it holds the empty set, the full set and every union of states."""
        return _core.is_space(self._family[0])

    @lazy
    def is_well_graded(self) -> bool:
        """Whether any two states are joined by single-item steps, as many as they differ by."""
        return _core.is_well_graded(self._family[0])

    @property
    def is_learning_space(self) -> bool:
        return self.is_space and self.is_well_graded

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
        return Summary("Knowledge structure", facts, reading_notes(self.notes))

    def _skills(self) -> Skills:
        if self.skills is None:
            raise InputError("this needs skills; build the structure with Structure.from_skills")
        return self.skills

    def _skill_table(self) -> tuple[pd.Index, SkillTable]:
        if self.skills is None or self.skills.table is None:
            raise InputError(
                "this structure holds no skill table; build it with Structure.from_skills"
            )
        return index_of(self.skills.names), self.skills.table

    def skill_table(self) -> pd.DataFrame:
        """Indexed by item: a 0/1 row of skills for each way to solve it."""
        names, (ways, owners, *_) = self._skill_table()
        return pd.DataFrame(ways.astype(int), index_of(self.items, "item")[owners], names)

    @property
    def rules(self) -> pd.Series:
        """Per item, how its skills combine."""
        return pd.Series(
            self._skill_table()[1].rules, index_of(self.items, "item"), name="rule", copy=True
        )

    def skill_prerequisites(self) -> list[tuple[Any, Any]]:
        """The implied (before, after) pairs of skills."""
        names, table = self._skill_table()
        after, before = np.nonzero(table.needs & ~np.eye(len(names), dtype=bool))
        return list(zip(names[before], names[after], strict=True))


def _groups(kinds: Array, labels: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    shared = np.flatnonzero(np.bincount(kinds) > 1)
    return [tuple(index_of(labels)[kinds == kind].tolist()) for kind in shared]
