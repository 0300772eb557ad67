"""The base class of the growth policies, which tracks the scales of demand and noise over time."""

from typing import Any

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_array, check_positive
from sepreplay.policies.base import KernelPolicy
from sepreplay.policies.growth.theory import policy_for_growth
from sepreplay.policies.terms import Terms

# Columns of `features`: t^gamma and t^alpha, relative to their values at t = `age`.
DEMAND_SCALE, NOISE_SCALE = 0, 1


class GrowthPolicy(KernelPolicy):
    """A policy for demand `t^gamma * (a - b * price) + t^alpha * noise`. It ignores the context.

    Each row is one period, unless consecutive rows share a `Terms.period`.

    Parameters
    ----------
    gamma, alpha : float, default 0
        The growth exponents of demand and of noise, with `alpha < gamma + 0.5`.
    age : float, default 1
        The value of t in the first priced period. Options in units of demand refer to that period.
    """

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int | None = None,
        random_state: int | None = None,
        gamma: float = 0,
        alpha: float = 0,
        age: float = 1,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        if policy_for_growth(gamma, alpha) is None:
            raise InputError(
                f"With alpha = {alpha:g} and gamma = {gamma:g}, noise outgrows demand and no "
                "policy can learn. alpha must be below gamma + 0.5."
            )
        self.gamma, self.alpha = float(gamma), float(alpha)
        self._horizon, self._age = horizon, check_positive(age, "age")
        self._period_count = 0
        self._last_period: Any = None

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        is_period_start = np.ones(len(contexts))
        if terms.period is not None and len(contexts):
            periods = terms.get_labels("period", len(contexts))
            is_period_start[0] = periods.item(0) != self._last_period
            is_period_start[1:] = periods[1:] != periods[:-1]
            self._last_period = periods.item(-1)
        elapsed_periods = self._period_count - 1 + is_period_start.cumsum()
        self._period_count += int(is_period_start.sum())
        return np.asarray(np.power.outer(1 + elapsed_periods / self._age, (self.gamma, self.alpha)))


def check_optional_bounds(bounds: tuple[float, float] | None, name: str) -> tuple[float, float]:
    """Validate the option `name` as `(low, high)`, and return infinite bounds for None."""
    if bounds is None:
        return -np.inf, np.inf
    low, high = check_array(bounds, (2,), name).tolist()
    if low > high:
        raise InputError(f"{name} must be (low, high) with low <= high, not {bounds}.")
    return low, high
