"""Demand curve error of sepfit, EconML and CatBoost's partial dependence, on generated data.

The curve is the mean demand over a sample of contexts, between the 5th and 95th percentiles of the
price. Its error is the RMS error of the centered curve over the true curve's standard deviation.
"""

import argparse
import time
from importlib import import_module

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from scipy.stats import gmean
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import FunctionTransformer
from support.generators import CURVE_GENERATORS

import sepfit

CATBOOST_OPTIONS = {"verbose": False, "allow_writing_files": False}
PRICE_COUNT = 50


def estimate_sepfit_curve(dataset, rows, prices):
    model = sepfit.SeparableDemandRegressor(**dataset.roles).fit(dataset.X, dataset.y)
    return model.price_response(rows).units(prices[None, :]).mean(axis=0)


def estimate_econml_curve(dataset, rows, prices):
    """Fit LinearDML with three folds, a ten-piece linear spline and CatBoost nuisance models."""
    from econml.dml import LinearDML

    treatment = dataset.X[["price"]].to_numpy()
    knots = np.quantile(treatment, np.linspace(0, 1, 11))
    booster = CatBoostRegressor(300, learning_rate=0.12, **CATBOOST_OPTIONS)
    model = LinearDML(
        model_y=booster,
        model_t=MultiOutputRegressor(booster),
        treatment_featurizer=FunctionTransformer(
            lambda price: np.clip(price, knots[:-1], knots[1:])
        ),
        cv=3,
        random_state=0,
    )
    groups = dataset.X[dataset.roles["time"]] if dataset.roles else None
    model.fit(dataset.y, treatment, W=dataset.X.drop(columns="price").to_numpy(), groups=groups)
    return np.array([model.ate(T0=prices[0], T1=price).item() for price in prices])


def estimate_catboost_curve(dataset, rows, prices):
    model = CatBoostRegressor(**CATBOOST_OPTIONS).fit(dataset.X, dataset.y)
    return np.array([model.predict(rows.assign(price=price)).mean() for price in prices])


METHODS = {
    "sepfit": estimate_sepfit_curve,
    "econml": estimate_econml_curve,
    "catboost": estimate_catboost_curve,
}


def measure_curve_error(dataset, method, context_count):
    rows = dataset.X.sample(context_count, random_state=0)
    prices = np.linspace(*dataset.X["price"].quantile([0.05, 0.95]), PRICE_COUNT)
    true_curve = np.array([dataset.compute_demand(rows, price).mean() for price in prices])
    start_time = time.perf_counter()
    curve = METHODS[method](dataset, rows, prices)
    seconds = time.perf_counter() - start_time
    return {"error": np.std(curve - true_curve) / np.std(true_curve), "seconds": seconds}


def main(
    seeds=(9001, 9002), generators=CURVE_GENERATORS, methods=tuple(METHODS), context_count=300
):
    if "econml" in methods:
        import_module("econml.dml")  # Keeps the import out of the first measured time.
    records = pd.DataFrame(
        {"generator": name, "method": method}
        | measure_curve_error(generate_dataset(seed), method, context_count)
        for name, generate_dataset in generators.items()
        for seed in seeds
        for method in methods
    )
    table = records.pivot_table(index="generator", columns="method", sort=False)
    print(table.round(3).to_string())
    if "sepfit" in methods and len(methods) > 1:
        ratios = table["error"].drop(columns="sepfit").rdiv(table["error"]["sepfit"], axis=0)
        print("\nsepfit's error over each peer's:", ratios.round(2).to_string(), sep="\n")
        print(f"geometric mean: {gmean(ratios).round(2)}")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--seeds", type=int, nargs="+")
    main(**vars(parser.parse_args()))
