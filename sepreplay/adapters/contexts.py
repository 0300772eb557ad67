"""Selection and rank transformation of the sales columns that form the context of a policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from sepfit.core.arrays import FloatArray

# Forward selection scores a column by the variance of the residual means in this many rank bins,
# and stops once the best score is at most this fraction of the variance of demand.
_BIN_COUNT, _MIN_VARIANCE_GAIN = 8, 0.001
_MAX_LEVEL_COUNT = 30  # A categorical column with more levels is not a candidate.
_MAX_POINT_COUNT = 256  # The rank resolution of a `RankTransform`, which bounds its stored size.
MAX_FEATURE_COUNT = 12  # The default limit on the context columns of `adaptive`.


def select_candidate_columns(
    X: pd.DataFrame, roles: Mapping[str, Any], usual_price: FloatArray
) -> pd.DataFrame:
    """Drop the price, item and time columns, and divide the exposure price by `usual_price`."""
    optional_columns = filter(None, [roles["time"], roles.get("regular_price")])
    candidates = X.drop(columns=[roles["price"], *(roles["item"] or []), *optional_columns])
    if exposure_price_column := roles.get("exposure_price"):
        candidates[exposure_price_column] /= usual_price
    return candidates


@dataclass(frozen=True)
class RankTransform:
    """A map from a column to its mid-rank, scaled to [0, 1]. An unknown value maps to 0.5.

    Attributes
    ----------
    levels : dict of str to float, or None
        For a categorical column, the mean demand by which each level is ranked.
    values, ranks : ndarray of shape (points,)
        The knots of the piecewise linear map.
    """

    levels: dict[str, float] | None
    values: FloatArray
    ranks: FloatArray

    @classmethod
    def fit(cls, column: pd.Series, demand: pd.Series) -> Self:
        """Fit the ranks of `column`. `demand` orders the levels of a categorical column."""
        levels = None
        if not is_numeric_dtype(column):
            means = demand.groupby(_convert_to_text(column)).mean()
            levels = {str(level): float(mean) for level, mean in means.items()}
        numbers = _convert_to_numbers(column, levels)
        values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        ranks = np.cumsum(counts) - counts / 2
        ranks = (ranks - ranks[0]) / (np.ptp(ranks) or 1)
        knot_indices = np.flatnonzero(np.diff(np.floor(ranks * _MAX_POINT_COUNT), prepend=-1))
        return cls(levels, values[knot_indices], ranks[knot_indices])

    def __call__(self, column: pd.Series) -> FloatArray:
        ranks = np.interp(_convert_to_numbers(column, self.levels), self.values, self.ranks)
        return np.nan_to_num(ranks, nan=0.5)


@dataclass(frozen=True)
class ContextMap:
    """A map from rows to contexts: the ranks of the columns that best explain demand."""

    transforms: dict[str, RankTransform]

    @classmethod
    def fit(cls, candidates: pd.DataFrame, demand: FloatArray, max_count: int) -> Self:
        """Select up to `max_count` columns by forward stagewise regression on their rank bins."""
        residual = pd.Series(demand - demand.mean(), candidates.index)
        min_gain = _MIN_VARIANCE_GAIN * residual.var()
        transforms = {
            str(name): RankTransform.fit(column, residual)
            for name, column in candidates.items()
            if 1 < column.nunique() <= (np.inf if is_numeric_dtype(column) else _MAX_LEVEL_COUNT)
        }
        bins = {
            name: np.minimum(transform(candidates[name]) * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
            for name, transform in transforms.items()
        }
        selected: dict[str, RankTransform] = {}
        while bins and len(selected) < max_count:
            bin_means = {
                name: residual.groupby(codes).transform("mean") for name, codes in bins.items()
            }
            best_name = max(bin_means, key=lambda name: bin_means[name].var())
            if selected and bin_means[best_name].var() <= min_gain:
                break
            selected[best_name] = transforms[best_name]
            residual -= bin_means[best_name]
            del bins[best_name]
        return cls(selected)

    @property
    def names(self) -> list[str]:
        """The selected columns in order of selection, or `["constant"]` if there are none."""
        return list(self.transforms) or ["constant"]

    def __call__(self, candidates: pd.DataFrame) -> FloatArray:
        columns = [transform(candidates[name]) for name, transform in self.transforms.items()]
        return np.column_stack(columns or [np.full(len(candidates), 0.5)])


def _convert_to_text(column: pd.Series) -> pd.Series:
    return column.astype(str).fillna("")


def _convert_to_numbers(column: pd.Series, levels: dict[str, float] | None) -> FloatArray:
    numbers = column if levels is None else _convert_to_text(column).map(levels)
    return numbers.to_numpy(float, na_value=np.nan)
