"""Skill tables, and the states that they give under each rule."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate.base.bitsets import BitSets
from knowstate.base.labels import Array

#: Under G-DINA an item has a chance for each set of its skills.
MOST_GRADED_SKILLS = 12


class Recipe(NamedTuple):
    """A skill table as the core takes it, with the states that it gives."""

    states: BitSets
    ways: BitSets
    owners: Array
    needs: BitSets


class SkillTable(NamedTuple):
    #: Ways x skills: each row is enough to solve the item whose position `owners` has.
    ways: Array
    owners: Array
    #: Skills x skills: each row holds its own skill and all that this needs.
    needs: Array
    #: Per item: "dina", "dino" or "gdina".
    rules: Array

    def of_items(self, places: Array) -> "SkillTable":
        owners = pd.Index(places).get_indexer(self.owners)
        return SkillTable(
            self.ways[owners >= 0], owners[owners >= 0], self.needs, self.rules[places]
        )

    @property
    def used(self) -> Array:
        """Items x skills: whether any of the item's ways has the skill."""
        used = np.zeros((len(self.rules), len(self.needs)), bool)
        np.logical_or.at(used, self.owners, self.ways)
        return used

    @property
    def graded(self) -> Array:
        """The items that have partial chances."""
        is_gdina = self.rules == "gdina"
        return np.flatnonzero(
            is_gdina & (self.used.sum(axis=1) > 1) if is_gdina.any() else is_gdina
        )

    @property
    def shown(self) -> Array:
        """The skills that graded items show one by one. Each counts as a further item."""
        return np.flatnonzero(self.used[self.graded].any(axis=0))

    def under_rules(self) -> tuple[BitSets, Array]:
        """The ways and their owners: under DINO each skill is a way, and under G-DINA all are."""
        used, shown, alone = self.used, self.shown, np.eye(len(self.needs), dtype=bool)
        is_either = (self.rules == "dino") & used.any(axis=1)
        is_whole = self.rules == "gdina"
        kept = ~(is_either | is_whole)[self.owners]
        items, skills = np.nonzero(used & is_either[:, None])
        ways = np.vstack([self.ways[kept], alone[skills], used[is_whole], alone[shown]])
        owners = [
            self.owners[kept],
            items,
            np.flatnonzero(is_whole),
            len(used) + np.arange(len(shown)),
        ]
        return BitSets.pack(ways), np.concatenate(owners).astype(np.uint32)


class Skills(NamedTuple):
    """What the states of a structure that was built from skills say about those skills."""

    names: tuple[Any, ...]
    #: Per state, the skills that every student in it has, and those that some may have.
    certain: BitSets
    possible: BitSets
    #: None in a structure that was saved in format version 1.
    table: SkillTable | None

    def recipe(self, states: BitSets, table: SkillTable) -> Recipe:
        members = np.hstack([states.unpack(), self.certain.unpack()[:, table.shown]])
        return Recipe(BitSets.pack(members), *table.under_rules(), BitSets.pack(table.needs))

    def graded(self) -> list[tuple[int, Array]]:
        """Per item with partial chances: its position, and which of its skills each state has, as
        bits.
        """
        if self.table is None or not len(items := self.table.graded):
            return []
        held, used = self.certain.unpack(), self.table.used
        return [
            (item, held[:, used[item]] @ (1 << np.arange(used[item].sum(), dtype=np.uint32)))
            for item in items.tolist()
        ]
