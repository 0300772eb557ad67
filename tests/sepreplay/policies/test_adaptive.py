"""Regret, action probabilities, history limit and warm start of the `adaptive` policy."""

import numpy as np
import pandas as pd
import pytest

import sepfit
from sepfit import InputError
from sepreplay import Terms, make_policy, named_policy, replay, synthetic_market, warm_start
from sepreplay.policies.adaptive import policy as adaptive


def compute_relative_regret(market, horizon=10_000, run_count=3, **options):
    factory = named_policy("adaptive", market, **options)
    return replay(market, {"a": factory}, horizon=horizon, runs=run_count).summary()[
        "relative_regret"
    ]["a"]


@pytest.mark.parametrize(
    ("market_name", "max_relative_regret"),
    [("hyperbolic", 0.05), ("tent", 0.005), ("power", 0.0015), ("interacting", 0.015)],
)
def test_relative_regret_is_bounded_on_paper_markets(market_name, max_relative_regret):
    assert compute_relative_regret(synthetic_market(market_name)) < max_relative_regret


def test_regret_is_invariant_to_feature_scale_and_shift():
    def build_market(scale, shift):
        return synthetic_market(
            lambda price, contexts: 1 + 2 * (contexts[:, 0] - shift) / scale - price,
            price_range=(0.2, 2),
            contexts=lambda rng, row_count: shift + scale * rng.random((row_count, 1)),
        )

    assert compute_relative_regret(build_market(1e6, 1e9), 2000) == pytest.approx(
        compute_relative_regret(build_market(1, 0), 2000), rel=0.01
    )


def test_regret_is_low_when_optimum_is_near_lower_bound_of_wide_range():
    market = synthetic_market(
        lambda price, contexts: 30 * np.exp(-price / 25), price_range=(1, 1000), noise="poisson"
    )
    assert compute_relative_regret(market) < 0.06


def test_policy_adapts_to_demand_change_point():
    market = synthetic_market(
        lambda price, contexts, period: np.where(period < 4000, 2, 4) - price, price_range=(0.5, 3)
    )
    trace = replay(market, ["adaptive"], runs=2).trace().query("policy == 'adaptive'")
    cumulative_regret = trace.set_index("step")["regret"]
    # The optimal price before the change at period 4000 has a regret of 1 per period after it.
    assert (cumulative_regret[10_000] - cumulative_regret[6000]) / 4000 < 0.02


def test_policy_learns_item_elasticities_across_volume_and_price_scales():
    rng, elasticity = np.random.default_rng(0), np.tile([2.0, 4.0], 20)
    reference_price, base_units = np.geomspace(1, 500, 40), np.geomspace(3000, 10, 40)
    policy = make_policy("adaptive", price_range=(0.1, 1000), n_features=1, random_state=0)
    terms = Terms(
        item=[f"sku {index}" for index in range(40)],
        cost=0.6 * reference_price,
        reference_price=reference_price,
        min_price=0.7 * reference_price,
        max_price=1.4 * reference_price,
    )
    for contexts in rng.random((200, 40, 1)):
        decision = policy.decide(contexts, terms)
        price_ratio = decision.price / reference_price
        policy.learn(
            decision, rng.poisson(base_units * (1 + contexts[:, 0]) * price_ratio**-elasticity)
        )
    greedy_price_ratio = decision.candidates[:, 0] / reference_price
    optimal_price_ratio = 0.6 * elasticity / (elasticity - 1)
    profit_fraction = (
        (greedy_price_ratio - 0.6)
        / (optimal_price_ratio - 0.6)
        * (greedy_price_ratio / optimal_price_ratio) ** -elasticity
    )
    assert profit_fraction.mean() > 0.98  # The optimal uniform price ratio gives 0.91.


def test_price_frequencies_match_reported_probabilities():
    policy, rng = (
        make_policy("adaptive", price_range=(1, 3), n_features=0),
        np.random.default_rng(0),
    )
    policy.learn(
        first_decision := policy.decide(np.zeros((30, 0))), rng.normal(4 - first_decision.price, 1)
    )
    decision = policy.decide(np.zeros((20_000, 0)))
    frequencies = (decision.candidates == decision.price[:, None]).mean(axis=0)
    assert decision.probabilities.min() > 0
    np.testing.assert_allclose(frequencies, decision.probabilities.mean(axis=0), atol=0.015)


def test_history_is_limited_to_most_recent_rows(monkeypatch):
    monkeypatch.setattr(adaptive, "MAX_HISTORY_ROW_COUNT", 500)
    policy = make_policy("adaptive", price_range=(0.5, 3), n_features=0, random_state=0)
    for intercept in np.repeat([2, 4], 15):
        policy.learn(decision := policy.decide(np.zeros((100, 0))), intercept - decision.price)
    assert len(policy.state.records) == 500
    assert decision.candidates[0, 0] == pytest.approx(2, abs=0.05)


def make_demand_function(elasticity):
    return lambda price, contexts: 8 * np.exp(contexts[:, 0]) * (price / 2) ** -elasticity


@pytest.fixture(scope="module")
def fitted_warm_start():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.random(4000), "price": rng.uniform(1.2, 4, 4000)})
    units = rng.poisson(make_demand_function(3)(X["price"], X.to_numpy()))
    model = sepfit.SeparableDemandRegressor().fit(X, units)
    return warm_start(model.price_response(X), X[["heat"]])


def test_accurate_warm_start_halves_early_regret(fitted_warm_start):
    market = synthetic_market(
        make_demand_function(3), price_range=(1.2, 4), noise="poisson", cost=1.1
    )
    assert (
        compute_relative_regret(market, 300, 8, warm_start=fitted_warm_start)
        < compute_relative_regret(market, 300, 8) / 2
    )


def test_policy_recovers_from_misspecified_warm_start(fitted_warm_start):
    market = synthetic_market(
        make_demand_function(1.5), price_range=(1.2, 4), noise="poisson", cost=1.1
    )
    policies = {"warm": named_policy("adaptive", market, warm_start=fitted_warm_start)}
    trace = replay(market, policies, horizon=5000, runs=5).trace().query("policy == 'warm'")
    relative_regret = trace.set_index("step")["relative_regret"]
    assert relative_regret[50] > 0.1
    # The relative regret over rows 2501 to 5000.
    assert 2 * relative_regret[5000] - relative_regret[2500] < 0.01


def test_warm_start_rejects_mismatched_features_and_terms(fitted_warm_start):
    options = {"price_range": (1, 4), "warm_start": fitted_warm_start}
    with pytest.raises(InputError, match="made with 1 features"):
        make_policy("adaptive", n_features=2, **options)
    with pytest.raises(InputError, match="learned without a reference_price"):
        make_policy("adaptive", n_features=1, **options).decide([[0]], Terms(reference_price=2))
