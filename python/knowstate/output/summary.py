"""A result in words and tables. This needs no pandas of its own, so the command starts quickly."""

import html
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from knowstate.base.errors import printable
from knowstate.base.frames import flat

if TYPE_CHECKING:
    from pandas import DataFrame

ROWS_SHOWN = 40


def format_number(value: float) -> str:
    if abs(value) >= 1e9:
        return f"{value:.3g}"
    return f"{value:.4f}" if abs(value) < 100 else f"{value:.2f}"


def format_value(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    return f"{value:,}" if type(value) is int else "undefined" if value is None else str(value)


def to_html(frame: "DataFrame") -> str:
    return flat(frame).to_html(index=False, border=0, na_rep="", float_format=format_number)


def _to_text(frame: "DataFrame") -> str:
    if not len(frame):
        return "(no rows)"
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
    tables: Mapping[str, "DataFrame"] = field(default_factory=dict)

    def _captioned(self) -> list[tuple[str, "DataFrame"]]:
        return [
            (
                f"{name} (first {ROWS_SHOWN} of {len(rows):,})" if len(rows) > ROWS_SHOWN else name,
                rows,
            )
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


def reading_notes(notes: Sequence[str], dropped: Mapping[str, int] | None = None) -> list[str]:
    lines = [f"Read {'; '.join(notes)}."] if notes else []
    if dropped:
        reasons = ", ".join(f"{count:,} ({reason})" for reason, count in dropped.items())
        lines.append(f"Rows left out: {reasons}.")
    return lines
