"""`review_prices`, `recommend_prices` and `review_next_period`."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import sepfit
from sepfit import InputError, recommend_prices, review_next_period, review_prices


@pytest.fixture(scope="module")
def single_item_model():
    """A model of one item with an elasticity of -2, fitted without item or time columns."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 3, 600)})
    return sepfit.SeparableDemandRegressor().fit(X, rng.poisson(90 * X["price"] ** -2))


def test_gain_is_near_true_optimum_and_within_interval(market_factory):
    market = market_factory(cross_elasticity=0.75)
    model, sales = market.fit_model()
    X = sales.next_period()
    review = review_next_period(model, sales, max_change=0.2)
    current_price, recommended_price = X["price"], review.prices["recommended_price"]
    optimum = minimize(
        lambda price: -market.compute_profit(X, price),
        current_price,
        bounds=np.outer(current_price, [0.8, 1.2]),
    )
    gain = market.compute_profit(X, recommended_price) - market.compute_profit(X, current_price)
    assert gain > 0.9 * (-optimum.fun - market.compute_profit(X, current_price))
    assert review.totals.gain_lower < gain < review.totals.gain_upper < 1.3 * gain


def test_cannibalization_reverses_recommended_price_decrease(independent_fit, substitutes_fit):
    independent_change, substitutes_change = (
        recommend_prices(model, X := sales.next_period(), cost=0.4 * X["price"])["change_share"]
        for model, sales in (independent_fit, substitutes_fit)
    )
    assert independent_change.max() < 0 < substitutes_change.min()


def test_row_gains_sum_to_profit_change(substitutes_fit):
    model, sales = substitutes_fit
    X = sales.next_period().sample(frac=1, random_state=0)
    cost = (X["price"] * np.linspace(0.1, 0.8, len(X))).sort_index()
    review = review_prices(model, X, cost=cost)
    table = review.prices
    assert table.index.equals(X.index)
    profit_change = table["expected_profit"].sum() - (X["price"] - cost[X.index]) @ model.predict(X)
    assert table["gain"].sum() == pytest.approx(profit_change) == pytest.approx(review.totals.gain)
    assert review.totals.capped_share == (table["reason"] == "largest change").mean() > 0


def test_recommended_prices_match_joint_optimizer(substitutes_fit):
    model, sales = substitutes_fit
    X = sales.next_period()[:4]
    shelf, cost = model.shelf_response(X), X["price"].to_numpy() * [0.15, 0.2, 0.25, 0.3]

    def compute_loss(price):
        return -(price - cost) @ shelf.units(price)

    recommendations = recommend_prices(model, X, cost=cost, max_change=None, confidence=0.5)
    bounds = np.column_stack([shelf.min_price, shelf.max_price])
    min_loss = minimize(compute_loss, shelf.price, bounds=bounds).fun
    assert compute_loss(recommendations["recommended_price"].to_numpy()) <= min_loss + 1e-5 * abs(
        min_loss
    )


def test_missing_cost_gives_break_even_margins_and_unchanged_prices(substitutes_fit):
    model, sales = substitutes_fit
    X = sales.next_period()
    review, shelf = review_prices(model, X), model.shelf_response(X)
    table = review.prices
    assert table["recommended_price"].equals(X["price"].rename("recommended_price"))
    assert np.isnan(review.totals.gain)
    for direction in ("cut", "rise"):
        price = X["price"].mask(X.index == 0, table[f"{direction}_price"]).to_numpy()
        cost = (1 - table[f"{direction}_break_even_share"][0]) * shelf.price
        gain = (price - cost) @ shelf.units(price) - (shelf.price - cost) @ model.predict(X)
        assert abs(gain) < 0.003 * shelf.price[0] * model.predict(X)[0]


def test_revenue_objective_ignores_cost_when_optimizing(single_item_model):
    table = recommend_prices(
        single_item_model, pd.DataFrame({"price": [2.0]}), cost=1.5, objective="revenue"
    )
    assert table["recommended_price"].item() == pytest.approx(1.8)
    assert table["expected_profit"].item() == pytest.approx(0.3 * table["expected_units"].item())


def test_uncounted_substitution_widens_total_interval(single_item_model, substitutes_fit):
    model, sales = substitutes_fit
    single_review = review_prices(single_item_model, pd.DataFrame({"price": [1.3, 2.8]}), cost=1)
    partial_review = review_prices(model, sales.next_period().query("sku == 'ale'"), cost=0.6)
    for review in (single_review, partial_review):
        assert (review.prices["gain_lower"] > 0).all()
        assert (review.prices["gain_basis"] == "item alone").all()
        assert review.totals.gain == pytest.approx(review.prices["gain"].sum())
    assert partial_review.totals.gain_lower < 0 < single_review.totals.gain_lower


def test_unchanged_prices_report_reason(single_item_model, independent_fit):
    X = pd.DataFrame({"price": [2.0, 5.0, 1.3]})
    best_price = single_item_model.price_response(X[:1]).best_price(1).item()
    table = recommend_prices(
        single_item_model, X.replace(2.0, 1.002 * best_price), cost=[1, 1, np.nan]
    )
    assert table["reason"].tolist() == [
        "held: gain within its uncertainty",
        "held: price outside the supported range",
        "held: no cost",
    ]
    assert table["rise_break_even_share"].notna().tolist() == [False, False, True]
    infeasible_table = recommend_prices(
        single_item_model, pd.DataFrame({"price": [1.4]}), cost=1, endings=[0.99]
    )
    assert infeasible_table["reason"].item() == "held: no price ending within the limits"
    model, sales = independent_fit
    unseen_item_table = recommend_prices(
        model, sales.next_period().replace("ale", "mead"), cost=1.9
    )
    assert (unseen_item_table["reason"][::4] == "held: item not seen in training").all()


def test_price_is_unchanged_when_elasticity_is_unidentified():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 3, 300)})
    model = sepfit.SeparableDemandRegressor().fit(X, rng.poisson(20, 300))
    table = recommend_prices(model, X, cost=0.5)
    assert (table["change_share"] == 0).all()
    assert table["reason"].mode().item() == "held: elasticity not identified"


def test_review_starts_from_regular_price_after_promotion(market_factory):
    frame = market_factory().generate_frame().assign(base_price=lambda rows: rows["cost"] / 0.7)
    frame["price"] = frame[["price", "base_price"]].min(axis=1)
    last_week_mask = frame["week"] == 80
    frame.loc[last_week_mask, ["price", "display"]] = frame.assign(
        price=0.7 * frame["price"], display=1
    )
    model, sales = market_factory().fit_model(frame)
    table = review_next_period(model, sales).prices
    np.testing.assert_allclose(table["price"], frame["base_price"][last_week_mask])
    assert "discount_share" not in table


def test_planned_promotion_is_optimized_with_and_without_display(independent_fit):
    model, sales = independent_fit
    plan = pd.DataFrame({"sku": ["ale"], "display": [1], "cost": [0.9]})
    table = review_next_period(model, sales, plan=plan).prices
    promoted_rows, other_rows = table[table["sku"] == "ale"], table[table["sku"] != "ale"]
    np.testing.assert_allclose(promoted_rows["recommended_price"], 0.9 * 2.5 / 1.5, rtol=0.12)
    assert (promoted_rows["discount_share"] > 0.1).all()
    assert promoted_rows["price_with_support"].equals(promoted_rows["recommended_price"])
    profit_ratio = promoted_rows["profit_with_support"] / promoted_rows["profit_without_support"]
    assert profit_ratio.median() == pytest.approx(np.exp(0.3), rel=0.1)
    assert other_rows[["discount_share", "price_without_support"]].isna().all(axis=None)


def test_post_promotion_dip_reduces_discount_and_gain(market_factory):
    plan = pd.DataFrame({"sku": ["ale"], "price_change": ["-5%"], "cost": [0.9]})
    without_dip, with_dip = (
        review_next_period(*market_factory(dip=dip).fit_model(), plan=plan).prices.query(
            "sku == 'ale'"
        )
        for dip in (0, 0.2)
    )
    assert with_dip["discount_share"].mean() < without_dip["discount_share"].mean() - 0.05
    assert with_dip["gain"].sum() < 0.5 * without_dip["gain"].sum()


def test_margin_implied_cost_is_independent_of_current_price(independent_fit):
    model, sales = independent_fit
    X = sales.next_period()
    first_review = recommend_prices(model, X, margin=0.3, max_change=None)
    second_review = recommend_prices(
        model, X.assign(price=first_review["recommended_price"]), margin=0.3, max_change=None
    )
    assert (first_review["change_share"] > 0.05).all()
    assert (second_review["change_share"] == 0).all()


def test_repeated_recommendations_converge_and_preserve_elasticity(market_factory, independent_fit):
    market, (model, sales), rng = market_factory(), independent_fit, np.random.default_rng(0)
    frame, recipe, history = market.generate_frame(), sales.recipe, []
    for week in range(81, 107):
        table = review_next_period(model, sales, max_change=0.05).prices
        history.append(table["recommended_price"])
        rows = frame.tail(24).sort_values(["store", "sku"], ignore_index=True)
        rows = rows.assign(week=week, price=history[-1])
        expected = market.compute_demand(rows, rows["price"])
        frame = pd.concat([frame, rows.assign(units=rng.poisson(expected))], ignore_index=True)
        sales = sepfit.read_sales(frame, recipe=recipe)
        if week == 93:
            model, _ = market.fit_model(frame)

    np.testing.assert_array_equal(history[-1], history[-8])
    assert (history[-1] / rows["cost"]).mean() == pytest.approx(2.5 / 1.5, rel=0.05)
    assert table["expected_units"].sum() == pytest.approx(expected.sum(), rel=0.05)
    reversal_scenario = sepfit.what_if(model, sales, plan=sales.blanket_plan(-0.1))
    assert reversal_scenario.elasticity == pytest.approx(-2.5, abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"floor": 3, "ceiling": 2}, r"floor \(3\) is above the ceiling \(2\)"),
        ({"max_change": 10}, "such as 0.2 for 20%"),
        ({"margin": 30}, "such as 0.2 for 20%"),
        ({"cost": None, "min_margin": 0.2}, "needs a cost"),
        ({"cost": [1, 2, 3]}, "each of the 2 rows"),
        ({"cost": -1}, "must not be negative"),
        ({"cost": "kost"}, 'no column "kost"'),
        ({"price_by": "zone"}, 'no column "zone" for --price-by'),
        ({"endings": [-1]}, "like 0.99"),
        ({"confidence": 0.2}, "from 0.5"),
        ({"objective": "units"}, '"profit" or "revenue"'),
    ],
)
def test_invalid_options_raise_input_error(single_item_model, options, message):
    with pytest.raises(InputError, match=message):
        recommend_prices(
            single_item_model, pd.DataFrame({"price": [1.5, 2]}), **{"cost": 1} | options
        )


def test_conflicting_constraints_leave_only_affected_row_unchanged(single_item_model):
    review = review_prices(
        single_item_model, pd.DataFrame({"price": [1.5, 2.8]}), cost=1.2, min_margin=0.5
    )
    message = "the least margin needs at least 2.4 and the largest change at most 1.65"
    assert review.prices["reason"][0].endswith(message)
    assert review.prices["change_share"].ne(0).tolist() == [False, True]
    assert message in " ".join(review.assumptions)
