"""Policies with `as_printed=True` against line-by-line transcriptions of their algorithms."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from sepreplay import make_policy

T, D = 300, 2  # The horizon and the context dimension, in the paper's notation.
MIN_PRICE, MAX_PRICE, SLOPE_BOUNDS, RIDGE_PENALTY = 0.1, 1.6, (-1.5, -0.5), 1e-3
CONTEXTS = np.random.default_rng(1).random((T, D))
NOISE = np.random.default_rng(2).normal(0, 0.1, T)
UNIFORM_DRAWS = np.random.default_rng(0).spawn(1)[0].random(T)


def compute_demand(t, price):
    return 1.2 - price + 0.5 * np.sin(3 * CONTEXTS[t - 1, 0]) * CONTEXTS[t - 1, 1] + NOISE[t - 1]


def iter_policy_prices(policy_name, **options):
    policy = make_policy(
        policy_name,
        price_range=(MIN_PRICE, MAX_PRICE),
        n_features=D,
        horizon=T,
        random_state=0,
        as_printed=True,
        **options,
    )
    for t in range(1, T + 1):
        decision = policy.decide(CONTEXTS[t - 1 : t])
        policy.learn(decision, compute_demand(t, decision.price))
        yield decision.price[0]


def predict_local_polynomial(x, history, k_g):
    """Line 10 of Algorithm 1 and line 15 of Algorithm 4. `history` is (context, residual) pairs."""
    M = math.ceil(T ** (1 / (D + 2 * k_g)))
    center = (np.floor(x * M) + 0.5) / M
    powers = [u for u in itertools.product(range(math.ceil(k_g)), repeat=D) if sum(u) < k_g]

    def compute_monomials(x):
        return np.array([np.prod((x - center) ** u) for u in powers])

    gram, moment = RIDGE_PENALTY * np.eye(len(powers)), np.zeros(len(powers))
    for x_s, residual in history:
        if (np.floor(x_s * M) == np.floor(x * M)).all():
            gram, moment = (
                gram + np.outer(compute_monomials(x_s), compute_monomials(x_s)),
                moment + residual * compute_monomials(x_s),
            )
    return np.linalg.solve(gram, moment) @ compute_monomials(x)


def run_algorithm_1(k_g):
    b, history = np.mean(SLOPE_BOUNDS), []
    for t, x in enumerate(CONTEXTS, 1):
        delta = min(t**-0.25, (MAX_PRICE - MIN_PRICE) / 2)
        g = predict_local_polynomial(x, [(x_s, d_s - p_s * b) for x_s, p_s, d_s, _ in history], k_g)
        shock = delta if UNIFORM_DRAWS[t - 1] < 0.5 else -delta
        yield (p := np.clip(-g / (2 * b), MIN_PRICE + delta, MAX_PRICE - delta) + shock)
        history.append((x, p, compute_demand(t, p), shock))
        b = np.clip(
            sum(s * d for *_, d, s in history) / sum(s**2 for *_, s in history), *SLOPE_BOUNDS
        )


def run_algorithm_2(k_f, sigma=0.1, c_0=1, a_bar=1):
    N, k = math.ceil(T ** (1 / (2 * k_f + 1))) + 1, math.ceil(k_f)
    edges, bias, q = (
        np.linspace(MIN_PRICE, MAX_PRICE, N + 1),
        ((MAX_PRICE - MIN_PRICE) / N) ** k_f,
        k + D,
    )
    history = [[] for _ in range(N)]
    for t, x in enumerate(CONTEXTS, 1):
        candidates = []
        for i, (lower_edge, upper_edge) in enumerate(itertools.pairwise(edges)):
            penalty = D + sum((upper_edge - lower_edge) ** (2 * j) for j in range(k))
            V = penalty * np.eye(q) + sum(np.outer(phi, phi) for phi, _ in history[i])
            theta = np.linalg.solve(V, sum((phi * d for phi, d in history[i]), np.zeros(q)))
            n = len(history[i])
            gamma = sigma * np.sqrt(q * np.log(1 + n / q) + 4 * np.log(T))
            gamma += np.sqrt(penalty * (c_0**2 * k + a_bar**2)) + bias * np.sqrt(n)
            for p in np.linspace(lower_edge, upper_edge, 9):
                phi = np.concatenate([(p - lower_edge) ** np.arange(k), x])
                r = p * (theta @ phi + gamma * np.sqrt(phi @ np.linalg.solve(V, phi)) + bias)
                candidates.append((r, i, p, phi))
        _, i, p, phi = max(candidates, key=lambda candidate: candidate[0])
        yield p
        history[i].append((phi, compute_demand(t, p)))


def run_algorithm_4(k_g):
    N, n_0 = math.ceil(T**0.25), math.ceil(T**0.5)
    P = MIN_PRICE + (MAX_PRICE - MIN_PRICE) / N * (np.arange(1, N + 1) - 0.5)
    s, n, history = np.zeros(N), np.zeros(N), []
    for t, x in enumerate(CONTEXTS, 1):
        if t <= n_0 * N:
            i = t % N
            s[i], n[i] = (s[i] * n[i] + compute_demand(t, P[i])) / (n[i] + 1), n[i] + 1
        else:
            i = np.argmax(P * (s + predict_local_polynomial(x, history, k_g)))
            history.append((x, compute_demand(t, P[i]) - s[i]))
        yield P[i]


def compute_bin_means(x, history, k_g):
    """Line 13 of Algorithm 5 and line 18 of Algorithm 6, with one group per feature."""
    M, means = math.ceil(T ** (1 / (1 + 2 * k_g))), []
    for i in range(D):
        bin_residuals = [residual for x_k, residual in history if int(x_k[i] * M) == int(x[i] * M)]
        means.append(np.mean(bin_residuals) if bin_residuals else 0)
    return means


def run_algorithm_5(k_g):
    b, g_0, history = np.mean(SLOPE_BOUNDS), 0, []
    for t, x in enumerate(CONTEXTS, 1):
        delta = min(t**-0.25, (MAX_PRICE - MIN_PRICE) / 2)
        a = compute_bin_means(x, [(x_k, d_k - p_k * b - g_0) for x_k, p_k, d_k, _ in history], k_g)
        shock = delta if UNIFORM_DRAWS[t - 1] < 0.5 else -delta
        yield (
            p := np.clip(-(g_0 + sum(a)) / (2 * b), MIN_PRICE + delta, MAX_PRICE - delta) + shock
        )
        history.append((x, p, compute_demand(t, p), shock))
        b = np.clip(
            sum(s * d for *_, d, s in history) / sum(s**2 for *_, s in history), *SLOPE_BOUNDS
        )
        g_0 = np.mean([d_l - b * p_l for _, p_l, d_l, _ in history])


def run_algorithm_6(k_g):
    N, n_0 = math.ceil(T**0.25), math.ceil(T**0.5)
    P = MIN_PRICE + (MAX_PRICE - MIN_PRICE) / N * (np.arange(N) + 0.5)
    s, n, history = np.zeros(N), np.zeros(N), []
    for t, x in enumerate(CONTEXTS, 1):
        if t <= n_0 * N:
            i = t % N
            s[i], n[i] = (s[i] * n[i] + compute_demand(t, P[i])) / (n[i] + 1), n[i] + 1
        else:
            i = np.argmax(P * (s + sum(compute_bin_means(x, history, k_g))))
            history.append((x, compute_demand(t, P[i]) - s[i]))
        yield P[i]


def run_random_price_shock():
    b, k, history = np.mean(SLOPE_BOUNDS), np.zeros(D + 1), []
    for t, x in enumerate(CONTEXTS, 1):
        z, delta = np.array([1, *x]), min(1, (MAX_PRICE - MIN_PRICE) / 2) * t**-0.25
        shock = delta if UNIFORM_DRAWS[t - 1] < 0.5 else -delta
        yield (p := np.clip(-k @ z / (2 * b), MIN_PRICE + delta, MAX_PRICE - delta) + shock)
        history.append((z, p, compute_demand(t, p), shock))
        Z, prices, demands, shocks = map(np.array, zip(*history, strict=True))
        b = np.clip(shocks @ demands / (shocks @ shocks), *SLOPE_BOUNDS)
        k = np.linalg.solve(1e-6 * np.eye(D + 1) + Z.T @ Z, Z.T @ (demands - b * prices))


def run_contextual_zooming(C):
    grid = np.linspace(0, 1, 101)
    balls = [SimpleNamespace(center=np.full(D + 1, 0.5), r=1, n=0, total_reward=0)]

    def compute_confidence_radius(n):
        return C * np.sqrt(np.log(T) / (1 + n))

    def compute_pre_index(ball):
        return ball.total_reward / max(1, ball.n) + 2 * ball.r + compute_confidence_radius(ball.n)

    def compute_index(ball):
        larger_balls = [other_ball for other_ball in balls if other_ball.r >= ball.r]
        return min(
            compute_pre_index(other_ball) + np.abs(other_ball.center - ball.center).max()
            for other_ball in larger_balls
        )

    for t, x in enumerate(CONTEXTS, 1):
        points = np.column_stack([np.tile(x, (101, 1)), grid])
        ball_masks = np.array([np.abs(points - b.center).max(axis=1) <= b.r + 1e-9 for b in balls])
        radii = np.array([ball.r for ball in balls])
        domain_masks = [
            ball_mask & ~ball_masks[radii < r].any(axis=0)
            for ball_mask, r in zip(ball_masks, radii, strict=True)
        ]
        selected_index = max(
            (k for k in range(len(balls)) if domain_masks[k].any()),
            key=lambda k: compute_index(balls[k]),
        )
        ball, candidates = balls[selected_index], grid[domain_masks[selected_index]]
        y = candidates[int(UNIFORM_DRAWS[t - 1] * len(candidates))]
        yield (p := MIN_PRICE + y * (MAX_PRICE - MIN_PRICE))
        if compute_confidence_radius(ball.n + 1) <= ball.r:
            balls.append(
                SimpleNamespace(center=np.array([*x, y]), r=ball.r / 2, n=0, total_reward=0)
            )
        ball.n, ball.total_reward = ball.n + 1, ball.total_reward + p * compute_demand(t, p)


def run_algorithm_7():
    a, b, c, design_rows, demands = 0, np.mean(SLOPE_BOUNDS), np.zeros(D), [], []
    lower_bounds, upper_bounds = np.full(D + 2, -np.inf), np.full(D + 2, np.inf)
    lower_bounds[1], upper_bounds[1] = SLOPE_BOUNDS
    for t, x in enumerate(CONTEXTS, 1):
        yield (p := np.clip(-(a + c @ x) / (2 * b), MIN_PRICE, MAX_PRICE))
        design_rows.append([1, p, *x])
        demands.append(compute_demand(t, p))
        design = np.vstack([design_rows, np.sqrt(RIDGE_PENALTY) * np.eye(D + 2)])
        a, b, *c = lsq_linear(
            design, [*demands, *np.zeros(D + 2)], (lower_bounds, upper_bounds), "bvls"
        ).x


@pytest.mark.parametrize("smoothness", [0.6, 1, 2, 2.5])
@pytest.mark.parametrize(
    ("policy_name", "options", "run_transcription"),
    [
        ("asmlpe", {"slope_bounds": SLOPE_BOUNDS}, run_algorithm_1),
        ("asmlce", {"noise": 0.1}, run_algorithm_2),
        ("asmnpe", {}, run_algorithm_4),
    ],
)
def test_policy_matches_transcription(policy_name, options, run_transcription, smoothness):
    actual_prices = list(iter_policy_prices(policy_name, smoothness=smoothness, **options))
    np.testing.assert_allclose(actual_prices, list(run_transcription(smoothness)), atol=1e-7)


@pytest.mark.parametrize("smoothness", [0.6, 1])
@pytest.mark.parametrize(
    ("policy_name", "options", "run_transcription"),
    [
        ("asmlpe-sc", {"slope_bounds": SLOPE_BOUNDS}, run_algorithm_5),
        ("asmnpe-sc", {}, run_algorithm_6),
    ],
)
def test_context_group_policy_matches_transcription(
    policy_name, options, run_transcription, smoothness
):
    actual_prices = list(iter_policy_prices(policy_name, smoothness=smoothness, **options))
    np.testing.assert_allclose(actual_prices, list(run_transcription(smoothness)), atol=1e-7)


def test_rps_matches_transcription():
    actual_prices = list(iter_policy_prices("rps", slope_bounds=SLOPE_BOUNDS))
    np.testing.assert_allclose(actual_prices, list(run_random_price_shock()), atol=1e-7)


@pytest.mark.parametrize("confidence", [4, 0.3])
def test_zooming_matches_transcription(confidence):
    actual_prices = list(iter_policy_prices("zooming", scale=1, confidence=confidence))
    np.testing.assert_allclose(actual_prices, list(run_contextual_zooming(confidence)))


def test_linear_greedy_matches_transcription():
    np.testing.assert_allclose(
        list(iter_policy_prices("linear-greedy", slope_bounds=SLOPE_BOUNDS)),
        list(run_algorithm_7()),
        atol=1e-7,
    )
