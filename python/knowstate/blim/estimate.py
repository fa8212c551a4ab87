"""The estimates of a structure's parameters, and their statistics."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError
from knowstate.base.labels import Array
from knowstate.blim import goodness
from knowstate.blim.candidate import Candidate, Procedure
from knowstate.blim.diagnosis import Diagnosis
from knowstate.blim.parameters import RATES, Parameters, Undetermined
from knowstate.data.responses.responses import Responses
from knowstate.data.structures.structure import Structure
from knowstate.estimation import flags
from knowstate.estimation.criteria import Criteria, Maximised
from knowstate.output.results import immutable, lazy, table

#: Fewer students than this, among those who answered two items, would let any structure pass.
FEWEST_STUDENTS = 30


class Identification(NamedTuple):
    #: The number of free parameters that the data can determine.
    rank: int
    #: Which rates (slip and guess x items) and which states' probabilities they cannot.
    rates: Array
    states: Array
    #: False if the structure is too large to account for the missing answers: `rank` may be less.
    exact: bool
    #: A change in the states' probabilities, in general position, that the rates can make up for.
    drift: Array


@immutable
class Estimate(Parameters, Maximised):
    responses: Responses
    setup: Procedure
    #: Slip and guess x items: the expected number of answers behind each rate.
    evidence: Array
    log_likelihood: float
    g2: float
    x2: float
    #: The E-steps that the best start took, and why it stopped.
    iterations: int
    stop_reason: str
    starts_agreeing: int

    @classmethod
    def of(
        cls, responses: Responses, structure: Structure, setup: Procedure, warm: Array | None = None
    ) -> Self:
        starts_with_an_answer = responses.answers[0].max() >= 0 and responses.counts[0] > 0
        if not starts_with_an_answer and not responses.students:
            raise InputError("the responses hold no answers")
        found = responses.prepared.fit(setup.candidate(structure, warm))
        if found["stop_reason"] == "impossible":
            # This names the row, if one is impossible under every state.
            Diagnosis(
                structure, found["point"], responses.take(responses.counts > 0), Undetermined()
            )
            raise InputError(
                "rates of exactly 0 or 1 keep some answers from their nearest states; allow the "
                "rates some room"
            )
        return cls._holding(structure=structure, responses=responses, setup=setup, **found)

    def refitted(self, setup: Procedure) -> Self:
        return self.of(self.responses, self.structure, setup, self.point)

    @property
    def candidate(self) -> Candidate:
        return self.setup.candidate(self.structure, self.point)

    @lazy
    def _flags(self) -> flags.Flags:
        return flags.rate_flags(self.rates, self.evidence, self.setup.rules)

    @property
    def binding(self) -> Array:
        """Slip and guess x items: whether the data press the rate against its cap."""
        return np.array([self._flags[flags.ON_CAP.of(rate)] for rate in RATES])

    @table
    def items(self) -> pd.DataFrame:
        """Indexed by item: slip, guess, and flags that give reasons for doubt."""
        return self._rate_table().assign(flags=flags.join(self._flags))

    @lazy
    def identification(self) -> Identification:
        found = self.responses.prepared.identify(self.candidate)
        rates, states = np.split(found["drift"], [self.rates.size])
        return Identification(
            found["rank"], rates.reshape(2, -1) != 0, np.abs(states) > 1e-6, found["exact"], states
        )

    def _undetermined(self) -> Undetermined:
        found, structure = self.identification, self.structure

        def moved(labels: tuple[Any, ...], holders: BitSets) -> tuple[Any, ...]:
            change = found.drift[found.states] @ holders.like(holders.words[found.states]).unpack()
            return tuple(labels[at] for at in np.flatnonzero(np.abs(change) > 1e-6))

        items, skills = moved(structure.items, structure.bits), structure.skills
        return Undetermined(items, moved(skills.names, skills.certain) if skills else ())

    @property
    def parameters(self) -> int:
        """The number of free parameters, before asking which are identified."""
        rules = self.setup.rules
        return int((rules.is_leader & ~rules.fixed).sum()) + len(self.structure) - 1

    @property
    def rank(self) -> int:
        """The rank of the Jacobian: how many parameters the data can determine."""
        return self.identification.rank

    @property
    def unidentified(self) -> dict[str, list[Any]]:
        """The items with an open `slip` or `guess`, and the states with an open `probability`."""
        found, items = self.identification, self.structure.items
        rates = {
            rate: [items[at] for at in np.flatnonzero(row)]
            for rate, row in zip(RATES, found.rates, strict=True)
        }
        return {**rates, "probability": np.flatnonzero(found.states).tolist()}

    @property
    def degrees_of_freedom(self) -> int:
        return self.responses.booklets.possible_patterns - self.rank

    def _criteria(self) -> Criteria:
        return Criteria(self.log_likelihood, self.rank, self.responses.students)

    @lazy
    def untestable(self) -> str:
        """Why no test can say whether the structure fits; empty if one can."""
        responses = self.responses
        if self.setup.method != "ml":
            return "only a fit by maximum likelihood can be tested"
        if (responses.counts % 1).any():
            return (
                "the counts are no whole numbers of students; if they are sampling weights, read "
                "them with weight= and not as counts"
            )
        if self.degrees_of_freedom < 1:
            return "it has a parameter for everything that the answers could show"
        if responses.counts[(responses.answers >= 0).sum(axis=1) > 1].sum() < FEWEST_STUDENTS:
            return f"fewer than {FEWEST_STUDENTS} students answered two items or more"
        return ""

    @lazy
    def margins(self) -> "_core.Margins":
        limits.within("numbers in one result", 6 * len(self.structure.items) ** 2)
        return self.core.margins(self.responses.prepared)

    @lazy
    def chi_square_objection(self) -> str:
        """Why G2 does not follow a chi-square distribution here; empty if it does."""
        rules = self.setup.rules
        on_bound = flags.on_cap(self.rates, rules) | flags.on_floor(self.rates, rules)
        if self.setup.method != "ml" or rules.prior_strength.any() or not self.converged:
            return "the fit is not at the maximum of the likelihood"
        if self.untestable:
            return self.untestable
        if self.responses.weights is not None:
            return "the students have sampling weights"
        if goodness.is_sparse(self, self.responses.booklets):
            return "too many response patterns are rare"
        if (on_bound & ~self.identification.rates).any() or self._flags[flags.TELLS_NOTHING].any():
            return "some rates are on a bound"
        return ""

    @property
    def p_value(self) -> float | None:
        """The chi-square p-value of G2, or None where that is not valid: then use `bootstrap`."""
        if self.chi_square_objection:
            return None
        from scipy.special import chdtrc

        return float(chdtrc(self.degrees_of_freedom, self.g2))

    @table
    def pattern_residuals(self) -> pd.DataFrame:
        """Each observed pattern's count, its expected count and their standardised difference."""
        return goodness.pattern_residuals(self, self.responses.booklets)

    @table
    def pair_residuals(self) -> pd.DataFrame:
        """Per pair of items: students with both right, and the covariance left over, in SDs."""
        return goodness.pair_residuals(self.margins, self.structure.items)

    @table
    def discrepancies(self) -> pd.DataFrame:
        """How many students' answers are each distance from the nearest state."""
        distances = self.responses.prepared.distances(self.structure.bits)
        students = np.bincount(distances, self.responses.booklets.counts)
        return pd.DataFrame({"students": students}).rename_axis("distance")
