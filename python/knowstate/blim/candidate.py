"""A structure and how to fit it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from knowstate.base.bitsets import BitSets
from knowstate.base.labels import Array
from knowstate.data.structures.structure import Structure
from knowstate.estimation.rules import Rules
from knowstate.estimation.setup import Setup
from knowstate.options.fitting import Search


class Candidate(NamedTuple):
    """As the core takes it."""

    states: BitSets
    #: The parameter that each slip is, then each guess; and each parameter's rule.
    slots: Array
    rules: Rules
    search: Search
    method: str
    solver: str
    warm: Array | None


@dataclass(frozen=True, eq=False)
class Procedure(Setup):
    method: str = "ml"
    solver: str = "exact"

    def candidate(self, structure: Structure, warm: Array | None = None) -> Candidate:
        slots, rules = (
            self.rules.slots.ravel().astype(np.uint32),
            self.rules.take(self.rules.is_leader),
        )
        return Candidate(structure.bits, slots, rules, self.search, self.method, self.solver, warm)

    def with_rules(self, **changes: Any) -> Self:
        return replace(self, rules=self.rules._replace(**changes))
