"""The markets of section 6 of Bu, Simchi-Levi and Wang, and one for their appendix D."""

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_positive
from sepreplay.markets.demand import TabulatedDemand, compute_expected_demand
from sepreplay.markets.synthetic import SyntheticMarket, compute_boundary_distance


class HyperbolicMarket(SyntheticMarket):
    """Equation 19: expected demand is ``1 + 1 / (4 * x_1 + 0.06) - 0.9 * price``."""

    def __init__(
        self,
        *,
        n_features: int = 1,
        price_range: tuple[float, float] = (0.6, 9.81),
        noise: float = 0.1,
    ) -> None:
        super().__init__(price_range, n_features, noise)

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        return self._tabulate_linear(-0.9, 1 + 1 / (4 * contexts[:, 0] + 0.06))


class TentMarket(SyntheticMarket):
    """Equation 20: expected demand is ``g(x) - price``.

    ``g(x) = 1 + min(D, 0.25)^k - 1.4 * max(D - 0.25, 0)^k``, where D is the distance from x to the
    boundary of the unit cube, and k is `smoothness` (the paper's k_g).
    """

    def __init__(
        self,
        *,
        n_features: int = 2,
        price_range: tuple[float, float] = (0.1, 1),
        smoothness: float = 1,
        noise: float = 0.1,
    ) -> None:
        super().__init__(price_range, n_features, noise)
        self._smoothness = check_positive(smoothness, "smoothness")

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        return self._tabulate_linear(-1, self._evaluate_tent(contexts))

    def _evaluate_tent(self, contexts: FloatArray) -> FloatArray:
        distance, exponent = compute_boundary_distance(contexts), self._smoothness
        rising_part, falling_part = np.minimum(distance, 0.25), np.maximum(distance - 0.25, 0)
        return np.asarray(1 + rising_part**exponent - 1.4 * falling_part**exponent)


class KinkedMarket(TentMarket):
    """Equation 21: expected demand is ``g(x) + max(-price, -0.44 * price - 0.35)``.

    g is that of `TentMarket`. Revenue has a local maximum on each side of the kink.
    """

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        # With 2,400 segments over the paper's price range, the kink is a grid point.
        return self._tabulate_separable(
            lambda price: np.maximum(-price, -0.44 * price - 0.35),
            self._evaluate_tent(contexts),
            point_count=2401,
        )

    def _compute_best_price(self, demand: TabulatedDemand) -> FloatArray:
        peaks = np.clip([demand.level / 2, (demand.level - 0.35) / 0.88], *self.price_range)
        left_revenue, right_revenue = (
            peak * compute_expected_demand(demand, peak) for peak in peaks
        )
        return np.asarray(np.where(left_revenue > right_revenue, *peaks))


class InteractingMarket(TentMarket):
    """Equation 22: expected demand is ``g(x) - (x_1 + 0.5) * price``, which is not separable.

    g is that of `TentMarket`.
    """

    def __init__(self, *, n_features: int = 1, **options: float) -> None:
        super().__init__(n_features=n_features, **options)  # type: ignore[arg-type]

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        return super()._build_demand(contexts, rng)._replace(steepness=contexts[:, 0] + 0.5)


class PowerMarket(SyntheticMarket):
    """Section 6.2: expected demand is ``30 + mean(x) - 4 / 15 * lipschitz * price^2.5``.

    `lipschitz` is the paper's delta.
    """

    def __init__(
        self,
        *,
        n_features: int = 2,
        price_range: tuple[float, float] = (2, 3.5),
        lipschitz: float = 3.75,
        noise: float = 0.1,
    ) -> None:
        super().__init__(price_range, n_features, noise)
        self._price_coefficient = 4 / 15 * check_positive(lipschitz, "lipschitz")

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        return self._tabulate_separable(
            lambda price: -self._price_coefficient * price**2.5, 30 + contexts.mean(axis=1)
        )

    def _compute_best_price(self, demand: TabulatedDemand) -> FloatArray:
        unconstrained_price = (demand.level / (3.5 * self._price_coefficient)) ** 0.4
        return np.asarray(np.clip(unconstrained_price, *self.price_range))


class AdditiveMarket(SyntheticMarket):
    """A market for appendix D, in which each feature is a separate additive group.

    Expected demand is ``1.6 - price`` plus one sine wave in each feature.
    """

    def __init__(
        self,
        *,
        n_features: int = 8,
        price_range: tuple[float, float] = (0.1, 1.6),
        noise: float = 0.1,
    ) -> None:
        super().__init__(price_range, n_features, noise)

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        waves = np.sin(2 * np.pi * contexts + np.arange(self.n_features))
        return self._tabulate_linear(-1, 1.6 + 0.4 * waves.sum(axis=1) / np.sqrt(self.n_features))
