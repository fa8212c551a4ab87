"""Whether a structure fits, and how sure its rates are."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, Option, counted, listing
from knowstate.base.labels import Array
from knowstate.blim.candidate import Candidate
from knowstate.blim.estimate import Estimate
from knowstate.blim.parameters import RATES
from knowstate.blim.posterior import draw, effective
from knowstate.blim.replicates import STATISTICS, Design, Experiment, Refits, refit
from knowstate.blim.verdict import cannot_test, judge
from knowstate.estimation import flags, parallel
from knowstate.estimation.draws import Draws, Intervals
from knowstate.options.blim import BootstrapOptions
from knowstate.output.plots import blim as plots
from knowstate.output.results import immutable, lazy, table
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: With fewer, no p-value can reach .05.
FEWEST_REPLICATES = 19
#: G2 joins the test where there are at least this many students per possible pattern.
STUDENTS_PER_PATTERN = 2
#: With fewer, the fit takes noise for states, and data simulated from it would be too clean. The
#: replicates are then simulated from the posterior.
STUDENTS_PER_STATE = 10
UNIDENTIFIED, ROUGH = flags.Flag("{} unidentified"), flags.Flag("{}: rough interval")


def _tolerance(fit: Estimate) -> float:
    """Of a replicate's search, whose statistics only need to be ranked."""
    return max(fit.setup.search.tolerance, 1e-4)


def _p_values(draws: Array, observed: Any) -> Array:
    """The share of the replicates, and of the data themselves, that are at least as far out."""
    return (1 + len(draws) - np.searchsorted(np.sort(draws), observed)) / (len(draws) + 1)


@immutable
class Bootstrap(Intervals):
    """A test of fit and intervals, as `Fit.bootstrap` returns them."""

    fit: Estimate
    #: The fit without its priors, which bear on the rates and not on whether the structure holds.
    tested: Estimate
    #: An entry per replicate.
    refits: Refits

    @property
    def g2(self) -> Array:
        return self.refits.g2

    @property
    def x2(self) -> Array:
        return self.refits.x2

    @lazy
    def _misfits(self) -> Array:
        """The statistic of the verdict: for the data, then for each replicate.

        It is the greater of two standard scores: of the squared residuals of items and pairs, and
        of G2 if patterns are common enough for that to mean something.
        """
        sums = [np.append(self.tested.margins["misfit"], self.refits.misfit)]
        if self.fit.possible_patterns * STUDENTS_PER_PATTERN <= self.fit.responses.students:
            sums.append(np.append(self.tested.g2, self.g2))
        # Cube roots of such sums are near normal. The floor keeps mere rounding from counting.
        roots = np.cbrt(sums)
        spreads = np.maximum(roots.std(axis=1, keepdims=True), 0.1)
        return ((roots - roots.mean(axis=1, keepdims=True)) / spreads).max(axis=0)

    @property
    def p_value(self) -> float:
        """Of the test that the verdict rests on; NaN if the structure cannot be tested."""
        return (
            np.nan if self.fit.untestable else float(_p_values(self._misfits[1:], self._misfits[0]))
        )

    def _p_value_of(self, draws: Array, observed: float) -> float:
        # A draw that differs by no more than the search's precision is a tie, which counts.
        return float(_p_values(draws, observed - 20 * _tolerance(self.fit)))

    @property
    def p_value_g2(self) -> float:
        """Only valid where most response patterns are common, as is `p_value_x2`."""
        return self._p_value_of(self.g2, self.tested.g2)

    @property
    def p_value_x2(self) -> float:
        return self._p_value_of(self.x2, self.tested.x2)

    @property
    def not_converged(self) -> int:
        """The replicates that ran out of iterations. They still count everywhere."""
        return int((~self.refits.converged).sum())

    @table
    def pair_misfit(self) -> pd.DataFrame:
        """`pair_residuals`, with how often a replicate's worst pair is as bad, as `p_value`."""
        pairs = self.tested.pair_residuals
        return pairs.assign(p_value=_p_values(self.refits.worst_pair, pairs["residual"].abs()))

    @table
    def item_misfit(self) -> pd.DataFrame:
        """A score of each item's residuals, and how often a replicate's worst item is as bad."""
        misfits = self.tested.margins["item_misfits"]
        columns = {"misfit": misfits, "p_value": _p_values(self.refits.worst_item, misfits)}
        return pd.DataFrame(columns, self.fit.items.index).sort_values(
            "misfit", ascending=False, kind="stable"
        )

    @table
    def items(self) -> pd.DataFrame:
        """Each rate with its standard error and interval, NaN if it is unidentified or fixed."""
        fit, draws = self.fit, {}
        raised, is_open = dict(fit._flags), fit.identification.rates
        has_interval = ~is_open & ~fit.setup.rules.fixed
        values, independent = (
            np.split(own[: fit.rates.size], 2) for own in draw(fit, has_interval.ravel(), self.seed)
        )
        for row, rate in enumerate(RATES):
            draws[rate] = Draws(values[row], independent[row], has_interval[row])
            raised |= {UNIDENTIFIED.of(rate): is_open[row], ROUGH.of(rate): draws[rate].is_rough}
        return self._with_intervals(fit.items, draws).assign(flags=flags.join(raised))

    def _faults(self) -> list[str]:
        """Names items and pairs, each kind with a 5% chance of naming any by mistake."""
        items = self.item_misfit.query("p_value <= 0.05").index
        pairs = self.pair_misfit.query("p_value <= 0.05").index
        lines = []
        if len(items):
            lines.append(
                f"At fault, worst first: {counted(len(items), 'item')} ({listing(items)})."
            )
        if len(pairs):
            names = listing((f"{item} with {other}" for item, other in pairs), most=5)
            lines.append(
                f"Answers go together more or less than it allows in {counted(len(pairs), 'pair')} "
                f"({names})."
            )
        return lines or ["No single item or pair stands out."]

    def plot_distribution(self) -> "Figure":
        """The replicates' misfit, with the data's own."""
        return plots.plot_distribution(self._misfits[1:], self._misfits[0], self.p_value)

    def plot_rates(self) -> "Figure":
        """Each item's slip and guess with its interval and its caps."""
        return plots.plot_rates(
            self.items, self.fit.setup.rules.upper, self.fit.identification.rates
        )

    def describe(self) -> Summary:
        whole = self.fit.describe()
        facts = {**whole.facts, "replicates": self.replicates}
        if self.fit.untestable:
            verdict = [cannot_test(self.fit.untestable)]
        elif self.replicates < FEWEST_REPLICATES:
            verdict = [cannot_test(f"that takes at least {FEWEST_REPLICATES} replicates")]
        else:
            facts["p of the test of fit"] = self.p_value
            verdict = [judge(self.tested, self.p_value, "bootstrap")]
            if self.p_value <= 0.05:
                verdict += self._faults()
        if self.not_converged:
            verdict.append(
                f"{counted(self.not_converged, 'replicate')} did not converge, and still count."
            )
        others = {name: rows for name, rows in whole.tables.items() if name != "Items"}
        tables = {f"Items, with {self.level:.0%} intervals": self.items, **others}
        return replace(whole, facts=facts, verdict=[*verdict, *whole.verdict[1:]], tables=tables)

    def _findings(self) -> dict[str, Any]:
        return self._fields("p_value_g2 p_value_x2 items item_misfit") | {
            "p_value": None if self.fit.untestable else self.p_value,
            "pairs_at_fault": self.pair_misfit.query("p_value <= 0.05"),
        }

    def _figures(self) -> dict[str, "Figure"]:
        return {
            "The data among data simulated from the fit": self.plot_distribution(),
            **self.fit._figures(),
            "Slip and guess per item": self.plot_rates(),
        }


def replica_of(fit: Estimate, starts: int) -> Candidate:
    """How a replicate is fitted: as `fit` was, starting near it."""
    if fit.setup.method != "ml":
        raise InputError(
            "minimum discrepancy understates the rates, so its bootstrap would reject even the "
            "true structure; fit with ",
            Option("method", "ml"),
        )
    return fit.candidate._replace(
        search=replace(fit.setup.search, starts=starts, tolerance=_tolerance(fit))
    )


def bootstrap(fit: Estimate, options: BootstrapOptions) -> Bootstrap:
    replicates = parallel.replicates_of(options.replicates, STATISTICS)
    designs, tested = list(map(Design.of, fit.responses.by_group)), fit._without_priors()
    candidate, points = replica_of(tested, options.starts), tested.generator[None]
    curves = fit.population.curves
    if (
        fit.responses.students
        < STUDENTS_PER_STATE * (fit.population.probabilities if curves is None else curves).size
    ):
        points = effective(fit.responses).sample_models(candidate, options.seed)
    experiment = Experiment(candidate.layout, points, designs, [candidate], with_misfit=True)
    with parallel.progress_bar(replicates, options.progress) as advance:
        refits = Refits._make(
            values[:, 0] for values in refit(experiment, range(replicates), options, advance)
        )
    return Bootstrap(fit, options.seed, options.level, replicates, tested, refits)
