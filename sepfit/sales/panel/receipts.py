"""Aggregation of receipt lines by item and period, and inference of the posted price.

Aggregation chooses the period length, drops partly covered first and last periods, and sums the
lines of each item and period.

The price of an aggregated row is the posted (shelf) price: the mode over the lines that are neither
bulk orders nor at a secondary price. Revenue divided by units would be endogenous: it falls with
every discounted large order, which a model would attribute to elasticity.
"""

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.errors import format_count
from sepfit.core.grouping import compute_group_codes
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.periods import (
    PERIODS,
    count_item_periods,
    truncate_to_day,
    truncate_to_period,
)
from sepfit.sales.recipe import ColumnRoles, RowLayout
from sepfit.sales.schema.items import MAX_DUPLICATE_KEY_FRACTION, get_group_start_mask, sort_rows

# A longer period is chosen while items sell in under half of their periods, provided that it leaves
# at least 16 periods. This trades fewer zero rows against fewer observations.
_MIN_SALE_PERIOD_FRACTION, _MIN_PERIOD_COUNT = 0.5, 16
# A first or last period is partial below this fraction of the median number of trading days. The
# median needs at least 4 periods to be representative.
_MIN_COVERAGE_FRACTION, _MIN_COVERAGE_PERIOD_COUNT = 0.75, 4
# Below both of these, a day outside the file is indistinguishable from a day without a sale.
_MIN_DAYS_PER_PERIOD, _MIN_LINES_PER_DAY = 5, 5
# The bulk threshold is a low quantile of the sizes of discounted lines, per item and over the file,
# so that stray discounts do not set it. It applies if over half of the lines that reach it are
# discounted.
_ITEM_BULK_QUANTILE, _POOLED_BULK_QUANTILE, _MIN_BULK_DISCOUNT_FRACTION = 0.1, 0.02, 0.5
# A price is secondary if it co-occurs with a more frequent one on at least 2 days, and on at least
# a quarter of its days. A price change during a day causes a single co-occurrence.
_MIN_SECONDARY_DAY_COUNT, _MIN_SECONDARY_DAY_FRACTION = 2, 0.25


def choose_period(rows: pd.DataFrame, time_column: str, item_columns: list[str]) -> str:
    """Return the shortest of `PERIODS` in which items sell at least every other period."""
    best_period = PERIODS[0]
    item_codes = compute_group_codes(rows, item_columns)
    for period in PERIODS:
        ranks, periods = pd.factorize(truncate_to_period(rows[time_column], period), sort=True)
        if period != best_period and len(periods) < _MIN_PERIOD_COUNT:
            break
        best_period = period
        observed_count, span_count = count_item_periods(ranks, item_codes)
        if observed_count >= _MIN_SALE_PERIOD_FRACTION * span_count:
            break
    return best_period


def drop_partial_periods(
    rows: pd.DataFrame, time_column: str, period: str, notes: NoteLog
) -> pd.DataFrame:
    """Drop a partly covered first or last period, whose total would understate demand."""
    days = rows[time_column].dt.normalize()
    period_starts = truncate_to_period(rows[time_column], period)
    day_counts = days.groupby(period_starts).nunique()
    if len(day_counts) < _MIN_COVERAGE_PERIOD_COUNT or (
        day_counts.median() < _MIN_DAYS_PER_PERIOD
        and len(rows) < _MIN_LINES_PER_DAY * days.nunique()
    ):
        return rows
    boundary_counts = day_counts.iloc[[0, -1]]
    is_partial = period_starts.isin(
        boundary_counts.index[boundary_counts < _MIN_COVERAGE_FRACTION * day_counts.median()]
    )
    return notes.drop_rows(
        rows, is_partial, time_column, f"in a first or last {period} that is only partly covered"
    )


def merge_lines(
    rows: pd.DataFrame, columns: ColumnRoles, time_column: str, layout: RowLayout, notes: NoteLog
) -> tuple[pd.DataFrame, list[str]]:
    """Aggregate `rows` by item and period, sorted by period and item.

    Units and revenue are summed, other float columns are averaged, and the rest take their first
    value. For receipts, the price is the posted price, and the second result lists the columns
    without a role that vary between lines of one item and day.
    """
    days = truncate_to_day(rows[time_column])
    if layout.period is not None:
        rows = rows.assign(**{time_column: truncate_to_period(rows[time_column], layout.period)})
    rows = sort_rows(rows, columns.keys)
    key_codes = np.cumsum(get_group_start_mask(rows, columns.keys)) - 1
    if not (merged_count := len(rows) - key_codes[-1] - 1):
        return rows, []
    reason = (
        f"Added {format_count(merged_count, 'row')} to another of the same item and "
        f"{layout.period or 'period'}."
    )
    notes.add_note("rows merged", columns.units, reason, merged_count)

    groups, is_first = rows.groupby(key_codes), ~pd.Index(key_codes).duplicated()
    merged_rows = rows[is_first].copy()
    for name in rows.select_dtypes(float).columns.difference(columns.keys):
        # Rounding removes the floating-point error in a mean of equal values.
        merged_rows[name] = groups[name].mean().round(9).to_numpy()
    for name in filter(None, [columns.units, columns.revenue]):
        if name in rows.columns:
            merged_rows[name] = groups[name].sum().to_numpy()
    if not layout.has_receipts:
        return merged_rows, []

    posted_price = pd.Series(infer_posted_prices(rows, columns, days, key_codes), merged_rows.index)
    item_codes = compute_group_codes(merged_rows, columns.item)
    posted_price = posted_price.groupby(item_codes).ffill().groupby(item_codes).bfill()
    merged_rows[columns.price] = posted_price.fillna(
        groups[columns.price].median().set_axis(merged_rows.index)
    )

    other_columns = [name for name in rows.columns if name not in columns.names]
    daily_groups = rows[other_columns].groupby([key_codes, days.loc[rows.index]])
    is_varying = (daily_groups.nunique(dropna=False) > 1)[daily_groups.size() > 1]
    return merged_rows, [
        name for name in other_columns if is_varying[name].mean() > MAX_DUPLICATE_KEY_FRACTION
    ]


def infer_posted_prices(
    lines: pd.DataFrame, columns: ColumnRoles, days: pd.Series, key_codes: IntArray
) -> FloatArray:
    """Return the posted price of each item and period; NaN if none of its lines is eligible.

    `key_codes` numbers the (item, period) of each line, and indexes the result.
    """
    sales = pd.DataFrame(
        {
            "item": compute_group_codes(lines, columns.item),
            "day": days.loc[lines.index],
            "cell": key_codes,
            "price": lines[columns.price],
            "units": lines[columns.units],
        }
    ).query("units >= 0 and price > 0")
    sales["visit"] = compute_group_codes(sales, ["item", "day"])
    sales = sales[~_find_bulk_lines(sales)]
    sales = sales[~_find_secondary_price_lines(sales)]
    return _find_modal_price(sales, "cell").reindex(range(key_codes.max() + 1)).to_numpy(float)


def _find_bulk_lines(sales: pd.DataFrame) -> BoolArray:
    """Return a mask of the lines whose size usually gets a quantity discount.

    A line is discounted if it is priced below the mode of the item's small lines of the same day.
    """
    item_codes, units = sales["item"], sales["units"]
    is_small = units <= units.groupby(item_codes).transform("median")
    reference_price = sales["visit"].map(_find_modal_price(sales[is_small], "visit"))
    is_comparable = ~is_small & reference_price.notna()
    is_discounted = ~is_small & (sales["price"] < reference_price)
    is_bulk = np.zeros(len(sales), bool)
    # The pooled threshold covers items with too few comparable lines to estimate their own.
    item_threshold = (
        units.where(is_discounted)
        .groupby(item_codes)
        .transform("quantile", _ITEM_BULK_QUANTILE, "lower")
    )
    for threshold in (item_threshold, units[is_discounted].quantile(_POOLED_BULK_QUANTILE)):
        is_large = ~is_small & (units >= threshold)
        discount_indicator = is_discounted.where(is_comparable & is_large).astype(float)
        is_bulk |= is_large & (
            discount_indicator.groupby(item_codes)
            .transform("mean")
            .fillna(discount_indicator.mean())
            > _MIN_BULK_DISCOUNT_FRACTION
        )
    return np.asarray(is_bulk)


def _find_secondary_price_lines(sales: pd.DataFrame) -> BoolArray:
    """Return a mask of the lines at a price that often co-occurs with a more frequent one.

    An example is a non-member price charged on the same days as the member price.
    """
    sales = sales.assign(tier=compute_group_codes(sales, ["item", "price"]))
    sales["weight"] = sales.groupby("tier")["tier"].transform("size")
    daily_tiers = sales.drop_duplicates(["visit", "tier"])
    daily_tiers = daily_tiers[daily_tiers.duplicated("visit", keep=False)]
    is_minority = daily_tiers["weight"] < daily_tiers.groupby("visit")["weight"].transform("max")
    minority_counts = is_minority.groupby(daily_tiers["tier"]).sum()
    day_counts = sales.groupby("tier")["visit"].nunique()[minority_counts.index]
    is_secondary = (minority_counts >= _MIN_SECONDARY_DAY_COUNT) & (
        minority_counts >= _MIN_SECONDARY_DAY_FRACTION * day_counts
    )
    return sales["tier"].isin(minority_counts.index[is_secondary]).to_numpy()


def _find_modal_price(sales: pd.DataFrame, key: str) -> pd.Series:
    """Return the most frequent price for each value of `key`; the highest one in a tie."""
    line_counts = sales.groupby([key, "price"]).size().rename("votes").reset_index()
    return line_counts.sort_values(["votes", "price"], kind="stable").groupby(key)["price"].last()
