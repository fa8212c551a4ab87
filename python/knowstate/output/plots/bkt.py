"""Figures of knowledge tracing."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knowstate.output.plots.canvas import BLUE, GREY, RED, legend, literals, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_learning(curves: pd.DataFrame) -> "Figure":
    figure, axes = panels(1, 2, (8, 3.8), sharey=True)
    by_skill = curves.reset_index().groupby("skill", sort=False)
    for panel, column, title in zip(
        axes, ("p_correct", "known"), ("P(right)", "P(known)"), strict=True
    ):
        lines = {
            skill: panel.plot(rows["practice"], rows[column], markevery=(number % 5, 5), ms=4)[0]
            for number, (skill, rows) in enumerate(by_skill)
        }
        panel.set(title=title, xlabel="earlier practices", ylim=(0, 1.02))
        panel.locator_params(axis="x", integer=True)
    legend(figure, lines.values(), lines)
    return figure


def plot_performance(skills: Mapping[Any, pd.DataFrame]) -> "Figure":
    columns = min(3, len(skills))
    rows = -(-len(skills) // columns)
    figure, axes = panels(rows, columns, (8, 0.8 + 2.3 * rows), sharey=True)
    for panel, title, points in zip(axes, literals(skills, 56), skills.values(), strict=False):
        dots = panel.scatter(
            points.index,
            points["observed"],
            5 + 25 * points["answers"] / points["answers"].max(),
            BLUE,
        )
        [line] = panel.plot(points.index, points["fitted"], color=RED, marker="")
        panel.set(xlabel="earlier practices", ylim=(-0.03, 1.03))
        panel.set_title(textwrap.fill(title, 30), fontsize=9)
        panel.locator_params(axis="x", integer=True)
    for unused in axes[len(skills) :]:
        unused.remove()
    figure.supylabel("share right", fontsize=10)
    legend(figure, [dots, line], ["observed", "fitted"])
    return figure


def plot_parameters(skills: pd.DataFrame, priors: Mapping[str, tuple[float, float]]) -> "Figure":
    figure, axes = panels(1, skills.shape[1], (9, 2.8))
    edges, keys = np.linspace(0, 1, 21), {}
    grid = np.linspace(0.001, 0.999, 500)
    for panel, (rate, values) in zip(axes, skills.items(), strict=True):
        keys["skills"] = panel.hist(values, edges, color=BLUE, alpha=0.6)[2][0]
        if rate in priors:
            yes, no = priors[rate]
            logs = yes * np.log(grid) + no * np.log1p(-grid)
            density = np.exp(logs - logs.max())
            [keys["prior"]] = panel.plot(
                grid, density / density.mean() * len(values) * edges[1], color=RED, marker=""
            )
        panel.set(xlabel=rate, xlim=(0, 1))
        panel.locator_params(axis="y", integer=True)
    axes[0].set_ylabel("skills")
    legend(figure, keys.values(), keys)
    return figure


def plot_calibration(ranges: pd.DataFrame) -> "Figure":
    figure, [panel] = panels(1, 1, (4.2, 4))
    panel.axline((0, 0), slope=1, color=GREY, lw=1)
    panel.scatter(
        ranges["predicted"],
        ranges["observed"],
        10 + 150 * ranges["answers"] / ranges["answers"].max(),
        BLUE,
        clip_on=False,
    )
    panel.set(
        xlabel="predicted P(right); area shows answers",
        ylabel="share right",
        xlim=(0, 1),
        ylim=(0, 1),
    )
    return figure


def plot_family(members: pd.DataFrame, own_guess: float, margin: float) -> "Figure":
    has_data = "log_likelihood" in members
    figure, axes = panels(1, 1 + has_data, (4 + 4 * has_data, 3.4), sharex=True)
    axes[-1].plot(
        members["guess"], members["practice_to_mastery"].replace(np.inf, np.nan), marker=""
    )
    axes[-1].set_ylabel("practice to mastery")
    keys = {}
    if has_data:
        behind = members["log_likelihood"] - members["log_likelihood"].max()
        axes[0].plot(members["guess"], behind, marker="")
        axes[0].set(ylabel="log-likelihood below the best", ylim=(-10 * margin, margin / 2))
    for panel in axes:
        keys["the skill's own rates"] = panel.axvline(own_guess, color=RED, lw=1)
        panel.set_xlabel("guess")
        if has_data:
            open_guesses = members["guess"][members["plausible"]]
            keys["not rejected"] = panel.axvspan(
                open_guesses.min(), open_guesses.max(), color=GREY, alpha=0.2
            )
    legend(figure, keys.values(), keys)
    return figure
