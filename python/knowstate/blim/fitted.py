"""A fitted structure, with its statistics and its verdict."""

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import _core, flags, limits
from knowstate.blim import goodness
from knowstate.blim.identification import Identification, Undetermined, identify, undetermined
from knowstate.blim.model import RATES, Model
from knowstate.blim.replicates import Candidate
from knowstate.errors import counted, listing
from knowstate.labels import Array
from knowstate.responses import Responses, reading_notes
from knowstate.results import Reportable, Summary, frozen, immutable, table
from knowstate.rules import UPPER, YES, Rules
from knowstate.search import (
    Search,
)
from knowstate.structure import Structure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from knowstate.blim.bootstrap import Bootstrap
    from knowstate.blim.relaxation import Relaxation

METHODS = {"ml": "maximum likelihood", "md": "minimum discrepancy", "mdml": "MDML"}
#: Fewer students than this, among those who answered two items, would let any structure pass.
FEWEST_STUDENTS = 30


class Setup(NamedTuple):
    """Everything but the data that decides a fit."""

    rules: Rules
    search: Search
    method: str
    solver: str
    options: tuple[tuple[str, str], ...]

    def candidate(self, structure: Structure) -> Candidate:
        plain = Candidate.of(structure.bits, self.rules, self.search)
        return plain._replace(method=self.method, barrier=self.solver == "barrier")


@immutable
class Fit(Model, Reportable):
    """A fitted model, as `knowstate.blim.fit` returns it."""

    responses: Responses
    setup: Setup
    #: Slip and guess x items: the expected number of answers behind each rate.
    evidence: Array
    log_likelihood: float
    g2: float
    x2: float
    #: The E-steps that the best start took, and why it stopped.
    iterations: int
    stop_reason: str
    starts_agreeing: int

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    @cached_property
    def flags(self) -> Mapping[str, Array]:
        """From each flag to whether each item has it."""
        return frozen(flags.rate_flags(self.rates, self.evidence, self.setup.rules))

    @property
    def binding(self) -> Array:
        """Slip and guess x items: whether the data press the rate against its cap."""
        return np.array([self.flags[f"{rate} on its upper bound"] for rate in RATES])

    @table
    def items(self) -> pd.DataFrame:
        """Indexed by item: slip, guess, and flags that give reasons for doubt."""
        return self._rate_table().assign(flags=flags.join_flags(self.flags))

    @cached_property
    def booklets(self) -> goodness.Booklets:
        return frozen(goodness.Booklets.of(self.responses))

    @cached_property
    def identification(self) -> Identification:
        return frozen(identify(self.structure.bits, self.setup.rules, self.booklets.items))

    @property
    def parameters(self) -> int:
        """The number of free parameters, before asking which are identified."""
        return self.setup.rules.free_parameters() + len(self.structure) - 1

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
        return self.booklets.cells - self.rank

    @property
    def aic(self) -> float:
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(np.log(self.responses.students)) * self.rank - 2 * self.log_likelihood

    @cached_property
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

    @cached_property
    def margins(self) -> "_core.Margins":
        limits.within("numbers in one result", 6 * len(self.structure.items) ** 2)
        return frozen(self.core.margins((self.booklets.patterns, self.booklets.counts)))

    @cached_property
    def chi_square_objection(self) -> str:
        """Why G2 does not follow a chi-square distribution here; empty if it does."""
        rules = self.setup.rules
        on_bound = flags.on_cap(self.rates, rules) | flags.on_floor(self.rates, rules)
        if self.setup.method != "ml" or rules.table[..., YES:].any() or not self.converged:
            return "the fit is not at the maximum of the likelihood"
        if self.untestable:
            return self.untestable
        if self.responses.weights is not None:
            return "the students have sampling weights"
        if goodness.is_sparse(self, self.booklets):
            return "too many response patterns are rare"
        if (on_bound & ~self.identification.rates).any() or self.flags["uninformative"].any():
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
        return goodness.pattern_residuals(self, self.booklets)

    @table
    def pair_residuals(self) -> pd.DataFrame:
        """Per pair of items: students with both right, and the covariance left over, in SDs."""
        return goodness.pair_residuals(self.margins, self.structure.items)

    @table
    def discrepancies(self) -> pd.DataFrame:
        """How many students' answers are each distance from the nearest state."""
        distances = _core.blim_distances(
            (self.booklets.patterns, self.booklets.counts), self.structure.bits
        )
        return pd.DataFrame({"students": np.bincount(distances, self.booklets.counts)}).rename_axis(
            "distance"
        )

    def _undetermined(self) -> Undetermined:
        return undetermined(self.structure, self.identification)

    def bootstrap(
        self,
        replicates: int = 1000,
        *,
        seed: int = 0,
        level: float = 0.95,
        starts: int = 1,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> "Bootstrap":
        """Test whether the structure fits, and give each rate an interval.

        The test simulates from this fit and refits, `replicates` times. Each student keeps their
        missing answers and their weight. The intervals come from the rates' posterior.
        """
        from knowstate.blim.bootstrap import bootstrap

        return bootstrap(self, replicates, seed, level, starts, threads, executor, progress)

    def relax(
        self, *, ceiling: float = 0.5, step: float = 0.05, threads: int | None = None
    ) -> "Relaxation":
        """Raise each cap that binds, by `step` at a time, until none binds or it is `ceiling`."""
        from knowstate.blim.relaxation import relax

        return relax(self, ceiling, step, threads)

    def plot_rates(self) -> "Figure":
        """Each item's slip and guess beside its caps."""
        from knowstate.plots.blim import plot_rates

        return plot_rates(self.items, self.setup.rules.table[..., UPPER], self.identification.rates)

    def plot_residuals(self) -> "Figure":
        """The residuals of item pairs."""
        from knowstate.plots.blim import plot_residuals

        return plot_residuals(self.pair_residuals, self.structure.items)

    def facts(self) -> dict[str, Any]:
        return {
            "students": int(self.responses.students)
            if self.responses.students % 1 == 0
            else self.responses.students,
            "items": len(self.structure.items),
            "states": len(self.structure),
            "log-likelihood": self.log_likelihood,
            "G2": self.g2,
            "X2": self.x2,
            "parameters": f"{self.rank:,} identified of {self.parameters:,}",
            "degrees of freedom": self.degrees_of_freedom
            if self.degrees_of_freedom < 10**15
            else "over 1e15",
            "AIC": self.aic,
            "BIC": self.bic,
            "search": f"{self.stop_reason} after {counted(self.iterations, 'step')}; "
            f"{self.starts_agreeing} of {counted(self.setup.search.starts, 'start')} got this far",
        }

    def doubts(self) -> list[str]:
        """What is doubtful about the estimates, and what to do about it."""
        lines = []
        if self.stop_reason == "iteration limit":
            lines.append("The search did not converge. Raise max_iterations.")
        if self.stop_reason == "step failed":
            lines.append("The search did not converge: a step lowered the likelihood.")
        if self.starts_agreeing == 1 < self.setup.search.starts:
            lines.append(
                "Only one start reached this likelihood, so a higher one may exist. Try more "
                "starts."
            )
        lines += flags.explain_flags(self.flags, self.structure.items, "item", flags.MEANINGS)
        if self.flags["slip above .5"].any() or self.flags["guess above .5"].any():
            lines.append(
                "High rates can make a wrong structure fit. Use compare to try rival structures "
                "under falling caps."
            )
        open_ones = self.unidentified
        names = [f"the {rate} of {listing(open_ones[rate])}" for rate in RATES if open_ones[rate]]
        if states := len(open_ones["probability"]):
            names.append(f"the probability of {counted(states, 'state')}")
        if names:
            lines.append(
                f"Unidentified: {'; '.join(names)}. Other values fit as well, however many "
                "students there are. Fix or tie such rates to settle them."
            )
        if not self.identification.exact:
            lines.append(
                "The rank counts the answers as complete; with those missing it may be lower."
            )
        return (
            lines
            + reading_notes(self.responses.notes, self.responses.dropped)
            + [f"Read {'; '.join(self.structure.notes)}."] * bool(self.structure.notes)
        )

    def describe(self) -> Summary:
        if self.untestable:
            verdict = cannot_test(self.untestable)
        elif self.p_value is None:
            verdict = (
                "Whether the structure fits is untested: chi-square does not apply, as "
                f"{self.chi_square_objection}. Run the bootstrap to find out."
            )
        else:
            verdict = judge(self, self.p_value, "chi-square")
        tables = {"Items": self.items, "Likeliest states": self.likeliest_states()}
        return Summary(
            f"Knowledge structure, fitted by {METHODS[self.setup.method]}",
            self.facts(),
            [verdict, *self.doubts()],
            tables,
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = (
            "log_likelihood converged stop_reason iterations g2 x2 parameters rank "
            "degrees_of_freedom aic bic p_value unidentified items states"
        )
        return {
            **{name: getattr(self, name) for name in names.split()},
            "students": self.responses.students,
            "verdict": self.describe().verdict,
        }

    def _figures(self) -> dict[str, "Figure"]:
        figures = {"Slip and guess per item": self.plot_rates()}
        if len(self.pair_residuals):
            figures["Pairs of items that the structure explains badly"] = self.plot_residuals()
        if len(self.structure) <= 128:
            figures["States, shaded by probability"] = self.plot_states()
        return figures

    def _settings(self) -> Mapping[str, str]:
        return dict(self.setup.options)


def cannot_test(reason: str) -> str:
    return f"Whether the structure fits cannot be tested: {reason}."


def judge(fit: Fit, p_value: float, test: str) -> str:
    evidence = f"({test} p = {p_value:.2g})"
    if p_value > 0.05:
        return f"The structure fits: the answers give no reason to reject it {evidence}."
    if (fit.binding & (fit.setup.rules.table[..., UPPER] < 1)).any():
        return (
            f"The structure does not fit these answers under these caps {evidence}. Raise the caps "
            "that bind, to see whether they or the structure are at fault."
        )
    return f"The structure does not fit these answers {evidence}. Revise it, or compare others."
