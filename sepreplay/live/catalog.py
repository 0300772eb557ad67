"""Normalization of a shop's rows to the policy's units, which stay fixed while it learns."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sepfit import InputError, PriceResponse, SalesTable
from sepfit.core.arrays import FloatArray
from sepfit.core.labels import factorize_labels, match_labels
from sepfit.pricing.amounts import check_fraction, fill_costs_from_margin, impute_costs
from sepreplay.adapters.contexts import MAX_FEATURE_COUNT, ContextMap, select_candidate_columns
from sepreplay.adapters.tables import get_row_costs

# Usual units are at least the median over items divided by this. Otherwise an item that has almost
# stopped selling would dominate the fit if its sales resumed.
_MAX_MEDIAN_UNITS_RATIO = 10


class PolicyInputs(NamedTuple):
    """The item label, context, usual price and usual units of each row."""

    items: list[str]
    contexts: FloatArray
    usual_price: FloatArray
    usual_units: FloatArray


@dataclass(eq=False)
class ItemCatalog:
    """The per-item baselines and shop-wide settings that convert sales rows to policy inputs.

    Attributes
    ----------
    baselines : dict of str to tuple of (float, float)
        The usual price and usual units of each item, fixed when the item is added.
    context_map : ContextMap
        The transformation from rows to contexts.
    price_range : tuple of (float, float)
        The supported price range, relative to the usual price.
    margin : float or None
        As in `Shop.start`.
    maximizes_revenue : bool
        The `revenue` option of `Shop.start`.
    omits_zeros : bool
        Whether the shop's sales files omit rows with zero units.
    """

    baselines: dict[str, tuple[float, float]]
    context_map: ContextMap
    price_range: tuple[float, float]
    margin: float | None
    maximizes_revenue: bool
    omits_zeros: bool

    @classmethod
    def from_sales(
        cls,
        sales: SalesTable,
        response: PriceResponse,
        *,
        margin: float | None,
        maximizes_revenue: bool,
        max_feature_count: int | None,
    ) -> Self:
        """Build the catalog of the items in `sales`, given the model's `response` on its rows."""
        if margin is None and not maximizes_revenue and np.isnan(get_row_costs(sales)).all():
            raise InputError(
                "sales has no costs. Pass margin (--margin), or set revenue (--maximise-revenue) "
                "to maximize revenue, which usually gives the lowest allowed prices."
            )
        check_fraction(margin, "margin")
        items = _get_row_labels(sales.X, sales, [])
        reference_price = pd.Series(response.reference_price).where(response.has_reference)
        baselines = _compute_baselines(sales.X, sales, items, reference_price)
        price, units = _look_up_baselines(baselines, items)
        relative_bounds = np.array([response.min_price, response.max_price]) / price
        low, high = np.median(relative_bounds, axis=1).tolist()

        candidates = _build_candidate_features(sales.X, sales, price, units)
        midrange_demand = response.units(price * (low + high) / 2) / units
        return cls(
            baselines=baselines,
            context_map=ContextMap.fit(
                candidates, midrange_demand, max_feature_count or MAX_FEATURE_COUNT
            ),
            price_range=(low, high),
            margin=margin,
            maximizes_revenue=bool(maximizes_revenue),
            omits_zeros=bool(sales.recipe["layout"]["omits_zeros"]),
        )

    def add_items(self, X: pd.DataFrame, sales: SalesTable) -> Self:
        """Return a catalog with the new items of `X`, with baselines from `sales` or else `X`."""
        items = self.get_row_labels(X, sales)
        if not (is_new := ~items.isin(self.baselines)).any():
            return self
        past_baselines = _compute_baselines(sales.X, sales, self.get_row_labels(sales.X, sales))
        baselines = _compute_baselines(X, sales, items) | past_baselines
        return replace(
            self, baselines=self.baselines | {item: baselines[item] for item in items[is_new]}
        )

    def remove_items(self, items: Collection[str]) -> Self:
        """Return a catalog without `items`."""
        return replace(
            self,
            baselines={
                item: baseline for item, baseline in self.baselines.items() if item not in items
            },
        )

    def get_row_labels(self, X: pd.DataFrame, sales: SalesTable) -> pd.Index[str]:
        """Return each row's item label, in the catalog's spelling if the item is known."""
        return _get_row_labels(X, sales, list(self.baselines))

    def tabulate_sales(self, sales: SalesTable) -> pd.DataFrame:
        """Return the `price` and `units` of each row, indexed by item label."""
        reports = pd.DataFrame({"price": sales.X[sales.roles["price"]], "units": sales.y})
        return reports.set_axis(self.get_row_labels(sales.X, sales))

    def build_policy_inputs(self, X: pd.DataFrame, sales: SalesTable) -> PolicyInputs:
        """Return the policy inputs for the rows of `X`, whose items must be in the catalog."""
        items = self.get_row_labels(X, sales)
        price, units = _look_up_baselines(self.baselines, items)
        return PolicyInputs(
            items.tolist(),
            self.context_map(_build_candidate_features(X, sales, price, units)),
            price,
            units,
        )

    def fill_relative_costs(self, relative_cost: FloatArray) -> FloatArray:
        """Fill NaN in `relative_cost` (cost over usual price) from `margin`, or else by the median.

        If `maximizes_revenue`, all costs are zero.
        """
        if self.maximizes_revenue:
            return np.zeros(len(relative_cost))
        if self.margin is None and np.isnan(relative_cost).all():
            raise InputError(
                "These sales have no costs, but the shop was started with costs and no margin. "
                "Add the costs to sales or to plan (--plan)."
            )
        return impute_costs(fill_costs_from_margin(relative_cost, 1.0, self.margin), 1.0)


def _get_row_labels(X: pd.DataFrame, sales: SalesTable, known_labels: list[str]) -> pd.Index[str]:
    codes, labels = (
        factorize_labels(X[item_columns])
        if (item_columns := sales.roles["item"])
        else (np.zeros(len(X), np.int64), [""])
    )
    indices = match_labels(labels, known_labels)
    matched_labels = [
        known_labels[k] if k >= 0 else label for label, k in zip(labels, indices, strict=True)
    ]
    return pd.Index(matched_labels, dtype=str)[codes]


def _compute_baselines(
    X: pd.DataFrame,
    sales: SalesTable,
    items: pd.Index[str],
    reference_price: pd.Series | None = None,
) -> dict[str, tuple[float, float]]:
    """Return the usual price and usual units of each item.

    The price is the item's last `reference_price`, or else its median price. The units are its last
    exposure, or else the median over items, or else 1.
    """
    codes, labels = pd.factorize(items)
    price = X[sales.roles["price"]].groupby(codes).median()
    if reference_price is not None and sales.roles["item"]:
        price = reference_price.groupby(codes).last().fillna(price)
    units = X[sales.roles["exposure"]].groupby(codes).last()
    units = (
        units.fillna(units.median())
        .fillna(1)
        .clip(lower=(units.median() or 1) / _MAX_MEDIAN_UNITS_RATIO)
    )
    return dict(zip(labels, zip(price.tolist(), units.tolist(), strict=True), strict=True))


def _look_up_baselines(
    baselines: dict[str, tuple[float, float]], items: pd.Index[str]
) -> FloatArray:
    """Return the usual price and usual units of `items`, as an array of shape (2, rows)."""
    codes, labels = pd.factorize(items)
    return np.array([baselines[label] for label in labels])[codes].T


def _build_candidate_features(
    X: pd.DataFrame, sales: SalesTable, usual_price: FloatArray, usual_units: FloatArray
) -> pd.DataFrame:
    candidates = select_candidate_columns(X, sales.roles, usual_price)
    candidates[sales.roles["exposure"]] /= usual_units
    return candidates
