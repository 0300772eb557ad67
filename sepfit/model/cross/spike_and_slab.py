"""The posterior of non-negative coefficients, each of which may be exactly zero."""

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit, log_ndtr, ndtri_exp

from sepfit.core.arrays import FloatArray

# The chains are vectorized, and the draws of the second half of the sweeps are kept.
_CHAIN_COUNT, _SWEEP_COUNT = 400, 40
_MIN_NONZERO_PROBABILITY = 0.8  # A Bayes factor of 4.
_MIN_PRECISION = 1e-4  # Keeps a flat likelihood proper, and is negligible on the unit interval.


def sample_shares(precision: FloatArray, score: FloatArray, inclusion: FloatArray) -> FloatArray:
    """Draw non-negative shares x with a sum of at most 1, by Gibbs sampling with a fixed seed.

    The log likelihood is `score @ x - x @ precision @ x / 2`. Under the prior, all shares are zero
    with probability one half. Otherwise each is nonzero with the probability `inclusion`, and then
    uniform on what the others leave (Mitchell and Beauchamp, 1988).

    Return an array of shape (draws, shares).
    """
    rng, precision = np.random.default_rng(0), precision + _MIN_PRECISION * np.eye(len(score))
    root = np.linalg.cholesky(precision)
    mode = lsq_linear(root.T, np.linalg.solve(root, score), bounds=(0, 1)).x
    shares, draws = np.tile(mode / max(mode.sum(), 1), (_CHAIN_COUNT, 1)), []
    null_probability = np.prod(1 - inclusion)
    null_log_odds = np.log((1 - null_probability) / null_probability)
    for _ in range(_SWEEP_COUNT):
        for index, probability in enumerate(inclusion):
            shares[:, index] = 0
            scale = precision[index, index] ** -0.5
            mean = (score[index] - shares @ precision[index]) * scale**2
            upper = np.maximum(1 - shares.sum(axis=1), 1e-9)
            draw, log_mass = _draw_truncated_normal(mean, scale, upper, rng)
            # The slab of m nonzero shares is uniform on a simplex, whose volume is 1 / m!.
            nonzero_count = np.count_nonzero(shares, axis=1)
            log_odds = np.log(probability / (1 - probability) * (nonzero_count + 1))
            log_odds -= null_log_odds * (nonzero_count == 0)
            log_odds += log_mass + np.log(np.sqrt(2 * np.pi) * scale) + (mean / scale) ** 2 / 2
            shares[:, index] = draw * (rng.random(_CHAIN_COUNT) < expit(log_odds))
        draws.append(shares.copy())
    return np.vstack(draws[_SWEEP_COUNT // 2 :])


def has_evidence(draws: FloatArray) -> bool:
    """Return whether the data, beyond the prior, makes it likely that any share is nonzero."""
    return bool(draws.any(axis=1).mean() > _MIN_NONZERO_PROBABILITY)


def _draw_truncated_normal(
    mean: FloatArray, scale: float, upper: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return normal draws restricted to [0, `upper`], and the log probability of that interval."""
    # Reflect the interval into the lower tail, where the log CDF is accurate.
    sign = np.where(mean < upper / 2, -1, 1)
    log_low, log_high = np.sort(log_ndtr(sign * np.array([-mean, upper - mean]) / scale), axis=0)
    relative_mass = np.maximum(-np.expm1(log_low - log_high), 1e-300)
    log_quantile = log_high + np.log1p(-relative_mass * rng.random(len(mean)))
    draw = mean + sign * scale * ndtri_exp(log_quantile)
    return np.clip(draw, 0, upper), log_high + np.log(relative_mass)
