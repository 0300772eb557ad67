"""The share of the optimal profit gain that recommended prices capture, on generated panels.

Each model is fitted on all but the last week (for the phones, five periods), and prices the test
rows within 20% of the observed prices. That limit is the true optimum's only constraint. CatBoost,
at its defaults and with the same features, maximizes each item's profit on a price grid.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from support.generators import generate_grocery_panel

import sepfit
from sepfit.evaluation.baselines import BaselineFeatures, CatBoostBaseline

MAX_CHANGE = 0.2
MAX_PHONE_RUN_COUNT = 4
PHONE_TEST_PERIOD_COUNT = 5
SWEEP_COUNT = 6
PRICE_FACTORS = np.linspace(1 - MAX_CHANGE, 1 + MAX_CHANGE, 81)[:, None]


def build_grocery_case(seed, demand_form, **options):
    """Return the training and test sales, the true demand function and the optimal prices."""
    dataset = generate_grocery_panel(seed, demand_form, **options)
    sales = sepfit.read_sales(dataset.X.assign(units=dataset.y))
    train, test = sales.split(1 - 1 / dataset.X["week"].nunique())
    compute_demand = partial(dataset.compute_demand, test.frame)
    store_codes, product_codes = (pd.factorize(test.X[name])[0] for name in ("store", "product"))

    def compute_store_profit(price):
        return np.bincount(store_codes, (price - test.cost) * compute_demand(price))[store_codes]

    # Coordinate ascent, one product at a time in all stores.
    optimal_price = observed_price = test.X["price"].to_numpy()
    for product in np.tile(np.unique(product_codes), SWEEP_COUNT):
        grid = np.where(product_codes == product, PRICE_FACTORS * observed_price, optimal_price)
        optimal_price = maximize_on_grid(grid, compute_store_profit)
    return train, test, compute_demand, optimal_price


def build_phone_case(seed, item_count=200, period_count=300):
    """As `build_grocery_case`, for low-volume sales at prices that are already near the optimum."""
    phones = sepfit.datasets.make_phone_sales(
        n_items=item_count, n_periods=period_count, random_state=seed
    )
    train, test = sepfit.read_sales(phones.frame).split(1 - PHONE_TEST_PERIOD_COUNT / period_count)

    def compute_demand(price):
        return phones.truth.units(np.append(train.X["price"], price))[len(train) :]

    grid, cost = PRICE_FACTORS * test.X["price"].to_numpy(), test.cost.to_numpy()
    optimal_price = maximize_on_grid(grid, lambda price: (price - cost) * compute_demand(price))
    return train, test, compute_demand, optimal_price


def maximize_on_grid(grid, compute_profit):
    """Return the price with the highest profit in each column of `grid`."""
    best_indices = np.argmax([compute_profit(price) for price in grid], axis=0)
    return grid[best_indices, np.arange(grid.shape[1])]


CASE_BUILDERS = {
    "power": partial(build_grocery_case, demand_form="power"),
    "linear": partial(build_grocery_case, demand_form="linear"),
    "power, one store of 40": partial(
        build_grocery_case, demand_form="power", store_count=1, product_count=40
    ),
    "phones": build_phone_case,
    "logit": partial(build_grocery_case, demand_form="logit"),
    "index": partial(build_grocery_case, demand_form="index"),
    "index, large common shocks": partial(
        build_grocery_case, demand_form="index", common_shock_std=0.1
    ),
}


def measure_captured_gain(train, test, compute_demand, optimal_price, with_catboost):
    X, observed_price, cost = test.X, test.X["price"].to_numpy(), test.cost.to_numpy()
    observed_profit = (observed_price - cost) @ compute_demand(observed_price)

    def compute_gain(price):
        return (price - cost) @ compute_demand(price) - observed_profit

    model = sepfit.SeparableDemandRegressor(**train.roles).fit(train.X, train.y)
    review = sepfit.review_prices(model, X, cost=cost, max_change=MAX_CHANGE)
    conservative_prices = sepfit.recommend_prices(
        model, X, cost=cost, max_change=MAX_CHANGE, confidence=0.975
    )
    true_gain = compute_gain(review.prices["recommended_price"].to_numpy())
    optimal_gain, totals = compute_gain(optimal_price), review.totals
    record = {
        "sepfit": true_gain / optimal_gain,
        "at_97.5%": compute_gain(conservative_prices["recommended_price"].to_numpy())
        / optimal_gain,
        "changed_share": totals.changed_share,
        "diversion": model.substitution_.diversion,
        "predicted_over_true": totals.gain / (true_gain or np.nan),
        "coverage": totals.gain_lower <= true_gain <= totals.gain_upper,
    }
    if with_catboost:
        baseline = CatBoostBaseline.fit(BaselineFeatures.from_sales(train), train, 0, -1)
        catboost_price = maximize_on_grid(
            PRICE_FACTORS * observed_price,
            lambda price: (price - cost) * baseline.predict(X.assign(price=price)),
        )
        record["catboost"] = compute_gain(catboost_price) / optimal_gain
    return record


def main(first_seed=9001, run_count=20, catboost_run_count=3, case_builders=CASE_BUILDERS):
    records = pd.DataFrame(
        {"panel": name}
        | measure_captured_gain(*build_case(first_seed + run), run < catboost_run_count)
        for name, build_case in case_builders.items()
        for run in range(min(run_count, MAX_PHONE_RUN_COUNT) if name == "phones" else run_count)
    )
    by_panel = records.groupby("panel", sort=False)
    table = by_panel.mean().assign(sepfit_min=by_panel["sepfit"].min())
    if catboost_run_count:
        paired_means = records.dropna(subset="catboost").groupby("panel").mean()
        table["uncaptured_ratio"] = (1 - paired_means["sepfit"]) / (1 - paired_means["catboost"])
    print(table.round(3).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--runs", type=int, dest="run_count")
    parser.add_argument(
        "--catboost-runs",
        type=int,
        dest="catboost_run_count",
        help="number of seeds on which CatBoost, the slowest step, runs too",
    )
    main(**vars(parser.parse_args()))
