"""Schema inference for exports with ambiguous headers or row granularity."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sepfit import InputError, read_sales

KEY_COLUMNS = ["date", "store", "sku"]


def compute_regular_price(shop):
    return shop.groupby("sku")["price"].transform("max")


def compute_revenue(shop):
    return (shop["price"] * shop["units"]).round(2)


def compute_promotion_price(shop):
    return shop["price"].where(shop["price"] < compute_regular_price(shop))


def get_paid_price(shop):
    return shop["price"]


def draw_unrelated_amounts(shop):
    return np.random.default_rng(0).uniform(2, 6, len(shop)).round(2)


@pytest.mark.parametrize(
    "columns",
    [
        {"List Price": compute_regular_price, "Net Revenue": compute_revenue},
        {"Unit Price": compute_regular_price, "Revenue": compute_revenue},
        {"Regular Price": compute_regular_price, "Sale Price": compute_promotion_price},
        {"Price": compute_regular_price, "Promo Price": compute_promotion_price},
        {"base_price": compute_regular_price, "total_price": get_paid_price},
        {"Extended Price": compute_revenue},
        {"EK-Preis": compute_regular_price, "Umsatz": compute_revenue},
        {"Our price": get_paid_price, "Price (competitor)": draw_unrelated_amounts},
        {"Sales": compute_revenue, "Spend": draw_unrelated_amounts},
        {
            "Price Point Name": lambda shop: "Regular",
            "Net Sales": compute_revenue,
            "Gross Sales": draw_unrelated_amounts,
        },
        {"$": compute_revenue},
    ],
    ids="+".join,
)
def test_price_role_is_paid_unit_price(shop, columns):
    frame = shop[[*KEY_COLUMNS, "units"]].assign(
        **{name: make_column(shop) for name, make_column in columns.items()}
    )
    sales = read_sales(frame)
    np.testing.assert_allclose(sales.X[sales.roles["price"]], shop["price"])


def test_pack_size_is_not_inferred_as_units(shop):
    frame = shop.rename(columns={"units": "Sales"}).assign(
        **{"Volume (ml)": 100 * shop["sku"].str.len()}
    )
    assert read_sales(frame).y.tolist() == shop["units"].tolist()


@pytest.mark.parametrize(
    "date_formats",
    [
        {"year": "%Y", "month": "%B", "day": "%d"},
        {"FY": "FY%y", "week_of_year": "%V"},
        {"week": "%V.%G"},
        {"Periods": "1 w/e %m/%d/%y"},
        {"Time": "Week Ending %m-%d-%y"},
        {"week": "%Y-%m-%d/2030-01-01"},
        {"Posting Date": "%Y-%m-%d", "Ship Date": "%Y-%m-28"},
    ],
    ids="+".join,
)
def test_time_is_parsed_from_labels_and_components(shop, date_formats):
    dates = shop.pop("date")
    sales = read_sales(
        shop.assign(
            **{name: dates.dt.strftime(date_format) for name, date_format in date_formats.items()}
        )
    )
    assert sales.X[sales.roles["time"]].tolist() == dates.tolist()


def test_read_sales_accepts_arrow_dtypes_list_cells_and_integer_headers(shop):
    X = read_sales(shop).X
    assert_frame_equal(read_sales(shop.convert_dtypes(dtype_backend="pyarrow")).X, X)
    assert_frame_equal(read_sales(shop.assign(tags=[["a", "b"]] * len(shop))).X, X)
    integer_header_sales = read_sales(
        shop.set_axis(range(6), axis=1), time=0, item=[1, 2], price=4, units=5
    )
    assert integer_header_sales.y.tolist() == shop["units"].tolist()


@pytest.fixture
def unit_transactions(shop):
    """Transactions of one unit each, identical within an item and week, and their weekly sums."""
    weekly = shop.assign(
        units=1 + shop["units"] // 20,
        price=shop["price"] * np.where(shop["store"] == "north", 1, 1.1),
    )
    return weekly.loc[weekly.index.repeat(weekly["units"])].assign(units=1).reset_index(
        drop=True
    ), weekly


def test_identical_transactions_are_summed_not_deduplicated(unit_transactions):
    lines, weekly = unit_transactions
    rng = np.random.default_rng(0)
    for frame in [
        lines,
        lines.assign(
            till=rng.integers(30, size=len(lines)), paid_by=rng.choice(["cash", "card"], len(lines))
        ),
        lines.drop(columns="units").assign(invoice=lines.index),
        lines.rename(columns={"store": "where"}).assign(invoice=lines.index),
    ]:
        sales = read_sales(frame)
        assert len(sales.roles["item"]) == 2
        assert sorted(sales.y) == sorted(weekly["units"])


def test_returns_are_detected_by_label_or_negative_price(unit_transactions):
    lines, _ = unit_transactions
    returns = lines.sample(30, random_state=0)
    for frame in [
        pd.concat([lines.assign(kind="Sale"), returns.assign(kind="Refund")]),
        pd.concat([lines, returns.assign(price=-returns["price"])]),
    ]:
        assert read_sales(frame).y.sum() == len(lines) - 30


def test_period_with_stockout_day_is_dropped():
    days = pd.DataFrame(
        {"date": pd.date_range("2024-01-01", periods=28), "price": 2, "units": 9, "stock": 50}
    )
    days.loc[9, ["units", "stock"]] = 0
    assert read_sales(days, period="week").X["date"].dt.day.tolist() == [1, 15, 22]


def test_recipe_rejects_different_granularity(shop):
    north_rows = shop.query("store == 'north'").drop(columns="store")
    recipe = read_sales(north_rows).recipe
    with pytest.raises(InputError, match="Many rows repeat"):
        read_sales(shop, recipe=recipe)
    daily_dates = north_rows["date"].min() + (north_rows["date"] - north_rows["date"].min()) / 7
    with pytest.raises(InputError, match="1 days long, but were 7"):
        read_sales(north_rows.assign(date=daily_dates), recipe=recipe)


def test_plan_rejects_unused_column_and_unsigned_percentage(shop):
    sales = read_sales(
        shop.assign(
            base_price=compute_regular_price(shop),
            discount=1 - shop["price"] / compute_regular_price(shop),
        )
    )
    assert sales.next_period(pd.DataFrame({"base_price": [9]}))["price"].eq(9).all()
    for plan, message in [
        ({"discount": [0.2]}, 'does not use "discount"'),
        ({"price": ["10%"]}, '"10%"'),
    ]:
        with pytest.raises(InputError, match=message):
            sales.next_period(pd.DataFrame(plan))
