"""Parsing of number and date formats."""

import numpy as np
import pandas as pd
import pytest

from sepfit import InputError, read_sales
from sepfit.sales.io.dates import read_times
from sepfit.sales.io.numbers import read_numbers


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "2e3", "+.5", "\uff11\uff12"], [1.5, 2000, 0.5, 12]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,23,456.5", "1,234"], [123456.5, 1234]),
        (["899", "1.299"], [899, 1299]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["(3)", "3-", "\u22123", "-$3.50", "$(3.50)"], [-3, -3, -3, -3.5, -3.5]),
        (["12,- €", "3,50 €", "4"], [12, 3.5, 4]),
        (["5 kg", "6.5 kg", "", "n/a"], [5, 6.5, np.nan, np.nan]),
        ([1.234, "2,5", None], [1.234, 2.5, np.nan]),
    ],
)
def test_read_numbers_parses_locale_formats(cells, expected):
    np.testing.assert_array_equal(read_numbers(pd.Series(cells), None, "--price"), expected)


@pytest.mark.parametrize(
    "invalid_value", ["n.v.", "2k", "about 3", "€3", "2,5", "inf", "#DIV/0!", "3-4", "1.2.3"]
)
def test_read_numbers_reports_row_of_invalid_value(invalid_value):
    with pytest.raises(InputError, match=r'"price" has 1 value .*\(first: ".*" in row 3\)'):
        read_numbers(
            pd.Series(["$1.5", "2.5", "$3.5", invalid_value], name="price"), None, "--price"
        )


def test_ambiguous_decimal_separator_requires_option(tmp_path):
    (path := tmp_path / "fuel.csv").write_text("week;price;units\n1;1.299;40\n2;1.349;30\n")
    with pytest.raises(InputError, match=r"1\.299 or 1299.*--decimal"):
        read_sales(path)
    assert read_sales(path, decimal=".").X["price"].tolist() == [1.299, 1.349]
    assert read_sales(path, decimal=",").X["price"].tolist() == [1299, 1349]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("date", ["45292", "45299"], "2024-01-08"),
        ("date", ["1/1/2024", "1/13/2024"], "2024-01-13"),
        (
            "date",
            ["01/01/2024", "08/01/2024", "05/02/2024", "12/02/2024", "15/01/2024"],
            "2024-01-08",
        ),
        ("date", ["01/12/2023", "01/01/2024", "01/02/2024"], "2024-01-01"),
        ("date", ["01.02.2024", "01.03.2024"], "2024-03-01"),
        ("date", ["2024-01-01", "1/13/2024 1:05 PM"], "2024-01-13 13:05"),
        ("date", ["2024-03-30T23:00:00+01:00", "2024-03-31T23:00:00+02:00"], "2024-03-31 23:00"),
        ("date", ["Mon, 1 Jan 2024", "Mon, 8 Jan 2024"], "2024-01-08"),
        ("date", ["01JAN2024", "15JAN2024"], "2024-01-15"),
        ("date", ["Mon Jan 01 00:00:00 UTC 2024", "Mon Jan 08 00:00:00 UTC 2024"], "2024-01-08"),
        ("date", ["Jan 1, 2024 - Jan 7, 2024", "Jan 8, 2024 - Jan 14, 2024"], "2024-01-08"),
        ("date", ["1. März 2024", "3 de diciembre de 2024"], "2024-12-03"),
        ("date", ["2024年1月1日", "2024년 1월 8일"], "2024-01-08"),
        ("date", ["2024/01/01(月)", "Mon 2024/01/08"], "2024-01-08"),
        ("date", [1704067200000, 1704672000000], "2024-01-08"),
        ("Week Start", ["Jan 1, 2024", "Feb 5, 2024"], "2024-02-05"),
        ("Semaine", ["2024-S01", "2024-S02"], "2024-01-08"),
        ("period", ["Q1 2024", "Q2 2024"], "2024-04-01"),
        ("month", ["Jan-24", "Feb-24"], "2024-02-01"),
        ("month", ["2024-01", "2024-02"], "2024-02-01"),
        ("month", [202401, 202402], "2024-02-01"),
        ("week", [202401, 202402], "2024-01-08"),
        ("week", ["KW 1/2024", "KW 2/2024"], "2024-01-08"),
        ("period", ["2024Q1", "2024 Q2"], "2024-04-01"),
    ],
)
def test_read_times_parses_date_formats(header, cells, expected):
    assert read_times(pd.Series(cells, name=header), None).values[1] == pd.Timestamp(expected)


def test_ambiguous_date_order_requires_option():
    frame = pd.DataFrame(
        {"date": ["01/02/2024", "01/03/2024", "01/04/2024"], "price": 2, "units": 9}
    )
    with pytest.raises(InputError, match="--dayfirst or --monthfirst"):
        read_sales(frame)
    assert read_sales(frame, dayfirst=True).X["date"].dt.month.tolist() == [2, 3, 4]
    assert read_sales(frame, dayfirst=False).X["date"].dt.day.tolist() == [2, 3, 4]


def test_invalid_date_raises_input_error():
    with pytest.raises(InputError, match='"2024-02-30" in row 1'):
        read_times(pd.Series(["2024-02-28", "2024-02-30"], name="date"), None)


def test_wrapping_week_numbers_require_year_column():
    frame = pd.DataFrame({"week": [51, 52, 1, 2], "price": 2, "units": [10, 20, 30, 40]})
    with pytest.raises(InputError, match="start again"):
        read_sales(frame)
    assert read_sales(frame.assign(year=[2023, 2023, 2024, 2024])).y.tolist() == [10, 20, 30, 40]


@pytest.mark.parametrize("year", [1924, 2025, 2204])
def test_outlier_year_adds_no_empty_periods(shop, year):
    shop.loc[100, "date"] = shop["date"][100].replace(year=year)
    sales = read_sales(shop.assign(invoice=shop.index))
    assert sales.X["date"].nunique() == 40
    assert any("typing error (first: row 101)" in note.reason for note in sales.notes)


def test_period_with_outlier_year_is_dropped(shop):
    period_mask = shop["date"] == "2024-03-04"
    sales = read_sales(shop.assign(date=shop["date"].mask(period_mask, pd.Timestamp("2042-03-04"))))
    assert sales.y.tolist() == shop["units"][~period_mask].tolist()
