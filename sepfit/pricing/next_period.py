"""Recommended prices for the period that follows a sales table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray
from sepfit.core.errors import format_count
from sepfit.core.labels import get_any_active_mask
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.launches import anchor_launches, tabulate_launch_prices
from sepfit.pricing.review import PriceReview, review_prices
from sepfit.sales.io.sources import Source
from sepfit.sales.table import SalesTable
from sepfit.sales.tolerances import infer_resolution

# A resolution finer than a cent indicates averaged prices, so the step is at least a cent. The
# exception is very cheap items: a `_LOW_PRICE_QUANTILE` of prices below `_LOW_PRICE_THRESHOLD`.
_MIN_PRICE_STEP, _LOW_PRICE_QUANTILE, _LOW_PRICE_THRESHOLD = 0.01, 0.05, 0.2


def review_next_period(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    plan: Source | None = None,
    **options: Any,
) -> PriceReview:
    """Recommend next period's price of each active item, with the costs in `sales`.

    Regular prices also come from `sales`. A row is a promotion only if `plan` makes it one.

    Parameters
    ----------
    model : SeparableDemandRegressor
        A model fitted with the columns of `sales`.
    sales : SalesTable
        The sales history.
    plan : path-like or DataFrame, optional
        Planned prices, promotions or context for one period; see `SalesTable.next_period`.
    **options : dict
        Keyword arguments of `review_prices`. They may name any column of the sales file. `step`
        defaults to the resolution of the file's prices.

    Returns
    -------
    PriceReview
        The review, with the item and period keys prepended to `prices`. A promotion also gets its
        optimal price and own profit with the promotion columns active and inactive:
        `price_with_support`, `profit_with_support`, `price_without_support` and
        `profit_without_support`. A new product is held, and gets `launch_price` with its range.

    Raises
    ------
    InputError
        If `plan` is invalid or names several periods, or for any cause in `review_prices`.
    """
    period, promotion_columns = sales.coming_period(plan), sales.roles.get("promotion", [])
    X = period.X.join(period.frame[period.frame.columns.difference(period.X.columns)])
    X, launch_prices = anchor_launches(model, sales, X, period.is_new_item, period.cost)
    has_support = get_any_active_mask(X, promotion_columns)
    promoted = has_support | (X[sales.roles["price"]].to_numpy() < period.regular_price)
    options = {
        "cost": period.cost,
        "regular_price": period.regular_price,
        "promoted": promoted,
        "step": _infer_price_step(sales),
    } | options
    review = review_prices(model, X, **options)

    table = review.prices
    if launch_prices:
        launch_table = tabulate_launch_prices(model, launch_prices, options.get("level", 0.95))
        table = table.join(launch_table.set_axis(table.index[period.is_new_item]))
    if promotion_columns and promoted.any() and "gain" in table.columns:
        variants = {
            "with_support": _add_promotion_support(X, sales, promoted & ~has_support),
            "without_support": X.assign(**period.usual_frame[promotion_columns]),
        }
        for name, variant_X in variants.items():
            variant_prices = (
                review.prices
                if variant_X.equals(X)
                else review_prices(model, variant_X, **options).prices
            )
            optima = variant_prices.loc[promoted, ["recommended_price", "expected_profit"]]
            table = table.join(optima.set_axis([f"price_{name}", f"profit_{name}"], axis=1))

    promotion_assumption = "Prices are regular ones, with no promotion next period."
    if promoted.any():
        promotion_assumption = (
            f"The plan promotes {format_count(promoted.sum(), 'item')}; the rest are not promoted."
        )
    return replace(
        review,
        prices=pd.concat([period.keys, table], axis=1),
        assumptions=[promotion_assumption, *review.assumptions],
    )


def _infer_price_step(sales: SalesTable) -> float | None:
    """Return the rounding step of the prices in `sales`, or None if there is none."""
    prices = sales.X[sales.roles["price"]].to_numpy(float)
    has_min_step = np.quantile(prices, _LOW_PRICE_QUANTILE) >= _LOW_PRICE_THRESHOLD
    return max(infer_resolution(prices), _MIN_PRICE_STEP if has_min_step else 0) or None


def _add_promotion_support(X: pd.DataFrame, sales: SalesTable, row_mask: BoolArray) -> pd.DataFrame:
    """Return `X` with the most frequent combination of promotion columns set in `row_mask`."""
    flags = sales.X[sales.roles["promotion"]]
    combination_counts = flags[get_any_active_mask(flags, flags.columns)].value_counts(dropna=False)
    mode = combination_counts.index.to_frame().head(1)
    return X.assign(
        **{name: X[name].mask(row_mask, value) for name in flags for value in mode[name]}
    )
