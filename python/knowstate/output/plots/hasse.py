"""Hasse diagrams."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, require
from knowstate.base.labels import Array
from knowstate.output.plots.canvas import GREY, literals, panels, width_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_NODES = 500
#: Inches per character, and per line, of a node's label.
CHARACTER, LINE = 0.072, 0.14


def _covers(below: Array) -> Array:
    """From a strict order, the pairs with nothing between them."""
    return below & (below.astype(np.float32) @ below.astype(np.float32) == 0)


def _routes(covers: Array, levels: Array) -> tuple[list[list[int]], Array]:
    """Each edge's stops, one per level; and all stops' levels. Those past the nodes are bends.

    Edges from one node share their bends, which keeps a large diagram narrow.
    """
    bends: dict[tuple[int, int], int] = {}
    routes = []
    for low, high in np.argwhere(covers).tolist():
        passed = range(levels[low] + 1, levels[high])
        routes.append(
            [
                low,
                *(bends.setdefault((low, level), len(levels) + len(bends)) for level in passed),
                high,
            ]
        )
    return routes, np.array([*levels, *(level for _, level in bends)])


def _arrange(routes: list[list[int]], levels: Array, widths: Array) -> Array:
    """Each stop's place in its level. Moving stops towards their neighbours untangles the edges."""
    links = np.array([pair for route in routes for pair in pairwise(route)], int).reshape(-1, 2)
    ends, others = np.vstack([links, links[:, ::-1]]).T
    places, degrees = np.zeros(len(levels)), np.bincount(ends, minlength=len(levels))
    layers = [np.flatnonzero(levels == level) for level in np.unique(levels)]
    for stops in (layers + layers[::-1]) * 5:
        pull = (np.bincount(ends, places[others], len(levels)) + 0.01 * places) / (degrees + 0.01)
        stops = stops[pull[stops].argsort(kind="stable")]
        places[stops] = widths[stops].cumsum() - widths[stops] / 2 - widths[stops].sum() / 2
    return places


def _draw(below: Array, labels: list[str], fills: Any, shares: Array | None = None) -> "Figure":
    """Places are in inches. An edge crosses each level upright, in a lane that no node is in."""
    covers, levels = _covers(below), np.zeros(len(below), int)
    for node in below.sum(axis=0).argsort():
        levels[node] = levels[below[:, node]].max(initial=-1) + 1
    lines = [label.split("\n") for label in labels]
    routes, levels = _routes(covers, levels)
    widths = np.full(len(levels), 0.12)
    widths[: len(lines)] = [CHARACTER * max(map(width_of, label)) + 0.3 for label in lines]
    places = _arrange(routes, levels, widths)
    band, gap = LINE * max(map(len, lines)) + 0.1, 0.45
    points = np.column_stack([places, levels * (band + gap)])
    reach = max((np.abs(places) + widths / 2).max(), 1.25)
    bottom, top = -band, max(points[:, 1].max() + band, 2)
    figure, [panel] = panels(1, 1, (2 * reach + 1.2, top - bottom + 0.6))
    edges = [
        (points[route, None] + [[0, -band / 2], [0, 0], [0, band / 2]]).reshape(-1, 2)[1:-1]
        for route in routes
    ]
    panel.add_collection(
        require("matplotlib.collections", "plot").LineCollection(edges, colors=GREY, linewidths=0.7)
    )
    if shares is not None:
        for route, edge in zip(routes, edges, strict=True):
            share, box = f"{shares[route[0], route[-1]]:.0%}", {"color": "white", "pad": 0.5}
            panel.text(
                *edge[-3:-1].mean(axis=0), share, ha="center", va="center", fontsize=7, bbox=box
            )
    for point, label, fill in zip(points, labels, fills, strict=False):
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.7}
        panel.text(
            *point,
            label,
            ha="center",
            va="center",
            fontsize=8,
            bbox=box,
            color="white" if sum(fill[:3]) < 1.5 else "black",
        )
    panel.set(xlim=(-reach, reach), ylim=(bottom, top))
    panel.set_axis_off()
    return figure


def _require_few(count: int, what: str) -> None:
    if count > MOST_NODES:
        raise InputError(
            f"a diagram of {count:,} {what} cannot be read; the limit is {MOST_NODES}. Project "
            "onto fewer items first"
        )


def _wrapped(names: Iterable[str], width: int) -> str:
    return textwrap.fill(
        " ".join(name.replace(" ", "\xa0") for name in names),
        width,
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=6,
    )


def plot_states(
    states: BitSets, names: Sequence[object], probability: Iterable[float] | None, noun: str
) -> "Figure":
    _require_few(len(states.words), "states")
    members, items = states.unpack(), np.array(literals(names, 18), object)
    sizes = members.sum(axis=1)
    below = (members.astype(np.float32) @ members.T == sizes[:, None]) & (sizes[:, None] < sizes)
    if is_long := max(len(" ".join(items[held])) for held in members) > 24:
        new = members & (below.T.astype(np.float32) @ members == 0)
        labels = [f"{state}\n{_wrapped(items[held], 11)}".strip() for state, held in enumerate(new)]
    else:
        labels = [_wrapped(items[held], 11) or "∅" for held in members]
    weights = np.zeros(len(sizes)) if probability is None else np.array(list(probability), float)
    if weights.shape != sizes.shape:
        raise InputError(f"probability must have one number for each of the {len(sizes)} states")
    shades = require("matplotlib.cm", "plot").ScalarMappable(cmap="Blues")
    shades.set_clim(0, weights.max() or 1)
    figure = _draw(below, labels, shades.to_rgba(weights))
    if is_long:
        figure.suptitle(
            f"Each state, by its row number, holds\nthe {noun} named at it or below it", fontsize=9
        )
    if probability is not None:
        figure.colorbar(
            shades,
            ax=figure.axes[0],
            shrink=min(1, 2.5 / figure.get_figheight()),
            label="probability",
        )
    return figure


def plot_prerequisites(
    before: Array, names: Sequence[object], shares: Array | None = None
) -> "Figure":
    """`shares`, shaped like `before`, are written on the edges; between groups, their least."""
    _require_few(len(names), "items")
    leaders, groups = np.unique((before & before.T).argmax(axis=0), return_inverse=True)
    below = (before & ~before.T)[np.ix_(leaders, leaders)]
    items = np.array(literals(names, 24), object)
    labels = [_wrapped(items[groups == group], 14) for group in range(len(leaders))]
    least = None
    if shares is not None:
        least = np.ones(below.shape)
        np.minimum.at(least, np.ix_(groups, groups), shares)
    figure = _draw(below, labels, [(0.93, 0.96, 1.0)] * len(labels), least)
    figure.suptitle("An item needs those below it", fontsize=9)
    return figure
