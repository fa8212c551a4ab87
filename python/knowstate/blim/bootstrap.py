"""The parametric bootstrap of one fit."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import flags, limits, parallel
from knowstate.blim.fitted import SATURATED, Fit, judge
from knowstate.blim.model import RATES
from knowstate.blim.replicates import (
    CONVERGED,
    G2,
    POINT,
    X2,
    Candidate,
    refit,
    require_whole_counts,
)
from knowstate.errors import InputError, counted
from knowstate.labels import Array
from knowstate.results import Reportable, Summary, immutable, table
from knowstate.rules import UPPER
from knowstate.search import make_search

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@immutable
class Bootstrap(Reportable):
    """Refits of simulated data, as `Fit.bootstrap` returns them."""

    fit: Fit
    seed: int
    level: float
    #: Per replicate: log-likelihood, G2, X2, whether it converged, then every slip and guess.
    results: Array

    @property
    def g2(self) -> Array:
        return self.results[:, G2]

    @property
    def x2(self) -> Array:
        return self.results[:, X2]

    def _p_value(self, draws: Array, observed: float) -> float:
        # A draw that differs by no more than the search's precision is a tie, which counts.
        ties = 100 * self.fit.setup.search.tolerance
        return (1 + int((draws >= observed - ties).sum())) / (len(draws) + 1)

    @property
    def p_value(self) -> float:
        """Of G2."""
        return self._p_value(self.g2, self.fit.g2)

    @property
    def p_value_x2(self) -> float:
        return self._p_value(self.x2, self.fit.x2)

    @property
    def not_converged(self) -> int:
        """The replicates that ran out of iterations. They still count everywhere."""
        return int((self.results[:, CONVERGED] == 0).sum())

    @table
    def items(self) -> pd.DataFrame:
        """Each rate with its standard error and interval, which are NaN if it is unidentified."""
        estimates, open_rates = self.fit.items, self.fit.identification.rates
        draws = self.results[:, POINT:].reshape(len(self.results), *open_rates.shape)
        columns, doubts = {}, dict(self.fit.flags)
        for row, rate in enumerate(RATES):
            columns[rate] = estimates[rate]
            for name, values in parallel.intervals(draws[:, row], self.level).items():
                columns[f"{rate}_{name}"] = np.where(open_rates[row], np.nan, values)
            doubts[f"{rate} unidentified"] = open_rates[row]
        return pd.DataFrame({**columns, "flags": flags.join_flags(doubts)})

    def plot_distribution(self) -> "Figure":
        """The replicates' G2 and X2, with the data's own."""
        from knowstate.plots.blim import plot_distribution

        return plot_distribution(
            {
                "G²": (self.g2, self.fit.g2, self.p_value),
                "X²": (self.x2, self.fit.x2, self.p_value_x2),
            }
        )

    def plot_rates(self) -> "Figure":
        """Each item's slip and guess with its interval and its caps."""
        from knowstate.plots.blim import plot_rates

        return plot_rates(
            self.items, self.fit.setup.rules.table[..., UPPER], self.fit.identification.rates
        )

    def describe(self) -> Summary:
        whole = self.fit.describe()
        facts = {
            **whole.facts,
            "replicates": len(self.results),
            "p of G2": self.p_value,
            "p of X2": self.p_value_x2,
        }
        verdict = [judge(self.p_value, "bootstrap")]
        if len(self.results) < 20:
            verdict = ["With fewer than 20 replicates the bootstrap cannot reject anything at 5%."]
        if self.fit.degrees_of_freedom < 1:
            verdict = [SATURATED]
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
            for name in ("seed", "level", "p_value", "p_value_x2", "not_converged", "items")
        }
        return {
            **self.fit.to_dict(),
            "verdict": self.describe().verdict,
            "bootstrap": {"replicates": len(self.results), **own},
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
            "bootstrap": f"{len(self.results)} replicates, seed {self.seed}",
        }


def replica_of(fit: Fit, starts: int) -> Candidate:
    """How a replicate is fitted: as `fit` was, starting near it."""
    require_whole_counts(fit.responses.counts)
    if fit.setup.method != "ml":
        raise InputError(
            "minimum discrepancy understates the rates, so its bootstrap would reject even the "
            "true structure; fit with method='ml'"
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
    replicates = parallel.replicates_of(replicates, POINT + fit.rates.size)
    level, candidate = limits.number("level", level), replica_of(fit, starts)
    with parallel.progress_bar(replicates, progress) as advance:
        results = refit(
            fit,
            (fit.booklets.items, fit.booklets.students),
            [candidate],
            kept=len(candidate.rules),
            numbers=range(replicates),
            seed=seed,
            threads=threads,
            executor=executor,
            progress=advance,
        )
    columns = np.concatenate([np.arange(POINT), POINT + candidate.slots])
    return Bootstrap(fit, seed, level, results[:, 0, columns])
