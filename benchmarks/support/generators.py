"""Generated sales with a known price effect, for the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

PRICE_EFFECTS = {
    "straight": lambda price: 16 - 1.1 * price,
    "curved": lambda price: 24 * np.exp(-price / 6),
    "kinked": lambda price: 13 - 0.5 * price - 1.3 * np.maximum(price - 8, 0),
}
# The standard deviation of the price given the context, by strength of confounding. That of the
# price's conditional mean is about 1.
PRICE_NOISE_STD = {"weak": 1.0, "strong": 0.35}


@dataclass(frozen=True)
class GeneratedDataset:
    """`compute_demand(X, price)` returns the true expected units."""

    X: pd.DataFrame
    y: np.ndarray
    compute_demand: Callable
    roles: dict

    def compute_elasticities(self, X):
        price = X["price"].to_numpy()
        difference = self.compute_demand(X, price * (1 + 1e-6)) - self.compute_demand(
            X, price * (1 - 1e-6)
        )
        return difference / (2e-6 * self.compute_demand(X, price))


def compute_context_effect(X):
    x = X.filter(like="x").to_numpy().T
    return 4 * np.sin(np.pi * x[0] * x[1]) + 6 * (x[2] - 0.5) ** 2 + 2 * x[3] + 1.5 * (x[4] > 0.6)


def draw_contexts(rng, row_count):
    return pd.DataFrame(rng.random((row_count, 8))).add_prefix("x")


def generate_cross_section(seed, shape, confounding, noise, row_count):
    """Generate eight uniform features, and prices that increase with the context effect.

    `noise` is "gaussian" (standard deviation 1), "counts" (Poisson, mean about 3) or "log counts"
    (the same, with multiplicative price and context effects).
    """
    rng, compute_price_effect = np.random.default_rng(seed), PRICE_EFFECTS[shape]
    X = draw_contexts(rng, row_count)
    price_noise = rng.normal(0, PRICE_NOISE_STD[confounding], row_count)
    X["price"] = np.maximum(5.5 + 0.6 * compute_context_effect(X) + price_noise, 1)

    def compute_demand(X, price):
        total_effect = compute_price_effect(price) + compute_context_effect(X)
        if noise == "log counts":
            return 3 * np.exp(0.25 * (total_effect - 11))
        return total_effect + 5 if noise == "gaussian" else 0.3 * np.maximum(total_effect, 0.1)

    expected_units = compute_demand(X, X["price"].to_numpy())
    y = rng.normal(expected_units, 1) if noise == "gaussian" else rng.poisson(expected_units)
    return GeneratedDataset(X, y, compute_demand, {})


def generate_chain_wide_prices(seed, store_count=60, week_count=150):
    """Generate a panel with one price and one demand shock per week, and store fixed effects."""
    rng = np.random.default_rng(seed)
    week, store = np.divmod(np.arange(store_count * week_count), store_count)
    X = draw_contexts(rng, len(week)).assign(week=week, store=store)
    X["x3"] = (0.5 + 0.5 * np.sin(2 * np.pi * np.arange(week_count) / 52))[week]
    X["price"] = 7 + 1.5 * X["x3"] + rng.normal(0, 1, week_count)[week]
    store_size = rng.lognormal(0, 0.5, store_count)

    def compute_demand(X, price):
        context_factor = np.exp(0.15 * compute_context_effect(X))
        return 20 * store_size[X["store"]] * context_factor * (price / 8) ** -2

    shocks = rng.lognormal(-0.005, 0.1, week_count)[week]
    y = rng.poisson(compute_demand(X, X["price"].to_numpy()) * shocks)
    return GeneratedDataset(X, y, compute_demand, {"item": "store", "time": "week"})


def generate_assortment(seed, item_count=200, week_count=60, elasticity_std=0.4):
    """Generate items whose elasticities differ by kind, and by `elasticity_std` within a kind.

    The standard deviation of an item's log price is between 0.02 and 0.15.
    """
    rng = np.random.default_rng(seed)
    week, item = np.divmod(np.arange(item_count * week_count), item_count)
    kind = rng.integers(4, size=item_count)
    elasticity = np.minimum(
        np.array([-1.2, -1.8, -2.4, -3])[kind] + rng.normal(0, elasticity_std, item_count), -0.2
    )
    reference_price = rng.lognormal(1 + 0.3 * kind, 0.3)
    base_units = rng.lognormal(2.3, 1, item_count)
    X = pd.DataFrame({"week": week, "item": item, "kind": np.array(list("abcd"))[kind][item]})
    X["season"] = np.sin(2 * np.pi * week / 26)
    X["display"] = (rng.random(len(X)) < 0.1).astype(int)
    log_price_std = rng.uniform(0.02, 0.15, item_count)[item]
    X["price"] = reference_price[item] * np.exp(
        log_price_std * (rng.normal(size=len(X)) + 0.5 * X["season"] - X["display"])
    )

    def compute_demand(X, price):
        lift = np.exp(0.2 * X["season"] + 0.3 * X["display"]).to_numpy()
        price_ratio = price / reference_price[X["item"]]
        return base_units[X["item"]] * lift * price_ratio ** elasticity[X["item"]]

    y = rng.poisson(compute_demand(X, X["price"].to_numpy()) * rng.gamma(25, 1 / 25, len(X)))
    return GeneratedDataset(X, y, compute_demand, {"item": "item", "time": "week"})


def generate_grocery_panel(
    seed, demand_form, store_count=5, product_count=12, week_count=104, common_shock_std=0.03
):
    """Generate weekly sales and costs. Prices depend on season, display and a store-week shock.

    `demand_form` is "power" or "linear" for independent items. For substitutes it is "logit"
    (multinomial choice with an outside option) or "index" (demand depends on the unweighted mean of
    the other products' log prices). `compute_demand(X, price)` needs all rows of each store-week.
    """
    rng, item_count = np.random.default_rng(seed), store_count * product_count
    week, item = np.divmod(np.arange(item_count * week_count), item_count)
    store, product = np.divmod(item, product_count)
    reference_price = rng.lognormal(1.2, 0.3, product_count)
    price_sensitivity = rng.uniform(1.6, 3.6, product_count)
    base_units = np.outer(
        rng.lognormal(0, 0.3, store_count), rng.lognormal(3.5, 0.6, product_count)
    )
    X = pd.DataFrame({"week": week, "store": store, "product": product})
    X["season"] = np.sin(2 * np.pi * week / 52)
    X["display"] = (rng.random(len(X)) < 0.1).astype(int)
    shock = rng.normal(0, common_shock_std, (week_count, store_count))[week, store]
    log_price_ratio = 0.04 * X["season"] - 0.08 * X["display"] + shock + rng.normal(0, 0.1, len(X))
    X["price"] = (reference_price[product] * np.exp(log_price_ratio)).round(2)
    X["cost"] = (reference_price * rng.uniform(0.4, 0.8, product_count)).round(2)[product]

    def compute_demand(X, price):
        store, product = (X[name].to_numpy(int) for name in ("store", "product"))
        store_week = pd.factorize(X["week"].to_numpy(int) * store_count + store)[0]
        price_ratio, slope = price / reference_price[product], price_sensitivity[product]
        season, display = 0.25 * X["season"].to_numpy(), 0.3 * X["display"].to_numpy()
        item_units, store_units = base_units[store, product], base_units.sum(axis=1)[store]
        if demand_form == "linear":
            return item_units * np.maximum(1 + season + display - slope * (price_ratio - 1), 0.02)
        if demand_form == "logit":
            odds = 1.5 * item_units / store_units * np.exp(display - slope * (price_ratio - 1))
            share = odds / (1 + np.bincount(store_week, odds)[store_week])
            return store_units / 0.6 * np.exp(season) * share
        log_ratio = np.log(price_ratio)
        price_index = (np.bincount(store_week, log_ratio)[store_week] - log_ratio) / (
            product_count - 1
        )
        cross_effect = price_index if demand_form == "index" else 0.0
        return item_units * np.exp(season + display + cross_effect) * price_ratio**-slope

    y = rng.poisson(compute_demand(X, X["price"].to_numpy()) * rng.gamma(25, 1 / 25, len(X)))
    return GeneratedDataset(X, y, compute_demand, {"item": ["store", "product"], "time": "week"})


def generate_endogenous_prices(seed, row_count=50_000):
    """Generate prices that depend on an unobserved demand shock and on an observed instrument."""
    rng = np.random.default_rng(seed)
    X, unobserved_shock = draw_contexts(rng, row_count), rng.normal(size=row_count)
    X["wholesale"] = np.exp(1 + 0.2 * X["x5"] + rng.normal(0, 0.1, row_count))
    log_markup = (
        0.03 * compute_context_effect(X) + 0.04 * unobserved_shock + rng.normal(0, 0.04, row_count)
    )
    X["price"] = 3 * X["wholesale"] ** 0.8 * np.exp(log_markup)

    def compute_demand(X, price):
        return 10 * np.exp(0.15 * compute_context_effect(X)) * (price / 8) ** -2

    y = rng.poisson(compute_demand(X, X["price"].to_numpy()) * np.exp(0.25 * unobserved_shock))
    return GeneratedDataset(X, y, compute_demand, {})


CURVE_GENERATORS = {
    f"{shape}, {confounding}, {noise}, {row_count:,}": partial(
        generate_cross_section,
        shape=shape,
        confounding=confounding,
        noise=noise,
        row_count=row_count,
    )
    for shape, confounding, noise, row_count in [
        ("straight", "weak", "gaussian", 3_000),
        ("curved", "strong", "gaussian", 3_000),
        ("kinked", "weak", "gaussian", 10_000),
        ("curved", "weak", "log counts", 10_000),
        ("curved", "weak", "gaussian", 30_000),
        ("kinked", "strong", "gaussian", 30_000),
        ("straight", "strong", "counts", 30_000),
        ("curved", "strong", "gaussian", 100_000),
    ]
} | {"chain-wide prices, 9,000": generate_chain_wide_prices}


def generate_sales_export(store_count, product_count=55, week_count=156, seed=0):
    """Generate a chain's weekly export with IDs, promotion flags and columns that leak the units.

    The true elasticity is -2.
    """
    rng = np.random.default_rng(seed)
    week, store, product = np.mgrid[:week_count, :store_count, :product_count].reshape(3, -1)
    reference_price = (
        rng.uniform(2, 7, product_count)[product] * rng.uniform(0.95, 1.05, store_count)[store]
    )
    half_year_factor = rng.uniform(0.97, 1.03, (week_count // 26 + 1, product_count))
    regular_price = (reference_price * half_year_factor[week // 26, product]).round(2)
    discount = (rng.random(len(week)) < 0.25) * rng.uniform(0.1, 0.4, len(week))
    feature, display = (rng.random((2, len(week))) < 0.03 + 0.25 * (discount > 0)).astype(int)
    price = (regular_price * (1 - discount)).round(2)
    base_units = rng.lognormal(2.5, 0.6, (store_count, product_count))
    lift = np.exp(0.4 * feature + 0.5 * display + 0.15 * np.sin(2 * np.pi * week / 52))
    expected_units = base_units[store, product] * lift * (price / reference_price) ** -2
    units = rng.poisson(expected_units * rng.gamma(12, 1 / 12, len(week)))
    visits = rng.binomial(units, 0.87)
    return pd.DataFrame(
        {
            "week_end_date": pd.date_range("2021-01-06", periods=week_count, freq="7D")[week],
            "store_num": 300 + 7 * store,
            "upc": 1_111_000_000 + 4099 * product,
            "units": units,
            "visits": visits,
            "hhs": rng.binomial(visits, 0.97),
            "spend": (units * price).round(2),
            "price": price,
            "base_price": regular_price,
            "feature": feature,
            "display": display,
            "tpr_only": ((discount > 0) & (feature + display == 0)).astype(int),
        }
    )
