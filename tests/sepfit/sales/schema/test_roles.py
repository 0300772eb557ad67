"""Inference of column roles, and the columns derived from them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sepfit import InputError, SeparableDemandRegressor, read_sales
from sepfit.model.inputs import find_roles


@pytest.mark.parametrize(
    "headers",
    [
        ["Week Ending", "Store No.", "UPC", "ad", "Unit Price ($)", "Qty Sold"],
        ["InvoiceDate", "shop_id", "StockCode", "ad", "AveragePrice", "Total Volume"],
        ["Datum", "Filiale", "Artikel", "ad", "Preis", "Menge"],
        ["when", "where", "what", "ad", "price_eur", "sales"],
    ],
)
def test_roles_are_inferred_from_headers_and_values(shop, headers):
    sales = read_sales(shop.set_axis(headers, axis=1))
    roles = sales.roles
    assert [
        roles["time"],
        *sorted(roles["item"], key=headers.index),
        roles["price"],
        sales.y.name,
    ] == [*headers[:3], *headers[4:]]


@pytest.mark.parametrize(
    ("column_overrides", "options", "message"),
    [
        (
            {"unit_price": lambda shop: shop["price"][::-1].to_numpy()},
            {},
            '"price" and "unit_price" could each be the price',
        ),
        ({"qty": lambda shop: shop["units"] + 9}, {}, '"units" and "qty" could each be the units'),
        ({}, {"price": "tariff"}, 'no column "tariff" for --price'),
        ({}, {"exclude": ["displays"]}, 'no column "displays" for --exclude'),
        ({}, {"exclude": ["price"]}, "No column looks like the price"),
        ({}, {"price": "units", "units": "units"}, "two roles"),
        ({}, {"include": ["units"]}, "cannot be included"),
        ({}, {"item": "sku"}, '--item "sku" --item "store"'),
        ({"price": 0}, {}, "No row is left.*at or below zero"),
    ],
)
def test_ambiguous_or_invalid_roles_raise_input_error(shop, column_overrides, options, message):
    with pytest.raises(InputError, match=message):
        read_sales(shop.assign(**column_overrides), **options)


@pytest.mark.parametrize(
    ("missing_column", "revenue_column"), [("price", "revenue"), ("units", "sales")]
)
def test_missing_price_or_units_is_derived_from_revenue(shop, missing_column, revenue_column):
    derived = read_sales(
        shop.assign(**{revenue_column: (shop["price"] * shop["units"]).round(2)}).drop(
            columns=missing_column
        )
    )
    assert_frame_equal(derived.X, read_sales(shop).X)


def test_zero_revenue_period_forward_fills_price():
    frame = pd.DataFrame({"week": [1, 2, 3, 4], "revenue": [0, 10, 0, 12], "units": [0, 5, 0, 4]})
    assert read_sales(frame).frame[["week", "price"]].to_numpy().tolist() == [
        [2, 2],
        [3, 2],
        [4, 3],
    ]


def test_item_and_time_columns_are_optional(shop):
    single_item = read_sales(
        shop.query("store == 'north' and sku == 'ale'").drop(columns=["store", "sku"])
    )
    assert (single_item.roles["item"], len(single_item), len(single_item.next_period())) == (
        None,
        40,
        1,
    )
    cross_section = read_sales(shop.drop(columns="date"))
    assert list(cross_section.X.columns) == ["store", "sku", "price", "display"]
    assert [len(part) for part in cross_section.split()] == [256, 64]


def test_product_attributes_are_joined_and_stored_in_recipe(shop):
    shop["sku"] = shop["sku"].map({"ale": "01", "cider": "02", "porter": "03", "stout": "04"})
    products = pd.DataFrame(
        {"SKU": [1, 2, 3], "maker": ["Oak", "Oak", "Fir"], "ml": [330, 500, 330]}
    )
    sales = read_sales(shop, products=products)
    assert sales.X["sku"].head(4).tolist() == ["01", "02", "03", "04"]
    np.testing.assert_array_equal(sales.X["ml"].head(4), [330, 500, 330, np.nan])
    assert_frame_equal(read_sales(shop, recipe=sales.recipe).X, sales.X)
    with pytest.raises(InputError, match='different rows for "1"'):
        read_sales(shop, products=products.assign(SKU=[1, 1, 3]))


def test_regular_price_ignores_promotions_and_tracks_permanent_change():
    price = [10] * 10 + [7, 7] + [10] * 10 + [8] * 12
    sales = read_sales(pd.DataFrame({"week": range(34), "price": price, "units": 50}))
    assert sales.regular_price[:24].eq(10).all()
    assert sales.regular_price[29:].eq(8).all()


def test_deep_discounts_without_promotion_column_add_note(shop):
    def find_advertising_notes(frame):
        return [note for note in read_sales(frame).notes if "advertising" in note.reason]

    assert find_advertising_notes(shop.drop(columns="display"))
    assert not find_advertising_notes(shop)


def test_total_cost_is_converted_to_unit_cost(shop):
    for cost in (1.5, 1.5 * shop["units"]):
        sales = read_sales(shop.assign(cost=cost))
        assert sales.cost.eq(1.5).all()
        assert "cost" not in sales.X


@pytest.mark.parametrize("header", ["tienda_id", "Werk Nr", "site", "store"])
def test_reader_and_estimator_recognize_the_same_store_headers(header):
    rng = np.random.default_rng(0)
    # The stores report in alternate weeks, so only the header shows that this is a key.
    frame = pd.DataFrame({"week": np.arange(60), header: ["a", "b"] * 30, "sku": "tea"})
    frame = frame.assign(price=rng.uniform(2, 3, 60).round(2), units=rng.poisson(50, 60))
    sales = read_sales(frame)
    parameters = SeparableDemandRegressor(**sales.roles).get_params()
    assert sales.roles["item"] == [header, "sku"]
    assert find_roles(sales.X, parameters).store == [header]
