"""Type inference and parsing for columns without a role: number, flag, date or text."""

import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from sepfit.core.errors import InputError, format_count
from sepfit.core.headers import normalize_header
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import is_date_like, read_times
from sepfit.sales.io.numbers import NumberParseCandidates, read_flags
from sepfit.sales.notes import NoteLog
from sepfit.sales.recipe import ColumnKind, ColumnRoles, Notation
from sepfit.sales.schema.items import normalize_spellings

_ID_HEADER_PATTERN = r"(\b(id|code|key|zip)|[编編代][码碼号號]|コード|코드)$"


def read_other_columns(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    stored_kinds: Mapping[str, ColumnKind],
    notation: Notation,
    notes: NoteLog,
) -> tuple[pd.DataFrame, dict[str, ColumnKind]]:
    """Parse each column without a role, inferring its kind unless `stored_kinds` has it."""
    kinds, parsed = {}, {}
    for name in rows.columns.difference(columns.names, sort=False):
        kinds[name], parsed[name] = parse_column(
            rows[name], stored_kinds.get(name), notation, notes
        )
    return rows.assign(**parsed), kinds


def parse_column(
    column: pd.Series, kind: ColumnKind | None, notation: Notation, notes: NoteLog
) -> tuple[ColumnKind, pd.Series]:
    """Parse `column` as `kind`, or if that is None as the first kind that fits; return both.

    Numbers and flags become floats, with NaN for invalid values. Numeric IDs are inferred as text.
    """
    if kind == "date" or (kind is None and is_date_like(column)):
        with nullcontext() if kind else suppress(InputError):
            return "date", read_times(column, notation.dayfirst).values
    is_identifier = bool(re.search(_ID_HEADER_PATTERN, normalize_header(str(column.name))))
    if is_numeric_dtype(column) and kind is None and column.nunique() > 2:
        kind = "text" if is_identifier else "number"
    if is_numeric_dtype(column) and kind == "number":
        return kind, column.astype(float).replace([np.inf, -np.inf], np.nan)
    cells = DistinctValues.from_column(column)
    if kind in (None, "flag") and (flags := read_flags(cells)) is not None:
        return "flag", flags
    is_text = kind == "text" or (
        kind is None and (is_identifier or cells.text.str.fullmatch(r"0[0-9]+").any())
    )
    candidates = None if is_text else NumberParseCandidates.from_cells(cells)
    if candidates is None or not (kind or candidates.is_mostly_numeric):
        return "text", normalize_spellings(cells.to_labels().astype(str), notes)
    numbers = candidates.by_mark[candidates.choose_mark(notation.decimal) or "."]
    is_invalid = ~np.isfinite(numbers) & ~cells.is_missing
    if not candidates.is_mostly_numeric:
        cells.raise_parse_error(is_invalid, "a number", None)
    if invalid_count := cells.counts[is_invalid].sum():
        reason = (
            f'In "{column.name}", read {format_count(invalid_count, "value")} as missing (first: '
            f'"{cells.text[is_invalid.argmax()]}").'
        )
        notes.add_note("caution", str(column.name), reason, invalid_count)
    return kind or "number", cells.expand_to_rows(np.where(is_invalid, np.nan, numbers))
