"""The markets of Zhu and Zheng, whose demand grows as t^gamma and noise as t^alpha."""

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_array, check_non_negative, check_positive
from sepreplay.markets.demand import TabulatedDemand
from sepreplay.markets.noise import NoiseKind
from sepreplay.markets.synthetic import SyntheticMarket

_POINTS_PER_ARM = 64  # More points narrow the interpolated transition between adjacent arms.


class _GrowingMarket(SyntheticMarket):
    """A market with one uninformative context column, and known `gamma`, `alpha` and `noise`."""

    def __init__(
        self, price_range: tuple[float, float], gamma: float, alpha: float, noise: float
    ) -> None:
        super().__init__(price_range, 1, check_positive(noise, "noise"))
        self._gamma = check_non_negative(gamma, "gamma")
        self._alpha = check_non_negative(alpha, "alpha")
        self.growth_options = {"gamma": gamma, "alpha": alpha, "noise": noise}

    def _compute_noise_growth(self, horizon: int) -> FloatArray:
        return np.arange(1.0, horizon + 1) ** self._alpha

    def _compute_market_size(self, horizon: int) -> FloatArray:
        return np.arange(1.0, horizon + 1) ** self._gamma


class GrowingLinearMarket(_GrowingMarket):
    """A growing market with linear demand.

    In period t, demand is ``base + t^gamma * (intercept + slope * price) + t^alpha * noise * z``,
    where z is standard normal.
    """

    def __init__(
        self,
        *,
        gamma: float = 1,
        alpha: float = 0.5,
        intercept: float = 2.2,
        slope: float = -1,
        base: float = 0,
        price_range: tuple[float, float] = (0.5, 2),
        noise: float = 0.5,
    ) -> None:
        super().__init__(price_range, gamma, alpha, noise)
        self._intercept = check_positive(intercept, "intercept")
        self._base = check_non_negative(base, "base")
        self._slope = -check_positive(-slope, "The negative of slope")

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        size = self._compute_market_size(len(contexts))
        demand = self._tabulate_linear(self._slope, self._intercept + self._base / size)
        return demand.scale_by(size)


class GrowingInterceptMarket(GrowingLinearMarket):
    """The three-parameter `GrowingLinearMarket`: `base`, which does not grow, defaults to 1."""

    def __init__(self, *, base: float = 1, **options: float) -> None:
        super().__init__(base=base, **options)  # type: ignore[arg-type]


class GrowingArmsMarket(_GrowingMarket):
    """A growing K-armed bandit.

    In period t, arm i has the revenue ``t^gamma * rewards[i] + t^alpha * noise * z``, where z is
    standard normal. Any price in the i-th of K equal subintervals of [1, 2] selects arm i.
    """

    _noise_kind = NoiseKind.GAUSSIAN_REVENUE

    def __init__(
        self,
        *,
        gamma: float = 1,
        alpha: float = 0.5,
        rewards: ArrayLike = (0.7, 0.7, 1, 0.7, 0.7),
        noise: float = 0.5,
    ) -> None:
        super().__init__((1, 2), gamma, alpha, noise)
        self._rewards = check_array(rewards, (np.size(rewards),), "rewards")
        if len(self._rewards) < 2 or not ((self._rewards >= 0) & (self._rewards <= 1)).all():
            raise InputError(f"rewards must be two or more numbers from 0 to 1, not {rewards!r}.")
        self.growth_options = {**self.growth_options, "n_prices": len(self._rewards)}

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        rewards, arm_count = self._rewards, len(self._rewards)
        demand = self._tabulate_separable(
            lambda price: (
                rewards[np.minimum((price - 1) * arm_count, arm_count - 1).astype(int)] / price
            ),
            np.zeros(len(contexts)),
            point_count=_POINTS_PER_ARM * arm_count + 1,
        )
        return demand.scale_by(self._compute_market_size(len(contexts)))

    def _compute_best_price(self, demand: TabulatedDemand) -> FloatArray:
        return np.full(len(demand.level), 1 + (self._rewards.argmax() + 0.5) / len(self._rewards))
