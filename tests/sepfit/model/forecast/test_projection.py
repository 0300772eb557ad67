"""The projected states, against a simulation of the state equations."""

import numpy as np
import pytest

from sepfit.model.forecast.projection import StateProjection
from sepfit.model.price.state_space.filtering import Nodes


def test_projection_matches_simulated_paths():
    rng, path_count = np.random.default_rng(0), 100_000
    roots = rng.normal(0, [0.1, 0.02, 0.1], (4, 3, 3))
    covariance = roots.mT @ roots
    nodes = Nodes(
        rng.normal(size=(4, 3, 1)),
        covariance,
        rng.uniform(0.1, 0.3, 4),
        rng.uniform(0.1, 0.5, 4),
        np.array([9, 7, 9, 9]),
    )
    row_nodes, period = np.array([[0, 2, 3], [1, 2, 3]] * 3), np.repeat([10, 11, 15], 2)
    shock_variance = np.array([0, 0.02, 0.05])

    paths = np.zeros((4, 16, path_count))
    for node, shock in enumerate([0, *shock_variance]):
        level, trend, drift = rng.multivariate_normal(
            nodes.state[node, :, 0], covariance[node], path_count
        ).T
        persistence = np.exp(-nodes.decay[node])
        for step in range(nodes.period[node] + 1, 16):
            level = level + trend
            drift = rng.normal(
                persistence * drift, np.sqrt(nodes.drift_variance[node] * (1 - persistence**2))
            )
            paths[node, step] = rng.normal(level + drift, np.sqrt(shock))
    levels, weight = paths[row_nodes, period[:, None]].sum(axis=1), rng.uniform(1, 3, 6)

    projection = StateProjection(nodes, row_nodes, period, shock_variance)
    np.testing.assert_allclose(projection.mean, levels.mean(axis=1), atol=0.02)
    np.testing.assert_allclose(projection.variance, levels.var(axis=1), rtol=0.02)
    assert projection.compute_sum_variance(weight) == pytest.approx(
        (weight @ levels).var(), rel=0.02
    )
