"""Algorithms 4 and 6 of Bu, Simchi-Levi and Wang, for nonparametric separable demand."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepfit.core.validation import check_integer
from sepreplay.policies.base import (
    RowBatch,
    make_accumulators,
    make_price_grid,
    make_uniform_distribution,
)
from sepreplay.policies.contextual import bins, grid

# Columns of `records`: the index in `price_grid`, and whether the row was an exploration.
_PRICE_INDEX, _EXPLORED = 0, 1
_NO_PRICE_INDEX = -1
# Rows at a price update g only after this many trials, as its estimate of f is noisy before.
_MIN_TRIAL_COUNT = 5


class PolicyState(NamedTuple):
    """The estimates of g (`bins`) and of f on the grid (`price_effects`).

    `permutation` is the order of the grid prices in the current exploration cycle.
    """

    bins: bins.BinnedRegression
    price_grid: FloatArray
    permutation: IntArray
    trial_counts: FloatArray
    price_effects: FloatArray
    totals: Any
    exploration_row_count: int
    as_printed: bool


@compile_inline
def _choose_exploration_index(state: PolicyState, draw: float) -> int:
    """Return the next grid index of the exploration cycle, shuffled unless `as_printed`."""
    price_count, decided_count = len(state.price_grid), int(state.totals[0].decided_count)
    if state.as_printed:
        return decided_count % price_count
    # One step of a Fisher-Yates shuffle.
    i = (decided_count - 1) % price_count
    j = i + int(draw * (price_count - i))
    state.permutation[i], state.permutation[j] = state.permutation[j], state.permutation[i]
    return int(state.permutation[i])


@compile_inline
def _find_greedy_index(
    state: PolicyState, context_effect: float, cost: float, first: int, end: int
) -> int:
    """Return the most profitable observed index in `range(first, end)`, or `_NO_PRICE_INDEX`."""
    best_index, best_profit = _NO_PRICE_INDEX, -np.inf
    for price_index in range(first, end):
        profit = (state.price_grid[price_index] - cost) * (
            state.price_effects[price_index] + context_effect
        )
        if state.trial_counts[price_index] and profit > best_profit:
            best_index, best_profit = price_index, profit
    return best_index


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Explore, then post the greedy grid price. Post the midpoint if no grid price is in bounds."""
    totals, price_grid = state.totals[0], state.price_grid
    for i in range(start, stop):
        totals.decided_count += 1
        first = np.searchsorted(price_grid, rows.low[i])
        end = np.searchsorted(price_grid, rows.high[i], "right")
        price_index = _NO_PRICE_INDEX
        if totals.decided_count > state.exploration_row_count:
            context_effect = bins.predict_context_effect(state.bins, rows.features[i], 0.0)
            price_index = _find_greedy_index(state, context_effect, rows.cost[i], first, end)
        is_exploring = price_index == _NO_PRICE_INDEX and first < end
        if is_exploring and end - first == len(price_grid):
            price_index = _choose_exploration_index(state, rows.draw[i])
        elif is_exploring:
            price_index = first + int(rows.draw[i] * (end - first))
        rows.price[i] = (
            (rows.low[i] + rows.high[i]) / 2
            if price_index == _NO_PRICE_INDEX
            else price_grid[price_index]
        )
        rows.records[i, _PRICE_INDEX], rows.records[i, _EXPLORED] = price_index, is_exploring


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update f and g. If `as_printed`, exploration rows update only f, and the others only g."""
    for i in range(start, stop):
        price_index = int(rows.records[i, _PRICE_INDEX])
        if price_index == _NO_PRICE_INDEX:
            continue
        residual = rows.demand[i] - state.price_effects[price_index]
        was_explored = rows.records[i, _EXPLORED] == 1
        if state.as_printed:
            updates_f, updates_g, context_effect = was_explored, not was_explored, 0.0
        else:
            updates_f, updates_g = True, state.trial_counts[price_index] >= _MIN_TRIAL_COUNT
            context_effect = bins.predict_context_effect(state.bins, rows.features[i], 0.0)
        if updates_g:
            bins.update_bins(state.bins, rows.features[i], 0.0, 0.0, residual)
        if updates_f:
            state.trial_counts[price_index] += 1
            state.price_effects[price_index] += (residual - context_effect) / state.trial_counts[
                price_index
            ]


class _PriceGridPolicy(grid.BinningPolicy):
    decide_rows, learn_rows, record_width = decide_prices, learn_demand, 2

    def _initialize_state(
        self,
        regression: bins.BinnedRegression,
        horizon: int,
        n_prices: int | None,
        n_trials: int | None,
        as_printed: bool,
    ) -> None:
        if n_prices is None:
            n_prices = math.ceil(horizon**0.25)
        if n_trials is None:
            n_trials = math.ceil(horizon**0.5 / (1 if as_printed else 2))
        exploration_row_count = check_integer(n_prices, "n_prices") * check_integer(
            n_trials, "n_trials"
        )
        self.state = PolicyState(
            bins=regression,
            price_grid=make_price_grid(self.price_range, n_prices),
            permutation=np.arange(n_prices),
            trial_counts=np.zeros(n_prices),
            price_effects=np.zeros(n_prices),
            totals=make_accumulators("decided_count"),
            exploration_row_count=exploration_row_count,
            as_printed=bool(as_printed),
        )

    def _get_action_distribution(self, rows: RowBatch) -> tuple[FloatArray, FloatArray]:
        """Return the marginal distribution over shuffles: uniform in bounds while exploring."""
        price_grid = self.state.price_grid
        is_randomized = (rows.records[:, [_EXPLORED]] == 1) & (not self.state.as_printed)
        return make_uniform_distribution(
            rows,
            price_grid,
            is_randomized & (rows.low[:, None] <= price_grid) & (price_grid <= rows.high[:, None]),
        )


class Asmnpe(_PriceGridPolicy):
    """Algorithm 4, which explores a price grid to estimate f, then exploits and estimates g.

    Departures from the paper: exploration is half as long; each cycle through the grid is shuffled,
    to avoid aliasing with the day of the week; bins are shrunk toward the pooled mean; and f and g
    are both updated in both phases, each from the other's residuals.

    Parameters
    ----------
    n_prices, n_trials : int, optional
        The paper's N and n0: the number of grid prices, and of exploration trials per price. The
        defaults follow Theorem 5.
    smoothness, lipschitz : float, default 1
        The paper's k_g and L.
    as_printed : bool, default False
        Whether to run without the departures.
    """

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int,
        random_state: int | None = None,
        n_prices: int | None = None,
        n_trials: int | None = None,
        smoothness: float = 1,
        lipschitz: float = 1,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        context_grid = grid.ContextGrid(
            n_features, grid.make_single_group(n_features), horizon, smoothness, lipschitz
        )
        regression = self._make_bins(
            context_grid, grid.PENALTY, is_centered=False, is_shrunk=not as_printed
        )
        self._initialize_state(regression, horizon, n_prices, n_trials, as_printed)


class GroupedAsmnpe(_PriceGridPolicy):
    """Algorithm 6: `Asmnpe` for a g that is a sum over groups, as in `GroupedAsmlpe`.

    It has the options and departures of `Asmnpe`.

    Parameters
    ----------
    groups : sequence of sequence of int, optional
        A partition of the column indices. The default is one group per feature.
    smoothness, lipschitz : float or array_like, default 1
        As in `Asmnpe`: one value for all groups, or one per group.
    """

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int,
        random_state: int | None = None,
        groups: grid.Groups | None = None,
        n_prices: int | None = None,
        n_trials: int | None = None,
        smoothness: ArrayLike = 1,
        lipschitz: ArrayLike = 1,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        context_grid = grid.ContextGrid(
            n_features, grid.resolve_groups(groups, n_features), horizon, smoothness, lipschitz
        )
        penalty = grid.NEGLIGIBLE_PENALTY if as_printed else grid.PENALTY
        regression = self._make_bins(
            context_grid, penalty, is_centered=False, is_shrunk=not as_printed
        )
        self._initialize_state(regression, horizon, n_prices, n_trials, as_printed)
