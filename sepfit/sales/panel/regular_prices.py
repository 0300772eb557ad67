"""Inference of the regular price, and detection of discounts and promotion flags."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.calendar import Calendar
from sepfit.core.differences import ConsecutiveRowPairs, compute_log
from sepfit.core.grouping import compute_group_codes
from sepfit.core.headers import parse_header
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.tolerances import PRICE_RTOL, compute_true_fraction

# Fractions below the regular price. A cut of 5% is a discount; one of over 15% may be a promotion
# even if no column flags it.
_MIN_DISCOUNT, DEEP_DISCOUNT = 0.05, 0.15
# Deep discounts are temporary if over 30% of them end within 0.1% of the earlier regular price.
# A higher fraction treats more of them as permanent markdowns.
_MIN_REVERSION_FRACTION, _REVERSION_RTOL = 0.3, 1e-3
# The rolling median covers the longer of these. A longer window tolerates longer promotions, but
# takes longer to accept a permanent price cut.
_MIN_WINDOW_PERIODS, _MIN_WINDOW_DAYS = 13, 56


def infer_regular_prices(
    rows: pd.DataFrame, columns: ColumnRoles, *, is_centered: bool = False
) -> pd.Series:
    """Return each row's regular price: the stated one if positive, or else an inferred one.

    The inferred price is the row's own, unless that is a discount on the item's rolling median, in
    which case it is the median. A discount that lasts over half of the window therefore becomes the
    regular price. Without a time column, the median is over all of the item's rows. The
    window ends at the row, unless it `is_centered`.
    """
    price = rows[columns.price]
    stated_price = (
        rows[columns.regular_price].mask(lambda values: values <= 0)
        if columns.regular_price
        else None
    )
    if stated_price is not None and stated_price.notna().all():
        return stated_price
    item_codes = compute_group_codes(rows, columns.item)
    inference_mask = (
        np.ones(len(rows), bool)
        if stated_price is None
        else np.isin(item_codes, item_codes[stated_price.isna()])
    )
    price_by_item = price[inference_mask].groupby(item_codes[inference_mask])
    if columns.time is None:
        median_price = price_by_item.transform("median").reindex(price.index)
    else:
        window = max(
            _MIN_WINDOW_PERIODS,
            round(_MIN_WINDOW_DAYS / (Calendar.infer(rows[columns.time]).step_days or 7)),
        )
        median_price = (
            price_by_item.rolling(window, min_periods=1, center=is_centered)
            .quantile(0.5, "higher")
            .droplevel(0)
            .reindex(price.index)
        )
    inferred_price = price.mask(
        is_discounted(price.to_numpy(float), median_price.to_numpy(float)), median_price
    )
    return inferred_price if stated_price is None else stated_price.fillna(inferred_price)


def is_discounted(price: FloatArray, regular_price: FloatArray) -> BoolArray:
    """Return a mask of the prices that are at least `_MIN_DISCOUNT` below `regular_price`."""
    return price <= (1 - _MIN_DISCOUNT) * regular_price


def detect_temporary_discounts(
    rows: pd.DataFrame, columns: ColumnRoles, regular_price: pd.Series, is_flagged: BoolArray
) -> BoolArray:
    """Return a mask of unflagged deep discounts; all false unless such discounts often revert."""
    item_codes, price = compute_group_codes(rows, columns.item), rows[columns.price]
    is_deep = (price < (1 - DEEP_DISCOUNT) * regular_price) & ~is_flagged
    has_ended = is_deep.groupby(item_codes).shift(fill_value=False) & ~is_deep
    has_reverted = has_ended & np.isclose(
        price, regular_price.groupby(item_codes).shift(), rtol=_REVERSION_RTOL
    )
    return np.asarray(is_deep & (has_reverted.sum() > _MIN_REVERSION_FRACTION * has_ended.sum()))


def find_regular_price(
    price: FloatArray,
    numeric_columns: Mapping[str, FloatArray],
    item_codes: IntArray,
    row_pairs: ConsecutiveRowPairs,
    *,
    min_row_count: int = 20,
    min_equal_fraction: float = 0.3,
    max_equal_fraction: float = 0.99,
    max_price_ratio: float = 1.02,
    max_excess_fraction: float = 0.02,
) -> str | None:
    """Return the name of the first of `numeric_columns` that behaves like a regular price.

    Such a column changes less than `price`, and equals it in over `min_equal_fraction` of at
    least `min_row_count` rows; from `max_equal_fraction` it is a copy instead. To allow for data
    errors, `price` may exceed `max_price_ratio` times the column in under `max_excess_fraction` of
    the rows. Unlike the dearest product's price, it equals the price of most items at times.
    """
    for name, values in sorted(numeric_columns.items()):
        is_equal = np.isclose(values, price, rtol=PRICE_RTOL)
        if (
            min_equal_fraction
            < compute_true_fraction(is_equal, min_count=min_row_count)
            < max_equal_fraction
            and (np.bincount(item_codes, is_equal) > 0).mean() > 0.5
            and compute_true_fraction(price > max_price_ratio * values) < max_excess_fraction
            and abs(row_pairs.compute_difference(values)).sum()
            < abs(row_pairs.compute_difference(price)).sum()
            and "competitor" not in parse_header(name)
        ):
            return name
    return None


def is_promotion_indicator(
    is_active: BoolArray,
    discount: FloatArray,
    *,
    min_group_size: int = 3,
    min_difference: float = 0.02,
    min_z_score: float = 2,
) -> bool:
    """Return whether the mean `discount` is higher where `is_active` (two-sample z-test).

    Each group needs `min_group_size` rows. The difference must exceed `min_z_score` standard errors
    and `min_difference`, so that a negligible one does not pass in a large sample.
    """
    if min(is_active.sum(), (~is_active).sum()) < min_group_size:
        return False
    standard_error = discount.std() * np.sqrt(1 / is_active.sum() + 1 / (~is_active).sum())
    return bool(
        discount[is_active].mean() - discount[~is_active].mean()
        > max(min_difference, min_z_score * standard_error)
    )


def is_discount_indicator(
    name: str,
    flags: Mapping[str, BoolArray],
    discount: FloatArray,
    units: FloatArray,
    price: FloatArray,
    row_pairs: ConsecutiveRowPairs,
    *,
    min_exact_jaccard: float = 0.98,
    min_loose_jaccard: float = 0.8,
    max_t_statistic: float = 3,
) -> bool:
    """Return whether `flags[name]` is determined by `discount` and the other `flags`.

    It is if its Jaccard index with the discounts that no other flag marks exceeds
    `min_exact_jaccard`. An inferred regular price misses some discounts, so `min_loose_jaccard`
    with those or with all discounts also suffices, unless the flag has an effect on `units` beyond
    that of `price`, as advertising does. That effect is tested against `max_t_statistic` in a
    first-difference OLS regression; a higher value discards more advertising flags.
    """
    is_active = flags[name]
    other_flags = [flag for other_name, flag in flags.items() if other_name != name]
    has_discount = discount > PRICE_RTOL
    has_unflagged_discount = has_discount & ~np.any(other_flags, axis=0)
    if other_flags and _compute_jaccard(is_active, has_unflagged_discount) > min_exact_jaccard:
        return True
    if not any(
        _compute_jaccard(is_active, discount_mask) > min_loose_jaccard
        for discount_mask in (has_discount, has_unflagged_discount)
    ):
        return False
    log_units_change = row_pairs.compute_difference(compute_log(units + units[units > 0].min() / 2))
    design = np.column_stack(
        [
            row_pairs.compute_difference(regressor)
            for regressor in (
                np.array([is_active, *other_flags], float).T,
                compute_log(price),
                compute_log(1 - discount) ** 2,
            )
        ]
    )
    inverse_gram = np.linalg.pinv(design.T @ design)
    coefficients = inverse_gram @ design.T @ log_units_change
    residual_std = np.std(log_units_change - design @ coefficients)
    return bool(abs(coefficients[0]) < max_t_statistic * residual_std * np.sqrt(inverse_gram[0, 0]))


def _compute_jaccard(first_mask: BoolArray, second_mask: BoolArray) -> float:
    """Return the size of the masks' intersection over that of their union; 0 for a tiny union."""
    return compute_true_fraction((first_mask == second_mask)[first_mask | second_mask])
