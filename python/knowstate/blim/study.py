"""The simulation study of Stefanutti and Robusto (2009): can the true structure be recovered?"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.base import limits
from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, counted
from knowstate.base.labels import Array
from knowstate.blim.candidate import Layout
from knowstate.blim.fitting import procedure_for
from knowstate.blim.model import Model
from knowstate.blim.replicates import STATISTICS, Design, Experiment, Refits, refit
from knowstate.data.structures import building
from knowstate.data.structures.structure import Structure
from knowstate.estimation import parallel
from knowstate.options.blim import FitOptions, StudyOptions
from knowstate.options.declare import takes
from knowstate.output.plots import study as plots
from knowstate.output.results import Result, immutable, table
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Rival structures differ by tens in G2, so nothing is gained by searching further than this.
STUDY_TOLERANCE = 1e-4


@immutable
class Study(Result):
    """What `knowstate.blim.recovery_study` finds."""

    #: The true model at each of `true_bounds`.
    generators: tuple[Model, ...]
    #: The first is the true structure, or else the nearest to it.
    names: tuple[str, ...]
    structures: tuple[Structure, ...]
    true_bounds: tuple[float, ...]
    fit_bounds: tuple[float, ...]
    #: True bounds x data sets x fit bounds x candidates, without the points.
    refits: Refits
    #: True bounds x fit bounds x candidates x parameters: the mean over the data sets.
    estimates: Array

    @property
    def not_converged(self) -> int:
        return int((~self.refits.converged).sum())

    @table
    def candidates(self) -> pd.DataFrame:
        """Each candidate's size, and its discrepancy from the true structure."""
        rows = [
            (len(each), *each.discrepancy(self.generators[0].structure)) for each in self.structures
        ]
        return pd.DataFrame(
            rows, pd.Index(self.names, name="candidate"), ["states", "discrepancy", "sd"]
        )

    @table
    def table(self) -> pd.DataFrame:
        """`p0`, the share of data sets that the first candidate wins, and mean statistics."""
        statistics = np.moveaxis(np.stack([self.refits.g2, self.refits.x2], -1), (1, 3), (3, 4))
        levels = [self.true_bounds, self.fit_bounds, ["g2", "x2"]]
        rows = pd.MultiIndex.from_product(levels, names=["true_bound", "fit_bound", "statistic"])
        frame = pd.DataFrame(
            statistics.mean(axis=3).reshape(len(rows), -1),
            rows,
            [f"mean_{name}" for name in self.names],
        )
        frame.insert(
            0, "p0", (statistics[..., 0] < statistics[..., 1:].min(axis=-1)).mean(axis=-1).ravel()
        )
        return frame.reset_index()

    def plot_p0(self) -> "Figure":
        """The paper's Figure 1, for G2 and for X2."""
        return plots.plot_p0(self.table)

    def plot_statistics(self, statistic: str = "x2") -> "Figure":
        """The paper's Figure 2: each candidate's mean `g2` or `x2`."""
        return plots.plot_statistics(
            self.table, self.names, limits.one_of("statistic", statistic, ("g2", "x2"))
        )

    def plot_recovery(self, true_bound: float, fit_bound: float) -> "Figure":
        """The paper's Figures 3 to 6: true parameters against their mean estimates."""
        if true_bound not in self.true_bounds or fit_bound not in self.fit_bounds:
            raise InputError(
                f"the study has the true bounds {self.true_bounds} and the fit bounds "
                f"{self.fit_bounds}"
            )
        noise = self.true_bounds.index(true_bound)
        estimates = self.estimates[noise, self.fit_bounds.index(fit_bound)]
        truth, shown = self.generators[noise], dict(zip(self.names[:2], estimates, strict=False))
        return plots.plot_recovery(
            truth.point, len(truth.structure.items), shown, true_bound, fit_bound
        )

    def figures(self) -> dict[str, "Figure"]:
        """Those of the paper's six figures that this study has the bounds for."""
        figures = {"figure1": self.plot_p0(), "figure2": self.plot_statistics()}
        for number, (true, fitted) in enumerate([(1, 1), (0.5, 1), (0.5, 0.25), (0.1, 0.25)], 3):
            if true in self.true_bounds and fitted in self.fit_bounds:
                figures[f"figure{number}"] = self.plot_recovery(true, fitted)
        return figures

    def describe(self) -> Summary:
        facts = {
            "data sets per noise level": self.refits.g2.shape[1],
            "fits": self.refits.g2.size,
        }
        verdict = [
            f"p0 is the share of data sets in which {self.names[0]!r} has the lowest statistic."
        ]
        if self.not_converged:
            verdict.append(f"{counted(self.not_converged, 'fit')} did not converge.")
        return Summary(
            "Recovery study", facts, verdict, {"Candidates": self.candidates, "Results": self.table}
        )

    def to_dict(self) -> dict[str, Any]:
        return self._fields("table candidates not_converged")


def _at_distance(truth: Structure, distance: float, random: np.random.Generator) -> Structure:
    """Flips ever more items, evenly over the states, until the discrepancy is reached."""
    members = truth.bits.unpack()
    turns = random.random(members.shape).argsort(axis=1) + random.random((len(members), 1))
    turns[:2] = np.inf  # The empty and the full state stay.
    low, high = 0.0, len(truth.items) / 2
    for _ in range(20):
        middle = (low + high) / 2
        flipped = Structure.of(
            building.from_members(truth.items, members ^ (turns < middle), named=False)
        )
        reached = flipped.discrepancy(truth).mean
        low, high = (middle, high) if reached < distance else (low, middle)
    if abs(reached - distance) > 0.1:
        raise InputError(
            f"no structure of this size lies at distance {distance:g}; the nearest found is "
            f"{reached:.2f}"
        )
    return flipped


@takes(StudyOptions)
def recovery_study(options: StudyOptions) -> Study:
    """Simulate from a random structure, and see how often it beats other random structures.

    The defaults are the paper's design. Rates are drawn once per noise level, uniformly below each
    of `true_bounds`, and every candidate is fitted under each of `fit_bounds`.

    With `distances`, the true structure is not a candidate. The candidates lie at these
    discrepancies from it, and `p0` is how often the nearest wins.
    """
    noise, caps, items = tuple(options.true_bounds), tuple(options.fit_bounds), options.items
    random = np.random.default_rng(options.seed)
    truth, structures = _draw_structures(options, random)
    weights = random.uniform(size=len(truth))
    generators = tuple(
        Model(
            truth,
            slip=random.uniform(0, most, items),
            guess=random.uniform(0, most, items),
            probability=weights / weights.sum(),
        )
        for most in noise
    )
    candidates = [
        procedure_for(
            each, FitOptions.of(options, max_slip=cap, max_guess=cap, tolerance=STUDY_TOLERANCE)
        ).candidate(each)
        for cap in caps
        for each in structures.values()
    ]
    kept = 2 * items + len(truth)
    data_sets = parallel.replicates_of(
        options.data_sets, len(candidates) * (STATISTICS + kept), "data_sets"
    )
    design = Design(
        BitSets.pack(np.ones((1, items), bool)), np.array([options.students], float), np.ones(1)
    )
    shape, results, estimates = (len(caps), len(structures)), [], []
    with parallel.progress_bar(data_sets * len(noise), options.progress) as advance:
        for level, generator in enumerate(generators):
            first = level * limits.MOST["replicates"]
            experiment = Experiment(
                Layout.of(truth), generator.point[None], [design], candidates, with_points=True
            )
            *statistics, points = refit(
                experiment, range(first, first + data_sets), options, advance
            )
            results.append([values.reshape(data_sets, *shape) for values in statistics])
            estimates.append(points.mean(axis=0).reshape(*shape, kept))
    refits = Refits._make([*map(np.array, zip(*results, strict=True)), np.empty(0)])
    return Study(
        generators,
        tuple(structures),
        tuple(structures.values()),
        noise,
        caps,
        refits,
        np.array(estimates),
    )


def _draw_structures(
    options: StudyOptions, random: np.random.Generator
) -> tuple[Structure, dict[str, Structure]]:
    """The true structure, and the candidates."""
    truth, *wrong = (
        Structure.random(options.items, options.states, seed=int(random.integers(2**63)))
        for _ in range(1 + options.wrong_structures)
    )
    if options.distances is None:
        return truth, {"true": truth} | {
            f"wrong_{number}": each for number, each in enumerate(wrong, 1)
        }
    wanted = sorted(
        {limits.number("a distance", each, 0, options.items) for each in options.distances}
    )
    if len(wanted) < 2:
        raise InputError("distances must hold at least two different numbers")
    return truth, {f"distance_{each:g}": _at_distance(truth, each, random) for each in wanted}
