"""Coverage of the 95% intervals of `evaluate_rule`, on decision logs of `adaptive`."""

import argparse

import numpy as np
import pandas as pd

from sepfit import InputError
from sepreplay import DecisionLog, Guarded, evaluate_rule, make_policy

PRICE_LADDER = [1, 1.4, 1.8, 2.2, 2.6, 3]
OUT_OF_RANGE_PRICE = 3.4
# The logging policy's price ladder, and the options of `evaluate_rule`.
CASES = {"ladder": (PRICE_LADDER, {}), "kernel of 0.15": (None, {"kernel_width": 0.15})}


def compute_demand(price, contexts):
    return 3.5 + 2 * contexts[:, 0] - price


def generate_log(seed, ladder, period_count, rows_per_period):
    """Run `adaptive` against Poisson demand, restricted to the prices in `ladder` if given."""
    rng, decisions, units = np.random.default_rng(seed), [], []
    policy = make_policy("adaptive", price_range=(1, 3), n_features=1, random_state=seed)
    if ladder:
        policy = Guarded(policy, ladder=ladder, random_state=seed)
    contexts = rng.random((period_count, rows_per_period, 1))
    for period_contexts in contexts:
        decisions.append(decision := policy.decide(period_contexts))
        units.append(rng.poisson(compute_demand(decision.price, period_contexts)))
        policy.learn(decision, units[-1])
    return DecisionLog.of(decisions, units, contexts=np.concatenate(contexts))


def compute_rule_prices(contexts):
    return np.where(contexts[:, 0] < 0.5, 1.8, 2.2)


def measure_coverage(log, **options):
    prices = compute_rule_prices(log.contexts)
    true_revenue = prices @ compute_demand(prices, log.contexts)
    try:
        estimates = evaluate_rule(log, compute_rule_prices, **options).drop("logged")
    except InputError:
        return pd.DataFrame({"rejected": [1]}, ["doubly_robust"])
    lower, upper = estimates["revenue_lower"], estimates["revenue_upper"]
    is_covered = (lower < true_revenue) & (true_revenue < upper)
    half_width = (upper - lower) / 2 / true_revenue
    return pd.DataFrame({"rejected": 0, "coverage": 1.0 * is_covered, "half_width": half_width})


def main(first_seed=1000, run_count=200, period_count=50, rows_per_period=100):
    tables = {}
    for name, (ladder, options) in CASES.items():
        records = pd.concat(
            measure_coverage(generate_log(seed, ladder, period_count, rows_per_period), **options)
            for seed in range(first_seed, first_seed + run_count)
        )
        tables[name] = records.groupby(level=0).mean()
        print(name, tables[name].round(3), sep="\n")
    log = generate_log(0, PRICE_LADDER, period_count, rows_per_period)
    try:
        evaluate_rule(log, OUT_OF_RANGE_PRICE)
    except InputError as error:
        print(f"A price of {OUT_OF_RANGE_PRICE}:", error)
    return pd.concat(tables)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
