"""The text formats of R's kstIO, whose rows are digits with no separator."""

import re

import numpy as np

from knowstate.base.errors import InputError
from knowstate.base.labels import Array, letters
from knowstate.tables.table import ArrayTable

KINDS = ("space", "structure", "data", "basis", "relation")


class Digits(ArrayTable):
    def __init__(self, rows: Array, source: str, form: str) -> None:
        """`form` is one of `KINDS`, or KST or matrix for the forms that do not say."""
        super().__init__(rows, source)
        self.form, self.names, self.notes = (
            form,
            list(letters(rows.shape[1])),
            (f"in kstIO's {form} form",),
        )


def parse(text: bytes, source: str) -> Digits | None:
    """`None` if the text is in none of these formats."""
    header = re.match(rb"\s*#\s*SRBT\s+v?[\d.]+\s+(\w+)[ \t]*(\w*)", text, re.IGNORECASE)
    if not header and not re.fullmatch(
        rb"(?:\s*+(?:#[^\r\n]*+|\d++)[ \t]*+(?:[\r\n]|$))++\s*", text
    ):
        return None
    kind = header[1].decode().lower() if header else "matrix"
    if header and (kind not in KINDS or header[2].lower() == b"binary"):
        raise InputError(
            f"{source} is an SRBT file of a kind that cannot be read; save it as ASCII "
            f"{', '.join(KINDS)}"
        )
    numbered = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    numbered = [(number, line) for number, line in numbered if line and not line.startswith(b"#")]
    lines = [line for _, line in numbered]
    if not lines:
        raise InputError(f"{source} has no rows")

    is_matrix = all(len(line) == len(lines[0]) and not line.strip(b"01") for line in lines[:3])
    has_counts = len(lines) > 2 and lines[0] == b"%d" % len(lines[2])
    if not header and has_counts and (not is_matrix or lines[1] == b"%d" % (len(lines) - 2)):
        kind = "KST"
    counts = {"matrix": 0, "relation": 1}.get(kind, 2)
    if len(lines) <= counts or not all(
        line.isdigit() and len(line) < 10 for line in lines[:counts]
    ):
        raise InputError(f"{source} must give its numbers of items and rows, and then the rows")
    items = int(lines[0]) if counts else max(map(len, lines))
    if counts and int(lines[counts - 1]) != len(lines) - counts:
        raise InputError(
            f"{source} announces {int(lines[counts - 1])} rows but has {len(lines) - counts}"
        )
    digits = "012" if kind in ("basis", "KST") else "01"
    for number, line in numbered[counts:]:
        if len(line) != items or line.strip(digits.encode()):
            raise InputError(
                f"line {number} of {source} holds {line[:60].decode(errors='replace')!r}, not "
                f"{items} "
                f"digits from {digits}; a spreadsheet may have dropped leading zeros"
            )
    rows = np.frombuffer(b"".join(lines[counts:]), np.uint8).reshape(-1, items)
    return Digits((rows - ord("0")).view(np.int8), source, kind)


def format_rows(kind: str, rows: Array) -> bytes:
    count, items = rows.shape
    header = {
        "matrix": "",
        "KST": f"{items}\n{count}\n",
        "relation": f"#SRBT v2.0 relation\n{items}\n",
        "basis": f"#SRBT v2.0 basis\n{items}\n{count}\n",
    }.get(kind, f"#SRBT v2.0 {kind} ASCII\n{items}\n{count}\n")
    lines = np.column_stack([rows.astype(np.uint8) + ord("0"), np.full(count, ord("\n"), np.uint8)])
    return header.encode() + lines.tobytes()
