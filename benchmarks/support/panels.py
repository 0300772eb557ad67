"""Generated sales panels, each with a known demand function and one property of real files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter


@dataclass(frozen=True)
class Panel:
    """`compute_demand(price)` returns the next period's expected units at these regular prices.

    It has one value for each row of `items`, and excludes that period's shocks. `controls` are the
    regression terms for the covariates that affect demand.
    """

    frame: pd.DataFrame
    items: pd.DataFrame
    compute_demand: Callable
    controls: list[str] = field(default_factory=list)
    read_options: dict = field(default_factory=dict)

    def compute_elasticities(self, price):
        """Return each item's elasticity with the other prices held constant."""
        price_factors = 1 + 1e-5 * np.eye(len(price))
        perturbed_demand = np.array(
            [self.compute_demand(price * factor)[item] for item, factor in enumerate(price_factors)]
        )
        return (perturbed_demand / self.compute_demand(price) - 1) / 1e-5


def draw_autoregression(rng, shape, std, autocorrelation):
    shocks = rng.normal(0, std, shape)
    shocks[1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1.0], [1.0, -autocorrelation], shocks, axis=0)


def draw_sticky_prices(rng, shape, change_rate, std):
    periods = np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    latest_change = np.maximum.accumulate((rng.random(shape) < change_rate) * periods)
    return np.take_along_axis(rng.normal(0, std, shape), latest_change, axis=0)


def draw_counts(rng, mean, noise_std=0.2):
    return rng.poisson(mean * rng.gamma(noise_std**-2, noise_std**2, np.shape(mean)))


def generate_chain(
    seed,
    trait="plain",
    *,
    product_count=15,
    store_count=4,
    week_count=104,
    median_units=20.0,
    change_rate=0.12,
):
    """Generate weekly sales with chain-wide regular prices and autoregressive demand levels.

    Elasticities have a mean of -1.6, and standard deviations of 0.45 between products and 0.15
    between a product's stores.
    """
    rng, shape = np.random.default_rng(seed), (week_count, product_count, store_count)
    product_shape, week = (week_count, product_count, 1), np.arange(week_count)[:, None, None]
    price_sensitivity = rng.normal(1.6, 0.45, (product_count, 1)) + rng.normal(0, 0.15, shape[1:])
    price_sensitivity = np.maximum(price_sensitivity, 0.3)
    reference_price = rng.uniform(2, 9, (product_count, 1))
    base_units = median_units * rng.lognormal(0, 0.6, shape[1:])
    season = np.broadcast_to(np.sin(2 * np.pi * (week / 52 + rng.random())), shape)
    level = (
        draw_autoregression(rng, shape, 0.1, 0.95)
        + (0.35 if trait == "additive" else 0.15) * season
    )
    shock = rng.normal(0, 0.04, (week_count, 1, 1)) + rng.normal(0, 0.05, product_shape)
    log_regular = np.broadcast_to(draw_sticky_prices(rng, product_shape, change_rate, 0.08), shape)
    log_discount, price_index, extra_columns = np.zeros(shape), np.ones(shape), {}

    match trait:
        case "peaks" | "store peaks":
            event_shape = (week_count, 1, store_count if trait == "store peaks" else 1)
            peak = (rng.random(event_shape) < 0.12) * rng.uniform(0.25, 0.7, event_shape)
            log_regular = log_regular - 0.25 * peak * (rng.random(product_shape) < 0.75)
            shock = shock + peak
        case "promotions" | "unmarked promotions":
            is_start = rng.random(product_shape) < 0.1
            first_discount = is_start * np.log(rng.uniform(0.65, 0.9, product_shape))
            is_extended = rng.random(product_shape) < 0.4
            second_discount = np.roll(first_discount, 1, axis=0) * is_extended
            log_discount = np.broadcast_to(np.minimum(first_discount, second_discount), shape)
            discount_sensitivity = rng.normal(1.4, 0.3, (product_count, 1))
            shock = shock - discount_sensitivity * log_discount + 0.2 * (log_discount < 0)
        case "price test":
            is_testing = week >= week_count - 12
            log_regular = is_testing * np.log(rng.choice([0.9, 1.1], shape[1:]))
        case "inflation":
            price_index = price_index * 1.17 ** ((week - week_count + 1) / 52)
        case "independent prices":
            log_regular = rng.normal(0, 0.12, shape)
        case "hidden demand":
            unobserved_shock = rng.normal(0, 0.2, shape)
            log_wholesale = draw_sticky_prices(rng, shape, 0.3, 0.1)
            log_regular = 0.7 * log_wholesale + 0.15 * unobserved_shock
            shock = shock + unobserved_shock
            extra_columns = {"wholesale": (0.5 * reference_price * np.exp(log_wholesale)).round(3)}

    def compute_demand(log_ratio, level):
        match trait:
            case "additive":
                return base_units * np.maximum(
                    1 + level - price_sensitivity * np.expm1(log_ratio), 0.02
                )
            case "logit":
                utility = -1.1 * price_sensitivity * np.expm1(log_ratio)
                odds = 1.5 * base_units / base_units.sum(axis=0) * np.exp(utility)
                share = odds / (1 + odds.sum(axis=-2, keepdims=True))
                return base_units.sum(axis=0) / 0.6 * np.exp(level) * share
            case "kinked":
                log_ratio = log_ratio + 0.6 * np.maximum(log_ratio, 0) - 0.3 * log_ratio
        return base_units * np.exp(level - price_sensitivity * log_ratio)

    if trait == "reactive":
        log_regular = log_regular / 2
        units, smoothed_log_units = np.zeros(shape), np.zeros(shape[1:])
        for period in range(week_count):
            log_regular[period] += 0.3 * smoothed_log_units + rng.normal(0, 0.03, shape[1:])
            expected_units = compute_demand(log_regular[period], level[period])
            units[period] = draw_counts(rng, expected_units * np.exp(shock[period]))
            log_relative_units = np.log((units[period] + 0.5) / base_units)
            smoothed_log_units = 0.6 * smoothed_log_units + 0.4 * log_relative_units
    else:
        units = draw_counts(rng, compute_demand(log_regular + log_discount, level) * np.exp(shock))
    if trait == "typing error":
        units[rng.integers(week_count), rng.integers(product_count), 0] *= 1000
    if trait == "promotions":
        extra_columns = {"regular_price": (reference_price * np.exp(log_regular)).round(2)}

    index_levels = [
        pd.date_range("2023-01-02", periods=week_count, freq="7D"),
        [f"P{number:03}" for number in range(product_count)],
        [f"S{number}" for number in range(store_count)],
    ]
    nominal_price = reference_price * price_index
    columns = {
        "price": (nominal_price * np.exp(log_regular + log_discount)).round(2),
        "cost": (nominal_price * rng.uniform(0.4, 0.7, reference_price.shape)).round(2),
        "temperature": (12 + 9 * season).round(1),
        "units": units.astype(int),
    }
    row_index = pd.MultiIndex.from_product(index_levels, names=["week", "sku", "store"])
    frame = pd.DataFrame(
        {name: values.ravel() for name, values in (columns | extra_columns).items()}, row_index
    ).reset_index()
    items = frame[["sku", "store"]].head(product_count * store_count)
    if trait == "unbalanced":
        first_week = rng.integers(-30, week_count - 25, shape[1:])
        end_week = first_week + rng.integers(40, 120, shape[1:])
        is_listed = (week >= first_week) & (week < end_week) & (rng.random(shape) < 0.9)
        frame = frame[is_listed.ravel()]
    return Panel(
        frame,
        items,
        lambda price: compute_demand(
            np.log(price.reshape(shape[1:]) / reference_price), level[-1]
        ).ravel(),
        ["temperature"],
        {"instruments": "wholesale"} if trait == "hidden demand" else {},
    )


def generate_electronics(seed, item_count=80, period_count=180):
    """Generate low-volume sales in two-day periods, with life cycles and a competitor's price.

    The mean elasticities of the five brands range from -1.8 to -5.
    """
    rng, shape = np.random.default_rng(seed), (period_count, item_count)
    brand, period = rng.integers(5, size=item_count), np.arange(period_count)[:, None]
    price_sensitivity = np.linspace(1.8, 5, 5)[brand] + rng.normal(0, 0.3, item_count)
    list_price = np.array([900, 650, 450, 300, 180])[brand] * rng.lognormal(0, 0.2, item_count)
    age = period - rng.integers(-60, period_count - 30, item_count)
    is_listed = (age >= 0) & (age < rng.integers(100, 200, item_count))
    scaled_age = np.maximum(age, 0) / 100
    markdown = -0.04 * np.floor(4 * scaled_age * rng.uniform(0.6, 1.4, item_count))
    log_competitor_price = draw_autoregression(rng, shape, 0.05, 0.9)
    log_ratio = markdown + 0.4 * log_competitor_price + draw_sticky_prices(rng, shape, 0.15, 0.04)
    season = 0.3 * np.exp(-(((period - 150) / 6) ** 2))
    life_cycle = (
        np.log1p(-0.6 * np.exp(-12 * scaled_age)) - rng.uniform(0.8, 1.6, item_count) * scaled_age
    )
    level = life_cycle + log_competitor_price + season + draw_autoregression(rng, shape, 0.12, 0.97)
    level += np.log(3) + rng.normal(0, 0.7, item_count)
    columns = {
        "date": pd.Timestamp("2024-01-01").to_datetime64() + period * np.timedelta64(2, "D"),
        "sku": np.array([f"E{number:03}" for number in range(item_count)]),
        "brand": np.array(list("ABCDE"))[brand],
        "age": 2 * age,
        "competitor_price": (list_price * np.exp(log_competitor_price - 0.14 * scaled_age)).round(),
        "cost": (
            list_price * np.exp(-0.14 * scaled_age) * rng.uniform(0.55, 0.75, item_count)
        ).round(),
        "price": (list_price * np.exp(log_ratio)).round(),
        "units": draw_counts(rng, np.exp(level - price_sensitivity * log_ratio)),
    }
    return Panel(
        pd.DataFrame(
            {name: np.broadcast_to(values, shape)[is_listed] for name, values in columns.items()}
        ),
        pd.DataFrame({"sku": columns["sku"]}),
        lambda price: np.exp(level[-1]) * (price / list_price) ** -price_sensitivity,
        ["age", "I(age**2)", "np.log1p(age)", "np.log(competitor_price)"],
    )


def _bind_chain(trait="plain", **options):
    return partial(generate_chain, trait=trait, **options)


PANEL_GENERATORS = {
    "Plain": _bind_chain(),
    "Unmarked peak weeks": _bind_chain("peaks"),
    "Peaks in single stores": _bind_chain("store peaks"),
    "Promotions, with a regular price": _bind_chain("promotions"),
    "Promotions, unmarked": _bind_chain("unmarked promotions"),
    "Prices follow recent sales": _bind_chain("reactive"),
    "Prices rarely change": _bind_chain(change_rate=0.02),
    "A 12-week price test": _bind_chain("price test"),
    "Inflation of 17% a year": _bind_chain("inflation"),
    "Under one unit a week": _bind_chain(median_units=0.6),
    "Items come and go": _bind_chain("unbalanced"),
    "Three periods": _bind_chain("independent prices", product_count=60, week_count=3),
    "One item": _bind_chain(product_count=1, store_count=1, week_count=208, change_rate=0.3),
    "One cell 1,000 times too large": _bind_chain("typing error"),
    "Hidden demand, an instrument": _bind_chain("hidden demand"),
    "Additive and seasonal": _bind_chain("additive"),
    "Kinked demand": _bind_chain("kinked"),
    "Logit substitutes": _bind_chain("logit"),
    "Electronics with life cycles": generate_electronics,
}
