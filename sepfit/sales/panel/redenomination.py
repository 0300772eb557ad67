"""Detection and reversal of a change of currency."""

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.core.differences import compute_log
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import compute_group_codes, is_functionally_dependent
from sepfit.core.headers import parse_header
from sepfit.sales.notes import NoteLog
from sepfit.sales.recipe import ColumnRoles, Redenomination

# The least jump of the prices, as a log ratio, where a currency column changes with them and where
# none does. A real change of that size would move the units.
_MIN_LABELED_JUMP, _MIN_UNLABELED_JUMP = np.log(1.2), np.log(1.9)
_MIN_BRIEF_JUMP = np.log(4)  # The same for a level that has not lasted, and so may be a sale.
# A column jumps with the price, or does not, within this fraction of the price's log jump.
_JUMP_RTOL = 0.2
# Levels are compared over up to 6 periods on each side of the jump. A level lasts if it has 3.
_WINDOW_PERIODS, _MIN_SIDE_PERIODS = 6, 3


def find_redenomination(rows: pd.DataFrame, columns: ColumnRoles) -> Redenomination | None:
    """Return the lasting jump of all prices in time-ordered `rows` that the units do not follow."""
    if columns.time is None:
        return None
    period_codes, periods = pd.factorize(rows[columns.time])
    levels = np.bincount(
        period_codes, compute_log(rows[columns.price].to_numpy(float))
    ) / np.bincount(period_codes)
    jumps = np.abs(np.diff(levels, prepend=levels[0]))
    start = int(jumps.argmax())
    if jumps[start] < _MIN_LABELED_JUMP:
        return None
    earlier, later = levels[:start], levels[start:]
    if earlier.min() <= later.max() and later.min() <= earlier.max():
        return None
    in_window = (period_codes >= start - _WINDOW_PERIODS) & (period_codes < start + _WINDOW_PERIODS)
    window = rows[in_window].assign(**{columns.time: period_codes[in_window] >= start})
    log_values = window.select_dtypes(float).transform(
        lambda column: compute_log(column.to_numpy())
    )
    medians = log_values.groupby(
        [window[columns.time], compute_group_codes(window, columns.item)]
    ).median()
    log_factors = pd.DataFrame(medians.loc[False] - medians.loc[True]).median()
    log_factor = log_factors[columns.price]
    is_labeled = any(
        "denomination" in parse_header(name)
        and window[name].nunique() == 2
        and is_functionally_dependent(window, name, [columns.time])
        for name in window.columns
    )
    is_unnoticed = abs(log_factors[columns.units]) < _JUMP_RTOL * abs(log_factor)
    is_lasting = min(start, len(periods) - start) >= _MIN_SIDE_PERIODS
    min_jump = (
        _MIN_LABELED_JUMP if is_labeled else _MIN_UNLABELED_JUMP if is_lasting else _MIN_BRIEF_JUMP
    )
    if not (abs(log_factor) > min_jump and (is_labeled or is_unnoticed)):
        return None
    names = log_factors.index[(log_factors / log_factor - 1).abs() < _JUMP_RTOL]
    names = names.union(list(filter(None, [columns.regular_price, columns.revenue]))).difference(
        [columns.units]
    )
    return Redenomination(
        _convert_to_numbers(periods)[start], float(np.exp(log_factor)), names.tolist()
    )


def reject_mixed_currencies(rows: pd.DataFrame, columns: ColumnRoles) -> None:
    """Raise `InputError` if an item's prices differ between the values of a currency column."""
    for name in rows.columns:
        if "denomination" in parse_header(name) and rows[name].nunique() > 1:
            levels = (
                rows[columns.price]
                .groupby([compute_group_codes(rows, columns.item), rows[name]])
                .median()
            )
            extremes = levels.groupby(level=0).agg(["min", "max"])
            if (np.log(extremes["max"] / extremes["min"]) > _MIN_UNLABELED_JUMP).any():
                raise InputError(
                    f'Some items have prices in several currencies (column "{name}"), which do not '
                    "change on one date. Convert the prices to one currency."
                )


def undo_redenomination(
    rows: pd.DataFrame, columns: ColumnRoles, change: Redenomination | None, notes: NoteLog
) -> pd.DataFrame:
    """Convert the amounts of the `rows` before `change` to the later currency."""
    if change is None or (time := columns.time) is None:
        return rows
    is_earlier = _convert_to_numbers(pd.Index(rows[time])) < change.start
    names = rows.columns.intersection(change.columns)
    last_period = str(rows[time][is_earlier].max()).removesuffix(" 00:00:00")
    reason = (
        f"The currency changed after {last_period}, so earlier values of "
        f"{format_quoted_list(names)} are divided by {change.factor:.4g}."
    )
    notes.add_note("guess", "currency", reason, is_earlier.sum())
    divisor = np.where(is_earlier, change.factor, 1)
    return rows.assign(**{name: rows[name] / divisor for name in names})


def _convert_to_numbers(periods: pd.Index) -> FloatArray:
    return periods.to_numpy().astype(float)
