"""Deciding between structures along a falling cap."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate import limits, parallel
from knowstate.blim.bootstrap import replica_of
from knowstate.blim.fitted import Fit
from knowstate.blim.fitting import fit
from knowstate.blim.matching import match
from knowstate.blim.model import RATES
from knowstate.blim.relaxation import Relaxation, is_refuted
from knowstate.blim.replicates import STATISTICS, Design, Experiment, refit
from knowstate.errors import InputError, counted, listing
from knowstate.files.responses import responses_to
from knowstate.files.structures import read_structure
from knowstate.labels import Array
from knowstate.options.reading import ResponseOptions
from knowstate.responses import reading_notes
from knowstate.results import Reportable, Summary, immutable, table
from knowstate.rules import PerRate, make_rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BOUNDS = (1.0, 0.5, 0.25, 0.1)
CRITERIA = {
    "bic": "BIC, which charges ln(students) for each identified parameter",
    "aic": "AIC, which charges 2 for each identified parameter",
    "g2": "G2, which charges nothing for parameters and so favours larger structures",
    "x2": "X2, which charges nothing for parameters and so favours larger structures",
}
#: A lead of less than this is no clear win.
CLOSE = 2.0
#: Candidates this close share a win.
TIE = 1e-3


@immutable
class Comparison(Reportable):
    """Every candidate fitted under every bound, as `knowstate.blim.compare` returns them."""

    names: tuple[Any, ...]
    bounds: tuple[float, ...]
    criterion: str
    #: By bound, then by candidate.
    grid: tuple[tuple[Fit, ...], ...]
    #: The bounds that the data refute. They have no say in `best`.
    refuted: tuple[float, ...]
    #: Bounds x generators x candidates: the share of replicates won; None without a bootstrap.
    shares: Array | None = None
    replicates: int = 0
    not_converged: int = 0

    @property
    def _scores(self) -> Array:
        return np.array([[getattr(each, self.criterion) for each in row] for row in self.grid])

    @property
    def bound(self) -> float:
        """The bound that decides: the lowest that the data do not refute."""
        return min(set(self.bounds) - set(self.refuted))

    @property
    def rule(self) -> str:
        """How `best` is chosen."""
        return (
            f"the lowest {CRITERIA[self.criterion]}, under the lowest bound that the data do not "
            f"refute ({self.bound:g})"
        )

    @property
    def best(self) -> Any:
        return self.winners[self.bound]

    @property
    def winners(self) -> dict[float, Any]:
        """The best candidate under each bound."""
        return {
            bound: self.names[row.argmin()]
            for bound, row in zip(self.bounds, self._scores, strict=True)
        }

    @property
    def bounds_agree(self) -> bool:
        """Whether one candidate wins under every bound that the data do not refute."""
        return all(name == self.best for bound, name in self.winners.items() if bound >= self.bound)

    def fit(self, name: Any = None, bound: float | None = None) -> Fit:
        """One of the fits: by default the best candidate's, under the highest bound."""
        name, bound = (
            self.best if name is None else name,
            max(self.bounds) if bound is None else bound,
        )
        if name not in self.names or bound not in self.bounds:
            raise InputError(
                f"the comparison has the candidates {listing(self.names)} and the bounds "
                f"{self.bounds}"
            )
        return self.grid[self.bounds.index(bound)][self.names.index(name)]

    def relax(self, *, ceiling: float = 0.5, step: float = 0.05) -> Relaxation:
        """Raise the winner's caps, from the deciding bound, until they do not bind."""
        return self.fit(bound=self.bound).relax(ceiling=ceiling, step=step)

    @table
    def ranking(self) -> pd.DataFrame:
        """The candidates from best to worst, by the criterion under the deciding bound."""
        scores = self._scores[self.bounds.index(self.bound)]
        columns = {
            "candidate": list(self.names),
            "states": [len(each.structure) for each in self.grid[0]],
            "identified_parameters": [each.rank for each in self.grid[0]],
            self.criterion: scores,
            "behind": scores - scores.min(),
        }
        return pd.DataFrame(columns).sort_values("behind", kind="stable").set_index("candidate")

    @table
    def wins(self) -> pd.DataFrame:
        """How often each candidate (columns) wins on data simulated from each generator."""
        if self.shares is None:
            raise InputError("this comparison has no bootstrap; pass bootstrap=200 to compare")
        rows = pd.MultiIndex.from_product([self.bounds, self.names], names=["bound", "generator"])
        return pd.DataFrame(self.shares.reshape(len(rows), -1), rows, list(self.names))

    @table
    def table(self) -> pd.DataFrame:
        """A row per bound and candidate, the best first within each bound."""
        statistics = ("rank", "log_likelihood", "g2", "x2", "aic", "bic", "converged")
        rows = [
            {
                "bound": bound,
                "candidate": self.names[at],
                "place": place,
                "states": len(fits[at].structure),
                **{name: getattr(fits[at], name) for name in statistics},
                "rates_on_bound": int(fits[at].binding.sum()),
                "refuted": bound in self.refuted,
            }
            for bound, fits, scores in zip(self.bounds, self.grid, self._scores, strict=True)
            for place, at in enumerate(scores.argsort(kind="stable"), 1)
        ]
        return pd.DataFrame(rows)

    def plot_bounds(self) -> "Figure":
        """Each candidate's G2 and criterion as the bound falls."""
        from knowstate.plots.blim import plot_bounds

        return plot_bounds(self.table, self.names, self.criterion)

    def describe(self) -> Summary:
        ranking, winner = self.ranking, self.fit()
        verdict = [f"{listing([self.best])} is best, by {self.rule}."]
        if len(ranking) > 1 and ranking["behind"].iloc[1] < CLOSE:
            verdict.append(
                f"It is too close to call: {listing(ranking.index[1:2])} is less than {CLOSE:g} "
                "behind."
            )
        if self.refuted:
            verdict.append(
                f"The data refute a bound of {max(self.refuted):g} or less: under it, every "
                "candidate is far worse than the best without one."
            )
        if not self.bounds_agree:
            winners = ", ".join(
                f"{listing([self.winners[bound]])} at {bound:g}"
                for bound in self.bounds
                if bound >= self.bound
            )
            verdict.append(
                f"The bounds disagree: the winner is {winners}. The choice depends on how much "
                "noise you can believe."
            )
        if large := [
            name for name in self.names if self.fit(name).rank > winner.responses.students
        ]:
            verdict.append(
                f"There are fewer students than parameters in {listing(large)}, so no criterion "
                "is reliable. A bootstrap shows how far to trust it."
            )
        if self.shares is not None:
            own_wins = self.shares[self.bounds.index(self.bound)].diagonal()
            if unseen := [
                name for name, share in zip(self.names, own_wins, strict=True) if share < 0.5
            ]:
                verdict.append(
                    "A candidate that loses most data sets simulated from itself is not refuted "
                    f"by losing here: {listing(unseen)}."
                )
        if not self.table["converged"].all() or self.not_converged:
            verdict.append(
                f"{counted((~self.table['converged']).sum() + self.not_converged, 'fit')} did "
                "not converge."
            )
        verdict.append(
            "The best of these need not fit. Next, bootstrap the winner, and raise its binding "
            "caps with relax."
        )
        verdict += reading_notes(winner.responses.notes, winner.responses.dropped)
        verdict += [line for each in self.grid[0] for line in each.structure.describe().verdict]
        tables = {"Ranking": ranking, "Fits": self.table.drop(columns="converged")}
        if self.shares is not None:
            tables[f"Share of {self.replicates} simulated data sets won"] = self.wins
        facts = {
            "candidates": len(self.names),
            "students": winner.facts()["students"],
            "best": str(self.best),
        }
        return Summary(
            "Comparison of knowledge structures",
            facts,
            verdict,
            tables,
        )

    def to_dict(self) -> dict[str, Any]:
        found = {
            name: getattr(self, name)
            for name in ("best", "rule", "bound", "refuted", "bounds_agree", "ranking", "table")
        }
        return {
            **found,
            "wins": None if self.shares is None else self.wins,
            "verdict": self.describe().verdict,
        }

    def _figures(self) -> dict[str, "Figure"]:
        return {
            "Fit as the bound falls": self.plot_bounds(),
            "The winner's rates under the highest bound": self.fit().plot_rates(),
        }

    def _settings(self) -> Mapping[str, str]:
        shared = {
            name: value
            for name, value in self.fit()._settings().items()
            if name not in ("max_slip", "max_guess")
        }
        return {
            **shared,
            "bounds": repr(self.bounds),
            "criterion": self.criterion,
            "bootstrap": str(self.replicates),
        }


def compare(
    responses: Any,
    candidates: Mapping[Any, Any],
    *,
    bounds: Iterable[float] = BOUNDS,
    criterion: str = "bic",
    bootstrap: int = 0,
    monotone: bool = True,
    priors: PerRate = None,
    fixed: PerRate = None,
    ties: PerRate = None,
    starts: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Fit each named structure with all free rates capped at each of `bounds`, and rank them.

    Args:
        criterion: `bic`, `aic`, `g2` or `x2`. The lowest is best, under the lowest bound that
            the data do not refute. If they refute all, the fits without a bound decide.
        bootstrap: Also simulate this many data sets from each fit, and count who wins them.

    The other options are those of `fit`.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "candidates must map a name to each structure, such as {'theory A': a, 'theory B': b}"
        )
    caps = bounds_of("bounds", bounds)
    limits.one_of("criterion", criterion, CRITERIA)
    replicates = (
        0
        if bootstrap == 0
        else parallel.replicates_of(bootstrap, STATISTICS * len(candidates), "bootstrap")
    )
    table, structures = responses, []
    for name, given in candidates.items():
        try:
            if not structures:
                table = responses_to(read_structure(given).items, responses, ResponseOptions())
            responses, structure = match(table, given)
            structures.append(structure)
        except InputError as error:
            raise InputError(f"candidate {name!r}: ", *error.args) from None
    # Simulated students of one candidate are fitted by the others, so all need one order of items.
    responses, items = match(table, structures[0])[0], structures[0].items
    if any(len(each.items) != len(items) for each in structures):
        raise InputError("the candidates must all have the same items")
    structures = [
        each.project(items) if each.named and structures[0].named else each for each in structures
    ]
    is_fixed = make_rules(RATES, items, "item", monotone=monotone, fixed=fixed, ties=ties).fixed

    def capped(cap: float) -> dict[str, Any]:
        return {
            f"max_{rate}": dict(zip(items, np.where(exempt, 1, cap), strict=True))
            if exempt.any()
            else cap
            for rate, exempt in zip(RATES, is_fixed, strict=True)
        }

    options: dict[str, Any] = {
        "monotone": monotone,
        "priors": priors,
        "fixed": fixed,
        "ties": ties,
        "starts": starts,
        "seed": seed,
    }
    options["threads"] = parallel.threads_per_task(threads, executor)
    tasks = [
        partial(fit, responses, structure, **capped(cap), **options)
        for cap in sorted({1.0, *caps}, reverse=True)
        for structure in structures
    ]
    fits = parallel.gather(tasks, executor)
    grid = [
        tuple(fits[first : first + len(structures)])
        for first in range(0, len(fits), len(structures))
    ]
    refuted = _refuted(caps, grid[-len(caps) :], grid[0])
    caps = (1.0, *caps) if refuted == caps else caps
    comparison = Comparison(tuple(candidates), caps, criterion, tuple(grid[-len(caps) :]), refuted)
    return (
        _with_bootstrap(comparison, replicates, seed, threads, executor, progress)
        if replicates
        else comparison
    )


def _refuted(
    caps: tuple[float, ...], grid: list[tuple[Fit, ...]], uncapped: tuple[Fit, ...]
) -> tuple[float, ...]:
    """The first cap under which even the best candidate is far worse, and all below it.

    This goes by BIC, as a large candidate could otherwise keep any cap alive by absorbing noise.
    """
    free = min(each.bic for each in uncapped)
    for place, fits in enumerate(grid):
        best = min(fits, key=lambda each: each.bic)
        if is_refuted(best, best.bic - free):
            return caps[place:]
    return ()


def bounds_of(name: str, bounds: Any) -> tuple[float, ...]:
    listed = list(bounds) if isinstance(bounds, Iterable) else [bounds]
    if not listed:
        raise InputError(f"{name} must hold at least one number")
    return tuple(sorted({limits.number(name, bound, 1e-6) for bound in listed}, reverse=True))


def _with_bootstrap(
    comparison: Comparison,
    replicates: int,
    seed: int,
    threads: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> Comparison:
    size, statistic = len(comparison.names), "x2" if comparison.criterion == "x2" else "g2"
    design = Design.of(comparison.fit().responses)
    shares: list[Array] = []
    not_converged = 0
    with parallel.progress_bar(replicates * size * len(comparison.bounds), progress) as advance:
        for fits, scores in zip(comparison.grid, comparison._scores, strict=True):
            # On the same data, each criterion is G2 (or X2) plus a constant of the candidate.
            penalties = scores - [getattr(each, statistic) for each in fits]
            rivals = [replica_of(each, starts=1) for each in fits]
            for generator in fits:
                first = len(shares) * limits.MOST["replicates"]
                experiment = Experiment(
                    generator.structure.bits, generator.point[None], design, rivals
                )
                refits = refit(
                    experiment, range(first, first + replicates), seed, threads, executor, advance
                )
                totals = getattr(refits, statistic) + penalties
                won = totals <= totals.min(axis=1, keepdims=True) + TIE
                shares.append((won / won.sum(axis=1, keepdims=True)).mean(axis=0))
                not_converged += int((~refits.converged).sum())
    return replace(
        comparison,
        shares=np.reshape(shares, (-1, size, size)),
        replicates=replicates,
        not_converged=not_converged,
    )
