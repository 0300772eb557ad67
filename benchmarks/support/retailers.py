"""Generated markets with substitutes, competitors, life cycles and launches.

Each returns a `Market`. Only the "index" shelves have demand of the model's form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from support.panels import draw_autoregression, draw_counts, draw_sticky_prices


@dataclass(frozen=True)
class Market:
    """Sales with the true demand of each row.

    `compute_demand(price)` takes one price for each row of `frame`, and returns the expected units
    with the competitor's prices fixed. Items that share a value of the column `nest` are near
    substitutes. `reaction` is the fraction of a lasting price change that the competitor follows.
    """

    frame: pd.DataFrame
    compute_demand: Callable
    nest: str
    competitor_elasticity: float = np.nan
    reaction: float = np.nan


def sum_by_group(values, groups):
    return np.bincount(groups, values)[groups]


def compute_nested_logit_shares(utility, nests, shelves, correlation):
    """Return the choice probabilities of a nested logit whose outside option has utility 0."""
    attraction = np.exp(utility / (1 - correlation))
    nest_total = sum_by_group(attraction, nests)
    row_weight = attraction / nest_total * nest_total ** (1 - correlation)
    return row_weight / (1 + sum_by_group(row_weight, shelves))


def average_others(values, groups):
    other_count = sum_by_group(np.ones(len(values)), groups) - 1
    return (sum_by_group(values, groups) - values) / np.maximum(other_count, 1)


def generate_shelf(seed, form, *, store_count=6, week_count=104, brand_count=4, size_count=3):
    """Generate a grocery shelf of brands in several pack sizes, with promotions and a season.

    `form` is "nested logit", with brands as nests; "index", which is log-linear in the mean prices
    of the brand and of the shelf; or "independent". A brand's regular prices partly move together.
    """
    rng, shape = np.random.default_rng(seed), (week_count, store_count, brand_count, size_count)
    week, store, brand, size = np.indices(shape).reshape(4, -1)
    product_shape, brand_shape = (week_count, 1, *shape[2:]), (week_count, 1, brand_count, 1)
    season = np.sin(2 * np.pi * (week / 52 + rng.random()))

    def broadcast(values):
        return np.broadcast_to(values, shape).ravel()

    log_regular = 0.02 * season + broadcast(
        draw_sticky_prices(rng, product_shape, 0.1, 0.06)
        + draw_sticky_prices(rng, brand_shape, 0.05, 0.04)
        + draw_sticky_prices(rng, shape, 0.05, 0.03)
    )
    is_promoted = (rng.random(product_shape) < 0.15) & (rng.random(shape) < 0.7)
    log_discount = broadcast(is_promoted * np.log(rng.uniform(0.75, 0.9, product_shape)))
    reference_price = broadcast(
        rng.uniform(2.5, 4, (brand_count, 1)) * 1.25 ** np.arange(size_count)
    )
    popularity = broadcast(rng.normal(0, 0.3, shape[2:]) + rng.normal(0, 0.15, shape[1:]))
    sensitivity = broadcast(rng.normal(1, 0.1, shape[2:]))
    level = 0.15 * season + broadcast(
        draw_autoregression(rng, shape, 0.08, 0.95)
        + draw_autoregression(rng, brand_shape, 0.05, 0.9)
        + rng.normal(0, 0.3, (store_count, 1, 1))
    )
    shelves = week * store_count + store
    nests = shelves * brand_count + brand

    def compute_demand(price):
        log_ratio = np.log(price / reference_price)
        if form == "nested logit":
            utility = 0.5 * popularity - 1.9 - 1.5 * sensitivity * np.expm1(log_ratio)
            shares = compute_nested_logit_shares(utility, nests, shelves, 0.5)
            return 900 * np.exp(level) * shares
        effect = -2.5 * sensitivity * log_ratio
        if form == "index":
            effect += 0.8 * average_others(log_ratio, nests) + 0.6 * average_others(
                log_ratio, shelves
            )
        return 35 * np.exp(level + popularity + effect)

    price = (reference_price * np.exp(log_regular + log_discount)).round(2)
    shock = broadcast(
        rng.normal(0, 0.04, (week_count, 1, 1, 1)) + rng.normal(0, 0.04, (*shape[:2], 1, 1))
    )
    frame = pd.DataFrame(
        {
            "week": pd.Timestamp("2023-01-02") + pd.to_timedelta(7 * week, unit="D"),
            "store": [f"S{number}" for number in store],
            "sku": [f"P{number:03}" for number in brand * size_count + size],
            "brand": [f"B{number}" for number in brand],
            "pack": [f"size {number}" for number in size],
            "regular_price": (reference_price * np.exp(log_regular)).round(2),
            "price": price,
            "cost": (0.6 * reference_price).round(2),
            "units": draw_counts(rng, compute_demand(price) * np.exp(shock), 0.15),
        }
    )
    return Market(frame, compute_demand, "brand")


def generate_phones(
    seed, form, *, reaction=0.5, speed=0.3, family_count=48, period_count=410, median_units=4.0
):
    """Generate phones in two-day periods, in families of three storage sizes with life cycles.

    Prices fall with age and partly follow the competitor, who from the next period on closes the
    fraction `speed` of the gap to `reaction` times our price change. `form` is "nested logit",
    within families, or "index".
    """
    rng, shape = np.random.default_rng(seed), (period_count, family_count, 3)
    family_shape = (period_count, family_count, 1)
    brand = rng.integers(4, size=(family_count, 1))
    period = np.arange(period_count)[:, None, None]
    launch = rng.integers(-150, period_count - 10, (family_count, 1)) + rng.choice(
        [0, 0, 20], shape[1:]
    )
    age = period - launch
    is_listed = (age >= 0) & (age < rng.integers(170, 260, (family_count, 1)))
    scaled_age = np.maximum(age, 0) / 100
    list_price = np.array([850, 600, 400, 250])[brand] * rng.lognormal(0, 0.12, (family_count, 1))
    list_price = list_price * np.array([1, 1.15, 1.4])

    log_market = -0.12 * scaled_age
    own_deviation = draw_sticky_prices(rng, shape, 0.1, 0.045)
    own_deviation += draw_sticky_prices(rng, family_shape, 0.05, 0.025)
    competitor_gap = draw_autoregression(rng, shape, 0.04, 0.9) + rng.normal(0, 0.005, shape)
    followed_gap, price_gap = np.zeros(shape[1:]), np.zeros(shape)
    for index in range(period_count):
        competitor_gap[index] += reaction * followed_gap
        price_gap[index] = own_deviation[index] + 0.3 * competitor_gap[index]
        followed_gap += speed * (price_gap[index] - followed_gap)

    decline = rng.uniform(0.7, 1.3, (family_count, 1)) + 0.1 * brand
    season = 0.12 * np.cos(2 * np.pi * (period / 182.6 + rng.random()))
    level = np.log1p(-0.5 * np.exp(-12 * scaled_age)) - decline * scaled_age + season
    level = (
        level
        + draw_autoregression(rng, shape, 0.1, 0.97)
        + rng.normal(0, 0.04, (period_count, 1, 1))
    )
    level += 0.5 - 0.15 * brand + rng.normal(0, 0.4, (family_count, 1))
    level += np.log(median_units) + 1.2 * (log_market + competitor_gap)

    def select_listed(values):
        return np.broadcast_to(values, shape)[is_listed]

    period_index, family, storage = np.nonzero(is_listed)
    nests = pd.factorize(period_index * family_count + family)[0]
    popularity = select_listed(np.array([0, 0.15, -0.3]) + rng.normal(0, 0.2, shape[1:]))
    sensitivity = select_listed(2.4 + 0.4 * brand + rng.normal(0, 0.2, shape[1:]))

    def compute_demand(price):
        log_ratio = np.log(price / select_listed(list_price))
        effect = popularity - sensitivity * log_ratio
        if form == "nested logit":
            effect -= 0.45 * np.log(sum_by_group(np.exp(effect), nests) / 3)
        else:
            effect += 1.2 * average_others(log_ratio, nests)
        return np.exp(select_listed(level) + effect)

    price = select_listed(list_price * np.exp(log_market + price_gap)).round()
    frame = pd.DataFrame(
        {
            "date": pd.Timestamp("2023-01-01") + pd.to_timedelta(2 * period_index, unit="D"),
            "sku": [f"E{number:03}" for number in 3 * family + storage],
            "family": [f"F{number:02}" for number in family],
            "brand": np.array(list("ABCD"))[select_listed(brand)],
            "storage_gb": np.array([128, 256, 512])[storage],
            "competitor_price": select_listed(
                list_price * np.exp(log_market + competitor_gap)
            ).round(),
            "cost": select_listed(
                list_price * np.exp(log_market) * rng.uniform(0.55, 0.65, shape[1:])
            ).round(),
            "price": price,
            "units": draw_counts(rng, compute_demand(price)),
        }
    )
    return Market(frame, compute_demand, "family", 1.2, reaction)


MARKET_GENERATORS = {
    "Shelf, nested logit": partial(generate_shelf, form="nested logit"),
    "Shelf, price indices": partial(generate_shelf, form="index"),
    "Shelf, no substitution": partial(generate_shelf, form="independent"),
    "Phones, nested logit": partial(generate_phones, form="nested logit"),
    "Phones, no reaction": partial(generate_phones, form="index", reaction=0.0),
}
