"""Simulation of observed demand from expected demand and pre-drawn variates."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepreplay.markets.demand import TabulatedDemand, compute_row_demand

_NORMAL_APPROXIMATION_MEAN = 500  # Above this mean, a Poisson count is a rounded Gaussian.
# Randomized rounding adds a variance of about mean * (1 - mean) below this mean, and 1/6 above it.
_SMALL_COUNT_MEAN = 0.2


class NoiseKind(IntEnum):
    """The distribution of the units sold, given their mean."""

    GAUSSIAN = 0
    LOG_NORMAL = 1
    ROUNDED = 2  # Log-normal, with unbiased randomized rounding to an integer.
    POISSON = 3
    GAUSSIAN_REVENUE = 4  # Gaussian, where the variance is that of price times units.


class NoiseDraws(NamedTuple):
    """Pre-drawn variates for one run, shared by all policies (common random numbers).

    Attributes
    ----------
    kind : int
        The value of a `NoiseKind`.
    volume : ndarray of shape (rows,)
        The factor that converts a demand to units.
    variance : ndarray of shape (rows, 3)
        The variance of the units, as coefficients of 1, the mean and the squared mean.
    normal, uniform : ndarray of shape (rows,)
        Standard normal variates, and uniform variates on [0, 1).
    """

    kind: int
    volume: FloatArray
    variance: FloatArray
    normal: FloatArray
    uniform: FloatArray


@compile_inline
def _invert_poisson(mean: float, normal: float, uniform: float) -> float:
    """Return a Poisson count by CDF inversion of `uniform`, or from `normal` for a large mean."""
    if mean > _NORMAL_APPROXIMATION_MEAN:
        return float(np.floor(mean + np.sqrt(mean) * normal + 0.5))
    count, probability = 0, np.exp(-mean)
    while uniform > probability > 0:
        uniform -= probability
        count += 1
        probability *= mean / count
    return count


@compile_row_kernel
def simulate_sales(
    demand: TabulatedDemand,
    noise: NoiseDraws,
    price: FloatArray,
    observed_demand: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the noisy demand at `price` into `observed_demand`, for the rows `start:stop`."""
    for i in range(start, stop):
        units = noise.volume[i] * compute_row_demand(demand, i, price[i])
        mean = max(units, 0.0)
        variance = noise.variance[i, 0] + mean * (
            noise.variance[i, 1] + mean * noise.variance[i, 2]
        )
        if noise.kind == NoiseKind.GAUSSIAN:
            units += np.sqrt(variance) * noise.normal[i]
        elif noise.kind == NoiseKind.GAUSSIAN_REVENUE:
            units += np.sqrt(variance) * noise.normal[i] / price[i]
        elif noise.kind == NoiseKind.POISSON:
            units = _invert_poisson(mean, noise.normal[i], noise.uniform[i])
        elif units > 0:
            is_rounded = noise.kind == NoiseKind.ROUNDED
            if is_rounded:
                rounding_variance = mean * (1 - mean) if mean < _SMALL_COUNT_MEAN else 1 / 6
                variance = max(variance - rounding_variance, 0.0)
            log_variance = np.log1p(min(variance / units**2, 1e6))
            units *= np.exp(np.sqrt(log_variance) * noise.normal[i] - log_variance / 2)
            units = np.floor(units + noise.uniform[i]) if is_rounded else units
        observed_demand[i] = units / noise.volume[i]
