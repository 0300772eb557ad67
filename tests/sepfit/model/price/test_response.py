"""`PriceResponse`: decomposition, curves, intervals, elasticities and optimal prices."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepfit import InputError
from sepfit.model.price.curve import build_spline_basis


@pytest.fixture(scope="module")
def X(phone_sales):
    return phone_sales.X.iloc[::97]


@pytest.fixture(scope="module")
def response(phone_model, X):
    return phone_model.price_response(X)


def test_decomposition_sums_to_prediction(phone_model, X):
    total = phone_model.decompose(X).sum(axis=1)
    expected = np.exp(total) if phone_model.link_ == "log" else total.clip(lower=0)
    np.testing.assert_allclose(phone_model.predict(X), expected)


def test_price_change_leaves_context_effect_unchanged(phone_model, X):
    before, after = (
        phone_model.decompose(X),
        phone_model.decompose(X.assign(price=X["price"] * 1.1)),
    )
    assert after["context_effect"].equals(before["context_effect"])
    assert (after["price_effect"] < before["price_effect"]).all()


def test_demand_curves_match_predictions_and_are_non_increasing(phone_model, X):
    curves = phone_model.demand_curve(X, np.geomspace(20, 5000, 60))
    repeated_rows = X.loc[curves["row"]].assign(price=curves["price"].to_numpy())
    np.testing.assert_allclose(curves["demand"], phone_model.predict(repeated_rows))
    assert curves.groupby("row")["demand"].is_monotonic_decreasing.all()
    assert curves["demand"].between(curves["demand_lower"], curves["demand_upper"]).all()
    assert 0 < curves["supported"].mean() < 0.2


def test_blockwise_intervals_match_full_covariance(response):
    curve, link, steepness = response.curve, response.link, response.steepness.clip(0)[:, None]
    ratios = np.linspace(0.5, 1.5, 3000)
    prices = np.outer(response.reference_price, ratios)
    basis = build_spline_basis(curve.knots, link.to_coordinate(ratios)) - curve.center
    shared_effect = basis @ curve.slopes
    row_effect = (steepness - response.shared_error_scale[:, None]) * shared_effect
    weights = steepness[..., None] * basis - row_effect[..., None] * curve.slope_scale_gradient
    variance = np.einsum("rki,ij,rkj->rk", weights, curve.covariance, weights, optimize=True)
    variance += shared_effect**2 * response.steepness_variance[:, None] + curve.level_variance
    variance += (steepness * shared_effect) ** 2 * curve.relative_variance
    effect = response.price_effect(prices) + response.context_effect[:, None]
    expected_upper = link.to_units(
        response.exposure[:, None], effect + response.compute_critical_value(0.9) * variance**0.5
    )

    units, _, upper, is_supported = response.curves(prices, level=0.9, n_jobs=2)
    np.testing.assert_allclose(upper, expected_upper.clip(0), atol=1e-9)
    np.testing.assert_array_equal(units, response.units(prices))
    np.testing.assert_array_equal(is_supported, response.supports(prices))


def test_price_effect_extrapolates_last_segment(response):
    knots, slopes = response.curve.knots, response.curve.slopes
    increment = response.curve(knots[-1:] + 0.5) - response.curve(knots[-1:])
    assert increment == pytest.approx(0.5 * slopes[-1])
    assert not response.elasticity(response.max_price * 1.01)["identified"].any()


@pytest.mark.parametrize("at_knot", [False, True])
def test_elasticity_matches_central_difference(response, at_knot):
    knot = response.reference_price * response.link.to_ratio(response.curve.knots[3:4])
    price = knot if at_knot else response.price
    units_above, units_below = (response.units(price * (1 + step)) for step in (1e-7, -1e-7))
    derivative = (units_above - units_below) / (2e-7 * response.units(price))
    np.testing.assert_allclose(response.elasticity(price)["elasticity"], derivative, rtol=1e-4)


def test_higher_level_widens_interval(phone_model, X):
    narrow, wide = (phone_model.elasticity(X, level=level) for level in (0.5, 0.99))
    assert wide.index.equals(X.index)
    assert (wide["elasticity_lower"] < narrow["elasticity_lower"]).all()
    assert (wide["elasticity_upper"] > narrow["elasticity_upper"]).all()


@given(seed=st.integers(0, 10**6), cost_share=st.floats(0, 1.5))
def test_best_price_is_at_least_as_profitable_as_grid_search(response, seed, cost_share):
    rng, segment_count = np.random.default_rng(seed), len(response.curve.slopes)
    random_slopes = -rng.exponential(3, segment_count) * rng.integers(2, size=segment_count)
    response = replace(response, curve=replace(response.curve, slopes=random_slopes))
    cost, low = cost_share * response.price, response.price * rng.uniform(0.5, 1)
    high = low * rng.uniform(1, 2.5)

    best_price, grid = response.best_price(cost, low, high), np.linspace(low, high, 400, axis=1)
    max_grid_profit = ((grid - cost[:, None]) * response.units(grid)).max(axis=1)
    assert ((low <= best_price) & (best_price <= high)).all()
    assert (
        (best_price - cost) * response.units(best_price)
        >= max_grid_profit - 1e-9 * np.abs(max_grid_profit)
    ).all()


def test_sample_standard_deviation_matches_interval_width(response):
    price = response.reference_price
    draws = [response.sample(seed).elasticity(price)["elasticity"][0] for seed in range(300)]
    estimate = response.elasticity(price).iloc[0]
    half_width = (estimate["elasticity_upper"] - estimate["elasticity_lower"]) / 2
    assert 2 * np.std(draws) == pytest.approx(half_width, rel=0.25)
    assert response.sample(0).elasticity(price)["elasticity"][0] == draws[0]


def test_response_is_frozen_and_validates_arguments(response):
    with pytest.raises(FrozenInstanceError):
        response.floor = 1
    for call, message in [
        (lambda: response.units([1, 2, 3]), "shape"),
        (lambda: response.units(np.nan), "missing"),
        (lambda: response.best_price(0, 2, 1), "low is above high"),
        (lambda: response.elasticity(response.price, level=95), "fraction"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
