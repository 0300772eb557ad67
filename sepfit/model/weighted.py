"""Weighted statistics with frequency weights: a weight of 2 is equivalent to a repeated row."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sepfit.core.arrays import FloatArray, IntArray

_BLOCK_ROW_COUNT = 1 << 16  # Bounds the temporary array in `compute_cross_products`.


def compute_quantile(values: FloatArray, levels: ArrayLike, weight: FloatArray) -> FloatArray:
    """Return weighted quantiles by the inverted CDF, so each is an element of `values`."""
    # A level exactly between two rows selects the lower one, regardless of rounding error.
    probabilities = np.asarray(levels, float) * (1 - 1e-9)
    weights = weight if np.ptp(weight) else None  # Without weights, NumPy avoids a sort.
    return np.asarray(np.quantile(values, probabilities, weights=weights, method="inverted_cdf"))


def compute_mean(values: FloatArray, weight: FloatArray) -> float:
    """Return the weighted mean of `values`."""
    return float(np.average(values, weights=weight))


def compute_variance(values: FloatArray, weight: FloatArray) -> float:
    """Return the weighted population variance of `values`."""
    return compute_mean((values - compute_mean(values, weight)) ** 2, weight)


def compute_cross_products(left: FloatArray, right: FloatArray, weight: FloatArray) -> FloatArray:
    """Return `left.T @ diag(weight) @ right`, in row blocks to avoid a full weighted copy."""
    blocks = (
        slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, len(weight), _BLOCK_ROW_COUNT)
    )
    return np.asarray(sum((left[rows] * weight[rows, None]).T @ right[rows] for rows in blocks))


def compute_penalized_gram(design: FloatArray, weight: FloatArray, ridge: float) -> FloatArray:
    """Return `G + ridge * diag(G)`, where `G = design.T @ diag(weight) @ design`.

    An all-zero column gets a diagonal entry of 1, so that the matrix is invertible.
    """
    diagonal = np.diag(gram := compute_cross_products(design, design, weight))
    return np.asarray(gram + np.diag(np.where(diagonal > 0, ridge * diagonal, 1)))


def solve_least_squares(
    design: FloatArray, target: FloatArray, weight: FloatArray, *, ridge: float
) -> FloatArray:
    """Return weighted ridge coefficients, with the penalty of `compute_penalized_gram`."""
    gram = compute_penalized_gram(design, weight, ridge)
    return np.asarray(np.linalg.solve(gram, compute_cross_products(design, target, weight)), float)


def compute_group_means(values: FloatArray, groups: IntArray, weight: FloatArray) -> FloatArray:
    """Return each group's weighted mean of `values`, a vector or matrix; 0 without any weight."""
    group_weight = np.maximum(np.bincount(groups, weight), np.finfo(float).tiny)
    return np.asarray((sum_by_group(values, groups, weight).T / group_weight).T)


def subtract_group_means(values: FloatArray, groups: IntArray, weight: FloatArray) -> FloatArray:
    """Return `values` minus their weighted group means (the within transformation)."""
    return values - compute_group_means(values, groups, weight)[groups]


def sum_by_group(
    values: FloatArray, groups: IntArray, weight: FloatArray | None = None
) -> FloatArray:
    """Return each group's weighted sum of `values`, of any shape, along the first axis."""
    entries = np.ones(len(groups)) if weight is None else weight
    indicator = sparse.csc_array((entries, groups, np.arange(len(groups) + 1)))
    return np.asarray(indicator @ values.reshape(len(groups), -1)).reshape(-1, *values.shape[1:])


def sum_rows(
    matrix: FloatArray, rows: IntArray, groups: IntArray, weight: FloatArray
) -> FloatArray:
    """Return each group's sum of `weight * matrix[rows]`, without forming that array."""
    selection = sparse.coo_array((weight, (groups, rows)), shape=(groups.max() + 1, len(matrix)))
    return np.asarray(selection @ matrix)
