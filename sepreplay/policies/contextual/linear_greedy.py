"""Algorithm 7 of Bu, Simchi-Levi and Wang: the greedy baseline without exploration."""

from typing import Any, NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepreplay.policies import ridge, slope
from sepreplay.policies.base import KernelPolicy, RowBatch, make_accumulators
from sepreplay.policies.terms import Terms

# The ridge penalty, which the paper omits. It makes the regression solvable with few rows.
_PENALTY = 1e-3


class PolicyState(NamedTuple):
    """The regressions on the context, and the running sums of products of their residuals."""

    ridges: ridge.RecursiveRidge
    prior: slope.SlopePrior
    totals: Any
    as_printed: bool


@compile_inline
def _estimate_slope(state: PolicyState) -> float:
    """Return the slope of demand on price after partialling out context (Frisch-Waugh-Lovell)."""
    totals, prior = state.totals[0], state.prior
    if prior.totals[0].row_count == 0:
        return slope.get_initial_slope(prior)
    if state.as_printed:
        return slope.clip_slope(prior, totals.cross_product / (totals.squared_deviation + _PENALTY))
    prior_weight = _PENALTY * (prior.max_price - prior.min_price) ** 2
    return slope.clip_slope(
        prior,
        (totals.cross_product + prior_weight * slope.get_initial_slope(prior))
        / (totals.squared_deviation + prior_weight),
    )


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Post the greedy price. Unless `as_printed`, post the midpoint until demand is nonzero."""
    price_slope = _estimate_slope(state)
    for i in range(start, stop):
        if state.as_printed or slope.has_scale(state.prior):
            intercept, _ = ridge.predict_row(state.ridges, 0, rows.features[i], price_slope, 0.0)
            rows.price[i] = slope.compute_best_price(
                intercept, price_slope, rows.cost[i], rows.low[i], rows.high[i]
            )
        else:
            rows.price[i] = (rows.low[i] + rows.high[i]) / 2


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the regressions, and the sums of products of their recursive residuals."""
    totals = state.totals[0]
    for i in range(start, stop):
        features, price, demand = rows.features[i], rows.price[i], rows.demand[i]
        weight = 1 / (1 + ridge.compute_leverage(state.ridges, 0, features))
        price_residual = price - ridge.compute_fitted(state.ridges, 0, ridge.PRICE)
        demand_residual = demand - ridge.compute_fitted(state.ridges, 0, ridge.DEMAND)
        totals.squared_deviation += weight * price_residual**2
        totals.cross_product += weight * price_residual * demand_residual
        ridge.add_row(state.ridges, 0, features, price, demand)
        slope.record_row(state.prior, rows.cost[i], demand)


class LinearGreedy(KernelPolicy):
    """A policy that posts the greedy price under a linear regression on price and context.

    Departures from the paper: it starts at the midpoint price, not the lowest, and slope bounds are
    optional.

    Parameters
    ----------
    slope_bounds : tuple of float, optional
        The lower and upper bound on the slope, both negative. Required if `as_printed`.
    as_printed : bool, default False
        Whether to run without the departures. The regression still has a ridge penalty of 0.001.
    """

    decide_rows, learn_rows = decide_prices, learn_demand

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int | None = None,
        random_state: int | None = None,
        slope_bounds: tuple[float, float] | None = None,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        self.state: PolicyState = PolicyState(
            ridges=ridge.make_ridges(1, 1 + n_features, _PENALTY),
            prior=slope.make_prior(slope_bounds, self.price_range, as_printed),
            totals=make_accumulators("squared_deviation", "cross_product"),
            as_printed=bool(as_printed),
        )

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        return np.column_stack([np.ones(len(contexts)), contexts])
