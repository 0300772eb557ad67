"""Rows that repeat an item and period: receipt lines, copies, or restatements."""

import numpy as np
import pandas as pd

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import compute_group_codes
from sepfit.sales.notes import NoteLog
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.schema.items import (
    MAX_DUPLICATE_KEY_FRACTION,
    compute_duplicate_fraction,
    has_report_rows,
)
from sepfit.sales.schema.vocabulary import find_role_candidates

# Repeated rows are an appended export if they come in runs of this many on average, or if this
# fraction of the keys is repeated as often as any of its period. Lines and stray entries are
# scattered.
_MIN_RUN_LENGTH, _MIN_UNIFORM_FRACTION = 5, 0.9
# Restated units differ from a multiple of the earlier ones by under half of a Poisson standard
# deviation at the median. Those of another store differ by about one.
_MAX_RESTATED_Z_SCORE = 0.5


def has_overlapping_exports(rows: pd.DataFrame, columns: ColumnRoles, time: str) -> bool:
    """Return whether the repeated keys of `rows`, in file order, fill blocks or periods."""
    key_codes = compute_group_codes(rows, columns.keys)
    is_repeat = pd.Index(key_codes).duplicated()
    counts = pd.Series(np.bincount(key_codes), rows[time].to_numpy()[~is_repeat])
    periods = counts.groupby(level=0)
    is_affected = (periods.transform("max") > 1) & (periods.transform("size") > 1)
    is_uniform = (counts == periods.transform("max"))[is_affected].mean() > _MIN_UNIFORM_FRACTION
    run_count = np.count_nonzero(np.diff(is_repeat, prepend=False) & is_repeat)
    is_appended = (
        is_repeat.sum() >= _MIN_RUN_LENGTH * run_count
        and 2 * run_count < counts.index[counts > 1].nunique() + 2
    )
    return bool(
        is_repeat.any()
        and (
            is_appended
            or (is_uniform and (is_affected.mean() < 0.5 or has_report_rows(rows, columns)))
        )
    )


def drop_repeated_rows(
    rows: pd.DataFrame, columns: ColumnRoles, time: str, is_aggregated: bool, notes: NoteLog
) -> pd.DataFrame:
    """Drop the copies and restated rows of a panel; others may remain if it `is_aggregated`."""
    is_overlap = has_overlapping_exports(rows, columns, time)
    repeated_rows = rows[rows.duplicated(columns.keys, keep=False)]
    is_restated = is_overlap and _is_same_series(repeated_rows, columns, time, rows[time].max())
    is_copy = repeated_rows.duplicated(keep="last" if is_restated else "first")
    rows = notes.drop_rows(
        rows,
        is_copy.reindex(rows.index, fill_value=False),
        columns.units,
        "that repeat another exactly",
    )
    if is_restated:
        return notes.drop_rows(
            rows,
            rows.duplicated(columns.keys, keep="last"),
            columns.units,
            "that later rows restate",
        )
    if not is_aggregated and compute_duplicate_fraction(rows, columns.keys) > (
        0 if is_overlap else MAX_DUPLICATE_KEY_FRACTION
    ):
        raise InputError(
            f"Many rows repeat {format_quoted_list(columns.keys)} with other figures (first: row "
            f"{repeated_rows.index[0]}). If they are of different stores, add a column or "
            'subdirectories such as "store=A", and fit a model to that. Otherwise remove the '
            "outdated rows, or add them up with `period` (--period)."
        )
    return rows


def _is_same_series(
    repeated_rows: pd.DataFrame, columns: ColumnRoles, time: str, last_period: object
) -> bool:
    """Return whether the later of `repeated_rows` restate the earlier ones of the same store.

    They do if the sales continue after them, if they are of one period, or if their units agree.
    """
    units = repeated_rows[columns.units].clip(lower=1)
    ratios = units.groupby(compute_group_codes(repeated_rows, columns.keys)).shift(-1) / units
    z_scores = (ratios / ratios.median() - 1).abs() * np.sqrt(units)
    periods = set(repeated_rows[time])
    return (
        last_period not in periods
        or len(periods) == 1
        or bool(z_scores.median() < _MAX_RESTATED_Z_SCORE)
    )


def drop_repeated_receipts(
    rows: pd.DataFrame, columns: ColumnRoles, notes: NoteLog
) -> pd.DataFrame:
    """Drop the runs of lines that repeat several earlier receipts, as overlapping exports do."""
    for name in find_role_candidates("receipt", rows.columns)[:1]:
        line_codes = compute_group_codes(
            rows, list({name, *columns.keys, columns.units, columns.price})
        )
        is_copy = pd.Index(line_codes).duplicated()
        copies = rows[name][is_copy]
        receipt_counts = copies.groupby(np.cumsum(~is_copy)[is_copy]).transform("nunique")
        is_overlap = rows.index.isin(copies.index[receipt_counts >= _MIN_RUN_LENGTH])
        rows = notes.drop_rows(rows, is_overlap, name, "that repeat earlier receipts")
    return rows
