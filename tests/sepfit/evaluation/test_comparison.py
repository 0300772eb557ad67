"""`compare_models`: metrics, baselines, bootstrap intervals and figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.metrics import mean_squared_error, r2_score

import sepfit
from sepfit.evaluation.baselines import BaselineFeatures, LinearBaseline
from sepfit.evaluation.metrics import compute_error_ratios


@pytest.fixture(scope="module")
def comparison(phone_sales):
    return sepfit.compare_models(phone_sales)


def test_metrics_match_reference_definitions(comparison):
    assert list(comparison.table.index) == ["separable", "separable_log", "catboost", "linear"]
    actual, dates = comparison.test.y, comparison.test.X["date"]
    for name, predicted in comparison.predictions.items():
        row = comparison.table.loc[name]
        assert row["mse"] == pytest.approx(mean_squared_error(actual, predicted))
        assert row["squared_error_std"] == pytest.approx(np.std((actual - predicted) ** 2))
        r2 = [
            r2_score(period_units, predicted[period_units.index])
            for _, period_units in actual.groupby(dates)
        ]
        assert row["mean_r2"] == pytest.approx(np.mean(r2))
        assert row["wape"] == pytest.approx((actual - predicted).abs().sum() / actual.sum())
        assert row["mse_ratio"] == pytest.approx(row["mse"] / comparison.table["mse"]["catboost"])


def test_separable_model_estimates_elasticity_better_than_catboost(comparison, phones):
    true_elasticity = np.median(phones.truth.elasticity()[comparison.test.X.index])
    errors = (comparison.table["median_elasticity"] - true_elasticity).abs()
    assert errors["separable"] < 0.5 < errors["catboost"]


def test_bootstrap_resamples_by_period():
    periods = np.repeat(np.arange(10), 500)
    errors = pd.DataFrame({"base": 1.0, "model": periods % 2 * 2.0})
    ratios = compute_error_ratios(errors, "base", periods, seed=0).loc["model"]
    assert ratios.tolist() == pytest.approx([1, 0.4, 1.6], abs=0.21)


def test_linear_baseline_fits_linear_demand_exactly(shop):
    units = 50 - 4 * shop["price"] + 9 * shop["display"] + 3 * (shop["store"] == "north")
    train, test = sepfit.read_sales(shop.assign(units=units)).split()
    model = LinearBaseline.fit(BaselineFeatures.from_sales(train), train)
    np.testing.assert_allclose(model.predict(test.X), test.y, rtol=1e-4)


def test_plots_show_each_model_and_actual_units(comparison):
    curves, forecasts = comparison.plot_curves(), comparison.plot_forecasts()
    assert [line.get_label() for line in curves.lines] == list(comparison.table.index)
    actual = comparison.test.y.groupby(comparison.test.X["date"]).mean()
    np.testing.assert_allclose(forecasts.lines[-1].get_ydata(), actual)
    pyplot.close("all")


def test_segment_mse_averages_to_overall_mse(comparison):
    segments = comparison.models["separable"].segments(comparison.test.X).astype(str).fillna("new")
    errors = comparison.by_segment()["mse"].unstack()
    assert len(errors) > 1
    overall = errors.mul(segments.value_counts(normalize=True), axis=0).sum()
    np.testing.assert_allclose(overall[comparison.table.index], comparison.table["mse"])


def test_items_unseen_in_training_add_note(comparison, phone_sales):
    unseen_share = (~comparison.test.X["sku"].isin(phone_sales.split()[0].X["sku"])).mean()
    assert comparison.new_item_share == pytest.approx(unseen_share)
    assert bool(comparison.notes) == (unseen_share >= 0.05)
