"""Leakage screening from values alone: the column under test has an uninformative header."""

import numpy as np
import pandas as pd
import pytest

from sepfit import read_sales


def compute_regular_price(shop):
    return shop.groupby("sku")["price"].transform("max")


def group_by_item(shop):
    return shop.groupby(["store", "sku"])


LEAKING_COLUMNS = {
    "revenue": lambda shop, rng: (shop.price * shop.units).round(2),
    "profit": lambda shop, rng: (
        (shop.price - 0.5 * compute_regular_price(shop)) * shop.units
    ).round(2),
    "visits": lambda shop, rng: rng.binomial(shop.units, 0.85),
    "log of the units": lambda shop, rng: np.log1p(shop.units),
    "store total": lambda shop, rng: shop.groupby(["date", "store"]).units.transform("sum"),
    "market share": lambda shop, rng: shop.units / shop.groupby("date").units.transform("sum"),
    "revenue share": lambda shop, rng: (
        100 * (revenue := shop.price * shop.units) / revenue.groupby(shop.date).transform("sum")
    ).round(1),
    "online units": lambda shop, rng: rng.binomial(shop.units, 0.3),
    "total discount": lambda shop, rng: (
        (compute_regular_price(shop) - shop.price) * shop.units
    ).round(2),
    "cumulative units": lambda shop, rng: group_by_item(shop).units.cumsum(),
    "growth": lambda shop, rng: (100 * group_by_item(shop).units.pct_change()).round(),
    "rolling mean": lambda shop, rng: group_by_item(shop).units.transform(
        lambda units: units.rolling(4, 1).mean()
    ),
    "price change": lambda shop, rng: group_by_item(shop).price.diff().round(2),
    "price copy": lambda shop, rng: shop.price,
    "price with tax": lambda shop, rng: (1.19 * shop.price).round(2),
    "price per liter": lambda shop, rng: (shop.price / shop.sku.str.len()).round(3),
    "log of the price": lambda shop, rng: np.log(shop.price),
    "promotion price": lambda shop, rng: shop.price.where(shop.price < compute_regular_price(shop)),
    "partial price copy": lambda shop, rng: shop.price.where(
        rng.random(len(shop)) < 0.4, rng.uniform(2, 6, len(shop))
    ),
    "discount in percent": lambda shop, rng: (
        100 * (1 - shop.price / compute_regular_price(shop))
    ).round(),
    "absolute discount": lambda shop, rng: (
        (compute_regular_price(shop) - shop.price).round(2).replace(0, np.nan)
    ),
    "margin": lambda shop, rng: (1 - shop.cost / shop.price).round(3),
    "absolute margin": lambda shop, rng: shop.price - shop.cost,
    "competitor price ratio": lambda shop, rng: shop.price / shop.competitor_price,
    "is discounted": lambda shop, rng: shop.price < compute_regular_price(shop),
    "discount without display": lambda shop, rng: (
        (shop.price < compute_regular_price(shop)) & (shop.display == 0)
    ),
    "regular price": lambda shop, rng: compute_regular_price(shop),
}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def shop_with_costs(shop, rng):
    cost, competitor_price = (
        compute_regular_price(shop) * rng.uniform(*bounds, len(shop))
        for bounds in [(0.4, 0.6), (0.8, 1.1)]
    )
    return shop.assign(cost=cost.round(2), competitor_price=competitor_price.round(2))


@pytest.mark.parametrize("column_kind", LEAKING_COLUMNS)
def test_leaking_column_is_excluded_unless_included(shop_with_costs, rng, column_kind):
    frame = shop_with_costs.assign(mystery=LEAKING_COLUMNS[column_kind](shop_with_costs, rng))
    sales = read_sales(frame)
    assert set(sales.recipe["features"]["context"]) == {"competitor_price", "display"}
    assert [
        note for note in sales.notes if (note.kind, note.subject) == ("column set aside", "mystery")
    ]
    assert "mystery" in read_sales(frame, include=["mystery"]).X


def add_demand_covariate(shop, covariate, price_exponent=0.0):
    """Scale the units by `covariate`. The price has elasticity `price_exponent` to it."""
    factor = (covariate / covariate.mean()) ** price_exponent
    return shop.assign(
        mystery=covariate,
        price=shop.price * factor,
        units=(shop.units * covariate / factor**2).round(),
    )


VALID_COVARIATES = {
    "store traffic": lambda shop, rng: add_demand_covariate(shop, rng.lognormal(2, 0.8, len(shop))),
    "confounder": lambda shop, rng: add_demand_covariate(
        shop, rng.lognormal(2, 0.8, len(shop)), 0.4
    ),
    "lagged units": lambda shop, rng: shop.assign(mystery=group_by_item(shop).units.shift()),
    "lagged price": lambda shop, rng: shop.assign(mystery=group_by_item(shop).price.shift()),
    "correlated competitor price": lambda shop, rng: shop.assign(
        mystery=shop.price * rng.lognormal(0, 0.04, len(shop))
    ),
    "advertising on every discount": lambda shop, rng: shop.assign(
        mystery=(is_discounted := shop.price < compute_regular_price(shop)),
        units=shop.units * (1 + is_discounted),
    ),
    "lagged rolling mean": lambda shop, rng: shop.assign(
        mystery=group_by_item(shop).units.transform(lambda units: units.shift().rolling(4).mean())
    ),
    "weather": lambda shop, rng: shop.assign(mystery=np.repeat(rng.normal(15, 8, 40), 8)),
}


@pytest.mark.parametrize("covariate", VALID_COVARIATES)
def test_valid_covariate_is_kept_unless_excluded(shop, rng, covariate):
    frame = VALID_COVARIATES[covariate](shop, rng)
    assert {"mystery", "display"} <= set(read_sales(frame).X.columns)
    assert "mystery" not in read_sales(frame, exclude=["mystery"]).X


def test_components_of_units_are_excluded_at_any_share(shop, rng):
    shares = rng.dirichlet([3, 2, 0.05], len(shop))
    components = pd.DataFrame(shares * shop[["units"]].to_numpy(), columns=list("abc")).round(2)
    sales = read_sales(
        pd.concat([shop, components], axis=1).assign(bc=components["b"] + components["c"])
    )
    assert list(sales.recipe["features"]["context"]) == ["display"]


def test_closing_stock_is_excluded(shop, rng):
    opening_stock = rng.integers(300, 400, len(shop))
    assert (
        "closing_stock"
        not in read_sales(
            shop.assign(opening_stock=opening_stock, closing_stock=opening_stock - shop["units"])
        ).X
    )


def test_cross_price_column_is_masked_for_own_item_in_new_store(shop):
    frame = shop.merge(
        shop.query("sku == 'ale'")[["date", "store", "price"]].rename(columns={"price": "mystery"})
    )
    recipe = read_sales(frame).recipe
    X = read_sales(frame.replace({"north": "east"}), recipe=recipe).X
    assert X["mystery"].isna().equals(X["sku"] == "ale")


def test_redundant_columns_are_excluded(shop):
    redundant_columns = {
        "week_no": shop["date"].dt.isocalendar()["week"],
        "name": shop["sku"].str.upper(),
        "country": "NZ",
        "line": shop.index,
    }
    assert list(read_sales(shop.assign(**redundant_columns)).recipe["features"]["context"]) == [
        "display"
    ]


@pytest.mark.parametrize(
    "header", ["Base Unit Sales", "Baseline Volume", "Net Dollars", "Promoted Units"]
)
def test_noisy_result_is_excluded_by_its_header(shop, rng, header):
    baseline = (
        shop["units"]
        * (shop["price"] / compute_regular_price(shop)) ** 2
        * rng.lognormal(0, 0.3, len(shop))
    )
    sales = read_sales(
        shop.assign(**{header: baseline, "Competitor Units": baseline[::-1].to_numpy()})
    )
    assert set(sales.recipe["features"]["context"]) == {"Competitor Units", "display"}


def test_coupon_value_is_excluded(shop, rng):
    coupon = (compute_regular_price(shop) - shop["price"]) / rng.uniform(0.7, 1, len(shop))
    assert (
        "Average Coupon Value"
        not in read_sales(shop.assign(**{"Average Coupon Value": coupon.replace(0, np.nan)})).X
    )


def test_arms_and_outcomes_of_a_price_test_are_excluded(rng):
    arm, buyer = rng.integers(3, size=(2, 2000))
    units = (rng.random(2000) < np.array([0.5, 0.4, 0.2])[arm]).astype(int)
    frame = pd.DataFrame(
        {
            "price": 4 + 2 * arm,
            "units": units,
            "age": rng.integers(18, 80, 2000),
            "group": np.array(list("abc"))[arm],
        }
    )
    frame = frame.assign(high=arm == 2, as_gift=units * (buyer == 0), is_member=buyer == 1)
    assert list(read_sales(frame).recipe["features"]["context"]) == ["age", "is_member"]


def test_strong_covariate_with_little_noise_is_kept(rng):
    size, price = rng.uniform(130, 330, 400).round(), rng.choice([8, 9, 10, 11], 400)
    units = (size - 10 * price + rng.normal(0, 3, 400)).round()
    assert (
        "catchment"
        in read_sales(pd.DataFrame({"price": price, "catchment": size, "units": units})).X
    )


def test_weather_of_few_periods_is_kept(rng):
    frame = pd.MultiIndex.from_product([range(3), range(200)], names=["week", "sku"]).to_frame(
        index=False
    )
    frame = frame.assign(price=rng.uniform(2, 3, 600).round(2), units=rng.poisson(50, 600))
    assert "weather" in read_sales(frame.assign(weather=np.repeat([11.3, 17.9, 14.1], 200))).X


def test_ratios_to_a_shared_driver_are_excluded_and_the_driver_is_kept(shop, rng):
    admissions = np.repeat(rng.integers(2000, 4000, 40), 8)
    shop["units"] = rng.poisson(shop["units"] * admissions / 300)
    ratio = shop["units"] / admissions
    sales = read_sales(
        shop.assign(a=admissions, b=ratio.round(4), c=(ratio * shop["price"]).round(3))
    )
    assert list(sales.recipe["features"]["context"]) == ["a", "display"]
