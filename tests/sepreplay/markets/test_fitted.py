"""`FittedMarket` and `market_with_warm_start`: replay markets built from a fitted model."""

import numpy as np
import pytest

import sepfit
from sepreplay import FittedMarket, market_with_warm_start, named_policy, replay
from sepreplay.markets.demand import compute_expected_demand
from sepreplay.markets.noise import simulate_sales


@pytest.fixture(scope="module")
def fitted_market(phone_model, phone_sales):
    return FittedMarket(phone_model, phone_sales, uncertain=False)


def test_baseline_totals_match_model_in_currency_units_and_are_ordered(
    fitted_market, phone_model, phone_sales
):
    summary = replay(fitted_market, [], runs=1).summary()
    response, cost = phone_model.price_response(phone_sales.X), phone_sales.cost.to_numpy()
    logged_price = np.clip(response.price, response.min_price, response.max_price)
    for baseline_label, price in {
        "logged-prices": logged_price,
        "clairvoyant": response.best_price(cost),
    }.items():
        assert summary["revenue"][baseline_label] == pytest.approx(
            price @ response.units(price), rel=1e-5
        )
        assert summary["profit"][baseline_label] == pytest.approx(
            (price - cost) @ response.units(price), rel=1e-5
        )
    assert summary["profit"][
        ["best-single-ratio", "best-fixed-price", "clairvoyant"]
    ].is_monotonic_increasing


def test_calendar_mode_batches_rows_by_period(fitted_market, phone_sales):
    period_row_counts = phone_sales.X.groupby("date").size().tolist()
    two_pass_episode = fitted_market.draw_episode(2 * len(phone_sales), np.random.default_rng(0))
    assert fitted_market.mode == "calendar"
    assert np.diff(two_pass_episode.period_starts).tolist() == 2 * period_row_counts
    assert (
        fitted_market.n_features
        <= 3
        < fitted_market.total_feature_count
        == two_pass_episode.contexts.shape[1]
    )
    assert (two_pass_episode.contexts.min(), two_pass_episode.contexts.max()) == (0, 1)


def test_resampled_mode_draws_only_selected_rows(phone_model, phone_sales):
    resampled_market = FittedMarket(phone_model, phone_sales, rows=phone_sales.X["sku"] == "P07")
    episode = resampled_market.draw_episode(5000, np.random.default_rng(0))
    assert resampled_market.mode == "resampled"
    assert len(set(episode.item)) == 1
    assert len(episode.period_starts) == 5001


def test_simulated_sales_are_counts_with_fitted_mean_and_variance(
    fitted_market, phone_model, phone_sales
):
    rng = np.random.default_rng(0)
    episode = fitted_market.draw_episode(20 * len(phone_sales), rng)
    demand = np.zeros(len(episode.item))
    simulate_sales(
        episode.demand,
        fitted_market.draw_noise(episode, rng),
        episode.logged_price,
        demand,
        0,
        len(demand),
    )
    units, expected_units = (
        demand * episode.volume,
        compute_expected_demand(episode.demand, episode.logged_price) * episode.volume,
    )
    np.testing.assert_allclose(units, np.abs(units.round()), atol=1e-9)
    assert units.mean() == pytest.approx(expected_units.mean(), rel=0.01)
    assert np.std(units - expected_units) == pytest.approx(
        np.std(phone_sales.y - phone_model.predict(phone_sales.X)), rel=0.15
    )


def test_phone_market_has_context_value_and_interior_optima(phone_sales):
    model = sepfit.SeparableDemandRegressor(**phone_sales.roles, link="identity")
    model.fit(phone_sales.X, phone_sales.y)
    result = replay(FittedMarket(model, phone_sales, uncertain=False), [], runs=1)
    assert result.context_value > 0.01
    assert result.bound_share < 0.3


def test_log_link_revenue_objective_is_reported_as_trivial(shop):
    sales = sepfit.read_sales(shop)
    model = sepfit.SeparableDemandRegressor(**sales.roles, link="log").fit(sales.X, sales.y)
    result = replay(FittedMarket(model, sales, uncertain=False), ["asmlpe"], runs=2)
    assert (result.objective, result.bound_share) == ("revenue", 1)
    assert "little here" in result.notes[0]
    assert "profit" in replay(FittedMarket(model, sales, margin=0.6), [], runs=1).summary()


def test_intervals_retain_model_uncertainty_as_run_count_grows(
    fitted_market, phone_model, phone_sales
):
    def compute_relative_interval_width(market, run_count):
        totals = replay(market, [], runs=run_count).summary().loc["clairvoyant"]
        return (totals["profit_upper"] - totals["profit_lower"]) / totals["profit"]

    uncertain_market = FittedMarket(phone_model, phone_sales)
    assert compute_relative_interval_width(fitted_market, 5) < 1e-9
    assert compute_relative_interval_width(uncertain_market, 40) > max(
        0.02, compute_relative_interval_width(uncertain_market, 10) / 2
    )


def test_growth_scales_mean_and_variance_and_is_passed_to_policies(phone_model, phone_sales):
    options = {"mode": "resampled", "uncertain": False}
    stationary_market, growing_market = (
        FittedMarket(phone_model, phone_sales, growth=growth, **options)
        for growth in [(0, 0), (1, 0.75)]
    )
    stationary_episode, growing_episode = (
        market.draw_episode(400, np.random.default_rng(0))
        for market in (stationary_market, growing_market)
    )
    stationary_mean, growing_mean = (
        compute_expected_demand(episode.demand, episode.logged_price) * episode.volume
        for episode in (stationary_episode, growing_episode)
    )
    stationary_variance, growing_variance = (
        np.polynomial.polynomial.polyval(units, episode.variance.T, tensor=False)
        for units, episode in [
            (stationary_mean, stationary_episode),
            (growing_mean, growing_episode),
        ]
    )
    np.testing.assert_allclose(growing_mean, stationary_mean * np.arange(1, 401))
    np.testing.assert_allclose(growing_variance, stationary_variance * np.arange(1, 401) ** 1.5)
    policy = named_policy("growth-anytime", growing_market)(price_range=(1, 2), n_features=1)
    assert (policy.gamma, policy.alpha) == (1, 0.75)


def test_warm_start_does_not_leak_replayed_periods(phones, phone_sales):
    model = sepfit.SeparableDemandRegressor(**phone_sales.roles, link="log")
    replay_period_mask = phones.frame["date"] > phone_sales.split(0.5)[0].frame["date"].max()
    perturbed_frame = phones.frame.assign(
        units=phones.frame["units"] * np.where(replay_period_mask, 3, 1)
    )
    (fitted_market, original_warm_start), (_, perturbed_warm_start) = (
        market_with_warm_start(model, sales)
        for sales in (phone_sales, sepfit.read_sales(perturbed_frame, recipe=phone_sales.recipe))
    )
    assert fitted_market.default_horizon == len(phone_sales.split(0.5)[1])
    np.testing.assert_allclose(original_warm_start.draws, perturbed_warm_start.draws)
