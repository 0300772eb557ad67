"""Recovery of known price effects from generated data, and identification."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from scipy.optimize import lsq_linear

import sepfit
from sepfit import SeparableDemandRegressor
from sepfit.model.price.curve import build_spline_basis


def compute_true_price_effect(price):
    return 20 * np.exp(-price / 6)


def generate_confounded_data(row_count, seed, price_noise=0.8):
    """Return X and y in which the price increases with the context effect."""
    rng = np.random.default_rng(seed)
    features = rng.random((row_count, 5))
    context_effect = (
        4 * np.sin(np.pi * features[:, 0] * features[:, 1])
        + 6 * (features[:, 2] - 0.5) ** 2
        + 2 * features[:, 3]
    )
    price = 6 + 0.6 * context_effect + price_noise * rng.normal(size=row_count)
    return pd.DataFrame(features).add_prefix("x").assign(price=price), compute_true_price_effect(
        price
    ) + context_effect + 5 + rng.normal(size=row_count)


def fit_by_backfitting(X, y, iteration_count=5):
    knots = np.quantile(X["price"], np.linspace(0, 1, 11))
    basis, context = build_spline_basis(knots, X["price"].to_numpy()), X.drop(columns="price")
    slopes = np.zeros(10)
    for _ in range(iteration_count):
        booster = CatBoostRegressor(200, verbose=False, allow_writing_files=False)
        residual = y - booster.fit(context, y - basis @ slopes).predict(context)
        slopes = lsq_linear(basis - basis.mean(axis=0), residual - residual.mean(), (-np.inf, 0)).x
    return lambda price: build_spline_basis(knots, price) @ slopes


def test_fit_recovers_confounded_curve_better_than_backfitting():
    X, y = generate_confounded_data(4000, seed=0, price_noise=0.5)
    prices = np.linspace(*X["price"].quantile([0.05, 0.95]), 50)

    def compute_relative_error(curve):
        return np.std(curve - compute_true_price_effect(prices)) / np.std(
            compute_true_price_effect(prices)
        )

    model = SeparableDemandRegressor().fit(X, y)
    assert (
        compute_relative_error(model.demand_curve(X.head(1), prices)["demand"])
        < 0.15
        < compute_relative_error(fit_by_backfitting(X, y)(prices))
    )


def test_fit_recovers_piecewise_linear_slopes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 3, 4000), "x": rng.random(4000)})
    y = 20 - X["price"] - 4 * np.maximum(X["price"] - 2, 0) + 3 * X["x"] + rng.normal(0, 0.5, 4000)
    demand = (
        SeparableDemandRegressor(link="identity")
        .fit(X, y)
        .demand_curve(X.head(1), [1.2, 1.7, 2.3, 2.8])
    )
    np.testing.assert_allclose(np.diff(demand["demand"])[[0, 2]] / 0.5, [-1, -5], atol=0.3)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_auto_link_selects_true_link(link):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 3, 2000), "x": rng.random(2000)})
    expected_units = (
        90 - 25 * X["price"] + 200 * X["x"]
        if link == "identity"
        else 99 * np.exp(2 * X["x"]) / X["price"] ** 2
    )
    assert SeparableDemandRegressor().fit(X, rng.poisson(expected_units)).link_ == link


def test_auto_link_is_identity_for_negative_targets():
    X, y = generate_confounded_data(500, seed=0)
    model = SeparableDemandRegressor().fit(X, y - 15)
    assert model.link_ == "identity"
    assert model.predict(X).min() < 0


@pytest.mark.parametrize("volume", [0.3, 35_000])
def test_log_link_fits_low_and_high_volumes(volume):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.lognormal(0, 0.3, 6000), "x": rng.random(6000)})
    y = rng.poisson(volume * np.exp(X["x"]) * X["price"] ** -1.5)
    model = SeparableDemandRegressor(link="log").fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)
    assert model.elasticity(X)["elasticity"].median() == pytest.approx(-1.5, abs=0.2)


def test_fit_is_robust_to_outliers(shop):
    y = shop.pop("units")
    y[100], shop.loc[200, "price"] = 4000, 0.01
    model = SeparableDemandRegressor(item=["store", "sku"], time="date", link="log").fit(shop, y)
    inliers = shop.drop([100, 200])
    assert np.median(np.abs(model.predict(inliers) / y[inliers.index] - 1)) < 0.5
    assert model.predict(inliers).max() < 4000


@pytest.mark.parametrize("seed", range(12))
def test_predictions_are_bounded_for_sparse_sales(seed):
    rng = np.random.default_rng(seed)
    week, item = np.divmod(np.arange(90), 3)
    frame = pd.DataFrame({"week": week, "item": item, "price": rng.choice([1.8, 2, 2.2, 2.6], 90)})
    sales = sepfit.read_sales(frame.assign(units=rng.poisson(0.05, 90)))
    predicted = SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y).predict(sales.X)
    assert 0 <= predicted.min() <= predicted.max() < 5


def test_fit_recovers_median_elasticity_of_phone_sales(phones, phone_sales, phone_model):
    estimates = phone_model.elasticity(phone_sales.X)
    assert estimates["elasticity"].median() == pytest.approx(
        np.median(phones.truth.elasticity()), rel=0.15
    )
    assert estimates["identified"].mean() > 0.9


def test_permanent_price_change_is_attributed_to_price_effect():
    rng = np.random.default_rng(0)
    week, item = np.divmod(np.arange(100 * 30), 30)
    is_raised = week >= 30 + item
    price = np.where(is_raised, 12.0, 10.0) * rng.lognormal(0, 0.03, len(week))
    frame = pd.DataFrame(
        {"week": week, "item": item, "price": price, "units": rng.poisson(2e4 / price**2)}
    )
    sales = sepfit.read_sales(frame)
    model = SeparableDemandRegressor(**sales.roles, link="log").fit(sales.X, sales.y)

    effect = model.decompose(sales.X)["price_effect"]
    assert effect[week >= 90].mean() - effect[week < 30].mean() == pytest.approx(
        -2 * np.log(1.2), rel=0.15
    )
    units_at_old_price, units_at_new_price = (
        model.price_response(sales.next_period()).units([[10, 12]]).mean(axis=0)
    )
    assert (units_at_old_price, units_at_new_price) == pytest.approx((200, 2e4 / 144), rel=0.06)


def test_interval_coverage_with_common_prices_and_shocks():
    coverage_indicators, widths = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        week = np.repeat(np.arange(40), 15)
        price, shock = rng.lognormal(0, 0.15, 40)[week], rng.normal(0, 0.2, 40)[week]
        X = pd.DataFrame({"week": week.astype(str), "price": price})
        y = rng.poisson(200 * np.exp(shock) / price**2)
        estimates = (
            SeparableDemandRegressor(time="week", link="log")
            .fit(X, y)
            .elasticity(X.head(1).assign(price=1))
        )
        coverage_indicators.append(
            estimates["elasticity_lower"][0] < -2 < estimates["elasticity_upper"][0]
        )
        widths.append(estimates["elasticity_upper"][0] - estimates["elasticity_lower"][0])
    assert np.mean(coverage_indicators) >= 0.85
    assert np.median(widths) < 2.5


def test_elasticity_is_unidentified_with_three_rows():
    X = pd.DataFrame({"price": [1, 2, 3]})
    assert not SeparableDemandRegressor().fit(X, [30, 20, 10]).elasticity(X)["identified"].any()


def test_elasticity_is_unidentified_when_context_determines_price():
    X, y = generate_confounded_data(3000, seed=0, price_noise=0)
    assert not SeparableDemandRegressor().fit(X, y).elasticity(X)["identified"].any()


def test_increasing_demand_gives_zero_unidentified_elasticity():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 2, 1000)})
    estimates = SeparableDemandRegressor().fit(X, rng.poisson(20 * X["price"])).elasticity(X)
    assert (estimates["elasticity"] == 0).all()
    assert (estimates["elasticity_upper"] > 0).all()
    assert not estimates["identified"].any()
