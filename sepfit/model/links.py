"""Link functions, which map the price effect f and the context effect g to expected units."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from sepfit.core.arrays import FloatArray


class Link(ABC):
    """A mapping from `exposure` and `effect = f + g` to expected units.

    f is piecewise linear in a coordinate of `ratio = price / reference_price` that is 0 at the
    reference price.
    """

    name: ClassVar[str]

    def __reduce__(self) -> str:
        """Pickle and copy by global name, so that each link remains a singleton."""
        return self.name.upper()

    @abstractmethod
    def to_coordinate(self, ratio: FloatArray) -> FloatArray:
        """Convert a relative price to the coordinate in which f is piecewise linear."""

    @abstractmethod
    def to_ratio(self, coordinate: FloatArray) -> FloatArray:
        """Convert a coordinate to a relative price; the inverse of `to_coordinate`."""

    @abstractmethod
    def to_units(self, exposure: FloatArray, effect: FloatArray) -> FloatArray:
        """Convert `effect` to expected units at `exposure` (the inverse link)."""

    @abstractmethod
    def to_effect(self, units: FloatArray) -> FloatArray:
        """Convert `units` at an exposure of 1 to an effect (the link function)."""

    @abstractmethod
    def compute_unit_derivative(self, exposure: FloatArray, effect: FloatArray) -> FloatArray:
        """Return the derivative of `to_units` with respect to `effect`."""

    @abstractmethod
    def build_context_task(
        self, units: FloatArray, exposure: FloatArray, f: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the labels and weights for fitting g with `f` as an offset."""

    @abstractmethod
    def compute_elasticity_per_slope(self, ratio: FloatArray, effect: FloatArray) -> FloatArray:
        """Return the factor that converts the slope of f to an elasticity at `ratio`."""

    @abstractmethod
    def find_stationary_ratio(
        self, ratio: FloatArray, effect: FloatArray, slope: FloatArray, cost: FloatArray
    ) -> FloatArray:
        """Return the relative price at which the derivative of profit is zero.

        The effect is taken as linear in the coordinate, with `slope`, through (`ratio`, `effect`).
        `cost` is relative to the reference price.
        """


class IdentityLink(Link):
    """The link `units = exposure * (f + g)`, with f piecewise linear in the price."""

    name = "identity"

    def to_coordinate(self, ratio: FloatArray) -> FloatArray:
        return ratio - 1

    def to_ratio(self, coordinate: FloatArray) -> FloatArray:
        return coordinate + 1

    def to_units(self, exposure: FloatArray, effect: FloatArray) -> FloatArray:
        return exposure * effect

    def to_effect(self, units: FloatArray) -> FloatArray:
        return units

    def compute_unit_derivative(self, exposure: FloatArray, effect: FloatArray) -> FloatArray:
        return exposure

    def build_context_task(
        self, units: FloatArray, exposure: FloatArray, f: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        return units / exposure - f, exposure

    def compute_elasticity_per_slope(self, ratio: FloatArray, effect: FloatArray) -> FloatArray:
        return ratio / np.where(effect > 0, effect, np.nan)

    def find_stationary_ratio(
        self, ratio: FloatArray, effect: FloatArray, slope: FloatArray, cost: FloatArray
    ) -> FloatArray:
        return (ratio + cost - effect / slope) / 2


class LogLink(Link):
    """The link `units = exposure * exp(f + g)`, with f piecewise linear in the log price."""

    name = "log"

    def to_coordinate(self, ratio: FloatArray) -> FloatArray:
        return np.log(ratio)

    def to_ratio(self, coordinate: FloatArray) -> FloatArray:
        return np.exp(coordinate)

    def to_units(self, exposure: FloatArray, effect: FloatArray) -> FloatArray:
        return exposure * np.exp(effect)

    def to_effect(self, units: FloatArray) -> FloatArray:
        return np.log(np.maximum(units, 1e-9))  # All units in a fold may be zero.

    def compute_unit_derivative(self, exposure: FloatArray, effect: FloatArray) -> FloatArray:
        return self.to_units(exposure, effect)

    def build_context_task(
        self, units: FloatArray, exposure: FloatArray, f: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        # A weighted rate gives the same Poisson likelihood as an offset, which regressors may lack.
        expected = self.to_units(exposure, f)
        return units / expected, expected

    def compute_elasticity_per_slope(self, ratio: FloatArray, effect: FloatArray) -> FloatArray:
        return np.ones_like(ratio)

    def find_stationary_ratio(
        self, ratio: FloatArray, effect: FloatArray, slope: FloatArray, cost: FloatArray
    ) -> FloatArray:
        return cost * slope / (1 + slope)


IDENTITY, LOG = IdentityLink(), LogLink()
LINKS = {link.name: link for link in (IDENTITY, LOG)}
