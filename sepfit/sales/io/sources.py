"""Loading of files or a dataframe as a `RawTable`, dispatched on the file extension."""

import lzma
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_scalar
from pyarrow import parquet
from python_calamine import CalamineError

from sepfit.core.errors import InputError
from sepfit.core.files import FilePath
from sepfit.sales.io.delimited import read_delimited
from sepfit.sales.io.file_sets import (
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    concatenate_tables,
    list_files,
)
from sepfit.sales.io.limits import check_limit
from sepfit.sales.io.raw_table import (
    RawTable,
    apply_header,
)
from sepfit.sales.io.workbooks import read_workbook
from sepfit.sales.notes import NoteLog


@runtime_checkable
class ArrowStream(Protocol):
    """A dataframe that exports Arrow's stream interface, such as a Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = FilePath | Sequence[FilePath] | pd.DataFrame | ArrowStream

_CORRUPT_FILE_ERRORS = (
    BadZipFile,
    CalamineError,
    EOFError,
    OSError,
    lzma.LZMAError,
    zlib.error,
    pa.ArrowException,
)
_PARQUET_CELL_BYTES = 8  # Assumed memory per cell, for estimating the loaded size before reading.


def read_table(
    source: Source,
    notes: NoteLog,
    *,
    sheet: str | None = None,
    default_sheet: str | None = None,
    encoding: str | None = None,
) -> RawTable:
    """Read the unparsed cells of `source`.

    In a workbook, `sheet` must exist. If it is None, `default_sheet` is read if it exists, and
    otherwise the sheet is inferred from the headers.
    """
    if isinstance(source, pd.DataFrame):
        return _convert_frame(source)
    if isinstance(source, ArrowStream):
        return _convert_arrow(pa.table(source))
    tables, row_count = {}, 0
    for path, partition in list_files(source).items():
        table = _read_file(path, sheet, default_sheet, encoding, notes)
        tables[path] = replace(table, cells=table.cells.assign(**partition))
        check_limit("rows", row_count := row_count + len(table.cells))
    return concatenate_tables(tables, notes)


def _read_file(
    path: Path, sheet: str | None, default_sheet: str | None, encoding: str | None, notes: NoteLog
) -> RawTable:
    try:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return read_workbook(path, sheet, default_sheet, notes)
        if path.suffix.lower() in PARQUET_SUFFIXES:
            return _read_parquet(path)
        return read_delimited(path, encoding, notes)
    except PermissionError:
        raise
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f'In "{path}": {error}') from error
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(
            f'"{path}" is truncated, corrupt, too large or not in the format of its extension: '
            f"{error}."
        ) from error


def _convert_frame(frame: pd.DataFrame) -> RawTable:
    """Convert `frame`, moving a named or datetime index into the columns."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    elif isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(names="index")
    cells = apply_header(frame, list(frame.columns), first_row=1)
    for name in cells.columns:
        if isinstance(cells[name].dtype, pd.ArrowDtype):
            cells[name] = (
                pa.array(cells[name]).to_pandas(integer_object_nulls=True).set_axis(cells.index)
            )
        if infer_dtype(cells[name]) in ("mixed", "unknown-array"):  # May hold unhashable lists.
            cells[name] = cells[name].map(lambda cell: cell if is_scalar(cell) else str(cell))
    return RawTable(cells)


def _read_parquet(path: Path) -> RawTable:
    metadata = parquet.read_metadata(path)
    check_limit("rows", metadata.num_rows)
    check_limit("columns", metadata.num_columns)
    check_limit("bytes unpacked", _PARQUET_CELL_BYTES * metadata.num_rows * metadata.num_columns)
    return _convert_arrow(parquet.ParquetFile(path).read())


def _convert_arrow(table: pa.Table) -> RawTable:
    for index, field in enumerate(table.schema):
        if pa.types.is_nested(field.type):
            table = table.set_column(index, field.name, [list(map(str, table[index].to_pylist()))])
    # By default, an integer column with a null is cast to float, which rounds long IDs.
    return _convert_frame(table.to_pandas(integer_object_nulls=True))
