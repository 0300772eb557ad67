"""A chained price index, which deflates prices if all of them rise steadily."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from sepfit.core.arrays import FloatArray, IntArray

# The number of equal time spans, and the level of the one-sided t-test on the changes between them.
# A low level errs toward leaving prices undeflated.
_SPAN_COUNT, _SIGNIFICANCE_LEVEL = 8, 0.005


@dataclass(frozen=True)
class PriceIndex:
    """An index that is log-linear between `times`, constant outside them, and 1 at the last."""

    times: FloatArray
    log_values: FloatArray

    @classmethod
    def build_constant(cls) -> Self:
        """Return the index that equals 1 at all times."""
        return cls(np.zeros(1), np.zeros(1))

    @classmethod
    def fit(cls, price: FloatArray, items: IntArray, time: FloatArray) -> Self:
        """Chain the items' mean log price changes between equal time spans.

        The index is constant unless a t-test finds the mean change above zero. A single step in
        prices cannot pass that test.
        """
        if price.min() <= 0 or np.isnan(time).any() or len(pd.unique(time)) < _SPAN_COUNT:
            return cls.build_constant()
        edges = np.linspace(time.min(), time.max(), _SPAN_COUNT + 1)
        spans = np.searchsorted(edges[1:-1], time)
        means = pd.Series(np.log(price)).groupby([items, spans]).mean().unstack()
        changes = means.reindex(columns=range(_SPAN_COUNT)).diff(axis=1).mean().to_numpy()[1:]
        standard_error = changes.std(ddof=1) / np.sqrt(len(changes))
        min_change = 1e-9 + stats.t.isf(_SIGNIFICANCE_LEVEL, len(changes) - 1) * standard_error
        if not changes.mean() > min_change:  # also if `changes` has NaN
            return cls.build_constant()
        log_values = np.cumsum([0, changes.mean() / 2, *changes, changes.mean() / 2])
        times = np.array([edges[0], *(edges[1:] + edges[:-1]) / 2, edges[-1]])
        return cls(times, log_values - log_values[-1])

    def __call__(self, time: FloatArray) -> FloatArray:
        """Return the index at `time`, where NaN counts as the end of training."""
        return np.asarray(np.exp(np.nan_to_num(np.interp(time, self.times, self.log_values))))
