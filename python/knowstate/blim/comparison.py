"""The outcome of fitting several structures along a falling cap."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.base.errors import InputError, counted, listing
from knowstate.base.labels import Array
from knowstate.blim.model import Fit
from knowstate.blim.relaxation import Relaxation, relax
from knowstate.blim.verdict import facts
from knowstate.options.blim import RelaxOptions
from knowstate.options.declare import takes
from knowstate.output.plots import blim as plots
from knowstate.output.results import Reportable, immutable, table
from knowstate.output.summary import Summary, reading_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CRITERIA = {
    "bic": "BIC, which charges ln(students) for each identified parameter",
    "aic": "AIC, which charges 2 for each identified parameter",
    "g2": "G2, which charges nothing for parameters and so favours larger structures",
    "x2": "X2, which charges nothing for parameters and so favours larger structures",
}
#: A lead of less than this is no clear win.
CLOSE = 2.0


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

    def fit(self, name: object = None, bound: float | None = None) -> Fit:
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

    @takes(RelaxOptions)
    def relax(self, options: RelaxOptions) -> Relaxation[Fit]:
        """Raise the winner's caps, from the deciding bound, until they do not bind."""
        return relax(self.fit(bound=self.bound), options)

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
        return plots.plot_bounds(self.table, self.names, self.criterion)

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
        verdict += [line for each in self.grid[0] for line in reading_notes(each.structure.notes)]
        tables = {"Ranking": ranking, "Fits": self.table.drop(columns="converged")}
        if self.shares is not None:
            tables[f"Share of {self.replicates} simulated data sets won"] = self.wins
        shown = {
            "candidates": len(self.names),
            "students": facts(winner)["students"],
            "best": str(self.best),
        }
        return Summary("Comparison of knowledge structures", shown, verdict, tables)

    def to_dict(self) -> dict[str, Any]:
        found = self._fields("best rule bound refuted bounds_agree ranking table")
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
