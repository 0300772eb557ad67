"""Checks for failures of elasticity identification that are visible in the file but not in `X`."""

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.core.differences import ConsecutiveRowPairs, compute_log
from sepfit.core.grouping import compute_group_codes
from sepfit.sales.notes import NoteLog
from sepfit.sales.recipe import ColumnRoles

IDENTIFICATION_SUBJECT = "elasticity"

_MAX_SOLD_OUT_FRACTION = 0.1  # Above this fraction of rows, truncation prevents identification.
# A row is blended if rounding its price to cents changes its revenue by over a cent. Fewer than 10
# such rows are too few to test.
_REVENUE_TOLERANCE, _MIN_BLENDED_ROW_COUNT = 0.01, 10
# The price variation of all rows must be under 3 times that of the blended rows. Otherwise the
# remaining rows are assumed to identify the elasticity.
_MAX_VARIATION_RATIO = 3
# If a fraction s of the units gets a discount d, the mean price falls by about s * d and the units
# rise by at least s. Discounts of up to 30% therefore imply an elasticity below -1 / 0.3.
_MAX_BULK_DISCOUNT = 0.3
_MAX_BLEND_DEPTH = _MAX_BULK_DISCOUNT / 2  # The price deviation s * d at s = 1 / 2.


def check_stockouts(
    rows: pd.DataFrame, is_stockout: pd.Series, columns: ColumnRoles, notes: NoteLog
) -> None:
    """Add a caution to `notes` if too many rows sold out.

    Sold-out rows have the highest demand, so dropping them truncates the sample on the outcome.
    """
    sold_out_count = int((is_stockout & (rows[columns.units] > 0)).sum())
    if sold_out_count > _MAX_SOLD_OUT_FRACTION * len(rows):
        reason = (
            f'"{columns.stock}" ran out in {sold_out_count / len(rows):.0%} of the rows, so stock '
            "caps the sales, and no elasticity is identified."
        )
        notes.add_note("caution", IDENTIFICATION_SUBJECT, reason, sold_out_count)


def check_blended_prices(rows: pd.DataFrame, columns: ColumnRoles, notes: NoteLog) -> None:
    """Add a caution to `notes` if a price derived from revenue is endogenous to bulk discounts.

    Such a price is a weighted mean of list and discounted prices, so it is not a whole number of
    cents. It has small one-period decreases, with increases in units too large to be their effect.
    """
    if columns.price not in columns.derived or not (columns.revenue and columns.time):
        return
    price, units = (rows[name].to_numpy(float) for name in (columns.price, columns.units))
    row_pairs = ConsecutiveRowPairs.from_items(compute_group_codes(rows, columns.item))
    price_deviation, units_deviation = (
        _subtract_neighbors(compute_log(values), row_pairs) for values in (price, units)
    )
    is_finite = np.isfinite(price_deviation + units_deviation)
    is_blended = is_finite & (np.abs(price - price.round(2)) * units > _REVENUE_TOLERANCE)
    x, y = price_deviation[is_blended], units_deviation[is_blended]
    # The last two conditions bound the mean of |x| weighted by x**2, and the OLS slope of y on x.
    if (
        is_blended.sum() >= _MIN_BLENDED_ROW_COUNT
        and x @ x > (price_deviation[is_finite] ** 2).sum() / _MAX_VARIATION_RATIO
        and np.abs(x) @ x**2 < _MAX_BLEND_DEPTH * (x @ x)
        and _MAX_BULK_DISCOUNT * (x @ y) < -(x @ x)
    ):
        reason = (
            f'The price is "{columns.revenue}" over "{columns.units}", and falls whenever large '
            "orders get a discount, so no elasticity is identified. Give the list price (--price)."
        )
        notes.add_note("caution", IDENTIFICATION_SUBJECT, reason, is_blended.sum())


def _subtract_neighbors(values: FloatArray, row_pairs: ConsecutiveRowPairs) -> FloatArray:
    """Return each value minus the mean of its item's previous and next values; NaN at the ends."""
    previous_values, next_values = np.full((2, len(values)), np.nan)
    previous_values[row_pairs.later] = values[row_pairs.earlier]
    next_values[row_pairs.earlier] = values[row_pairs.later]
    return np.asarray(values - (previous_values + next_values) / 2)
