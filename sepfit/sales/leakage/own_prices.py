"""Detection of columns that repeat the row's own price, for all items or for some of them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.differences import ConsecutiveRowPairs, is_same_product_line
from sepfit.core.labels import factorize_labels, look_up_labels
from sepfit.sales.recipe import ColumnRoles, ItemLabels
from sepfit.sales.tolerances import (
    PRICE_RTOL,
    compute_true_fraction,
    infer_resolution,
)

# A column has the scale of a price if its median ratio to the price is in this range.
_MIN_PRICE_RATIO, _MAX_PRICE_RATIO = 0.3, 3
# A column is a label's own price if it equals the price in at least 98% of at least 5 rows, or if
# it has the same log change in at least 95% of at least 8 changes.
_MIN_EQUAL_FRACTION, _MIN_EQUAL_ROW_COUNT = 0.98, 5
_MIN_COMOVEMENT_FRACTION, _MIN_CHANGE_COUNT = 0.95, 8


def has_price_scale(values: FloatArray, price: FloatArray) -> bool:
    """Return whether the positive `values` have the order of magnitude of `price`."""
    ratios = (values / price)[values > 0]
    return bool(len(ratios) and _MIN_PRICE_RATIO < np.median(ratios) < _MAX_PRICE_RATIO)


def find_own_price_items(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    values: FloatArray,
    row_pairs: ConsecutiveRowPairs,
    *,
    min_log_change: float = 1e-3,
    rtol: float = 0.03,
) -> ItemLabels:
    """Return the items for which `values` is their own price, or a constant multiple of it.

    The result uses the item column that covers the most rows with the fewest labels: a brand, not
    each of its stores. Beyond the rounding error of `values`, a log price change counts if it
    exceeds `min_log_change`, and the log change of `values` must match it within `rtol`.
    """
    price = rows[columns.price].to_numpy(float)
    value_change, price_change = map(row_pairs.compute_log_difference, (values, price))
    rounding_error = (
        infer_resolution(values) / np.where(values > 0, values, np.nan)[row_pairs.later]
    )
    # Each of the two rows of a pair contributes a rounding error.
    has_changed = (np.abs(value_change) > 2 * rounding_error) | (
        np.abs(price_change) > 2 * rounding_error + min_log_change
    )
    is_comoving = (
        has_changed
        & (np.abs(value_change - price_change) <= rtol * np.abs(price_change) + rounding_error)
        & (np.abs(price_change) > 0)
    )
    is_equal = np.isclose(values, price, rtol=PRICE_RTOL)
    if not (is_comoving.any() or is_equal.any()):
        return {}

    best_candidate: tuple[int, int, ItemLabels] = (0, 0, {})
    for name in columns.item:
        codes, labels = factorize_labels(rows[[name]])
        row_counts, equal_counts = np.bincount(codes), np.bincount(codes, is_equal)
        change_counts, comovement_counts = (
            np.bincount(codes[row_pairs.later], mask, len(labels))
            for mask in (has_changed, is_comoving)
        )
        is_own_price = (
            (equal_counts >= _MIN_EQUAL_FRACTION * row_counts)
            & (row_counts >= _MIN_EQUAL_ROW_COUNT)
        ) | (
            (comovement_counts >= _MIN_COMOVEMENT_FRACTION * change_counts)
            & (change_counts >= _MIN_CHANGE_COUNT)
        )
        if is_own_price.any():
            candidate = (
                int(row_counts[is_own_price].sum()),
                -int(is_own_price.sum()),
                {name: sorted(np.array(labels)[is_own_price].tolist())},
            )
            best_candidate = max(best_candidate, candidate, key=lambda entry: entry[:2])
    return best_candidate[2]


def find_correlated_products(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    values: FloatArray,
    row_pairs: ConsecutiveRowPairs,
    item_columns: Iterable[str],
) -> ItemLabels:
    """Return the labels in `item_columns` whose log price changes correlate with those of `values`.

    The correlation is uncentered, and `is_same_product_line` decides whether it is high enough.
    """
    x = row_pairs.compute_log_difference(values)
    y = row_pairs.compute_log_difference(rows[columns.price].to_numpy(float)) * ~np.isnan(x)
    x, correlated_items = np.nan_to_num(x), {}
    for name in item_columns:
        codes, labels = factorize_labels(rows[[name]])
        sum_xy, sum_yy, sum_xx, joint_change_counts = (
            np.bincount(codes[row_pairs.later], terms, len(labels)).astype(float)
            for terms in (y * x, y**2, x**2, y * x != 0)
        )
        correlation = sum_xy / np.sqrt(np.maximum(sum_yy * sum_xx, 1e-30))
        if correlated_labels := sorted(
            np.array(labels)[is_same_product_line(correlation, joint_change_counts)].tolist()
        ):
            correlated_items[name] = correlated_labels
    return correlated_items


def get_item_mask(rows: pd.DataFrame, item_labels: ItemLabels) -> BoolArray:
    """Return a mask of the `rows` that have any of `item_labels`."""
    mask = np.zeros(len(rows), bool)
    for name, labels in item_labels.items():
        mask |= look_up_labels(rows[[name]], labels) >= 0
    return mask


def is_price_copy(
    values: FloatArray,
    price: FloatArray,
    row_pairs: ConsecutiveRowPairs,
    *,
    is_competitor: bool,
    min_fraction: float = 0.5,
    min_excess_fraction: float = 0.15,
    min_competitor_fraction: float = 0.9,
    min_lag_fraction: float = 0.9,
) -> bool:
    """Return whether the positive `values` equal `price` too often for coincidence.

    The fraction of equal rows must exceed `min_fraction`, or exceed the chance rate by
    `min_excess_fraction`. Competitors match prices, so their columns need `min_competitor_fraction`
    instead. A column that equals the previous price more often, and in over `min_lag_fraction` of
    the rows, is a lagged price and not a copy.
    """
    if np.isin(values[row_pairs.later], [0, 1]).all():
        return False
    # Prices on one price ladder coincide by chance; matches with the next price estimate how often.
    equal_fraction, chance_fraction, lag_fraction = (
        compute_true_fraction(np.isclose(candidate, reference, rtol=PRICE_RTOL)[candidate > 0])
        for candidate, reference in [
            (values[row_pairs.later], price[row_pairs.later]),
            (values[row_pairs.earlier], price[row_pairs.later]),
            (values[row_pairs.later], price[row_pairs.earlier]),
        ]
    )
    if lag_fraction > max(equal_fraction, min_lag_fraction):
        return False
    return (
        equal_fraction > min_competitor_fraction
        if is_competitor
        else equal_fraction > min_fraction or equal_fraction > chance_fraction + min_excess_fraction
    )
