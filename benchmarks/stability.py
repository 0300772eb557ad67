"""Interval widths and stability on real files, against a separate regression for each item.

The regression is Poisson, or two-stage least squares with instruments, on the log price, the
promotion flags and any stated discount. Its standard errors are Newey-West.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from support.real_files import READ_OPTIONS, read_real_file

import sepfit

MAX_ITEM_COUNT = 300


def compute_regression_width(rows, roles):
    """Return the width of the elasticity's 95% interval, or infinity if it is unidentified."""
    log_price = np.log(rows[roles["price"]])
    terms = [log_price, *(rows[name].astype(float) for name in roles.get("promotion", []))]
    if regular_price_column := roles.get("regular_price"):
        terms[0] = np.log(rows[regular_price_column].fillna(rows[roles["price"]]))
        terms.append(log_price - terms[0])
    design = np.column_stack(
        [terms[0], np.ones(len(rows)), *(term for term in terms[1:] if np.ptp(term))]
    )
    if np.ptp(terms[0]) == 0 or len(rows) <= design.shape[1] + 1 or not rows["y"].any():
        return np.inf
    covariance_options = {"cov_type": "HAC", "cov_kwds": {"maxlags": round(len(rows) ** (1 / 3))}}
    if instruments := roles.get("instruments"):
        log_units, first_stage = (
            np.log(rows["y"]),
            sm.OLS(log_price, sm.add_constant(rows[instruments])),
        )
        projected_design = np.column_stack([first_stage.fit().fittedvalues, design[:, 1:]])
        slopes = np.linalg.lstsq(projected_design, log_units)[0]
        regression = sm.OLS(log_units - (design - projected_design) @ slopes, projected_design).fit(
            **covariance_options
        )
    else:
        regression = sm.GLM(rows["y"].to_numpy(float), design, sm.families.Poisson()).fit(
            **covariance_options
        )
    return 2 * 1.96 * np.asarray(regression.bse)[0]


def measure_file(directory, file_name):
    sales = read_real_file(directory, file_name)
    roles, start_time = sales.roles, time.perf_counter()
    model = sepfit.SeparableDemandRegressor(**roles).fit(sales.X, sales.y)
    seconds, table = time.perf_counter() - start_time, sepfit.item_elasticities(model, sales)

    def compute_shift(**options):
        refitted_model = sepfit.SeparableDemandRegressor(**roles, **options).fit(sales.X, sales.y)
        change = sepfit.item_elasticities(refitted_model, sales)["elasticity"] - table["elasticity"]
        return change.abs().median()

    by_item = sales.X.assign(y=sales.y).groupby(roles["item"] or np.zeros(len(sales)))
    item_frames = [rows for _, rows in by_item][:: 1 + by_item.ngroups // MAX_ITEM_COUNT]
    with warnings.catch_warnings(action="ignore"):
        widths = [compute_regression_width(rows, roles) for rows in item_frames]
    return {
        "file": file_name,
        "link": model.link_,
        "elasticity": table["elasticity"].median(),
        "promotion": table["promotion_elasticity"].median(),
        "identified": table["identified"].mean(),
        "width": (table["elasticity_upper"] - table["elasticity_lower"]).median(),
        "regression_width": np.median(np.nan_to_num(widths, nan=np.inf)),
        "seed_shift": compute_shift(random_state=1),
        "fold_shift": compute_shift(cv=4),
        "seconds": seconds,
    }


def main(directory, file_names=tuple(READ_OPTIONS)):
    table = pd.DataFrame(measure_file(directory, file_name) for file_name in file_names)
    print(table.round(3).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains the files in support/real_files.py")
    main(**vars(parser.parse_args()))
