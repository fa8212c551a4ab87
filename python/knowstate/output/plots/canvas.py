"""What all figures share. Matplotlib is imported only once one is drawn."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from knowstate.base.errors import require
from knowstate.base.labels import texts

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


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def literals(labels: Iterable[object], longest: int = 32) -> list[str]:
    """Users' labels: shortened but still distinct, and safe from being read as mathematics."""
    whole = [
        "".join(sign if sign.isprintable() else " " for sign in text) for text in texts(labels)
    ]
    short, alike = [_cut(text, longest) for text in whole], defaultdict(list)
    for place, text in enumerate(short):
        alike[text].append(place)
    for places in alike.values():
        # Labels that were cut to the same text show where they begin to differ.
        signs = map(set, zip(*(whole[place] for place in places), strict=False))
        start = len(list(takewhile(lambda own: len(own) == 1, signs))) - longest // 4
        if len(places) > 1 and start > 0:
            for place in places:
                head, rest = whole[place][: longest // 4], whole[place][start:]
                short[place] = f"{head}…{rest[: longest - len(head) - 2]}…"
    counts = Counter(short)
    return [
        (text if counts[text] == 1 else f"{text} ({place})").replace("$", r"\$")
        for place, text in enumerate(short, 1)
    ]


def legend(figure: "Figure", handles: Iterable[Any], labels: Iterable[object]) -> None:
    """Below the panels, in as many columns as fit; the figure grows to hold it."""
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    names = [f" {text}" for text in literals(labels, 50)]
    widest = 0.7 + 0.09 * max(map(width_of, names))
    columns = max(1, min(len(names), int(figure.get_figwidth() / widest)))
    figure.set_figheight(figure.get_figheight() + 0.22 * ((len(names) - 1) // columns))
    figure.legend(list(handles), names, loc="outside lower center", ncols=columns, frameon=False)


def width_of(text: str) -> int:
    """In Latin letters."""
    return sum(1 + (east_asian_width(sign) in "WF") for sign in text)
