"""`SeparableDemandRegressor`: scikit-learn compatibility and input validation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sepfit import InputError, SeparableDemandRegressor
from sepfit.model.context.folds import make_folds

ROLES = {"item": ["store", "sku"], "time": "date"}


def get_expected_failures(estimator):
    reason = "CatBoost samples rows, so repeating a row is not equivalent to weighting it"
    uses_catboost = estimator.context_model is None
    return {"check_sample_weight_equivalence_on_dense_data": reason} if uses_catboost else {}


@parametrize_with_checks(
    [SeparableDemandRegressor(), SeparableDemandRegressor(context_model=Ridge())],
    expected_failed_checks=get_expected_failures,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_estimator_works_in_pipeline_and_grid_search(shop):
    y = shop.pop("units")
    pipeline = make_pipeline(FunctionTransformer(), SeparableDemandRegressor(**ROLES))
    grid = {"separabledemandregressor__link": ["identity", "log"]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(2)).fit(shop, y)
    assert search.best_score_ > 0.7
    assert cross_val_score(search.best_estimator_, shop, y, cv=2).min() > 0.7


def test_fit_accepts_mixed_dtypes_without_mutating_input(shop):
    y = shop.pop("units")
    X = shop.assign(
        text=np.where(shop.index % 7, "a", None),
        category=pd.Categorical(np.where(shop.index % 5, "b", None)),
        gaps=pd.array(np.where(shop.index % 3, 1, None), "Int64"),
        truth=shop.index % 2 == 0,
        empty=np.nan,
        endless=np.where(shop.index % 9, 1.0, np.inf),
    )
    original = X.copy()
    model = SeparableDemandRegressor(**ROLES).fit(X, y)
    assert model.score(X, y) > 0.7
    assert np.isfinite(model.predict(X.assign(text="new", category=None, empty=1.0))).all()
    pd.testing.assert_frame_equal(X, original)


def test_predictions_are_invariant_to_item_id_dtype(shop):
    y = shop.pop("units")
    X = shop.assign(sku=pd.factorize(shop["sku"])[0])
    model = SeparableDemandRegressor(**ROLES).fit(X, y)
    for dtype in (float, str):
        np.testing.assert_array_equal(model.predict(X.astype({"sku": dtype})), model.predict(X))


def test_unseen_item_at_extreme_price_is_bounded_and_unidentified(shop):
    y = shop.pop("units")
    model = SeparableDemandRegressor(**ROLES, link="log").fit(shop, y)
    unseen_rows = shop.head(2).assign(sku="mead", price=[0.4, 40])
    units_at_low_price, units_at_high_price = model.predict(unseen_rows)
    assert y.mean() / 3 < units_at_high_price < units_at_low_price < 3 * y.mean()
    assert not model.elasticity(unseen_rows)["identified"].any()


def test_prediction_is_independent_of_other_rows_and_column_order(phone_model, phone_sales):
    X = phone_sales.X
    subset = X.iloc[[900, 5, 77], ::-1]
    np.testing.assert_allclose(phone_model.predict(subset), phone_model.predict(X)[[900, 5, 77]])


def test_predictions_are_invariant_to_n_jobs(shop):
    y = shop.pop("units")
    serial, parallel = (
        SeparableDemandRegressor(**ROLES, n_jobs=job_count).fit(shop, y) for job_count in (1, 2)
    )
    np.testing.assert_array_equal(serial.predict(shop), parallel.predict(shop))


def test_row_subsampling_preserves_elasticity(shop, monkeypatch):
    monkeypatch.setattr("sepfit.model.context.boosting.MAX_ROW_COUNT", 100)
    monkeypatch.setattr("sepfit.model.context.boosting._SUBSAMPLING_ROW_COUNT", 50)
    y = shop.pop("units")
    elasticity = SeparableDemandRegressor(**ROLES).fit(shop, y).elasticity(shop)["elasticity"]
    assert elasticity.median() == pytest.approx(-2, abs=0.3)


def test_zero_weight_rows_are_ignored(shop):
    y, keep_mask = shop.pop("units"), shop.index % 4 > 0
    weighted = SeparableDemandRegressor(**ROLES).fit(
        shop, y.where(keep_mask, -999), keep_mask * 0.3
    )
    dropped = SeparableDemandRegressor(**ROLES).fit(shop[keep_mask], y[keep_mask])
    np.testing.assert_allclose(weighted.predict(shop), dropped.predict(shop), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 5},
        {"cv": TimeSeriesSplit(3)},
        {"cv": GroupKFold(3)},
        {"context_model": RandomForestRegressor(20, min_samples_leaf=10)},
        {"context_model": make_pipeline(StandardScaler(), KNeighborsRegressor(20))},
    ],
    ids=str,
)
def test_custom_cv_and_context_model_recover_elasticity(shop, options):
    y = shop.pop("units")
    model = SeparableDemandRegressor(**ROLES, link="log", **options).fit(shop, y)
    assert model.elasticity(shop)["elasticity"].median() == pytest.approx(-2, abs=0.5)


def test_default_folds_do_not_split_periods():
    periods = np.repeat(np.arange(50), 4)
    folds = make_folds(None, periods, np.ones(200, bool), seed=0)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(200))
    assert not any(set(periods[training]) & set(periods[held_out]) for training, held_out in folds)


@pytest.mark.parametrize(
    ("options", "column_overrides", "message"),
    [
        ({"price": "cost"}, {}, 'no column "cost"'),
        ({}, {"price": 2.0}, "never varies"),
        (ROLES, {"price": lambda X: X["sku"].str.len()}, "never varies within an item"),
        ({}, {"price": lambda X: X["price"].mask(X.index == 7)}, "1 price missing.*index 7"),
        ({}, {"price": "dear"}, "must hold numbers"),
        ({"link": "logit"}, {}, "link must be"),
        ({"link": "log"}, {"price": lambda X: X["price"] - 3}, "prices above zero"),
        ({"cv": 1}, {}, "at least 2"),
    ],
)
def test_invalid_input_raises_input_error(shop, options, column_overrides, message):
    y = shop.pop("units")
    with pytest.raises(InputError, match=message):
        SeparableDemandRegressor(**options).fit(shop.assign(**column_overrides), y)


def test_predefined_split_indexes_zero_weight_rows(shop):
    y, cv = shop.pop("units"), PredefinedSplit(shop.index // 8 % 3)
    model = SeparableDemandRegressor(**ROLES, cv=cv).fit(shop, y, 1.0 * (shop.index % 5 > 0))
    assert model.score(shop, y) > 0.7


def test_context_that_is_constant_in_float32_is_ignored(shop):
    X = pd.DataFrame({"price": shop["price"], "flat": 1 + 1e-12 * np.arange(len(shop))})
    assert np.isfinite(SeparableDemandRegressor().fit(X, shop["units"]).predict(X)).all()


def test_mixed_column_name_types_raise_before_fitting(shop):
    # The constant price would raise `InputError` if fitting started.
    X = pd.DataFrame({"price": 2.0, 7: shop["display"]})
    with pytest.raises(TypeError, match="string names"):
        SeparableDemandRegressor().fit(X, shop["units"])
