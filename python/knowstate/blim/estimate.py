"""The estimates of a structure's parameters, and their statistics."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, Option, listing
from knowstate.base.labels import Array
from knowstate.blim import goodness, limited
from knowstate.blim.candidate import Candidate, Procedure
from knowstate.blim.diagnosis import Diagnosis
from knowstate.blim.parameters import RATES, Parameters, Population, Undetermined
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
    #: False if the structure is too large to work out: `rank` may be less.
    exact: bool
    #: A change in the states' probabilities, in general position, that the rates can make up for.
    drift: Array


def _checked_groups(responses: Responses, setup: Procedure) -> tuple[Any, ...]:
    if responses.groups is None:
        return ()
    codes, labels = responses.groups
    if setup.method != "ml":
        raise InputError("groups need ", Option("method", "ml"))
    if (codes < 0).any():
        raise InputError(
            f"the students {listing(responses.index[codes < 0])} have no "
            f"{responses.group_column!r}; give them one, or leave them out"
        )
    if len(labels) < 2 or not all(
        each.weighted_counts @ (each.answers >= 0).any(axis=1) for each in responses.by_group
    ):
        raise InputError(
            f"{responses.group_column!r} must hold two groups or more, each with answers that "
            "have some weight; it "
            f"has {listing(labels)}"
        )
    return tuple(labels.tolist())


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
        groups = _checked_groups(responses, setup)
        found: Any = responses.prepared.fit(setup.candidate(structure, warm, len(groups) or 1))
        population = Population(
            found.pop("probabilities"), found.pop("curves"), groups, responses.group_column
        )
        if found["stop_reason"] == "impossible":
            # This names the row, if one is impossible under every state.
            model = Parameters._holding(
                structure=structure, point=found["point"], population=population
            )
            Diagnosis(model, responses.take(responses.counts > 0), Undetermined())
            raise InputError(
                "rates of exactly 0 or 1 keep some answers from their nearest states; allow the "
                "rates some room"
            )
        return cls._holding(
            structure=structure, responses=responses, setup=setup, population=population, **found
        )

    def refitted(self, setup: Procedure) -> Self:
        return self.of(self.responses, self.structure, setup, self.warm)

    def _without_priors(self) -> Self:
        if not self.setup.rules.prior_strength.any():
            return self
        none = np.zeros_like(self.rates)
        return self.refitted(self.setup.with_rules(yes=none, no=none))

    @property
    def warm(self) -> Array:
        probabilities, curves, *_ = self.population
        return np.append(self.all_rates, probabilities if curves is None else curves)

    @property
    def candidate(self) -> Candidate:
        return self.setup.candidate(self.structure, self.warm, len(self.population.probabilities))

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
        frame, skills = self._rate_table(), self.structure.skills
        is_asked = dict(self.setup.settings).get("rule", "None") != "None"
        if skills and skills.table and (is_asked or (skills.table.rules != "dina").any()):
            frame["rule"] = skills.table.rules
        return frame.assign(flags=flags.join(self._flags))

    @lazy
    def identification(self) -> Identification:
        found = self.responses.prepared.identify(self.candidate)
        rates, _, states = np.split(found["drift"], [self.rates.size, len(self.all_rates)])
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
        sums = len(self.population.probabilities) if self.population.curves is None else 0
        return len(self.warm) - int((~rules.is_leader | rules.fixed).sum()) - sums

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
    def possible_patterns(self) -> int:
        return sum(each.booklets.possible_patterns for each in self.responses.by_group)

    @property
    def degrees_of_freedom(self) -> int:
        return self.possible_patterns - self.rank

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
        if self.population.groups:
            return "the students are in groups"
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

    @property
    def _m2_work(self) -> float:
        return limited.work_of(self.responses, len(self.structure), self.parameters)

    @property
    def _m2_is_quick(self) -> bool:
        return self._m2_work <= limited.QUICK_WORK

    @lazy
    def _m2(self) -> limited.M2:
        if self._m2_work > limited.MOST_WORK:
            return limited.M2(objection="there are too many items or states to work it out")
        found = limited.m2_of(self.responses, self.candidate, self.margins, self.parameters)
        unconverged = "" if self.converged else "the search did not converge"
        return found._replace(objection=self.untestable or unconverged or found.objection)

    @property
    def m2(self) -> float:
        """The misfit of the margins of one and two items; NaN past about 100 items."""
        return self._m2.statistic

    @property
    def m2_degrees_of_freedom(self) -> int:
        return self._m2.degrees_of_freedom

    @property
    def m2_objection(self) -> str:
        """Why M2 does not follow a chi-square distribution here; empty if it does."""
        return self._m2.objection

    @property
    def m2_p_value(self) -> float | None:
        """None where it would not be valid: then use `bootstrap`."""
        from scipy.special import chdtrc

        return None if self.m2_objection else float(chdtrc(self.m2_degrees_of_freedom, self.m2))

    @property
    def rmsea(self) -> float:
        """From M2; NaN without degrees of freedom."""
        return self._m2.rmsea(self.m2 - self.m2_degrees_of_freedom)

    @property
    def rmsea_interval(self) -> tuple[float, float] | None:
        """At the usual 90%; None where M2 has no p-value."""
        from scipy.special import chndtrinc

        if self.m2_objection:
            return None
        low, high = map(
            self._m2.rmsea, chndtrinc(self.m2, self.m2_degrees_of_freedom, [0.95, 0.05])
        )
        return round(low, 9), round(high, 9)

    @lazy
    def srmsr(self) -> float:
        """The root mean square of the observed less the fitted correlations of items."""
        return float(
            np.sqrt(
                pd.Series(limited.correlation_gaps(self.margins).to_numpy().ravel() ** 2).mean()
            )
        )

    @table
    def item_fit(self) -> pd.DataFrame:
        """Per item: its share right, its SRMSR, and its worst pair, with a `p_value` that allows
        for all pairs.
        """
        frame = limited.item_fit(self.margins, self.responses)
        # With fewer students the fit itself leaves residuals, and too many would be named.
        return frame if self.responses.students >= self.parameters else frame.assign(p_value=np.nan)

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
