"""Folds for cross-fitting."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.metadata_routing import get_routing_for_object

from sepfit.core.arrays import BoolArray, IntArray
from sepfit.core.errors import InputError

Folds = list[tuple[IntArray, IntArray]]

# Each fold costs one fit. More blocks spread a fold more evenly over the time span, but put more
# held-out periods next to training periods.
_DEFAULT_FOLD_COUNT, _BLOCKS_PER_FOLD = 3, 8


def make_folds(
    cv: Any,
    periods: IntArray | None,
    included_mask: BoolArray,
    seed: int,
    blocks_per_fold: int = _BLOCKS_PER_FOLD,
) -> Folds:
    """Return each fold's (training, held-out) indices into the rows of `included_mask`.

    `periods` is each included row's period rank. A list of splits or a `PredefinedSplit` in `cv`
    indexes all rows, including the excluded ones.
    """
    rows = np.arange(included_mask.sum())
    if cv is None or isinstance(cv, Integral):
        return _assign_blocks(
            _DEFAULT_FOLD_COUNT if cv is None else int(cv),
            periods,
            len(rows),
            seed,
            blocks_per_fold,
        )
    if hasattr(cv, "split") and not isinstance(cv, PredefinedSplit):
        accepts_groups = get_routing_for_object(cv).consumes("split", ["groups"])
        splits = list(cv.split(rows, groups=periods if accepts_groups else None))
    else:
        all_splits = cv.split() if isinstance(cv, PredefinedSplit) else cv
        included_index = np.where(included_mask, np.cumsum(included_mask) - 1, -1)
        splits = [
            [included_index[indices][included_mask[indices]] for indices in split]
            for split in all_splits
        ]
    folds = [(train, held_out) for train, held_out in splits if len(train) and len(held_out)]
    if not folds:
        raise InputError(
            "cv has no split with both training and held-out rows of positive weight. Pass other "
            "splits, or a number of folds."
        )
    return folds


def _assign_blocks(
    fold_count: int, periods: IntArray | None, row_count: int, seed: int, blocks_per_fold: int
) -> Folds:
    """Assign blocks of consecutive periods to folds in round-robin order.

    Periods are not split, because another store's row would leak a chain-wide price. Round-robin
    order gives every fold every season and every short-lived item. Without `periods`, rows are
    assigned at random.
    """
    if fold_count < 2:
        raise InputError(f"cv must be at least 2, not {fold_count}.")
    if periods is None:
        periods = np.random.default_rng(seed).permutation(row_count)
    period_count = int(periods.max()) + 1
    block_count = min(period_count, fold_count * blocks_per_fold)
    fold_index = periods * block_count // period_count % fold_count
    return [
        (np.flatnonzero(fold_index != k), np.flatnonzero(fold_index == k))
        for k in np.unique(fold_index)
    ]
