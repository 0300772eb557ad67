"""The interface between the replay engine and a market."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepreplay.markets.demand import TabulatedDemand, compute_profit_grid
from sepreplay.markets.noise import NoiseDraws, NoiseKind
from sepreplay.policies.terms import Terms


@dataclass(frozen=True, eq=False)
class Episode:
    """The rows of one run, without their noise. Prices and demand are in the policies' units.

    Attributes
    ----------
    contexts : ndarray of shape (rows, features)
        The context of each row.
    demand : TabulatedDemand
        The expected demand of each row, as a function of price.
    variance : ndarray of shape (rows, 3)
        The variance of the units sold, as coefficients of 1, the mean and the squared mean.
    period_starts : ndarray of shape (periods + 1,)
        The first row of each period, and then the row count. All rows of a period are priced
        before any of their demand is observed.
    item, cost : ndarray of shape (rows,)
        The item code and the unit cost.
    price_unit, volume : ndarray of shape (rows,)
        The factors that convert a price to money, and a demand to units.
    best_price : ndarray of shape (rows,)
        The clairvoyant price, which maximizes expected profit.
    logged_price : ndarray of shape (rows,), or None
        The historical price, in a fitted market.
    """

    contexts: FloatArray
    demand: TabulatedDemand
    variance: FloatArray
    period_starts: IntArray
    item: IntArray
    cost: FloatArray
    price_unit: FloatArray
    volume: FloatArray
    best_price: FloatArray
    logged_price: FloatArray | None = None

    @cached_property
    def revenue_scale(self) -> FloatArray:
        """The factor that converts price times demand to money."""
        return self.price_unit * self.volume

    def build_terms(self) -> Terms:
        """Return the `Terms` of all rows, as copies that a policy may modify."""
        row_count, is_fitted = len(self.item), self.logged_price is not None
        return Terms(
            item=self.item.copy(),
            period=np.repeat(np.arange(len(self.period_starts) - 1), np.diff(self.period_starts)),
            cost=self.cost.copy(),
            min_price=np.full(row_count, self.demand.low),
            max_price=np.full(row_count, self.demand.high),
            reference_price=np.ones(row_count) if is_fitted else None,
            volume=self.volume.copy() if is_fitted else None,
            price_unit=self.price_unit.copy() if is_fitted else None,
        )

    @cached_property
    def baseline_prices(self) -> dict[str, FloatArray]:
        """The prices of each baseline, by label. The fixed prices are optimal in hindsight."""
        prices, profit = compute_profit_grid(self.demand, self.cost, self.revenue_scale, self.item)
        baselines = {"best-fixed-price": prices[profit.argmax(axis=1)][self.item]}
        if self.logged_price is not None:
            single_ratio = np.full(len(self.item), prices[profit.sum(axis=0).argmax()])
            baselines = {
                "logged-prices": self.logged_price,
                "best-single-ratio": single_ratio,
            } | baselines
        return baselines | {"clairvoyant": self.best_price}


class Market(ABC):
    """A generator of episodes and their noise.

    Attributes
    ----------
    price_range : tuple of (float, float)
        The lowest and the highest price that a policy may post.
    n_features : int
        The number of leading context columns that most policies receive.
    total_feature_count : int or None
        The number of context columns in an episode, if it can exceed `n_features`.
    default_horizon : int
        The number of rows that `replay` prices by default.
    objective : {"revenue", "profit"}
        The quantity that policies maximize.
    uncertain : bool
        Whether each run uses a separate posterior draw of demand.
    growth_options : mapping of str to float
        The growth parameters known to the seller, which `named_policy` passes to growth policies.
    notes : tuple of str
        Messages on the market's assumptions and limits, which are shown with the results.
    """

    price_range: tuple[float, float]
    n_features: int
    total_feature_count: int | None = None
    default_horizon: int = 10_000
    objective: str = "revenue"
    uncertain: bool = False
    growth_options: Mapping[str, float] = MappingProxyType({})
    notes: tuple[str, ...] = ()
    _noise_kind: NoiseKind = NoiseKind.GAUSSIAN

    @abstractmethod
    def draw_episode(self, horizon: int, rng: np.random.Generator) -> Episode:
        """Draw the `horizon` rows of one run."""

    def draw_noise(self, episode: Episode, rng: np.random.Generator) -> NoiseDraws:
        """Draw the noise variates that all policies of one run share.

        Parameters
        ----------
        episode : Episode
            The rows of the run.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        NoiseDraws
            One normal and one uniform variate for each row.
        """
        normal, uniform = rng.standard_normal(len(episode.item)), rng.random(len(episode.item))
        return NoiseDraws(int(self._noise_kind), episode.volume, episode.variance, normal, uniform)
