"""Bias by category, with generated demand on the breakfast file's real prices and displays."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from support.panels import draw_autoregression, draw_counts

import sepfit

CATEGORY_ELASTICITIES = [-1.2, -1.6, -2.0, -2.4]
ITEM_COLUMNS = ["store_id", "upc_id"]


def read_breakfast_prices(directory):
    rows = pd.read_csv(directory / "breakfast.csv.gz").query("price > 0 and base_price > 0")
    products = pd.read_csv(directory / "breakfast_products.csv")[["upc_id", "category"]]
    columns = [*ITEM_COLUMNS, "price", "base_price", "feature", "display", "units"]
    return rows[columns].assign(week=pd.to_datetime(rows["week_end_date"])).merge(products)


def generate_units(frame, seed, store_count):
    """Return the rows of `store_count` stores with generated units, and their true elasticities."""
    rng = np.random.default_rng(seed)
    stores = rng.choice(frame["store_id"].unique(), store_count, replace=False)
    rows = frame[frame["store_id"].isin(stores)].copy()
    item = rows.groupby(ITEM_COLUMNS).ngroup()
    week, product, category = (
        pd.factorize(rows[name], sort=True)[0] for name in ("week", "upc_id", "category")
    )
    product_deviation = rng.normal(0, 0.3, product.max() + 1)[product]
    elasticity = np.array(CATEGORY_ELASTICITIES)[category] + product_deviation
    log_price_ratio = np.log(rows["price"] / rows["base_price"])
    log_regular = np.log(rows["base_price"] / rows.groupby(item)["base_price"].transform("median"))
    log_regular += np.maximum(log_price_ratio, 0)
    log_discount = np.minimum(log_price_ratio, 0)
    effect = elasticity * log_regular + (elasticity - 1) * log_discount + 0.4 * rows["feature"]
    effect += 0.5 * rows["display"] + rng.normal(0, 0.08, week.max() + 1)[week]
    effect += draw_autoregression(rng, (week.max() + 1, item.max() + 1), 0.15, 0.95)[week, item]
    base_units = rows.groupby(item)["units"].transform("median")
    rows["units"] = draw_counts(rng, base_units * np.exp(effect))
    return rows, elasticity


def measure_bias(frame, seed, store_count):
    rows, true_elasticity = generate_units(frame, seed, store_count)
    sales = sepfit.read_sales(rows)
    model = sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    items = rows.assign(expected=true_elasticity).groupby(ITEM_COLUMNS, as_index=False).first()
    table = sepfit.item_elasticities(model, sales).merge(
        items[[*ITEM_COLUMNS, "category", "expected"]].astype(sales.X[ITEM_COLUMNS].dtypes)
    )
    return table.assign(
        bias=table["elasticity"] - table["expected"],
        coverage=table["expected"].between(table["elasticity_lower"], table["elasticity_upper"]),
    )


def main(directory, first_seed=7001, run_count=20, store_count=6):
    frame = read_breakfast_prices(directory)
    seeds = range(first_seed, first_seed + run_count)
    records = pd.concat(measure_bias(frame, seed, store_count) for seed in seeds)
    table = records.groupby("category")[["bias", "coverage"]].mean()
    print(table.round(3).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument(
        "directory", type=Path, help="contains breakfast.csv.gz and breakfast_products.csv"
    )
    parser.add_argument("--runs", type=int, dest="run_count")
    main(**vars(parser.parse_args()))
