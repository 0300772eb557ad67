"""The common price curve: a piecewise linear, nonincreasing function of the price coordinate."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted

# Knots are at equally spaced quantiles for this many pieces, from this quantile to its complement,
# so that a few extreme prices do not extend the supported range.
_MAX_PIECE_COUNT, _TAIL_QUANTILE = 10, 0.005
# An inner knot is dropped if it leaves a piece this many times narrower than with equal spacing.
_MAX_NARROWING_FACTOR = 5
# Capping the mass of a price lowers the total mass and hence the cap, so it is repeated this often.
_CAPPING_ITERATION_COUNT = 10


def choose_knots(
    ratio: FloatArray, weight: FloatArray, latest_ratio: FloatArray, min_width: float
) -> FloatArray:
    """Return knots at weighted quantiles of the relative price `ratio`.

    The outer two bound the supported range, which includes each value of `latest_ratio`. An inner
    knot is more than `min_width` from its neighbors.
    """
    values, value_index = np.unique(ratio, return_inverse=True)
    mass = np.bincount(value_index, weight).astype(float)
    # Cap each price's mass, so that a price shared by most rows gets one knot and not all of them.
    for _ in range(_CAPPING_ITERATION_COUNT):
        mass = np.minimum(mass, mass.sum() / min(_MAX_PIECE_COUNT, len(values)))
    knots = np.unique(
        weighted.compute_quantile(
            values, np.linspace(_TAIL_QUANTILE, 1 - _TAIL_QUANTILE, _MAX_PIECE_COUNT + 1), mass
        )
    )
    knots[[0, -1]] = latest_ratio.min(initial=knots[0]), latest_ratio.max(initial=knots[-1])
    selected_knots = [knots[0]]
    min_gap = max((knots[-1] - knots[0]) / (_MAX_NARROWING_FACTOR * _MAX_PIECE_COUNT), min_width)
    for knot in knots[1:-1]:
        if min(knot - selected_knots[-1], knots[-1] - knot) > min_gap:
            selected_knots.append(knot)
    return np.array([*selected_knots, knots[-1]])


def build_spline_basis(knots: FloatArray, coordinate: FloatArray) -> FloatArray:
    """Return the linear spline basis whose coefficients are the slopes; end pieces extrapolate."""
    low = np.concatenate([[-np.inf], knots[1:-1]])
    high = np.concatenate([knots[1:-1], [np.inf]])
    basis: FloatArray = np.clip(coordinate[..., None], low, high)
    basis -= knots[:-1]
    return basis


class SplinePosition(NamedTuple):
    """The index of each coordinate's piece, and its offset from that piece's first knot."""

    piece: IntArray
    offset: FloatArray

    def evaluate_polynomial(self, *coefficients: FloatArray) -> FloatArray:
        """Evaluate each piece's polynomial in `offset`; `coefficients` are in increasing degree."""
        total = coefficients[-1][self.piece]
        for coefficient in coefficients[-2::-1]:
            total *= self.offset
            total += coefficient[self.piece]
        return total


def find_positions(knots: FloatArray, coordinate: FloatArray) -> SplinePosition:
    """Locate each `coordinate` among `knots`; one outside their range is on an end piece."""
    # For so few knots, a linear scan is several times as fast as `searchsorted`.
    lower_knot_count = np.zeros_like(coordinate, np.uint8)
    for knot in knots[1:-1]:
        lower_knot_count += coordinate > knot
    piece = lower_knot_count.astype(np.int64)
    return SplinePosition(piece, coordinate - knots[piece])


def project_nonpositive(slopes: FloatArray, precision: FloatArray) -> FloatArray:
    """Return the nonpositive vector nearest to `slopes` in the Mahalanobis norm of `precision`."""
    if (slopes <= 0).all():
        return slopes
    eigenvalues, eigenvectors = np.linalg.eigh(precision)
    precision_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues / eigenvalues.max(), 1e-12))).T
    return -nnls(precision_root, -precision_root @ slopes)[0]


@dataclass(frozen=True)
class PriceCurve:
    """f as a function of the link's price coordinate, with its sampling uncertainty.

    Attributes
    ----------
    knots : (pieces + 1,)
        The coordinates that bound the pieces.
    first_knot_value
        The value of f at the first knot.
    slopes : (pieces,)
        The slope of each piece, constrained to be nonpositive.
    unconstrained_slopes : (pieces,)
        The unconstrained estimate of `slopes`.
    covariance : (pieces, pieces)
        The covariance of the unconstrained slopes.
    center : (pieces,)
        The mean of the basis in training. An error in the slopes leaves f + g unchanged at this
        point, because g absorbs the mean error.
    slope_scale_gradient : (pieces,)
        The gradient of the curve's relative overall steepness with respect to the slopes.
    level_variance
        The variance of the mean of f + g.
    degrees_of_freedom
        The degrees of freedom of the t distribution for intervals.
    relative_variance
        An additional variance of each slope, relative to its square. It comes from the choice of
        link and, under the identity link, from the level by which an elasticity is divided.
    """

    knots: FloatArray
    first_knot_value: float
    slopes: FloatArray
    unconstrained_slopes: FloatArray
    covariance: FloatArray
    center: FloatArray
    slope_scale_gradient: FloatArray
    level_variance: float
    degrees_of_freedom: float
    relative_variance: float

    def __call__(self, coordinate: FloatArray) -> FloatArray:
        return self.evaluate_position(find_positions(self.knots, coordinate))

    def evaluate_position(self, position: SplinePosition) -> FloatArray:
        """Return f at a `position` from `find_positions`."""
        return position.evaluate_polynomial(
            self.first_knot_value + self._knot_basis @ self.slopes, self.slopes
        )

    def compute_error_moments(self, position: SplinePosition) -> tuple[FloatArray, FloatArray]:
        """Return f's variance about `center`, and its covariance with the overall steepness."""
        centered_basis, covariance = self._knot_basis - self.center, self.covariance
        linear_coefficient = 2 * (centered_basis * covariance).sum(axis=1)
        steepness_covariance = covariance @ self.slope_scale_gradient
        return (
            position.evaluate_polynomial(
                self.compute_variance(centered_basis), linear_coefficient, covariance.diagonal()
            ),
            position.evaluate_polynomial(
                centered_basis @ steepness_covariance, steepness_covariance
            ),
        )

    @property
    def _knot_basis(self) -> FloatArray:
        """The spline basis at the first knot of each piece."""
        return build_spline_basis(self.knots, self.knots[:-1])

    def scale_effect(self, factor: float) -> Self:
        """Return the curve multiplied by `factor`."""
        return replace(
            self,
            first_knot_value=factor * self.first_knot_value,
            slopes=factor * self.slopes,
            unconstrained_slopes=factor * self.unconstrained_slopes,
            covariance=factor**2 * self.covariance,
            slope_scale_gradient=self.slope_scale_gradient / factor,
        )

    def compute_slope_weights(self, coordinate: FloatArray) -> FloatArray:
        """Return the weights on `slopes` that give f's derivative; at a knot, half on each side."""
        inner_knots, identity = self.knots[1:-1], np.eye(len(self.slopes))
        tolerance = 1e-9 * (self.knots[-1] - self.knots[0])
        left_piece, right_piece = (
            np.searchsorted(inner_knots, coordinate + shift) for shift in (-tolerance, tolerance)
        )
        return np.asarray((identity[left_piece] + identity[right_piece]) / 2)

    @property
    def discretization_variance(self) -> FloatArray:
        """The variance of a smooth curve's slope within each piece: (f'' * width)^2 / 12."""
        if len(self.slopes) < 2:
            return np.zeros(1)
        second_derivative = np.gradient(self.slopes, (self.knots[1:] + self.knots[:-1]) / 2)
        return np.asarray((second_derivative * np.diff(self.knots)) ** 2 / 12)

    def compute_variance(self, weights: FloatArray) -> FloatArray:
        """Return the variance of `weights @ slopes`."""
        return np.asarray(np.maximum(((weights @ self.covariance) * weights).sum(axis=-1), 0))

    def draw_sample(self, rng: np.random.Generator) -> Self:
        """Draw a curve from the normal approximation, with its slopes clipped at zero."""
        unconstrained_slopes = rng.multivariate_normal(
            self.unconstrained_slopes, self.covariance, check_valid="ignore"
        )
        unconstrained_slopes *= 1 + rng.normal(0, np.sqrt(self.relative_variance))
        slopes = np.minimum(unconstrained_slopes, 0)
        shift = rng.normal(0, np.sqrt(self.level_variance)) - self.center @ (slopes - self.slopes)
        return replace(
            self,
            first_knot_value=float(self.first_knot_value + shift),
            slopes=slopes,
            unconstrained_slopes=unconstrained_slopes,
        )
