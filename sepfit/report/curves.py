"""Each item's demand curve over its observed price range."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.evaluation.items import (
    format_item_names,
    item_elasticities,
    select_best_sellers,
)
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.amounts import broadcast_amount, fill_costs_from_margin
from sepfit.sales.table import SalesTable, compute_item_codes

_POINT_COUNT = 25  # per curve; more points give smoother lines and a larger report


@dataclass(frozen=True, eq=False)
class ItemCurves:
    """Demand curves in descending order of units sold, at the rows of `select_best_sellers`.

    Attributes
    ----------
    rows : DataFrame
        The row of X at which each item is evaluated.
    names : list of str
        The item names.
    prices, units, lower, upper : ndarray of shape (n_items, n_points)
        A price grid within both the item's observed range and the model's supported range, and the
        expected units on it with their 95% interval.
    cost : ndarray of shape (n_items,)
        The latest unit cost, or else that implied by the margin; NaN if there is neither.
    at_regular_price : DataFrame
        The columns of `item_elasticities`, and the expected `units` at the price in `rows`.
    """

    rows: pd.DataFrame
    names: list[str]
    prices: FloatArray
    units: FloatArray
    lower: FloatArray
    upper: FloatArray
    cost: FloatArray
    at_regular_price: pd.DataFrame

    @classmethod
    def from_model(
        cls,
        model: SeparableDemandRegressor,
        sales: SalesTable,
        *,
        n_items: int | None = None,
        margin: float | None = None,
        elasticities: pd.DataFrame | None = None,
    ) -> Self:
        """Evaluate the curves of the `n_items` best sellers, by default of all items.

        `elasticities` is the result of `item_elasticities(model, sales)`, if already computed.
        """
        rows = select_best_sellers(sales, n_items or len(sales))
        names = format_item_names(sales, rows)
        table = item_elasticities(model, sales) if elasticities is None else elasticities
        table = table.set_axis(format_item_names(sales, table)).loc[names]
        shelf = model.shelf_response(rows, promoted=False)
        response, item_codes = shelf.own_response, compute_item_codes(sales)

        def aggregate_by_item(column: pd.Series, statistic: Any) -> FloatArray:
            return np.asarray(column.groupby(item_codes).transform(statistic)[rows.index], float)

        low, high = (
            aggregate_by_item(sales.X[sales.roles["price"]], statistic)
            for statistic in ("min", "max")
        )
        bounds = response.min_price.clip(low, high), response.max_price.clip(low, high)
        prices = np.linspace(*bounds, _POINT_COUNT, axis=1)
        latest_cost = None if sales.cost is None else aggregate_by_item(sales.cost, "last")
        return cls(
            rows,
            names,
            prices,
            response.units(prices),
            *response.units_interval(prices),
            fill_costs_from_margin(
                broadcast_amount(latest_cost, rows, "cost"), shelf.usual_price, margin
            ),
            table.reset_index(drop=True).assign(units=response.units(response.price)),
        )
