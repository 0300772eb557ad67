"""Calendar inference, and the period after the last observed one."""

import numpy as np
import pandas as pd
import pytest

from sepfit import read_sales
from sepreplay.adapters.tables import compute_period_numbers


def convert_to_utc(zone, **options):
    return pd.date_range(tz=zone, **options).tz_convert("UTC").tz_localize(None)


def make_frame(periods):
    return pd.DataFrame({"period": periods, "price": 2.0, "units": 9})


@pytest.mark.parametrize(
    "periods",
    [
        pd.date_range("2024-01-01", periods=30, freq="7D"),
        pd.date_range("2023-02-01", periods=24, freq="MS"),
        pd.date_range("2023-02-28", periods=14, freq="ME"),
        pd.date_range("2020-01-01", periods=14, freq="QS"),
        pd.bdate_range("2024-01-01", periods=31),
        pd.Index(range(5, 150, 5)),
        convert_to_utc("Europe/London", start="2023-01-01", periods=19, freq="MS"),
    ],
    ids=["week", "month", "month end", "quarter", "weekday", "number", "month in UTC"],
)
@pytest.mark.parametrize("period_count", [1, 2, 5, 100])
def test_next_period_follows_recipe_calendar(periods, period_count):
    history = make_frame(periods[:-1])
    sales = read_sales(history.tail(period_count), recipe=read_sales(history).recipe)
    assert sales.next_period()["period"].tolist() == [periods[-1]]


def test_business_day_calendar_is_ignored_for_weekly_data():
    recipe = read_sales(make_frame(pd.bdate_range("2024-01-01", periods=30)), period="day").recipe
    sundays = pd.date_range("2024-03-03", periods=6, freq="7D")
    sales = read_sales(make_frame(sundays[:-1]), recipe=recipe)
    assert sales.next_period()["period"].tolist() == [sundays[-1]]


def test_daylight_saving_adds_no_zero_rows():
    weeks = convert_to_utc("Europe/Berlin", start="2024-01-01", periods=60, freq="W-MON")
    sales = read_sales(make_frame(weeks).assign(units=1).drop(index=5))
    assert sales.X["period"].tolist() == weeks.tolist()


@pytest.mark.parametrize("is_dated", [False, True])
def test_period_numbers_use_most_frequent_step(is_dated):
    weeks = np.array([1, 2, 3, 4, 6, 8, 11, 14, 18])  # The median gap is two weeks.
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * weeks, unit="D") if is_dated else weeks
    sales = read_sales(pd.DataFrame({"week": time, "price": 2 + weeks % 3, "units": 100 + weeks}))
    assert compute_period_numbers(sales).tolist() == weeks.tolist()
