"""Coverage of the 95% intervals of row elasticities, on generated data."""

import argparse

import numpy as np
import pandas as pd
from support.generators import CURVE_GENERATORS, generate_assortment

import sepfit

GENERATORS = CURVE_GENERATORS | {"heterogeneous items, 12,000": generate_assortment}


def measure_intervals(dataset, sample_size):
    model = sepfit.SeparableDemandRegressor(**dataset.roles).fit(dataset.X, dataset.y)
    rows = dataset.X.sample(sample_size, random_state=0)
    estimates, true_elasticity = model.elasticity(rows), dataset.compute_elasticities(rows)
    lower, upper = estimates["elasticity_lower"], estimates["elasticity_upper"]
    return {
        "coverage": ((lower <= true_elasticity) & (true_elasticity <= upper)).mean(),
        "relative width": np.nanmedian((lower - upper) / true_elasticity),
        "relative bias": np.nanmedian(estimates["elasticity"] / true_elasticity - 1),
        "identified": estimates["identified"].mean(),
    }


def main(first_seed=9101, run_count=10, generators=GENERATORS, sample_size=1000):
    records = pd.DataFrame(
        {"generator": name} | measure_intervals(generate_dataset(seed), sample_size)
        for name, generate_dataset in generators.items()
        for seed in range(first_seed, first_seed + run_count)
    )
    table = records.groupby("generator", sort=False).mean()
    print(table.round(3).to_string())
    print(f"overall coverage: {records['coverage'].mean():.3f}")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--runs", type=int, dest="run_count")
    main(**vars(parser.parse_args()))
