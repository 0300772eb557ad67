"""Off-policy evaluation of a pricing rule with `evaluate_rule`."""

import numpy as np
import pytest

from sepfit import InputError
from sepreplay import Decision, DecisionLog, evaluate_rule, make_policy

PRICE_LADDER, PROPENSITIES = np.array([1.0, 1.5, 2, 2.5]), np.array([0.1, 0.2, 0.7, 0])


def compute_mean_demand(price, contexts):
    return 3 + 2 * contexts[:, 0] - price


def generate_ladder_log(seed, row_count=1500):
    rng = np.random.default_rng(seed)
    contexts, price = (
        rng.random((row_count, 1)),
        rng.choice(PRICE_LADDER, row_count, p=PROPENSITIES),
    )
    decision = Decision(
        1, price, np.tile(PRICE_LADDER, (row_count, 1)), np.tile(PROPENSITIES, (row_count, 1))
    )
    return DecisionLog.of(
        [decision], [rng.poisson(compute_mean_demand(price, contexts))], contexts=contexts, cost=0.5
    )


def apply_threshold_rule(contexts):
    return np.where(contexts[:, 0] < 0.5, 1.0, 1.5)


def test_evaluate_rule_intervals_cover_true_profit_for_discrete_prices():
    coverage_masks = []
    for log in map(generate_ladder_log, range(20)):
        true_profit = (apply_threshold_rule(log.contexts) - 0.5) @ compute_mean_demand(
            apply_threshold_rule(log.contexts), log.contexts
        )
        estimates = evaluate_rule(log, apply_threshold_rule).drop("logged")
        coverage_masks.append(
            (estimates["profit_lower"] < true_profit) & (true_profit < estimates["profit_upper"])
        )
        assert (estimates["profit_upper"] - estimates["profit_lower"]).max() < 0.25 * true_profit
    assert (np.mean(coverage_masks, axis=0) >= 0.9).all()


def test_kernel_interval_covers_true_revenue_for_adaptive_policy_log():
    rng, decisions, demand_batches = np.random.default_rng(0), [], []
    policy = make_policy(
        "adaptive", price_range=(1, 3), n_features=1, random_state=0, exploration=4
    )
    context_batches = rng.random((100, 50, 1))
    for contexts in context_batches:
        decisions.append(decision := policy.decide(contexts))
        demand_batches.append(rng.poisson(compute_mean_demand(decision.price, contexts)))
        policy.learn(decision, demand_batches[-1])
    log = DecisionLog.of(decisions, demand_batches, contexts=np.concatenate(context_batches))
    estimate = evaluate_rule(log, 1.6, kernel_width=0.2).loc["doubly_robust"]
    assert (
        estimate["revenue_lower"]
        < 1.6 * compute_mean_demand(1.6, log.contexts).sum()
        < estimate["revenue_upper"]
    )


@pytest.mark.parametrize(
    ("price", "options", "row_count", "message"),
    [
        (2.5, {}, 1500, "could not have posted its price"),
        (1.7, {}, 1500, "or set kernel_width"),
        (3.0, {"kernel_width": 0.6}, 1500, "Increase kernel_width"),
        (1.0, {}, 300, "sample size of .rule. is 30 "),
    ],
)
def test_evaluate_rule_rejects_insufficient_overlap(price, options, row_count, message):
    with pytest.raises(InputError, match=message):
        evaluate_rule(generate_ladder_log(0, row_count), price, **options)
