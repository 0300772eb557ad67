"""Random Price Shock, of Nambiar, Simchi-Levi and Wang (2019)."""

import numpy as np

from sepfit.core.arrays import FloatArray
from sepreplay.policies.contextual.asmlpe import PriceShockPolicy
from sepreplay.policies.contextual.bins import make_bins
from sepreplay.policies.contextual.grid import PENALTY
from sepreplay.policies.terms import Terms

# With `as_printed`, the regression is least squares; this penalty only makes it invertible.
_PRINTED_PENALTY = 1e-6


class RandomPriceShock(PriceShockPolicy):
    """`Asmlpe` with a single bin in which g is linear. It converges to the best linear model.

    It follows the description in the separable-demand paper, and has the departures of `Asmlpe`.

    Parameters
    ----------
    slope_bounds : tuple of float, optional
        The lower and upper bound on the slope, both negative. Required if `as_printed`.
    shock : float, optional
        A multiplier on the shock size. The default is 0.59. If `as_printed`, it is the first shock,
        by default the smaller of 1 and half the price range.
    as_printed : bool, default False
        Whether to run without the departures.
    """

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int | None = None,
        random_state: int | None = None,
        slope_bounds: tuple[float, float] | None = None,
        shock: float | None = None,
        as_printed: bool = False,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        low, high = self.price_range
        if as_printed and shock is None:
            shock = min(1, (high - low) / 2)
        penalty, is_shrunk = (_PRINTED_PENALTY, False) if as_printed else (PENALTY, True)
        regression = make_bins(
            1, 1 + n_features, penalty, is_centered=is_shrunk, is_shrunk=is_shrunk
        )
        self._initialize_state(regression, slope_bounds, shock, as_printed)

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        features = np.zeros((len(contexts), self.n_features + 2))
        features[:, 0], features[:, 1:-1] = 1, contexts
        return features
