"""The Gibbs sampler, against the posterior by rejection from the prior."""

import numpy as np
import pytest

from sepfit.model.cross.spike_and_slab import sample_shares


@pytest.mark.parametrize(
    ("estimate", "scale"),
    [([0, 0], 100), ([0.3, 0.1], 0.15), ([0.8, 0.6], 0.2), ([-0.2, 0.5], 0.1)],
)
def test_sample_shares_matches_importance_sampling(estimate, scale):
    rng, inclusion = np.random.default_rng(0), np.array([0.5, 0.2])
    precision = np.array([[1, 0.5], [0.5, 1]]) / scale**2
    is_included = rng.random((400_000, 2)) < inclusion
    is_included = is_included[is_included.any(axis=1)]
    gaps = rng.exponential(size=(len(is_included), 3))
    gaps[:, :2] *= is_included
    shares = gaps[:, :2] / gaps.sum(axis=1, keepdims=True)
    prior_draws = np.vstack([shares, np.zeros_like(shares)])
    errors = prior_draws - estimate
    weight = np.exp(-np.vecdot(errors, errors @ precision) / 2)

    draws = sample_shares(precision, precision @ estimate, inclusion)
    np.testing.assert_allclose(draws.mean(axis=0), np.average(prior_draws, 0, weight), atol=0.02)
    np.testing.assert_allclose(
        (draws > 0).mean(axis=0), np.average(prior_draws > 0, 0, weight), atol=0.04
    )


def test_sample_shares_stays_in_bounds_for_distant_estimates():
    for estimate, expected in [(-5, 0), (5, 1)]:
        draws = sample_shares(np.array([[1e8]]), np.array([1e8 * estimate]), np.array([0.5]))
        np.testing.assert_allclose(draws, expected, atol=1e-4)
