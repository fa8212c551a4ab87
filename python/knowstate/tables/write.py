"""Writing files: all of a file or none of it, with labels that stay text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from knowstate.base.errors import InputError, require
from knowstate.base.files import FilePath, replacing
from knowstate.base.frames import flat
from knowstate.base.labels import text_of

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
# A spreadsheet would run such a cell as a formula. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(label: Any) -> Any:
    return f"'{label}" if isinstance(label, str) and _FORMULA.match(label) else label


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def suffix_of(path: FilePath) -> str:
    """In lower case, and without that of any compression."""
    name = Path(str(path).lower())
    return (name.with_suffix("") if name.suffix in COMPRESSIONS else name).suffix


def write_table(table: pd.DataFrame, path: FilePath) -> None:
    """Write a result's table as Parquet (`.parquet`), TSV (`.tsv`) or else CSV.

    A named index becomes the first columns. In text files, a label that a spreadsheet would run as
    a formula gets an apostrophe in front, which knowstate's readers take off again.
    """
    suffix = suffix_of(path)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"write_table takes a pandas DataFrame, not {type(table).__name__}")
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip"):
        raise InputError(f"cannot write a table as {suffix}; use .csv, .tsv or .parquet")
    frame = flat(table)
    with replacing(path) as file:
        if suffix in (".parquet", ".pq"):
            require("pyarrow", "parquet")
            mixed = [
                name
                for name, column in frame.items()
                if pd.api.types.infer_dtype(column).startswith("mixed")
            ]
            frame = frame.astype(dict.fromkeys(mixed, "string"))
            file.write(frame.rename(columns=text_of).to_parquet(index=False))
            return
        for place, dtype in enumerate(frame.dtypes):
            if dtype.kind == "O":
                frame.isetitem(
                    place, frame.iloc[:, place].astype("category").map(guard, na_action="ignore")
                )
        # With this line end, the csv module also quotes a label that holds a lone carriage return.
        separator = "\t" if suffix == ".tsv" else ","
        frame.rename(columns=guard).to_csv(
            file, sep=separator, index=False, mode="wb", lineterminator="\r\n"
        )
