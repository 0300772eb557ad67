"""The kernels of `adaptive`: sampling prices from the posterior, and logging their demand."""

from typing import Any, NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_kernel, compile_row_kernel
from sepreplay.policies.adaptive import columns
from sepreplay.policies.adaptive.additive_function import (
    Int32Array,
    evaluate_function,
    evaluate_variance,
)
from sepreplay.policies.adaptive.curve import (
    interpolate_covariance,
    interpolate_height,
    locate_price,
)
from sepreplay.policies.adaptive.posterior import (
    LOG_DEMAND_RANGE,
    DemandPosterior,
    apply_inverse_link,
    predict_row,
)
from sepreplay.policies.adaptive.variance_model import predict_variance
from sepreplay.policies.base import RowBatch

_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
_GRID_SIZE = columns.CANDIDATE_COUNT - 1
# A refit is due when the unfitted rows are _REFIT_FRACTION of the history, or _EARLY_REFIT_FRACTION
# if the absolute z-score of their mean residual exceeds _DRIFT_Z_SCORE.
_REFIT_FRACTION, _EARLY_REFIT_FRACTION, _DRIFT_Z_SCORE = 0.25, 0.05, 4.0
# The minimum number of unfitted rows for a refit.
_MIN_REFIT_ROW_COUNT = 4
# Added to the squared z-score of a profit gap, so that a near tie gets a bounded probability.
_MIN_SQUARED_GAP = 0.07
# The choke price never limits the greedy price to less than this multiple of the cost.
_MIN_PRICE_COST_RATIO = 1.25
# Under the log link, a profit gap's variance uses at least this fraction of the greedy profit, so
# that no price is excluded, and at most this variance of log demand.
_MIN_PROFIT_FRACTION, _MAX_LOG_VARIANCE = 1e-3, 4.0
# Before the first fit, row t explores with probability scale / sqrt(1 + t), within [minimum, 1].
_INITIAL_EXPLORATION_SCALE, _MIN_INITIAL_EXPLORATION = 8, 0.3


class PolicyState(NamedTuple):
    """The state that the kernels read and update.

    Attributes
    ----------
    posterior : DemandPosterior
        The posterior of the active link.
    features, records : ndarray
        The history, a ring buffer of the latest learned rows.
    bins : ndarray
        A scratch buffer for the bin indices of one row.
    totals : structured ndarray
        The counts of learned and of unfitted rows, and the sum of the standardized residuals since
        the last refit.
    exploration_rate : float
        The multiplier on the weights of the grid prices.
    """

    posterior: DemandPosterior
    features: FloatArray
    records: FloatArray
    bins: Int32Array
    totals: Any
    exploration_rate: float


@compile_inline
def _find_greedy_price(
    posterior: DemandPosterior, record: FloatArray, level: float, steepness: float
) -> float:
    """Return the price that maximizes expected profit, which is unimodal on each piece."""
    curve, cost, low = posterior.curve, record[columns.COST], record[columns.LOW]
    high = min(record[columns.HIGH], max(posterior.choke_price, _MIN_PRICE_COST_RATIO * cost, low))
    first_piece, last_piece = locate_price(curve, low)[0], locate_price(curve, high)[0]
    best_price, best_profit = low, -np.inf
    for piece in range(first_piece, last_piece + 1):
        left, right = curve.knots[piece], curve.knots[piece + 1]
        slope = steepness * (curve.heights[piece + 1] - curve.heights[piece]) / (right - left)
        intercept = level + steepness * curve.heights[piece] - slope * left
        decline_rate = max(-slope, 1e-12)
        optimum = (
            cost + 1 / decline_rate if posterior.is_log else (cost + intercept / decline_rate) / 2
        )
        price = min(
            max(optimum, low if piece == first_piece else left),
            high if piece == last_piece else right,
        )
        profit = (price - cost) * apply_inverse_link(intercept + slope * price, posterior.is_log)
        if profit > best_profit:
            best_price, best_profit = price, profit
    return min(max(best_price, low), high)


@compile_inline
def _assign_probabilities(
    state: PolicyState,
    record: FloatArray,
    level: float,
    steepness: float,
    steepness_variance: float,
) -> None:
    """Write the propensity of each candidate price to `record`.

    The greedy price has weight 1. A grid price has weight
    `exploration_rate / (_MIN_SQUARED_GAP + z**2) / _GRID_SIZE`, where z is its profit gap over the
    gap's posterior standard deviation. This follows Chebyshev's bound on the probability that the
    price is better. Each price's trial count then grows as the square root of time, which balances
    the regret of exploration against that of estimation error.
    """
    curve, is_log, cost = state.posterior.curve, state.posterior.is_log, record[columns.COST]
    greedy_piece, greedy_fraction = locate_price(curve, record[columns.CANDIDATES])
    greedy_height = interpolate_height(curve, greedy_piece, greedy_fraction)
    greedy_variance = interpolate_covariance(
        curve, greedy_piece, greedy_fraction, greedy_piece, greedy_fraction
    )
    greedy_profit = (record[columns.CANDIDATES] - cost) * apply_inverse_link(
        level + steepness * greedy_height, is_log
    )
    total_weight = 1.0
    for k in range(1, columns.CANDIDATE_COUNT):
        price = record[columns.CANDIDATES + k]
        piece, fraction = locate_price(curve, price)
        height = interpolate_height(curve, piece, fraction)
        effect_variance = greedy_variance + interpolate_covariance(
            curve, piece, fraction, piece, fraction
        )
        effect_variance -= 2 * interpolate_covariance(
            curve, piece, fraction, greedy_piece, greedy_fraction
        )
        effect_variance = (
            steepness**2 * max(effect_variance, 0.0)
            + steepness_variance * (height - greedy_height) ** 2
        )
        profit = (price - cost) * apply_inverse_link(level + steepness * height, is_log)
        gap_variance = (price - cost) ** 2 * effect_variance
        if is_log:
            # Near zero demand, a large error in log demand is still a small error in profit.
            profit_scale = abs(price - cost) * np.exp(
                min(level + steepness * height, LOG_DEMAND_RANGE[1])
            )
            gap_variance = (
                max(profit_scale, _MIN_PROFIT_FRACTION * abs(greedy_profit))
                * abs(greedy_profit)
                * min(effect_variance, _MAX_LOG_VARIANCE)
            )
        squared_z_score = (greedy_profit - profit) ** 2 / (gap_variance + 1e-300)
        record[columns.PROBABILITIES + k] = (
            state.exploration_rate / (_MIN_SQUARED_GAP + squared_z_score) / _GRID_SIZE
        )
        total_weight += record[columns.PROBABILITIES + k]
    record[columns.PROBABILITIES] = 1.0
    for k in range(columns.CANDIDATE_COUNT):
        record[columns.PROBABILITIES + k] /= total_weight


@compile_inline
def _fill_price_grid(record: FloatArray, time: float) -> None:
    """Write the grid prices to `record`, evenly spaced in the square root of the price.

    The offset is a low-discrepancy sequence in `time`, so the grids eventually cover the range.
    """
    first_root = np.sqrt(
        max(
            record[columns.LOW],
            min(record[columns.COST], (record[columns.LOW] + record[columns.HIGH]) / 2),
        )
    )
    root_step = (np.sqrt(record[columns.HIGH]) - first_root) / _GRID_SIZE
    offset = (time * _GOLDEN_RATIO_CONJUGATE + 0.5) % 1
    for k in range(_GRID_SIZE):
        record[columns.CANDIDATES + 1 + k] = (first_root + (k + offset) * root_step) ** 2


@compile_inline
def _assign_initial_probabilities(record: FloatArray, time: float) -> None:
    """Write the propensities for use before the first fit: the grid, or else its midpoint.

    Exploration decays with `time`, so that a large first batch is not priced entirely at random.
    """
    record[columns.CANDIDATES] = (
        record[columns.CANDIDATES + 1] + record[columns.CANDIDATES + _GRID_SIZE]
    ) / 2
    exploration_probability = min(
        max(_INITIAL_EXPLORATION_SCALE / np.sqrt(1 + time), _MIN_INITIAL_EXPLORATION), 1.0
    )
    record[columns.PROBABILITIES] = 1 - exploration_probability
    for k in range(1, columns.CANDIDATE_COUNT):
        record[columns.PROBABILITIES + k] = exploration_probability / _GRID_SIZE


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Draw each row's price, and record its action distribution and expected demand."""
    posterior = state.posterior
    for i in range(start, stop):
        features, record = rows.features[i], rows.records[i]
        reference_price, item = features[columns.REFERENCE], int(features[columns.ITEM])
        record[columns.COST] = rows.cost[i] / reference_price
        record[columns.LOW], record[columns.HIGH] = (
            rows.low[i] / reference_price,
            rows.high[i] / reference_price,
        )
        level, steepness = predict_row(posterior, features, state.bins)
        _fill_price_grid(record, features[columns.TIME])
        if posterior.demand_unit or posterior.is_warm:
            record[columns.CANDIDATES] = _find_greedy_price(posterior, record, level, steepness)
            level_offset = (
                evaluate_function(posterior.level, state.bins, item) - posterior.level.constant
            )
            steepness_variance = evaluate_variance(posterior.steepness, state.bins, item)
            steepness_variance += posterior.coupling_variance * level_offset**2
            _assign_probabilities(state, record, level, steepness, steepness_variance)
        else:
            _assign_initial_probabilities(record, features[columns.TIME])

        # Inverse transform sampling.
        drawn_index, remaining_mass = 0, rows.draw[i] - record[columns.PROBABILITIES]
        while remaining_mass >= 0 and drawn_index < _GRID_SIZE:
            drawn_index += 1
            remaining_mass -= record[columns.PROBABILITIES + drawn_index]
        record[columns.PRICE] = record[columns.CANDIDATES + drawn_index]
        rows.price[i] = min(max(record[columns.PRICE] * reference_price, rows.low[i]), rows.high[i])
        piece, fraction = locate_price(posterior.curve, record[columns.PRICE])
        linear_predictor = level + steepness * interpolate_height(posterior.curve, piece, fraction)
        record[columns.EXPECTED] = apply_inverse_link(linear_predictor, posterior.is_log)


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> bool:
    """Append the rows to the history, and return whether a refit is due."""
    posterior, totals = state.posterior, state.totals[0]
    for i in range(start, stop):
        ring_index = int(totals.learned_count) % len(state.records)
        item = int(rows.features[i, columns.ITEM])
        rows.records[i, columns.DEMAND] = rows.demand[i]
        for j in range(state.features.shape[1]):
            state.features[ring_index, j] = rows.features[i, j]
        for j in range(columns.RECORD_WIDTH):
            state.records[ring_index, j] = rows.records[i, j]
        totals.learned_count += 1
        totals.unfitted_count += 1
        if item < len(posterior.item_scales) - 1:
            expected_demand = rows.records[i, columns.EXPECTED]
            residual = (
                rows.demand[i] / (posterior.demand_unit * posterior.item_scales[item])
                - expected_demand
            )
            volume = rows.features[i, columns.VOLUME] * posterior.item_scales[item]
            totals.residual_sum += residual / np.sqrt(
                predict_variance(posterior.variance_model, expected_demand, volume)
            )
    has_drift = totals.residual_sum**2 > _DRIFT_Z_SCORE**2 * totals.unfitted_count
    min_fraction = _EARLY_REFIT_FRACTION if has_drift else _REFIT_FRACTION
    return bool(
        totals.unfitted_count
        >= max(min_fraction * min(totals.learned_count, len(state.records)), _MIN_REFIT_ROW_COUNT)
    )


@compile_kernel
def get_action_distribution(rows: RowBatch) -> tuple[FloatArray, FloatArray]:
    """Return the candidate prices, in the rows' price units, and their propensities."""
    prices = rows.records[:, columns.CANDIDATES : columns.PROBABILITIES].copy()
    for i in range(len(prices)):
        for k in range(columns.CANDIDATE_COUNT):
            price = prices[i, k] * rows.features[i, columns.REFERENCE]
            prices[i, k] = min(max(price, rows.low[i]), rows.high[i])
    return prices, rows.records[:, columns.PROBABILITIES :].copy()
