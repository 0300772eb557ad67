"""Imputation of zero-unit rows for periods in which an item was on sale but has no row."""

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.differences import ConsecutiveRowPairs
from sepfit.core.errors import format_count
from sepfit.core.grouping import (
    compute_group_codes,
    compute_row_keys,
    find_last_matches,
    is_functionally_dependent,
)
from sepfit.sales.io.limits import check_limit
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.periods import list_trading_periods
from sepfit.sales.panel.regular_prices import infer_regular_prices, is_discounted
from sepfit.sales.recipe import ColumnRoles, Recipe
from sepfit.sales.schema.items import sort_rows
from sepfit.sales.tolerances import compute_true_fraction

# A run of zeros less probable than this is treated as unavailability, and is not filled. The limit
# is stricter after an item's last row, where the item may have been discontinued.
_MIN_GAP_PROBABILITY, _MIN_TRAILING_GAP_PROBABILITY = 1e-4, 1e-2
# Zeros count as omitted if rows of one unit are at least 2% of the rows, number at least 5, and
# outnumber rows of zero units by over 100 to 1. Higher values leave more files unfilled.
_MIN_ONES_FRACTION, _MIN_ONES_COUNT, _MIN_ONES_PER_ZERO = 0.02, 5, 100
_MIN_SHARED_PRICE_FRACTION = 0.9  # Stores share prices if this fraction of a product's rows agree.


def detect_omitted_zeros(rows: pd.DataFrame, columns: ColumnRoles) -> bool:
    """Return whether the units are zero-truncated counts, with many ones and almost no zeros."""
    units = rows[columns.units]
    ones_count = (units == 1).sum()
    return bool(
        (units % 1 == 0).all()
        and ones_count >= max(_MIN_ONES_FRACTION * len(units), _MIN_ONES_COUNT)
        and (units == 0).sum() < ones_count / _MIN_ONES_PER_ZERO
    )


def fill_gaps(
    rows: pd.DataFrame,
    recipe: Recipe,
    time_column: str,
    unavailable_keys: pd.DataFrame,
    notes: NoteLog,
) -> pd.DataFrame:
    """Add zero-unit rows that carry forward the item's cost and context.

    A gap of n periods is filled if p ** n is large enough, where p is the item's probability of
    zero sales in a period. Among receipts, interior gaps are always filled. No row is added for
    `unavailable_keys`, the keys of rows that the file has but that were dropped.
    """
    columns, is_receipts, carried_columns = (
        recipe.columns,
        recipe.layout.has_receipts,
        recipe.features.context,
    )
    periods = list_trading_periods(rows[time_column])
    item_codes = compute_group_codes(rows, columns.item)
    period_index = periods.get_indexer(pd.Index(rows[time_column]))
    row_pairs = ConsecutiveRowPairs.from_items(item_codes)
    next_period_index = np.full(len(rows), len(periods))
    next_period_index[row_pairs.earlier] = period_index[row_pairs.later]
    is_last, gap_lengths = next_period_index == len(periods), next_period_index - period_index - 1

    gap_log_probability = gap_lengths * np.log(
        _estimate_zero_probability(
            rows[columns.units].to_numpy(), item_codes, gap_lengths * ~is_last, is_receipts
        )
    )
    is_plausible = np.where(
        is_last,
        gap_log_probability > np.log(_MIN_TRAILING_GAP_PROBABILITY),
        is_receipts | (gap_log_probability > np.log(_MIN_GAP_PROBABILITY)),
    )
    gap_lengths = gap_lengths * is_plausible
    check_limit("rows once periods without a sale are filled in", len(rows) + gap_lengths.sum())

    source_index = np.repeat(np.arange(len(rows)), gap_lengths)
    offset_in_gap = np.arange(len(source_index)) - np.repeat(
        np.cumsum(gap_lengths) - gap_lengths, gap_lengths
    )
    copied_columns = [
        *columns.item,
        columns.price,
        *filter(None, [columns.cost, columns.regular_price]),
        *carried_columns,
    ]
    zero_rows = rows[list(dict.fromkeys(copied_columns))].iloc[source_index].reset_index(drop=True)
    zero_rows[time_column] = periods[period_index[source_index] + 1 + offset_in_gap]
    zero_rows[columns.units] = 0.0
    if recipe.layout.gap_price == "imputed" and len(zero_rows):
        price_index = _find_peer_rows(rows, zero_rows, columns)
        if (is_unknown := price_index < 0).any():
            price_index[is_unknown] = _choose_price_rows(rows, columns, source_index, row_pairs)[
                is_unknown
            ]
        for name in filter(
            None, [columns.price, columns.regular_price, *recipe.features.promotions]
        ):
            zero_rows[name] = rows[name].array.take(price_index)
    # A column that is constant within each period, such as a holiday flag, comes from other items.
    for name in carried_columns:
        if is_functionally_dependent(rows, name, [time_column]) and not rows[time_column].is_unique:
            value_by_period = rows.groupby(time_column)[name].first()
            zero_rows[name] = (
                zero_rows[time_column]
                .map(value_by_period)
                .where(zero_rows[time_column].isin(value_by_period.index), zero_rows[name])
            )
    if len(unavailable_keys):
        row_keys = compute_row_keys(pd.concat([zero_rows[columns.keys], unavailable_keys]))
        zero_rows = zero_rows[~np.isin(row_keys[: len(zero_rows)], row_keys[len(zero_rows) :])]
    if zero_rows.empty:
        return rows

    reason = (
        f"Added {format_count(len(zero_rows), 'row')} of zero units, at the "
        f"{recipe.layout.gap_price} price, for periods without a sale."
    )
    notes.add_note("rows added", columns.units, reason, len(zero_rows))
    return sort_rows(pd.concat([rows, zero_rows], ignore_index=True), columns.keys)


def _choose_price_rows(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    last_index: IntArray,
    row_pairs: ConsecutiveRowPairs,
) -> IntArray:
    """Return the index in `rows` of the row whose price each zero row probably had.

    `last_index` holds the row before each zero row's gap. The result is the item's last
    undiscounted row up to that one, or a discount that borders on the zero row. Extending
    every discount would bias the elasticity toward zero, and extending none away from it. For
    negative binomial counts of any mean, zeros number in proportion to n1 ** 2 / n2 (Chao 1987),
    where nk counts the rows of k units. That gives the zeros at a discount, and their depths.
    """
    price, units = (rows[name].to_numpy(float) for name in (columns.price, columns.units))
    regular_price = infer_regular_prices(rows, columns, is_centered=True).to_numpy(float)
    is_discount, log_ratio = is_discounted(price, regular_price), np.log(price / regular_price)
    row_numbers, next_rows = pd.Series(np.arange(len(rows))), np.arange(len(rows))
    next_rows[row_pairs.earlier] = row_pairs.later
    next_index = next_rows[last_index]
    regular_rows = row_numbers.mask(is_discount).groupby(compute_group_codes(rows, columns.item))
    regular_index = (
        regular_rows.ffill().fillna(regular_rows.bfill()).fillna(row_numbers).to_numpy(int)
    )
    has_continued = (price[last_index] == price[next_index]) & (next_index != last_index)
    price_index = np.where(has_continued, last_index, regular_index[last_index])
    if 0 < is_discount.sum() < len(rows):
        discount_zeros, regular_zeros = (
            (np.sum(units[mask] == 1) ** 2 + 1) / (np.sum(units[mask] == 2) + 1)
            for mask in (is_discount, ~is_discount)
        )
        quota = (
            len(last_index) * discount_zeros / (discount_zeros + regular_zeros)
            - is_discount[price_index].sum()
        )
        odds_ratio = discount_zeros / regular_zeros * (len(rows) / is_discount.sum() - 1)
        odds = is_discount * odds_ratio ** (log_ratio / log_ratio[is_discount].mean())
        is_first, is_last = (
            np.diff(last_index, prepend=-1) != 0,
            np.diff(last_index, append=-1) != 0,
        )
        neighbor_index = np.where(is_first & is_discount[last_index], last_index, next_index)
        weights = (
            odds[neighbor_index]
            * ~has_continued
            * np.where(neighbor_index == last_index, is_first, is_last)
        )
        is_extended = (
            np.random.default_rng(0).random(len(weights)) * weights.sum() < quota * weights
        )
        price_index = np.where(is_extended, neighbor_index, price_index)

    return price_index


def _find_peer_rows(rows: pd.DataFrame, zero_rows: pd.DataFrame, columns: ColumnRoles) -> IntArray:
    """Return each zero row's product in another store's `rows` if stores share prices, else -1."""
    price = rows[columns.price].to_numpy(float)
    for name in columns.item if len(columns.item) > 1 else []:
        keys = [key for key in columns.keys if key != name]
        peer_index = find_last_matches(rows, rows, keys)
        is_shared = (price == price[peer_index])[peer_index != np.arange(len(rows))]
        if compute_true_fraction(is_shared) > _MIN_SHARED_PRICE_FRACTION:
            return find_last_matches(zero_rows, rows, keys)
    return np.full(len(zero_rows), -1)


def _estimate_zero_probability(
    units: FloatArray, item_codes: IntArray, interior_gap_lengths: IntArray, is_receipts: bool
) -> FloatArray:
    """Return, for each row, the probability that its item has zero sales in a period."""
    row_counts = np.bincount(item_codes)
    if is_receipts:
        zero_counts = np.bincount(item_codes, interior_gap_lengths)
        probability = zero_counts / (zero_counts + row_counts)
    else:
        # The gaps may be unavailability, so estimate from the observed units: the larger of the
        # frequency of ones and the Poisson probability of zero, exp(-mean units).
        probability = np.maximum(
            np.bincount(item_codes, units == 1) / (row_counts + 1),
            np.exp(-np.bincount(item_codes, units) / row_counts),
        )
    return np.asarray(np.maximum(probability, 1e-12)[item_codes])
