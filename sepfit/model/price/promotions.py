"""Classification of rows as promotions, and inference of their regular prices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.grouping import argsort_groups

# A smaller discount from a stated regular price is rounding, or an average over a price change.
_MIN_STATED_DISCOUNT = 0.02
# If this share of rows is below the stated price, it is a list price and not the regular price.
_MAX_DISCOUNTED_SHARE = 0.7
# The minimum depth of an inferred cut, in log price. A shallower cut counts as a regular price.
_MIN_INFERRED_DEPTH = 0.05
# Cuts are inferred only if, at some depth in `_DEPTH_GRID`, their count exceeds this multiple of
# the count of rises by this share of all rows. Both err toward inferring none.
_MIN_CUTS_PER_RISE, _MIN_PROMOTED_SHARE = 2, 0.01
_DEPTH_GRID = np.geomspace(_MIN_INFERRED_DEPTH, 1, 30)
# Two log prices of a series are equal within a tolerance: this multiple of its median absolute
# deviation from the rolling median, plus this allowance for rounding.
_NOISE_MULTIPLE, _ROUNDING_TOLERANCE = 3, 0.005
# The window on each side of a row has at least this many rows, and otherwise covers this many days.
_MIN_WINDOW_ROWS, _WINDOW_DAYS = 6, 28
# A price that occurs in at most this fraction of one window's length is temporary.
_MAX_DURATION_IN_WINDOWS = 2 / 3
# The candidates for `PromotionRule.max_ratio`: zero, which selects no row, then steps of 0.01.
_MAX_RATIO_GRID = np.r_[0, np.linspace(0.5, 1 - _MIN_INFERRED_DEPTH, 46)]


class Promotions(NamedTuple):
    """The promotion mask and the regular prices, which equal the price outside promotions."""

    is_promoted: BoolArray
    regular_price: FloatArray


@dataclass(frozen=True)
class PromotionRule:
    """A classifier of promotions that reads only a row's own columns, and so no later price.

    Attributes
    ----------
    uses_stated_price
        Whether the baseline is the `regular_price` column. Otherwise it is `markup` times the
        item's recent average price or, without that, its reference price.
    markup
        The median ratio of the regular price to the recent price in training promotions.
    max_ratio
        A price below this fraction of the baseline is a promotion, as is any flagged row.
    lift
        The effect of an unflagged cut, in addition to the effect of its depth.
    """

    uses_stated_price: bool
    markup: float
    max_ratio: float
    lift: float

    def get_baseline(self, stated_price: FloatArray, recent_price: FloatArray) -> FloatArray:
        """Return the regular price against which a row's price is compared."""
        return stated_price if self.uses_stated_price else self.markup * recent_price

    def classify_rows(
        self,
        price: FloatArray,
        baseline: FloatArray,
        is_flagged: BoolArray,
        is_cut: BoolArray | None = None,
    ) -> Promotions:
        """Mark flagged rows and cuts; `is_cut` defaults to `price < max_ratio * baseline`."""
        is_promoted = is_flagged | (price < self.max_ratio * baseline if is_cut is None else is_cut)
        return Promotions(is_promoted, np.where(is_promoted & (baseline > 0), baseline, price))


def find_promotions(
    price: FloatArray,
    stated_price: FloatArray,
    recent_price: FloatArray,
    is_flagged: BoolArray,
    series: IntArray | None,
    period_days: float,
) -> tuple[Promotions, PromotionRule, BoolArray]:
    """Classify the training rows, and fit the `PromotionRule` that best reproduces the result.

    The rows must be in time order, and `series` is None if they have no periods. The third result
    is the mask of ambiguous rows: unflagged temporary prices, except for cuts after which the
    earlier price is restored.
    """
    rule = PromotionRule(True, 1.0, 1 - _MIN_STATED_DISCOUNT, 0.0)
    is_stated = stated_price > 0
    if is_stated.any() and np.mean(price < rule.max_ratio * stated_price) < _MAX_DISCOUNTED_SHARE:
        return rule.classify_rows(price, stated_price, is_flagged), rule, np.zeros_like(is_flagged)
    if series is None or price.min() <= 0:
        rule = PromotionRule(False, 1.0, 0.0, 0.0)
        return rule.classify_rows(price, recent_price, is_flagged), rule, np.zeros_like(is_flagged)

    window_size = _get_window_size(period_days)
    is_cut, is_temporary, tolerance = _detect_temporary_cuts(np.log(price), series, window_size)
    is_promoted = is_flagged | is_cut
    by_series = pd.Series(price).mask(is_promoted).groupby(series)
    regular_price = by_series.ffill().fillna(by_series.bfill()).fillna(pd.Series(price)).to_numpy()
    markup = (
        float(np.median((regular_price / recent_price)[is_promoted])) if is_promoted.any() else 1.0
    )
    ratio = (price / (markup * recent_price))[~is_flagged]
    rule = PromotionRule(False, markup, _choose_threshold(ratio, is_promoted[~is_flagged]), 0.0)
    is_restored = np.abs(np.log(by_series.bfill() / by_series.ffill())) <= tolerance
    is_ambiguous = is_temporary & ~is_flagged & ~(is_cut & is_restored)
    return Promotions(is_promoted, np.asarray(regular_price, float)), rule, np.asarray(is_ambiguous)


def get_max_cut_length(period_days: float) -> int:
    """Return the number of periods beyond which an unmarked cut is a lasting change."""
    return int(_MAX_DURATION_IN_WINDOWS * _get_window_size(period_days))


def _get_window_size(period_days: float) -> int:
    return int(np.clip(_WINDOW_DAYS / period_days, _MIN_WINDOW_ROWS, _WINDOW_DAYS))


def _detect_temporary_cuts(
    log_price: FloatArray, series: IntArray, window_size: int
) -> tuple[BoolArray, BoolArray, FloatArray]:
    """Detect price cuts that are short relative to `window_size` rows on each side.

    Return the mask of those cuts, the mask of all temporary prices (which match neither the
    preceding nor the following level), and each row's tolerance in log price.

    Whether a cut ends depends on later prices. If regular price changes were labeled that way,
    prices that react to past sales would bias the slope. Such changes are symmetric, so no row is
    marked unless, at some depth, cuts are much more frequent than rises.
    """
    order = argsort_groups(series)
    values, sorted_series = log_price[order], series[order]
    bounds = np.flatnonzero(np.diff(sorted_series, prepend=-1, append=-1))
    first_row, last_row = bounds[sorted_series], bounds[sorted_series + 1] - 1
    # Windows are reflected at both ends of a series.
    window_rows = np.arange(len(values))[:, None] + np.arange(-window_size, window_size + 1)
    window_rows = first_row[:, None] + np.abs(window_rows - first_row[:, None])
    window_rows = np.maximum(
        last_row[:, None] - np.abs(last_row[:, None] - window_rows), first_row[:, None]
    )
    windows = values[window_rows]

    depth = np.median(windows, axis=1) - values
    cut_counts, rise_counts = (
        len(values) - np.searchsorted(np.sort(depths), _DEPTH_GRID) for depths in (depth, -depth)
    )
    if (cut_counts - _MIN_CUTS_PER_RISE * rise_counts).max() < _MIN_PROMOTED_SHARE * len(values):
        return np.zeros(len(values), bool), np.zeros(len(values), bool), np.zeros(len(values))

    # A price that matches the median of the preceding or the following window is a regular price.
    side_depths = [
        np.quantile(window, 0.5, axis=1, method="higher") - values
        for window in (windows[:, :window_size], windows[:, -window_size:])
    ]
    median_deviation = (
        pd.Series(np.abs(depth)).groupby(sorted_series).transform("median").to_numpy()
    )
    tolerance = _NOISE_MULTIPLE * median_deviation + _ROUNDING_TOLERANCE
    is_temporary = np.abs(side_depths).min(axis=0) > tolerance
    match_count = (np.abs(windows - values[:, None]) <= tolerance[:, None]).sum(axis=1)
    is_temporary |= match_count <= _MAX_DURATION_IN_WINDOWS * window_size
    # A run of equal prices is temporary only if all its rows are: the middle of a short run can
    # match neither window's median although its ends do.
    is_run_start = (np.abs(np.diff(values, prepend=np.inf)) > tolerance) | (
        first_row == np.arange(len(values))
    )
    runs = np.cumsum(is_run_start)
    is_temporary = np.bincount(runs, ~is_temporary)[runs] == 0
    is_cut = is_temporary & (
        np.max(side_depths, axis=0) > np.maximum(tolerance, _MIN_INFERRED_DEPTH)
    )
    inverse_order = np.argsort(order)
    return is_cut[inverse_order], is_temporary[inverse_order], tolerance[inverse_order]


def _choose_threshold(ratio: FloatArray, is_promoted: BoolArray) -> float:
    """Return the threshold on `ratio` with the fewest misclassified rows; zero selects no row."""
    true_positives, false_positives = (
        np.searchsorted(np.sort(ratio[mask]), _MAX_RATIO_GRID)
        for mask in (is_promoted, ~is_promoted)
    )
    return float(_MAX_RATIO_GRID[np.argmax(true_positives - false_positives)])
