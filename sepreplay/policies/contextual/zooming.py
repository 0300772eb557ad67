"""Contextual zooming, of Slivkins (2011): Contextual Bandits with Similarity Information."""

import math
from typing import Any, NamedTuple

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.jit import compile_inline, compile_kernel, compile_row_kernel
from sepfit.core.validation import check_integer, check_positive
from sepreplay.policies.base import (
    KernelPolicy,
    RowBatch,
    ensure_capacity,
    make_accumulators,
    make_uniform_distribution,
)
from sepreplay.policies.terms import Terms

# The number of intervals of the price grid.
_GRID_STEP_COUNT = 100
# Columns of `records`: the selected ball, and the index in `price_grid`.
_BALL, _PRICE_INDEX = 0, 1
_NO_BALL = -1


class PolicyState(NamedTuple):
    """The active balls, which cover the product of the context and price spaces.

    Attributes
    ----------
    balls : structured ndarray
        Each ball's radius, center in `price_grid`, pull count, mean payoff, and bonus: twice its
        radius plus its confidence radius.
    centers : ndarray of shape (balls, features)
        Each ball's center in the context space.
    price_grid : ndarray
        The prices that can be posted.
    min_radius, covering_balls : ndarray
        Scratch buffers that `_find_covering_balls` fills for one context.
    totals : structured ndarray
        The counts of balls and of pending rows, and the range of the observed payoffs.
    confidence_scale : float
        The confidence radius of a ball without pulls, `confidence * sqrt(log(horizon))`.
    lipschitz : float
        The multiplier on distances.
    payoff_scale : float
        The divisor of payoffs, or NaN to normalize them by their observed range.
    """

    balls: Any
    centers: FloatArray
    price_grid: FloatArray
    min_radius: FloatArray
    covering_balls: IntArray
    totals: Any
    confidence_scale: float
    lipschitz: float
    payoff_scale: float


@compile_inline
def _get_covered_range(state: PolicyState, ball: int, first: int, end: int) -> tuple[int, int]:
    """Return the half-open range of price indices in `range(first, end)` that `ball` covers."""
    radius, price_index = state.balls[ball].radius, state.balls[ball].price_index
    half_width = (
        _GRID_STEP_COUNT if radius >= 1 else int(radius / state.lipschitz * _GRID_STEP_COUNT + 1e-9)
    )
    return max(first, int(price_index) - half_width), min(end, int(price_index) + half_width + 1)


@compile_inline
def _find_covering_balls(state: PolicyState, context: FloatArray) -> int:
    """Write the balls that cover `context` to `state.covering_balls`, and return their count.

    `state.min_radius` receives the radius of the smallest of them at each grid price.
    """
    for price_index in range(_GRID_STEP_COUNT + 1):
        state.min_radius[price_index] = 1.0
    state.covering_balls[0], covering_count = 0, 1
    for ball in range(1, int(state.totals[0].ball_count)):
        radius, j = state.balls[ball].radius, 0
        while j < len(context):
            if state.lipschitz * abs(context[j] - state.centers[ball, j]) > radius:
                break
            j += 1
        if j == len(context):
            state.covering_balls[covering_count] = ball
            covering_count += 1
            left, right = _get_covered_range(state, ball, 0, _GRID_STEP_COUNT + 1)
            for price_index in range(left, right):
                state.min_radius[price_index] = min(state.min_radius[price_index], radius)
    return covering_count


@compile_inline
def _count_domain_prices(state: PolicyState, ball: int, first: int, end: int) -> int:
    """Count the prices in `range(first, end)` that `ball` covers and no smaller ball does."""
    domain_size, radius = 0, state.balls[ball].radius
    left, right = _get_covered_range(state, ball, first, end)
    for price_index in range(left, right):
        domain_size += state.min_radius[price_index] == radius
    return domain_size


@compile_inline
def _compute_pre_index(
    state: PolicyState, ball: int, min_payoff: float, inverse_scale: float
) -> float:
    """Return the paper's pre-index: the normalized mean payoff plus the bonus."""
    ball_state = state.balls[ball]
    return float(
        ((ball_state.mean_payoff - min_payoff) * inverse_scale if ball_state.pull_count else 0.0)
        + ball_state.bonus
    )


@compile_inline
def _compute_index(
    state: PolicyState, ball: int, min_payoff: float, inverse_scale: float, cutoff: float
) -> float:
    """Return the paper's index of `ball`, or stop early at a value of at most `cutoff`.

    The index is the minimum of pre-index plus distance, over the balls that are at least as large.
    """
    index = _compute_pre_index(state, ball, min_payoff, inverse_scale)
    for other_ball in range(int(state.totals[0].ball_count)):
        if index <= cutoff:
            break
        if state.balls[other_ball].radius >= state.balls[ball].radius:
            bound = _compute_pre_index(state, other_ball, min_payoff, inverse_scale)
            distance = (
                abs(state.balls[ball].price_index - state.balls[other_ball].price_index)
                / _GRID_STEP_COUNT
            )
            if bound + min(1.0, state.lipschitz * distance) < index:
                for j in range(state.centers.shape[1]):
                    distance = max(
                        distance, abs(state.centers[ball, j] - state.centers[other_ball, j])
                    )
                index = min(index, bound + min(1.0, state.lipschitz * distance))
    return index


@compile_inline
def _get_allowed_range(state: PolicyState, rows: RowBatch, i: int) -> tuple[int, int]:
    """Return the half-open range of price indices within the bounds of row `i`."""
    first = np.searchsorted(state.price_grid, rows.low[i])
    return int(first), int(np.searchsorted(state.price_grid, rows.high[i], "right"))


@compile_row_kernel
def decide_prices(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Select the ball with the highest index, and draw a price uniformly from its domain."""
    totals = state.totals[0]
    min_payoff, inverse_scale = 0.0, 1 / state.payoff_scale
    if np.isnan(state.payoff_scale):
        payoff_range = totals.max_payoff - totals.min_payoff
        min_payoff, inverse_scale = totals.min_payoff, 1 / payoff_range if payoff_range > 0 else 0.0
    for i in range(start, stop):
        first, end = _get_allowed_range(state, rows, i)
        selected_ball, best_index, price_count = _NO_BALL, -np.inf, 0
        for k in range(_find_covering_balls(state, rows.features[i])):
            ball = state.covering_balls[k]
            if _compute_pre_index(state, ball, min_payoff, inverse_scale) <= best_index:
                continue
            domain_size = _count_domain_prices(state, ball, first, end)
            index = (
                _compute_index(state, ball, min_payoff, inverse_scale, best_index)
                if domain_size
                else -np.inf
            )
            if index > best_index:
                selected_ball, best_index, price_count = ball, index, domain_size
        rows.records[i, _BALL], rows.price[i] = selected_ball, (rows.low[i] + rows.high[i]) / 2
        if selected_ball == _NO_BALL:
            continue
        skip_count = int(rows.draw[i] * price_count)
        left, right = _get_covered_range(state, selected_ball, first, end)
        for price_index in range(left, right):
            skip_count -= state.min_radius[price_index] == state.balls[selected_ball].radius
            if skip_count < 0:
                rows.records[i, _PRICE_INDEX], rows.price[i] = (
                    price_index,
                    state.price_grid[price_index],
                )
                break


@compile_inline
def _is_covered(state: PolicyState, context: FloatArray, price_index: int, radius: float) -> bool:
    """Return whether a ball smaller than `radius`, added since the decision, covers the point."""
    _find_covering_balls(state, context)
    return bool(state.min_radius[price_index] < radius)


@compile_row_kernel
def learn_demand(state: PolicyState, rows: RowBatch, start: int, stop: int) -> None:
    """Update the selected ball, and add a child once its confidence radius is within its radius."""
    totals = state.totals[0]
    for i in range(start, stop):
        totals.pending_count -= 1
        if rows.records[i, _BALL] == _NO_BALL:
            continue
        ball = state.balls[int(rows.records[i, _BALL])]
        price_index = int(rows.records[i, _PRICE_INDEX])
        payoff = (rows.price[i] - rows.cost[i]) * rows.demand[i]
        totals.min_payoff, totals.max_payoff = (
            min(totals.min_payoff, payoff),
            max(totals.max_payoff, payoff),
        )
        ball.pull_count += 1
        ball.mean_payoff += (payoff - ball.mean_payoff) / ball.pull_count
        confidence_radius = state.confidence_scale / np.sqrt(1 + ball.pull_count)
        ball.bonus = 2 * ball.radius + confidence_radius
        if confidence_radius <= ball.radius and not _is_covered(
            state, rows.features[i], price_index, ball.radius
        ):
            child = state.balls[int(totals.ball_count)]
            child.radius, child.price_index = ball.radius / 2, price_index
            child.bonus = ball.radius + state.confidence_scale
            for j in range(state.centers.shape[1]):
                state.centers[int(totals.ball_count), j] = rows.features[i, j]
            totals.ball_count += 1


@compile_kernel
def _compute_domain_mask(state: PolicyState, rows: RowBatch) -> BoolArray:
    """Return the mask of the grid prices from which each row's price was drawn."""
    domain_mask = np.zeros((len(rows.price), _GRID_STEP_COUNT + 1), np.bool_)
    for i in range(len(rows.price)):
        ball = int(rows.records[i, _BALL])
        if ball != _NO_BALL:
            _find_covering_balls(state, rows.features[i])
            first, end = _get_allowed_range(state, rows, i)
            left, right = _get_covered_range(state, ball, first, end)
            for price_index in range(left, right):
                domain_mask[i, price_index] = (
                    state.min_radius[price_index] == state.balls[ball].radius
                )
    return domain_mask


@compile_kernel
def _assign_balls(state: PolicyState, rows: RowBatch) -> None:
    """Keep each row's ball if it covers the row in `state`, or assign the smallest that does."""
    for i in range(len(rows.price)):
        recorded_ball, price_index = int(rows.records[i, _BALL]), int(rows.records[i, _PRICE_INDEX])
        if recorded_ball == _NO_BALL:
            continue
        selected_ball = 0
        for k in range(_find_covering_balls(state, rows.features[i])):
            ball = state.covering_balls[k]
            left, right = _get_covered_range(state, ball, 0, _GRID_STEP_COUNT + 1)
            is_smaller = state.balls[ball].radius < state.balls[selected_ball].radius
            if left <= price_index < right and (ball == recorded_ball or is_smaller):
                selected_ball = ball
                if ball == recorded_ball:
                    break
        rows.records[i, _BALL] = selected_ball


class Zooming(KernelPolicy):
    """A Lipschitz bandit that refines a cover of contexts and prices where profit is high.

    It assumes only that expected profit is Lipschitz continuous, and does not use separability.
    Prices are on a grid of 101 points, and distance is the maximum norm. Departures from the paper:
    profit is normalized by its observed range, and the confidence radius is smaller.

    Parameters
    ----------
    confidence : float, optional
        The constant in the confidence radius. The default is 0.4, or 4 if `as_printed`.
    lipschitz : float, default 1
        A multiplier on distances.
    scale : float, optional
        The divisor that maps mean profit into [0, 1]. Required if `as_printed`.
    as_printed : bool, default False
        Whether to run without the departures.
    """

    decide_rows, learn_rows, record_width = decide_prices, learn_demand, 2

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int,
        random_state: int | None = None,
        confidence: float | None = None,
        lipschitz: float = 1,
        scale: float | None = None,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        if as_printed and scale is None:
            raise InputError(
                "as_printed=True needs scale, the divisor that maps mean profit into [0, 1]."
            )
        if confidence is None:
            confidence = 4 if as_printed else 0.4
        log_horizon = math.log(check_integer(horizon, "horizon"))
        confidence_scale = check_positive(confidence, "confidence") * math.sqrt(log_horizon)
        balls = make_accumulators("radius", "price_index", "pull_count", "mean_payoff", "bonus")
        balls[0] = 1, _GRID_STEP_COUNT // 2, 0, 0, 2 + confidence_scale
        totals = make_accumulators("ball_count", "pending_count", "min_payoff", "max_payoff")
        totals[0] = 1, 0, np.inf, -np.inf
        self.state: PolicyState = PolicyState(
            balls=balls,
            centers=np.full((1, n_features), 0.5),
            price_grid=np.linspace(*self.price_range, _GRID_STEP_COUNT + 1),
            min_radius=np.ones(_GRID_STEP_COUNT + 1),
            covering_balls=np.zeros(1, np.int64),
            totals=totals,
            confidence_scale=confidence_scale,
            lipschitz=check_positive(lipschitz, "lipschitz"),
            payoff_scale=np.nan if scale is None else check_positive(scale, "scale"),
        )

    def override_rows(self, decision_id: int, price: FloatArray, records: FloatArray) -> None:
        """Also reassign the ball indices in `records`, which are specific to the other state."""
        super().override_rows(decision_id, price, records)
        _assign_balls(self.state, self.get_pending_rows(decision_id))

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        state, totals = self.state, self.state.totals[0]
        totals["pending_count"] += len(contexts)
        # Each pending row can add one ball, and the kernels cannot allocate.
        if (max_ball_count := int(totals["ball_count"] + totals["pending_count"])) > len(
            state.balls
        ):
            self.state = state._replace(
                balls=ensure_capacity(state.balls, max_ball_count),
                centers=ensure_capacity(state.centers, max_ball_count),
                covering_balls=ensure_capacity(state.covering_balls, max_ball_count),
            )
        return contexts.clip(0, 1)

    def _get_action_distribution(self, rows: RowBatch) -> tuple[FloatArray, FloatArray]:
        return make_uniform_distribution(
            rows, self.state.price_grid, _compute_domain_mask(self.state, rows)
        )
