"""One self-contained HTML page for a result."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from knowstate import _core
from knowstate.base.errors import MissingExtraError
from knowstate.base.files import FilePath, replacing
from knowstate.base.frames import flat
from knowstate.output.summary import Summary, format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A longer table is cut, so that the page still opens quickly.
MOST_ROWS = 10_000
#: These columns stand next to the labels, where no wide table can push them out of sight.
DOUBTS = ("flags", "doubt")


class Curve(NamedTuple):
    name: object
    note: str
    #: Earlier practices, and the observed and the fitted share of right answers.
    points: list[list[float]]


class Appendix(NamedTuple):
    """What a report has beyond the summary."""

    curves: Sequence[Curve] = ()
    tables: Mapping[str, pd.DataFrame] = {}


def _for_page(table: pd.DataFrame) -> pd.DataFrame:
    return flat(table.head(MOST_ROWS)[sorted(table, key=lambda name: name not in DOUBTS)])


def write_page(path: FilePath, template: str, **values: Any) -> None:
    from jinja2 import Environment, PackageLoader

    pages = Environment(
        loader=PackageLoader("knowstate", "output"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "shown": lambda value: "" if value != value else format_value(value),
        "for_page": _for_page,
    }
    page = pages.get_template(template).render(values)
    with replacing(path) as file:
        file.write(page.encode())


def _as_image(figure: "Figure") -> str:
    """SVG with its text kept as text, so that the browser's fonts draw labels in any script."""
    from matplotlib import rc_context

    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "knowstate"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def write_report(
    path: FilePath,
    summary: Summary,
    figures: Callable[[], Mapping[str, "Figure"]],
    settings: Mapping[str, str],
    appendix: Appendix,
) -> None:
    try:
        images, without_plots = (
            {title: _as_image(figure) for title, figure in figures().items()},
            "",
        )
    except MissingExtraError as error:
        images, without_plots = {}, f"The report has no plots: {error}"
        warnings.warn(without_plots, stacklevel=3)
    write_page(
        path,
        "page.html",
        summary=summary,
        images=images,
        without_plots=without_plots,
        curves=appendix.curves[:MOST_ROWS],
        tables={**summary.tables, **appendix.tables},
        settings={**settings, "knowstate": _core.VERSION},
    )
