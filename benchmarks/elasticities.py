"""Item elasticities and recommended prices on generated panels, against fixed-effects regressions.

The regression's error is that of its best specification for each kind of panel, selected post hoc.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from support.panels import PANEL_GENERATORS
from support.regressions import estimate_elasticities

import sepfit

PEER_PREFIX = "peer: "


def compute_profit_gain(panel, model, sales, fallback_price):
    """Return the true relative profit gain of the recommended prices in the next period."""
    review = panel.items.merge(sepfit.review_next_period(model, sales).prices, how="left")
    last_rows = panel.frame.groupby(sales.roles["item"]).tail(1)
    cost = panel.items.merge(last_rows, how="left")["cost"]

    def compute_profit(price_column):
        price = review[price_column].fillna(fallback_price).fillna(1)
        profit = (price - cost) * panel.compute_demand(price.to_numpy())
        return profit[review["price"].notna()].sum()

    return compute_profit("recommended_price") / compute_profit("price") - 1


def measure_panel(kind, generate_panel, seed, with_pyfixest):
    panel = generate_panel(seed)
    sales = sepfit.read_sales(panel.frame, item=list(panel.items.columns), **panel.read_options)
    model = sepfit.SeparableDemandRegressor(**sales.roles, n_jobs=1).fit(sales.X, sales.y)
    table = panel.items.merge(sepfit.item_elasticities(model, sales), how="left")
    price = table["price"].fillna(table["price"].median()).to_numpy()
    true_elasticity, has_estimate = panel.compute_elasticities(price), table["elasticity"].notna()
    error = (table["elasticity"] - true_elasticity)[has_estimate]
    is_covered = (table["elasticity_lower"] <= true_elasticity) & (
        true_elasticity <= table["elasticity_upper"]
    )
    peer_estimates = estimate_elasticities(panel, price) if with_pyfixest else {}
    return {
        "kind": kind,
        "bias": error.mean(),
        "coverage": is_covered[has_estimate].mean(),
        "identified": table["identified"][has_estimate].astype(float).mean(),
        "identity_link": model.link_ == "identity",
        "gain": compute_profit_gain(panel, model, sales, table["price"]),
        "squared_error": np.mean(error**2),
    } | {
        PEER_PREFIX + specification: np.mean((estimate - true_elasticity)[has_estimate] ** 2)
        for specification, estimate in peer_estimates.items()
    }


def summarize_records(records):
    by_kind = records.groupby("kind", sort=False)
    means = by_kind.mean(skipna=False)
    table = means[["bias", "coverage", "identified", "identity_link", "gain"]].assign(
        min_gain=by_kind["gain"].min(), error=np.sqrt(means["squared_error"])
    )
    peer_errors = np.sqrt(means.filter(like=PEER_PREFIX))
    if peer_errors.empty:
        return table
    table = table.assign(peer_error=peer_errors.min(axis=1), best_peer=peer_errors.idxmin(axis=1))
    return table.assign(ratio=table["error"] / table["peer_error"])


def main(first_seed=7001, run_count=20, generators=PANEL_GENERATORS, with_pyfixest=True, n_jobs=-1):
    tasks = (
        delayed(measure_panel)(kind, generate_panel, seed, with_pyfixest)
        for kind, generate_panel in generators.items()
        for seed in range(first_seed, first_seed + run_count)
    )
    table = summarize_records(pd.DataFrame(Parallel(n_jobs)(tasks)))
    print(table.round(3).to_string())
    if with_pyfixest:
        print(f"geometric mean of ratio: {gmean(table['ratio']):.2f}")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--runs", type=int, dest="run_count")
    main(**vars(parser.parse_args()))
