"""Maximization of profit within the price limits, net of substitution."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from sepfit.core.arrays import BoolArray, FloatArray, IntArray, select_rows
from sepfit.model.cross.lines import find_components
from sepfit.model.cross.shelf import GainError, ShelfResponse
from sepfit.pricing.limits import PriceLimits

# Best responses are iterated at most this many times, or until no relative price change exceeds the
# tolerance.
_MAX_ITERATION_COUNT, _CONVERGENCE_TOLERANCE = 24, 1e-4
# Simultaneous updates can cycle. After this many, even and odd groups are updated alternately.
_SIMULTANEOUS_ITERATION_COUNT = 12
# Without a closed-form optimum, a grid search locates the best of several local maxima, and step
# halving refines it. Larger values are more precise and slower.
_GRID_POINT_COUNT, _BISECTION_COUNT = 17, 12


@dataclass(frozen=True)
class ProfitObjective:
    """The objective `(price - cost) * units - post_promotion_penalty * price_effect`.

    `post_promotion_penalty` is the next period's profit that a promotion loses to the dip, per unit
    of price effect.
    """

    shelf: ShelfResponse
    cost: FloatArray
    post_promotion_penalty: FloatArray

    def __getitem__(self, rows: IntArray) -> Self:
        return select_rows(self, rows, shelf=self.shelf[rows])

    def compute_gains(self, price: FloatArray) -> FloatArray:
        """Return each row's contribution to the gain of `price` over the current prices."""
        gains = self.shelf.compute_gains(price, price - self.cost, self.shelf.price - self.cost)
        return gains - self.post_promotion_penalty * self.shelf.compute_effect_change(price)

    def compute_errors(
        self, price: FloatArray, groups: IntArray, *, is_total: bool = False
    ) -> GainError:
        """Return the error of each group's total gain at `price`."""
        return self.shelf.compute_gain_error(price, price - self.cost, groups, is_total=is_total)


def merge_groupings(first: IntArray, second: IntArray) -> IntArray:
    """Return codes for the connected components of rows that share a group in either grouping."""
    offset = int(first.max()) + 1
    components = find_components(first, offset + second, offset + int(second.max()) + 1)
    return pd.factorize(components[first])[0].astype(np.int64)


def choose_prices(
    objective: ProfitObjective,
    limits: PriceLimits,
    linked_groups: IntArray,
    free_mask: BoolArray,
    confidence: float,
) -> tuple[FloatArray, BoolArray]:
    """Optimize the prices in `free_mask`, and return them with a mask of uncertain gains.

    The rows of each of `linked_groups` change by a common factor. A group is held at `limits.start`
    unless its gain is positive with probability `confidence`. Holding a group changes the optimum
    of the others, so they are optimized again.
    """
    objective = replace(objective, shelf=objective.shelf.rebase_prices(limits.start))
    critical_value = stats.t.ppf(confidence, objective.shelf.own_response.curve.degrees_of_freedom)
    price, is_uncertain, active_mask = limits.start, np.zeros(len(free_mask), bool), free_mask
    while active_mask.any():
        price = _iterate_best_responses(
            objective, limits, linked_groups, price, free_mask & ~is_uncertain, active_mask
        )
        gains = np.bincount(linked_groups, objective.compute_gains(price))
        error = objective.compute_errors(price, linked_groups)
        is_changed = np.bincount(linked_groups, price != limits.start) > 0
        is_unlikely = gains + error.mean <= critical_value * error.standard_deviation
        active_mask = (is_changed & is_unlikely)[linked_groups]
        is_uncertain |= active_mask
        price = np.where(active_mask, limits.start, price)
    return price, is_uncertain


def _iterate_best_responses(
    objective: ProfitObjective,
    limits: PriceLimits,
    linked_groups: IntArray,
    price: FloatArray,
    free_mask: BoolArray,
    active_mask: BoolArray,
) -> FloatArray:
    """Iterate best responses to a fixed point, for the groups that interact with `active_mask`."""
    has_substitution = objective.shelf.has_cross_effects
    blocks = (
        merge_groupings(linked_groups, objective.shelf.substitutes.shelf)
        if has_substitution
        else linked_groups
    )
    for iteration in range(_MAX_ITERATION_COUNT if has_substitution else 1):
        rows, best_price = np.flatnonzero(np.isin(blocks, blocks[active_mask])), price.copy()
        best_price[rows] = _find_best_responses(
            objective[rows],
            select_rows(limits, rows),
            pd.factorize(linked_groups[rows])[0],
            price[rows],
        )
        active_mask = free_mask & ~np.isclose(
            best_price, price, rtol=_CONVERGENCE_TOLERANCE, atol=0
        )
        update_mask = (iteration < _SIMULTANEOUS_ITERATION_COUNT) | (
            linked_groups % 2 == iteration % 2
        )
        price = np.where(free_mask & update_mask, best_price, price)
        if not active_mask.any():
            break
    return price


def _find_best_responses(
    objective: ProfitObjective, limits: PriceLimits, linked_groups: IntArray, price: FloatArray
) -> FloatArray:
    """Return each group's optimal prices, with all other groups fixed at `price`."""
    shelf, cost, start = objective.shelf, objective.cost, limits.start
    response, has_reaction = shelf.condition_on_prices(price), shelf.competitors.is_settled.any()
    indirect_gain = (
        shelf.compute_cross_item_gain((price - cost) * shelf.compute_unit_derivative(price))
        - objective.post_promotion_penalty
    )

    def evaluate_objective(prices: FloatArray) -> FloatArray:
        profit = (prices - cost) * response.units(prices)
        if has_reaction:
            profit *= shelf.compute_competitor_factor(prices)
        if indirect_gain.any():
            profit += indirect_gain * shelf.compute_effect_change(prices)
        return np.bincount(linked_groups, profit).astype(float)

    min_factor = pd.Series(limits.low / start).groupby(linked_groups).max().to_numpy()
    max_factor = pd.Series(limits.high / start).groupby(linked_groups).min().to_numpy()
    is_feasible = min_factor <= max_factor
    best_price, best_value, best_factor = start, evaluate_objective(start), np.ones(len(min_factor))

    def try_factor(factor: FloatArray) -> None:
        nonlocal best_price, best_value, best_factor
        factor = np.clip(factor, min_factor, max_factor)
        for prices in limits.find_nearest_prices(start * factor[linked_groups]):
            values = evaluate_objective(prices)
            is_better = is_feasible & (values > best_value + 1e-12 * np.abs(best_value))
            best_price = np.where(is_better[linked_groups], prices, best_price)
            best_value = np.where(is_better, values, best_value)
            best_factor = np.where(is_better, factor, best_factor)

    # These candidates include the exact optimum of a single row without cross effects.
    last_row = np.zeros(len(min_factor), np.int64)
    last_row[linked_groups] = np.arange(len(linked_groups))
    for candidate_price in response.find_candidate_prices(cost, limits.low, limits.high):
        try_factor((candidate_price / start)[last_row])
    if indirect_gain.any() or has_reaction or len(min_factor) < len(linked_groups):
        for factor in np.linspace(min_factor, max_factor, _GRID_POINT_COUNT):
            try_factor(factor)
        for depth in range(1, _BISECTION_COUNT + 1):
            center = best_factor
            step = (max_factor - min_factor) / (_GRID_POINT_COUNT - 1) / 2**depth
            try_factor(center - step)
            try_factor(center + step)
    return best_price
