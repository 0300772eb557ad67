"""Test errors and elasticities of sepfit, CatBoost and LightGBM on real sales files.

All get the same rows and features, train on the first 80% of the periods, and use their defaults.
"""

import argparse
from pathlib import Path

import pandas as pd
from scipy.stats import gmean
from support.real_files import READ_OPTIONS, read_real_file

import sepfit
from sepfit.evaluation import metrics
from sepfit.evaluation.baselines import BaselineFeatures, CatBoostBaseline

TRAIN_SHARE = 0.8


def fit_lightgbm(features, train):
    """Return the prediction function of a Poisson LightGBM model."""
    from lightgbm import LGBMRegressor

    def encode_features(X):
        """Number the columns, because LightGBM rejects some characters in column names."""
        return features(X).pipe(lambda table: table.set_axis(range(table.shape[1]), axis=1))

    booster = LGBMRegressor(objective="poisson", verbose=-1).fit(encode_features(train.X), train.y)
    return lambda X: booster.predict(encode_features(X))


def measure_file(directory, file_name, with_lightgbm):
    train, test = read_real_file(directory, file_name).split(TRAIN_SHARE)
    features = BaselineFeatures.from_sales(train)
    model = sepfit.SeparableDemandRegressor(**train.roles).fit(train.X, train.y)
    predictors = {
        "sepfit": model.predict,
        "catboost": CatBoostBaseline.fit(features, train, 0, -1).predict,
    }
    if with_lightgbm:
        predictors["lightgbm"] = fit_lightgbm(features, train)

    def predict_units(price_change):
        X = test.X.assign(**test.X[test.price_columns] * (1 + price_change))
        return pd.DataFrame({method: predict(X) for method, predict in predictors.items()})

    predictions = predict_units(0)
    errors = predictions.sub(test.y.to_numpy(float), axis=0)
    period_codes = pd.factorize(test.X[test.roles["time"]])[0]
    table = metrics.compute_error_ratios(errors**2, "catboost", period_codes, 0).join(
        metrics.compute_price_sensitivity(
            predict_units(-metrics.PRICE_STEP), predictions, predict_units(metrics.PRICE_STEP)
        )
    )
    table["wape"] = errors.abs().sum() / test.y.sum()
    identified_share = model.elasticity(test.X)["identified"].mean()
    print(f"\n{file_name}: {model.link_} link, identified in {identified_share:.0%} of test rows")
    print(table.round(3).to_string(), flush=True)
    return table


def main(directory, file_names=tuple(READ_OPTIONS), with_lightgbm=True):
    table = pd.concat({name: measure_file(directory, name, with_lightgbm) for name in file_names})
    mse_ratios = table["mse_ratio"].unstack().loc[list(file_names)]
    ratio_to_best_peer = mse_ratios["sepfit"] / mse_ratios.drop(columns="sepfit").min(axis=1)
    print(ratio_to_best_peer.round(3).to_string())
    print(f"geometric mean: {gmean(ratio_to_best_peer):.3f}")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains the files in support/real_files.py")
    main(**vars(parser.parse_args()))
