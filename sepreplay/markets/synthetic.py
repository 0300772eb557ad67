"""Markets whose demand is a formula: their base class, and one with a user-defined function."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import (
    check_array,
    check_integer,
    check_non_negative,
    check_price_range,
    list_options,
)
from sepreplay.markets.base import Episode, Market
from sepreplay.markets.demand import CURVE_POINT_COUNT, TabulatedDemand, compute_best_prices
from sepreplay.markets.noise import NoiseKind

# `CustomMarket` tabulates demand at this many prices for each row, so the row limit bounds the
# table to about 1 GB.
_PRICE_COUNT, _MAX_ROW_COUNT = 257, 500_000


class SyntheticMarket(Market):
    """A market with one item and one row per period.

    By default, it has uniform contexts and Gaussian noise.
    """

    _cost = 0.0

    def __init__(self, price_range: tuple[float, float], n_features: int, noise: float) -> None:
        self.price_range = check_price_range(price_range)
        self.n_features = check_integer(n_features, "n_features")
        self._noise = check_non_negative(noise, "noise")

    def draw_episode(self, horizon: int, rng: np.random.Generator) -> Episode:
        contexts = self._draw_contexts(horizon, rng)
        demand, variance = self._build_demand(contexts, rng), np.zeros((horizon, 3))
        variance[:, 0] = (self._noise * self._compute_noise_growth(horizon)) ** 2
        return Episode(
            contexts=contexts,
            demand=demand,
            variance=variance,
            period_starts=np.arange(horizon + 1),
            item=np.zeros(horizon, np.int64),
            cost=np.full(horizon, self._cost),
            price_unit=np.ones(horizon),
            volume=np.ones(horizon),
            best_price=self._compute_best_price(demand),
        )

    @abstractmethod
    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        """Return the expected demand of the rows with these `contexts`."""

    def _draw_contexts(self, horizon: int, rng: np.random.Generator) -> FloatArray:
        return rng.random((horizon, self.n_features))

    def _compute_noise_growth(self, horizon: int) -> FloatArray | float:
        """Return the factor on the noise's standard deviation in each period."""
        return 1.0

    def _compute_best_price(self, demand: TabulatedDemand) -> FloatArray:
        return compute_best_prices(demand, np.full(len(demand.level), self._cost))

    def _tabulate_separable(
        self,
        price_effect: Callable[[FloatArray], FloatArray],
        context_effect: FloatArray,
        *,
        point_count: int = CURVE_POINT_COUNT,
    ) -> TabulatedDemand:
        """Tabulate `price_effect(price) + context_effect` at `point_count` prices."""
        curve = price_effect(np.linspace(*self.price_range, point_count))
        return TabulatedDemand(
            context_effect, np.ones(len(context_effect)), curve[None], *self.price_range
        )

    def _tabulate_linear(self, slope: float, context_effect: FloatArray) -> TabulatedDemand:
        return self._tabulate_separable(lambda price: slope * price, context_effect, point_count=2)


class CustomMarket(SyntheticMarket):
    """A market with a user-defined demand function, which need not be separable.

    Demand is tabulated at 257 equally spaced prices and interpolated linearly.

    Parameters
    ----------
    demand : callable
        `demand(price, contexts)` returns the expected units of each row, from arrays of shapes
        (rows,) and (rows, n_features). If it has a parameter `period`, that receives 1, 2, ...
    price_range : tuple of (float, float)
        The lowest and the highest price. Required.
    n_features : int, default 1
        The number of context columns.
    noise : float or "poisson", default 0.1
        The standard deviation of Gaussian noise, or "poisson" for Poisson counts.
    cost : float, default 0
        The unit cost. If it is positive, the objective is profit.
    contexts : callable, optional
        `contexts(rng, row_count)` draws the contexts. By default, they are uniform on [0, 1].
    """

    def __init__(
        self,
        demand: Callable[..., ArrayLike],
        *,
        price_range: tuple[float, float] | None = None,
        n_features: int = 1,
        noise: float | str = 0.1,
        cost: float = 0,
        contexts: Callable[[np.random.Generator, int], ArrayLike] | None = None,
    ) -> None:
        if price_range is None:
            raise InputError("A market with your own demand function needs a price_range.")
        if isinstance(noise, str) and noise != "poisson":
            raise InputError(f'noise must be a standard deviation or "poisson", not "{noise}".')
        super().__init__(price_range, n_features, 0 if isinstance(noise, str) else noise)
        self._noise_kind = NoiseKind.POISSON if isinstance(noise, str) else NoiseKind.GAUSSIAN
        self._demand_function, self._context_sampler = demand, contexts
        self._cost = check_non_negative(cost, "cost")
        self.objective = "profit" if cost else "revenue"

    def _draw_contexts(self, horizon: int, rng: np.random.Generator) -> FloatArray:
        if horizon > _MAX_ROW_COUNT:
            raise InputError(
                f"horizon must be at most {_MAX_ROW_COUNT:,} with a custom demand function, not "
                f"{horizon:,}."
            )
        if self._context_sampler is None:
            return super()._draw_contexts(horizon, rng)
        return check_array(
            self._context_sampler(rng, horizon), (horizon, self.n_features), "What contexts returns"
        )

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        row_count = len(contexts)
        period_argument = (
            {"period": np.arange(1, row_count + 1)}
            if "period" in list_options(self._demand_function)
            else {}
        )
        curves = np.empty((row_count, _PRICE_COUNT))
        for k, price in enumerate(np.linspace(*self.price_range, _PRICE_COUNT)):
            units = self._demand_function(np.full(row_count, price), contexts, **period_argument)
            curves[:, k] = check_array(units, (row_count,), f"The demand at a price of {price:g}")
        floor = 0.0 if self._noise_kind == NoiseKind.POISSON else -np.inf
        return TabulatedDemand(
            np.zeros(row_count), np.ones(row_count), curves, *self.price_range, floor
        )


def compute_boundary_distance(points: FloatArray) -> FloatArray:
    """Return the distance from each row of `points` to the boundary of the unit cube."""
    return np.asarray(np.minimum(points, 1 - points).T.copy().min(axis=0))
