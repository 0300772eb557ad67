"""The cluster-robust design effect: the ratio of the scores' variance to its model-based value."""

from dataclasses import dataclass

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.grouping import factorize_pairs
from sepfit.model.dependence import choose_serial_window
from sepfit.model.price.state_space.normal_equations import NormalEquations

# The weight, in clusters, with which a robust estimate is shrunk toward Pearson's. An estimate from
# few clusters is noisy.
_PRIOR_CLUSTER_COUNT = 10


@dataclass(frozen=True)
class Dispersion:
    """Divisors of the information: `series_factor` for differences of series, else `factor`."""

    series_factor: float
    factor: float
    degrees_of_freedom: float


def estimate_dispersion(
    equations: NormalEquations, products: IntArray, weight: FloatArray
) -> Dispersion:
    """Return the maximum of Pearson's and the cluster-robust dispersions (Liang and Zeger, 1986).

    A cluster is a few consecutive periods of one series, of one product in all stores, or of all
    items. In a static panel each row is a cluster.
    """
    panel, precision = equations.panel, equations.output.within.precision
    parameter_count = panel.series.max() + 2 + equations.control_degrees_of_freedom
    degrees_of_freedom = max(weight.sum() - parameter_count, 1)
    pearson_dispersion = max(equations.residual_sum_of_squares / degrees_of_freedom, 1e-9)

    regressors = equations.price_residuals
    scores = regressors * (precision * equations.target_residuals)[:, None]
    information = regressors**2 * precision[:, None]
    if panel.is_dynamic:
        spans = panel.period // choose_serial_window(int(panel.period.max()) + 1)
        estimates = [
            _compute_cluster_variance_ratio(scores, information, clusters)
            for clusters in (
                factorize_pairs(panel.series, spans),
                factorize_pairs(products, spans),
                spans,
            )
        ]
    else:
        estimates = [
            _compute_variance_ratio(
                scores * np.sqrt(weight.sum() / degrees_of_freedom), information, weight
            )
        ]
    factors = [
        (effective_count * ratio + _PRIOR_CLUSTER_COUNT * pearson_dispersion)
        / (effective_count + _PRIOR_CLUSTER_COUNT)
        for ratio, effective_count in estimates
    ]
    # The degrees of freedom come from the product clusters, or from the rows of a static panel.
    cluster_count = estimates[panel.is_dynamic][1] + _PRIOR_CLUSTER_COUNT
    return Dispersion(
        max(pearson_dispersion, factors[0]),
        max(pearson_dispersion, *factors),
        min(cluster_count, degrees_of_freedom),
    )


def _compute_cluster_variance_ratio(
    scores: FloatArray, information: FloatArray, clusters: IntArray
) -> tuple[float, float]:
    cluster_scores, cluster_information = (
        np.transpose([np.bincount(clusters, column) for column in values.T])
        for values in (scores, information)
    )
    return _compute_variance_ratio(
        cluster_scores, cluster_information, np.ones(len(cluster_scores))
    )


def _compute_variance_ratio(
    scores: FloatArray, information: FloatArray, weight: FloatArray
) -> tuple[float, float]:
    """Return the scores' variance divided by their information, and the effective row count."""
    has_information = information.sum(axis=0) > 1e-12
    scores, information = scores[:, has_information], information[:, has_information]
    total_information = information.sum(axis=0)
    effective_counts = total_information**2 / ((1 / weight) @ information**2)
    ratios = (1 / weight) @ scores**2 / total_information
    return float(effective_counts @ ratios / (effective_counts.sum() or 1)), float(
        effective_counts.sum()
    )
