"""Parsing of percentages and amounts in a plan."""

import numpy as np
import pandas as pd
import pytest

from sepfit import InputError, read_sales


@pytest.fixture
def sales(shop):
    rng = np.random.default_rng(1)
    regular_price = shop.groupby("sku")["price"].transform("max")
    return read_sales(
        shop.assign(
            cost=regular_price / 2,
            competitor_price=regular_price * rng.uniform(0.8, 1.2, len(shop)),
            ad_spend=rng.uniform(100, 900, len(shop)),
            humidity=rng.uniform(0.2, 0.9, len(shop)),
            market_growth=rng.uniform(-0.1, 0.1, len(shop)),
        )
    )


@pytest.mark.parametrize("column", ["price", "cost", "competitor_price", "ad_spend", "humidity"])
def test_signed_percentage_is_relative_change(sales, column):
    plan = pd.DataFrame({"sku": ["ale", "cider", "porter"], column: ["-10%", "+5%", "0.75"]})
    coming_period = sales.coming_period(plan)
    factor = coming_period.frame["sku"].map({"ale": 0.9, "cider": 1.05, "stout": 1})
    expected = (coming_period.usual_frame[column] * factor).fillna(0.75)
    np.testing.assert_allclose(coming_period.frame[column], expected)


def test_percentage_is_value_in_column_of_rates(sales):
    X = sales.next_period(pd.DataFrame({"humidity": ["35%"], "market_growth": ["-2%"]}))
    np.testing.assert_allclose(X[["humidity", "market_growth"]], [[0.35, -0.02]] * 8)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("competitor_price", -0.1, "is negative"),
        ("competitor_price", "10%", "needs a sign"),
        ("ad_spend", "10%", "needs a sign"),
        ("cost", "-100%", "cut of 100%"),
        ("ad_spend", "-150%", "cut of 100%"),
        ("display", "-10%", "cannot change a flag"),
    ],
)
def test_ambiguous_or_invalid_amount_raises_input_error(sales, column, value, message):
    with pytest.raises(InputError, match=f'"{column}" in row .* {message}'):
        sales.next_period(pd.DataFrame({column: [value]}))
