"""What all figures share. Matplotlib is imported only once one is drawn."""

import io
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from knowstate.base.errors import require
from knowstate.base.labels import text_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#777777"
MARKERS = "osD^vP*X"


def _png(figure: "Figure") -> bytes:
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()


def panels(
    rows: int, columns: int, size: tuple[float, float], **sharing: Any
) -> tuple["Figure", list[Any]]:
    figure = require("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
    figure._repr_png_ = partial(_png, figure)  # So a notebook shows it without pyplot.
    axes = figure.subplots(rows, columns, squeeze=False, **sharing).ravel().tolist()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS, marker=list(MARKERS))
    return figure, axes


def literal(label: object, longest: int = 32) -> str:
    """A user's label, shortened, and safe from being read as mathematics."""
    text = "".join(sign if sign.isprintable() else " " for sign in text_of(label))
    return (
        text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    ).replace("$", r"\$")


def legend(figure: "Figure", handles: Iterable[Any], labels: Iterable[object]) -> None:
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    texts = [f" {literal(label)}" for label in labels]
    figure.legend(
        list(handles), texts, loc="outside lower center", ncols=min(4, len(texts)), frameon=False
    )
