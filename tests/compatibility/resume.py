"""Load stored files, use them through the public API, and print the results as JSON.

`python resume.py KIND SALES FILE...` runs in a separate process, so loading cannot depend on the
modules that a test has imported. `files/format_1/expected_*.json` is its output under the release
that wrote those files, so it may use only the public API of that release.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import sepfit
import sepreplay

ITEM_IDS = ["tea", "jam", "oil", "rye"]


def evaluate_model(path, sales_path):
    model = sepfit.load(path)
    sales = sepfit.read_sales(sales_path, recipe=sepfit.load_recipe(path))
    X = sales.next_period()
    plan = pd.DataFrame({"sku": ["p0"], "price_change": [-0.2], "display": [1]})
    scenario = sepfit.what_if(model, sales, plan=plan, n_periods=2)
    review = sepfit.review_next_period(model, sales, plan=plan)
    return {
        "predictions": model.predict(sales.X.tail(100)),
        "elasticities": model.elasticity(X).to_numpy(float),
        "curves": model.demand_curve(X.head(4), [1.5, 2.5, 4]).to_numpy(float),
        "scenario_units": scenario.rows["expected_units"],
        "recommended_prices": review.prices["recommended_price"],
        "importances": model.feature_importances_,
        "noise": [model.noise_.constant, model.noise_.linear, model.noise_.quadratic],
        "dip_and_diversion": [model.dip_, model.substitution_.diversion],
    }


def simulate_demand(price, rng):
    return 4.5 - price + 0.3 * rng.standard_normal(len(price))


def decide_batch(policy, period, rng):
    terms = sepreplay.Terms(item=ITEM_IDS * 5, period=period, cost=0.2)
    return policy.decide(rng.random((20, 2)), terms)


def resume_policy(path, sales_path):
    policy, rng = sepreplay.load_policy(path), np.random.default_rng(1)
    results = {"awaiting": [decision.id for decision in policy.awaiting]}
    for decision in policy.awaiting:
        results[f"candidates_{decision.id}"] = decision.candidates[0]
        policy.learn(decision, simulate_demand(decision.price, rng))
    for period in range(100, 112):
        decision = decide_batch(policy, period, rng)
        policy.learn(decision, simulate_demand(decision.price, rng))
        results[f"prices_{period}"] = decision.price[:4]
    return results


def append_period(history, prices, rng):
    """Return `history` with generated sales at `prices` for the next period."""
    rows = history[history["date"] == history["date"].max()].assign(
        date=prices["date"].iloc[0], price=prices["price"].to_numpy(), display=0
    )
    mean_units = 60 * (rows["price"] / (2 + rows["sku"].str[1:].astype(int) / 4)) ** -2
    return pd.concat([history, rows.assign(units=rng.poisson(mean_units))], ignore_index=True)


def resume_shop(path, sales_path):
    shop, rng = sepreplay.Shop.load(path), np.random.default_rng(1)
    history, results = pd.read_csv(sales_path, parse_dates=["date"]), {}
    for period in range(3):
        prices = shop.decide(sepfit.read_sales(history, recipe=shop.recipe))
        history = append_period(history, prices, rng)
        feedback = shop.learn(sepfit.read_sales(history, recipe=shop.recipe))
        results[f"prices_{period}"] = prices[["previous_price", "price", "held"]].to_numpy(float)
        results[f"feedback_{period}"] = list(feedback)
    return results | {"logged_demand": shop.log.demand}


if __name__ == "__main__":
    file_kind, sales_path, *paths = sys.argv[1:]
    compute_results = {"model": evaluate_model, "policy": resume_policy, "shop": resume_shop}[
        file_kind
    ]
    results = {Path(path).stem: compute_results(path, sales_path) for path in paths}
    print(json.dumps(results, default=lambda values: values.tolist()))
