"""From whatever a user calls a table to a `Table`."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knowstate.errors import InputError, listing, require
from knowstate.labels import text_of
from knowstate.tables.table import ANSWER_WORDS, ArrayTable, FrameTable, Table, score_of
from knowstate.tables.text import (
    HEAD_ROWS,
    Recognise,
    TextTable,
    column_names,
    find_header,
    read_utf8,
    title_note,
)

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def is_text_file(source: Any) -> bool:
    return (
        isinstance(source, str | PathLike)
        and Path(source).suffix.lower() not in SPREADSHEETS + PARQUET
    )


def unless_answers(row: list[str]) -> bool | None:
    """A row of nothing but answers is data; any other may be a header."""
    is_answer = [
        score_of(cell) in (0, 1) or cell.casefold() in ANSWER_WORDS for cell in row if cell
    ]
    return False if all(is_answer) and any(score_of(cell) in (0, 1) for cell in row) else None


def open_table(
    source: Any,
    recognise: Recognise = unless_answers,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return FrameTable(source.copy(deep=False))
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(float), np.nan)
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf":
        return ArrayTable(np.asarray(source))
    if is_text_file(source):
        return TextTable(*read_utf8(Path(source), encoding), str(source), recognise)
    if isinstance(source, str | PathLike):
        return _open_binary(Path(source), recognise, sheet)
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
        return column.to_numpy()

    return pd.DataFrame(
        {
            name: convert(frame[name])
            for name, dtype in frame.schema.items()
            if not dtype.is_nested()
        },
        copy=False,
    )


def _open_binary(path: Path, recognise: Recognise, sheet: str | None) -> Table:
    is_parquet = path.suffix.lower() in PARQUET
    require(*(("pyarrow", "parquet") if is_parquet else ("python_calamine", "excel")))
    try:
        if is_parquet:
            return FrameTable(pd.read_parquet(path), str(path))
        with warnings.catch_warnings(action="ignore"):  # Between pandas and calamine.
            sheets = pd.read_excel(
                path, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        raise InputError(f"cannot read {path}: {error}") from None

    filled = [name for name, cells in sheets.items() if not cells.empty]
    if sheet not in filled and (sheet is not None or len(filled) != 1):
        raise InputError(
            f"{path} has the filled sheets [{listing(filled)}]; choose one with sheet="
        )
    sheet = sheet or filled[0]
    cells = sheets[sheet].map(lambda cell: text_of(cell).strip())
    cells = cells.set_axis(cells.index + 1)[(cells != "").any(axis=1).to_numpy()]
    head = cells.head(HEAD_ROWS).to_numpy().tolist()
    first, has_header = find_header(head, recognise, str(path))
    names = column_names(head, first, has_header)
    table = FrameTable(
        cells.iloc[first + has_header :, : len(names)].set_axis(names, axis=1), str(path)
    )
    table.has_header, table.index = has_header, None
    table.notes = (f"sheet {sheet!r}", *title_note(first))
    return table
