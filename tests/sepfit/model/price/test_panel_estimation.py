"""Elasticity estimation on generated panels with shocks, promotions, outliers and censoring."""

import numpy as np
import pandas as pd
import pytest

import sepfit
from sepfit import InputError, SeparableDemandRegressor
from sepfit.evaluation.diagnosis import describe_outliers


def build_frame(log_ratio, effect, rng, *, volume=40.0, noise=0.15, frequency="7D"):
    """Generated sales of shape (periods, items), with a margin of 45% at `base_price`."""
    period_count, item_count = log_ratio.shape
    base_price = rng.uniform(5, 15, item_count)
    keys = [
        pd.date_range("2020-01-06", periods=period_count, freq=frequency),
        [f"i{k:03}" for k in range(item_count)],
    ]
    expected_units = volume * np.exp(effect + rng.normal(0, noise, log_ratio.shape))
    columns = {
        "price": (base_price * np.exp(log_ratio)).round(2).ravel(),
        "cost": np.tile(0.55 * base_price, period_count).round(2),
        "units": rng.poisson(expected_units).ravel(),
    }
    index = pd.MultiIndex.from_product(keys, names=["date", "sku"])
    return pd.DataFrame(columns, index).reset_index()


def draw_sticky_prices(rng, shape=(80, 30)):
    last_change_index = np.maximum.accumulate(
        (rng.random(shape) < 0.1) * np.arange(shape[0])[:, None]
    )
    return np.take_along_axis(rng.normal(0, 0.08, shape), last_change_index, axis=0)


def fit_frame(frame, *, read_options=None, **options):
    sales = sepfit.read_sales(frame, **read_options or {})
    return SeparableDemandRegressor(**sales.roles, **options).fit(sales.X, sales.y), sales


def compute_overall_elasticity(model, sales):
    return sepfit.item_elasticities(model, sales, by=[]).iloc[0]


def assert_estimate(model, sales, expected, tolerance):
    overall = compute_overall_elasticity(model, sales)
    assert overall["elasticity"] == pytest.approx(expected, abs=tolerance)
    assert overall["elasticity_upper"] - overall["elasticity_lower"] < 4 * tolerance
    assert overall["identified"]


def assert_price_increases_recommended(model, sales, **options):
    change = sepfit.review_next_period(model, sales, **options).prices["change_share"]
    assert (change > 0).mean() > 0.5
    assert (change < 0).mean() < 0.1


@pytest.fixture(scope="module")
def two_brand_frame():
    rng = np.random.default_rng(0)
    log_ratio = draw_sticky_prices(rng)
    frame = build_frame(log_ratio, -np.tile([1.2, 2.4], 15) * log_ratio, rng)
    return frame.assign(brand=np.tile(["flat", "steep"], len(frame) // 2))


@pytest.fixture(scope="module")
def two_brand_fit(two_brand_frame):
    return fit_frame(two_brand_frame)


@pytest.fixture(scope="module", params=["stated", "inferred"])
def promotion_fit(request):
    rng = np.random.default_rng(1)
    log_regular_ratio = draw_sticky_prices(rng)
    log_discount_ratio = (rng.random(log_regular_ratio.shape) < 0.12) * np.log(
        rng.uniform(0.65, 0.88, log_regular_ratio.shape)
    )
    log_discount_ratio[-3:] = 0
    frame = build_frame(
        log_regular_ratio + log_discount_ratio,
        -1.4 * log_regular_ratio - 3 * log_discount_ratio + 0.2 * (log_discount_ratio < 0),
        rng,
    )
    if request.param == "stated":
        frame["regular_price"] = (frame["price"] / np.exp(log_discount_ratio.ravel())).round(2)
    return fit_frame(frame)


def test_unobserved_demand_peaks_do_not_bias_elasticity():
    rng = np.random.default_rng(0)
    peak = 0.5 * (rng.random((80, 1)) < 0.15)
    log_ratio = draw_sticky_prices(rng) - 0.25 * peak * (rng.random((80, 30)) < 0.8)
    model, sales = fit_frame(build_frame(log_ratio, peak - 1.4 * log_ratio, rng))
    assert_estimate(model, sales, -1.4, 0.15)
    assert_price_increases_recommended(model, sales)
    assert (model.dip_, model.substitution_.diversion) == (0, 0)


def test_regular_and_promotion_elasticities_are_separate(promotion_fit):
    assert_estimate(*promotion_fit, -1.4, 0.2)
    assert compute_overall_elasticity(*promotion_fit)["promotion_elasticity"] == pytest.approx(
        -3, abs=0.3
    )
    assert_price_increases_recommended(*promotion_fit)


def test_what_if_distinguishes_permanent_and_temporary_changes(promotion_fit):
    model, sales = promotion_fit
    next_rows = sales.next_period()

    def compute_lift(plan):
        rows = sepfit.what_if(model, sales, plan=plan).rows
        return np.log(rows["expected_units"].sum() / rows["baseline_units"].sum())

    assert compute_lift(sales.blanket_plan(-0.15)) == pytest.approx(-1.4 * np.log(0.85), abs=0.05)
    temporary_plan = next_rows[["sku"]].assign(price=0.85 * next_rows["price"])
    assert compute_lift(temporary_plan) == pytest.approx(0.2 - 3 * np.log(0.85), abs=0.07)


def test_predictions_are_non_increasing_across_promotion_threshold(promotion_fit):
    model, sales = promotion_fit
    rows = sales.next_period()
    predictions = [model.predict(rows.assign(price=rows["price"] * k)) for k in np.r_[0.6:1.2:40j]]
    assert (np.diff(predictions, axis=0) <= 1e-9).all()


def test_item_elasticities_match_curves_and_price_review(promotion_fit):
    model, sales = promotion_fit
    table = sepfit.item_elasticities(model, sales)
    shelf = model.shelf_response(sales.next_period(), promoted=False)
    response = shelf.condition_on_prices(shelf.price)
    derivative = np.log(
        response.units(shelf.price * 1.00001) / response.units(shelf.price / 1.00001)
    )
    np.testing.assert_allclose(table["elasticity"], derivative / 2e-5, rtol=1e-3)
    reasons = sepfit.review_next_period(model, sales).prices["reason"]
    assert (reasons.str.contains("not identified") == ~table["identified"]).all()


def test_loaded_model_gives_same_item_elasticities(promotion_fit, tmp_path):
    model, sales = promotion_fit
    model.save(tmp_path / "model")
    loaded = sepfit.load(tmp_path / "model")
    pd.testing.assert_frame_equal(
        *(sepfit.item_elasticities(estimator, sales) for estimator in (model, loaded))
    )


def test_price_feedback_from_lagged_sales_does_not_bias_elasticity():
    rng = np.random.default_rng(0)
    log_ratio, effect, drift = np.zeros((100, 40)), np.zeros((100, 40)), np.zeros(40)
    for t in range(1, 100):
        drift = 0.95 * drift + rng.normal(0, 0.05, 40)
        log_ratio[t] = 0.6 * log_ratio[t - 1] + 0.1 * effect[t - 1] + rng.normal(0, 0.04, 40)
        effect[t] = drift - 2 * log_ratio[t] + rng.normal(0, 0.15, 40)
    assert_estimate(*fit_frame(build_frame(log_ratio, effect, rng, volume=400, noise=0)), -2, 0.2)


@pytest.mark.parametrize("period_count", [2, 4])
def test_short_panel_identifies_mean_elasticity(period_count):
    rng = np.random.default_rng(0)
    log_ratio = rng.normal(0, 0.15, (period_count, 900))
    frame = build_frame(log_ratio, -2 * log_ratio, rng, noise=0.1, frequency="YS")
    assert_estimate(*fit_frame(frame), -2, 0.1)


def test_persistent_prices_do_not_attenuate_elasticity():
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 0.025, (14, 4)) + rng.normal(0, 0.08, (14, 1))
    log_ratio = np.repeat(steps, 60, axis=0)
    frame = build_frame(log_ratio, -2 * log_ratio, rng, noise=0.1, frequency="D")
    assert_estimate(*fit_frame(frame), -2, 0.25)


def test_twelve_week_price_test_is_identified():
    rng = np.random.default_rng(0)
    log_ratio = np.zeros((60, 100))
    log_ratio[48:] = np.log(rng.choice([0.9, 1.1], 100))
    frame = build_frame(log_ratio, -2 * log_ratio, rng, volume=8, noise=0.3)
    assert_estimate(*fit_frame(frame), -2, 0.3)


def test_price_increases_are_recommended_under_inflation():
    rng = np.random.default_rng(0)
    log_real_price, trend = rng.normal(0, 0.06, (120, 10)), np.linspace(-0.8, 0, 120)[:, None]
    model, sales = fit_frame(
        build_frame(log_real_price + trend, -2 * log_real_price, rng).drop(columns="cost")
    )
    assert_estimate(model, sales, -2, 0.2)
    assert_price_increases_recommended(model, sales, margin=0.3)


def test_additive_demand_slope_is_constant_across_seasons():
    rng = np.random.default_rng(0)
    season = np.cos(np.linspace(-3, 1, 730) * np.pi)
    price = np.append(rng.uniform(6, 10, 720).round(2), [8] * 10)
    units = rng.poisson(280 + 120 * season - 14 * price)
    dates = pd.date_range("2022-01-01", periods=730)
    frame = pd.DataFrame({"date": dates, "price": price, "heat": season, "units": units})
    model, sales = fit_frame(frame)
    assert model.link_ == "identity"
    assert_estimate(model, sales, -14 * 8 / (160 - 14 * 8), 0.3)
    slopes = np.diff(model.price_response(sales.X[100:]).units([[7, 9]])) / 2
    assert np.ptp(slopes) < 1e-9


def test_cross_section_does_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.integers(8, 13, 400), "size": rng.uniform(150, 350, 400)})
    frame["units"] = (frame["size"] - 10 * frame["price"] + rng.normal(0, 3, 400)).round()
    forward_estimate, reversed_estimate = (
        sepfit.item_elasticities(*fit_frame(rows))["elasticity"].item()
        for rows in (frame, frame[::-1])
    )
    assert forward_estimate == pytest.approx(reversed_estimate, abs=0.01)
    assert forward_estimate == pytest.approx(
        -10 * frame["price"].mean() / frame["units"].mean(), abs=0.03
    )


@pytest.mark.parametrize("scale", [0.01, 100])
def test_market_shares_in_two_periods_are_fitted(scale):
    rng = np.random.default_rng(0)
    log_ratio = rng.normal(0, 0.12, (2, 300))
    frame = build_frame(log_ratio, 0, rng, frequency="QS")
    frame["units"] = scale * np.exp(-3 * log_ratio + rng.normal(0, 0.6, (2, 300))).ravel()
    assert_estimate(*fit_frame(frame), -3, 0.5)


def test_instrument_recovers_elasticity_in_markets_of_unequal_size():
    rng = np.random.default_rng(0)
    market, product = np.divmod(np.arange(1200), 20)
    demand_shock, cost = rng.normal(0, 0.5, 1200), rng.normal(0, 0.12, 1200)
    base_price, population = rng.uniform(1, 3, 20)[product], rng.lognormal(10, 1, 60)[market]
    X = pd.DataFrame({"product": product, "population": population})
    X = X.assign(
        wholesale=base_price * np.exp(cost) - 0.3,
        price=base_price * np.exp(cost + 0.04 * demand_shock),
    )
    frame = X.assign(
        units=(population * (X["price"] / base_price) ** -3.5 * np.exp(demand_shock)).round()
    )
    read_options = {"item": "product", "instruments": "wholesale"}
    assert_estimate(*fit_frame(frame, read_options=read_options), -3.5, 0.35)


@pytest.mark.parametrize(("column", "factor"), [("units", 1000), ("price", 100), ("price", 0.01)])
def test_outlier_cell_is_reported_and_excluded(two_brand_frame, two_brand_fit, column, factor):
    frame = two_brand_frame.copy()
    frame.loc[1234, column] *= factor
    model, sales = fit_frame(frame)
    assert model.outliers_.tolist() == [1234]
    assert "sku i004" in describe_outliers(model, sales)[0]
    actual, expected = (sepfit.item_elasticities(*fit) for fit in ((model, sales), two_brand_fit))
    np.testing.assert_allclose(actual["elasticity"], expected["elasticity"], atol=0.1)


def test_outlier_regular_price_is_reported(two_brand_frame):
    frame = two_brand_frame.assign(regular_price=two_brand_frame["price"])
    frame.loc[1234, "regular_price"] *= 100
    model, _ = fit_frame(frame, read_options={"regular_price": "regular_price"})
    assert model.outliers_.tolist() == [1234]


def test_item_elasticities_without_time_exclude_promotion_rows():
    rng = np.random.default_rng(0)
    regular_price, is_promoted = 5 * rng.lognormal(0, 0.1, 3000), rng.random(3000) < 0.3
    ratio = 1 - is_promoted * rng.uniform(0.1, 0.4, 3000)
    units = rng.poisson(90 * (regular_price / 5) ** -1.2 * ratio**-3 * (1 + 0.3 * is_promoted))
    columns = {
        "price": regular_price * ratio,
        "regular_price": regular_price,
        "display": 1 * is_promoted,
    }
    model, sales = fit_frame(
        pd.DataFrame(columns).assign(units=units), read_options={"include": "display"}
    )
    assert sales.roles["promotion"] == ["display"]
    assert_estimate(model, sales, -1.2, 0.1)


def test_unflagged_discount_persists_when_promotion_column_exists():
    rng = np.random.default_rng(0)
    is_promoted = rng.random((40, 10)) < 0.15
    log_ratio = -0.3 * is_promoted
    is_promoted[-2:], log_ratio[-2:] = False, -0.25
    frame = build_frame(log_ratio, 0.5 * is_promoted - 2 * log_ratio, rng).assign(
        display=1 * is_promoted.ravel()
    )
    assert sepfit.read_sales(frame).next_period()["price"].tolist() == frame["price"][-10:].tolist()


def test_item_elasticities_aggregate_by_brand(two_brand_fit):
    model, sales = two_brand_fit
    table = sepfit.item_elasticities(model, sales, by="brand").set_index("brand")
    assert table["elasticity"].to_dict() == pytest.approx({"flat": -1.2, "steep": -2.4}, abs=0.2)
    assert table["item_count"].tolist() == [15, 15]
    items = sepfit.item_elasticities(model, sales)
    np.testing.assert_allclose(items["elasticity"], np.tile([-1.2, -2.4], 15), atol=0.4)
    widths = [
        (estimates["elasticity_upper"] - estimates["elasticity_lower"])
        for estimates in (table, items)
    ]
    assert widths[0].max() < widths[1].min()
    with pytest.raises(InputError, match="changes within an item"):
        sepfit.item_elasticities(model, sales, by="price")


def test_seed_changes_neither_link_nor_elasticities(two_brand_frame, two_brand_fit):
    reseeded_fit = fit_frame(two_brand_frame, random_state=7)
    assert reseeded_fit[0].link_ == two_brand_fit[0].link_
    actual, expected = (
        sepfit.item_elasticities(*fit)["elasticity"] for fit in (reseeded_fit, two_brand_fit)
    )
    assert (actual - expected).abs().median() < 0.05


def test_prior_determines_elasticity_of_constant_price_item(two_brand_frame):
    frame = two_brand_frame.copy()
    frame.loc[frame["sku"] == "i000", ["price", "units"]] = np.c_[[9] * 80, np.r_[35:45].repeat(8)]
    prior = pd.DataFrame({"sku": ["i000"], "elasticity": [-3.0], "standard_error": [0.02]})
    table = sepfit.item_elasticities(*fit_frame(frame, prior=prior))
    assert table["elasticity"][0] == pytest.approx(-3, abs=0.15)
    assert table["own_data_weight"][0] < 0.01 < 0.1 < table["own_data_weight"][1:].median()


def test_global_prior_shrinks_estimate_toward_prior_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.lognormal(0, 0.02, 200)})
    y = rng.poisson(100 / X["price"])
    without_prior, with_prior = (
        SeparableDemandRegressor(link="log", prior=prior)
        .fit(X, y)
        .elasticity(X[:1].assign(price=1))
        for prior in (None, (-2.0, 0.35))
    )
    assert -2 < with_prior["elasticity"].item() < without_prior["elasticity"].item() - 0.2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"elasticity": [-2]}, "standard_error"),
        ({"elasticity": [2], "standard_error": [1]}, "at or below zero"),
        ({"elasticity": [-2], "standard_error": 1, "identified": False}, "no entry to use"),
        ({"SKU": ["i000", None], "elasticity": -2, "standard_error": 1}, "blank cells"),
        ({"sku": ["x"], "elasticity": [-2], "standard_error": [1]}, "which the sales do not"),
        ({"colour": ["x"], "elasticity": [-2], "standard_error": [1]}, "must be item columns"),
        ({"sku": ["i000"] * 2, "elasticity": -2, "standard_error": 1}, "more than once"),
    ],
)
def test_invalid_prior_raises_input_error(two_brand_frame, columns, message):
    with pytest.raises(InputError, match=message):
        fit_frame(two_brand_frame, prior=pd.DataFrame(columns))


def test_elasticity_is_unidentified_with_quantity_discounts():
    rng = np.random.default_rng(0)
    log_ratio = rng.normal(0, 0.02, (100, 8))
    frame = build_frame(log_ratio, -1.2 * log_ratio, rng, volume=200, noise=0.08)
    price = frame.pop("price")
    undiscounted_sales = sepfit.read_sales(frame.assign(revenue=(price * frame["units"]).round(2)))
    assert "doubts" not in undiscounted_sales.roles

    bulk_units = (rng.random(800) < 0.3) * rng.integers(40, 200, 800)
    frame["revenue"] = (price * (frame["units"] + 0.8 * bulk_units)).round(2)
    model, sales = fit_frame(frame.assign(units=frame["units"] + bulk_units))
    assert sepfit.item_elasticities(model, sales)["unidentified_cause"].str.contains("large").all()
    assert not sepfit.review_next_period(model, sales).prices["change_share"].any()


def test_items_with_censored_sales_are_unidentified(two_brand_frame):
    is_capped = two_brand_frame["sku"] < "i005"
    frame = two_brand_frame.assign(
        units=two_brand_frame["units"].mask(is_capped, lambda units: units.clip(0, 40))
    )
    table = sepfit.item_elasticities(*fit_frame(frame))
    assert table["identified"].tolist() == [False] * 5 + [True] * 25
    assert table["unidentified_cause"][:5].str.contains("stock").all()


def test_frequent_stockouts_leave_all_items_unidentified(two_brand_frame):
    stock = np.random.default_rng(0).integers(35, 60, len(two_brand_frame))
    frame = two_brand_frame.assign(units=two_brand_frame["units"].clip(upper=stock), stock=stock)
    table = sepfit.item_elasticities(*fit_frame(frame))
    assert not table["identified"].any()
    assert table["unidentified_cause"].str.contains("ran out").all()
