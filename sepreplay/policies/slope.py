"""Prior information on the slope, for policies that model demand as linear in price."""

from typing import Any, NamedTuple

import numpy as np

from sepfit import InputError
from sepfit.core.jit import compile_inline
from sepfit.core.validation import check_array
from sepreplay.policies.base import make_accumulators

# Without bounds, an estimate is clipped to within this factor of the initial slope.
_MAX_SLOPE_RATIO = 10
# The initial slope assumes a margin of at least this fraction of the price range, so that it stays
# negative and finite if costs reach the midpoint.
_MIN_MARGIN_FRACTION = 0.25


class SlopePrior(NamedTuple):
    """The slope bounds (NaN if not given), and the data for a default without them.

    `totals` holds the row count and the sums of absolute demand and of cost.
    """

    min_slope: float
    max_slope: float
    min_price: float
    max_price: float
    totals: Any


def make_prior(
    bounds: tuple[float, float] | None, price_range: tuple[float, float], as_printed: bool
) -> SlopePrior:
    """Validate the option `slope_bounds`, and return a prior without data."""
    if bounds is None and as_printed:
        raise InputError("as_printed=True needs slope_bounds, as the paper's algorithm does.")
    min_slope, max_slope = (
        (np.nan,) * 2 if bounds is None else check_array(bounds, (2,), "slope_bounds")
    )
    if min_slope > max_slope or max_slope >= 0:
        raise InputError(f"slope_bounds must be (low, high) with low <= high < 0, not {bounds}.")
    return SlopePrior(
        float(min_slope),
        float(max_slope),
        *price_range,
        make_accumulators("row_count", "demand_sum", "cost_sum"),
    )


@compile_inline
def record_row(prior: SlopePrior, cost: float, demand: float) -> None:
    """Add one row to `prior.totals`."""
    totals = prior.totals[0]
    totals.row_count += 1
    totals.demand_sum += abs(demand)
    totals.cost_sum += cost


@compile_inline
def has_scale(prior: SlopePrior) -> bool:
    """Return whether nonzero demand has been observed, which sets the scale of the slope."""
    return bool(prior.totals[0].demand_sum > 0)


@compile_inline
def get_initial_slope(prior: SlopePrior) -> float:
    """Return the mean of the bounds, or else the slope that makes the midpoint price optimal."""
    if not np.isnan(prior.min_slope):
        return (prior.min_slope + prior.max_slope) / 2
    if not has_scale(prior):
        return -1.0
    totals = prior.totals[0]
    margin = (prior.min_price + prior.max_price) / 2 - totals.cost_sum / totals.row_count
    min_margin = _MIN_MARGIN_FRACTION * (prior.max_price - prior.min_price)
    return float(-totals.demand_sum / totals.row_count / max(margin, min_margin))


@compile_inline
def clip_slope(prior: SlopePrior, slope: float) -> float:
    """Clip `slope` to the bounds, or without them to a range around the initial slope."""
    if np.isnan(prior.min_slope):
        return min(
            max(slope, get_initial_slope(prior) * _MAX_SLOPE_RATIO),
            get_initial_slope(prior) / _MAX_SLOPE_RATIO,
        )
    return min(max(slope, prior.min_slope), prior.max_slope)


@compile_inline
def compute_best_price(
    intercept: float, slope: float, cost: float, low: float, high: float
) -> float:
    """Return the profit-maximizing price in [low, high] for demand `intercept + slope * price`."""
    return min(max((cost - intercept / slope) / 2, low), high)
