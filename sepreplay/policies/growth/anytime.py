"""The anytime policy of Zhu and Zheng's Theorem 2, which needs no horizon."""

from typing import Any, NamedTuple

import numpy as np

from sepfit import InputError
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepfit.core.validation import check_positive
from sepreplay.policies import slope
from sepreplay.policies.base import RowBatch, make_accumulators
from sepreplay.policies.growth.base import (
    DEMAND_SCALE,
    NOISE_SCALE,
    GrowthPolicy,
    check_optional_bounds,
)


class PolicyState(NamedTuple):
    """Weighted moments of the decided rows (`price_totals`) and the learned ones (`fit_totals`)."""

    prior: slope.SlopePrior
    price_totals: Any
    fit_totals: Any
    intercept_bounds: tuple[float, float]
    dispersion: float


@compile_inline
def _estimate_demand_line(state: PolicyState) -> tuple[float, float]:
    """Return the clipped intercept and slope of `demand / t^gamma` as a function of price."""
    totals, (min_intercept, max_intercept) = state.fit_totals[0], state.intercept_bounds
    unclipped_slope = (
        totals.cross_product / totals.squared_deviation
        if totals.squared_deviation > 0
        else slope.get_initial_slope(state.prior)
    )
    price_slope = slope.clip_slope(state.prior, unclipped_slope)
    if np.isinf(min_intercept):
        return totals.mean_demand - price_slope * totals.mean_price, price_slope
    return min(
        max(totals.mean_demand - unclipped_slope * totals.mean_price, min_intercept), max_intercept
    ), price_slope


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Post the greedy price, moved to a minimum distance from the weighted mean past price.

    The distance is `dispersion * t^((alpha - gamma) / 2 - 1/4)`. The price alternates between its
    bounds for the first two rows, and until demand is nonzero.
    """
    totals, (intercept, price_slope) = state.price_totals[0], _estimate_demand_line(state)
    for i in range(start, stop):
        low, high = rows.low[i], rows.high[i]
        weight = (rows.features[i, DEMAND_SCALE] / rows.features[i, NOISE_SCALE]) ** 2
        totals.row_count += 1
        if totals.row_count <= 2 or not slope.has_scale(state.prior):
            price = low if totals.row_count % 2 else high
        else:
            price = slope.compute_best_price(intercept, price_slope, rows.cost[i], low, high)
            min_distance = min(
                state.dispersion / np.sqrt(np.sqrt(weight * totals.row_count)), (high - low) / 2
            )
            if abs(price - totals.mean_price) < min_distance:
                offset = min_distance if price >= totals.mean_price else -min_distance
                price = totals.mean_price + (
                    offset if low <= totals.mean_price + offset <= high else -offset
                )
        rows.price[i] = min(max(price, low), high)
        totals.total_weight += weight
        totals.mean_price += weight / totals.total_weight * (rows.price[i] - totals.mean_price)


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the regression by Welford's algorithm, with weights t^(2 * gamma - 2 * alpha)."""
    totals = state.fit_totals[0]
    for i in range(start, stop):
        weight = (rows.features[i, DEMAND_SCALE] / rows.features[i, NOISE_SCALE]) ** 2
        price, demand = rows.price[i], rows.demand[i] / rows.features[i, DEMAND_SCALE]
        slope.record_row(state.prior, rows.cost[i], demand)
        deviation = price - totals.mean_price
        totals.total_weight += weight
        totals.mean_price += weight / totals.total_weight * deviation
        totals.mean_demand += weight / totals.total_weight * (demand - totals.mean_demand)
        totals.squared_deviation += weight * deviation * (price - totals.mean_price)
        totals.cross_product += weight * deviation * (demand - totals.mean_demand)


class Anytime(GrowthPolicy):
    """Greedy pricing under weighted least squares, with forced price dispersion.

    Parameters
    ----------
    intercept_bounds, slope_bounds : tuple of float, optional
        Known bounds on a and on -b.
    dispersion : float, optional
        The paper's kappa: the initial minimum distance from the mean past price. The default is a
        third of the price range, and the maximum is half.
    """

    decide_rows, learn_rows = decide_prices, learn_demand

    def __init__(
        self,
        *,
        intercept_bounds: tuple[float, float] | None = None,
        slope_bounds: tuple[float, float] | None = None,
        dispersion: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        range_width = self.price_range[1] - self.price_range[0]
        if dispersion is not None and check_positive(dispersion, "dispersion") > range_width / 2:
            raise InputError(
                f"dispersion can be at most half the price range, {range_width / 2:g}, "
                f"not {dispersion}."
            )
        self.state = PolicyState(
            prior=slope.make_prior(slope_bounds, self.price_range, as_printed=False),
            price_totals=make_accumulators("row_count", "total_weight", "mean_price"),
            fit_totals=make_accumulators(
                "total_weight", "mean_price", "mean_demand", "squared_deviation", "cross_product"
            ),
            intercept_bounds=check_optional_bounds(intercept_bounds, "intercept_bounds"),
            dispersion=float(dispersion or range_width / 3),
        )
