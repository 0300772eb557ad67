"""First differences between consecutive rows of an item."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.grouping import argsort_groups

# Price changes within a product line must reach both this correlation and this Fisher z-score. The
# z-score is high because many pairs are tested; raising either value merges fewer products.
_MIN_LINE_CORRELATION, _MIN_LINE_Z_SCORE = 0.8, 4.5


@dataclass(frozen=True)
class ConsecutiveRowPairs:
    """Row indices such that row `later[k]` follows row `earlier[k]` within one item."""

    earlier: IntArray
    later: IntArray

    @classmethod
    def from_items(cls, items: IntArray) -> Self:
        """Pair each row with its item's next row, for item codes `items` in time order."""
        order = argsort_groups(items)
        pair_starts = np.flatnonzero(np.diff(items[order]) == 0)
        return cls(order[pair_starts], order[pair_starts + 1])

    @classmethod
    def from_periods(cls, items: IntArray, periods: IntArray) -> Self:
        """Pair an item's rows that are exactly one period apart, for rows in any order."""
        order = np.lexsort([periods, items])
        pair_starts = np.flatnonzero((np.diff(items[order]) == 0) & (np.diff(periods[order]) == 1))
        return cls(order[pair_starts], order[pair_starts + 1])

    def sample_pairs(self, max_count: int) -> Self:
        """Return at most `max_count` pairs, sampled without replacement with a fixed seed."""
        if len(self.later) <= max_count:
            return self
        indices = np.random.default_rng(0).choice(len(self.later), max_count, replace=False)
        return type(self)(self.earlier[indices], self.later[indices])

    def compute_difference(self, values: FloatArray) -> FloatArray:
        """Return each pair's later value minus its earlier value."""
        return values[self.later] - values[self.earlier]

    def compute_log_difference(self, values: FloatArray) -> FloatArray:
        """Return each pair's log ratio, or NaN if either value is not positive."""
        return compute_log(values[self.later]) - compute_log(values[self.earlier])


def is_same_product_line(correlation: FloatArray, joint_change_count: FloatArray) -> BoolArray:
    """Return whether two products' price changes correlate enough to form one product line.

    By Fisher's z-transformation, `arctanh(correlation)` has the standard error `1 / sqrt(n - 3)`
    under independence, where n is `joint_change_count`, the number of simultaneous price changes.
    """
    critical_correlation = np.tanh(
        _MIN_LINE_Z_SCORE / np.sqrt(np.maximum(joint_change_count - 3, 1e-3))
    )
    return np.asarray(
        (correlation > np.maximum(critical_correlation, _MIN_LINE_CORRELATION))
        & (joint_change_count > 3)
    )


def compute_log(values: FloatArray) -> FloatArray:
    """Return the natural logarithm of `values`, with NaN where they are not positive."""
    positive_values = np.where(values > 0, values, np.nan)
    return np.log(positive_values, out=positive_values)
