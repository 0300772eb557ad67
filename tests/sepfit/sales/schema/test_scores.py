"""Roles from the evidence of headers, values and arithmetic, including platforms' layouts."""

import numpy as np
import pandas as pd
import pytest

from sepfit import InputError, read_sales


def assert_same_panel(sales, shop):
    """Assert that `sales` has the items, dates, prices and units of `shop`, in its order."""
    assert len(sales.roles["item"]) == 2
    assert sales.X[sales.roles["time"]].tolist() == shop["date"].tolist()
    np.testing.assert_allclose(sales.X[sales.roles["price"]], shop["price"], atol=0.006)
    assert sales.y.tolist() == shop["units"].tolist()


@pytest.fixture
def shop(shop):
    return shop.assign(
        regular=shop.groupby("sku")["price"].transform("max"),
        revenue=(shop["price"] * shop["units"]).round(2),
    )


@pytest.mark.parametrize(
    "headers",
    [
        "time outlet_id prodID prices quantities",
        "ORDERDATE STORE PRODUCTCODE PRICEEACH QUANTITYORDERED",
        "wk_end Store Item avgprc Weekly_Units_Sold",
        "Belegdatum Filiale Artikelnummer Verkaufspreis Absatzmenge",
        "Date Magasin Produit Prix_unitaire Qté_vendue",
        "Fecha Tienda Artículo Precio Unidades_vendidas",
        "Data Sklep Towar Cena_jednostkowa Ilość",
        "År/vecka Butik Artikelnr Snittpris Antal",
        "Дата Магазин Товар Цена Количество",
        "销售日期 门店 商品编码 销售单价 销量",
        "売上日 店舗名 商品コード 販売単価 販売数量",
        "판매일자 매장 상품명 단가 수량",
    ],
)
def test_roles_are_read_from_headers_in_several_languages(shop, headers):
    frame = shop[["date", "store", "sku", "price", "units"]].set_axis(headers.split(), axis=1)
    assert_same_panel(read_sales(frame), shop)


@pytest.mark.parametrize(
    "columns",
    [
        {"price_regular": "regular", "price_actual": "price", "units": "units"},
        {"Average Price per Unit": "regular", "Avg Net Price": "price", "Unit Sales": "units"},
        {"Price": "price", "zz": "units", "Revenue": "revenue"},
        {"zz": "price", "Qty": "units", "Amount": "revenue"},
        {"Price": "revenue", "Qty": "units"},
        {"Rate of Sale": "units / 7", "Sales Volume": "units", "Sales Value": "revenue"},
        {"Sold For": "price", "Quantity": "units", "Total Price": "revenue + 3"},
        {"Revenue excl. VAT": "revenue", "VAT": "revenue / 5", "Bottles sold": "units"},
        {"Fuel price": "display + 3", "Qty": "units", "Revenue": "revenue"},
        {"Price": "price", "Units Sold": "units", "Units Ordered": "units + 9"},
        {"Price": "price", "Units": "units", "Units LY": "units + 9", "Price LY": "regular"},
        {"Price": "regular", "Qty": "units", "Discount": "1 - price / regular"},
        {"Price": "regular", "Qty": "units", "Discount %": "100 - 100 * price / regular"},
        {"Price": "regular", "Qty": "units", "Discount": "(regular - price) * units"},
        {"Price": "regular", "Qty": "units", "Discount amount": "price - regular"},
        {"Price": "price", "Qty": "units", "Discount": "1 - price / regular"},
        {
            "Gross Sales": "regular * units",
            "Qty": "units",
            "Discounts": "revenue - regular * units",
        },
        {"price": "price * (1 + 2 * display)", "move": "units", "qty": "1 + 2 * display"},
    ],
    ids=lambda columns: ", ".join(map("=".join, columns.items())),
)
def test_price_is_the_price_paid_for_one_unit(shop, columns):
    amounts = {name: shop.eval(formula).round(4) for name, formula in columns.items()}
    sales = read_sales(shop[["date", "store", "sku"]].assign(**amounts))
    assert_same_panel(sales, shop)


def test_undercut_price_becomes_the_regular_price(shop):
    frame = shop.drop(columns="revenue").rename(columns={"regular": "Price", "price": "Net price"})
    assert read_sales(frame).roles["regular_price"] == "Price"


def test_explicit_price_is_not_adjusted(shop):
    frame = shop.assign(discount=1 - shop["price"] / shop["regular"]).drop(
        columns=["price", "revenue"]
    )
    assert read_sales(frame, price="regular").X["regular"].equals(shop["regular"])


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("availability", ["online", "store"]),
        ("exported", ["Mon Jan 15 00:00:00 UTC 2024"] * 2),
        ("Location", ["", ""]),
        ("barcode", ["", ""]),
        ("storage cost", [0.5, 0.6]),
    ],
)
def test_column_with_misleading_header_gets_no_role(shop, column, values):
    sales = read_sales(shop.assign(**{column: np.resize(values, len(shop))}))
    assert_same_panel(sales, shop)
    assert column not in sales.recipe["columns"].values()


def test_year_and_quarter_columns_give_the_first_day_of_each_quarter():
    frame = pd.DataFrame(
        {"Year": np.repeat([2022, 2023], 4), "Quarter": [1, 2, 3, 4] * 2, "price": 2, "units": 9}
    )
    sales = read_sales(frame)
    assert sales.X["Quarter"].tolist() == pd.date_range("2022", periods=8, freq="QS").tolist()
    plan = pd.DataFrame({"Year": [2024], "Quarter": ["Q2"], "price": [3]})
    assert sales.next_period(plan)["Quarter"].tolist() == [pd.Timestamp("2024-04-01")]


def test_year_is_the_time_only_if_it_completes_a_key(shop):
    frame = shop.drop(columns="date")
    assert read_sales(frame.assign(year=1980 + frame.index // 8)).roles["time"] == "year"
    assert read_sales(frame.assign(year=2020 + frame.index % 3)).roles["time"] is None


def test_unknown_units_column_raises_input_error_instead_of_counting_rows(shop):
    with pytest.raises(InputError, match=r"No column looks like the units.*--units"):
        read_sales(shop[["date", "sku", "price"]].assign(packpc=shop["units"]))


@pytest.fixture
def order_lines():
    """Generated order lines: two sizes of two products, whose prices change weekly."""
    rng = np.random.default_rng(0)
    day, variant = np.sort(rng.integers(84, size=2000)), rng.integers(4, size=2000)
    lines = pd.DataFrame(
        {
            "order": np.arange(2000) // 2,
            "product": np.array(["Tea", "Tea", "Jam", "Jam"])[variant],
            "size": np.array(["Small", "Large"] * 2)[variant],
            "regular": np.array([3.0, 4.5, 5.0, 8.0])[variant],
            "quantity": rng.choice([1, 1, 1, 2, 3], 2000),
            "is_canceled": np.repeat(rng.random(1000) < 0.05, 2),
        }
    )
    lines["time"] = pd.Timestamp("2024-01-01 09:07") + pd.to_timedelta(np.repeat(day[::2], 2), "D")
    lines["price"] = (
        lines["regular"] * rng.choice([0.8, 1.0], (12, 4))[np.repeat(day[::2], 2) // 7, variant]
    )
    lines["sku"] = lines["product"] + " " + lines["size"]
    return lines.assign(
        total=lines["price"] * lines["quantity"], gross=lines["regular"] * lines["quantity"]
    )


def build_shopify_orders(lines):
    is_first = ~lines["order"].duplicated()
    return {
        "Name": "#" + lines["order"].astype(str),
        "Financial Status": lines["is_canceled"]
        .map({True: "voided", False: "paid"})
        .where(is_first),
        "Paid at": (lines["time"] + pd.Timedelta(days=2)).where(is_first),
        "Total": lines.groupby("order")["total"].transform("sum").where(is_first) + 4.95,
        "Created at": lines["time"].dt.strftime("%Y-%m-%d %H:%M:%S +0100"),
        "Lineitem quantity": lines["quantity"],
        "Lineitem name": lines["sku"],
        "Lineitem price": lines["price"],
        "Lineitem compare at price": lines["regular"].where(lines["price"] < lines["regular"]),
        "Lineitem sku": lines["sku"].where(lines["product"] == "Tea"),
        "Payment Method": np.resize(["Credit", "Cash"], len(lines)),
        "Location": pd.Series("Main Street", lines.index).where(lines["order"] % 9 == 0),
    }


def build_square_items(lines):
    sign = np.where(lines.duplicated("sku") & lines.index.duplicated(), -1, 1)
    return {
        "Date": lines["time"].dt.strftime("%m/%d/%Y"),
        "Time": lines["time"].dt.strftime("%H:%M:%S"),
        "Item": lines["product"],
        "Qty": sign * lines["quantity"],
        "Price Point Name": lines["size"],
        "SKU": "",
        "Gross Sales": (sign * lines["gross"]).map("${:.2f}".format),
        "Discounts": (sign * (lines["total"] - lines["gross"])).map("${:.2f}".format),
        "Net Sales": (sign * lines["total"]).map("${:.2f}".format),
        "Transaction ID": lines["order"],
        "Event Type": np.where(sign < 0, "Refund", "Payment"),
    }


def build_woocommerce_orders(lines):
    return {
        "Order Number": lines["order"],
        "Order Status": lines["is_canceled"].map({True: "Cancelled", False: "Completed"}),
        "Order Date": lines["time"],
        "City (Billing)": np.resize(["Leeds", "York", "Hull"], len(lines)),
        "Order Total Amount": lines.groupby("order")["total"].transform("sum"),
        "Item Name": lines["sku"],
        "Quantity (- Refund)": lines["quantity"],
        "Item Cost": lines["price"],
    }


def build_amazon_orders(lines):
    return {
        "amazon-order-id": lines["order"].map("112-{:07}".format),
        "purchase-date": lines["time"].dt.strftime("%Y-%m-%dT%H:%M:%S+00:00"),
        "last-updated-date": lines["time"] + pd.Timedelta(days=3),
        "order-status": lines["is_canceled"].map({True: "Cancelled", False: "Shipped"}),
        "sku": lines["sku"],
        "quantity": lines["quantity"],
        "item-price": lines["gross"],
        "shipping-price": 3.99,
        "item-promotion-discount": (lines["gross"] - lines["total"]).replace(0, np.nan),
        "ship-promotion-discount": np.resize([0, 3.99], len(lines)),
    }


def build_restaurant_lines(lines):
    return {
        "Order Id": lines["order"],
        "Order Date": lines["time"],
        "Menu Item": lines["sku"],
        "Gross Price": lines["gross"],
        "Net Price": lines["total"],
        "Qty": lines["quantity"],
        "Void?": lines["is_canceled"],
    }


@pytest.mark.parametrize(
    "build_export",
    [
        build_shopify_orders,
        build_square_items,
        build_woocommerce_orders,
        build_amazon_orders,
        build_restaurant_lines,
    ],
)
def test_platform_export_gives_its_items_units_and_revenue(order_lines, tmp_path, build_export):
    sold = order_lines[~order_lines["is_canceled"]]
    if build_export is build_square_items:  # It lists a refund as a second line.
        order_lines = pd.concat([order_lines, order_lines[order_lines["is_canceled"]]])
    pd.DataFrame(build_export(order_lines)).to_csv(path := tmp_path / "orders.csv", index=False)
    sales = read_sales(path)
    assert (len(sales.next_period()), sales.y.sum()) == (4, sold["quantity"].sum())
    assert sales.y @ sales.X[sales.roles["price"]] == pytest.approx(sold["total"].sum())


def test_marketplace_report_is_keyed_by_the_finer_id(shop, tmp_path):
    frame = pd.DataFrame(
        {
            "Week Start": shop["date"].dt.strftime("%b %d, %Y"),
            "(Parent) ASIN": shop["sku"],
            "(Child) ASIN": shop["store"] + shop["sku"],
            "Units Ordered": shop["units"],
            "Ordered Product Sales": shop["revenue"].map("${:,.2f}".format),
            "Total Order Items": shop["units"] - shop["display"],
        }
    )
    frame.to_csv(path := tmp_path / "report.csv", index=False)
    sales = read_sales(path)
    assert (sales.roles["item"], sales.y.tolist()) == (["(Child) ASIN"], shop["units"].tolist())
    np.testing.assert_allclose(sales.X["price"], shop["price"])


def test_price_that_rises_with_the_units_is_no_row_total(shop):
    factor = np.where(shop["date"] < "2024-06-01", 1, 1.8)
    frame = shop[["date", "store", "sku"]].assign(
        price=shop["price"] * factor, units=(shop["units"] * factor).round()
    )
    assert read_sales(frame).X["price"].equals(frame["price"])


def test_price_before_a_discount_is_the_regular_price(shop):
    frame = shop[["date", "store", "sku", "units"]].assign(
        price=shop["regular"], pct_off=10 * (shop.index % 7 == 0)
    )
    sales = read_sales(frame)
    assert sales.next_period()[sales.roles["price"]].tolist() == shop["regular"][-8:].tolist()


def test_number_of_stores_is_no_item_key(shop):
    frame = shop.query("store == 'north'").drop(columns="store")
    assert read_sales(frame.assign(num_stores=20 + frame.index // 40)).roles["item"] == ["sku"]


@pytest.mark.parametrize("skus", [["ale", "stout"], ["ale", "cider", "stout"]])
def test_price_of_the_dearest_product_is_no_regular_price(shop, skus):
    frame = shop[shop["sku"].isin(skus)].drop(columns=["regular", "revenue"])
    stout_price = frame.query("sku == 'stout'").set_index(["date", "store"])["price"]
    sales = read_sales(frame.join(stout_price.rename("price_stout"), on=["date", "store"]))
    assert "regular_price" not in sales.roles
    assert "price_stout" in sales.roles["sibling_prices"]
