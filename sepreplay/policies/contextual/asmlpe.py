"""Algorithms 1 and 5 of Bu, Simchi-Levi and Wang, for demand that is linear in price."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_kernel, compile_row_kernel
from sepfit.core.validation import check_positive
from sepreplay.policies import slope
from sepreplay.policies.base import KernelPolicy, RowBatch, make_accumulators
from sepreplay.policies.contextual import bins, grid

# Columns of `records`: the signed shock, and the demand predicted at the greedy price.
_SHOCK, _EXPECTED = 0, 1
_DEFAULT_SHOCK_FACTOR = 8**-0.25  # Minimizes the leading term of the regret.
# Divisors of the price range. They give the shock scale until the noise can be estimated, and a
# lower bound on the margin, which keeps the shock positive.
_FALLBACK_SHOCK_DIVISOR, _MIN_MARGIN_DIVISOR = 4, 10


class PolicyState(NamedTuple):
    """The estimate of g, and the running sums for the regression of residuals on shocks."""

    bins: bins.BinnedRegression
    prior: slope.SlopePrior
    totals: Any
    shock_factor: float
    as_printed: bool


@compile_inline
def _estimate_slope(state: PolicyState) -> float:
    """Return `sum(shock * residual) / sum(shock**2)`, shrunk unless `as_printed`, and clipped."""
    totals, initial_slope = state.totals[0], slope.get_initial_slope(state.prior)
    # The initial slope is the mean of a Gaussian prior with a coefficient of variation of 1.
    prior_weight = (
        0.0
        if state.as_printed
        else totals.squared_residual / max(totals.learned_count, 1) / initial_slope**2
    )
    if totals.squared_shock + prior_weight == 0:
        return initial_slope
    return slope.clip_slope(
        state.prior,
        (totals.cross_product + prior_weight * initial_slope)
        / (totals.squared_shock + prior_weight),
    )


@compile_inline
def _compute_initial_shock(state: PolicyState, price_slope: float) -> float:
    """Return the shock at t = 1 that balances the regret of shocks and of slope error."""
    totals, prior = state.totals[0], state.prior
    if state.as_printed:
        return state.shock_factor
    range_width = prior.max_price - prior.min_price
    if totals.learned_count < 2:
        return range_width / _FALLBACK_SHOCK_DIVISOR
    noise_std = np.sqrt(totals.squared_residual / totals.learned_count)
    margin = max(totals.margin_sum / totals.learned_count, range_width / _MIN_MARGIN_DIVISOR)
    return float(min(state.shock_factor * np.sqrt(noise_std * margin / -price_slope), range_width))


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Post the greedy price plus a shock of random sign, with size proportional to t^(-1/4)."""
    totals, price_slope = state.totals[0], _estimate_slope(state)
    initial_shock = _compute_initial_shock(state, price_slope)
    # A shock of half the range fixes the greedy price at the midpoint, so under a step limit the
    # price could never move toward the optimum.
    range_divisor = 2 if state.as_printed else 3
    has_estimate = state.as_printed or slope.has_scale(state.prior)
    for i in range(start, stop):
        totals.decided_count += 1
        low, high = rows.low[i], rows.high[i]
        shock_size = min(
            initial_shock / np.sqrt(np.sqrt(totals.decided_count)), (high - low) / range_divisor
        )
        greedy_price, expected_demand = (low + high) / 2, np.nan
        if has_estimate:
            intercept = bins.predict_context_effect(state.bins, rows.features[i], price_slope)
            greedy_price = slope.compute_best_price(
                intercept, price_slope, rows.cost[i], low + shock_size, high - shock_size
            )
            expected_demand = 0.0 if state.as_printed else intercept + price_slope * greedy_price
        shock = shock_size if rows.draw[i] < 0.5 else -shock_size
        rows.price[i] = min(max(greedy_price + shock, low), high)
        rows.records[i, _SHOCK], rows.records[i, _EXPECTED] = shock, expected_demand


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the slope's running sums and the estimate of g."""
    totals = state.totals[0]
    for i in range(start, stop):
        shock, residual = rows.records[i, _SHOCK], rows.demand[i] - rows.records[i, _EXPECTED]
        slope.record_row(state.prior, rows.cost[i], rows.demand[i])
        if not np.isnan(residual):
            totals.learned_count += 1
            totals.margin_sum += rows.price[i] - rows.cost[i]
            totals.cross_product += shock * residual
            totals.squared_shock += shock**2
            totals.squared_residual += residual**2
        price_slope = _estimate_slope(state) if slope.has_scale(state.prior) else 0.0
        bins.update_bins(state.bins, rows.features[i], price_slope, rows.price[i], rows.demand[i])


class PriceShockPolicy(KernelPolicy):
    """A policy that posts the greedy price under `slope * price + g(x)`, plus a decaying shock."""

    decide_rows, learn_rows, record_width = decide_prices, learn_demand, 2

    def _initialize_state(
        self,
        regression: bins.BinnedRegression,
        slope_bounds: tuple[float, float] | None,
        shock: float | None,
        as_printed: bool,
    ) -> None:
        self.state = PolicyState(
            bins=regression,
            prior=slope.make_prior(slope_bounds, self.price_range, as_printed),
            totals=make_accumulators(
                "decided_count",
                "learned_count",
                "margin_sum",
                "cross_product",
                "squared_shock",
                "squared_residual",
            ),
            shock_factor=(1.0 if as_printed else _DEFAULT_SHOCK_FACTOR)
            if shock is None
            else check_positive(shock, "shock"),
            as_printed=bool(as_printed),
        )

    def _get_action_distribution(self, rows: RowBatch) -> tuple[FloatArray, FloatArray]:
        return _list_shocked_prices(rows.price, rows.records, rows.low, rows.high)


@compile_kernel
def _list_shocked_prices(
    price: FloatArray, records: FloatArray, low: FloatArray, high: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each row's two equally likely prices, in ascending order, and their propensities."""
    candidates = np.empty((len(price), 2))
    for i in range(len(price)):
        opposite = min(max(price[i] - 2 * records[i, _SHOCK], low[i]), high[i])
        candidates[i, 0], candidates[i, 1] = min(price[i], opposite), max(price[i], opposite)
    return candidates, np.full_like(candidates, 0.5)


class Asmlpe(PriceShockPolicy, grid.BinningPolicy):
    """Algorithm 1, which estimates the slope from the shocks alone, and g in context bins.

    Departures from the paper: the shock is scaled by the margin and the noise, not in currency
    units; the demand predicted before the shock is a control variate in the slope estimate, which
    stays unbiased and has far lower variance; bins are shrunk toward the pooled mean; and slope
    bounds are optional.

    Parameters
    ----------
    slope_bounds : tuple of float, optional
        The lower and upper bound on the slope, both negative. Required if `as_printed`.
    smoothness, lipschitz : float, default 1
        The paper's k_g and L. In each bin, g is a polynomial of degree `ceil(smoothness) - 1`.
    shock : float, optional
        A multiplier on the shock size. The default is 0.59, or 1 if `as_printed`.
    as_printed : bool, default False
        Whether to run without the departures. The shock is still capped at half the price range.
    """

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int,
        random_state: int | None = None,
        slope_bounds: tuple[float, float] | None = None,
        smoothness: float = 1,
        lipschitz: float = 1,
        shock: float | None = None,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        context_grid = grid.ContextGrid(
            n_features, grid.make_single_group(n_features), horizon, smoothness, lipschitz
        )
        regression = self._make_bins(
            context_grid, grid.PENALTY, is_centered=False, is_shrunk=not as_printed
        )
        self._initialize_state(regression, slope_bounds, shock, as_printed)


class GroupedAsmlpe(PriceShockPolicy, grid.BinningPolicy):
    """Algorithm 5: `Asmlpe` for a g that is a sum over groups of features.

    It has the options and departures of `Asmlpe`. In addition, each group is fitted to the partial
    residuals of the others, which lowers the variance and avoids double counting the effects of
    correlated groups.

    Parameters
    ----------
    groups : sequence of sequence of int, optional
        A partition of the column indices. The default is one group per feature.
    smoothness, lipschitz : float or array_like, default 1
        As in `Asmlpe`: one value for all groups, or one per group.
    """

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int,
        random_state: int | None = None,
        groups: grid.Groups | None = None,
        slope_bounds: tuple[float, float] | None = None,
        smoothness: ArrayLike = 1,
        lipschitz: ArrayLike = 1,
        shock: float | None = None,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        context_grid = grid.ContextGrid(
            n_features, grid.resolve_groups(groups, n_features), horizon, smoothness, lipschitz
        )
        penalty = grid.NEGLIGIBLE_PENALTY if as_printed else grid.PENALTY
        regression = self._make_bins(
            context_grid, penalty, is_centered=True, is_shrunk=not as_printed
        )
        self._initialize_state(regression, slope_bounds, shock, as_printed)
