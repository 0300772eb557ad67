"""Demand, noise and input validation of the markets that `synthetic_market` builds."""

import numpy as np
import pytest

import sepreplay
from sepfit import InputError
from sepreplay import replay, synthetic_market
from sepreplay.markets.demand import compute_expected_demand
from sepreplay.markets.noise import simulate_sales


def draw_seeded_episode(market, horizon=2000):
    return market.draw_episode(horizon, np.random.default_rng(0))


def compute_demand_at_price(episode, price):
    return compute_expected_demand(episode.demand, np.full(len(episode.cost), float(price)))


def simulate_sales_at_price(market, price, horizon=20_000):
    episode, observed_demand = draw_seeded_episode(market, horizon), np.zeros(horizon)
    noise = market.draw_noise(episode, np.random.default_rng(1))
    simulate_sales(
        episode.demand, noise, np.full(horizon, float(price)), observed_demand, 0, horizon
    )
    return observed_demand, compute_demand_at_price(episode, price)


@pytest.mark.parametrize("market_name", sepreplay.MARKET_NAMES)
def test_clairvoyant_price_maximizes_revenue(market_name):
    market = synthetic_market(market_name)
    episode = draw_seeded_episode(market, 300)
    optimal_revenue = episode.best_price * compute_expected_demand(
        episode.demand, episode.best_price
    )
    for price in np.linspace(*market.price_range, 777):
        assert (
            price * compute_demand_at_price(episode, price) <= optimal_revenue * (1 + 1e-5)
        ).all()


def test_tent_demand_matches_formula_for_given_smoothness():
    episode = draw_seeded_episode(synthetic_market("tent", n_features=1, smoothness=0.6))
    boundary_distance = np.minimum(episode.contexts, 1 - episode.contexts)[:, 0]
    context_effect = np.where(
        boundary_distance <= 1 / 4,
        boundary_distance**0.6 + 1,
        (1 / 4) ** 0.6 - 1.4 * np.abs(boundary_distance - 1 / 4) ** 0.6 + 1,
    )
    np.testing.assert_allclose(compute_demand_at_price(episode, 0.3), context_effect - 0.3)


def test_equation_7_adds_clipped_bumps_to_half_of_bins():
    # A horizon of 10,000 gives M = 10 bins per feature.
    episode = draw_seeded_episode(synthetic_market("hard-linear-price"), 10_000)
    bump_heights = compute_demand_at_price(episode, 1) - 0.1
    assert (bump_heights.min(), bump_heights.max()) == pytest.approx((0, 1 / 80))
    assert np.mean(bump_heights > 1e-9) == pytest.approx(0.5, abs=0.15)
    assert episode.best_price.max() == pytest.approx(0.55 + 1 / 160)


def test_equation_13_adds_one_narrow_bump_to_constant_revenue():
    episode, prices = (
        draw_seeded_episode(synthetic_market("hard-linear-context"), 1000),
        np.linspace(1, 2, 641),
    )
    excess_revenue = (
        np.array([price * compute_demand_at_price(episode, price)[0] for price in prices]) - 0.5
    )
    assert np.ptp(prices[excess_revenue > 1e-7]) <= 1 / 40  # The bump width is 1 / J, with J = 40.
    # The bump height is eta = 1 / 160 divided by the maximum slope of the smooth step, 2.605.
    assert excess_revenue.max() == pytest.approx(1 / 160 / 2.605, rel=0.02)


def test_equations_17_and_18_have_two_optimal_prices():
    optimal_prices = draw_seeded_episode(synthetic_market("hard-nonparametric"), 10_000).best_price
    assert set(optimal_prices.round(2)) == {1.5, 2}


def test_demand_scales_with_gamma_and_noise_with_alpha():
    periods = np.arange(1, 20_001)
    observed_demand, expected_demand = simulate_sales_at_price(
        synthetic_market("growing-intercept", gamma=1.5, alpha=0.5), 1.2
    )
    np.testing.assert_allclose(expected_demand, 1 + periods**1.5)
    assert np.std((observed_demand - expected_demand) / periods**0.5) == pytest.approx(
        0.5, rel=0.03
    )


def test_growing_arms_reward_has_given_mean_and_arm_independent_noise():
    observed_demand, _ = simulate_sales_at_price(
        synthetic_market("growing-arms", gamma=0, alpha=0, rewards=[0.2, 0.9]), 1.75
    )
    assert (np.mean(1.75 * observed_demand), np.std(1.75 * observed_demand)) == pytest.approx(
        (0.9, 0.5), rel=0.03
    )


def test_custom_demand_may_be_nonseparable_and_nonstationary():
    market = synthetic_market(
        lambda price, contexts, period: (5 + period / 1000) * np.exp(-price / (1 + contexts[:, 0])),
        price_range=(1, 5),
        cost=1,
        noise="poisson",
    )
    episode = draw_seeded_episode(market)
    np.testing.assert_allclose(episode.best_price, 2 + episode.contexts[:, 0], atol=0.01)
    observed_demand, expected_demand = simulate_sales_at_price(market, 2)
    assert (observed_demand % 1 == 0).all()
    assert np.mean(observed_demand / expected_demand) == pytest.approx(1, abs=0.02)
    assert np.mean((observed_demand - expected_demand) ** 2 / expected_demand) == pytest.approx(
        1, abs=0.05
    )
    assert "profit" in replay(market, ["asmlpe"], horizon=100, runs=2).summary()


@pytest.mark.parametrize(
    ("demand", "options", "message"),
    [
        ("tnet", {}, 'no market "tnet"'),
        ("tent", {"gamma": 1}, 'no option "gamma"'),
        ("interacting", {"price_range": (2, 1)}, "price_range"),
        ("hard-linear-price", {"smoothness": 2}, "up to 1"),
        (lambda price, contexts: price, {}, "needs a price_range"),
        (
            lambda price, contexts: contexts,
            {"price_range": (1, 2)},
            "demand at a price of 1 must have the shape",
        ),
    ],
)
def test_synthetic_market_rejects_invalid_input(demand, options, message):
    with pytest.raises(InputError, match=message):
        draw_seeded_episode(synthetic_market(demand, **options))
