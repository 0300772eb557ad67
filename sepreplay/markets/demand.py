"""The tabulated form of expected demand that all markets share and compiled loops evaluate."""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.jit import compile_inline, compile_kernel

# Grid sizes over the price range: for a tabulated curve, and for the search for the best fixed
# prices. A finer grid has a smaller discretization error and takes longer.
CURVE_POINT_COUNT, _SEARCH_PRICE_COUNT = 2049, 129


class TabulatedDemand(NamedTuple):
    """The expected demand of each row, as a function of price.

    Row i has ``effect = level[i] + steepness[i] * curve(price)``. Its expected demand is
    ``exp(effect)`` if `is_log`, and otherwise ``max(effect, floor)``. `curves` has one curve for
    all rows or one per row, tabulated at equally spaced prices from `low` to `high`.
    """

    level: FloatArray
    steepness: FloatArray
    curves: FloatArray
    low: float
    high: float
    floor: float = -np.inf
    is_log: bool = False

    def scale_by(self, factor: FloatArray) -> TabulatedDemand:
        """Return a copy with each row's demand multiplied by `factor`. `floor` is not scaled."""
        if self.is_log:
            return self._replace(level=self.level + np.log(factor))
        return self._replace(level=self.level * factor, steepness=self.steepness * factor)


@compile_inline
def _interpolate_curve(demand: TabulatedDemand, i: int, price: float) -> float:
    curves = demand.curves
    row, segment_count = i if len(curves) > 1 else 0, curves.shape[1] - 1
    position = (price - demand.low) / (demand.high - demand.low) * segment_count
    k = min(max(int(position), 0), segment_count - 1)
    return float(curves[row, k] + (position - k) * (curves[row, k + 1] - curves[row, k]))


@compile_inline
def _apply_link(demand: TabulatedDemand, i: int, curve_value: float) -> float:
    effect = demand.level[i] + demand.steepness[i] * curve_value
    return float(np.exp(effect) if demand.is_log else max(effect, demand.floor))


@compile_inline
def compute_row_demand(demand: TabulatedDemand, i: int, price: float) -> float:
    """Return the expected demand of row `i` at `price`."""
    return _apply_link(demand, i, _interpolate_curve(demand, i, price))


@compile_kernel
def compute_expected_demand(demand: TabulatedDemand, price: FloatArray) -> FloatArray:
    """Return the expected demand of each row at its `price`."""
    units = np.empty(len(price))
    for i in range(len(price)):
        units[i] = compute_row_demand(demand, i, price[i])
    return units


@compile_kernel
def compute_best_prices(demand: TabulatedDemand, cost: FloatArray) -> FloatArray:
    """Return each row's profit-maximizing price.

    Profit is quadratic on each segment of the curve, so the result is exact unless `demand.is_log`.
    """
    segment_count, best_price = demand.curves.shape[1] - 1, np.empty(len(cost))
    width = (demand.high - demand.low) / segment_count
    for i in range(len(cost)):
        curve = demand.curves[i if len(demand.curves) > 1 else 0]
        best_price[i] = demand.high
        max_profit = (demand.high - cost[i]) * _apply_link(demand, i, curve[-1])
        for k in range(segment_count):
            start_price = demand.low + k * width
            units = _apply_link(demand, i, curve[k])
            slope = (_apply_link(demand, i, curve[k + 1]) - units) / width
            margin, step = start_price - cost[i], 0.0
            if 0 < units + slope * margin < -2 * slope * width:
                step = -(units + slope * margin) / (2 * slope)
            profit = (margin + step) * (units + slope * step)
            if profit > max_profit:
                max_profit, best_price[i] = profit, start_price + step
    return best_price


@compile_kernel
def compute_profit_grid(
    demand: TabulatedDemand, cost: FloatArray, revenue_scale: FloatArray, groups: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return a price grid, and the total expected profit of shape (groups, prices) on it."""
    prices = np.linspace(demand.low, demand.high, _SEARCH_PRICE_COUNT)
    profit, curve_values = np.zeros((groups.max() + 1, len(prices))), np.empty(len(prices))
    for i in range(len(cost)):
        if i < len(demand.curves):
            for k in range(len(prices)):
                curve_values[k] = _interpolate_curve(demand, i, prices[k])
        group_profit, row_scale, row_cost = profit[groups[i]], revenue_scale[i], cost[i]
        for k in range(len(prices)):
            group_profit[k] += (
                row_scale * (prices[k] - row_cost) * _apply_link(demand, i, curve_values[k])
            )
    return prices, profit
