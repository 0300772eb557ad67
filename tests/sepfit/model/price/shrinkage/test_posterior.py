"""`SlopePosterior` against the posterior of the equivalent dense Gaussian model."""

import numpy as np
import pytest
from scipy import linalg, stats

from sepfit.model.price.shrinkage.posterior import SlopePosterior, SlopePrior, SufficientStatistics


def test_hierarchical_posterior_matches_dense_model():
    rng, parents = np.random.default_rng(0), [np.zeros(2, int), np.array([0, 0, 1, 1, 1])]
    cell_index = np.repeat(np.arange(5), 6)
    design, target = rng.normal(size=(30, 3)), rng.normal(size=30)
    columns = np.column_stack([design[:, :2], design, target])
    cell_statistics = np.array(
        [columns[cell_index == k, :2].T @ columns[cell_index == k] for k in range(5)]
    )
    statistics = SufficientStatistics(cell_statistics, columns[:, 2:].T @ columns[:, 2:], 1.0)
    # `loading` maps the global coefficients and the deviations of 2 groups and 5 cells to slopes.
    membership = np.hstack([np.eye(2)[parents[1]], np.eye(5)])
    loading = np.hstack([np.tile(np.eye(2, 3), (5, 1)), np.kron(membership, np.eye(2))])
    dense_design = np.einsum("rk,rkj->rj", design[:, :2], loading.reshape(5, 2, -1)[cell_index])
    dense_design[:, 2] = design[:, 2]

    differences = []
    for scale in (0.3, 1.5):
        deviations = scale * np.array([[[1, 0.5], [0.5, 2]], [[0.4, 0.3], [0.3, 0.6]]])
        prior = SlopePrior(np.array([2.0, 2, 0]), np.diag([0.5, 1, 2]), deviations)
        posterior = SlopePosterior(statistics, parents, prior, {})
        blocks = [np.linalg.inv(prior.precision), *[deviations[0]] * 2, *[deviations[1]] * 5]
        covariance, mean = linalg.block_diag(*blocks), np.r_[prior.mean, np.zeros(14)]
        marginal_covariance = dense_design @ covariance @ dense_design.T + np.eye(30)
        gain = loading @ covariance @ dense_design.T @ np.linalg.inv(marginal_covariance)
        moments = posterior.compute_moments()
        expected = loading @ mean + gain @ (target - dense_design @ mean)
        np.testing.assert_allclose(moments.slopes[-1].ravel(), expected)
        variance = (loading - gain @ dense_design) @ covariance @ loading.T
        np.testing.assert_allclose(moments.variances[-1].ravel(), variance.diagonal())
        log_evidence = stats.multivariate_normal.logpdf(
            target, dense_design @ mean, marginal_covariance
        )
        differences.append(posterior.log_evidence - log_evidence)
    assert differences[0] == pytest.approx(differences[1])
