"""Writing files: all of a file or none of it, with labels that stay text."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
from xopen import xopen

from knowstate import results
from knowstate.errors import InputError, require
from knowstate.labels import text_of

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
# A spreadsheet would run such a cell as a formula. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(label: Any) -> Any:
    return f"'{label}" if isinstance(label, str) and _FORMULA.match(label) else label


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def is_standard_output(path: results.Path) -> bool:
    try:
        return path == "-" or os.path.samestat(os.stat(path), os.fstat(1))  # noqa: PTH116
    except OSError:
        return False


def suffix_of(path: results.Path) -> str:
    """In lower case, and without that of any compression."""
    name = Path(str(path).lower())
    return (name.with_suffix("") if name.suffix in COMPRESSIONS else name).suffix


@contextmanager
def replacing(path: results.Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole, compressed as its name says.

    A stream, such as `-` for standard output, is added to.
    """
    if is_standard_output(path):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".knowstate-{secrets.token_hex(6)}{Path(path).suffix.lower()}")
    try:
        if re.match(r"/dev/(std|fd/)|/proc/", str(path)) or (
            target.exists() and not target.is_file()
        ):
            with Path(path).open("ab") as stream:
                yield stream
            return
        # Renaming would get round a file's own protection.
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise PermissionError(errno.EACCES, "The file is read-only")
        try:
            with xopen(draft, "wb", threads=0) as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            with draft.open("ab") as whole:
                os.fsync(whole.fileno())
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
    suffix = suffix_of(path)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"write_table takes a pandas DataFrame, not {type(table).__name__}")
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip"):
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
