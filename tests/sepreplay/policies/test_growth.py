"""Growth policies against reference transcriptions, and their regret exponents."""

import math

import numpy as np
import pytest

from sepfit import InputError
from sepreplay import (
    Terms,
    make_policy,
    policy_for_growth,
    regret_exponent,
    replay,
    synthetic_market,
)

T, MIN_PRICE, MAX_PRICE, SIGMA, GAMMA, ALPHA = 300, 0.5, 1.5, 0.5, 1, 0.75
NOISE = np.random.default_rng(0).normal(0, SIGMA, T)
PARAMETER_BOUNDS = {"intercept_bounds": (1.5, 3), "slope_bounds": (-1.5, -0.75)}


def compute_demand(t, price):
    return 0.3 + t**GAMMA * (2.2 - price) + t**ALPHA * NOISE[t - 1]


def iter_policy_prices(policy_name, **options):
    policy = make_policy(
        policy_name,
        price_range=(MIN_PRICE, MAX_PRICE),
        n_features=0,
        horizon=T,
        gamma=GAMMA,
        alpha=ALPHA,
        **options,
    )
    for t in range(1, T + 1):
        decision = policy.decide([[]])
        policy.learn(decision, compute_demand(t, decision.price))
        yield decision.price[0]


def run_weighted_least_squares():
    prices = [MIN_PRICE, MAX_PRICE]
    for t in range(3, T + 1):
        s, p = np.arange(1, t), np.array(prices)
        v = s ** (2.0 * GAMMA - 2 * ALPHA)
        slope, a = np.polyfit(p, compute_demand(s, p) / s**GAMMA, 1, w=np.sqrt(v))
        q = np.clip(np.clip(a, 1.5, 3) / (2 * np.clip(-slope, 0.75, 1.5)), MIN_PRICE, MAX_PRICE)
        mean_price, delta = (
            v @ p / v.sum(),
            (MAX_PRICE - MIN_PRICE) / 3 * t ** ((ALPHA - GAMMA) / 2 - 1 / 4),
        )
        nearer_price, farther_price = (
            (mean_price + delta, mean_price - delta)
            if q >= mean_price
            else (mean_price - delta, mean_price + delta)
        )
        prices.append(
            q
            if abs(q - mean_price) >= delta
            else nearer_price
            if MIN_PRICE <= nearer_price <= MAX_PRICE
            else farther_price
        )
    return prices


def run_explore_then_ucb(parameter_count, is_greedy=False):
    def compute_features(t, p):
        return np.array([t**-GAMMA + 0 * p, 1 + 0 * p, -p])[3 - parameter_count :]

    T_0 = 2 * math.ceil(T ** ((GAMMA + 1) / (3 * GAMMA - 2 * ALPHA + 2)) / 2)
    prices = [MIN_PRICE if t % 2 else MAX_PRICE for t in range(1, T_0 + 1)]
    for t in range(T_0 + 1, T + 1):
        s, p = np.arange(1.0, t), np.array(prices)
        x = s ** (GAMMA - ALPHA) * compute_features(s, p)
        J = 0.01 * np.eye(parameter_count) + x @ x.T
        theta = np.linalg.solve(J, x @ (compute_demand(s.astype(int), p) / s**ALPHA))
        w = SIGMA * np.sqrt(
            np.log(np.linalg.det(J) / 0.01**parameter_count) + 2 * np.log(T * (T + 1) / 2)
        )
        w += np.sqrt(0.01) * np.linalg.norm([2, 3, 1.5][3 - parameter_count :])
        grid_lower, grid_upper = MIN_PRICE, MAX_PRICE
        for _ in range(6):
            grid, step = np.linspace(grid_lower, grid_upper, 17, retstep=True)
            feature_norm = np.sqrt(
                (compute_features(t, grid) * np.linalg.solve(J, compute_features(t, grid))).sum(
                    axis=0
                )
            )
            ucb_price = grid[
                np.argmax(grid * (theta @ compute_features(t, grid) + w * feature_norm))
            ]
            grid_lower, grid_upper = (
                max(ucb_price - step, MIN_PRICE),
                min(ucb_price + step, MAX_PRICE),
            )
        a, b = np.clip(theta[-2:], [1.5, 0.75], [3, 1.5])
        prices.append(np.clip(a / (2 * b), MIN_PRICE, MAX_PRICE) if is_greedy else ucb_price)
    return prices


def run_successive_elimination(K, sigma):
    arm_prices, active_arms, prices = (
        MIN_PRICE + (MAX_PRICE - MIN_PRICE) * (np.arange(K) + 0.5) / K,
        list(range(K)),
        [],
    )
    beta = 1 + (GAMMA + 1 - ALPHA) * (GAMMA + 1) / (ALPHA + 1 / 2)
    W, N, h = np.zeros((3, K))
    while len(prices) < T:
        for i in active_arms[: T - len(prices)]:
            prices.append(arm_prices[i])
            t = len(prices)
            W[i] += t ** (2 * GAMMA - 2 * ALPHA)
            N[i] += t ** (GAMMA - 2 * ALPHA) * arm_prices[i] * compute_demand(t, arm_prices[i])
            h[i] = sigma * np.sqrt(2 * beta * np.log(t) / W[i])
        if t > max(2 * K, T ** ((ALPHA + 1 / 2) / (GAMMA + 1))):
            active_arms = [
                i for i in active_arms if (N / W + h)[i] >= (N / W - h)[active_arms].max()
            ]
    assert len(active_arms) < K
    return prices


@pytest.mark.parametrize(
    ("policy_name", "options", "run_transcription"),
    [
        ("growth-anytime", PARAMETER_BOUNDS, run_weighted_least_squares),
        (
            "growth-fixed-horizon",
            PARAMETER_BOUNDS | {"noise": SIGMA},
            lambda: run_explore_then_ucb(2),
        ),
        (
            "growth-fixed-horizon",
            PARAMETER_BOUNDS | {"greedy": True},
            lambda: run_explore_then_ucb(2, True),
        ),
        (
            "growth-intercept",
            PARAMETER_BOUNDS | {"noise": SIGMA, "base_bounds": (0, 2)},
            lambda: run_explore_then_ucb(3),
        ),
        ("growth-elimination", {"noise": 0.15}, lambda: run_successive_elimination(5, 0.15)),
    ],
)
def test_policy_matches_transcription(policy_name, options, run_transcription):
    np.testing.assert_allclose(
        list(iter_policy_prices(policy_name, **options)), run_transcription(), atol=1e-5
    )


def test_fixed_horizon_is_numerically_stable_for_weights_spanning_ten_orders_of_magnitude():
    market = synthetic_market("growing", gamma=1, alpha=0)
    summary = replay(market, ["growth-fixed-horizon"], horizon=300_000, runs=1).summary()
    assert summary["regret"].iloc[0] < 300_000**0.8


def test_rows_of_one_period_share_growth_factor():
    policy = make_policy("growth-anytime", price_range=(1, 3), n_features=0, gamma=1)
    for t in range(1, 60):
        for _ in range(2):
            decision = policy.decide(np.zeros((5, 0)), Terms(period=f"week {t}"))
            policy.learn(decision, t * (3.2 - decision.price))
    np.testing.assert_allclose(decision.price, 1.6, atol=0.06)


@pytest.mark.parametrize(
    ("gamma", "alpha", "known_horizon_exponent", "anytime_exponent", "expected_policy_name"),
    [
        (0, 0, 0.5, 0.5, "growth-anytime"),
        (1, 0.5, 1, 1, "growth-anytime"),
        (1, 1, 4 / 3, 1.5, "growth-fixed-horizon"),
        (2, 1.75, 2, 2.25, "growth-fixed-horizon"),
        (1, 1.5, 2, 2, None),
    ],
)
def test_regret_exponent_and_policy_for_growth_match_regime(
    gamma, alpha, known_horizon_exponent, anytime_exponent, expected_policy_name
):
    assert regret_exponent(gamma, alpha) == pytest.approx(known_horizon_exponent)
    assert regret_exponent(gamma, alpha, horizon_known=False) == anytime_exponent
    assert policy_for_growth(gamma, alpha) == expected_policy_name


def test_make_policy_rejects_noise_growing_faster_than_demand():
    with pytest.raises(InputError, match="no policy can learn"):
        make_policy("growth-anytime", price_range=(1, 2), n_features=0, gamma=0, alpha=0.5)
