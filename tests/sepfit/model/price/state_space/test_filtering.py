"""`run_filter` against generalized least squares (GLS) with a dense covariance matrix."""

import numpy as np
import pytest

from sepfit.model.price.state_space.filtering import Observations, Variances, run_filter
from sepfit.model.price.state_space.panel_index import PanelIndex

ZERO_VARIANCES = Variances(*[0.0] * len(Variances._fields))


def filter_columns(panel, variances, target, regressor):
    ones = np.ones(len(target))
    observations = Observations(target, ones, 0 * ones, ones, ones, 0.0, False)
    levels = np.zeros((panel.series.max() + 1, 2))
    output = run_filter(panel, observations, variances, np.column_stack([ones, regressor]), levels)
    return sum(
        values.T * precision @ values for values, precision in output.strata
    ), output.deviance


def assert_matches_gls(panel, variances, covariance, rng):
    columns = rng.multivariate_normal(np.zeros(len(covariance)), covariance, 2).T
    gram, deviance = filter_columns(panel, variances, *columns.T.copy())
    expected = columns.T @ np.linalg.solve(covariance, columns)
    np.testing.assert_allclose(gram, expected)
    assert deviance == pytest.approx(expected[0, 0] + np.linalg.slogdet(covariance)[1])


def test_filter_matches_gls_for_series_with_gaps():
    periods = np.array([0, 1, 2, 5, 6, 9, 10, 11])
    panel = PanelIndex.build(0 * periods, 0 * periods, periods)
    variances = ZERO_VARIANCES._replace(
        dispersion=0.3, item_drift=0.5, item_decay=0.2, item_trend=0.01
    )
    drift = 0.5 * np.exp(-0.2 * np.abs(periods[:, None] - periods))
    covariance = 1 + 0.01 * np.outer(periods, periods) + drift + 0.3 * np.eye(8)
    assert_matches_gls(panel, variances, covariance, np.random.default_rng(0))


def test_filter_matches_gls_for_nested_shocks():
    shelves = np.array([0, 0, 0, 1, 2, 2])
    panel = PanelIndex.build(np.arange(6), shelves, None)
    variances = ZERO_VARIANCES._replace(dispersion=0.3, shelf_shock=0.5, root_shock=0.2)
    covariance = 0.2 + 0.5 * (shelves[:, None] == shelves) + 0.3 * np.eye(6)
    assert_matches_gls(panel, variances, covariance, np.random.default_rng(0))
