"""One table of an `AdditiveFunction`, estimated under a spike-and-slab prior.

The table is `basis @ coefficients`, and the scaling of the basis favors smooth functions. The
coefficients are independent N(0, v), where v is zero (the spike) or uniform on a geometric grid
(the slab). Bayesian model averaging over v shrinks the effects of irrelevant features to zero.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_kernel
from sepreplay.policies.adaptive.additive_function import BIN_COUNT, CELL_COUNT, RANKS, Int32Array

# All but the narrow tail bins, whose extreme values would dominate a standard deviation.
INTERIOR_BINS = slice(8, -8)


class EffectTable(NamedTuple):
    """The design, prior and current estimate of one effect.

    Attributes
    ----------
    codes : ndarray of shape (rows,)
        Each row's entry: its bin, cell or item.
    total_weight : ndarray of shape (entries,)
        The sum of the row weights in each entry.
    basis : ndarray of shape (entries, coefficients)
        Orthogonal under `total_weight`, so that the coefficients are independent in both the prior
        and the likelihood. If it is empty, each entry is its own coefficient.
    precision : ndarray of shape (coefficients,)
        The likelihood's precision for each coefficient.
    prior_variances : ndarray
        The slab's grid of variances.
    inclusion_probabilities : tuple of float
        The prior probability of the slab, for the linear and for the other coefficients.
    linear_count : int
        The number of leading coefficients that are linear terms.
    values, variances : ndarray of shape (entries,)
        The posterior mean and variance of each entry.
    """

    codes: Int32Array
    total_weight: FloatArray
    basis: FloatArray
    precision: FloatArray
    prior_variances: FloatArray
    inclusion_probabilities: tuple[float, float]
    linear_count: int
    values: FloatArray
    variances: FloatArray


def make_table(
    codes: Int32Array,
    total_weight: FloatArray,
    basis_and_precision: tuple[FloatArray, FloatArray] | None,
    scale_range: tuple[float, float],
    inclusion_probabilities: tuple[float, float],
    linear_count: int = 0,
) -> EffectTable:
    """Return a table of zeros whose slab spans the standard deviations in `scale_range`."""
    basis, precision = basis_and_precision or (np.zeros((0, 0)), total_weight)
    return EffectTable(
        codes,
        total_weight,
        basis,
        precision,
        _build_variance_grid(*scale_range),
        inclusion_probabilities,
        linear_count,
        values=np.zeros(len(total_weight)),
        variances=np.zeros(len(total_weight)),
    )


@cache
def _build_variance_grid(min_scale: float, max_scale: float) -> FloatArray:
    """Return variances whose standard deviations are about a factor of 2 apart."""
    return np.geomspace(min_scale, max_scale, round(np.log2(max_scale / min_scale)) + 1) ** 2


def build_feature_basis(
    total_weight: FloatArray,
    centers: FloatArray,
    basis_count: int,
    time_index: int | None,
    max_interior_std: float = 2,
) -> tuple[FloatArray, FloatArray]:
    """Return each feature's basis, shape (features, bins, 1 + basis_count), and its precision.

    The first function is linear in the bin `centers`. The others are combinations of cosines,
    orthogonal under `total_weight` to the constant, the linear term and each other.
    """
    weight_fraction = total_weight / (total_weight.sum(axis=1, keepdims=True) + 1e-300)
    linear = centers - (weight_fraction * centers).sum(axis=1, keepdims=True)
    std = np.sqrt((weight_fraction * linear**2).sum(axis=1, keepdims=True))
    is_varying = std > 1e-9 * np.abs(centers).max(axis=1, keepdims=True)
    linear = np.where(is_varying, linear, 0) / np.where(is_varying, std, 1)
    # If a few rows have all the weight, the standardized term is very large in other bins. Rescale
    # it to a standard deviation of at most `max_interior_std` over the interior bins.
    linear /= np.maximum(linear[:, INTERIOR_BINS].std(axis=1, keepdims=True) / max_interior_std, 1)

    nonlinear = _build_cosine_basis(basis_count, is_time=False)[None].repeat(
        len(total_weight), axis=0
    )
    if time_index is not None:
        nonlinear[time_index] = _build_cosine_basis(basis_count, is_time=True)
    nonlinear -= weight_fraction[:, None] @ nonlinear
    linear_precision = (total_weight * linear**2).sum(axis=1, keepdims=True)
    nonlinear -= linear[:, :, None] * (
        (total_weight * linear / (linear_precision + 1e-300))[:, None] @ nonlinear
    )
    nonlinear, precision = _orthogonalize_basis(nonlinear, total_weight)
    return np.concatenate([linear[:, :, None], nonlinear], axis=2), np.hstack(
        [linear_precision, precision]
    )


def build_pair_basis(total_weight: FloatArray, basis_count: int) -> tuple[FloatArray, FloatArray]:
    """Return an interaction's basis, shape (cells, basis_count**2), and its precision."""
    return _orthogonalize_basis(_build_pair_cosine_basis(basis_count), total_weight)


def _orthogonalize_basis(
    basis: FloatArray, total_weight: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Rotate `basis` to diagonalize its weighted Gram matrix; return it and the eigenvalues."""
    precision, rotation = np.linalg.eigh((basis.mT * total_weight[..., None, :]) @ basis)
    return basis @ rotation, np.maximum(precision, 0)


@cache
def _build_cosine_basis(
    basis_count: int, *, is_time: bool, smooth_decay: float = 1.25
) -> FloatArray:
    """Return cosines over the bins, with amplitudes `frequency**-decay`.

    For time, a decay of 1 over the quantiles gives a random walk prior. Other features use
    `smooth_decay`, which is smoother, over the bin index, which resolves the tails more finely.
    """
    frequency = np.arange(1, basis_count + 1)
    position, decay = (
        (RANKS, 1) if is_time else ((np.arange(BIN_COUNT) + 0.5) / BIN_COUNT, smooth_decay)
    )
    return np.asarray(np.cos(np.pi * position[:, None] * frequency) / frequency**decay)


@cache
def _build_pair_cosine_basis(basis_count: int, decay: float = 0.75) -> FloatArray:
    """Return tensor products of cosines, with amplitudes `2 / (j**2 + k**2)**decay`."""
    frequency = np.arange(1, basis_count + 1)
    cosines = np.cos(np.pi * (np.arange(CELL_COUNT)[:, None] + 0.5) / CELL_COUNT * frequency)
    return np.asarray(
        np.kron(cosines, cosines) * 2 / np.add.outer(frequency**2, frequency**2).ravel() ** decay
    )


@compile_kernel
def _compute_posterior_variances(
    score: FloatArray,
    precision: FloatArray,
    prior_variances: FloatArray,
    inclusion_probability: float,
    out: FloatArray,
) -> None:
    """Write each coefficient's model-averaged posterior variance to the zeroed array `out`.

    Given the prior variance v, it is `v / (1 + v * precision)`. The posterior mean is
    `out * score`.
    """
    log_bayes_factors = np.zeros(len(prior_variances))
    for s in range(len(prior_variances)):
        for k in range(len(score)):
            variance_ratio = 1 + prior_variances[s] * precision[k]
            log_bayes_factors[s] += (
                prior_variances[s] * score[k] ** 2 / variance_ratio - np.log(variance_ratio)
            ) / 2
    log_offset = max(log_bayes_factors.max(), 0.0)
    normalizer = (1 - inclusion_probability) * np.exp(-log_offset)
    for s in range(len(prior_variances)):
        weight = (
            inclusion_probability / len(prior_variances) * np.exp(log_bayes_factors[s] - log_offset)
        )
        normalizer += weight
        for k in range(len(score)):
            out[k] += weight * prior_variances[s] / (1 + prior_variances[s] * precision[k])
    for k in range(len(score)):
        out[k] /= normalizer


@compile_kernel
def update_table(table: EffectTable, weighted_residual: FloatArray, weight: FloatArray) -> float:
    """Refit `table` to its partial residuals, and return its effective degrees of freedom.

    `table.values`, `table.variances` and `weighted_residual` are updated in place.
    """
    codes, basis, precision, split = table.codes, table.basis, table.precision, table.linear_count
    weighted_target, change = table.total_weight * table.values, -table.values
    for i in range(len(weighted_residual)):
        weighted_target[codes[i]] += weighted_residual[i]
    score = np.zeros(len(precision)) if len(basis) else weighted_target
    for entry in range(len(basis)):
        for k in range(len(score)):
            score[k] += basis[entry, k] * weighted_target[entry]

    posterior_variance = np.zeros(len(score))
    _compute_posterior_variances(
        score[:split],
        precision[:split],
        table.prior_variances,
        table.inclusion_probabilities[0],
        posterior_variance[:split],
    )
    _compute_posterior_variances(
        score[split:],
        precision[split:],
        table.prior_variances,
        table.inclusion_probabilities[1],
        posterior_variance[split:],
    )
    for entry in range(len(change)):
        value, variance = 0.0, 0.0
        if len(basis):
            for k in range(len(score)):
                value += basis[entry, k] * posterior_variance[k] * score[k]
                variance += basis[entry, k] ** 2 * posterior_variance[k]
        else:
            value, variance = posterior_variance[entry] * score[entry], posterior_variance[entry]
        table.values[entry], table.variances[entry] = value, variance
        change[entry] += value
    for i in range(len(weighted_residual)):
        weighted_residual[i] -= weight[i] * change[codes[i]]
    return float((posterior_variance * precision).sum())
