"""A structure and how to fit it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from knowstate.base.bitsets import BitSets
from knowstate.base.labels import Array
from knowstate.data.structures.skills import Recipe
from knowstate.data.structures.structure import Structure
from knowstate.estimation.rules import Rules
from knowstate.estimation.setup import Setup
from knowstate.options.fitting import Search


class Layout(NamedTuple):
    """Which rate each item has in each state."""

    states: BitSets
    graded: list[tuple[int, Array]]

    @classmethod
    def of(cls, structure: Structure) -> Self:
        return cls(structure.bits, structure.graded)

    def partials(self) -> list[tuple[int, int]]:
        """Per partial chance, its item and the bits of its skills."""
        return [(item, held) for item, own in self.graded for held in np.unique(own)[1:-1].tolist()]


def recipe_of(structure: Structure) -> Recipe:
    return structure._skills().recipe(structure.bits, structure._skill_table()[1])


class Candidate(NamedTuple):
    """As the core takes it."""

    layout: Layout
    #: The parameter that each slip is, then each guess; and each parameter's rule.
    slots: Array
    rules: Rules
    search: Search
    method: str
    solver: str
    #: The rates, then each group's probabilities or curves.
    warm: Array | None
    groups: int
    #: For a higher-order distribution.
    recipe: Recipe | None


@dataclass(frozen=True, eq=False)
class Procedure(Setup):
    method: str = "ml"
    solver: str = "exact"
    distribution: str = "free"

    def candidate(
        self, structure: Structure, warm: Array | None = None, groups: int = 1
    ) -> Candidate:
        slots, rules = (
            self.rules.slots.ravel().astype(np.uint32),
            self.rules.take(self.rules.is_leader),
        )
        recipe = None if self.distribution == "free" else recipe_of(structure)
        return Candidate(
            Layout.of(structure),
            slots,
            rules,
            self.search,
            self.method,
            self.solver,
            warm,
            groups,
            recipe,
        )

    def with_rules(self, **changes: Any) -> Self:
        return replace(self, rules=self.rules._replace(**changes))
