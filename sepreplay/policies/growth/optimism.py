"""The policies of Zhu and Zheng's Theorems 3 and 4, whose exploration depends on the horizon."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepfit.core.validation import check_integer, check_positive
from sepreplay.policies import ridge, slope
from sepreplay.policies.base import RowBatch, make_accumulators
from sepreplay.policies.growth.base import (
    DEMAND_SCALE,
    NOISE_SCALE,
    GrowthPolicy,
    check_optional_bounds,
)
from sepreplay.policies.growth.theory import compute_exploration_exponent

# The depth and the intervals of the nested grid search. A coarser search adds regret.
_REFINEMENT_COUNT, _GRID_STEP_COUNT = 6, 16
# Indices of the coefficients a, b and c.
_INTERCEPT, _SLOPE, _BASE = range(3)


class PolicyState(NamedTuple):
    """The weighted ridge regression for (a, b, c), and the constants of its confidence ellipsoid.

    Prices are divided by `price_scale`, so that the penalty does not depend on the currency.
    Without `has_base`, the feature of c is zero and has no effect on the fit. `noise_std` and
    `max_norm`, the bound on the norm of the coefficients, are NaN if they are to be estimated.
    """

    ridges: ridge.RecursiveRidge
    prior: slope.SlopePrior
    totals: Any
    features: FloatArray
    coefficients: FloatArray
    intercept_bounds: tuple[float, float]
    base_bounds: tuple[float, float]
    has_base: bool
    price_scale: float
    exploration_row_count: int
    penalty: float
    log_market_size: float
    noise_std: float
    max_norm: float
    is_greedy: bool


@compile_inline
def _compute_confidence_radius(state: PolicyState) -> float:
    """Return the self-normalized bound on the error of the coefficients."""
    totals, coefficients = state.totals[0], state.coefficients
    noise_std, max_norm = state.noise_std, state.max_norm
    if np.isnan(noise_std):
        noise_std = np.sqrt(totals.squared_error / max(totals.learned_count - 2, 1))
    if np.isnan(max_norm):
        max_norm = np.sqrt(
            coefficients[_INTERCEPT] ** 2 + coefficients[_SLOPE] ** 2 + coefficients[_BASE] ** 2
        )
    noise_radius = noise_std * np.sqrt(totals.log_determinant + 2 * state.log_market_size)
    return float(noise_radius + np.sqrt(state.penalty) * max_norm)


@compile_inline
def _maximize_upper_confidence_bound(
    state: PolicyState, base_feature: float, cost: float, low: float, high: float
) -> float:
    """Return the price with the highest upper confidence bound on profit, by nested grid search."""
    coefficients, inverse = state.coefficients, state.ridges.inverse
    radius = _compute_confidence_radius(state)
    intercept = coefficients[_INTERCEPT] + base_feature * coefficients[_BASE]
    price_slope = -coefficients[_SLOPE] / state.price_scale
    # The leverage is a quadratic function of the price.
    constant = inverse[0, _INTERCEPT, _INTERCEPT] + base_feature * (
        2 * inverse[0, _INTERCEPT, _BASE] + base_feature * inverse[0, _BASE, _BASE]
    )
    linear = (
        -2
        * (inverse[0, _INTERCEPT, _SLOPE] + base_feature * inverse[0, _SLOPE, _BASE])
        / state.price_scale
    )
    quadratic = inverse[0, _SLOPE, _SLOPE] / state.price_scale**2
    left, right, best_price = low, high, low
    for _ in range(_REFINEMENT_COUNT):
        step, best_profit = (right - left) / _GRID_STEP_COUNT, -np.inf
        for k in range(_GRID_STEP_COUNT + 1):
            price = left + k * step
            standard_error = np.sqrt(max(constant + price * (linear + price * quadratic), 0.0))
            profit = (price - cost) * (intercept + price_slope * price + radius * standard_error)
            if profit > best_profit:
                best_price, best_profit = price, profit
        left, right = max(best_price - step, low), min(best_price + step, high)
    return min(best_price, high)


@compile_inline
def _find_greedy_price(
    state: PolicyState, base_feature: float, cost: float, low: float, high: float
) -> float:
    """Return the optimal price under the coefficients, each clipped to its bounds."""
    coefficients = state.coefficients
    intercept = min(
        max(coefficients[_INTERCEPT], state.intercept_bounds[0]), state.intercept_bounds[1]
    )
    intercept += base_feature * min(
        max(coefficients[_BASE], state.base_bounds[0]), state.base_bounds[1]
    )
    price_slope = slope.clip_slope(state.prior, -coefficients[_SLOPE] / state.price_scale)
    return slope.compute_best_price(intercept, price_slope, cost, low, high)


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Alternate between the price bounds while exploring, then post optimistic or greedy prices."""
    totals = state.totals[0]
    for i in range(start, stop):
        low, high = rows.low[i], rows.high[i]
        base_feature = state.has_base / rows.features[i, DEMAND_SCALE]
        totals.decided_count += 1
        has_estimate = totals.learned_count >= 2 and slope.has_scale(state.prior)
        if totals.decided_count <= state.exploration_row_count or not has_estimate:
            rows.price[i] = low if totals.decided_count % 2 else high
        elif state.is_greedy:
            rows.price[i] = _find_greedy_price(state, base_feature, rows.cost[i], low, high)
        else:
            rows.price[i] = _maximize_upper_confidence_bound(
                state, base_feature, rows.cost[i], low, high
            )


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the coefficients by recursive least squares on `demand / t^alpha`."""
    totals, features, ridges = state.totals[0], state.features, state.ridges
    for i in range(start, stop):
        demand_scale, noise_scale = rows.features[i, DEMAND_SCALE], rows.features[i, NOISE_SCALE]
        features[_INTERCEPT], features[_BASE] = (
            demand_scale / noise_scale,
            state.has_base / noise_scale,
        )
        features[_SLOPE] = -features[_INTERCEPT] * rows.price[i] / state.price_scale
        # The weights span many orders of magnitude, so update the coefficients recursively for
        # numerical stability, instead of solving the normal equations.
        leverage = ridge.compute_leverage(ridges, 0, features)
        residual = rows.demand[i] / noise_scale
        for k in range(len(features)):
            residual -= state.coefficients[k] * features[k]
        for k in range(len(features)):
            state.coefficients[k] += ridges.gain[k] * residual / (1 + leverage)
        totals.learned_count += 1
        totals.squared_error += residual * residual / (1 + leverage)
        totals.log_determinant += np.log1p(leverage)
        ridge.add_row(ridges, 0, features, 0.0, 0.0)
        slope.record_row(state.prior, rows.cost[i], rows.demand[i] / demand_scale)


class FixedHorizon(GrowthPolicy):
    """A policy that explores the two extreme prices, then maximizes an upper confidence bound.

    Parameters
    ----------
    intercept_bounds, slope_bounds : tuple of float, optional
        Known bounds on a and on -b.
    noise : float, optional
        The standard deviation of the noise. By default it is estimated.
    penalty : float, default 0.01
        The ridge penalty.
    greedy : bool, default False
        Whether to post the optimal price under the point estimate after exploration.
    """

    decide_rows, learn_rows = decide_prices, learn_demand
    _has_base: ClassVar[bool] = False

    def __init__(
        self,
        *,
        intercept_bounds: tuple[float, float] | None = None,
        slope_bounds: tuple[float, float] | None = None,
        noise: float | None = None,
        penalty: float = 0.01,
        greedy: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        prior = slope.make_prior(slope_bounds, self.price_range, as_printed=False)
        checked_bounds = check_optional_bounds(intercept_bounds, "intercept_bounds")
        price_scale, exponent = sum(self.price_range) / 2, self.gamma + 1
        max_norm = math.hypot(max(map(abs, checked_bounds)), prior.min_slope * price_scale)
        horizon = check_integer(self._horizon, "horizon")
        exploration_length = horizon ** compute_exploration_exponent(self.gamma, self.alpha)
        self.state: PolicyState = PolicyState(
            ridges=ridge.make_ridges(1, 3, check_positive(penalty, "penalty")),
            prior=prior,
            totals=make_accumulators(
                "decided_count", "learned_count", "squared_error", "log_determinant"
            ),
            features=np.zeros(3),
            coefficients=np.zeros(3),
            intercept_bounds=checked_bounds,
            base_bounds=(0.0, 0.0),
            has_base=self._has_base,
            price_scale=price_scale,
            exploration_row_count=2 * math.ceil(exploration_length / 2 - 1e-9),
            penalty=float(penalty),
            # The log of the sum of t^gamma over the horizon, approximated by an integral.
            log_market_size=math.log(((horizon + 0.5) ** exponent - 0.5**exponent) / exponent),
            noise_std=np.nan if noise is None else check_positive(noise, "noise"),
            max_norm=max_norm if max_norm < np.inf else np.nan,
            is_greedy=bool(greedy),
        )


class WithIntercept(FixedHorizon):
    """`FixedHorizon` for demand with an additional constant term c, which does not grow.

    Parameters
    ----------
    base_bounds : tuple of float, optional
        Known bounds on c.
    """

    _has_base = True

    def __init__(self, *, base_bounds: tuple[float, float] | None = None, **options: Any) -> None:
        super().__init__(**options)
        bounds = check_optional_bounds(base_bounds, "base_bounds")
        max_norm = math.hypot(self.state.max_norm, max(map(abs, bounds)))
        self.state = self.state._replace(
            base_bounds=bounds, max_norm=max_norm if max_norm < np.inf else np.nan
        )
