"""Algorithms 2 and 3 of Bu, Simchi-Levi and Wang, for demand that is linear in the context."""

import math
from typing import Any, NamedTuple

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepfit.core.validation import check_integer, check_positive
from sepreplay.policies import ridge
from sepreplay.policies.base import (
    KernelPolicy,
    RowBatch,
    make_accumulators,
    make_uniform_distribution,
)
from sepreplay.policies.contextual.grid import count_bins_per_side, list_monomials
from sepreplay.policies.terms import Terms

# The number of prices per segment at which the upper confidence bound is evaluated.
GRID_POINT_COUNT = 9
# The multiplier on the paper's confidence radius. A smaller value explores less.
_RADIUS_FACTOR = 0.25
# Columns of `records`: the segment index, and whether it was drawn at random.
_SEGMENT, _EXPLORED = 0, 1


class PolicyState(NamedTuple):
    """One ridge regression per price segment, and the constants of the confidence radius.

    `edges` are the segment boundaries, and `features` is a scratch buffer. `prior_radius` is the
    ridge penalty's term in the radius, and `bias_bound` is the paper's Delta, the bound on the
    polynomial's approximation error.
    """

    ridges: ridge.RecursiveRidge
    edges: FloatArray
    row_counts: FloatArray
    features: FloatArray
    totals: Any
    power_count: int
    log_horizon: float
    noise_std: float
    prior_radius: float
    bias_bound: float
    as_printed: bool


def count_segments(horizon: int, smoothness: float, lipschitz: float) -> int:
    """Return N of Theorem 3, the number of price segments."""
    return count_bins_per_side(1, horizon, smoothness, lipschitz) + 1


@compile_inline
def _build_features(
    state: PolicyState, segment: int, price: float, context: FloatArray
) -> FloatArray:
    """Fill and return `state.features`: powers of the price within `segment`, then `context`."""
    left, right = state.edges[segment], state.edges[segment + 1]
    position = price - left if state.as_printed else (2 * price - left - right) / (right - left)
    power = 1.0
    for k in range(state.power_count):
        state.features[k] = power
        power *= position
    for k in range(len(context)):
        state.features[state.power_count + k] = context[k]
    return state.features


@compile_inline
def _get_standardization(state: PolicyState) -> tuple[float, float, float]:
    """Return the shrinkage target and the scale of demand, and the noise standard deviation."""
    totals = state.totals[0]
    if state.as_printed or totals.row_count == 0:
        return 0.0, 1.0, state.noise_std
    demand_std = np.sqrt(totals.squared_deviation / totals.row_count)
    return (
        totals.mean_demand,
        demand_std,
        min(np.sqrt(totals.squared_error / totals.error_weight), demand_std),
    )


@compile_inline
def _compute_confidence_radius(
    state: PolicyState, segment: int, demand_scale: float, noise_std: float
) -> float:
    """Return the radius in line 10 of Algorithm 2, times `_RADIUS_FACTOR` unless `as_printed`."""
    row_count, coefficient_count = state.row_counts[segment], len(state.features)
    radius = noise_std * np.sqrt(
        coefficient_count * np.log(1 + row_count / coefficient_count) + 4 * state.log_horizon
    )
    radius += demand_scale * (state.prior_radius + state.bias_bound * np.sqrt(row_count))
    return float(radius if state.as_printed else _RADIUS_FACTOR * radius)


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Post the grid price that maximizes the upper confidence bound on profit."""
    mean_demand, demand_scale, noise_std = _get_standardization(state)
    edges, segment_count = state.edges, len(state.row_counts)
    for i in range(start, stop):
        low, high = rows.low[i], rows.high[i]
        first = min(np.searchsorted(edges, low, "right") - 1, segment_count - 1)
        end = max(np.searchsorted(edges, high), first + 1)
        # The confidence bound has no scale until every permitted segment has an observation and
        # demand has nonzero variance.
        should_explore = demand_scale == 0
        for segment in range(first, end):
            should_explore |= state.row_counts[segment] == 0
        if should_explore and not state.as_printed:
            segment = first + int(rows.draw[i] * (end - first))
            rows.price[i] = (max(edges[segment], low) + min(edges[segment + 1], high)) / 2
            rows.records[i, _SEGMENT], rows.records[i, _EXPLORED] = segment, True
            continue
        best_profit = -np.inf
        for segment in range(first, end):
            radius = _compute_confidence_radius(state, segment, demand_scale, noise_std)
            left, right = max(edges[segment], low), min(edges[segment + 1], high)
            for step in range(GRID_POINT_COUNT):
                price = min(left + (right - left) * step / (GRID_POINT_COUNT - 1), right)
                features = _build_features(state, segment, price, rows.features[i])
                fitted, leverage = ridge.predict_row(
                    state.ridges, segment, features, 0.0, mean_demand
                )
                upper_bound = (
                    mean_demand
                    + fitted
                    + radius * np.sqrt(leverage)
                    + demand_scale * state.bias_bound
                )
                profit = (price - rows.cost[i]) * upper_bound
                if profit > best_profit:
                    best_profit, rows.price[i], rows.records[i, _SEGMENT] = profit, price, segment


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the segment's regression, the moments of demand and the noise estimate."""
    totals = state.totals[0]
    for i in range(start, stop):
        segment, demand = int(rows.records[i, _SEGMENT]), rows.demand[i]
        features = _build_features(state, segment, rows.price[i], rows.features[i])
        deviation = demand - totals.mean_demand
        totals.row_count += 1
        totals.mean_demand += deviation / totals.row_count
        totals.squared_deviation += deviation * (demand - totals.mean_demand)
        # Downweight high-leverage rows, whose errors mostly reflect estimation error, not noise.
        fitted, leverage = ridge.predict_row(
            state.ridges, segment, features, 0.0, totals.mean_demand
        )
        weight = 1 / (1 + len(features) * leverage) ** 2
        totals.squared_error += weight * (demand - totals.mean_demand - fitted) ** 2
        totals.error_weight += weight
        ridge.add_row(state.ridges, segment, features, 0.0, demand)
        state.row_counts[segment] += 1


class Asmlce(KernelPolicy):
    """Algorithms 2 and 3: upper confidence bound pricing with local polynomials in price.

    Each price segment has a ridge regression on a polynomial in price and a linear context term.

    Departures from the paper: demand, price and context are centered and scaled, since shrinkage
    toward zero demand needs a wide radius to cover its bias; the radius is then a quarter of the
    printed one; the noise is estimated; and prices are random until every segment has been tried.

    Parameters
    ----------
    smoothness : float, default 2
        The paper's k_f. In each segment, f is a polynomial of degree `ceil(smoothness) - 1`.
    lipschitz : float, default 1
        The paper's delta.
    as_printed : bool, default False
        Whether to run without the departures. There is still a grid of nine prices per segment.
    noise : float, optional
        The paper's sigma. It must be given if and only if `as_printed`.
    coefficient_bound, context_bound : float, default 1
        The paper's C0 and a-bar, which bound the polynomial and the context coefficients.
    """

    decide_rows, learn_rows, record_width = decide_prices, learn_demand, 2

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int,
        random_state: int | None = None,
        smoothness: float = 2,
        lipschitz: float = 1,
        as_printed: bool = False,
        noise: float | None = None,
        coefficient_bound: float = 1,
        context_bound: float = 1,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        if as_printed != (noise is not None):
            raise InputError(
                f"noise must be given if and only if as_printed=True, but noise={noise!r} and "
                f"as_printed={as_printed!r}. Without as_printed, the noise is estimated."
            )
        power_count = len(list_monomials([0], check_positive(smoothness, "smoothness")))
        segment_count = count_segments(
            check_integer(horizon, "horizon"), smoothness, check_positive(lipschitz, "lipschitz")
        )
        low, high = self.price_range
        segment_width = ((high - low) if as_printed else 1) / segment_count
        penalty = (
            n_features + sum(segment_width ** (2 * k) for k in range(power_count))
            if as_printed
            else 1.0
        )
        self.state: PolicyState = PolicyState(
            ridges=ridge.make_ridges(segment_count, power_count + n_features, penalty),
            edges=np.linspace(low, high, segment_count + 1),
            row_counts=np.zeros(segment_count),
            features=np.zeros(power_count + n_features),
            totals=make_accumulators(
                "row_count", "mean_demand", "squared_deviation", "squared_error", "error_weight"
            ),
            power_count=power_count,
            log_horizon=math.log(horizon),
            noise_std=0.0 if noise is None else check_positive(noise, "noise"),
            prior_radius=math.sqrt(
                penalty * (coefficient_bound**2 * power_count + context_bound**2)
            ),
            bias_bound=lipschitz * segment_width**smoothness,
            as_printed=bool(as_printed),
        )

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        return contexts if self.state.as_printed else contexts - 0.5

    def _get_action_distribution(self, rows: RowBatch) -> tuple[FloatArray, FloatArray]:
        left = np.maximum(self.state.edges[:-1], rows.low[:, None])
        right = np.minimum(self.state.edges[1:], rows.high[:, None])
        return make_uniform_distribution(
            rows, (left + right) / 2, (left < right) & (rows.records[:, [_EXPLORED]] == 1)
        )
