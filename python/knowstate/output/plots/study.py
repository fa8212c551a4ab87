"""The figures of Stefanutti and Robusto (2009)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from knowstate.base.labels import Array
from knowstate.output.plots.canvas import GREY, legend, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SYMBOLS = {"g2": "G²", "x2": "X²"}


def _along_noise(panel: Any, rows: pd.DataFrame, column: str, size: float = 6) -> Any:
    rows = rows.sort_values("true_bound")
    panel.set_xticks(rows["true_bound"])
    panel.set_xlabel("true bound on the rates")
    return panel.plot(rows["true_bound"], rows[column], ms=size, mfc="none")[0]


def plot_p0(table: pd.DataFrame) -> "Figure":
    figure, axes = panels(1, 2, (8, 3.8), sharey=True)
    for panel, (statistic, symbol) in zip(axes, SYMBOLS.items(), strict=True):
        by_bound = table[table["statistic"] == statistic].groupby("fit_bound")
        lines = {
            f"fitted under {bound:g}": _along_noise(panel, rows, "p0") for bound, rows in by_bound
        }
        panel.set(title=f"ranked by {symbol}", ylim=(-0.03, 1.05))
    axes[0].set_ylabel("p0")
    legend(figure, lines.values(), lines)
    return figure


def plot_statistics(table: pd.DataFrame, names: Sequence[str], statistic: str) -> "Figure":
    by_bound = table[table["statistic"] == statistic].groupby("fit_bound", sort=False)
    rows = -(-len(by_bound) // 2)
    figure, axes = panels(rows, min(2, len(by_bound)), (8, 0.5 + 2.8 * rows))
    for panel, (bound, own) in zip(axes, by_bound, strict=False):
        lines = [_along_noise(panel, own, f"mean_{name}") for name in names]
        panel.set(
            title=f"fitted under {bound:g}",
            ylabel=f"mean {SYMBOLS[statistic]}",
            yscale="log" if statistic == "x2" else "linear",
        )
    for unused in axes[len(by_bound) :]:
        unused.remove()
    legend(figure, lines, names)
    return figure


def plot_recovery(
    truth: Array, items: int, estimates: Mapping[str, Array], true_bound: float, fit_bound: float
) -> "Figure":
    """`truth` and each estimate hold every slip, every guess, and the states' probabilities."""
    figure, axes = panels(2, 2, (7.5, 7))
    slips, guesses = slice(items), slice(items, 2 * items)
    for (name, estimate), rates, states in zip(
        estimates.items(), axes[::2], axes[1::2], strict=True
    ):
        dots = [
            rates.plot(truth[part], estimate[part], ls="", ms=5, mfc="none")[0]
            for part in (slips, guesses)
        ]
        if fit_bound < 1:
            rates.axhline(fit_bound, color=GREY, ls=":", lw=1)
        states.plot(truth[2 * items :], estimate[2 * items :], ".", color=GREY, ms=4)
        for panel, what in ((rates, "rates"), (states, "state probabilities")):
            panel.axline((0, 0), slope=1, color=GREY, lw=1)
            panel.set(title=f"{name}: {what}", xlabel="true", ylabel="mean estimate")
            panel.locator_params(nbins=5)
    figure.suptitle(f"True rates up to {true_bound:g}, fitted under {fit_bound:g}")
    legend(figure, dots, ["slip", "guess"])
    return figure
