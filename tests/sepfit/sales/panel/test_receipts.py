"""Aggregation of transactions into a panel: returns, zero filling and stockouts."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sepfit import InputError, read_sales


def build_receipts(*lines):
    frame = pd.DataFrame(lines, columns=["day", "sku", "quantity", "price"])
    timestamp = pd.Timestamp("2024-01-01 09:07") + pd.to_timedelta(frame.pop("day"), unit="D")
    return frame.assign(date=timestamp, invoice=frame.index)


def get_quantities_and_prices(sales, sku):
    return sales.frame.query(f"sku == '{sku}'")[["quantity", "price"]].to_numpy().tolist()


@pytest.fixture
def generated_receipts():
    """Generated receipts. The posted price changes weekly; quantities >= 10 get a 20% discount."""
    rng = np.random.default_rng(0)
    day, item = rng.integers(140, size=2500), rng.choice(40, 2500, p=rng.dirichlet(np.full(40, 9)))
    posted_price = rng.choice([4.0, 4.5, 5.0, 6.0], (20, 40))[day // 7, item]
    quantity = np.where(
        rng.random(2500) < 0.2, rng.integers(10, 50, 2500), rng.integers(1, 4, 2500)
    )
    frame = build_receipts(
        *zip(day, item, quantity, posted_price * np.where(quantity >= 10, 0.8, 1), strict=True)
    )
    return frame.assign(customer=rng.integers(300, size=2500)), posted_price


def test_transactions_are_aggregated_weekly_at_posted_price(generated_receipts):
    frame, posted_price = generated_receipts
    sales = read_sales(frame)
    week = frame["date"].dt.to_period("W").dt.start_time
    expected = (
        frame.assign(date=week, posted=posted_price)
        .groupby(["date", "sku"])
        .agg(total=("quantity", "sum"), smallest=("quantity", "min"), posted=("posted", "first"))
    )
    joined = sales.frame.join(expected, on=["date", "sku"])
    assert sales.recipe["layout"]["period"] == "week"
    assert joined["quantity"].eq(joined["total"].fillna(0)).all()
    assert joined["price"].eq(joined["posted"])[joined["smallest"] < 10].all()
    assert set(joined["price"]) == {4, 4.5, 5, 6}
    assert "customer" not in sales.frame


def test_note_counts_reconcile_with_rows_read(generated_receipts):
    frame, _ = generated_receipts
    returns = frame.sample(60, random_state=0).assign(
        quantity=lambda lines: -np.minimum(lines.quantity, 5)
    )
    sales = read_sales(pd.concat([frame, returns, frame.head(9).assign(price=0)]))
    count_by_kind = pd.DataFrame(sales.notes).groupby("kind")["count"].sum()
    assert (
        sales.rows_read
        == 2569
        == len(sales)
        - count_by_kind["rows added"]
        + count_by_kind["rows merged"]
        + count_by_kind["rows set aside"]
    )
    assert sales.y.sum() == frame["quantity"].sum() + returns["quantity"].sum()


def test_explicit_period_drops_incomplete_last_period(generated_receipts):
    frame, _ = generated_receipts
    assert read_sales(frame, period="day").X["date"].nunique() == 140
    assert read_sales(frame, period="month").X["date"].dt.month.unique().tolist() == [1, 2, 3, 4]


def test_returns_are_netted_against_original_sales():
    sales = read_sales(
        build_receipts(
            (0, "a", 3, 2.0), (0, "a", 900, 2.0), (1, "a", 4, 2.0),
            (2, "a", -900, 2.0), (2, "a", 5, 2.0),
            (0, "b", 6, 1.0), (1, "b", 2, 1.0), (2, "b", -3, 1.0),
        )
    )  # fmt: skip
    assert get_quantities_and_prices(sales, "a") == [[3, 2], [4, 2], [5, 2]]
    assert get_quantities_and_prices(sales, "b") == [[5, 1], [0, 1], [0, 1]]


def test_gaps_within_item_lifetime_are_zero_filled_at_last_price():
    daily_lines = [(day, "steady", 1, 9.0) for day in range(25)]
    sales = read_sales(
        build_receipts(*daily_lines, (2, "a", 1, 2.0), (3, "a", 1, 3.0), (5, "a", 2, 4.0))
    )
    assert get_quantities_and_prices(sales, "a") == [[1, 2], [1, 3], [0, 3], [2, 4]]


def test_minority_price_is_not_treated_as_price_change():
    regular_lines = [(day, "a", 6, 3.0) for day in range(10) for _ in range(2) if day != 7]
    surcharged_lines = [(day, "a", 1, 6.0) for day in (1, 4, 7)]
    assert set(read_sales(build_receipts(*regular_lines, *surcharged_lines)).frame["price"]) == {3}


def test_multiple_products_without_item_column_raise_input_error(generated_receipts):
    frame, _ = generated_receipts
    with pytest.raises(InputError, match="several products"):
        read_sales(frame.assign(price=1.0 + frame["sku"]).drop(columns="sku"))


def test_omitted_zero_rows_are_restored(shop):
    low_volume = shop.assign(display=0, units=np.random.default_rng(0).poisson(1.5, len(shop)))
    low_volume.loc[:7, "units"], low_volume["price"] = 1, low_volume["sku"].str.len()
    assert_frame_equal(read_sales(low_volume[low_volume["units"] > 0]).X, read_sales(low_volume).X)

    with_missing_price = low_volume.assign(price=low_volume["price"].mask(low_volume.index == 50))
    assert (
        len(
            read_sales(
                with_missing_price[
                    (with_missing_price["units"] > 0) | with_missing_price["price"].isna()
                ]
            )
        )
        == len(shop) - 1
    )


def test_gaps_in_high_volume_items_are_not_zero_filled(shop):
    assert len(read_sales(shop.sample(frac=0.8, random_state=0))) == 256


@pytest.mark.parametrize(
    ("column", "stockout_value", "in_stock_value"),
    [("In stock", "no", "yes"), ("on_hand", 0, 500), ("stockout", 1, 0)],
)
def test_stockout_rows_are_dropped(shop, column, stockout_value, in_stock_value):
    stockout_mask = shop.index % 10 == 3
    sales = read_sales(
        shop.assign(
            **{column: np.where(stockout_mask, stockout_value, in_stock_value)},
            units=shop["units"] * ~stockout_mask,
        )
    )
    assert sales.y.tolist() == shop["units"][~stockout_mask].tolist()
    assert column not in sales.X


def test_short_gaps_are_zero_filled_but_long_closures_are_not():
    days = [0, 1, 3, 4, 5, 6, 7, 8, 100, 101, 102, 104]
    sales = read_sales(build_receipts(*[(day, "a", 1, 2.0) for day in days]))
    assert sales.y.tolist() == [1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1]
