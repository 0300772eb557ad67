"""The generated markets on which online policies are compared."""

from functools import partial

import numpy as np

from sepreplay import synthetic_market

# Market name, market options, and the target for the relative regret of `adaptive`.
PAPER_MARKETS = {
    "hyperbolic": ("hyperbolic", {}, 0.035),
    "tent, d = 2": ("tent", {}, 0.0035),
    "tent, d = 10": ("tent", {"n_features": 10}, 0.005),
    "power": ("power", {}, 0.0015),
    "kinked": ("kinked", {}, 0.009),
    "interacting": ("interacting", {}, 0.012),
    "tent, wide range": ("tent", {"price_range": (0.1, 1.6)}, 0.007),
}


def _compute_strong_context_demand(price, x):
    return 3 + 1.5 * np.sin(5 * x[:, 0]) + 4 * x[:, 1] * x[:, 2] - 1.2 * price


def _compute_sparse_demand(price, x):
    return 2 + 2 * x[:, 3] ** 2 + np.sin(6 * x[:, 11]) / 2 + (x[:, 17] > 0.7) - price


def _compute_poisson_rate(price, x):
    return 4 * np.exp(x[:, 0] + np.cos(4 * x[:, 1]) / 2 - (0.25 + 0.25 * x[:, 2]) * price)


def _compute_two_segment_demand(price, x):
    low_segment_share, high_segment_share = (
        1 / (1 + np.exp((price - reservation_price) / 0.4)) for reservation_price in (3, 8)
    )
    return 7 * low_segment_share + 3 * high_segment_share + 2 * x[:, 0] * x[:, 1]


def _compute_drifting_demand(price, x, period):
    return 3 + x[:, 0] + np.sin(period / 1500) - (1 + period / 12_000) * price


def _compute_high_price_demand(price, x):
    return 40 * (0.6 + x[:, 0] + x[:, 1] ** 2) * (price / 1000) ** -(3 + 2 * x[:, 0])


def _compute_growing_demand(price, x, period):
    return period**0.5 * (1.5 + x[:, 0] - price)


def _bind_market(compute_demand, price_range, feature_count, **options):
    return partial(
        synthetic_market,
        compute_demand,
        price_range=price_range,
        n_features=feature_count,
        **options,
    )


CUSTOM_MARKET_FACTORIES = {
    "strong context": _bind_market(_compute_strong_context_demand, (0.5, 4), 3, noise=0.3),
    "3 of 20 features matter": _bind_market(_compute_sparse_demand, (0.5, 3.5), 20, noise=0.3),
    "Poisson counts": _bind_market(_compute_poisson_rate, (1.5, 9), 3, noise="poisson", cost=1),
    "two revenue peaks": _bind_market(_compute_two_segment_demand, (1, 10), 2, noise=1),
    "drift": _bind_market(_compute_drifting_demand, (0.3, 3), 2, noise=0.3),
    "prices near 1,000": _bind_market(
        _compute_high_price_demand, (750, 1400), 2, noise=6, cost=700
    ),
    "growth": _bind_market(_compute_growing_demand, (0.3, 2), 2, noise=5),
}
