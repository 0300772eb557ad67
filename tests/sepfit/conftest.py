"""A generated market with known cross-price effects, and models fitted to it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import sepfit

BASE_PRICES = {"ale": 2.0, "bock": 2.4, "cider": 3.0, "porter": 4.0}


@dataclass(frozen=True)
class GeneratedMarket:
    """Generated weekly sales of four products in six stores, each with an elasticity of -2.5.

    Log demand increases by `cross_elasticity` times the mean log price ratio of the other products,
    and decreases by `dip` times the previous week's price effect (the post-promotion dip). With
    `has_product_line`, "bock" has the same log price ratio as "ale", up to noise.
    """

    cross_elasticity: float = 0.0
    dip: float = 0.0
    has_product_line: bool = False

    def compute_demand(self, rows, price):
        log_ratio = np.log(price / rows["sku"].map(BASE_PRICES).astype(float))
        mean_other_log_ratio = (
            log_ratio.groupby([rows["week"], rows["store"]]).transform("sum") - log_ratio
        ) / 3
        base_units = 1000 / rows["sku"].map(BASE_PRICES).astype(float)
        return base_units * np.exp(
            0.3 * rows["display"] - 2.5 * log_ratio + self.cross_elasticity * mean_other_log_ratio
        )

    def compute_profit(self, rows, price):
        return (
            (price - 0.7 * rows["sku"].map(BASE_PRICES)) * self.compute_demand(rows, price)
        ).sum()

    def generate_frame(self):
        rng = np.random.default_rng(0)
        keys = [range(1, 81), [f"s{number}" for number in range(6)], BASE_PRICES]
        rows = pd.MultiIndex.from_product(keys, names=["week", "store", "sku"]).to_frame(
            index=False
        )
        rows["zone"] = np.where(rows["store"] < "s3", "north", "south")
        rows["display"] = (rng.random(len(rows)) < 0.15) * (rows["week"] < 80).astype(int)
        log_ratio = rng.normal(0, 0.12, len(rows)) * np.where(rows["week"] < 80, 1, 0.2)
        log_ratio -= 0.15 * rows["display"].to_numpy()
        if self.has_product_line:
            log_ratio[1::4] = log_ratio[::4] + rng.normal(0, 0.01, len(rows) // 4)
        rows["price"] = (rows["sku"].map(BASE_PRICES) * np.exp(log_ratio)).round(2)
        rows["cost"] = 0.7 * rows["sku"].map(BASE_PRICES)
        dip_factor = np.exp(2.5 * self.dip * np.roll(log_ratio, 24))
        return rows.assign(units=rng.poisson(self.compute_demand(rows, rows["price"]) * dip_factor))

    def fit_model(self, frame=None, *, use_boosting=False, **read_options):
        """Return the model and the sales. The default context model is Ridge, for speed."""
        sales = sepfit.read_sales(self.generate_frame() if frame is None else frame, **read_options)
        model = sepfit.SeparableDemandRegressor(
            **sales.roles, link="log", context_model=None if use_boosting else Ridge()
        )
        return model.fit(sales.X, sales.y), sales


@pytest.fixture(scope="session")
def market_factory():
    return GeneratedMarket


@pytest.fixture(scope="session")
def independent_fit():
    return GeneratedMarket().fit_model(use_boosting=True)


@pytest.fixture(scope="session")
def substitutes_fit():
    return GeneratedMarket(cross_elasticity=1.25, dip=0.2).fit_model(use_boosting=True)
