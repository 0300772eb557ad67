"""The hard instances in the lower-bound proofs of Bu, Simchi-Levi and Wang.

Each instance depends on the horizon, and each run draws the positions of its bumps. The
proofs draw contexts only where the bumps are flat; here contexts are uniform.
"""

import math

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_positive
from sepreplay.markets.demand import TabulatedDemand
from sepreplay.markets.synthetic import SyntheticMarket, compute_boundary_distance
from sepreplay.policies.contextual.grid import count_bins_per_side

# The price curve is tabulated at this many points per bump width. The limit on the number of bump
# widths in the price range bounds the size of that table.
_POINTS_PER_BUMP, _MAX_BUMP_COUNT = 16, 2000


class HardLinearPriceMarket(SyntheticMarket):
    """The instance of equation 7, with a slope of -1. `smoothness` is k_g and `lipschitz` is L."""

    def __init__(
        self,
        *,
        n_features: int = 2,
        price_range: tuple[float, float] = (0.1, 1),
        smoothness: float = 1,
        lipschitz: float = 1,
        noise: float = 0.1,
    ) -> None:
        super().__init__(price_range, n_features, noise)
        self._smoothness = _check_smoothness(smoothness)
        self._lipschitz = check_positive(lipschitz, "lipschitz")

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        order, lipschitz = self._smoothness, self._lipschitz
        bins_per_side = count_bins_per_side(self.n_features, len(contexts), order, lipschitz)
        bumps = _draw_context_bumps(contexts, bins_per_side, order, lipschitz, rng)
        max_height = lipschitz / (8 * bins_per_side**order)
        return self._tabulate_linear(-1, sum(self.price_range) + np.minimum(bumps, max_height))


class HardLinearContextMarket(SyntheticMarket):
    """The instance of equation 13, with the constants of Lemma 2.

    Revenue is constant in price, except for one narrow bump. `smoothness` is k_f and `lipschitz` is
    delta.
    """

    def __init__(
        self,
        *,
        n_features: int = 2,
        smoothness: float = 1,
        lipschitz: float = 1,
        noise: float = 0.1,
    ) -> None:
        super().__init__((1, 2), n_features, check_positive(noise, "noise"))
        self._smoothness = check_positive(smoothness, "smoothness")
        self._lipschitz = check_positive(lipschitz, "lipschitz")

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        order, horizon, exponent = self._smoothness, len(contexts), 1 / (2 * self._smoothness + 1)
        scaled_lipschitz = _scale_lipschitz_constant(self._lipschitz, order)
        factor = math.ceil(order) * 2 ** (math.ceil(order) - 1)
        bump_count = math.ceil(4 * factor * (scaled_lipschitz**2 * horizon) ** exponent)
        height = min(2 * self._noise, 2 ** -(3 * order + 1)) / factor**order
        height *= (scaled_lipschitz / horizon**order) ** exponent
        bump_start = 1 + rng.integers(bump_count) / bump_count
        return self._tabulate_separable(
            lambda price: (
                (
                    self._lipschitz / 2
                    + height * _evaluate_bump(2 * bump_count * (price - bump_start), order)
                )
                / price
            ),
            np.zeros(horizon),
            point_count=_compute_table_size(bump_count),
        )


class HardNonparametricMarket(SyntheticMarket):
    """The instance of equations 17 and 18, with the constants of appendix C.2.

    The optimal price is 1.5 or 2, depending on the context bin. `smoothness` and `lipschitz` are
    k_g and L; `price_smoothness` and `price_lipschitz` are k_f and delta. As printed, g is
    discontinuous where its ramp meets its plateau; here the ramp continues up to the plateau.
    """

    def __init__(
        self,
        *,
        n_features: int = 2,
        smoothness: float = 1,
        lipschitz: float = 1,
        price_smoothness: float = 1,
        price_lipschitz: float = 1,
        noise: float = 0.1,
    ) -> None:
        super().__init__((1, 2), n_features, noise)
        self._smoothness = _check_smoothness(smoothness)
        self._lipschitz = check_positive(lipschitz, "lipschitz")
        self._price_smoothness = check_positive(price_smoothness, "price_smoothness")
        self._scaled_price_lipschitz = _scale_lipschitz_constant(
            check_positive(price_lipschitz, "price_lipschitz"), self._price_smoothness
        )

    def _build_demand(self, contexts: FloatArray, rng: np.random.Generator) -> TabulatedDemand:
        order, price_order = self._smoothness, self._price_smoothness
        lipschitz, price_lipschitz = self._lipschitz, self._scaled_price_lipschitz
        horizon, exponent = len(contexts), 1 / (self.n_features + 2 * order)
        height = (
            2 ** (-3 * price_order - 2)
            * price_lipschitz
            * (lipschitz**self.n_features / horizon**order) ** exponent
        )
        bump_count = 4 * math.ceil(horizon ** (order * exponent / price_order))
        bin_factor = (2 ** (3 * price_order - 1 - order) / price_lipschitz) ** (1 / order)
        bins_per_side = math.ceil(bin_factor * (lipschitz**2 * horizon) ** exponent)
        return self._tabulate_separable(
            lambda price: (
                (
                    price_lipschitz
                    + height * _evaluate_bump(2 * bump_count * (price - 1.5) + 1, price_order)
                )
                / (2 * price)
            ),
            np.minimum(
                _draw_context_bumps(contexts, bins_per_side, order, lipschitz, rng), 4 * height
            ),
            point_count=_compute_table_size(bump_count),
        )


def _draw_context_bumps(
    contexts: FloatArray,
    bins_per_side: int,
    order: float,
    lipschitz: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Return a context effect in which each bin has a bump with probability 1/2.

    A bump is ``lipschitz / 2 * distance^order``, with the distance to the boundary of the bin.
    """
    cells, offsets = np.divmod(contexts * bins_per_side, 1)
    bins = np.unique(cells, axis=0, return_inverse=True)[1]
    has_bump = rng.random(bins.max() + 1) < 0.5
    return np.asarray(
        has_bump[bins]
        * lipschitz
        / 2
        * (compute_boundary_distance(offsets) / bins_per_side) ** order
    )


def _evaluate_bump(position: FloatArray, order: float, point_count: int = 2001) -> FloatArray:
    """Evaluate the smooth bump function of equation 12, which is zero outside [0, 2].

    It is scaled so that its derivatives up to order `ceil(order)` are at most 1 in magnitude. They
    are computed numerically, on a grid of `point_count` points.
    """
    grid = np.linspace(0, 1, point_count)
    density = np.pad(np.exp(-1 / (grid * (1 - grid))[1:-1]), 1)
    smooth_step = derivative = np.cumsum(density) / density.sum()
    max_derivative = 1.0
    for _ in range(math.ceil(order)):
        derivative = np.gradient(derivative, grid)
        max_derivative = max(max_derivative, np.abs(derivative).max())
    return np.asarray(np.interp(1 - np.abs(position - 1), grid, smooth_step) / max_derivative)


def _scale_lipschitz_constant(lipschitz: float, order: float) -> float:
    """Return the delta-hat of Lemma 2, where delta is `lipschitz` and k_f is `order`."""
    degree = math.ceil(order) - 1
    factorial_sum = sum(math.factorial(degree) / math.factorial(i) for i in range(degree + 1))
    return float(lipschitz / max(factorial_sum, (degree + 1) * 2 ** (degree - 1)))


def _compute_table_size(bump_count: int) -> int:
    if bump_count > _MAX_BUMP_COUNT:
        raise InputError(
            f"This market's bump would be 1/{bump_count:,} of the price range wide; the limit is "
            f"1/{_MAX_BUMP_COUNT:,}. Shorten the horizon, or bring the smoothness nearer to one."
        )
    return _POINTS_PER_BUMP * bump_count + 1


def _check_smoothness(smoothness: float) -> float:
    if check_positive(smoothness, "smoothness") > 1:
        raise InputError(f"The lower bound holds for a smoothness up to 1, not {smoothness}.")
    return smoothness
