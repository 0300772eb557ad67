"""Regret of `adaptive`, Vowpal Wabbit and the paper's algorithms on generated markets.

Vowpal Wabbit's configuration is selected from a grid, separately for each market.
"""

import argparse
from functools import partial

import pandas as pd
from scipy.stats import gmean
from support import vowpal
from support.markets import CUSTOM_MARKET_FACTORIES, PAPER_MARKETS

from sepreplay import named_policy, replay, synthetic_market
from sepreplay.study.figures import make_paper_trial

REPAIRED_POLICIES = ["asmlpe", "asmlce", "asmnpe", "asmlpe-sc", "asmnpe-sc", "rps"]
# The algorithm that the paper runs on each market, where it is not `asmlpe`.
PAPER_POLICY_BY_MARKET = {"power": "asmlce", "kinked": "asmnpe"}
PEER_COLUMNS = ["Vowpal Wabbit", "linear-greedy", "repaired"]


def compute_final_regrets(market, factories, run_count, **replay_options):
    """Return the relative regret at the horizon, with a row per run and a column per policy."""
    runs = replay(market, factories, runs=run_count, **replay_options).runs
    final_rows = runs[(runs["step"] == runs["step"].max()) & runs["policy"].isin(list(factories))]
    return final_rows.pivot(index="run", columns="policy", values="relative_regret")


def measure_policies(market, as_printed_factory, run_count, **replay_options):
    names = ["adaptive", "linear-greedy", *REPAIRED_POLICIES]
    factories = {name: named_policy(name, market) for name in names}
    if as_printed_factory:
        factories["as printed"] = as_printed_factory
    regrets = compute_final_regrets(market, factories, run_count, **replay_options)
    means = regrets.mean()
    return {
        "adaptive": means["adaptive"],
        "worst run": regrets["adaptive"].max(),
        "as printed": means.get("as printed"),
        "linear-greedy": means["linear-greedy"],
        "repaired": means[REPAIRED_POLICIES].min(),
        "best repaired policy": means[REPAIRED_POLICIES].idxmin(),
    }


def measure_vowpal(market, tuning_run_count, run_count, **replay_options):
    # The tuning runs are the first evaluation runs, so any selection bias favors Vowpal Wabbit.
    compute_regrets = partial(compute_final_regrets, market, **replay_options)
    best_name = compute_regrets(vowpal.POLICY_GRID, tuning_run_count).mean().idxmin()
    regrets = compute_regrets({best_name: vowpal.POLICY_GRID[best_name]}, run_count)
    return {"Vowpal Wabbit": regrets[best_name].mean(), "best configuration": best_name}


def print_records(records):
    table = pd.DataFrame.from_dict(records, orient="index").dropna(axis=1, how="all")
    print(table.to_string(float_format="{:.2%}".format), flush=True)
    return table


def main(
    run_count=50,
    horizon=10_000,
    seed=2027,
    with_vowpal=True,
    vowpal_tuning_run_count=2,
    vowpal_run_count=5,
    n_jobs=-1,
):
    replay_options = {"horizon": horizon, "random_state": seed, "n_jobs": n_jobs}

    def measure_market(market, as_printed_factory=None):
        record = measure_policies(market, as_printed_factory, run_count, **replay_options)
        if with_vowpal:
            record |= measure_vowpal(
                market, vowpal_tuning_run_count, vowpal_run_count, **replay_options
            )
        return record

    paper_records = {}
    for label, (market_name, market_options, target_regret) in PAPER_MARKETS.items():
        market = synthetic_market(market_name, **market_options)
        policy_name = PAPER_POLICY_BY_MARKET.get(market_name, "asmlpe")
        trial = make_paper_trial(market_name, policy_name, 0, 0, as_printed=True)
        factory = named_policy(trial.policy, market, **trial.options)
        paper_records[label] = {"target": target_regret} | measure_market(market, factory)
    paper_table = print_records(paper_records)

    custom_table = print_records(
        {
            label: measure_market(build_market())
            for label, build_market in CUSTOM_MARKET_FACTORIES.items()
        }
    )
    ratios = custom_table["adaptive"] / custom_table.filter(PEER_COLUMNS).min(axis=1)
    print(f"adaptive's regret over the best peer's, geometric mean: {gmean(ratios):.2f}")
    return pd.concat({"paper": paper_table, "custom": custom_table})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n_jobs", type=int, nargs="?", default=-1, help="as in joblib")
    main(**vars(parser.parse_args()))
