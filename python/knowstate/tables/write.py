"""Writing files: all of a file or none of it, with labels that stay text."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd

from knowstate import results
from knowstate.errors import InputError, require
from knowstate.labels import text_of

# A spreadsheet would run such a cell as a formula. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(label: Any) -> Any:
    return f"'{label}" if isinstance(label, str) and _FORMULA.match(label) else label


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


@contextmanager
def replacing(path: results.Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".knowstate-{secrets.token_hex(6)}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as device:  # A pipe or /dev/null must not be replaced.
                yield device
            return
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None


def write_table(table: pd.DataFrame, path: results.Path) -> None:
    """Write a result's table as Parquet (`.parquet`), TSV (`.tsv`) or else CSV.

    A named index becomes the first columns. In text files, a label that a spreadsheet would run as
    a formula gets an apostrophe in front, which knowstate's readers take off again.
    """
    suffix = Path(path).suffix.lower()
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"write_table takes a pandas DataFrame, not {type(table).__name__}")
    if suffix in (".xlsx", ".xls", ".ods", ".json"):
        raise InputError(f"cannot write a table as {suffix}; use .csv, .tsv or .parquet")
    frame = results.flat(table)
    with replacing(path) as file:
        if suffix in (".parquet", ".pq"):
            require("pyarrow", "parquet")
            mixed = [
                name
                for name, column in frame.items()
                if pd.api.types.infer_dtype(column).startswith("mixed")
            ]
            frame = frame.astype(dict.fromkeys(mixed, "string"))
            frame.rename(columns=text_of).to_parquet(file, index=False)
            return
        for place, dtype in enumerate(frame.dtypes):
            if dtype.kind == "O":
                frame.isetitem(
                    place, frame.iloc[:, place].astype("category").map(guard, na_action="ignore")
                )
        # With this line end, the csv module also quotes a label that holds a lone carriage return.
        separator = "\t" if suffix == ".tsv" else ","
        frame.rename(columns=guard).to_csv(file, sep=separator, index=False, lineterminator="\r\n")
