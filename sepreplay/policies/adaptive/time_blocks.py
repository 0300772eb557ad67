"""Evidence on the price curve from differences between time blocks.

When the greedy price changes, whole blocks of rows are sold at the old and at the new price. That
is far more price variation than the randomization gives, but drift in demand confounds it. So the
block means enter by generalized least squares (GLS), with drift as correlated noise.
"""

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_kernel
from sepreplay.policies.adaptive.additive_function import BIN_COUNT, RANKS, Int32Array
from sepreplay.policies.adaptive.curve import CurvePosterior

_BINS_PER_BLOCK = 2
_BLOCK_TIMES = RANKS.reshape(-1, _BINS_PER_BLOCK).mean(axis=1)
# Covariance of the level's drift at unit scale: a random walk plus transient shocks.
_DRIFT_COVARIANCE = np.minimum.outer(_BLOCK_TIMES, _BLOCK_TIMES) + 0.1 * np.eye(len(_BLOCK_TIMES))
# Spike-and-slab prior on the scale of the drift: zero, or log-uniform on a grid.
_DRIFT_SCALES = np.array([0, *np.geomspace(0.004, 2, 10)])
_DRIFT_PROBABILITIES = np.array([0.5, *np.full(10, 0.05)])
# A diffuse prior on the intercept, so that only differences between blocks inform the curve.
_LEVEL_PRIOR_VARIANCE = 100.0


def compute_block_statistics(
    sums: FloatArray, curve: CurvePosterior
) -> tuple[FloatArray, FloatArray]:
    """Return the GLS precision and score of the curve's heights, from `compute_block_sums`.

    The drift scale is set to its posterior mean given the residuals from `curve`, which must be
    estimated from the randomized price variation alone.
    """
    design, target = sums[:, :-2] / sums[:, -1:], sums[:, -2] / sums[:, -1]
    root_weight = np.sqrt(sums[:, -1])
    weighted_design = design * root_weight[:, None]
    drift_covariance = _DRIFT_COVARIANCE * np.outer(root_weight, root_weight)
    static_covariance = np.eye(len(root_weight)) + _LEVEL_PRIOR_VARIANCE * np.outer(
        root_weight, root_weight
    )

    whitening = np.linalg.inv(
        np.linalg.cholesky(
            static_covariance + weighted_design @ curve.covariance @ weighted_design.T
        )
    )
    eigenvalues, eigenvectors = np.linalg.eigh(whitening @ drift_covariance @ whitening.T)
    residuals = eigenvectors.T @ (
        whitening @ (target * root_weight - weighted_design @ curve.heights)
    )
    variances = 1 + np.outer(_DRIFT_SCALES**2, np.maximum(eigenvalues, 0))
    log_evidence = -(residuals**2 / variances + np.log(variances)).sum(axis=1) / 2
    posterior_weights = _DRIFT_PROBABILITIES * np.exp(log_evidence - log_evidence.max())
    drift_scale = posterior_weights @ _DRIFT_SCALES / posterior_weights.sum()

    gls_weights = np.linalg.solve(
        static_covariance + drift_scale**2 * drift_covariance, weighted_design
    )
    return gls_weights.T @ weighted_design, gls_weights.T @ (target * root_weight)


@compile_kernel
def compute_block_sums(
    time_bins: Int32Array,
    weight: FloatArray,
    scale: FloatArray,
    design: FloatArray,
    target: FloatArray,
) -> FloatArray:
    """Return each block's weighted sums of `scale * design` and `target`, then its total weight."""
    knot_count = design.shape[1]
    sums = np.zeros((BIN_COUNT // _BINS_PER_BLOCK, knot_count + 2))
    sums[:, -1] = 1e-12
    for i in range(len(weight)):
        block, factor = time_bins[i] // _BINS_PER_BLOCK, weight[i] * scale[i]
        for k in range(knot_count):
            sums[block, k] += factor * design[i, k]
        sums[block, knot_count] += weight[i] * target[i]
        sums[block, knot_count + 1] += weight[i]
    return sums
