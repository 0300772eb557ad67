"""Contract tests for every built-in policy."""

from dataclasses import replace

import numpy as np
import pytest

import sepreplay
from sepfit import InputError
from sepfit.core.validation import list_options
from sepreplay import Terms, make_policy
from sepreplay.policies.registry import get_policy_class

pytestmark = pytest.mark.parametrize("policy_name", sepreplay.POLICY_NAMES)


def build_policy(policy_name, currency_scale=1, feature_count=2, seed=0, **options):
    return make_policy(
        policy_name,
        price_range=(currency_scale, 3 * currency_scale),
        n_features=feature_count,
        horizon=2000,
        random_state=seed,
        **options,
    )


def run_periods(
    policy,
    period_count=100,
    currency_scale=1,
    pack_size=1,
    cost=0.0,
    has_row_bounds=False,
    feedback_delay=0,
):
    """Run batches of 20 rows with demand 4 + x - price and return the decisions.

    x is the first context feature. The optimal price is (4 + x + cost) / 2.
    """
    rng, decisions, pending_feedback = np.random.default_rng(1), [], []
    for _ in range(period_count):
        contexts, min_price = rng.random((20, policy.n_features)), rng.uniform(1, 2.5, 20)
        bounds = (
            {"min_price": min_price, "max_price": min_price + rng.choice([0, 0.05, 1], 20)}
            if has_row_bounds
            else {}
        )
        decision = policy.decide(contexts, Terms(cost=np.full(20, cost * currency_scale), **bounds))
        if has_row_bounds:
            assert (bounds["min_price"] <= decision.candidates.T).all()
            assert (np.minimum(bounds["max_price"], 3) >= decision.candidates.T).all()
        decisions.append(decision)
        demand = 4 + contexts[:, 0] - decision.price / currency_scale + rng.normal(0, 0.1, 20)
        pending_feedback.append((decision, pack_size * demand))
        if len(pending_feedback) > feedback_delay:
            policy.learn(*pending_feedback.pop(rng.integers(len(pending_feedback))))
    return decisions


def stack_prices(decisions):
    return np.array([decision.price for decision in decisions])


@pytest.mark.parametrize("has_row_bounds", [False, True])
def test_price_is_in_range_and_has_positive_probability(policy_name, has_row_bounds):
    for decision in run_periods(build_policy(policy_name), has_row_bounds=has_row_bounds):
        assert ((decision.price >= 1) & (decision.price <= 3)).all()
        np.testing.assert_allclose(decision.probabilities.sum(axis=1), 1)
        posted_mask = np.isclose(decision.candidates, decision.price[:, None])
        assert ((decision.probabilities * posted_mask).sum(axis=1) > 0).all()


def test_same_seed_reproduces_prices(policy_name):
    np.testing.assert_array_equal(
        stack_prices(run_periods(build_policy(policy_name))),
        stack_prices(run_periods(build_policy(policy_name))),
    )


def build_dimensional_options(policy_name, currency_scale, pack_size):
    options = {
        "slope_bounds": (-2 * pack_size / currency_scale, -0.5 * pack_size / currency_scale),
        "intercept_bounds": (3 * pack_size, 6 * pack_size),
        "base_bounds": (0, pack_size),
        "dispersion": 0.5 * currency_scale,
        "scale": 8 * currency_scale * pack_size,
    }
    if policy_name.startswith("growth"):
        options["noise"] = (
            0.3 * pack_size * (currency_scale if policy_name == "growth-elimination" else 1)
        )
    return {
        key: options[key] for key in options.keys() & list_options(get_policy_class(policy_name))
    }


@pytest.mark.parametrize("has_explicit_options", [False, True])
def test_prices_are_equivariant_to_currency_and_pack_size(policy_name, has_explicit_options):
    def simulate_prices(currency_scale, pack_size):
        options = build_dimensional_options(policy_name, currency_scale, pack_size)
        policy = build_policy(
            policy_name, currency_scale, **(options if has_explicit_options else {})
        )
        return stack_prices(
            run_periods(policy, currency_scale=currency_scale, pack_size=pack_size, cost=0.5)
        )

    np.testing.assert_allclose(simulate_prices(512, 1 / 64), 512 * simulate_prices(1, 1))


def test_restored_policy_matches_original(policy_name, tmp_path):
    policy = build_policy(policy_name)
    run_periods(policy, period_count=30, feedback_delay=3)
    policy.learn(policy.awaiting[0], [2, 2], rows=[0, 5])
    policy.save(tmp_path / "policy")
    restored_policy = sepreplay.load_policy(tmp_path / "policy")
    assert [decision.id for decision in restored_policy.awaiting] == [
        decision.id for decision in policy.awaiting
    ]
    assert len(policy.awaiting) == 3
    for decision in policy.awaiting:
        for variant in (policy, restored_policy):
            variant.learn(decision, 4.5 - decision.price)
    np.testing.assert_array_equal(
        stack_prices(run_periods(restored_policy)), stack_prices(run_periods(policy))
    )


def test_policy_accepts_empty_batches_and_zero_features(policy_name):
    policy = build_policy(policy_name, feature_count=0)
    for row_count in [0, 10, 0, 10, 10]:
        decision = policy.decide(np.zeros((row_count, 0)))
        policy.learn(decision, 4 - decision.price)
        assert decision.price.shape == (row_count,)


@pytest.mark.parametrize(("cost", "feedback_delay"), [(0, 0), (0.8, 0), (0, 5)])
def test_policy_converges_to_profit_maximizing_price(policy_name, cost, feedback_delay):
    final_prices = stack_prices(
        run_periods(build_policy(policy_name), cost=cost, feedback_delay=feedback_delay)
    )[-20:]
    assert final_prices.mean() == pytest.approx(
        (4.5 + cost) / 2, abs=0.3 if policy_name == "zooming" else 0.2
    )


def test_learn_ignores_duplicate_feedback(policy_name):
    control_policy, duplicate_feedback_policy = build_policy(policy_name), build_policy(policy_name)
    run_periods(control_policy, period_count=20)
    for decision in run_periods(duplicate_feedback_policy, period_count=20):
        duplicate_feedback_policy.learn(decision, np.full(20, 99))
    np.testing.assert_array_equal(
        stack_prices(run_periods(control_policy)),
        stack_prices(run_periods(duplicate_feedback_policy)),
    )


def test_prices_stay_in_range_with_zero_demand_and_50_features(policy_name):
    policy = build_policy(policy_name, feature_count=50)
    for contexts in np.random.default_rng(0).random((30, 10, 50)):
        policy.learn(decision := policy.decide(contexts), np.zeros(10))
        assert ((decision.price >= 1) & (decision.price <= 3)).all()


def test_invalid_input_is_rejected_and_leaves_state_unchanged(policy_name):
    policy, control_policy = build_policy(policy_name), build_policy(policy_name)
    contexts = np.full((3, 2), 0.5)
    decision, _ = policy.decide(contexts), control_policy.decide(contexts)
    for invalid_call, message in [
        (lambda: policy.decide(contexts[:, :1]), "shape"),
        (lambda: policy.decide(contexts * np.nan), "missing"),
        (lambda: policy.decide(contexts, Terms(cost=[1, 2])), "cost must have the shape"),
        (lambda: policy.decide(contexts, Terms(min_price=[1, 5, 1])), "No price in row 1"),
        (lambda: policy.learn(decision, [1, np.nan, 1]), "missing"),
        (lambda: policy.learn(decision, [1], rows=[3]), "indices below 3"),
        (
            lambda: policy.learn(replace(decision, price=contexts[:, 0]), [1, 1, 1]),
            "prices were changed",
        ),
        (lambda: build_policy(policy_name).learn(decision, [1, 1, 1]), "not made by this policy"),
        (lambda: build_policy(policy_name, currency_scale=-1), "price_range"),
        (
            lambda: make_policy(policy_name, price_range=(1, 2), n_features=1, horizon=9, speed=2),
            "no option",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            invalid_call()
    for variant in (policy, control_policy):
        variant.learn(decision.id, [3, 2, 1])
    np.testing.assert_array_equal(
        stack_prices(run_periods(policy)), stack_prices(run_periods(control_policy))
    )
