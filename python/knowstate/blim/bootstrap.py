"""Whether a structure fits, and how sure its rates are."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import _core, flags, limits, parallel
from knowstate.blim.fitted import Fit, cannot_test, judge
from knowstate.blim.fitting import fit_as
from knowstate.blim.model import RATES
from knowstate.blim.replicates import STATISTICS, Candidate, Design, Experiment, Refits, refit
from knowstate.errors import InputError, Option, counted, listing
from knowstate.labels import Array
from knowstate.results import Reportable, Summary, frozen, immutable, table
from knowstate.rules import UPPER, YES
from knowstate.search import make_search

if TYPE_CHECKING:
    from matplotlib.figure import Figure


#: With fewer, no p-value can reach .05.
FEWEST_REPLICATES = 19
#: G2 joins the test where there are at least this many students per possible pattern.
STUDENTS_PER_PATTERN = 2
#: With fewer, the fit takes noise for states, and data simulated from it would be too clean. The
#: replicates are then simulated from the posterior.
STUDENTS_PER_STATE = 10


def _p_values(draws: Array, observed: Any) -> Array:
    """The share of the replicates, and of the data themselves, that are at least as far out."""
    return (1 + len(draws) - np.searchsorted(np.sort(draws), observed)) / (len(draws) + 1)


def _effective_answers(fit: Fit) -> tuple[Array, Array]:
    """The patterns, counted as the equally weighted students who would tell as much."""
    return fit.booklets.patterns, fit.booklets.counts * (
        fit.responses.effective_students / fit.responses.students
    )


@immutable
class Bootstrap(Reportable):
    """A test of fit and intervals, as `Fit.bootstrap` returns them."""

    fit: Fit
    seed: int
    level: float
    threads: int | None
    #: The fit without its priors, which bear on the rates and not on whether the structure holds.
    tested: Fit
    #: An entry per replicate.
    refits: Refits

    @property
    def g2(self) -> Array:
        return self.refits.g2

    @property
    def x2(self) -> Array:
        return self.refits.x2

    @cached_property
    def _misfits(self) -> Array:
        """The statistic of the verdict: for the data, then for each replicate.

        It is the greater of two standard scores: of the squared residuals of items and pairs, and
        of G2 if patterns are common enough for that to mean something.
        """
        sums = [np.append(self.tested.margins["misfit"], self.refits.misfit)]
        if self.fit.booklets.cells * STUDENTS_PER_PATTERN <= self.fit.responses.students:
            sums.append(np.append(self.tested.g2, self.g2))
        # Cube roots of such sums are near normal. The floor keeps mere rounding from counting.
        roots = np.cbrt(sums)
        spreads = np.maximum(roots.std(axis=1, keepdims=True), 0.1)
        return frozen(((roots - roots.mean(axis=1, keepdims=True)) / spreads).max(axis=0))

    @property
    def p_value(self) -> float:
        """Of the test that the verdict rests on; NaN if the structure cannot be tested."""
        return (
            np.nan if self.fit.untestable else float(_p_values(self._misfits[1:], self._misfits[0]))
        )

    def _p_value_of(self, draws: Array, observed: float) -> float:
        # A draw that differs by no more than the search's precision is a tie, which counts.
        return float(_p_values(draws, observed - 100 * self.fit.setup.search.tolerance))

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

    @cached_property
    def _posterior(self) -> tuple[Array, Array, Array]:
        """Draws x slip and guess x items; which rates have an interval, and which a rough one."""
        fit = self.fit
        candidate = fit.setup.candidate(fit.structure).starting_from(fit)
        has_interval = ~fit.identification.rates & ~fit.setup.rules.fixed
        watched = np.bincount(candidate.slots, has_interval.ravel()) > 0
        draws = _core.blim_sample(
            _effective_answers(fit), candidate, watched, self.seed, self.threads
        )
        slots = candidate.slots.reshape(has_interval.shape)
        return frozen(
            (
                draws["values"][:, slots],
                has_interval,
                draws["independent"][slots] < parallel.FEW_DRAWS,
            )
        )

    @table
    def items(self) -> pd.DataFrame:
        """Each rate with its standard error and interval, NaN if it is unidentified or fixed."""
        (draws, has_interval, is_rough), estimates = self._posterior, self.fit.items
        columns, doubts = {}, dict(self.fit.flags)
        for row, rate in enumerate(RATES):
            columns[rate] = estimates[rate]
            for name, values in parallel.intervals(
                draws[:, row], self.fit.rates[row], self.level
            ).items():
                columns[f"{rate}_{name}"] = np.where(has_interval[row], values, np.nan)
            doubts[f"{rate} unidentified"] = self.fit.identification.rates[row]
            doubts[f"{rate}: rough interval"] = is_rough[row] & has_interval[row]
        return pd.DataFrame({**columns, "flags": flags.join_flags(doubts)})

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
        from knowstate.plots.blim import plot_distribution

        return plot_distribution(self._misfits[1:], self._misfits[0], self.p_value)

    def plot_rates(self) -> "Figure":
        """Each item's slip and guess with its interval and its caps."""
        from knowstate.plots.blim import plot_rates

        return plot_rates(
            self.items, self.fit.setup.rules.table[..., UPPER], self.fit.identification.rates
        )

    def describe(self) -> Summary:
        whole = self.fit.describe()
        facts = {**whole.facts, "replicates": len(self.g2)}
        if self.fit.untestable:
            verdict = [cannot_test(self.fit.untestable)]
        elif len(self.g2) < FEWEST_REPLICATES:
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
        tables = {
            f"Items, with {self.level:.0%} intervals": self.items,
            "Likeliest states": self.fit.likeliest_states(),
        }
        return replace(whole, facts=facts, verdict=verdict + self.fit.doubts(), tables=tables)

    def to_dict(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name)
            for name in ("seed", "level", "p_value_g2", "p_value_x2", "not_converged", "items")
        }
        own["p_value"] = None if self.fit.untestable else self.p_value
        own["item_misfit"] = self.item_misfit
        own["pairs_at_fault"] = self.pair_misfit.query("p_value <= 0.05")
        return {
            **self.fit.to_dict(),
            "verdict": self.describe().verdict,
            "bootstrap": {"replicates": len(self.g2), **own},
        }

    def _figures(self) -> dict[str, "Figure"]:
        return {
            "The data among data simulated from the fit": self.plot_distribution(),
            **self.fit._figures(),
            "Slip and guess per item": self.plot_rates(),
        }

    def _settings(self) -> Mapping[str, str]:
        return {
            **self.fit._settings(),
            "bootstrap": f"{len(self.g2)} replicates, seed {self.seed}",
        }


def replica_of(fit: Fit, starts: int) -> Candidate:
    """How a replicate is fitted: as `fit` was, starting near it."""
    if fit.setup.method != "ml":
        raise InputError(
            "minimum discrepancy understates the rates, so its bootstrap would reject even the "
            "true structure; fit with ",
            Option("method", "ml"),
        )
    setup = fit.setup._replace(search=make_search(*fit.setup.search._replace(starts=starts)))
    return setup.candidate(fit.structure).starting_from(fit)


def bootstrap(
    fit: Fit,
    replicates: int,
    seed: int,
    level: float,
    starts: int,
    threads: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> Bootstrap:
    replicates, level = (
        parallel.replicates_of(replicates, STATISTICS),
        limits.number("level", level),
    )
    design, tested, rules = Design.of(fit.responses), fit, fit.setup.rules
    if rules.table[..., YES:].any():
        setup = fit.setup._replace(rules=rules._replace(table=rules.table * [1, 1, 0, 0]))
        tested = fit_as(fit.responses, fit.structure, setup, threads, warm=fit)
    candidate, points = replica_of(tested, starts), tested.point[None]
    if fit.responses.students < STUDENTS_PER_STATE * len(fit.structure):
        drawn = _core.blim_sample_models(
            _effective_answers(fit), candidate, limits.seed_of(seed), limits.threads_of(threads)
        )
        points = candidate.untied(drawn)
    experiment = Experiment(fit.structure.bits, points, design, [candidate], with_misfit=True)
    with parallel.progress_bar(replicates, progress) as advance:
        refits = refit(experiment, range(replicates), seed, threads, executor, advance)
    return Bootstrap(
        fit, seed, level, threads, tested, Refits(*(values[:, 0] for values in refits))
    )
