"""Pivot tables give the same features as the long table."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sepfit import InputError, read_sales


@pytest.fixture
def long_table(shop):
    return shop.query("store == 'north'").drop(columns="store")


def assert_same_features(source, long_table):
    sales = read_sales(source)
    for table in sales, read_sales(source, recipe=sales.recipe):
        roles = table.roles
        X = table.X.rename(columns={roles["time"]: "date", roles["item"][0]: "sku"})
        assert_frame_equal(X, read_sales(long_table).X)


@pytest.mark.parametrize("template", ["{0}_{1}", "{1} - {0}", "{0} ({1})", "{0}.{1}"])
@pytest.mark.parametrize(("index", "columns"), [("date", "sku"), ("sku", "date")])
def test_headers_of_measure_and_label_are_stacked(long_table, template, index, columns):
    wide = long_table.astype({"date": str}).pivot(index=index, columns=columns)
    assert_same_features(
        wide.set_axis([template.format(*pair) for pair in wide], axis=1), long_table
    )


@pytest.mark.parametrize("levels", [[0, 1], [1, 0]])
def test_two_header_rows_are_joined(long_table, tmp_path, levels):
    wide = long_table.pivot(index="date", columns="sku").rename_axis(columns=[None, None])
    wide.reorder_levels(levels, axis=1).sort_index(axis=1).to_excel(path := tmp_path / "wide.xlsx")
    assert_same_features(path, long_table)


def test_rows_of_measures_are_stacked(long_table):
    measures = long_table.astype({"date": str}).melt(["date", "sku"], var_name="measure")
    wide = measures.pivot(index=["sku", "measure"], columns="date", values="value")
    assert_same_features(wide.assign(Total=wide.sum(axis=1)), long_table)
    with pytest.raises(InputError, match="wide table repeats"):
        read_sales(pd.concat([wide, wide]))


def test_sheets_of_measures_are_stacked(long_table, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as workbook:
        for name in ("units", "price"):
            long_table.pivot(index="date", columns="sku", values=name).to_excel(
                workbook, sheet_name=name
            )
    assert_same_features(path, long_table.drop(columns="display"))


def test_named_columns_select_one_item_of_a_wide_table(long_table):
    wide = long_table.pivot(index="date", columns="sku", values=["price", "units"])
    sales = read_sales(
        wide.set_axis(map("_".join, wide), axis=1), price="price_ale", units="units_ale"
    )
    assert sales.y.tolist() == long_table.query("sku == 'ale'")["units"].tolist()


def test_outline_labels_are_filled_down(shop):
    frame = shop.sort_values(["store", "sku", "date"])[
        ["store", "sku", "date", "display", "price", "units"]
    ]
    outline = frame.assign(
        store=frame["store"].mask(frame.duplicated("store")),
        sku=frame["sku"].mask(frame.duplicated(["store", "sku"])),
    )
    assert_frame_equal(read_sales(outline).X, read_sales(shop).X)


def test_column_of_measure_names_is_unstacked(long_table):
    assert_same_features(long_table.melt(["date", "sku"], var_name="measure"), long_table)
