"""Permitted price points and bounds on a price change, for recommendations and live policies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError

# Against floating-point error: the decimals to which a price point is rounded, and the relative
# distance within which a price equals one.
_DECIMAL_COUNT, RELATIVE_TOLERANCE = 9, 1e-12


@dataclass(frozen=True)
class PriceLadder:
    """The permitted prices: `step * k + ending` for an integer k, or else a finite list.

    Attributes
    ----------
    step : float or None
        The distance between prices with the same ending.
    endings : ndarray
        The permitted remainders of a price divided by `step`, in ascending order.
    prices : ndarray or None
        All permitted prices, in ascending order. With neither this nor `step`, any is permitted.

    Examples
    --------
    >>> PriceLadder.from_options([0.49, 0.99], None).find_neighbors(np.array([2.3, 2.49]))
    (array([1.99, 2.49]), array([2.49, 2.49]))
    """

    step: float | None
    endings: FloatArray
    prices: FloatArray | None = None

    @classmethod
    def from_options(
        cls, endings: Sequence[float], step: float | None, prices: FloatArray | None = None
    ) -> Self:
        """Build a ladder from `endings`, `step` or a list of `prices`.

        An ending replaces as many trailing digits as the largest ending has: 0.09 permits 1.29, and
        9 permits 129. `step` is ignored if there are endings.
        """
        sorted_endings = np.unique(np.asarray(endings, float))
        if not (np.isfinite(sorted_endings) & (sorted_endings >= 0)).all():
            raise InputError(
                "endings (--ending) must be finite and non-negative, like 0.99 or 9, not "
                f"{sorted_endings.tolist()}."
            )
        if prices is not None and (len(sorted_endings) or step is not None or not len(prices)):
            raise InputError(
                "ladder must be a non-empty list of all permitted prices, and cannot be combined "
                "with endings or step."
            )
        if len(sorted_endings):
            return cls(10 ** (np.floor(np.log10(sorted_endings[-1] or 0.1)) + 1), sorted_endings)
        if step is not None and not 0 < step < np.inf:
            raise InputError(f"step must be above zero, such as 0.01, not {step:g}.")
        return cls(step, np.zeros(1), prices)

    def find_neighbors(self, price: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the nearest permitted prices at or below `price`, and at or above it."""
        if self.prices is not None:
            padded_prices = np.concatenate([[-np.inf], self.prices, [np.inf]])
            lower_index = np.searchsorted(self.prices, price * (1 + RELATIVE_TOLERANCE))
            upper_index = np.searchsorted(self.prices, price * (1 - RELATIVE_TOLERANCE)) + 1
            return padded_prices[lower_index], padded_prices[upper_index]
        if self.step is None:
            return price, price
        base = np.floor(price / self.step) * self.step
        offsets = np.concatenate([self.endings + shift * self.step for shift in (-1, 0, 1)])
        tolerance = RELATIVE_TOLERANCE * np.maximum(price, self.step)
        lower = offsets[np.searchsorted(offsets, price - base + tolerance) - 1]
        upper = offsets[np.searchsorted(offsets, price - base - tolerance)]
        return (base + lower).round(_DECIMAL_COUNT), (base + upper).round(_DECIMAL_COUNT)

    def round_inward(self, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the extreme permitted prices in `[low, high]`, which cross if there are none."""
        return self.find_neighbors(low)[1], self.find_neighbors(high)[0]


def compute_change_bounds(
    price: FloatArray, max_change: float | None
) -> tuple[FloatArray, FloatArray]:
    """Return the prices a fraction `max_change` below and above `price`; NaN if it is None."""
    change = np.nan if max_change is None else max_change
    return price * (1 - change), price * (1 + change)
