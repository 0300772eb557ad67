"""A sample of a file's unparsed rows, from whose values the column roles are inferred."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from sepfit.core.grouping import compute_group_codes
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.numbers import NumberParseCandidates
from sepfit.sales.tolerances import ROUNDING_RTOL

MIN_Z_SCORE = 2  # Evidence from a comparison of rows must reach this many standard errors.
_SAMPLE_ROW_COUNT = 10_000  # Longer files are sampled at random, with a fixed seed, for speed.


class ColumnSample:
    """Sampled rows, whose columns are parsed on first access."""

    def __init__(self, cells: pd.DataFrame, decimal: str | None) -> None:
        row_count = min(len(cells), _SAMPLE_ROW_COUNT)
        indices = np.random.default_rng(0).choice(len(cells), row_count, replace=False)
        self.cells, self._decimal = cells.iloc[np.sort(indices)], decimal
        self._item_codes = np.zeros(row_count, np.int64)
        self._amounts: dict[str, pd.Series] = {}
        self._parsed_columns: dict[str, NumberParseCandidates] = {}

    def group_by_item(self, item: Sequence[str]) -> None:
        """Set the columns within whose values `compute_deviations` compares rows."""
        self._item_codes = compute_group_codes(self.cells, item)

    def get_values(self, name: str) -> DistinctValues:
        """Return the distinct values of column `name`."""
        return DistinctValues.from_column(self.cells[name])

    def get_amounts(self, name: str) -> pd.Series:
        """Return the absolute values of column `name`, with NaN for zeros and other cells."""
        if name not in self._amounts:
            candidates = self._parse_column(name)
            numbers = np.abs(candidates.by_mark[candidates.choose_mark(self._decimal) or "."])
            self._amounts[name] = candidates.cells.expand_to_rows(
                np.where(numbers > 0, numbers, np.nan)
            )
        return self._amounts[name]

    def is_numeric(self, name: str) -> bool:
        """Return whether column `name` holds numbers, and is not empty."""
        candidates = self._parse_column(name)
        return candidates.is_mostly_numeric and not candidates.cells.is_missing.all()

    def compute_deviations(
        self, amounts: pd.Series, center: Literal["median", "mean"] = "median"
    ) -> pd.Series:
        """Return the logarithms of `amounts`, less their item's "median" or "mean"."""
        log_amounts = amounts.transform(np.log)
        return log_amounts - log_amounts.groupby(self._item_codes).transform(center)

    def compute_varying_fraction(self, amounts: pd.Series) -> float:
        """Return the fraction of rows whose `amounts` differ from the median of their item."""
        return float((self.compute_deviations(amounts).abs() > ROUNDING_RTOL).mean())

    def is_multiplied_by(self, amounts: pd.Series, counts: pd.Series) -> bool:
        """Return whether `amounts / counts` varies clearly less within items than `amounts`."""
        amounts = amounts.where(counts.notna())
        gains = (
            self.compute_deviations(amounts).abs() - self.compute_deviations(amounts / counts).abs()
        )
        return bool(gains.sum() > MIN_Z_SCORE * np.sqrt((gains**2).sum()) + ROUNDING_RTOL)

    def _parse_column(self, name: str) -> NumberParseCandidates:
        if name not in self._parsed_columns:
            cells = DistinctValues.from_column(self.cells[name])
            self._parsed_columns[name] = NumberParseCandidates.from_cells(cells)
        return self._parsed_columns[name]


def is_whole(values: pd.Series, *, tolerance: float = 0.02, min_fraction: float = 0.9) -> bool:
    """Return whether over `min_fraction` of the known `values` are integers, within `tolerance`."""
    return bool(((values - values.round()).dropna().abs() < tolerance).mean() > min_fraction)
