"""Elasticities of items, and of groups of items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import compute_group_codes, find_last_matches, is_functionally_dependent
from sepfit.core.headers import require_column
from sepfit.core.labels import get_any_active_mask
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.model.price.response import PriceResponse
from sepfit.sales.table import SalesTable, compute_item_codes

# Promotion elasticities are evaluated at the median of the discounts above `_MIN_DISCOUNT`, which
# excludes rounding differences, or at `_DEFAULT_DISCOUNT` if there are none.
_MIN_DISCOUNT, _DEFAULT_DISCOUNT = 0.01, 0.15


def select_typical_rows(sales: SalesTable, *, best_seller_count: int | None = None) -> pd.DataFrame:
    """Return each item's latest row of `sales.X` at its median price, sorted by item.

    With `best_seller_count`, return only that many items, in descending order of total units.
    """
    item_codes, price = compute_item_codes(sales), sales.X[sales.roles["price"]]
    is_median_price = price == price.groupby(item_codes).transform("quantile", 0.5, "lower")
    # Prefer rows without a promotion flag, since a promotion changes the price response.
    is_unpromoted = ~get_any_active_mask(sales.X, sales.roles.get("promotion", []))
    priority = pd.Series(is_median_price.to_numpy() * (1 + is_unpromoted), price.index)[::-1]
    row_labels = priority.groupby(item_codes[::-1]).idxmax()
    if best_seller_count is None:
        return sales.X.reindex(row_labels).sort_values(sales.roles["item"] or [])
    best_sellers = sales.y.groupby(item_codes).sum().nlargest(best_seller_count).index
    return sales.X.reindex(row_labels[best_sellers])


def select_best_sellers(sales: SalesTable, count: int) -> pd.DataFrame:
    """Return one row for each of the `count` items with the most units, in descending order.

    With a time column, these are the rows at which `item_elasticities` evaluates the items.
    """
    rows = select_typical_rows(sales) if sales.roles["time"] is None else sales.current_rows
    total_units = sales.y.groupby(compute_item_codes(sales)).transform("sum")
    latest_indices = _find_latest_indices(sales, rows)
    order = np.argsort(-total_units.to_numpy(float)[latest_indices], kind="stable")[:count]
    return rows.set_axis(sales.X.index[latest_indices]).iloc[order]


def format_item_names(sales: SalesTable, rows: pd.DataFrame) -> list[str]:
    """Return each row's item key, joined by " / ", or "the item" if there are no item columns."""
    if not (item_columns := sales.roles["item"]):
        return ["the item"] * len(rows)
    return [" / ".join(map(str, parts)) for parts in rows[item_columns].itertuples(index=False)]


def item_elasticities(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Tabulate each item's elasticities for the next period, at its regular price.

    Without a time column, they are means over the item's rows with no active promotion flag,
    weighted by expected units.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The fitted model.
    sales : SalesTable
        The sales, from `read_sales`.
    by : str or sequence of str, optional
        Columns to aggregate by, with items weighted by their mean revenue per period. An empty
        list gives one row for all the items. Default: one row for each item.
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    DataFrame
        The item columns and the price or, with `by`, those columns and `item_count`. `elasticity`
        is with respect to a permanent change of the regular price, and `promotion_elasticity` to
        the depth of a temporary discount; each has `_lower` and `_upper` bounds. `identified`
        refers to `elasticity`, and `unidentified_cause` gives the reason if it is false.
        `own_data_weight` is the weight in `elasticity` of the item's own price changes, as opposed
        to other items and the prior. Without `by`, `segment` is included if there are several.

    Raises
    ------
    InputError
        If a column of `by` does not exist or varies within an item, `level` is not between 0 and 1,
        or `sales` lacks a column that `model` was fitted with.
    NotFittedError
        If `model` is not fitted.
    """
    item_columns, price_column = sales.roles["item"] or [], sales.roles["price"]
    rows = sales.X if sales.roles["time"] is None else sales.current_rows
    regular_response = model.price_response(rows, promoted=False)
    responses = regular_response, _build_promotion_response(model, sales, rows)
    item_codes = compute_group_codes(rows, item_columns)
    # Without a time column, `rows` includes promoted rows, which get a negligible weight.
    units = np.maximum(
        regular_response.units(regular_response.price) * ~regular_response.promoted, 1e-12
    )
    weight = units / np.bincount(item_codes, units)[item_codes]

    if by is None:
        group_codes = item_codes
        keys = rows[[*item_columns, price_column]].groupby(item_codes).first()
        keys[price_column] = rows[price_column].groupby(item_codes).median()
        tables = [_tabulate_items(response, weight, item_codes, level) for response in responses]
    else:
        group_keys = select_group_columns(sales, rows, [by] if isinstance(by, str) else by)
        group_codes = compute_group_codes(group_keys, group_keys.columns.tolist())
        weight = weight * _compute_revenue(sales, rows)
        keys = group_keys[~pd.Index(group_codes).duplicated()].reset_index(drop=True)
        keys["item_count"] = pd.Series(item_codes).groupby(group_codes).nunique()
        tables = [
            response.average_elasticity(weight, group_codes, level=level) for response in responses
        ]

    table = pd.concat([keys, tables[0]], axis=1)
    if by is None and (segments := model.segments(rows)).nunique() > 1 and "segment" not in table:
        table["segment"] = segments.groupby(item_codes).first()
    table = table.join(tables[1].drop(columns="identified").add_prefix("promotion_"))
    own_weight = np.bincount(group_codes, weight * model.get_own_data_weight(rows))
    table["own_data_weight"] = own_weight / np.bincount(group_codes, weight)
    causes = (
        pd.Series(model.explain_unidentified(rows)).groupby(group_codes).agg(_get_most_frequent)
    )
    table["unidentified_cause"] = causes.mask(table["identified"], "")
    sort_columns = item_columns if by is None else keys.columns[:-1].tolist()
    return table.sort_values(sort_columns).reset_index(drop=True)


def _tabulate_items(
    response: PriceResponse, weight: FloatArray, item_codes: IntArray, level: float
) -> pd.DataFrame:
    """Return each item's elasticity, as a weighted mean if items have several rows."""
    if len(response) == item_codes.max() + 1:
        return response.elasticity(response.price, level=level)
    return response.average_elasticity(weight, item_codes, level=level)


def _build_promotion_response(
    model: SeparableDemandRegressor, sales: SalesTable, rows: pd.DataFrame
) -> PriceResponse:
    """Return the price response of `rows` at the median discount in `sales`."""
    price_column = sales.roles["price"]
    discount = 1 - sales.X[price_column] / sales.regular_price
    is_discounted = discount > _MIN_DISCOUNT
    depth = discount[is_discounted].median() if is_discounted.any() else _DEFAULT_DISCOUNT
    discounted_rows = rows.assign(**{price_column: rows[price_column] * (1 - depth)})
    return model.price_response(discounted_rows, promoted=True, regular_price=rows[price_column])


def select_group_columns(sales: SalesTable, rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return the columns `by` for `rows`. With a time column, each must be constant per item."""
    frame, item_columns = sales.frame, sales.roles["item"] or []
    names = list(dict.fromkeys(require_column(name, frame.columns, "--by") for name in by))
    if sales.roles["time"] is None:
        return frame[names]
    varying_columns = [
        name for name in names if not is_functionally_dependent(frame, name, item_columns)
    ]
    if varying_columns:
        raise InputError(
            f"{format_quoted_list(varying_columns)} changes within an item, so items cannot be "
            "grouped by it (--by). Name an item column or an attribute of the items."
        )
    return frame[names].iloc[_find_latest_indices(sales, rows)].reset_index(drop=True)


def _find_latest_indices(sales: SalesTable, rows: pd.DataFrame) -> IntArray:
    """Return, for each of `rows`, the index of its item's latest row in `sales.X`."""
    return find_last_matches(rows, sales.X, sales.roles["item"] or [])


def _compute_revenue(sales: SalesTable, rows: pd.DataFrame) -> FloatArray:
    """Return the mean revenue per period of each row's item."""
    revenue = sales.X[sales.roles["price"]] * sales.y
    means = revenue.groupby(compute_item_codes(sales)).transform("mean")
    return np.asarray(np.maximum(means.to_numpy(float)[_find_latest_indices(sales, rows)], 1e-12))


def _get_most_frequent(causes: pd.Series) -> str:
    return str(causes.iloc[0] if len(causes) == 1 else causes.mode().iloc[0])


def segment_elasticities(by_item: pd.DataFrame) -> pd.DataFrame:
    """Summarize the distribution of the identified elasticities in each segment.

    Parameters
    ----------
    by_item : DataFrame
        The result of `item_elasticities`. Without a `segment` column, all items form the segment
        "all"; items with a missing segment form "none".

    Returns
    -------
    DataFrame
        One row for each `segment`, with the number of `items` and their `identified_share`.
        `median_elasticity`, `steepest_tenth` and `flattest_tenth` are the 50th, 10th and 90th
        percentiles of the identified elasticities.

    Raises
    ------
    KeyError
        If `by_item` lacks the column `elasticity` or `identified`.
    """
    segment = by_item.get("segment", pd.Series("all", by_item.index)).astype(object).fillna("none")
    grouped = by_item["elasticity"].where(by_item["identified"]).groupby(segment)
    summary = {
        "items": grouped.size(),
        "identified_share": grouped.count() / grouped.size(),
        "median_elasticity": grouped.median(),
        "steepest_tenth": grouped.quantile(0.1),
        "flattest_tenth": grouped.quantile(0.9),
    }
    return pd.DataFrame(summary).rename_axis("segment").reset_index()
