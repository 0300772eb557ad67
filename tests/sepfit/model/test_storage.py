"""Saving and loading of model files."""

import json
import pickle
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import sepfit
from sepfit import InputError, SeparableDemandRegressor
from tests.paths import FIXTURE_DIRECTORY


@pytest.fixture
def model_path(tmp_path, phone_model, phone_sales):
    phone_model.save(path := tmp_path / "phones.sepfit", recipe=phone_sales.recipe)
    return path


def test_loaded_model_equals_saved_model(model_path, phone_model, phone_sales):
    loaded, X = sepfit.load(model_path), phone_sales.X
    np.testing.assert_array_equal(loaded.predict(X), phone_model.predict(X))
    pd.testing.assert_frame_equal(loaded.elasticity(X), phone_model.elasticity(X), check_exact=True)
    assert loaded.get_params() == phone_model.get_params()
    assert loaded.noise_ == phone_model.noise_
    assert sepfit.load_recipe(model_path) == phone_sales.recipe


def test_model_fitted_on_array_round_trips_without_recipe(tmp_path):
    X = np.linspace(1, 2, 50)[:, None]
    model = SeparableDemandRegressor(cv=KFold(3, shuffle=True, random_state=0)).fit(
        X, 9 - 2 * X[:, 0]
    )
    model.save(path := tmp_path / "line")
    np.testing.assert_array_equal(sepfit.load(path).predict(X), model.predict(X))
    assert sepfit.load_recipe(path) is None


def test_version_1_file_reproduces_stored_predictions():
    path = FIXTURE_DIRECTORY / "version_1.sepfit"
    sales = sepfit.read_sales(
        FIXTURE_DIRECTORY / "version_1_sales.csv", recipe=sepfit.load_recipe(path)
    )
    actual = sepfit.what_if(model := sepfit.load(path), sales).rows[["expected_units"]]
    actual = actual.join(model.elasticity(sales.next_period()))
    pd.testing.assert_frame_equal(
        actual, pd.read_csv(FIXTURE_DIRECTORY / "version_1_expected.csv"), rtol=1e-6
    )


def test_load_rejects_truncated_corrupt_and_non_model_files(model_path):
    valid_content = model_path.read_bytes()
    midpoint = len(valid_content) // 2
    for content in [
        b"",
        b"date,price\n",
        valid_content[:midpoint],
        valid_content[:midpoint] + b"\0" * 9 + valid_content[midpoint + 9 :],
    ]:
        model_path.write_bytes(content)
        with pytest.raises(InputError, match="not a sepfit model file"):
            sepfit.load(model_path)


def test_load_rejects_newer_format_version(tmp_path):
    with ZipFile(path := tmp_path / "future", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "sepfit-model", "version": 99}))
    with pytest.raises(InputError, match="newer sepfit"):
        sepfit.load(path)


def test_failed_save_leaves_existing_file_unchanged(model_path, phone_model):
    original_content = model_path.read_bytes()
    with pytest.raises(InputError, match="cannot be stored"):
        phone_model.save(model_path, recipe={"odd": object()})
    assert model_path.read_bytes() == original_content
    assert list(model_path.parent.iterdir()) == [model_path]


def test_save_rejects_custom_context_model(tmp_path, shop):
    model = SeparableDemandRegressor(context_model=Ridge()).fit(
        shop.drop(columns="units"), shop["units"]
    )
    with pytest.raises(InputError, match="without pickle"):
        model.save(tmp_path / "model")


def test_pickle_round_trip_preserves_decomposition(phone_model, phone_sales):
    unpickled = pickle.loads(pickle.dumps(phone_model))
    pd.testing.assert_frame_equal(
        unpickled.decompose(phone_sales.X), phone_model.decompose(phone_sales.X)
    )
