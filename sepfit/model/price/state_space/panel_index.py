"""The index of the training rows by series, shelf and period, in the filter's processing order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import IntArray
from sepfit.core.grouping import factorize_pairs


@dataclass(frozen=True)
class PanelIndex:
    """The rows sorted by period and shelf. A block is the rows of one shelf in one period.

    Attributes
    ----------
    order : (rows,)
        The index of each sorted row in the training data.
    series, shelf, period : (rows,)
        The codes of each sorted row. A series is an item; if an item has several rows in a period,
        each is in a separate series.
    is_dynamic
        Whether there are several periods. Otherwise each series has a constant level.
    """

    order: IntArray
    series: IntArray
    shelf: IntArray
    period: IntArray
    is_dynamic: bool

    @classmethod
    def build(cls, items: IntArray, shelves: IntArray, periods: IntArray | None) -> Self:
        """Sort and index the rows; `periods` is None for a static panel."""
        series = items
        if periods is not None:
            series = factorize_pairs(items, shelves)
            keys = pd.Series(factorize_pairs(series, periods))
            series = factorize_pairs(series, np.asarray(keys.groupby(keys).cumcount(), np.int64))
        period = np.zeros_like(items) if periods is None else periods
        order = np.lexsort([shelves, period])
        return cls(order, series[order], shelves[order], period[order], periods is not None)

    @cached_property
    def inverse_order(self) -> IntArray:
        """The sorted index of each training row: `values[order][inverse_order]` is `values`."""
        return np.argsort(self.order)

    @cached_property
    def block(self) -> IntArray:
        """Each row's block index, increasing in row order."""
        is_first = (np.diff(self.shelf, prepend=-1) != 0) | (np.diff(self.period, prepend=-1) != 0)
        return np.asarray(np.cumsum(is_first) - 1)

    @cached_property
    def block_bounds(self) -> IntArray:
        """The index of each block's first row, followed by the row count."""
        return _find_bounds(self.block)

    @cached_property
    def period_bounds(self) -> IntArray:
        """The index of each period's first block, followed by the block count."""
        return _find_bounds(self.period[self.block_bounds[:-1]])

    def sample_series(self, target_row_count: int) -> tuple[Self, IntArray]:
        """Sample whole series, shelf by shelf, until they have at least `target_row_count` rows.

        Return the sample's index, and the indices of its rows in this panel.
        """
        row_counts, rng = np.bincount(self.series), np.random.default_rng(0)
        shelf_rank = np.empty_like(row_counts)
        shelf_rank[self.series] = rng.permutation(self.shelf.max() + 1)[self.shelf]
        series_order = np.lexsort([rng.random(len(row_counts)), shelf_rank])
        sampled_series = series_order[
            : 1 + np.searchsorted(np.cumsum(row_counts[series_order]), target_row_count)
        ]
        rows = np.flatnonzero(np.isin(self.series, sampled_series))
        series, shelf = (pd.factorize(codes[rows])[0] for codes in (self.series, self.shelf))
        return type(self)(self.order[rows], series, shelf, self.period[rows], self.is_dynamic), rows


def _find_bounds(codes: IntArray) -> IntArray:
    return np.flatnonzero(np.diff(codes, prepend=-1, append=-1))
