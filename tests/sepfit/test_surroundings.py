"""Substitutes, competitors, long forecasts and launches of a generated phone retailer."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.signal import lfilter

import sepfit
from sepfit import InputError, estimate_cross_elasticities, what_if
from tests.commands import run_command

WEEK_COUNT, TRAINING_WEEK_COUNT, FAMILY_COUNT = 130, 117, 30
OWN_ELASTICITY, SIBLING_ELASTICITY, COMPETITOR_ELASTICITY = -3, 0.6, 1
REACTION_SHARE, REACTION_SPEED = 0.5, 0.4
KEYS = ["week", "sku"]


def generate_retailer():
    """Return weekly sales of families of three phones, with their true "mean"."""
    rng, shape = np.random.default_rng(0), (WEEK_COUNT, FAMILY_COUNT, 3)
    week, family, storage = np.indices(shape)
    age = week - (4 * family - 10)
    list_price = (300 + 200 * (family % 3)) * 1.2**storage * rng.lognormal(0, 0.05, shape[1:])
    competitor_shock = lfilter([1], [1, -0.8], rng.normal(0, 0.03, shape), axis=0)
    own_shock = lfilter([1], [1, -0.7], rng.normal(0, 0.04, shape), axis=0)
    price_gap = own_shock + 0.3 * competitor_shock
    followed_gap = lfilter([0, REACTION_SPEED], [1, REACTION_SPEED - 1], price_gap, axis=0)
    log_price = price_gap - 0.003 * age
    log_competitor_price = competitor_shock + REACTION_SHARE * followed_gap - 0.003 * age
    sibling_sum = log_price.sum(axis=2, keepdims=True) - log_price
    level = 3.5 + 0.4 * (family % 3) + rng.normal(0, 0.1, shape[1:]) - 0.025 * age
    level += 0.2 * np.sin(2 * np.pi * week / 52.18)
    mean = np.exp(
        level
        + OWN_ELASTICITY * log_price
        + SIBLING_ELASTICITY * sibling_sum
        + COMPETITOR_ELASTICITY * log_competitor_price
    )
    columns = {
        "week": np.datetime64("2023-01-02") + week * np.timedelta64(7, "D"),
        "sku": np.char.mod("P%02d", 3 * family + storage),
        "family": np.char.mod("F%02d", family),
        "brand": np.array(["Arc", "Bolt", "Cirro"])[family % 3],
        "storage_gb": 128 * 2**storage,
        "rival_price": (list_price * np.exp(log_competitor_price)).round(),
        "cost": (0.5 * list_price * np.exp(-0.003 * age)).round(),
        "price": (list_price * np.exp(log_price)).round(),
        "units": rng.poisson(mean * rng.gamma(100, 0.01, shape)),
        "mean": mean,
    }
    is_listed = (age >= 0) & ((age < 60) | (family >= 18))
    return pd.DataFrame({name: values[is_listed] for name, values in columns.items()})


@pytest.fixture(scope="module")
def retailer():
    """The training sales as a frame, and the later rows with their true means."""
    frame = generate_retailer()
    is_training = frame["week"].rank(method="dense") <= TRAINING_WEEK_COUNT
    return frame[is_training].drop(columns="mean"), frame[~is_training]


@pytest.fixture(scope="module")
def fit(retailer):
    sales = sepfit.read_sales(retailer[0])
    return sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y), sales


def compute_log_lifts(scenario, sku):
    rows = scenario.rows[scenario.rows["sku"] == sku]
    return np.log(rows["expected_units"] / rows["baseline_units"]).to_numpy()


def plan_launch(price, **columns):
    attributes = {"sku": "new", "family": "F99", "brand": "Bolt", "storage_gb": 256}
    return pd.DataFrame([attributes | {"price": price} | columns])


def test_family_and_competitor_are_found_by_default(fit):
    roles = fit[0].schema_.roles
    assert (roles.family, roles.competitor_price) == ("family", ["rival_price"])


def test_named_roles_are_stored_in_recipe(retailer):
    frame = retailer[0].rename(columns={"family": "grp", "rival_price": "amz"})
    assert "competitor_price" not in sepfit.read_sales(frame).roles
    recipe = sepfit.read_sales(frame, family="grp", competitor_price="AMZ").recipe
    roles = sepfit.read_sales(frame, recipe=recipe).roles
    assert (roles["family"], roles["competitor_price"]) == ("grp", ["amz"])


def test_invalid_roles_raise_input_error(retailer, fit):
    with pytest.raises(InputError, match='"brand" is not one'):
        sepfit.read_sales(retailer[0], competitor_price="brand")
    sales = fit[1]
    with pytest.raises(InputError, match="constant within each item"):
        sepfit.SeparableDemandRegressor(**sales.roles, family="rival_price").fit(sales.X, sales.y)


def test_blank_competitor_price_is_last_known_price(retailer):
    frame = retailer[0].reset_index(drop=True)
    rows = frame.index[frame["sku"] == "P30"]
    frame.loc[rows[5:7], "rival_price"] = np.nan, 0
    prices = sepfit.read_sales(frame).X.query("sku == 'P30'")["rival_price"]
    assert prices[4:7].tolist() == [frame["rival_price"][rows[4]]] * 3


def test_cross_elasticities_separate_siblings_from_other_items(fit):
    table = estimate_cross_elasticities(*fit)
    families = fit[1].X.groupby("sku")["family"].first()
    is_competitor = table["changed_item"] == "rival_price"
    is_sibling = table["changed_item"].map(families) == table["affected_item"].map(families)
    expected = np.select([is_competitor, is_sibling], [COMPETITOR_ELASTICITY, SIBLING_ELASTICITY])
    mean_errors = (table["elasticity"] - expected).abs().groupby(expected).mean()
    np.testing.assert_array_less(mean_errors, [0.01, 0.12, 0.1])
    assert (
        np.mean((table["elasticity_lower"] <= expected) & (expected <= table["elasticity_upper"]))
        > 0.9
    )
    assert (table["changed_item"] != table["affected_item"]).all()


def test_cross_elasticities_agree_with_what_if(fit):
    model, sales = fit
    table = estimate_cross_elasticities(model, sales, by="brand").set_index(
        ["changed_item", "affected_item"]
    )
    rows = what_if(
        model,
        sales,
        plan=sales.blanket_plan(0.001, only=[("brand", "Arc")]),
        competitor_reaction=False,
    ).rows
    rows = rows[sales.next_period()["brand"] == "Arc"]
    ratio = (
        rows["baseline_price"]
        @ rows["expected_units"]
        / (rows["baseline_price"] @ rows["baseline_units"])
    )
    X = sales.next_period().query("brand == 'Arc'")
    own_elasticity = np.average(
        model.elasticity(X)["elasticity"], weights=X["price"] * model.predict(X)
    )
    assert np.log(ratio) / 0.001 == pytest.approx(
        own_elasticity + table["elasticity"]["Arc", "Arc"], abs=0.02
    )


def test_independent_items_have_no_cross_elasticities(independent_fit):
    table = estimate_cross_elasticities(*independent_fit)
    assert len(table) == 6 * 4 * 3
    assert not table[["elasticity", "elasticity_lower"]].any(axis=None)


def test_competitor_estimates_recover_truth(fit):
    [competitor] = fit[0].competitors_
    assert competitor.elasticity == pytest.approx(COMPETITOR_ELASTICITY, abs=0.15)
    assert competitor.reaction.share == pytest.approx(REACTION_SHARE, abs=0.1)
    assert competitor.reaction.speed == pytest.approx(REACTION_SPEED, abs=0.1)


def test_what_if_includes_reaction_settled_or_by_period(fit):
    model, sales = fit
    [competitor], plan = model.competitors_, pd.DataFrame({"sku": ["P84"], "price_change": [-0.04]})
    settled, held, gradual = (
        what_if(model, sales, plan=plan, **options)
        for options in ({}, {"competitor_reaction": False}, {"n_periods": 4})
    )
    full_effect = competitor.elasticity * competitor.reaction.share * np.log(0.96)
    progress = 1 - (1 - competitor.reaction.speed) ** np.arange(4)
    own_effect = compute_log_lifts(held, "P84")
    np.testing.assert_allclose(compute_log_lifts(settled, "P84"), own_effect + full_effect)
    np.testing.assert_allclose(
        compute_log_lifts(gradual, "P84"), own_effect + progress * full_effect
    )
    assert "after that reaction" in " ".join(settled.summary())
    assert "not counted" in " ".join(held.summary())


def test_planned_competitor_price_has_reported_elasticity(fit):
    scenario = what_if(*fit, plan=pd.DataFrame({"sku": ["P84"], "rival_price": ["-10%"]}))
    expected = fit[0].competitors_[0].elasticity * np.log(0.9)
    np.testing.assert_allclose(compute_log_lifts(scenario, "P84"), expected)
    assert (scenario.totals["change_upper"] < 0).all()


def test_plan_that_holds_competitor_price_has_no_reaction(fit):
    plan = pd.DataFrame({"sku": ["P84"], "price_change": [-0.04]})
    expected = what_if(*fit, plan=plan, competitor_reaction=False).rows
    pd.testing.assert_frame_equal(what_if(*fit, plan=plan.assign(rival_price="+0%")).rows, expected)


def test_unsupported_prices_stay_in_totals_but_not_in_summary(fit):
    plan = pd.DataFrame(
        {
            "sku": ["P84", "P81", "P78"],
            "price_change": [-0.04, 0.9, None],
            "rival_price": [None, None, 0.9],
        }
    )
    scenario, supported = (what_if(*fit, plan=rows) for rows in (plan, plan[:1]))
    assert scenario.totals["planned"][0] == pytest.approx(scenario.rows["expected_units"].sum())
    assert not scenario.rows.set_index("sku")["supported"][["P81", "P78"]].any()
    np.testing.assert_allclose(
        scenario.supported_totals["change"], supported.totals["change"], rtol=0.1
    )
    assert scenario.summary()[-1].startswith("For the rest of the plan alone, profit")


def test_recommended_prices_are_optimal_after_reaction(fit):
    model, sales = fit
    X = sales.next_period()
    shelf, cost = model.shelf_response(X), 0.2 * X["price"].to_numpy()
    with_reaction, without_reaction = (
        sepfit.review_prices(
            model, X, cost=cost, max_change=None, confidence=0.5, competitor_reaction=flag
        )
        for flag in (True, False)
    )
    price = with_reaction.prices["recommended_price"].to_numpy()

    def compute_loss(factor):
        return -(factor * price - cost) @ shelf.units(factor * price) / (cost @ shelf.units(price))

    bounds = np.column_stack([shelf.min_price, shelf.max_price]) / price[:, None]
    assert minimize(compute_loss, np.ones(len(X)), bounds=bounds).fun == pytest.approx(
        compute_loss(1), rel=1e-3
    )
    assert price.sum() > without_reaction.prices["recommended_price"].sum()
    plan = X[["sku"]].assign(price_change=price / X["price"] - 1)
    np.testing.assert_allclose(
        what_if(model, sales, plan=plan).rows["expected_units"],
        with_reaction.prices["expected_units"],
    )


@pytest.mark.parametrize("columns", [["price"], ["price", "rival_price"]])
def test_quarter_forecast_follows_life_cycle_and_season(retailer, fit, columns):
    future = retailer[1]
    scenario = what_if(*fit, plan=future[KEYS + columns])
    rows = future.merge(scenario.rows, on=KEYS)
    assert rows["expected_units"].sum() == pytest.approx(rows["mean"].sum(), rel=0.04)
    last_rows = rows[rows["week"] == rows["week"].max()]
    assert last_rows["expected_units"].sum() == pytest.approx(last_rows["mean"].sum(), rel=0.07)
    assert 0.9 < rows["units"].between(rows["units_lower"], rows["units_upper"]).mean() < 0.995


def test_first_period_of_forecast_is_prediction(fit):
    model, sales = fit
    scenario, X = what_if(model, sales, n_periods=3), sales.next_period()
    np.testing.assert_allclose(scenario.rows["expected_units"][: len(X)], model.predict(X))
    assert not scenario.totals["change"].any()
    assert scenario.totals.eval("planned_lower < planned < planned_upper").all()


def test_typing_error_in_recent_sales_barely_moves_late_forecast(retailer, fit):
    model, sales = fit
    frame = retailer[0].copy()
    frame.loc[frame.index[frame["sku"] == "P60"][-10], "units"] *= 1000
    clean, corrupt = (
        what_if(model, table, n_periods=30).rows.query("sku == 'P60'")["expected_units"].iloc[-1]
        for table in (sales, sepfit.read_sales(frame, recipe=sales.recipe))
    )
    assert corrupt == pytest.approx(clean, rel=0.5)


@pytest.mark.parametrize(
    ("length", "expected"), [(4, "4 promotions and 0"), (5, "0 promotions and 5")]
)
def test_long_planned_cut_is_lasting_change(retailer, fit, length, expected):
    plan = pd.DataFrame(
        {"week": retailer[1]["week"].unique()[:length], "sku": "P84", "price_change": -0.1}
    )
    assert expected in " ".join(what_if(*fit, plan=plan, n_periods=8).summary())


def test_launch_takes_volume_price_and_life_cycle_from_similar_items(fit):
    scenario = what_if(*fit, plan=plan_launch(600), n_periods=26)
    rows = scenario.rows.query("sku == 'new'")
    assert (
        480
        < rows["launch_price_lower"].iloc[0]
        < 590
        < 610
        < rows["launch_price_upper"].iloc[0]
        < 750
    )
    weeks = TRAINING_WEEK_COUNT + np.arange(26)
    expected = np.exp(3.9 - 0.025 * np.arange(26) + 0.2 * np.sin(2 * np.pi * weeks / 52.18))
    np.testing.assert_allclose(rows["expected_units"], expected, rtol=0.25)


def test_doubled_launch_price_collapses_units_and_gives_no_headline(fit):
    model, sales = fit
    usual, doubled = (
        what_if(model, sales, plan=plan_launch(price, cost=300)) for price in (600, 1200)
    )
    usual_units, doubled_units = (
        scenario.rows.query("sku == 'new'")["expected_units"].item()
        for scenario in (usual, doubled)
    )
    assert np.log2(doubled_units / usual_units) == pytest.approx(OWN_ELASTICITY, abs=0.7)
    assert (usual.totals["change"] > 0).all()
    assert not doubled.supported_totals["change"].any()
    assert not doubled.totals["supported"].any()
    assert "outside the supported range" in doubled.summary()[-1]
    assert 'No item has had "F99" in "family"' in " ".join(usual.summary())
    predictions = [
        model.predict(sales.next_period(plan_launch(price)))[-1] for price in (600, 1200)
    ]
    assert predictions[1] / predictions[0] == pytest.approx(doubled_units / usual_units, rel=0.2)


def test_launch_takes_sales_from_its_family(fit):
    scenario = what_if(*fit, plan=plan_launch(600, family="F28"))
    assert compute_log_lifts(scenario, "P84") < -0.05
    assert compute_log_lifts(scenario, "P81") > -0.02


def test_review_holds_launch_and_gives_its_price_range(fit):
    plan = plan_launch(600, cost=300)
    row = sepfit.review_next_period(*fit, plan=plan).prices.iloc[-1]
    assert row["launch_price_lower"] < row["recommended_price"] == 600 < row["launch_price_upper"]


def test_loaded_model_gives_same_forecasts(fit, tmp_path):
    model, sales = fit
    model.save(tmp_path / "model")
    plan = plan_launch(600, rival_price=610)
    expected, actual = (
        what_if(estimator, sales, plan=plan, n_periods=5)
        for estimator in (model, sepfit.load(tmp_path / "model"))
    )
    pd.testing.assert_frame_equal(expected.rows, actual.rows, check_exact=True)
    pd.testing.assert_frame_equal(expected.totals, actual.totals, check_exact=True)


def test_backtest_scores_horizon_without_its_sales(retailer):
    frame = retailer[0]
    is_test = frame["week"].rank(method="dense") > TRAINING_WEEK_COUNT - 8
    scores, doubled_scores = (
        sepfit.backtest(sepfit.read_sales(table), n_origins=1, horizon=8).iloc[0]
        for table in (frame, frame.assign(units=frame["units"] * (1 + is_test)))
    )
    assert abs(scores["total_error_share"]) < 0.05
    assert scores["covered_share"] > 0.9
    assert 1 + doubled_scores["total_error_share"] == pytest.approx(
        (1 + scores["total_error_share"]) / 2
    )
    with pytest.raises(InputError, match="must be from 1 to 56 for 4 origins"):
        sepfit.backtest(sepfit.read_sales(frame), horizon=57)


def test_cross_command_states_reaction_and_replaces_its_output(
    retailer, fit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    retailer[0].to_csv("sales.csv", index=False)
    fit[0].save("shop.sepfit", recipe=fit[1].recipe)
    for _ in range(2):
        result = run_command(
            "sepfit elasticity shop.sepfit sales.csv --cross --by brand --out x.csv"
        )
    assert "of a lasting change of your price" in result.stderr
    assert len(pd.read_csv("x.csv")) == 3 * 3 + 3
