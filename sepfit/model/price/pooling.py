"""The fitted steepness: each row's multiplier of the common price curve.

A row's price effect is `steepness * curve`, where the steepness is a mean plus a shift for each
group that contains the row. An axis of length 2 indexes the regular price and the promotion.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.labels import get_active_mask, look_up_labels
from sepfit.model.weighted import sum_by_group

GroupingKind = Literal["promotion", "segment", "attribute", "item column", "item"]


@dataclass(frozen=True)
class Grouping:
    """A map from rows to groups: `columns` determine a label, and `labels[i]` is in `groups[i]`."""

    kind: GroupingKind
    columns: list[str]
    labels: list[str]
    groups: list[int]

    def find_groups(self, frame: pd.DataFrame) -> IntArray:
        """Return each row's group index, or -1 for a label that was not in the training data."""
        keys = select_keys(frame, self.kind, self.columns)
        return np.array([*self.groups, -1])[look_up_labels(keys, self.labels)]


def select_keys(frame: pd.DataFrame, kind: GroupingKind, columns: list[str]) -> pd.DataFrame:
    """Return the key columns of a grouping; promotion columns are converted to boolean masks."""
    if kind == "promotion":
        return pd.DataFrame({name: get_active_mask(frame[name]) for name in columns})
    return frame[columns]


@dataclass(frozen=True)
class Level:
    """One level of the hierarchy, as arrays of shape (groups + 1, 2).

    The last row is for groups that were not in the training data. The error of a group's steepness
    is an independent term with `variance`, plus `parent_error_loading` times the error of the
    preceding levels. The group's own rows correct the remainder of that error.
    """

    grouping: Grouping
    shift: FloatArray
    variance: FloatArray
    parent_error_loading: FloatArray


@dataclass(frozen=True)
class Steepness:
    """The multiplier of the common curve for a set of rows, before it is clipped at zero.

    Attributes
    ----------
    regular, promotion : (rows,)
        The steepness for a change of the regular price, and for a promotion.
    shared_error_scale : (rows,)
        The loading of the applicable steepness on the common curve's relative error.
    error_scales, error_groups : (rows, levels)
        Its other errors are `error_scales` times standard normal variates, which `error_groups`
        indexes.
    """

    regular: FloatArray
    promotion: FloatArray
    shared_error_scale: FloatArray
    error_scales: FloatArray
    error_groups: IntArray


@dataclass(frozen=True)
class Pooling:
    """The posterior of the steepness of every group, after partial pooling.

    Attributes
    ----------
    mean : (2,)
        The steepness before the shifts of `levels`.
    error_ratio : (2,)
        The standard error of `mean`, divided by the common curve's relative standard error.
    levels
        The groupings with their shifts, in the order in which errors propagate.
    own_data_weight : (groups + 1,)
        For each group of the "item" level, the weight of its own price changes in its regular
        steepness. Without that level, one value applies to all rows.
    """

    mean: FloatArray
    error_ratio: FloatArray
    levels: list[Level]
    own_data_weight: FloatArray

    def compute_steepness(self, frame: pd.DataFrame, is_promoted: BoolArray) -> Steepness:
        """Return both steepnesses of each row, and the errors of the one `is_promoted` selects."""
        column = is_promoted.astype(np.int64)
        steepness = np.tile(self.mean, (len(frame), 1))
        shared_error_scale = self.error_ratio[column]
        error_scales = np.zeros((len(frame), len(self.levels)))
        error_groups, group_offset = np.zeros(error_scales.shape, np.int64), 0
        for index, level in enumerate(self.levels):
            groups = level.grouping.find_groups(frame)
            parent_error_loading = level.parent_error_loading[groups, column]
            steepness += level.shift[groups]
            shared_error_scale *= parent_error_loading
            error_scales *= parent_error_loading[:, None]
            error_scales[:, index] = np.sqrt(level.variance)[groups, column]
            error_groups[:, index] = group_offset + 1 + groups
            group_offset += len(level.shift)
        return Steepness(
            steepness[:, 0], steepness[:, 1], shared_error_scale, error_scales, error_groups
        )

    def scale_items(self, frame: pd.DataFrame, factor: FloatArray) -> Self:
        """Multiply each item's steepness by the mean of `factor` over its training rows."""
        levels = []
        for level in self.levels:
            if level.grouping.kind == "item":
                steepness = self.compute_steepness(frame, np.zeros(len(frame), bool))
                change = np.column_stack([steepness.regular, steepness.promotion])
                change *= (factor - 1)[:, None]
                groups = level.grouping.find_groups(frame)
                means = sum_by_group(change, groups) / np.bincount(groups)[:, None]
                level = replace(level, shift=level.shift + np.vstack([means, np.zeros(2)]))
            levels.append(level)
        return replace(self, levels=levels)

    def get_own_data_weight(self, frame: pd.DataFrame) -> FloatArray:
        """Return `own_data_weight` for each row of `frame`."""
        return self.own_data_weight[self.find_groups(frame, "item")]

    def find_groups(self, frame: pd.DataFrame, kind: GroupingKind) -> IntArray:
        """Return each row's group in the first level of this `kind`, or 0 if there is none."""
        level = next((level for level in self.levels if level.grouping.kind == kind), None)
        return (
            np.zeros(len(frame), np.int64) if level is None else level.grouping.find_groups(frame)
        )
