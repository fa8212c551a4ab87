"""Hasse diagrams."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from knowstate.base.bitsets import BitSets
from knowstate.base.errors import InputError, require
from knowstate.base.labels import Array, texts
from knowstate.output.plots.canvas import GREY, literal, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_NODES = 500
#: Inches per character, and per line, of a node's label.
CHARACTER, LINE = 0.072, 0.14


def _covers(below: Array) -> Array:
    """From a strict order, the pairs with nothing between them."""
    return below & (below.astype(np.float32) @ below.astype(np.float32) == 0)


def _arrange(covers: Array, levels: Array) -> Array:
    """Each node's place in its level. Moving nodes towards their neighbours untangles the edges."""
    places, links = np.zeros(len(levels)), (covers | covers.T).astype(float)
    layers = [np.flatnonzero(levels == level) for level in np.unique(levels)]
    for nodes in layers:
        places[nodes] = np.arange(len(nodes)) - (len(nodes) - 1) / 2
    for nodes in (layers + layers[::-1]) * 5:
        pull = (links[nodes] @ places + 0.01 * places[nodes]) / (links[nodes].sum(axis=1) + 0.01)
        places[nodes[pull.argsort(kind="stable")]] = np.sort(places[nodes])
    # An edge that skips a level must not hide behind the nodes that it passes.
    skips = (covers & (levels - levels[:, None] > 1)).any()
    return places + skips * 0.22 * np.sin(2.1 * levels)


def _draw(below: Array, labels: list[str], fills: Any) -> "Figure":
    covers, levels = _covers(below), np.zeros(len(below), int)
    for node in below.sum(axis=0).argsort():
        levels[node] = levels[below[:, node]].max(initial=-1) + 1
    places = _arrange(covers, levels)
    lines = [label.split("\n") for label in labels]
    width = (np.ptp(places) + 1.2) * (
        CHARACTER * max(len(line) for label in lines for line in label) + 0.3
    )
    height = (np.ptp(levels) + 1) * (LINE * max(map(len, lines)) + 0.35)
    figure, [panel] = panels(1, 1, (max(width, 2.5) + 1, max(height, 2.5)))
    points = np.column_stack([places, levels])
    edges = list(points[np.argwhere(covers)])
    panel.add_collection(
        require("matplotlib.collections", "plot").LineCollection(edges, colors=GREY, linewidths=0.7)
    )
    for point, label, fill in zip(points, labels, fills, strict=True):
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
    panel.set(
        xlim=(places.min() - 0.6, places.max() + 0.6), ylim=(levels.min() - 0.5, levels.max() + 0.5)
    )
    panel.set_axis_off()
    return figure


def _require_few(count: int, what: str) -> None:
    if count > MOST_NODES:
        raise InputError(
            f"a diagram of {count:,} {what} cannot be read; the limit is {MOST_NODES}. Project "
            "onto fewer items first"
        )


def _wrapped(names: Iterable[object], width: int) -> str:
    return textwrap.fill(
        " ".join(literal(name, 14).replace(" ", "\xa0") for name in names),
        width,
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=6,
    )


def plot_states(
    states: BitSets, names: Sequence[object], probability: Iterable[float] | None
) -> "Figure":
    _require_few(len(states.words), "states")
    members, items = states.unpack(), np.array(texts(names), object)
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
            "Each state, by its row number, holds\nthe items named at it or below it", fontsize=9
        )
    if probability is not None:
        figure.colorbar(
            shades,
            ax=figure.axes[0],
            shrink=min(1, 2.5 / figure.get_figheight()),
            label="probability",
        )
    return figure


def plot_prerequisites(before: Array, names: Sequence[object]) -> "Figure":
    _require_few(len(names), "items")
    leaders, groups = np.unique((before & before.T).argmax(axis=0), return_inverse=True)
    below = (before & ~before.T)[np.ix_(leaders, leaders)]
    items = np.array(texts(names), object)
    labels = [_wrapped(items[groups == group], 14) for group in range(len(leaders))]
    figure = _draw(below, labels, [(0.93, 0.96, 1.0)] * len(labels))
    figure.suptitle("An item needs those below it", fontsize=9)
    return figure
