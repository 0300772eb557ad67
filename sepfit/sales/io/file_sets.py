"""Listing and stacking of the files of a list or a directory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from urllib.parse import parse_qsl

import pandas as pd

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.files import FilePath
from sepfit.core.headers import match_column
from sepfit.sales.io.dates import is_date_like, read_times
from sepfit.sales.io.raw_table import RawTable, apply_header
from sepfit.sales.notes import NoteLog
from sepfit.sales.schema.vocabulary import find_role_candidates

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".zip", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES}
_REQUIRED_ROLES = ("time", "store", "product", "price", "units", "revenue")


def list_files(source: FilePath | Sequence[FilePath]) -> dict[Path, dict[str, str]]:
    """Map each file of `source` to the values that its `key=value` subdirectories give it.

    A directory is searched recursively, without its hidden, temporary and README files.
    """
    files: dict[Path, dict[str, str]] = {}
    for root in map(Path, [source] if isinstance(source, str | PathLike) else source):
        if root.is_file():
            files[root] = {}
        elif not root.is_dir():
            raise InputError(f'There is no file "{root}".')
        for path in sorted(root.rglob("*")):
            parts = path.relative_to(root).parts
            is_hidden = any(part.lower().startswith((".", "_", "~$", "readme")) for part in parts)
            if (
                path.is_file()
                and not is_hidden
                and _TABLE_SUFFIXES & set(map(str.lower, path.suffixes))
            ):
                files[path] = dict(parse_qsl("&".join(parts[:-1]).replace("+", "%2B")))
    if not files:
        raise InputError(f'There is no CSV, TSV, workbook or Parquet file in "{source}".')
    return files


def concatenate_tables(tables: dict[Path, RawTable], notes: NoteLog) -> RawTable:
    """Stack `tables` in the order of their last dates, numbering the rows on from the first's.

    A column that some of them lack is blank there, unless its header suggests a required role.
    """
    if len(tables) == 1:
        return next(iter(tables.values()))
    paths = sorted(tables, key=lambda path: _find_last_date(tables[path].cells))
    first = tables[paths[0]]
    frames = [
        tables[path].cells.rename(
            columns=lambda name: match_column(name, first.cells.columns) or name
        )
        for path in paths
    ]
    required_columns = {
        name
        for frame in frames
        for role in _REQUIRED_ROLES
        for name in find_role_candidates(role, frame.columns)[:1]
    }
    for path, frame in zip(paths, frames, strict=True):
        if missing_columns := sorted(required_columns - set(frame.columns)):
            raise InputError(
                f'"{path}" lacks {format_quoted_list(missing_columns)}, which other files have. '
                "Give only files of sales, with the same names for those columns."
            )
    notes.add_note(
        "guess", "files", f'Read {len(paths)} files as one, from "{paths[0]}" to "{paths[-1]}".'
    )
    cells = pd.concat(frames)
    return replace(first, cells=apply_header(cells, list(cells.columns), first.cells.index[0]))


def _find_last_date(cells: pd.DataFrame) -> pd.Timestamp:
    """Return the last date under a header of the time, or else the earliest date possible."""
    for name in find_role_candidates("time", cells.columns):
        with suppress(InputError):
            if is_date_like(cells[name]):
                last_date: pd.Timestamp = read_times(cells[name], None).values.max()
                return last_date
    return pd.Timestamp.min
