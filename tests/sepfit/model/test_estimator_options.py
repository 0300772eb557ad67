"""Estimator options: instruments, context groups and feature importances."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import sepfit
from sepfit import InputError, SeparableDemandRegressor


@pytest.fixture(scope="module")
def endogenous_data():
    """Generated sales whose price increases with an unobserved demand shock. "dice" is noise."""
    rng = np.random.default_rng(0)
    demand_shock, cost = rng.normal(size=6000), rng.lognormal(0, 0.1, 6000)
    X = pd.DataFrame(
        {"price": 2 * cost * np.exp(0.04 * demand_shock), "cost": cost, "dice": rng.random(6000)}
    )
    return X, rng.poisson(300 * np.exp(0.2 * demand_shock) / X["price"] ** 2)


def test_instrument_removes_endogeneity_bias(endogenous_data):
    X, y = endogenous_data
    uninstrumented = SeparableDemandRegressor().fit(X.drop(columns="cost"), y)
    instrumented = SeparableDemandRegressor(instruments="cost").fit(X, y)
    assert uninstrumented.elasticity(X)["elasticity"].median() > -1.5
    assert instrumented.elasticity(X)["elasticity"].median() == pytest.approx(-2, rel=0.05)
    assert instrumented.instrument_strength_ > 1000


def test_weak_instrument_leaves_elasticity_unidentified(endogenous_data):
    X, y = endogenous_data
    model = SeparableDemandRegressor(instruments="dice").fit(X.drop(columns="cost"), y)
    assert "instruments are weak" in model.doubts_[0]
    assert not model.elasticity(X)["identified"].any()


def test_cost_column_can_be_instrument(endogenous_data):
    X, y = endogenous_data
    sales = sepfit.read_sales(X.assign(units=y), instruments="cost")
    model = SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    assert model.elasticity(sales.X)["elasticity"].median() == pytest.approx(-2, rel=0.05)
    assert sales.cost is not None


@pytest.fixture(scope="module")
def additive_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((3000, 5)), columns=["price", "a", "b", "c", "idle"])
    return X, 20 - 3 * X["price"] + 6 * np.sin(5 * X["a"] * X["b"]) + 2 * (
        X["c"] > 0.5
    ) + rng.normal(0, 0.3, 3000)


@pytest.mark.parametrize("context_model", [None, HistGradientBoostingRegressor(max_iter=40)])
def test_context_groups_are_additive(additive_data, context_model):
    X, y = additive_data
    model = SeparableDemandRegressor(
        link="identity", context_groups=[["a", "b"], ["c"]], context_model=context_model
    ).fit(X, y)
    difference = model.predict(X.assign(c=0.9)) - model.predict(X.assign(c=0.1))
    assert np.ptp(difference) < 1e-6
    assert difference[0] == pytest.approx(2, abs=0.2)
    assert model.score(X, y) > 0.95


def test_context_groups_and_importances_round_trip_through_file(additive_data, tmp_path):
    X, y = additive_data
    model = SeparableDemandRegressor(link="identity", context_groups=[["a", "b"]]).fit(X, y)
    model.save(tmp_path / "model")
    loaded = sepfit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    price, a, b, c, irrelevant = loaded.feature_importances_
    assert min(a, b) > c > 10 * irrelevant >= price == 0


def test_context_group_with_price_raises_input_error(additive_data):
    with pytest.raises(InputError, match="must list only features"):
        SeparableDemandRegressor(context_groups=[["price"]]).fit(*additive_data)
