"""The elasticity with and without an instrument, on generated data with endogenous prices."""

import argparse

import pandas as pd
from support.generators import generate_endogenous_prices

import sepfit

TRUE_ELASTICITY = -2


def measure_elasticities(dataset):
    record = {}
    for label, instruments in {"uninstrumented": None, "instrumented": "wholesale"}.items():
        model = sepfit.SeparableDemandRegressor(instruments=instruments).fit(dataset.X, dataset.y)
        estimates = model.elasticity(dataset.X)
        lower, upper = estimates["elasticity_lower"], estimates["elasticity_upper"]
        is_covered = (lower < TRUE_ELASTICITY) & (upper > TRUE_ELASTICITY)
        record[label] = estimates["elasticity"].median()
        record[f"{label} coverage"] = is_covered.mean()
    return record | {"first-stage F": model.instrument_strength_}


def main(seeds=(9001, 9002, 9003, 9004, 9005), row_count=50_000):
    records = [measure_elasticities(generate_endogenous_prices(seed, row_count)) for seed in seeds]
    table = pd.DataFrame(records, list(seeds))
    print(table.round(2).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--seeds", type=int, nargs="+")
    main(**vars(parser.parse_args()))
