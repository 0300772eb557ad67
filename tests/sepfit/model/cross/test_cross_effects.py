"""Recovery of substitution, product lines and the post-promotion dip from generated data."""

import numpy as np
import pandas as pd
import pytest

import sepfit
from sepfit.model.cross.lines import find_lines


def test_substitution_and_dip_are_recovered(substitutes_fit):
    model, sales = substitutes_fit
    substitution = model.substitution_
    assert 0.4 < substitution.diversion_lower < 0.5 < substitution.diversion_upper < 0.6
    assert model.dip_ == pytest.approx(0.2, abs=0.04)
    [category] = sepfit.review_next_period(model, sales).categories.to_dict("records")
    assert category["item_elasticity"] == pytest.approx(-2.5, abs=0.15)
    assert category["elasticity_lower"] < -1.25 < category["elasticity_upper"]


def test_substitution_and_dip_are_zero_for_independent_items(independent_fit):
    model, _ = independent_fit
    assert (model.substitution_.failure_reason, model.substitution_.diversion, model.dip_) == (
        None,
        0,
        0,
    )


def test_correlated_prices_do_not_double_count_substitution(market_factory):
    market, rng = market_factory(cross_elasticity=1.25), np.random.default_rng(1)
    frame = market.generate_frame()
    frame["price"] *= np.exp(rng.normal(0, 0.12, len(frame) // 4)).repeat(4)
    frame["units"] = rng.poisson(market.compute_demand(frame, frame["price"]))
    model, sales = market.fit_model(frame)
    assert model.elasticity(sales.X)["elasticity"].median() == pytest.approx(-2.5, abs=0.2)
    categories = sepfit.review_next_period(model, sales).categories
    assert categories["item_elasticity"].item() == pytest.approx(-2.5, abs=0.2)
    assert categories["elasticity"].item() == pytest.approx(-1.25, abs=0.2)


def add_cross_price_columns(frame):
    price_by_sku = frame.pivot(index=["week", "store"], columns="sku", values="price")
    return frame.join(price_by_sku.add_prefix("price_"), on=["week", "store"])


def add_mean_other_price(frame):
    total = frame.groupby(["week", "store"])["price"].transform("sum")
    return frame.assign(shelf_mean=(total - frame["price"]) / 3)


@pytest.mark.parametrize("add_columns", [add_cross_price_columns, add_mean_other_price])
def test_substitution_is_recovered_with_cross_prices_in_context(market_factory, add_columns):
    market = market_factory(cross_elasticity=1.25)
    model, sales = market.fit_model(add_columns(market.generate_frame()), use_boosting=True)
    assert len(sales.X.filter(regex="^price_|shelf_mean").columns)
    assert sepfit.what_if(model, sales, plan=sales.blanket_plan(-0.1)).elasticity == pytest.approx(
        -1.25, abs=0.25
    )


def test_unobserved_seasonality_is_not_attributed_to_substitution(market_factory):
    market, rng = market_factory(), np.random.default_rng(1)
    frame = market.generate_frame()
    season = np.sin(frame["week"] / 8)
    frame["price"] *= np.exp(0.05 * season)
    frame["units"] = rng.poisson(
        market.compute_demand(frame, frame["price"]) * np.exp(0.3 * season)
    )
    model = sepfit.SeparableDemandRegressor(item=["store", "sku"], time="week", link="log")
    X = frame[["store", "sku", "display", "price"]].assign(week=frame["week"].map("w{:02}".format))
    assert model.fit(X, frame["units"]).substitution_.diversion < 0.1


def test_substitution_is_limited_to_category(market_factory):
    frame = market_factory(cross_elasticity=1.25).generate_frame()
    other_category = market_factory().generate_frame().assign(sku=lambda rows: "dry " + rows["sku"])
    other_category[["price", "units", "display"]] = np.roll(
        other_category[["price", "units", "display"]], 48, axis=0
    )
    combined_frame = pd.concat([frame.assign(aisle="wet"), other_category.assign(aisle="dry")])
    model, sales = market_factory().fit_model(combined_frame, category="aisle")
    rows = sepfit.what_if(model, sales, plan=sales.blanket_plan(-0.1, only=[("sku", "ale")])).rows
    ratio = (rows["expected_units"] / rows["baseline_units"]).groupby(rows["sku"]).mean()
    assert ratio["cider"] < 0.99
    assert ratio["dry cider"] == pytest.approx(1)


def test_product_line_is_estimated_and_repriced_jointly(market_factory):
    market = market_factory(cross_elasticity=1.25, has_product_line=True)
    model, sales = market.fit_model(add_cross_price_columns(market.generate_frame()))
    assert sales.X.loc[sales.X["sku"] == "bock", "price_ale"].isna().all()
    next_rows = sales.next_period()
    assert model.elasticity(next_rows)["elasticity"][
        next_rows["sku"] == "ale"
    ].mean() == pytest.approx(-2.5 + 1.25 / 3, abs=0.2)
    cost = next_rows["price"] * next_rows["sku"].map({"ale": 0.3, "bock": 0.6}).fillna(0.2)
    change = sepfit.recommend_prices(model, next_rows, cost=cost, max_change=0.3)["change_share"]
    assert change[::4].abs().min() > 0
    np.testing.assert_allclose(change[::4], change[1::4])


def test_find_lines_detects_correlated_pairs_among_many_products():
    rng = np.random.default_rng(0)
    change = rng.normal(size=(300, 60))
    change[[64, 299]] = change[[63, 250]] + rng.normal(0, 0.1, (2, 60))
    products, shelves = np.indices(change.shape).reshape(2, -1)
    lines = find_lines(products, shelves, change.ravel(), change.ravel())
    assert (lines[63], lines[250], len(set(lines))) == (lines[64], lines[299], 298)


def test_loaded_model_gives_same_recommendations(substitutes_fit, tmp_path):
    model, sales = substitutes_fit
    model.save(tmp_path / "model")
    expected, actual = (
        sepfit.review_next_period(estimator, sales)
        for estimator in (model, sepfit.load(tmp_path / "model"))
    )
    pd.testing.assert_frame_equal(expected.prices, actual.prices, check_exact=True)
    assert expected.totals == actual.totals


def test_backtest_lift_is_calibrated_net_of_substitution(market_factory):
    _, sales = market_factory(cross_elasticity=1.25).fit_model()
    scores = sepfit.backtest_lift(sales).set_index(["level", "basis"])["slope"]
    np.testing.assert_allclose(scores[:, "net"], 1, atol=0.15)
    assert scores["category", "item alone"] < 0.7
