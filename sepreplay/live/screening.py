"""Checks of reported sales, so that one wrong value neither sets a price nor dominates a fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray

# The window of the recent medians, and its minimum size for prices. A median of five values
# tolerates two outliers and follows a persistent change; one of three tolerates one outlier.
RECENT_PERIOD_COUNT, _MIN_RECENT_PERIOD_COUNT = 5, 3
_PRICE_TOLERANCE = 0.005  # Relative. A reported price may be rounded revenue divided by units.
# A price change by a larger factor is treated as an error. A misplaced decimal point gives 10.
_MAX_PRICE_RATIO = 3
# The outlier bound on units. Only rows at the policy's own prices are learned, so it need not allow
# for promotional lifts. The offset keeps small counts, whose ratios vary widely, within the bound.
_MAX_UNITS_RATIO, _UNITS_OFFSET = 5, 2
# A period is flagged as partial if its units are below this fraction of the recent units by more
# than this many Poisson standard deviations. The second condition protects low-volume shops.
_PARTIAL_PERIOD_FRACTION, _PARTIAL_PERIOD_Z_SCORE = 0.6, 3
_MAX_LISTED_ROW_COUNT = 5  # A message lists this many rows, and counts the rest.


def get_overridden_mask(
    decided_price: FloatArray, price: FloatArray, units: FloatArray
) -> BoolArray:
    """Return the mask of rows that sold at a price other than `decided_price`.

    Rows with zero `units` are excluded, since their `price` may be imputed.
    """
    is_different = np.abs(price - decided_price) > _PRICE_TOLERANCE * decided_price
    return np.asarray((units != 0) & is_different)


def compute_recent_prices(reports: pd.DataFrame, items: list[str]) -> FloatArray:
    """Return each item's median price in its latest periods with a sale, or NaN if too few."""
    sale_prices = reports["price"][reports["units"].to_numpy() > 0]
    recent_groups = sale_prices.groupby(level=0).tail(RECENT_PERIOD_COUNT).groupby(level=0)
    medians = recent_groups.median()[recent_groups.size() >= _MIN_RECENT_PERIOD_COUNT]
    return medians.reindex(items).to_numpy(float)


def get_unconfirmed_mask(
    price: FloatArray, recent_price: FloatArray, decided_price: FloatArray
) -> BoolArray:
    """Return the mask of rows whose `price` is an implausible change, or has not persisted.

    A change is implausible if it exceeds a factor of `_MAX_PRICE_RATIO`. A price has persisted if
    it equals `recent_price`. Where `decided_price` is NaN, the price history is arbitrary, so only
    the size of the change from `recent_price` is tested.
    """

    def compute_ratio(reference_price: FloatArray) -> FloatArray:
        return np.asarray(np.maximum(price / reference_price, reference_price / price))

    recent_ratio = compute_ratio(recent_price)
    return np.where(
        np.isnan(decided_price),
        recent_ratio > _MAX_PRICE_RATIO,
        (recent_ratio > 1 + _PRICE_TOLERANCE) | (compute_ratio(decided_price) > _MAX_PRICE_RATIO),
    )


def compute_max_units(usual_units: FloatArray, recent_units: FloatArray) -> FloatArray:
    """Return the outlier bound on units. It rises with `recent_units`, so growth is learned."""
    baseline = np.maximum(usual_units, recent_units)
    return np.asarray(_MAX_UNITS_RATIO * (baseline + _UNITS_OFFSET) - _UNITS_OFFSET)


def is_partial_period(units: FloatArray, recent_units: FloatArray) -> bool:
    """Return whether the total of `units` is too far below that of `recent_units` to be noise."""
    threshold = _PARTIAL_PERIOD_FRACTION * recent_units.sum()
    return bool(units.sum() < threshold - _PARTIAL_PERIOD_Z_SCORE * np.sqrt(threshold))


def format_rows(
    items: Sequence[str], mask: BoolArray, template: str = "", *columns: FloatArray
) -> str:
    """List the masked `items`, each followed by `template` formatted with its `columns`.

    Examples
    --------
    >>> format_rows(["tea", "jam"], np.array([False, True]), " at {:g}", np.array([1.5, 2.5]))
    '"jam" at 2.5'
    """
    rows = np.flatnonzero(mask)
    entries = [
        f'"{items[row]}"{template.format(*(column[row] for column in columns))}'
        for row in rows[:_MAX_LISTED_ROW_COUNT]
    ]
    if len(rows) > len(entries):
        entries.append(f"and {len(rows) - len(entries):,} more")
    return ", ".join(entries)
