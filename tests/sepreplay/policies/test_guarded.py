"""`Guarded`: price bounds, step limits and price ladders around an inner policy."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepreplay
from sepfit import InputError
from sepreplay import Guarded, Terms, load_policy, make_policy


def make_guarded_policy(policy_name="adaptive", **constraints):
    inner_policy = make_policy(
        policy_name, price_range=(10, 40), n_features=1, horizon=3000, random_state=0
    )
    return Guarded(inner_policy, random_state=0, **constraints)


def run_periods(policy, period_count, **terms):
    rng, decisions = np.random.default_rng(0), []
    for contexts in rng.random((period_count, 10, 1)):
        decisions.append(decision := policy.decide(contexts, Terms(item=np.arange(10), **terms)))
        policy.learn(decision, rng.normal(60 - decision.price, 2))
    return decisions


class FixedPricePolicy:
    def __init__(self, price):
        self.price = price

    def decide(self, contexts, terms=None):
        return SimpleNamespace(price=np.full(len(contexts), self.price))

    def learn(self, decision, demand):
        pass


@pytest.mark.parametrize("policy_name", sepreplay.POLICY_NAMES)
def test_guarded_enforces_constraints_for_every_policy(policy_name):
    min_price = np.linspace(12, 20, 10)
    decisions = run_periods(
        make_guarded_policy(policy_name, max_step=0.1, endings=[0.99]),
        40,
        min_price=min_price,
        max_price=35,
    )
    prices = np.array([decision.price for decision in decisions])
    np.testing.assert_allclose(prices % 1, 0.99)
    assert ((min_price <= prices) & (prices <= 35)).all()
    assert np.abs(prices[1:] / prices[:-1] - 1).max() <= 0.1 + 1e-9
    for decision in decisions:
        np.testing.assert_allclose(decision.probabilities.sum(axis=1), 1)
        assert (
            (decision.probabilities * (decision.candidates == decision.price[:, None]))
            .sum(axis=1)
            .all()
        )


@pytest.mark.parametrize("policy_name", ["adaptive", "asmlpe"])
def test_guarded_converges_to_optimal_price_under_max_step(policy_name):
    decisions = run_periods(
        make_guarded_policy(policy_name, max_step=0.08, endings=[0.99]), 300, reference_price=25
    )
    assert np.mean([decision.price for decision in decisions[-20:]]) == pytest.approx(30, abs=1.5)


def test_randomized_rounding_is_unbiased():
    policy = Guarded(FixedPricePolicy(2.3), ladder=[1, 2, 3], price_range=(1, 3), random_state=0)
    decision = policy.decide(np.zeros((5000, 1)))
    assert set(decision.price) == {2, 3}
    assert decision.price.mean() == pytest.approx(2.3, abs=0.02)
    np.testing.assert_allclose(decision.probabilities[0], [0.7, 0.3])


@given(*[st.floats(1, 50)] * 4, st.floats(0.01, 0.5))
def test_price_bounds_take_precedence_over_max_step(
    inner_price, previous_price, first_bound, second_bound, max_step
):
    (min_price, max_price), constraints = (
        sorted([first_bound, second_bound]),
        {"max_step": max_step, "endings": [0.49, 0.99]},
    )
    policy = Guarded(FixedPricePolicy(inner_price), price_range=(1, 50), **constraints)
    [price] = policy.decide(
        [[0]], Terms(min_price=min_price, max_price=max_price, previous_price=previous_price)
    ).price
    assert min_price - 1e-9 <= price <= max_price + 1e-9
    if min_price <= previous_price <= max_price:
        assert abs(price / previous_price - 1) <= max_step + 1e-9
        assert round(price % 0.5, 6) == 0.49 or price == previous_price


def test_endings_apply_in_currency_units_with_price_unit():
    policy = Guarded(FixedPricePolicy(1.1), endings=[0.99], price_range=(0.5, 1.5))
    currency_prices = policy.decide([[0], [0]], Terms(price_unit=[7.3, 120])).price * [7.3, 120]
    np.testing.assert_allclose(currency_prices % 1, 0.99)


def test_save_and_load_preserve_inner_policy_state(tmp_path):
    policy = make_guarded_policy(max_step=0.1, step=0.05)
    run_periods(policy, 10)
    pending_decision = policy.decide([[0.5]])
    policy.save(tmp_path / "policy")
    original_and_restored = policy, load_policy(tmp_path / "policy")
    for variant in original_and_restored:
        variant.learn(pending_decision, [30])
    np.testing.assert_array_equal(
        *(
            [decision.price for decision in run_periods(variant, 10)]
            for variant in original_and_restored
        )
    )


def test_guarded_rejects_infeasible_ladder_and_invalid_max_step():
    with pytest.raises(InputError, match=r"No price of the ladder lies between 12\.1 and 12\.8"):
        make_guarded_policy(endings=[0.99]).decide([[0]], Terms(min_price=12.1, max_price=12.8))
    with pytest.raises(InputError, match="max_step must be a fraction"):
        make_guarded_policy(max_step=10)
