"""Partial pooling of elasticities across segments, items and promotions."""

import numpy as np
import pandas as pd
import pytest

import sepfit
from sepfit import SeparableDemandRegressor

ITEM_COUNT, OUTLIER_ITEM, CONSTANT_PRICE_ITEM = 40, 0, 1


@pytest.fixture(scope="module")
def segmented_data():
    """Generated sales with an elasticity of -1 for kind "staple" and -3 for kind "treat".

    `OUTLIER_ITEM` is a staple with an elasticity of -2. `CONSTANT_PRICE_ITEM` has a single price.
    """
    rng = np.random.default_rng(0)
    week, item = np.divmod(np.arange(80 * ITEM_COUNT), ITEM_COUNT)
    is_treat = item % 2 == 1
    elasticity = np.where(item == OUTLIER_ITEM, -2, np.where(is_treat, -3, -1))
    ratio = rng.lognormal(0, 0.12, len(item)) ** (item != CONSTANT_PRICE_ITEM)
    X = pd.DataFrame(
        {
            "week": week,
            "item": item,
            "kind": np.where(is_treat, "treat", "staple"),
            "price": 3 * ratio,
        }
    )
    return X, rng.poisson(200 * ratio**elasticity), elasticity


@pytest.fixture(scope="module", params=[{}, {"n_segments": 2}, {"segment": "kind"}], ids=str)
def fitted_model(request, segmented_data):
    X, y, _ = segmented_data
    return SeparableDemandRegressor(item="item", time="week", link="log", **request.param).fit(X, y)


def test_pooling_recovers_item_elasticities_and_segments(fitted_model, segmented_data):
    X, _, true_elasticity = segmented_data
    estimates = fitted_model.elasticity(X).groupby(X["item"]).median()
    np.testing.assert_allclose(estimates["elasticity"], true_elasticity[:ITEM_COUNT], atol=0.35)
    assert (
        estimates["elasticity_upper"] - estimates["elasticity_lower"]
    ).idxmax() == CONSTANT_PRICE_ITEM
    assert (X["kind"].groupby(fitted_model.segments(X)).nunique() == 1).all()


def test_pooled_model_round_trips_through_file(fitted_model, segmented_data, tmp_path):
    X, _, _ = segmented_data
    fitted_model.save(tmp_path / "model")
    loaded = sepfit.load(tmp_path / "model")
    pd.testing.assert_frame_equal(
        loaded.elasticity(X), fitted_model.elasticity(X), check_exact=True
    )
    assert loaded.segments(X).equals(fitted_model.segments(X))


def test_item_with_increasing_demand_is_unidentified(segmented_data):
    X, y, _ = segmented_data
    y = np.where(X["item"] == 2, np.random.default_rng(1).poisson(200 * (X["price"] / 3) ** 0.5), y)
    estimates = SeparableDemandRegressor(item="item", time="week").fit(X, y).elasticity(X)
    identified_share = estimates["identified"].groupby(X["item"]).mean()
    assert identified_share[2] == 0
    assert identified_share.drop([CONSTANT_PRICE_ITEM, 2]).min() > 0.8


def test_promotion_role_models_price_display_interaction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.lognormal(0, 0.15, 4000), "display": rng.random(4000) < 0.25})
    y = rng.poisson(50 * (1 + X["display"]) * X["price"] ** np.where(X["display"], -3, -1.5))
    without_promotion, with_promotion = (
        sepfit.check_separability(SeparableDemandRegressor(link="log", promotion=promotion), X, y)
        for promotion in (None, "display")
    )
    assert without_promotion.rejected
    assert without_promotion.suspects.index[0] == "display"
    assert not with_promotion.rejected
    estimates = with_promotion.model.elasticity(X)["elasticity"].groupby(X["display"]).median()
    assert estimates.tolist() == pytest.approx([-1.5, -3], abs=0.15)
