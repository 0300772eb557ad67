"""Cluster-robust variance of a sum of scores that are correlated within periods and items."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from sepfit.core.arrays import FloatArray, IntArray

# Caps the leverage correction 1 / (1 - leverage) at 10, since it diverges for a single cluster.
_MAX_CLUSTER_LEVERAGE = 0.9


@dataclass(frozen=True)
class ScoreVariance:
    """The covariance `matrix` of a sum of scores.

    `degrees_of_freedom` is the effective cluster count minus 1, and at least 1.
    """

    matrix: FloatArray
    degrees_of_freedom: float


def choose_serial_window(period_count: int, *, divisor: float = 1.5) -> int:
    """Return the number of consecutive periods whose scores may be correlated.

    The bandwidth is `period_count ** (1 / 3) / divisor`. A larger `divisor` leaves more clusters
    but allows for less serial correlation.
    """
    return max(round(period_count ** (1 / 3) / divisor), 1)


def compute_score_variance(
    scores: FloatArray, influence: FloatArray, periods: IntArray | None, items: IntArray | None
) -> ScoreVariance:
    """Estimate the covariance of `scores.sum(axis=0)`, clustered by `periods` and by `items`.

    `influence` is each row's fraction of the information. Each clustering adds its excess over the
    variance under independence and never reduces it, because an estimate from few clusters can be
    too small by chance.
    """
    independent_variance = matrix = scores.T @ scores
    eigenvalues, eigenvectors = np.linalg.eigh(independent_variance)
    nonzero_mask = eigenvalues > 1e-12 * eigenvalues.max()
    whitening = eigenvectors[:, nonzero_mask] / np.sqrt(eigenvalues[nonzero_mask])

    def compute_design_effect(variance: FloatArray) -> float:
        return float(np.trace(whitening.T @ variance @ whitening)) / max(int(nonzero_mask.sum()), 1)

    cluster_count = 1 / (influence @ influence)
    if periods is not None:
        cluster_scores, leverage = _sum_clusters(scores, influence, periods)
        # The outer product of moving sums is the Newey-West estimator (Bartlett kernel).
        window = choose_serial_window(len(cluster_scores))
        moving_means = uniform_filter1d(
            np.pad(cluster_scores, [(window, window), (0, 0)]), window, axis=0
        )
        period_variance = window * moving_means.T @ moving_means
        matrix = (
            period_variance
            + max(1 - compute_design_effect(period_variance), 0) * independent_variance
        )
        # The effective cluster count is small if a few periods hold most of the price variation.
        cluster_count = 1 / (leverage @ leverage)
    if items is not None and items.max() > 0:
        cluster_scores, _ = _sum_clusters(scores, influence, items)
        item_variance = cluster_scores.T @ cluster_scores
        matrix = matrix + item_variance * (1 - 1 / max(compute_design_effect(item_variance), 1))
    return ScoreVariance(matrix, max(float(cluster_count) - 1, 1))


def _sum_clusters(
    scores: FloatArray, influence: FloatArray, clusters: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each cluster's leverage-corrected sum of `scores`, and its leverage."""
    cluster_scores = np.column_stack([np.bincount(clusters, column) for column in scores.T])
    leverage = np.bincount(clusters, influence).astype(float)
    # A high-leverage cluster attracts the fit, which biases its residuals toward zero.
    return cluster_scores / (1 - np.minimum(leverage, _MAX_CLUSTER_LEVERAGE))[:, None], leverage
