"""`SalesTable`: history features, the train/test split, recipes and future periods."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from sepfit import InputError, read_sales


@settings(max_examples=8)
@given(period=st.integers(0, 159))
def test_features_do_not_depend_on_current_or_future_units(phones, phone_sales, period):
    frame = phones.frame
    day = frame["date"].unique()[period]
    changed = frame.assign(units=frame["units"] + 50 * (frame["date"] == day))
    X = read_sales(changed, recipe=phone_sales.recipe).X
    assert_frame_equal(X[X["date"] <= day], phone_sales.X[X["date"] <= day], check_exact=True)
    assert X.equals(phone_sales.X) == (period == 159)


def test_features_do_not_depend_on_current_price(phones, phone_sales):
    frame = phones.frame
    day = frame["date"].unique()[80]
    X = read_sales(
        frame.assign(price=frame["price"].mask(frame["date"] == day, 1)), recipe=phone_sales.recipe
    ).X
    history_mask = X["date"] <= day
    assert_frame_equal(
        X[history_mask].drop(columns="price"), phone_sales.X[history_mask].drop(columns="price")
    )


def test_history_features_are_geometric_moving_averages():
    X = read_sales(pd.DataFrame({"week": [1, 2, 3], "price": [2, 8, 5], "units": [1, 17, 0]})).X
    decay = 0.5 ** (1 / 10)
    assert X["history_units_last"].tolist() == pytest.approx([np.nan, 1, 17], nan_ok=True)
    assert X["history_price_usual"][2] == pytest.approx((2**decay * 8) ** (1 / (1 + decay)))
    assert X["history_units_usual"][2] == pytest.approx((2**decay * 18) ** (1 / (1 + decay)) - 1)


def test_split_is_chronological_at_period_boundary(phone_sales):
    train, test = phone_sales.split(0.8)
    assert (train.X["date"].nunique(), test.X["date"].nunique()) == (128, 32)
    assert train.X["date"].max() < test.X["date"].min()
    assert_frame_equal(pd.concat([train.X, test.X]), phone_sales.X)
    assert test.y.index.equals(test.cost.index)
    assert_frame_equal(test.next_period(), phone_sales.next_period())
    assert train.next_period()["date"].eq(test.X["date"].min()).all()


def test_recipe_round_trips_through_json_and_disables_inference(shop):
    original = read_sales(shop)
    modified_frame = shop.assign(display=0, unit_price=9).rename(columns=str.upper)
    reloaded = read_sales(modified_frame, recipe=json.loads(json.dumps(original.recipe)))
    assert_frame_equal(reloaded.X, original.X.assign(display=0.0))
    assert not [note for note in reloaded.notes if note.kind == "guess"]
    with pytest.raises(InputError, match='lacks "display"'):
        read_sales(shop.drop(columns="display"), recipe=original.recipe)


def test_next_period_features_match_observed_features(phones, phone_sales):
    frame = phones.frame
    launch_date = frame.groupby("sku")["date"].min().max()
    plan = frame[frame["date"] == launch_date]
    next_rows = read_sales(
        frame[frame["date"] < launch_date], recipe=phone_sales.recipe
    ).next_period(plan)
    assert_frame_equal(
        next_rows[next_rows["sku"].isin(plan["sku"])].reset_index(drop=True),
        phone_sales.X[frame["date"] == launch_date].reset_index(drop=True),
    )


def test_next_period_ends_promotions_and_increments_counters(phone_sales):
    last_rows = phone_sales.frame[
        phone_sales.X["date"] == phone_sales.X["date"].max()
    ].reset_index()
    next_rows, is_promoted = phone_sales.next_period(), last_rows["promotion"] == 1
    assert next_rows["sku"].equals(last_rows["sku"])
    assert next_rows["age_days"].equals(last_rows["age_days"] + 2)
    assert next_rows["competitor_price"].equals(last_rows["competitor_price"])
    assert not next_rows["promotion"].any()
    assert next_rows["price"][~is_promoted].equals(last_rows["price"][~is_promoted])
    assert next_rows["price"][is_promoted].sum() > last_rows["price"][is_promoted].sum()


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [("MS", "2025-09-01"), ("ME", "2025-09-30"), ("B", "2024-01-29"), ("h", "2024-01-01 20:00")],
)
def test_next_period_follows_calendar_frequency(frequency, expected):
    dates = pd.date_range("2024-01-01", periods=20, freq=frequency)
    sales = read_sales(pd.DataFrame({"date": dates, "price": 2, "units": 30}))
    assert sales.next_period()["date"].tolist() == [pd.Timestamp(expected)]


def test_plan_accepts_partial_keys_and_blank_cells(shop, tmp_path):
    (plan := tmp_path / "plan.csv").write_text("SKU;Price;Display\nale;1,99;\nstout;;yes\n")
    sales = read_sales(shop)
    baseline, planned = sales.next_period(), sales.next_period(plan)
    assert planned["price"].equals(baseline["price"].mask(baseline["sku"] == "ale", 1.99))
    assert planned["display"].tolist() == (baseline["sku"] == "stout").tolist()


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"sku": ["alee"], "price": [2]}, '"alee" in row 1 of the plan is not in the sales'),
        ({"sku": ["ale"], "prise": [2]}, 'plan has "prise"'),
        ({"sku": ["ale", "ale"], "price": [2, 3]}, 'more than one row for "ale"'),
        ({"sku": ["ale"], "price": [0]}, "not above zero"),
        ({"price_change": [5]}, "Write 5% or 0.05"),
        ({"price": [2], "price_change": ["5%"]}, "a price and a change"),
        ({"sku": ["ale"], "date": ["2024-01-01"]}, "later than the last"),
    ],
)
def test_invalid_plan_raises_input_error(shop, plan, message):
    with pytest.raises(InputError, match=message):
        read_sales(shop).next_period(pd.DataFrame(plan))


def test_unflagged_deep_discount_ends_in_next_period(shop):
    frame = shop.drop(columns="display")
    regular_price = frame.groupby("sku")["price"].transform("max")
    frame["price"] = frame["price"].mask(frame["date"] == frame["date"].max(), 0.7 * regular_price)
    assert (read_sales(frame).next_period()["price"].to_numpy() > 0.85 * regular_price[-8:]).all()


def test_cross_price_column_reverts_to_regular_price(shop):
    shop = shop.assign(base_price=shop.groupby("sku")["price"].transform("max"))
    shop.loc[shop.index[-8:], "price"] *= 0.5
    ale_price = shop.query("sku == 'ale'").set_index(["date", "store"])["price"].rename("ale_price")
    next_rows = read_sales(shop.join(ale_price, on=["date", "store"])).next_period()
    assert next_rows["ale_price"].dropna().tolist() == pytest.approx([2.49] * 6)


def test_counters_increment_over_multiple_periods(phone_sales):
    first, _, third = (period.X for period in phone_sales.coming_periods(n_periods=3))
    assert third["age_days"].equals(first["age_days"] + 4)
    assert third["date"].equals(first["date"] + pd.Timedelta(days=4))
