"""Regret of `adaptive`, with and without a warm start, and the paper's policies on fitted markets.

The market is fitted to the later half of each sales file, and the warm start to the earlier half.
"""

import argparse
from pathlib import Path

import pandas as pd

import sepfit
from sepreplay import market_with_warm_start, replay
from sepreplay.policy_factories import build_policy_factories

PAPER_POLICIES = ["asmlpe", "asmlce", "asmnpe", "asmlpe-sc", "asmnpe-sc"]


def measure_regrets(market, warm_start, **replay_options):
    factories = build_policy_factories(
        market, ["adaptive", "linear-greedy", *PAPER_POLICIES], warm_start=warm_start
    )
    trace = replay(market, factories, **replay_options).trace()
    regret = trace.pivot(index="step", columns="policy", values="relative_regret")
    final_regret, early_regret = regret.iloc[-1], regret.iloc[len(regret) // 10 - 1]
    return {
        "adaptive": final_regret["adaptive"],
        "best paper policy": final_regret[PAPER_POLICIES].min(),
        "linear-greedy": final_regret["linear-greedy"],
        "first tenth, cold": early_regret["adaptive"],
        "first tenth, warm": early_regret["adaptive-warm"],
    }


def main(sales_paths, links=("identity", "log"), run_count=10, horizon=None, seed=2027, n_jobs=-1):
    """With `horizon=None`, each run replays every row of the market."""
    replay_options = {"horizon": horizon, "runs": run_count, "random_state": seed, "n_jobs": n_jobs}
    regrets = {}
    for path in sales_paths:
        sales = sepfit.read_sales(path)
        for link in links:
            model = sepfit.SeparableDemandRegressor(**sales.roles, link=link)
            market, warm_start = market_with_warm_start(model, sales)
            for curve_label, is_uncertain in [("point estimate", False), ("draws", True)]:
                market.uncertain = is_uncertain
                regrets[path.name, link, curve_label] = measure_regrets(
                    market, warm_start, **replay_options
                )
    table = pd.DataFrame(regrets).T
    print(table.to_string(float_format="{:.2%}".format))
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sales_paths", metavar="SALES", nargs="+", type=Path)
    main(**vars(parser.parse_args()))
