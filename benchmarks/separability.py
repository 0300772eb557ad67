"""Size and power of the separability test at the 5% level, on generated data."""

import argparse
from functools import partial

import pandas as pd
from support.generators import PRICE_EFFECTS, generate_chain_wide_prices, generate_cross_section

import sepfit


def generate_interaction(seed, slope_increase, row_count):
    """Scale the price effect by `1 + slope_increase` in the rows where `x6` exceeds 0.5."""
    dataset = generate_cross_section(seed, "curved", "weak", "gaussian", row_count)
    price_effect = PRICE_EFFECTS["curved"](dataset.X["price"])
    interaction = slope_increase * (dataset.X["x6"] > 0.5) * (price_effect - price_effect.mean())
    return dataset.X, dataset.y + interaction, {}


def generate_separable_panel(seed, store_count, week_count):
    dataset = generate_chain_wide_prices(seed, store_count, week_count)
    return dataset.X, dataset.y, dataset.roles


def main(
    first_seed=9101, run_count=20, row_count=3000, store_count=20, week_count=100, case_names=None
):
    """With `case_names=None`, all cases run."""
    generate_rows = partial(generate_interaction, row_count=row_count)
    generators = {
        "separable": partial(generate_rows, slope_increase=0),
        "separable, chain-wide prices": partial(
            generate_separable_panel, store_count=store_count, week_count=week_count
        ),
        "25% steeper in half the rows": partial(generate_rows, slope_increase=0.25),
        "50% steeper in half the rows": partial(generate_rows, slope_increase=0.5),
    }
    rejection_counts = {}
    for name in case_names or generators:
        rejection_counts[name] = sum(
            sepfit.check_separability(sepfit.SeparableDemandRegressor(**roles), X, y).rejected
            for X, y, roles in map(generators[name], range(first_seed, first_seed + run_count))
        )
        print(f"{name}: rejected in {rejection_counts[name]} of {run_count}")
    return pd.Series(rejection_counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--runs", type=int, dest="run_count")
    main(**vars(parser.parse_args()))
