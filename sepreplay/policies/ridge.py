"""Batches of ridge regressions, updated by recursive least squares."""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline

# The regression targets, as indices of axis 1 of `RecursiveRidge.sums`.
DEMAND, PRICE, CONSTANT = range(3)


class RecursiveRidge(NamedTuple):
    """Ridge regressions of demand, price and a constant on the same features X.

    By linearity they give the fit of `demand - slope * price - level` for any slope and level, so
    past rows need not be stored.

    Attributes
    ----------
    inverse : ndarray of shape (regressions, features, features)
        The inverse of `penalty * I + X.T @ X`.
    sums : ndarray of shape (regressions, 3, features)
        `X.T @ target` for each target.
    gain : ndarray of shape (features,)
        A scratch buffer for `inverse @ features`.
    """

    inverse: FloatArray
    sums: FloatArray
    gain: FloatArray


def make_ridges(ridge_count: int, feature_count: int, penalty: float) -> RecursiveRidge:
    """Return `ridge_count` regressions without data."""
    inverse = np.tile(np.eye(feature_count) / penalty, (ridge_count, 1, 1))
    return RecursiveRidge(
        inverse, np.zeros((ridge_count, 3, feature_count)), np.zeros(feature_count)
    )


def extend_ridges(ridges: RecursiveRidge, ridge_count: int, penalty: float) -> RecursiveRidge:
    """Return a copy of `ridges`, padded with empty regressions to at least `ridge_count`."""
    extended = make_ridges(max(ridge_count, 2 * len(ridges.sums)), len(ridges.gain), penalty)
    extended.inverse[: len(ridges.sums)], extended.sums[: len(ridges.sums)] = (
        ridges.inverse,
        ridges.sums,
    )
    return extended


@compile_inline
def compute_leverage(ridges: RecursiveRidge, index: int, features: FloatArray) -> float:
    """Return `features @ inverse @ features` for regression `index`, and set `ridges.gain`.

    This is the variance of the fitted value per unit of noise variance.
    """
    leverage = 0.0
    for a in range(len(ridges.gain)):
        gain = 0.0
        for b in range(len(ridges.gain)):
            gain += ridges.inverse[index, a, b] * features[b]
        ridges.gain[a] = gain
        leverage += gain * features[a]
    return leverage


@compile_inline
def compute_fitted(ridges: RecursiveRidge, index: int, target: int) -> float:
    """Return the fitted value of `target` at the features last passed to `compute_leverage`."""
    fitted = 0.0
    for a in range(len(ridges.gain)):
        fitted += ridges.gain[a] * ridges.sums[index, target, a]
    return fitted


@compile_inline
def predict_row(
    ridges: RecursiveRidge, index: int, features: FloatArray, slope: float, level: float
) -> tuple[float, float]:
    """Return the fitted value of `demand - slope * price - level`, and the leverage."""
    leverage = compute_leverage(ridges, index, features)
    fitted = compute_fitted(ridges, index, DEMAND) - slope * compute_fitted(ridges, index, PRICE)
    return fitted - level * compute_fitted(ridges, index, CONSTANT), leverage


@compile_inline
def add_row(
    ridges: RecursiveRidge, index: int, features: FloatArray, price: float, demand: float
) -> None:
    """Add one observation to regression `index`, by the Sherman-Morrison formula."""
    scale = 1 / (1 + compute_leverage(ridges, index, features))
    for a in range(len(ridges.gain)):
        for b in range(len(ridges.gain)):
            ridges.inverse[index, a, b] -= scale * ridges.gain[a] * ridges.gain[b]
        ridges.sums[index, DEMAND, a] += features[a] * demand
        ridges.sums[index, PRICE, a] += features[a] * price
        ridges.sums[index, CONSTANT, a] += features[a]
