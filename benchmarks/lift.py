"""Predicted against realized lift on real files, and the category elasticity of orange juice."""

import argparse
from pathlib import Path

import pandas as pd

import sepfit


def main(directory):
    juice_sales = sepfit.read_sales(directory / "orange_juice.csv.gz")
    breakfast_sales = sepfit.read_sales(
        directory / "breakfast.csv.gz", products=directory / "breakfast_products.csv"
    )
    tables = {}
    for name, sales in [("orange juice", juice_sales), ("breakfast", breakfast_sales)]:
        tables[name] = sepfit.backtest_lift(sales)
        print(name, tables[name].round(3).to_string(index=False), sep="\n")

    model = sepfit.SeparableDemandRegressor(**juice_sales.roles).fit(juice_sales.X, juice_sales.y)
    scenario = sepfit.what_if(model, juice_sales, plan=juice_sales.blanket_plan(-0.1))
    print("\norange juice, all prices reduced by 10%", *scenario.summary(), sep="\n")
    review = sepfit.review_next_period(model, juice_sales)
    print("\norange juice, recommended prices", *review.summary(), sep="\n")
    return pd.concat(tables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", type=Path, help="contains the orange juice and breakfast files"
    )
    main(**vars(parser.parse_args()))
