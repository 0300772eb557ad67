"""`replay`: the simulation loops, regret, common random numbers and input validation."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import sepreplay
from sepfit import InputError
from sepreplay import FittedMarket, make_policy, replay, synthetic_market
from sepreplay.loops import run_policy, run_policy_in_python


class FixedPricePolicy:
    def __init__(self, price, **_):
        self.price = price

    def decide(self, contexts, terms=None):
        return SimpleNamespace(price=np.full(len(contexts), self.price))

    def learn(self, decision, demand):
        pass


@pytest.mark.parametrize("policy_name", sepreplay.POLICY_NAMES)
@pytest.mark.parametrize("mode", ["calendar", "resampled"])
def test_compiled_loop_matches_python_loop(policy_name, mode, phone_model, phone_sales):
    market, rng = FittedMarket(phone_model, phone_sales, mode=mode), np.random.default_rng(0)
    episode = market.draw_episode(800, rng)
    noise = market.draw_noise(episode, rng)
    build_policy = partial(
        make_policy,
        policy_name,
        price_range=market.price_range,
        n_features=market.total_feature_count,
        horizon=800,
        random_state=3,
    )
    np.testing.assert_array_equal(
        run_policy(build_policy(), episode, noise),
        run_policy_in_python(build_policy(), episode, noise),
    )


def test_custom_policy_revenue_matches_closed_form():
    # In the "power" market, demand is 30 + mean(x) - p^2.5, so the revenue-maximizing price is
    # ((30 + mean(x)) / 3.5)^0.4.
    result = replay(
        synthetic_market("power"), {"three": partial(FixedPricePolicy, 3)}, horizon=500, runs=4
    )
    expected_revenue, optimal_revenue = 3 * (30.5 - 3**2.5), (30.5 / 3.5) ** 0.4 * 30.5 * 2.5 / 3.5
    policy_summary = result.summary().loc["three"]
    assert policy_summary["revenue"] == pytest.approx(500 * expected_revenue, rel=2e-3)
    assert policy_summary["relative_regret"] == pytest.approx(
        1 - expected_revenue / optimal_revenue, rel=0.01
    )
    assert (
        policy_summary["revenue_lower"]
        < policy_summary["revenue"]
        < policy_summary["revenue_upper"]
    )


@pytest.mark.parametrize(
    ("market_name", "policy_name", "max_relative_regret"),
    [
        ("interacting", "asmlpe", 0.04),
        ("tent", "asmlpe", 0.01),
        ("hyperbolic", "asmlpe", 0.1),
        ("power", "asmlce", 0.01),
        ("kinked", "asmnpe", 0.023),
    ],
)
def test_relative_regret_is_bounded_on_paper_markets(market_name, policy_name, max_relative_regret):
    summary = replay(synthetic_market(market_name), [policy_name], runs=10).summary()
    assert 0 < summary["relative_regret"][policy_name] < max_relative_regret


@pytest.mark.parametrize("policy_name", ["asmlpe", "asmnpe"])
def test_context_groups_reduce_regret_for_additive_context_effect(policy_name):
    regret = replay(
        synthetic_market("additive"), [policy_name, f"{policy_name}-sc"], runs=3
    ).summary()["regret"]
    assert regret[f"{policy_name}-sc"] < 0.6 * regret[policy_name]


def test_chance_best_is_fraction_of_runs_with_lowest_regret():
    policies = {
        label: partial(FixedPricePolicy, price)
        for label, price in {"a": 2.4, "b": 2.4, "c": 3}.items()
    }
    win_probability = replay(synthetic_market("power"), policies, horizon=50, runs=3).summary()[
        "chance_best"
    ]
    assert win_probability.dropna().to_dict() == {"a": 0.5, "b": 0.5, "c": 0}


def test_replay_uses_common_random_numbers_for_any_n_jobs():
    identical_policies = dict.fromkeys("ab", partial(make_policy, "asmlpe"))
    run_replay = partial(replay, synthetic_market("tent"), horizon=300, runs=4, random_state=5)
    serial_result = run_replay(identical_policies)
    pd.testing.assert_series_equal(
        serial_result.summary().loc["a"], serial_result.summary().loc["b"], check_names=False
    )
    pd.testing.assert_frame_equal(run_replay(identical_policies, n_jobs=2).runs, serial_result.runs)
    pd.testing.assert_frame_equal(
        run_replay(["asmlce"], n_jobs=2).runs, run_replay(["asmlce"]).runs
    )


def test_trace_matches_summary_and_plot():
    result = replay(synthetic_market("tent"), ["asmlpe"], horizon=250, runs=3)
    policy_trace = result.trace().query("policy == 'asmlpe'")
    assert policy_trace["step"].iloc[-1] == 250
    assert policy_trace["regret"].is_monotonic_increasing
    assert policy_trace["relative_regret"].iloc[-1] == result.summary()["relative_regret"]["asmlpe"]
    np.testing.assert_array_equal(
        result.plot().lines[0].get_ydata(), policy_trace["relative_regret"]
    )
    pyplot.close("all")


@pytest.mark.parametrize(
    ("policies", "options", "message"),
    [
        (["asmple"], {}, 'no policy "asmple"'),
        (["asmlpe"], {"runs": 0}, "runs must be"),
        ({"out-of-range": partial(FixedPricePolicy, 7)}, {}, "between 0.1 and 1"),
        ({"clairvoyant": partial(FixedPricePolicy, 1)}, {}, "reserved for a baseline"),
    ],
)
def test_replay_rejects_invalid_input(policies, options, message):
    with pytest.raises(InputError, match=message):
        replay(synthetic_market("tent"), policies, horizon=10, **options)
