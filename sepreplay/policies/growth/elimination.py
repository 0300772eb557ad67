"""The K-armed successive elimination of Zhu and Zheng's Theorem 5, with prices as arms."""

from typing import Any, NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepfit.core.validation import check_integer, check_positive
from sepreplay.policies.base import RowBatch, make_accumulators, make_price_grid
from sepreplay.policies.growth.base import DEMAND_SCALE, NOISE_SCALE, GrowthPolicy

# Columns of `records`: the arm, and the sequence number t of the pull.
_ARM, _PULL_NUMBER = 0, 1
_NO_ARM = -1


class PolicyState(NamedTuple):
    """The weighted mean payoff and the confidence interval of each arm.

    An arm's `interval_half_width` is per unit of `noise_std`, which is NaN if it is to be
    estimated. `confidence_exponent` is the paper's beta.
    """

    price_grid: FloatArray
    arms: Any
    totals: Any
    confidence_exponent: float
    warm_up_count: float
    noise_std: float


@compile_inline
def _eliminate_arms(state: PolicyState) -> None:
    """Start a round. After the warm-up, eliminate the arms whose intervals are dominated."""
    totals, noise_std = state.totals[0], state.noise_std
    totals.next_arm = 0
    if totals.decided_count <= state.warm_up_count:
        return
    if np.isnan(noise_std):
        noise_std = np.sqrt(totals.squared_error / totals.error_count)
    max_lower_bound = -np.inf
    for arm in state.arms:
        if arm.total_weight and not arm.is_eliminated:
            max_lower_bound = max(
                max_lower_bound, arm.mean_payoff - noise_std * arm.interval_half_width
            )
    for arm in state.arms:
        if (
            arm.total_weight
            and arm.mean_payoff + noise_std * arm.interval_half_width < max_lower_bound
        ):
            arm.is_eliminated = True


@compile_inline
def _choose_next_arm(state: PolicyState, low: float, high: float) -> int:
    """Return the next active arm in [low, high], else the best eliminated one, else `_NO_ARM`."""
    totals, arms, best_arm = state.totals[0], state.arms, _NO_ARM
    for _ in range(len(arms)):
        if totals.next_arm == len(arms):
            _eliminate_arms(state)
        k = int(totals.next_arm)
        totals.next_arm += 1
        if low <= state.price_grid[k] <= high:
            if not arms[k].is_eliminated:
                return k
            if best_arm == _NO_ARM or arms[k].mean_payoff > arms[best_arm].mean_payoff:
                best_arm = k
    return best_arm


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Pull the active arms in round-robin order. Post the midpoint if no arm is in bounds."""
    totals = state.totals[0]
    for i in range(start, stop):
        arm = _choose_next_arm(state, rows.low[i], rows.high[i])
        totals.decided_count += 1
        rows.price[i] = (
            (rows.low[i] + rows.high[i]) / 2 if arm == _NO_ARM else state.price_grid[arm]
        )
        rows.records[i, _ARM], rows.records[i, _PULL_NUMBER] = arm, totals.decided_count


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the pulled arm's weighted mean and interval, and the noise estimate."""
    totals = state.totals[0]
    for i in range(start, stop):
        if rows.records[i, _ARM] == _NO_ARM:
            continue
        arm, demand_scale = state.arms[int(rows.records[i, _ARM])], rows.features[i, DEMAND_SCALE]
        weight = (demand_scale / rows.features[i, NOISE_SCALE]) ** 2
        residual = (rows.price[i] - rows.cost[i]) * rows.demand[i] / demand_scale - arm.mean_payoff
        totals.squared_error += (
            residual * residual * weight * arm.total_weight / (weight + arm.total_weight)
        )
        totals.error_count += arm.total_weight > 0
        arm.total_weight += weight
        arm.mean_payoff += weight / arm.total_weight * residual
        arm.interval_half_width = np.sqrt(
            2 * state.confidence_exponent * np.log(rows.records[i, _PULL_NUMBER]) / arm.total_weight
        )


class Elimination(GrowthPolicy):
    """Weighted successive elimination on a price grid, for any shape of the demand curve.

    Parameters
    ----------
    n_prices : int, default 5
        The paper's K. The arms are the midpoints of `n_prices` equal intervals of the price range.
    noise : float, optional
        The standard deviation of a row's profit. By default it is estimated.
    warm_up : int, optional
        The number of rows before any elimination, raised to at least `2 * n_prices`. The default is
        `horizon**((alpha + 0.5) / (gamma + 1))`, from which the proof applies.
    """

    decide_rows, learn_rows, record_width = decide_prices, learn_demand, 2

    def __init__(
        self,
        *,
        n_prices: int = 5,
        noise: float | None = None,
        warm_up: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        gamma, alpha = self.gamma, self.alpha
        warm_up_count = (
            check_integer(self._horizon, "horizon") ** ((alpha + 0.5) / (gamma + 1))
            if warm_up is None
            else check_integer(warm_up, "warm_up")
        )
        self.state = PolicyState(
            price_grid=make_price_grid(self.price_range, check_integer(n_prices, "n_prices")),
            arms=make_accumulators(
                "total_weight",
                "mean_payoff",
                "interval_half_width",
                "is_eliminated",
                count=n_prices,
            ),
            totals=make_accumulators("decided_count", "next_arm", "squared_error", "error_count"),
            confidence_exponent=1 + (gamma + 1 - alpha) * (gamma + 1) / (alpha + 0.5),
            warm_up_count=float(max(2 * n_prices, warm_up_count)),
            noise_std=np.nan if noise is None else check_positive(noise, "noise"),
        )
