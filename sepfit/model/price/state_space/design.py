"""The regressors of the price effect, and the layout of their coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.price.curve import build_spline_basis

# A cell has a regular and a promotion slope. Each has a confounding term in the between-shelves
# stratum and one in the between-periods stratum.
SLOPE_COUNT, CONFOUNDING_COUNT = 2, 4
# A floor on m in `PriceDesign`, which divides the promotion regressor.
_MIN_PROMOTION_SLOPE = 0.2


@dataclass(frozen=True)
class CoefficientLayout:
    """The order of the global coefficients.

    The regular and the promotion steepness come first. They are followed by a shift in the
    promotion steepness for each kind of promotion except the most frequent, the curvature
    coefficients, and the confounding terms: the differences of the two slopes between shelves, and
    between periods, from their values within a block (Mundlak, 1978).
    """

    kind_count: int
    curvature_count: int

    @property
    def kinds(self) -> slice:
        return slice(SLOPE_COUNT, SLOPE_COUNT + self.kind_count)

    @property
    def curvature(self) -> slice:
        return slice(self.kinds.stop, self.column_count)

    @property
    def column_count(self) -> int:
        """The number of coefficients that have a regressor in the filter."""
        return SLOPE_COUNT + self.kind_count + self.curvature_count

    @property
    def confounding(self) -> slice:
        return slice(self.column_count, self.column_count + CONFOUNDING_COUNT)


@dataclass(frozen=True)
class Coefficients:
    """The point estimates at which the model is linearized.

    Attributes
    ----------
    price : (layout.column_count,)
        The global coefficients, without the confounding terms.
    deviations : (cells, 2)
        The deviation of each cell's regular and promotion steepness from the global ones.
    controls : (controls,)
        The coefficients of the controls.
    """

    price: FloatArray
    deviations: FloatArray
    controls: FloatArray

    def interpolate_toward(self, target: Self, fraction: float) -> Self:
        """Return `self + fraction * (target - self)`."""
        return type(self)(
            self.price + fraction * (target.price - self.price),
            self.deviations + fraction * (target.deviations - self.deviations),
            self.controls + fraction * (target.controls - self.controls),
        )


@dataclass(frozen=True)
class PriceDesign:
    """The price regressors of the rows of a `PanelIndex`.

    The price effect is `-regular * h(r) - promotion * (h(p) - h(r)) / m`. The shape h is piecewise
    linear with a mean slope of 1, and h(0) = 0. Its mean slope within promotions is m, so that each
    steepness is a mean elasticity.

    Attributes
    ----------
    price, regular_price : (rows,)
        p and r, in coordinates in which a steepness is an elasticity at the reference price.
    knots : (pieces + 1,)
        The knots of h, in the same coordinates.
    cells, kinds : (rows,)
        Each row's cell, and its kind of promotion; kind 0 is the most frequent.
    is_promoted, series, weight : (rows,)
        The promotion mask, the series indices and the sample weights.
    """

    price: FloatArray
    regular_price: FloatArray
    knots: FloatArray
    cells: IntArray
    kinds: IntArray
    is_promoted: BoolArray
    series: IntArray
    weight: FloatArray

    @cached_property
    def layout(self) -> CoefficientLayout:
        return CoefficientLayout(int(self.kinds.max()), len(self.knots) - 2)

    @cached_property
    def piece_weights(self) -> FloatArray:
        """Each piece's weight in a regression on the regular price (Yitzhaki, 1996)."""
        centered_price = weighted.subtract_group_means(self.regular_price, self.series, self.weight)
        weights = np.maximum(
            (self.weight * centered_price) @ build_spline_basis(self.knots, self.regular_price), 0
        )
        weights += 1e-9 * np.diff(self.knots)
        return np.asarray(weights / weights.sum())

    @cached_property
    def curvature_basis(self) -> FloatArray:
        """The (pieces, pieces - 1) map from independent increments to a random walk of h's slopes.

        The walk has unit variance over the range of `knots`, and is centered by `piece_weights`.
        """
        increment_scales = np.sqrt((self.knots[2:] - self.knots[:-2]) / (2 * np.ptp(self.knots)))
        random_walk = (
            np.tri(len(increment_scales) + 1, len(increment_scales), -1) * increment_scales
        )
        return np.asarray(random_walk - self.piece_weights @ random_walk)

    def compute_effect(self, coefficients: Coefficients) -> FloatArray:
        """Return each row's price effect at `coefficients`."""
        steepness = self.compute_steepness(coefficients)
        return np.asarray(np.vecdot(steepness, self._compute_slope_columns(coefficients)))

    def compute_steepness(self, coefficients: Coefficients) -> FloatArray:
        """Return each row's regular and promotion steepness, with shape (rows, 2)."""
        steepness = (coefficients.price[:SLOPE_COUNT] + coefficients.deviations)[self.cells]
        steepness[:, 1] += np.r_[0, coefficients.price[self.layout.kinds]][self.kinds]
        return np.asarray(steepness)

    def fill_columns(self, coefficients: Coefficients, out: FloatArray) -> None:
        """Write the Jacobian of the effect with respect to `coefficients.price` to `out`."""
        layout, steepness = self.layout, self.compute_steepness(coefficients)
        out[:, :SLOPE_COUNT] = self._compute_slope_columns(coefficients)
        out[:, layout.kinds] = out[:, 1:2] * (
            self.kinds[:, None] == 1 + np.arange(layout.kind_count)
        )
        regular_gradient, discount_gradient = self._curvature_columns
        out[:, layout.curvature] = regular_gradient * steepness[:, :1]
        discount_gradient = (
            discount_gradient - out[self.is_promoted, 1:2] * self._promotion_slope_gradient
        )
        promotion_slope = self.compute_promotion_slope(coefficients.price)
        out[self.is_promoted, layout.curvature] += (
            discount_gradient * steepness[self.is_promoted, 1:] / promotion_slope
        )

    def compute_promotion_slope(self, price_coefficients: FloatArray) -> float:
        """Return m, the mean slope of h within promotions."""
        change = self._promotion_slope_gradient @ price_coefficients[self.layout.curvature]
        return max(1 + float(change), _MIN_PROMOTION_SLOPE)

    def _compute_slope_columns(self, coefficients: Coefficients) -> FloatArray:
        curvature = coefficients.price[self.layout.curvature]
        regular_gradient, discount_gradient = self._curvature_columns
        columns = np.column_stack(
            [regular_gradient @ curvature - self.regular_price, self.regular_price - self.price]
        )
        columns[self.is_promoted, 1] += discount_gradient @ curvature
        columns[:, 1] /= self.compute_promotion_slope(coefficients.price)
        return columns

    @cached_property
    def _promotion_slope_gradient(self) -> FloatArray:
        """The gradient of m with respect to the curvature coefficients."""
        depth = (self.regular_price - self.price)[self.is_promoted]
        weighted_depth = self.weight[self.is_promoted] * depth
        return np.asarray(
            weighted_depth @ self._curvature_columns[1] / (weighted_depth @ depth or 1)
        )

    @cached_property
    def _curvature_columns(self) -> tuple[FloatArray, FloatArray]:
        """The curvature gradients of -h(r) in all rows, and of h(r) - h(p) in promoted rows."""
        regular_basis = build_spline_basis(self.knots, self.regular_price) - build_spline_basis(
            self.knots, np.zeros(1)
        )
        discount_basis = build_spline_basis(self.knots, self.price[self.is_promoted])
        discount_basis -= build_spline_basis(self.knots, self.regular_price[self.is_promoted])
        return -regular_basis @ self.curvature_basis, -discount_basis @ self.curvature_basis
