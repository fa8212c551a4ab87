"""From whatever a user calls a table to a `Table`."""

import io
import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from knowstate import _core
from knowstate.base.errors import InputError, Option, listing, printable, require
from knowstate.base.files import is_saved_model, read_bytes
from knowstate.base.labels import natural
from knowstate.options.reading import FileOptions, Source
from knowstate.tables.answers import unless_answers
from knowstate.tables.table import ArrayTable, FrameTable, Stack, Table
from knowstate.tables.text import Recognise, TextTable

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
ENCODINGS += ["cp1251", "cp1253", "cp1255", "cp1256", "cp932"]
#: How a workbook starts: as a zip archive, or in Excel's old form.
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PLAIN_FILE = FileOptions()

#: Reads a format that is no delimited table from its text and name; None if it is not that format.
Parse = Callable[[bytes, str], Table | None]


def _decoded(content: bytes, source: str, encoding: str | None) -> tuple[bytes, str]:
    """As UTF-8, and the encoding that it had."""
    if encoding is None and content.isascii() and b"\0" not in content:
        return content, "ASCII"
    import chardet

    encoding = (
        encoding
        or chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)["encoding"]
    )
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError):
        text = b"\0"
    if b"\0" in text:
        raise InputError(
            f"{source} is not plain {encoding or 'UTF-8'} text; if it is text, set ",
            Option("encoding"),
        )
    return text, str(encoding)


def _open_file(file: Any, options: FileOptions, recognise: Recognise, parse: Parse | None) -> Table:
    source = printable(getattr(file, "name", "the open file") if hasattr(file, "read") else file)
    content = read_bytes(file)
    if is_saved_model(content):
        raise InputError(f"{source} is a saved model, where a table is wanted; swap the arguments")
    try:
        if content.startswith(b"PAR1"):
            require("pyarrow", "parquet")
            return FrameTable(with_index_as_columns(pd.read_parquet(io.BytesIO(content))), source)
        sheets = dict(_core.read_sheets(content)) if content.startswith(WORKBOOKS) else None
        if sheets is None:
            text, encoding = _decoded(
                content, source, "utf-8" if isinstance(file, io.TextIOBase) else options.encoding
            )
            if re.match(rb'\s*\[?\s*\{\s*"', text):
                is_array = text.lstrip().startswith(b"[")
                rows = (
                    msgspec.json.decode(text)
                    if is_array
                    else msgspec.json.Decoder().decode_lines(text)
                )
                return FrameTable(pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object), source)
    except InputError:
        raise
    except (ValueError, OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {source}: {error}") from None
    if sheets is None:
        return (parse and parse(text, source)) or TextTable(
            text, source, f"{encoding} text", recognise
        )
    sheet = next(iter(sheets)) if len(sheets) == 1 else options.sheet
    if sheet not in sheets:
        raise InputError(
            f"{source} has the filled sheets [{listing(sheets)}]; choose one with ", Option("sheet")
        )
    return TextTable(sheets[sheet], source, f"sheet {sheet!r}", recognise, ",")


def is_folder(source: Source) -> bool:
    return isinstance(source, str | PathLike) and Path(source).is_dir()


def open_table(
    source: Any,
    options: FileOptions = PLAIN_FILE,
    recognise: Recognise = unless_answers,
    parse: Parse | None = None,
) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return FrameTable(source.copy(deep=False))
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(float), np.nan)
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf":
        return ArrayTable(np.asarray(source))
    name = "the files"
    if is_folder(source):
        name, found = (
            printable(source),
            (path for path in Path(source).glob("[!.]*") if path.is_file()),
        )
        if not (source := sorted(found, key=natural)):
            raise InputError(f"the folder {name} holds no files")
    if isinstance(source, str | PathLike | io.IOBase):
        return _open_file(source, options, recognise, parse)
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(path, str | PathLike) for path in source)
    ):
        return Stack(
            {printable(path): _open_file(path, options, recognise, parse) for path in source}, name
        )
    return FrameTable(_to_pandas(source))


def with_index_as_columns(source: Any) -> Any:
    """A DataFrame's named index levels become columns too; anything else passes through."""
    if not isinstance(source, pd.DataFrame) or source.index.names == [None]:
        return source
    names = [name for name in source.index.names if isinstance(name, str) and name not in source]
    return source.assign(**{name: source.index.get_level_values(name) for name in names})


def _to_pandas(source: Any) -> pd.DataFrame:
    try:
        if isinstance(source, list | tuple) and len({len(row) for row in source}) > 1:
            raise ValueError("its rows differ in length")
        if isinstance(source, Mapping | list | tuple | np.ndarray | pd.Series):
            return pd.DataFrame(dict(source) if isinstance(source, Mapping) else source)
        import narwhals

        frame = narwhals.from_native(source)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cannot use this {type(source).__name__} as a table ({error}); "
            "pass a path, a DataFrame, an Arrow table or a two-dimensional array"
        ) from None
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame

    def convert(column: Any) -> Any:
        # Column by column, because the libraries' own conversions all need pyarrow.
        if column.dtype == narwhals.String:
            labels = column.drop_nulls().unique(maintain_order=True).to_list()
            codes = column.replace_strict(
                labels, list(range(len(labels))), return_dtype=narwhals.Int32
            )
            return pd.Categorical.from_codes(codes.fill_null(-1).to_numpy(), labels)
        if column.dtype.is_integer() and column.null_count():
            return pd.array(column.to_list())  # As floats, long ids would lose digits.
        return pd.Series(column.to_list()) if column.dtype.is_nested() else column.to_numpy()

    return pd.DataFrame({name: convert(frame[name]) for name in frame.columns}, copy=False)
