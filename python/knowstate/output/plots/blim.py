"""Figures of fitted structures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.base.labels import Array, positions
from knowstate.output.plots.canvas import BLUE, GREY, RED, legend, literals, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TICKS = 60
#: A map of residuals keeps to the items with the worst pairs.
MOST_MAPPED = 40


def _name_ticks(axis: Any, labels: Sequence[Any], **style: Any) -> None:
    places = range(0, len(labels), -(-len(labels) // MOST_TICKS))
    axis.set_ticks(places, literals(labels, 24)[:: places.step], **style)


def plot_rates(
    items: pd.DataFrame, caps: Array | None = None, unidentified: Array | None = None
) -> "Figure":
    figure, axes = panels(
        1, 2, (8, 2 + 0.2 * min(len(items), MOST_TICKS)), sharey=True, sharex=True
    )
    rows, keys = np.arange(len(items)), {}
    for number, (panel, rate) in enumerate(zip(axes, ("slip", "guess"), strict=True)):
        is_open = np.zeros(len(items), bool) if unidentified is None else unidentified[number]
        if f"{rate}_low" in items:
            keys["interval"] = panel.hlines(
                rows, items[f"{rate}_low"], items[f"{rate}_high"], color=BLUE, alpha=0.5, lw=2
            )
        if caps is not None and (capped := caps[number] < 1).any():
            [keys["cap"]] = panel.plot(
                caps[number][capped], rows[capped], "|", color=RED, ms=14, mew=1.5
            )
        [keys["estimate"]] = panel.plot(
            items[rate][~is_open], rows[~is_open], "o", color=BLUE, ms=5, clip_on=False
        )
        if is_open.any():
            [keys["unidentified"]] = panel.plot(
                items[rate][is_open], rows[is_open], "o", color=GREY, mfc="white", clip_on=False
            )
        panel.axvline(0.5, color=GREY, ls=":", lw=1)
        panel.grid(axis="y", alpha=0.2)
        panel.set_xlabel(rate)
    axes[0].set(xlim=(0, max(0.55, axes[0].get_xlim()[1])), ylim=(len(items) - 0.5, -0.5))
    _name_ticks(axes[0].yaxis, items.index.tolist())
    legend(figure, keys.values(), keys)
    return figure


def plot_shares(groups: Mapping[str, pd.DataFrame]) -> "Figure":
    labels = next(iter(groups.values())).index.tolist()
    figure, [panel] = panels(
        1, 1, (7, 1.4 + (0.15 + 0.12 * min(len(groups), 8)) * min(len(labels), MOST_TICKS))
    )
    dots = []
    for number, shares in enumerate(groups.values()):
        rows = np.arange(len(labels)) + 0.6 * ((number + 0.5) / len(groups) - 0.5)
        dots += panel.plot(shares["share"], rows, ls="", ms=5, clip_on=False)
        panel.hlines(
            rows, shares["low"], shares["high"], color=dots[-1].get_color(), alpha=0.5, lw=2
        )
    panel.set(
        xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5), xlabel="share of students, with 95% interval"
    )
    _name_ticks(panel.yaxis, labels)
    legend(figure, dots, groups)
    return figure


def plot_residuals(pairs: pd.DataFrame, items: Sequence[Any]) -> "Figure":
    sides = [pairs.index.get_level_values(level) for level in (0, 1)]
    worst = pd.unique(
        np.column_stack([positions(side[: 100 * MOST_MAPPED], items) for side in sides]).ravel()
    )
    shown = (
        items if len(items) <= MOST_MAPPED else [items[at] for at in np.sort(worst[:MOST_MAPPED])]
    )
    first, second = (
        positions(level, shown)[codes]
        for level, codes in zip(pairs.index.levels, pairs.index.codes, strict=True)
    )
    grid, is_shown = np.full((len(shown), len(shown)), np.nan), (first >= 0) & (second >= 0)
    grid[second[is_shown], first[is_shown]] = pairs["residual"][is_shown]
    figure, [panel] = panels(1, 1, (8, 7) if len(shown) > 25 else (6.5, 5.5))
    if len(shown) < len(items):
        panel.set_title(
            f"The {len(shown)} items with the worst pairs, of {len(items):,}", fontsize=10
        )
    image = panel.imshow(grid, cmap="RdBu_r", vmin=-3, vmax=3, interpolation="nearest")
    figure.colorbar(image, extend="both", shrink=0.7, label="covariance beyond the model, in SDs")
    _name_ticks(panel.xaxis, shown, rotation=90, fontsize=8)
    _name_ticks(panel.yaxis, shown, fontsize=8)
    return figure


def plot_distribution(draws: Array, observed: float, p_value: float) -> "Figure":
    figure, [panel] = panels(1, 1, (6, 3))
    panel.hist(draws, 40, color=BLUE, alpha=0.6)
    line = panel.axvline(observed, color=RED)
    title = "cannot be tested" if np.isnan(p_value) else f"p = {p_value:.2g}"
    panel.set(xlabel="misfit, in SDs", ylabel="replicates", title=title)
    legend(figure, [line], ["the data"])
    return figure


def plot_bounds(table: pd.DataFrame, names: Sequence[Any], criterion: str) -> "Figure":
    figure, axes = panels(1, 2, (8, 3.6))
    table = table.assign(
        behind=table[criterion] - table.groupby("bound")[criterion].transform("min")
    )
    titles = {"g2": "G²", "behind": f"{criterion.upper()} behind the best"}
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        own = [table[[each == name for each in table["candidate"]]] for name in names]
        lines = [
            panel.plot([f"{bound:g}" for bound in rows["bound"]], rows[column])[0] for rows in own
        ]
        panel.set(xlabel="bound on slip and guess", ylabel=title)
    legend(figure, lines, names)
    return figure


def plot_mastery(mastery: pd.DataFrame) -> "Figure":
    values = mastery.to_numpy()
    items = np.argsort(-values.mean(axis=0), kind="stable")
    figure, [panel] = panels(1, 1, (8, 5))
    image = panel.imshow(
        values[np.argsort(-values.mean(axis=1))][:, items],
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
    )
    figure.colorbar(image, label="probability of mastery")
    _name_ticks(panel.xaxis, mastery.columns[items].tolist(), rotation=90)
    panel.set_ylabel("students, strongest first")
    return figure
