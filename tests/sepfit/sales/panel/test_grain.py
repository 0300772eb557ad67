"""Totals, restatements, stray rows, staggered dates, currencies and omitted periods."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sepfit import InputError, read_sales


def sum_stores(shop, stores, label):
    rows = shop[shop["store"].isin(stores)]
    return (
        rows.groupby(["date", "sku"], as_index=False)
        .agg({"display": "max", "price": "mean", "units": "sum"})
        .assign(store=label)
    )


def test_stores_that_sum_other_stores_are_dropped(shop):
    more_stores = shop.assign(store=shop["store"] + " 2", units=shop["units"][::-1].to_numpy())
    shop = pd.concat([shop, more_stores], ignore_index=True)
    totals = [
        sum_stores(shop, ["north", "north 2"], "Highlands"),
        sum_stores(shop, shop["store"], "Chain"),
    ]
    sales = read_sales(pd.concat([shop, *totals]))
    assert_frame_equal(sales.X, read_sales(shop).X)
    assert_frame_equal(read_sales(pd.concat([shop, *totals]), recipe=sales.recipe).X, sales.X)


def test_total_that_includes_unlisted_stores_is_dropped(shop):
    total = sum_stores(shop, shop["store"], "Total US").assign(units=lambda rows: 3 * rows["units"])
    assert_frame_equal(read_sales(pd.concat([shop, total])).X, read_sales(shop).X)


@pytest.mark.parametrize("order", ["appended", "sorted"])
def test_restated_periods_replace_earlier_rows(shop, order):
    is_restated = shop["date"] >= "2024-08-01"
    frame = pd.concat([shop.assign(units=shop["units"] - is_restated), shop[is_restated]])
    if order == "sorted":
        frame = frame.sort_values(["sku", "store", "date"], kind="stable")
    assert_frame_equal(read_sales(frame).X, read_sales(shop).X)


def test_stacked_stores_without_a_store_column_raise_input_error(shop):
    with pytest.raises(InputError, match=r"Many rows repeat.*different stores"):
        read_sales(shop.sort_values("store", kind="stable").drop(columns="store"))


def test_stray_row_after_a_gap_is_dropped_and_named(shop):
    shop = pd.concat([shop, shop.assign(store=shop["store"] + " 2")], ignore_index=True)
    stray_row = shop.tail(1).assign(date=shop["date"].max() + pd.Timedelta(weeks=3))
    sales = read_sales(pd.concat([shop, stray_row]))
    assert_frame_equal(sales.next_period(), read_sales(shop).next_period())
    assert any("row 641" in note.reason for note in sales.notes)


def test_rounded_ids_raise_input_error_unless_names_identify_the_items(shop):
    with pytest.raises(InputError, match='rounded the IDs in column "sku"'):
        read_sales(shop.assign(sku="4.00638E+12"))
    sales = read_sales(shop.assign(sku="4.00638E+12", product=shop["sku"]))
    assert sales.roles["item"] == ["store", "product"]


def test_regions_that_report_on_different_days_share_monthly_periods():
    rng = np.random.default_rng(0)
    months = pd.date_range("2023", periods=18, freq="MS")
    frame = pd.MultiIndex.from_product(
        [months, range(12), ["a", "b"]], names=["date", "city", "sku"]
    ).to_frame(index=False)
    frame = frame.assign(
        price=rng.uniform(9, 11, len(frame)).round(2), units=rng.poisson(90, len(frame))
    )
    sales = read_sales(frame.assign(date=frame["date"] + pd.to_timedelta(2 * frame["city"], "D")))
    assert sorted(sales.roles["item"]) == ["city", "sku"]
    assert_frame_equal(
        sales.frame.sort_values(["date", "city", "sku"], ignore_index=True),
        frame,
        check_dtype=False,
    )


@pytest.mark.parametrize("amount_header", ["price", "amount"])
def test_rows_without_units_count_one_unit_each(shop, amount_header):
    lines = shop.loc[shop.index.repeat(shop["units"]), ["date", "store", "sku", "price"]]
    assert (
        read_sales(lines.rename(columns={"price": amount_header})).y.tolist()
        == shop["units"].tolist()
    )


def test_payment_by_credit_is_not_a_return(shop):
    lines = shop.assign(invoice=shop.index, type=np.resize(["Cash", "Credit", "Debit"], len(shop)))
    assert read_sales(lines).y.sum() == shop["units"].sum()


@pytest.mark.parametrize(
    ("factor", "has_currency_column"), [(7.5345, False), (0.7028, True), (1000, False)]
)
def test_redenomination_is_undone_and_named(shop, factor, has_currency_column):
    shop = shop.assign(cost=shop["sku"].str.len() / 3)
    is_earlier = shop["date"] < "2024-06-01"
    frame = shop.assign(
        **{name: shop[name] * np.where(is_earlier, factor, 1) for name in ("price", "cost")}
    )
    if has_currency_column:
        frame["currency"] = np.where(is_earlier, "LVL", "EUR")
    sales = read_sales(frame)
    for table in sales, read_sales(frame, recipe=sales.recipe):
        np.testing.assert_allclose(
            table.frame[["price", "cost"]], shop[["price", "cost"]], rtol=0.02
        )
    assert any("currency changed after 2024-05-27" in note.reason for note in sales.notes)


def test_price_rise_that_lowers_the_units_is_kept(shop):
    factor = np.where(shop["date"] < "2024-06-01", 1, 2.5)
    frame = shop.assign(price=shop["price"] * factor, units=(shop["units"] / factor).round())
    assert read_sales(frame).X["price"].equals(frame["price"])


def generate_slow_sellers(store_count):
    """Generate 60 weeks of 300 products with rare sales and chain-wide one-week discounts."""
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product(
        [range(60), range(300), range(store_count)], names=["week", "sku", "store"]
    ).to_frame(index=False)
    frame["price"] = np.repeat(
        10 - (rng.random(18_000) < 0.2) * rng.uniform(1.5, 2.5, 18_000).round(2), store_count
    )
    return frame.assign(units=rng.poisson(0.8 * (frame["price"] / 10) ** -2.5))


def test_omitted_zeros_keep_the_lift_of_a_discount():
    def compute_lift(rows):
        mean_units = rows.groupby(rows["price"] < 10)["units"].mean()
        return mean_units[True] / mean_units[False]

    frame = generate_slow_sellers(1)
    filled = read_sales(frame[frame["units"] > 0]).frame
    assert compute_lift(filled) == pytest.approx(compute_lift(frame), rel=0.07)


def test_omitted_zeros_take_the_price_of_other_stores():
    frame = generate_slow_sellers(5)
    filled = read_sales(frame[frame["units"] > 0]).frame.merge(frame, on=["week", "sku", "store"])
    assert (filled["price_x"] == filled["price_y"])[filled["units_x"] == 0].mean() > 0.99


def test_receipt_numbers_that_restart_each_day_are_no_item_key(shop):
    lines = shop.loc[shop.index.repeat(2)].assign(receipt_no=[1, 2] * len(shop))
    assert read_sales(lines).y.tolist() == (2 * shop["units"]).tolist()


def test_ledger_with_negative_sales_is_reversed(shop):
    assert_frame_equal(read_sales(shop.assign(units=-shop["units"])).X, read_sales(shop).X)


def test_rolling_exports_count_each_period_once(shop):
    weeks = shop["date"].unique()
    exports = [
        shop[shop["date"].isin(weeks[end - 4 : end])]
        .assign(units=lambda rows, end=end: rows["units"] - (end < 40))
        .sort_values("sku")
        for end in range(4, 41)
    ]
    assert (
        read_sales(pd.concat(exports)).y.tolist()
        == (shop["units"] - (shop["date"] < weeks[36])).tolist()
    )


def test_later_rows_with_unrelated_figures_raise_input_error(shop):
    north, south = (rows.drop(columns="store") for _, rows in shop.groupby("store"))
    with pytest.raises(InputError, match="different stores"):
        read_sales(pd.concat([north, south.tail(40)]))


def test_overlapping_order_exports_count_each_receipt_once(shop):
    lines = shop.assign(order_id=shop.index // 2)
    assert read_sales(pd.concat([lines[:200], lines[160:]])).y.tolist() == shop["units"].tolist()


@pytest.mark.parametrize(
    ("header", "label", "is_dropped"),
    [
        ("status", "Cancelled by customer", True),
        ("payment_status", "PAYMENT_FAILED", True),
        ("status", "partially_refunded", False),
        ("promo_status", "cancelled", False),
    ],
)
def test_only_the_status_of_a_sale_cancels_it(shop, header, label, is_dropped):
    is_marked = shop.index % 9 == 0
    sales = read_sales(
        shop.assign(invoice=shop.index, **{header: np.where(is_marked, label, "ok")})
    )
    assert sales.y.sum() == shop["units"][~(is_marked & is_dropped)].sum()


def test_refund_with_a_status_and_a_negative_line_is_subtracted_once(shop):
    lines = shop.assign(invoice=shop.index, status=np.where(shop.index < 9, "refunded", "paid"))
    refunds = lines[:9].assign(units=-lines["units"], status="paid")
    assert read_sales(pd.concat([lines, refunds])).y.sum() == shop["units"][9:].sum()


def test_large_store_with_total_in_its_name_is_kept(shop):
    large_store = sum_stores(shop, shop["store"], "Total Wine").assign(
        units=lambda rows: 3 * rows["units"]
    )
    assert "Total Wine" in set(read_sales(pd.concat([shop, large_store])).X["store"])


def test_redenomination_in_the_last_period_is_undone(shop):
    factor = np.where(shop["date"] < shop["date"].max(), 7.5345, 1)
    assert read_sales(shop.assign(price=shop["price"] * factor)).X["price"].max() < 7


def test_redenomination_of_one_store_raises_input_error(shop):
    is_earlier = (shop["date"] < "2024-06-01") & (shop["store"] == "north")
    frame = shop.assign(
        price=shop["price"] * np.where(is_earlier, 7.5, 1),
        currency=np.where(is_earlier, "HRK", "EUR"),
    )
    with pytest.raises(InputError, match="several currencies"):
        read_sales(frame)
