"""Estimation of the growth exponents `gamma` and `alpha` by `estimate_growth`."""

import numpy as np
import pandas as pd
import pytest

import sepfit
from sepfit import InputError
from sepreplay import estimate_growth


def generate_growing_sales(seed, gamma, alpha, period_count=150):
    """Generate sales with a price trend, weekly shocks, and items 4 and 5 launched halfway."""
    rng = np.random.default_rng(seed)
    week, sku = (grid.ravel() for grid in np.mgrid[1 : period_count + 1, :6])
    price = (1 + week / 600) * rng.uniform(0.85, 1.15, len(week))
    noise = rng.normal(0, 4, len(week)) + rng.normal(0, 2, period_count + 1)[week]
    units = (1 + sku) * (week**gamma * 100 * price**-2 + week**alpha * noise)
    frame = pd.DataFrame({"week": week, "sku": sku, "price": price, "units": units})
    return sepfit.read_sales(frame[(sku < 4) | (week > period_count / 2)])


@pytest.mark.parametrize(("gamma", "alpha"), [(0, 0), (0.8, 0.6)])
def test_estimate_growth_intervals_cover_true_exponents(gamma, alpha):
    estimates = pd.DataFrame(
        [estimate_growth(generate_growing_sales(seed, gamma, alpha)) for seed in range(8)]
    )
    for exponent_name, true_value, max_width in [("gamma", gamma, 0.1), ("alpha", alpha, 0.5)]:
        lower, upper = estimates[f"{exponent_name}_lower"], estimates[f"{exponent_name}_upper"]
        assert ((lower < true_value) & (true_value < upper)).sum() >= 7
        assert (upper - lower).median() < max_width


def test_estimate_growth_rejects_too_few_periods():
    with pytest.raises(InputError, match="from 10 periods"):
        estimate_growth(generate_growing_sales(0, 1, 0, period_count=10))
