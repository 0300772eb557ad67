"""The demand of a scenario's rows: the baseline of each period, and the response to its prices."""

# The weight of g's one-period forecast in the effect is 1 for the next period, and is
# multiplied by this for each later one. g knows interactions, but its recent sales grow stale.
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.differences import compute_log
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.model.forecast.forecaster import BaselineForecaster
from sepfit.model.forecast.launches import LaunchPrices
from sepfit.model.forecast.offsets import PriceOffset
from sepfit.model.price.response import PriceResponse
from sepfit.pricing.launches import anchor_launches
from sepfit.pricing.planned_rows import PlannedRows
from sepfit.sales.panel.history import format_log_ratio_name
from sepfit.sales.table import SalesTable

_CONTEXT_WEIGHT_DECAY = 0.8


@dataclass(frozen=True)
class PlannedDemand:
    """The demand of `rows` with the plan's context, before its prices are applied.

    Attributes
    ----------
    rows
        The planned rows.
    shelf
        Their demand at the prices without the plan.
    price, is_supported : (rows,)
        The planned price, and whether it and the competitors' are unchanged or supported.
    baseline_units : (rows,)
        The expected units without the plan; 0 for a new item.
    promotion_lift : (rows,)
        The part of each row's effect that is due to a planned promotion, but not to its depth.
    is_price_only
        Whether the plan changes nothing but own prices, costs and competitors' prices.
    is_settled
        Whether the competitors' reaction is complete at once, or else unfolds over the periods.
    dip
        The post-promotion dip.
    forecaster
        The baseline's states; None if the model has no baseline.
    launch_prices
        The prediction for each row of a new item; None if there are none or the model has none.
    """

    rows: PlannedRows
    shelf: ShelfResponse
    price: FloatArray
    is_supported: BoolArray
    baseline_units: FloatArray
    promotion_lift: FloatArray
    is_price_only: bool
    is_settled: bool
    dip: float
    forecaster: BaselineForecaster | None
    launch_prices: LaunchPrices | None

    @classmethod
    def build(
        cls,
        model: SeparableDemandRegressor,
        sales: SalesTable,
        rows: PlannedRows,
        *,
        is_settled: bool,
    ) -> Self:
        """Evaluate the model for `rows`, which follow `sales`."""
        roles = model.schema_.roles
        usual_X, launch_prices = anchor_launches(
            model, sales, rows.usual_X, rows.is_new_item, rows.cost
        )
        # `ShelfResponse` applies the changes of these prices, so g must not see them.
        held_columns = usual_X.columns.intersection(
            [
                roles.price,
                roles.exposure_price or roles.price,
                *roles.sibling_prices,
                *roles.competitor_price,
                *map(format_log_ratio_name, roles.competitor_price),
            ]
        )
        planned_X = rows.X.assign(**usual_X[held_columns])
        unpromoted_X = planned_X.assign(**usual_X[roles.promotion])
        shelf = model.shelf_response(
            planned_X, promoted=rows.is_temporary_cut, regular_price=rows.regular_price
        )
        is_context_unchanged = unpromoted_X.equals(usual_X)
        usual_response = model.price_response(usual_X, promoted=False)
        unpromoted_response = (
            usual_response
            if is_context_unchanged
            else model.price_response(unpromoted_X, promoted=False)
        )
        lift = (
            shelf.own_response.compute_total_effect() - unpromoted_response.compute_total_effect()
        )
        forecaster = None
        if model.baseline_:
            forecaster = BaselineForecaster.from_sales(
                model.baseline_,
                PriceOffset(model.schema_, model.demand_, model.assortment_),
                *sales.get_history(),
                usual_X,
                rows.periods_ahead,
            )
            shift = usual_shift = _compute_baseline_shift(
                forecaster, usual_response, usual_X, usual_X
            )
            if not is_context_unchanged:
                shift = _compute_baseline_shift(
                    forecaster, unpromoted_response, unpromoted_X, usual_X
                )
            shelf = shelf.shift_effect(shift)
            usual_response = replace(
                usual_response, context_effect=usual_response.context_effect + usual_shift
            )

        price = roles.get_prices(rows.X)
        competitor_prices = (
            roles.get_competitor_prices(X)[:, : len(model.competitors_)] for X in (rows.X, usual_X)
        )
        shelf, is_supported = _plan_competitors(shelf, rows, *competitor_prices)
        is_supported &= shelf.own_response.supports(price) | (
            (price == shelf.price) & ~rows.is_new_item
        )
        return cls(
            rows=rows,
            shelf=shelf,
            price=price,
            is_supported=is_supported,
            baseline_units=np.where(
                rows.is_new_item, 0, usual_response.units(usual_response.price)
            ),
            promotion_lift=lift,
            is_price_only=planned_X.equals(usual_X) and not rows.is_new_item.any(),
            is_settled=is_settled,
            dip=model.dip_,
            forecaster=forecaster,
            launch_prices=launch_prices,
        )

    @property
    def is_changed(self) -> BoolArray:
        """The mask of the rows with a new price, or of a new item."""
        return np.asarray((self.price != self.shelf.price) | self.rows.is_new_item)

    def apply_plan(self, is_included: BoolArray) -> tuple[ShelfResponse, FloatArray]:
        """Return the demand and the prices if only the rows `is_included` follow the plan.

        The demand includes the dips, the reactions, and what lifts and launches take from others.
        """
        rows, shelf = self.rows, self.shelf
        price = np.where(is_included, self.price, shelf.price)
        lift = np.maximum(rows.spread_values(shelf.compute_effect_change(price)), 0)
        ended_lift = np.nan_to_num(np.maximum(-np.diff(lift, axis=0, prepend=np.nan), 0))
        shelf = shelf.shift_effect(-self.dip * rows.gather_values(ended_lift))
        shelf = shelf.divert_lift(self.promotion_lift * is_included)
        if self.launch_prices:
            response = shelf.own_response
            launch_sales = (
                rows.is_new_item * is_included * response.units(price) / response.exposure
            )
            shelf = shelf.shift_effect(
                -shelf.compute_diverted_effect(launch_sales) * ~rows.is_new_item
            )
        planned_change = shelf.competitors.planned_change * is_included[:, None]
        shelf = replace(
            shelf, competitors=replace(shelf.competitors, planned_change=planned_change)
        )
        return (shelf if self.is_settled else _delay_reactions(shelf, rows, price)), price


def _delay_reactions(shelf: ShelfResponse, rows: PlannedRows, price: FloatArray) -> ShelfResponse:
    """Make the competitors follow the regular prices of earlier periods, at their speeds."""
    regular_price = np.where(shelf.own_response.promoted, rows.regular_price, price)
    log_change = np.nan_to_num(rows.spread_values(compute_log(regular_price / shelf.price)))
    followed_change = np.zeros_like(shelf.competitors.followed_change)
    for index, competitor in enumerate(shelf.competitors.competitors):
        speed = competitor.reaction.speed
        followed_change[:, index] = rows.gather_values(
            lfilter([0, speed], [1, speed - 1], log_change, axis=0)
        )
    competitors = replace(
        shelf.competitors, followed_change=followed_change * shelf.competitors.is_settled
    )
    return replace(shelf, competitors=competitors).hold_competitor_prices()


def _compute_baseline_shift(
    forecaster: BaselineForecaster, response: PriceResponse, X: pd.DataFrame, usual_X: pd.DataFrame
) -> FloatArray:
    """Return the effect that moves the one-period forecast `response` of `X` to its baseline."""
    if forecaster.periods_ahead.max() == 1:
        return np.zeros(len(X))
    units, diversion_change = forecaster.predict_units(X, usual_X)
    gap = response.link.to_effect(units / response.exposure) - response.compute_total_effect()
    weight = _CONTEXT_WEIGHT_DECAY ** (forecaster.periods_ahead - 1)
    # g forecasts as if the substitutes were promoted as often as of late, but the plan says when.
    return np.asarray(
        (1 - weight) * gap - weight * diversion_change * (forecaster.periods_ahead > 1)
    )


def _plan_competitors(
    shelf: ShelfResponse, rows: PlannedRows, price: FloatArray, usual_price: FloatArray
) -> tuple[ShelfResponse, BoolArray]:
    """Fix the competitors' `price` where the plan sets it; also return the supported rows."""
    response = shelf.competitors
    is_planned = rows.has_competitor_price[:, : price.shape[1]] & ~np.isnan(price * usual_price)
    # The baseline has the competitor's price drift from `usual_price`.
    drift = [competitor.reaction.drift for competitor in response.competitors]
    change = np.log(price / usual_price) - np.outer(
        (rows.periods_ahead - 1) * ~rows.is_new_item, drift
    )
    is_supported = np.ones(len(price), bool)
    for index, competitor in enumerate(response.competitors):
        is_changed = is_planned[:, index] & (price[:, index] != usual_price[:, index])
        ratio = price[:, index] / shelf.own_response.reference_price
        is_supported &= ~is_changed | (
            (competitor.min_ratio <= ratio) & (ratio <= competitor.max_ratio)
        )
    response = replace(
        response,
        is_settled=response.is_settled & ~is_planned,
        planned_change=np.where(is_planned, change, 0),
    )
    return replace(shelf, competitors=response), is_supported
