"""Shared fixtures with generated sales, and the Matplotlib and Hypothesis settings."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import sepfit

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def phones():
    return sepfit.datasets.make_phone_sales(n_items=60, n_periods=160, random_state=1)


@pytest.fixture(scope="session")
def phone_sales(phones):
    return sepfit.read_sales(phones.frame)


@pytest.fixture(scope="session", params=["identity", "log"])
def phone_model(request, phone_sales):
    model = sepfit.SeparableDemandRegressor(**phone_sales.roles, link=request.param)
    return model.fit(phone_sales.X, phone_sales.y)


@pytest.fixture
def shop():
    """Generated weekly sales of four products in two stores, with an elasticity of -2."""
    rng = np.random.default_rng(0)
    weeks = pd.date_range("2024-01-01", periods=40, freq="7D", unit="us")
    index_levels = [weeks, ["north", "south"], ["ale", "cider", "porter", "stout"]]
    frame = pd.MultiIndex.from_product(index_levels, names=["date", "store", "sku"]).to_frame(
        index=False
    )
    regular_price = frame["sku"].map({"ale": 2.49, "cider": 3.19, "porter": 4.59, "stout": 5.99})
    frame["display"] = (rng.random(len(frame)) < 0.2).astype(int)
    discount = (rng.random(len(frame)) < 0.2 + 0.5 * frame["display"]) * rng.uniform(
        0.1, 0.35, len(frame)
    )
    frame["price"] = (regular_price * (1 - discount)).round(2)
    frame["units"] = rng.poisson(
        40 * (1 + 0.5 * frame["display"]) * (frame["price"] / regular_price) ** -2
    )
    return frame
