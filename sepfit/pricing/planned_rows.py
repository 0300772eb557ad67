"""The rows of a scenario's periods, with and without its plan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.grouping import compute_group_codes
from sepfit.core.labels import get_any_active_mask
from sepfit.model.price.promotions import get_max_cut_length
from sepfit.model.rows import Roles
from sepfit.sales.panel.regular_prices import is_discounted
from sepfit.sales.planning.coming_periods import ComingPeriod


@dataclass(frozen=True)
class PlannedRows:
    """The stacked attributes of several `ComingPeriod` objects, with each row's item code."""

    keys: pd.DataFrame
    X: pd.DataFrame
    usual_X: pd.DataFrame
    items: IntArray
    periods_ahead: IntArray
    is_new_item: BoolArray
    is_temporary_cut: BoolArray
    regular_price: FloatArray
    cost: FloatArray
    usual_cost: FloatArray
    has_competitor_price: BoolArray

    @classmethod
    def from_periods(cls, periods: list[ComingPeriod], roles: Roles, period_days: float) -> Self:
        """Stack `periods`; a cut that lasts too long for a promotion is a lasting change."""
        keys, X, usual_X = (
            pd.concat([getattr(period, name) for period in periods], ignore_index=True)
            for name in ("keys", "X", "usual_X")
        )
        is_new_item, is_cut, regular_price, cost, usual_cost = (
            np.concatenate([getattr(period, name) for period in periods])
            for name in ("is_new_item", "is_temporary_cut", "regular_price", "cost", "usual_cost")
        )
        items = compute_group_codes(keys, roles.item)
        periods_ahead = np.concatenate(
            [np.full(len(period.keys), period.periods_ahead) for period in periods]
        )
        is_planned = pd.concat(
            period.is_planned.reindex(columns=roles.competitor_price, fill_value=False)
            for period in periods
        )
        rows = cls(
            keys=keys,
            X=X,
            usual_X=usual_X,
            items=items,
            periods_ahead=periods_ahead,
            is_new_item=is_new_item,
            is_temporary_cut=is_cut,
            regular_price=regular_price,
            cost=cost,
            usual_cost=usual_cost,
            has_competitor_price=is_planned.to_numpy(bool),
        )
        if roles.regular_price is None and len(periods) > 1:
            return rows._reclassify_cuts(roles, get_max_cut_length(period_days))
        return rows

    def spread_values(self, values: FloatArray | BoolArray) -> FloatArray:
        """Return `values` as a (periods, items) matrix from the next period on; NaN if absent."""
        matrix = np.full((self.periods_ahead.max(), self.items.max() + 1), np.nan)
        matrix[self.periods_ahead - 1, self.items] = values
        return matrix

    def gather_values(self, matrix: np.ndarray) -> np.ndarray:
        """Return each row's entry of `matrix`; the inverse of `spread_values`."""
        return np.asarray(matrix[self.periods_ahead - 1, self.items])

    def _reclassify_cuts(self, roles: Roles, max_length: int) -> Self:
        """Follow each item's regular price through the plan, as the fit does through the sales.

        An unflagged cut is a promotion only if it, or the plan, ends within `max_length` periods.
        """
        price, usual_price = (
            self.spread_values(roles.get_prices(X)) for X in (self.X, self.usual_X)
        )
        is_flagged = self.spread_values(get_any_active_mask(self.X, roles.promotion)) == 1
        may_be_cut = self.spread_values(self.is_temporary_cut) == 1
        current = initial_price = pd.DataFrame(usual_price).bfill().to_numpy()[0]
        padded_price = np.pad(price, [(0, max_length), (0, 0)], constant_values=np.nan)
        regular_prices = np.empty_like(price)
        for index, planned in enumerate(price):
            later_prices = padded_price[index + 1 :][:max_length]
            is_restored = ~is_discounted(later_prices, current).all(axis=0)
            is_promoted = is_flagged[index] | (
                may_be_cut[index] & is_discounted(planned, current) & is_restored
            )
            current = np.where(
                is_promoted,
                np.fmax(current, planned),
                np.where(np.isnan(planned), initial_price, planned),
            )
            regular_prices[index] = current
        regular = self.gather_values(regular_prices)
        return replace(
            self, regular_price=regular, is_temporary_cut=self.gather_values(price) < regular
        )
