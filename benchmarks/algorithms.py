"""Mean relative regret of the paper's algorithms, repaired and as printed, on its markets."""

import argparse

import pandas as pd

from sepreplay import named_policy, replay, synthetic_market
from sepreplay.study.figures import make_paper_trial

# Market name, market options and policy name.
CASES = [
    ("hyperbolic", {}, "asmlpe"),
    ("tent", {}, "asmlpe"),
    ("tent", {"n_features": 10}, "asmlpe"),
    ("tent", {"price_range": (0.1, 1.6)}, "asmlpe"),
    ("interacting", {}, "asmlpe"),
    ("power", {}, "asmlce"),
    ("kinked", {}, "asmnpe"),
    *[("additive", {}, name) for name in ("asmlpe", "asmlpe-sc", "asmnpe", "asmnpe-sc")],
]
# `as_printed` for each variant that gets the paper's parameters, such as its slope bounds.
AS_PRINTED_BY_VARIANT = {"paper's parameters": False, "as printed": True}


def build_variant_factories(market, market_name, policy_name):
    factories = {"default": named_policy(policy_name, market)}
    if market_name != "additive":  # The paper has no parameters for this market.
        for variant, as_printed in AS_PRINTED_BY_VARIANT.items():
            trial = make_paper_trial(market_name, policy_name, 0, 0, as_printed=as_printed)
            factories[variant] = named_policy(policy_name, market, **trial.options)
    return factories


def main(run_count=50, horizon=10_000, seed=2027, n_jobs=-1):
    regrets = {}
    for market_name, market_options, policy_name in CASES:
        market = synthetic_market(market_name, **market_options)
        factories = build_variant_factories(market, market_name, policy_name)
        result = replay(
            market, factories, horizon=horizon, runs=run_count, random_state=seed, n_jobs=n_jobs
        )
        label = f"{policy_name} on {market_name} {market_options or ''}".strip()
        regrets[label] = result.summary()["relative_regret"][list(factories)]
    table = pd.DataFrame(regrets).T
    print(table.to_string(float_format="{:.2%}".format))
    return table


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
