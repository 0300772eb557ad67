"""Errors eight periods ahead on real sales files: sepfit, a regression and recursive LightGBM.

The forecast origins are spread over the last fifth of the periods. Every method gets the sales up
to the origin, and the prices and context of the periods after it. sepfit and LightGBM are fitted
once, at the first origin. The regression is refitted at each origin, in three specifications, of
which the best for each file is chosen after seeing the results.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from forecasts import TRAIN_SHARE, fit_lightgbm
from scipy.stats import gmean
from support.real_files import READ_OPTIONS, read_real_file

import sepfit
from sepfit.core.grouping import compute_group_codes
from sepfit.evaluation.backtests import forecast_rows
from sepfit.evaluation.baselines import BaselineFeatures
from sepfit.sales.panel.features import build_features
from sepfit.sales.recipe_schema import decode_recipe

HORIZON, MAX_ORIGIN_COUNT = 8, 8
RECENT_PERIOD_COUNT = 13  # The window of the regression's recent item levels.
MAX_DUMMY_COUNT = 12
# The prices of the milk trial first change within its last eight periods.
FILE_NAMES = tuple(name for name in READ_OPTIONS if name != "milk_trial.xlsx")


def forecast_recursively(predict, sales, periods, origin):
    """Predict one period at a time, with the predictions as the sales in the history features."""
    recipe, frame = decode_recipe(sales.recipe), sales.frame[periods < origin + HORIZON].copy()
    units = frame[sales.y.name].to_numpy(float, copy=True)
    for period in range(origin, origin + HORIZON):
        is_current = periods[: len(frame)] == period
        X = build_features(frame.assign(**{sales.y.name: units}), recipe)
        units[is_current] = predict(X[is_current])
    return units[periods[: len(frame)] >= origin]


def forecast_regressions(sales, periods, origin):
    """Return Poisson forecasts with item effects: plain, with a trend, and with recent levels."""
    import pyfixest

    X = sales.X[periods < origin + HORIZON]
    periods, items = periods[: len(X)], compute_group_codes(X, sales.roles["item"] or [])
    names = X.columns.drop([sales.roles["time"], *(sales.roles["item"] or [])])
    terms = [pd.DataFrame({"trend": periods / origin}, X.index)]
    for name in names[~names.str.startswith("history_")]:
        if X[name].groupby(items).nunique(dropna=False).max() == 1:
            continue
        if pd.api.types.is_numeric_dtype(X[name]):
            values = (
                np.log(X[name])
                if "price" in name.lower() or name in sales.price_columns
                else X[name]
            )
            terms.append(
                values.replace(-np.inf, np.nan).pipe(lambda column: column.fillna(column.median()))
            )
        elif X[name].nunique() <= MAX_DUMMY_COUNT:
            terms.append(pd.get_dummies(X[name], drop_first=True))
    design = pd.concat(terms, axis=1).astype(float)
    design = design.set_axis([f"x{index}" for index in range(design.shape[1])], axis=1)
    rows, forecasts = design.assign(item=items, units=sales.y[: len(X)]), {}
    for name, columns in {"plain": design.columns[1:], "trend": design.columns}.items():
        with warnings.catch_warnings(action="ignore"):
            coefficients = pyfixest.fepois(
                f"units ~ {' + '.join(columns)} | item",
                rows[periods < origin],
                vcov="iid",
                separation_check=[],
            ).coef()
        factor = np.exp(design[coefficients.index] @ coefficients).to_numpy()
        windows = {name: origin} | ({"recent": RECENT_PERIOD_COUNT} if name == "plain" else {})
        for window_name, length in windows.items():
            last_period = (
                pd.Series(np.where(periods < origin, periods, -1)).groupby(items).transform("max")
            )
            weight = (periods < origin) & (periods > last_period - length)
            level = np.bincount(items, weight * rows["units"]) / np.maximum(
                np.bincount(items, weight * factor), 1e-300
            )
            forecasts[f"regression, {window_name}"] = (level[items] * factor)[periods >= origin]
    return forecasts


def choose_origins(period_count):
    last_origin = period_count - HORIZON
    first_origin = min(round(TRAIN_SHARE * period_count), last_origin)
    return np.unique(np.linspace(first_origin, last_origin, MAX_ORIGIN_COUNT).astype(int))


def forecast_with_peers(sales, periods, origins):
    """Return each origin's test rows, with their horizon, units and the peers' forecasts."""
    train, _ = sales.split(origins[0] / (periods[-1] + 1))
    predict, tables = fit_lightgbm(BaselineFeatures.from_sales(train), train), []
    for origin in origins:
        is_test = (periods >= origin) & (periods < origin + HORIZON)
        columns = {
            "origin": origin,
            "horizon": periods[is_test] - origin + 1,
            "units": sales.y[is_test],
        }
        columns["lightgbm"] = forecast_recursively(predict, sales, periods, origin)
        tables.append(pd.DataFrame(columns | forecast_regressions(sales, periods, origin)))
    return pd.concat(tables)


def forecast_with_sepfit(model, sales, periods, origins):
    return pd.concat(
        forecast_rows(
            model,
            sales.split(origin / (periods[-1] + 1))[0],
            sales.frame[(periods >= origin) & (periods < origin + HORIZON)],
        )
        for origin in origins
    )


def score_forecasts(table, forecasts):
    """Return sepfit's errors over each peer's, at the last horizon and over all horizons."""
    table = table.assign(sepfit=forecasts["expected_units"].to_numpy())
    is_covered = table["units"].between(*forecasts[["units_lower", "units_upper"]].to_numpy().T)
    is_scored = table["sepfit"].notna()
    errors = table.drop(columns=["origin", "horizon", "units"]).sub(table["units"], axis=0)[
        is_scored
    ]
    is_last = table["horizon"][is_scored] == HORIZON
    losses = {
        "mse": errors[is_last] ** 2,
        "mae": errors[is_last].abs(),
        "mse_all_horizons": errors**2,
    }
    record = {}
    for metric, loss in losses.items():
        mean = loss.mean()
        record[f"{metric}_over_regression"] = mean["sepfit"] / mean.filter(like="regression").min()
        record[f"{metric}_over_lightgbm"] = mean["sepfit"] / mean["lightgbm"]
    return record | {"coverage": is_covered[is_scored].mean()}


def measure_file(directory, file_name):
    sales = read_real_file(directory, file_name)
    periods = pd.factorize(sales.X[sales.roles["time"]])[0]
    origins = choose_origins(periods[-1] + 1)
    train, _ = sales.split(origins[0] / (periods[-1] + 1))
    model = sepfit.SeparableDemandRegressor(**train.roles).fit(train.X, train.y)
    return score_forecasts(
        forecast_with_peers(sales, periods, origins),
        forecast_with_sepfit(model, sales, periods, origins),
    )


def main(directory, file_names=FILE_NAMES):
    table = pd.DataFrame([measure_file(directory, name) for name in file_names], list(file_names))
    table.loc["geometric mean"] = gmean(table)
    print(table.round(3).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains the files in support/real_files.py")
    main(**vars(parser.parse_args()))
