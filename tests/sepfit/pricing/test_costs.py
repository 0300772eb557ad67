"""Costs derived from `margin` in replays, profit curves and recommendations."""

import numpy as np
import pandas as pd
import pytest

import sepfit
import sepreplay
from sepfit.report.curves import ItemCurves

MARGIN = 0.3


@pytest.fixture(scope="module")
def inflation_fit():
    """One item whose price doubles with inflation, and ends 10% above its trend."""
    rng, week = np.random.default_rng(0), np.arange(200)
    relative_price = np.append(rng.uniform(0.9, 1.1, 199), 1.1)
    frame = pd.DataFrame({"week": week, "sku": "tea", "price": relative_price * 2 ** (week / 200)})
    sales = sepfit.read_sales(frame.assign(units=rng.poisson(500 * relative_price**-2)))
    return sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y), sales


def test_replay_applies_margin_to_inflation_adjusted_price(inflation_fit):
    market = sepreplay.FittedMarket(*inflation_fit, margin=MARGIN, mode="calendar")
    episode = market.draw_episode(200, np.random.default_rng(0))
    assert episode.price_unit[-1] > 1.8 * episode.price_unit[0]
    np.testing.assert_allclose(episode.cost, 1 - MARGIN)


def test_profit_curve_and_recommendation_use_the_same_cost(inflation_fit):
    row = sepfit.review_next_period(*inflation_fit, margin=MARGIN).prices.iloc[0]
    cost = row["recommended_price"] - row["expected_profit"] / row["expected_units"]
    curves = ItemCurves.from_model(*inflation_fit, margin=MARGIN)
    assert curves.cost[0] == pytest.approx(cost)
