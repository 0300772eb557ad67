"""Features from a country's public holidays."""

import numpy as np
import pandas as pd
import pytest

from sepfit import InputError, SeparableDemandRegressor, item_elasticities, read_sales


def list_holiday_periods(sales, time="date"):
    return sales.X[time][sales.X["calendar_holiday"] == 1].dt.strftime("%m-%d").unique().tolist()


def test_holidays_mark_the_week_that_contains_them(shop):
    sales = read_sales(shop, holidays="us")
    assert list_holiday_periods(sales) == [
        "01-01",
        "01-15",
        "02-19",
        "05-27",
        "06-17",
        "07-01",
        "09-02",
    ]
    assert read_sales(shop, recipe=sales.recipe).next_period()["calendar_before_holiday"].all()
    week_ends = read_sales(shop.rename(columns={"date": "week ending"}), holidays="US")
    assert list_holiday_periods(week_ends, "week ending")[-3:] == ["06-24", "07-08", "09-02"]


def test_subdivision_adds_its_holidays(shop):
    national, bavarian = (
        list_holiday_periods(read_sales(shop, holidays=code)) for code in ("DE", "DE-BY")
    )
    assert set(bavarian) - set(national) == {"05-27"}


def test_holidays_remove_the_bias_of_holiday_discounts():
    rng, days = np.random.default_rng(0), pd.date_range("2023", "2024")
    frame = pd.DataFrame({"date": days, "price": 1, "units": 9})
    is_holiday = read_sales(frame, holidays="JP").X["calendar_holiday"].to_numpy()
    price = 10 * np.exp(rng.normal(0, 0.04, len(days)) - 0.1 * is_holiday)
    frame = frame.assign(
        price=price.round(2), units=rng.poisson(300 * (1 + is_holiday) * (price / 10) ** -1.5)
    )

    def estimate_elasticity(**options):
        sales = read_sales(frame, **options)
        model = SeparableDemandRegressor(**sales.roles, link="log").fit(sales.X, sales.y)
        return item_elasticities(model, sales)["elasticity"].item()

    assert estimate_elasticity() < -2
    assert estimate_elasticity(holidays="JP") == pytest.approx(-1.5, abs=0.25)


def test_invalid_holidays_raise_input_error(shop):
    with pytest.raises(InputError, match="country code"):
        read_sales(shop, holidays="Atlantis")
    with pytest.raises(InputError, match="column of dates"):
        read_sales(shop.drop(columns="date"), holidays="US")
