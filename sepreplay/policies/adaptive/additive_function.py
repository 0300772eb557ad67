"""A generalized additive function of a row, stored as lookup tables.

There is one table per feature, one for each of a few feature pairs, and one for items. Features are
binned by quantile, so their scale does not matter.
"""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_kernel

BIN_COUNT = 64
# Cells along each axis of a pairwise interaction table.
CELL_COUNT = 24
# Cosine spacing gives finer bins in the tails, for skewed features and steep effects.
_BIN_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, BIN_COUNT + 1))) / 2
# The quantile at the midpoint of each bin.
RANKS = (_BIN_QUANTILES[1:] + _BIN_QUANTILES[:-1]) / 2
CELL_OF_BIN = (RANKS * CELL_COUNT).astype(np.int64)
# Approximate size of the subsample for the quantiles, which bounds the cost of sorting.
_EDGE_SAMPLE_ROW_COUNT = 2000

Int32Array = np.ndarray[tuple[int, ...], np.dtype[np.int32]]


class AdditiveFunction(NamedTuple):
    """An intercept plus main effects, pairwise interactions and item effects.

    Attributes
    ----------
    constant : float
        The intercept.
    bin_effects, bin_variance : ndarray of shape (features, BIN_COUNT)
        The posterior mean and variance of each feature's main effect, by bin.
    pairs : ndarray of shape (pairs, 2)
        The feature indices of each interaction.
    pair_effects : ndarray of shape (pairs, CELL_COUNT**2)
        The posterior mean of each interaction, by cell.
    item_effects, item_variance : ndarray of shape (items + 1,)
        The posterior mean and variance of each item's effect. The last entry is for unseen items.
    """

    constant: float
    bin_effects: FloatArray
    pairs: Int32Array
    pair_effects: FloatArray
    item_effects: FloatArray
    bin_variance: FloatArray
    item_variance: FloatArray


def make_zero_function(n_features: int) -> AdditiveFunction:
    tables, no_pairs = np.zeros((n_features, BIN_COUNT)), np.zeros((0, 2), np.int32)
    return AdditiveFunction(
        0.0, tables, no_pairs, np.zeros((0, CELL_COUNT**2)), np.zeros(1), tables, np.zeros(1)
    )


def compute_bin_edges(features: FloatArray) -> FloatArray:
    """Return the lower edges of each feature's quantile bins, shape (features, BIN_COUNT)."""
    # An odd stride avoids aliasing with data of period 2.
    stride = max(len(features) // _EDGE_SAMPLE_ROW_COUNT, 1) | 1
    sorted_values = np.sort(features[::stride].T)
    return np.ascontiguousarray(
        sorted_values[:, (_BIN_QUANTILES[:-1] * sorted_values.shape[1]).astype(int)]
    )


@compile_inline
def find_bin(edges: FloatArray, feature: int, value: float) -> int:
    """Return the index of the bin of `feature` that contains `value`, by binary search."""
    bin_index, step = 0, BIN_COUNT // 2
    while step:
        bin_index += step * (edges[feature, bin_index + step] <= value)
        step >>= 1
    return bin_index


@compile_kernel
def find_bins(edges: FloatArray, features: FloatArray) -> tuple[Int32Array, FloatArray]:
    """Return the bin indices, shape (features, rows), and the mean value in each bin."""
    bins, counts = np.empty((len(edges), len(features)), np.int32), np.full(edges.shape, 1e-9)
    offsets = np.zeros(edges.shape)
    for i in range(len(features)):
        for j in range(len(edges)):
            bins[j, i] = bin_index = find_bin(edges, j, features[i, j])
            counts[j, bin_index] += 1
            offsets[j, bin_index] += features[i, j] - edges[j, bin_index]
    return bins, edges + offsets / counts


@compile_inline
def evaluate_function(function: AdditiveFunction, bins: Int32Array, item: int) -> float:
    """Return the value of `function` for a row with these `bins` and this `item` index."""
    total = function.constant + function.item_effects[min(item, len(function.item_effects) - 1)]
    for j in range(len(bins)):
        total += function.bin_effects[j, bins[j]]
    for k in range(len(function.pairs)):
        first, second = bins[function.pairs[k, 0]], bins[function.pairs[k, 1]]
        total += function.pair_effects[k, CELL_OF_BIN[first] * CELL_COUNT + CELL_OF_BIN[second]]
    return float(total)


@compile_inline
def evaluate_variance(function: AdditiveFunction, bins: Int32Array, item: int) -> float:
    """Return the sum of the posterior variances of a row's main effects and item effect."""
    total = function.item_variance[min(item, len(function.item_variance) - 1)]
    for j in range(len(bins)):
        total += function.bin_variance[j, bins[j]]
    return float(total)
