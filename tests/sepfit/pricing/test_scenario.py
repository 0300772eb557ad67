"""`what_if`: forecasts and totals for planned prices."""

import numpy as np
import pandas as pd
import pytest

from sepfit import InputError, what_if


def compute_lifts(rows, by="sku"):
    return (rows["expected_units"] / rows["baseline_units"]).groupby(rows[by]).mean()


def test_what_if_without_plan_matches_predict(substitutes_fit):
    model, sales = substitutes_fit
    np.testing.assert_allclose(
        what_if(model, sales).rows["expected_units"], model.predict(sales.next_period())
    )


def test_single_item_discount_cannibalizes_substitutes(substitutes_fit):
    model, sales = substitutes_fit
    scenario = what_if(model, sales, plan=sales.blanket_plan(-0.1, only=[("sku", "ale")]))
    np.testing.assert_allclose(
        compute_lifts(scenario.rows), 0.9 ** np.array([-2.5, *[1.25 / 3] * 3]), 0.02
    )
    rows, totals = scenario.rows, scenario.totals.set_index("measure")
    for measure in ("units", "revenue", "profit"):
        assert totals["planned"][measure] == pytest.approx(rows[f"expected_{measure}"].sum())


def test_uniform_discount_recovers_category_elasticity(substitutes_fit):
    model, sales = substitutes_fit
    scenario = what_if(model, sales, plan=sales.blanket_plan(-0.1))
    assert scenario.elasticity == pytest.approx(-1.25, abs=0.12)
    unit_totals = scenario.totals.iloc[0]
    assert (
        unit_totals["change_lower"]
        < (0.9**-1.25 - 1) * unit_totals["baseline"]
        < unit_totals["change_upper"]
    )


def test_planned_display_has_lift_but_no_interval(independent_fit):
    scenario = what_if(*independent_fit, plan=pd.DataFrame({"sku": ["ale"], "display": [1]}))
    assert compute_lifts(scenario.rows)["ale"] == pytest.approx(np.exp(0.3), rel=0.1)
    assert scenario.totals["change_lower"].isna().all()
    assert "no interval" in " ".join(scenario.summary())


def test_plan_selects_items_by_attribute(independent_fit):
    rows = what_if(
        *independent_fit, plan=pd.DataFrame({"Zone": ["north"], "price change": ["+5%"]})
    ).rows
    np.testing.assert_allclose(
        rows["price"] / rows["baseline_price"], np.where(rows["store"] < "s3", 1.05, 1)
    )


def test_permanent_discount_persists_and_temporary_discount_causes_dip(substitutes_fit):
    model, sales = substitutes_fit
    plan = sales.blanket_plan(-0.2, only=[("sku", "ale")])
    permanent_lifts, temporary_lifts = (
        compute_lifts(
            what_if(model, sales, plan=variant, n_periods=3).rows.query("sku == 'ale'"), by="week"
        )
        for variant in (plan, plan.assign(week=81))
    )
    np.testing.assert_allclose(permanent_lifts, 0.8**-2.5, rtol=0.04)
    np.testing.assert_allclose(temporary_lifts, 0.8 ** np.array([-2.5, 0.5, 0]), rtol=0.04)


def test_plan_can_specify_multiple_periods(independent_fit):
    model, sales = independent_fit
    plan = pd.DataFrame({"week": [83, 81], "sku": "ale", "price": [1.8, 2.2]})
    rows = what_if(model, sales, plan=plan).rows.query("sku == 'ale'")
    assert rows.groupby("week")["price"].unique().to_dict() == {81: [2.2], 83: [1.8]}
    with pytest.raises(InputError, match="names 2 periods"):
        sales.next_period(plan)


def test_totals_of_items_without_substitutes_are_their_own_changes(market_factory):
    model, sales = market_factory().fit_model(
        market_factory().generate_frame().query("sku == 'ale'")
    )
    scenario = what_if(model, sales, plan=sales.blanket_plan(0.05))
    assert scenario.totals.notna().all(axis=None)
    assert scenario.elasticity == pytest.approx(-2.5, abs=0.2)
    assert "cannot be estimated" in " ".join(scenario.summary())


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ([("sku", "alee")], 'has "alee" in "sku". Choose .* from "ale", "bock"'),
        ([("display", 1)], 'has "1" in "display"'),
        ([("store", "s0"), ("zone", "south")], 'in all of "store" and "zone"'),
    ],
)
def test_blanket_plan_without_matching_items_raises_input_error(independent_fit, only, message):
    with pytest.raises(InputError, match=message):
        independent_fit[1].blanket_plan(0.05, only=only)


@pytest.mark.parametrize("diverted_lift", [0, 0.05])
def test_display_takes_sales_from_substitutes_only_if_it_did_before(market_factory, diverted_lift):
    market, rng = market_factory(cross_elasticity=1.25), np.random.default_rng(1)
    frame = market.generate_frame()
    other_displays = frame.groupby(["week", "store"])["display"].transform("sum") - frame["display"]
    mean = market.compute_demand(frame, frame["price"]) * np.exp(-diverted_lift * other_displays)
    model, sales = market.fit_model(frame.assign(units=rng.poisson(mean)))
    rows = what_if(model, sales, plan=pd.DataFrame({"sku": ["ale"], "display": [1]})).rows
    assert compute_lifts(rows)["cider"] == pytest.approx(np.exp(-diverted_lift), abs=0.015)


def test_unidentified_substitution_widens_total_interval(market_factory):
    market, rng = market_factory(), np.random.default_rng(1)
    frame = market.generate_frame().assign(display=0)
    model, sales = market.fit_model(
        frame.drop(columns="week").assign(
            units=rng.poisson(market.compute_demand(frame, frame["price"]))
        )
    )
    assert model.substitution_.failure_reason
    total = what_if(model, sales, plan=sales.blanket_plan(-0.05)).totals.iloc[0]
    assert total["change_lower"] < 0.3 * total["change"] < total["change"] < total["change_upper"]
