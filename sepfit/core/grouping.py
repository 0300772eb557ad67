"""Integer codes for groups of rows that have equal values in key columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from sepfit.core.arrays import IntArray

# Keys are refactorized above this range, so that combining another column does not overflow int64.
_MAX_KEY_COUNT = 2**32
# Bytes of bitmap per key, above which `count_distinct` uses a hash table to limit memory.
_MAX_BITMAP_SIZE_PER_KEY = 32
# A functional dependency is tested on this many leading rows first, where most violations occur.
_PRECHECK_ROW_COUNT = 10_000


def compute_group_codes(rows: pd.DataFrame, column_names: Sequence[str]) -> IntArray:
    """Return each row's group code for `column_names`, numbered in order of first appearance."""
    return factorize_rows(rows[list(column_names)])


def is_functionally_dependent(rows: pd.DataFrame, column_name: str, keys: Sequence[str]) -> bool:
    """Return whether the column `column_name` is constant within each group of `keys`."""
    return all(
        count_groups(subset, [*keys, column_name]) == count_groups(subset, keys)
        for subset in (rows.head(_PRECHECK_ROW_COUNT), rows)
    )


def count_groups(rows: pd.DataFrame, keys: Sequence[str]) -> int:
    """Count the distinct combinations of the columns `keys`."""
    return count_distinct(compute_row_keys(rows[list(keys)]))


def compute_row_keys(columns: pd.DataFrame, *, preserve_order: bool = False) -> IntArray:
    """Return an integer key for each row, such that keys are equal exactly when rows are.

    If `preserve_order`, sorting by key sorts the rows lexicographically.
    """
    keys, key_count = np.zeros(len(columns), np.int64), 1
    for _, column in columns.items():
        codes, distinct_values = pd.factorize(column, sort=preserve_order, use_na_sentinel=False)
        keys *= len(distinct_values)
        keys += codes
        if (key_count := key_count * len(distinct_values)) > _MAX_KEY_COUNT:
            keys, distinct_keys = pd.factorize(keys, sort=preserve_order)
            key_count = len(distinct_keys)
    return keys


def factorize_rows(columns: pd.DataFrame) -> IntArray:
    """Encode the distinct rows as consecutive integers, in order of first appearance."""
    keys = compute_row_keys(columns)
    return pd.factorize(keys)[0] if columns.shape[1] > 1 else keys


def count_distinct(keys: IntArray) -> int:
    """Count the distinct values of `keys`, which come from `compute_row_keys`.

    A panel's keys are dense, so a bitmap is usually faster than a hash table.
    """
    if (bitmap_size := keys.max(initial=0) + 1) > _MAX_BITMAP_SIZE_PER_KEY * len(keys):
        return len(pd.unique(keys))
    bitmap = np.zeros(bitmap_size, bool)
    bitmap[keys] = True
    return int(np.count_nonzero(bitmap))


def argsort_groups(codes: IntArray) -> IntArray:
    """Return a stable `argsort` of the non-negative group `codes`.

    The conversion from CSR to CSC is a counting sort, which runs in linear time.

    >>> argsort_groups(np.array([3, 2, 3, 0]))
    array([3, 1, 0, 2])
    """
    indicators = sparse.csr_array((np.ones(len(codes), bool), codes, np.arange(len(codes) + 1)))
    return indicators.tocsc().indices.astype(np.int64, copy=False)


def factorize_pairs(first: IntArray, second: IntArray) -> IntArray:
    """Encode the distinct pairs `(first[i], second[i])` as consecutive integers."""
    return pd.factorize(first * (np.ptp(second) + 1) + second)[0].astype(np.int64)


def find_last_matches(rows: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> IntArray:
    """Return, for each of `rows`, the index of the last row of `table` with equal `keys`, or -1."""
    codes = compute_group_codes(pd.concat([table[keys], rows[keys]]), keys)
    last_indices = np.full(codes.max() + 1, -1)
    last_indices[codes[: len(table)]] = np.arange(len(table))
    return last_indices[codes[len(table) :]]
