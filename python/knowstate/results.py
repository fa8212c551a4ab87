"""What every result shares: it cannot change, it pickles, and it explains itself."""

import html
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

import numpy as np
import pandas as pd

from knowstate.errors import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Path = str | PathLike[str]
T = TypeVar("T")
ROWS_SHOWN = 40


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    return dataclass(frozen=True, eq=False, repr=False, init="__init__" not in vars(cls))(cls)


def frozen(value: T) -> T:
    """Makes every array in it read-only."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            frozen(part)
    return value


def table(build: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    """A property whose DataFrame is built once and handed out as a copy."""
    key = f"_{build.__name__}_table"

    def copy(self: Any) -> pd.DataFrame:
        if key not in vars(self):
            vars(self)[key] = build(self)
        return vars(self)[key].copy()

    return property(copy, doc=build.__doc__)


def format_number(value: float) -> str:
    return (
        f"{value:.4f}"
        if abs(value) < 100
        else f"{value:.2f}"
        if abs(value) < 1e9
        else f"{value:.3g}"
    )


def format_value(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    return f"{value:,}" if type(value) is int else "undefined" if value is None else str(value)


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With a named index as ordinary columns, and any other left out."""
    return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)


def to_html(frame: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return flat(frame).to_html(index=False, border=0, na_rep="", float_format=format_number)


def _to_text(frame: pd.DataFrame) -> str:
    shown = flat(frame.head(ROWS_SHOWN)).rename(columns=printable)
    align: dict[Any, Any] = {}
    for name, column in shown.items():
        if column.dtype.kind == "O" and len(column):
            width = max(len(printable(cell)) for cell in [name, *column])
            shown = shown.rename(columns={name: str(name).ljust(width)})
            align[str(name).ljust(width)] = lambda cell, width=width: printable(cell).ljust(width)
    text = shown.to_string(index=False, na_rep="", float_format=format_number, formatters=align)
    return "\n".join(line.rstrip() for line in text.split("\n"))


@dataclass(frozen=True)
class Summary:
    """One description, for the terminal, the notebook and the report alike."""

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    verdict: Sequence[str] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def _captioned(self) -> list[tuple[str, pd.DataFrame]]:
        return [
            (name + (f" (first {ROWS_SHOWN} of {len(rows):,})" * (len(rows) > ROWS_SHOWN)), rows)
            for name, rows in self.tables.items()
        ]

    def __str__(self) -> str:
        width = max(map(len, self.facts), default=0)
        facts = [
            f"  {name:{width}}  {printable(format_value(value))}"
            for name, value in self.facts.items()
        ]
        verdict = [
            textwrap.fill(f"- {printable(line)}", 100, subsequent_indent="  ")
            for line in self.verdict
        ]
        tables = [f"{name}\n{_to_text(rows)}" for name, rows in self._captioned()]
        parts = ["\n".join([self.title, *facts]), *tables, "\n".join(verdict)]
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return (
            "\n\n".join(filter(None, parts)).encode(encoding, "backslashreplace").decode(encoding)
        )

    def to_html(self) -> str:
        facts = (f"{name}: {format_value(value)}" for name, value in self.facts.items())
        return "".join(
            [
                f"<p><b>{html.escape(self.title)}</b></p>",
                f"<p>{'<br>'.join(map(html.escape, facts))}</p>",
                *(f"<p>{html.escape(line)}</p>" for line in self.verdict),
                *(
                    f"<p><b>{html.escape(name)}</b></p>{to_html(rows.head(ROWS_SHOWN))}"
                    for name, rows in self._captioned()
                ),
            ]
        )


class Result:
    """The base of the immutable dataclasses that the package returns."""

    def __post_init__(self) -> None:
        frozen(tuple(vars(self).values()))

    def __getstate__(self) -> dict[str, Any]:
        # What was cached can be computed again, and need not pickle.
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def describe(self) -> Summary:
        raise NotImplementedError

    def summary(self) -> str:
        """The result in words and tables, as `print` shows it."""
        return str(self.describe())

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.describe().to_html()


class Saveable:
    def save(self, path: Path) -> None:
        """Write versioned JSON that `knowstate.load` reads. A failed save leaves the old file."""
        from knowstate.files.saved import save

        save(self, path)


class Reportable(Result):
    def report(self, path: Path) -> None:
        """Write one self-contained HTML page: verdict, plots, tables and settings."""
        from knowstate.report import write_report

        write_report(path, self.describe(), self._figures, self._settings())

    def _figures(self) -> dict[str, "Figure"]:
        raise NotImplementedError

    def _settings(self) -> Mapping[str, str]:
        raise NotImplementedError
