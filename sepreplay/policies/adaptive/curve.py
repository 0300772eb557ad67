"""The price effect that all rows share: piecewise linear, with a Gaussian posterior."""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_kernel
from sepfit.model.price.curve import project_nonpositive

PIECE_COUNT = 24
# Default prior: each component's standard deviation of the slopes about their mean, as a multiple
# of the initial slope, and its mixture weight.
_CURVATURE_SCALES = np.array([0.02, 0.1, 0.3, 0.9, 2.7, 8, 25])
_CURVATURE_PROBABILITIES = np.array([0.2, 0.1, 0.28, 0.27, 0.1, 0.03, 0.02])
_MIDPOINTS = (np.arange(PIECE_COUNT) + 0.5) / PIECE_COUNT
_CENTERING = np.eye(PIECE_COUNT) - 1 / PIECE_COUNT
# Covariance of a centered random walk over the pieces, scaled to a mean variance of about 1.
_RANDOM_WALK = 6 * _CENTERING @ np.minimum.outer(_MIDPOINTS, _MIDPOINTS) @ _CENTERING
# Entry (knot, piece) is 1 if the piece lies below the knot.
_PIECES_BELOW = np.tri(PIECE_COUNT + 1, PIECE_COUNT, -1)
# Warm prior: each component's multiplier on the offline model's standard errors, and its mixture
# weight. The remaining weight goes to the default prior.
_INFLATIONS = np.array([1.0, 3, 9])
_INFLATION_PROBABILITIES = np.array([0.74, 0.18, 0.05])


class CurvePosterior(NamedTuple):
    """The posterior mean (`heights`) and `covariance` of the curve at its `knots`.

    Knot k is `(first_root + k * root_step)**2`. Even spacing in the square root of the price keeps
    the resolution fine at the low end of a wide range.
    """

    knots: FloatArray
    heights: FloatArray
    covariance: FloatArray
    first_root: float
    root_step: float


class SlopeMixture(NamedTuple):
    """A Gaussian mixture prior on the slopes of the pieces. Axis 0 indexes its components."""

    means: FloatArray
    covariances: FloatArray
    probabilities: FloatArray


def make_flat_curve(low: float, high: float) -> CurvePosterior:
    """Return a curve with knots from `low` to `high`, zero heights and zero covariance."""
    first_root, root_step = np.sqrt(low), (np.sqrt(high) - np.sqrt(low)) / PIECE_COUNT
    knots = (first_root + root_step * np.arange(PIECE_COUNT + 1)) ** 2
    return CurvePosterior(
        knots, np.zeros(PIECE_COUNT + 1), np.zeros((PIECE_COUNT + 1,) * 2), first_root, root_step
    )


@compile_inline
def locate_price(curve: CurvePosterior, price: float) -> tuple[int, float]:
    """Return the piece that contains `price`, and the fractional position in that piece.

    The end pieces extrapolate, so the fraction can be outside [0, 1].
    """
    piece = min(max(int((np.sqrt(price) - curve.first_root) / curve.root_step), 0), PIECE_COUNT - 1)
    return piece, (price - curve.knots[piece]) / (curve.knots[piece + 1] - curve.knots[piece])


@compile_inline
def interpolate_height(curve: CurvePosterior, piece: int, fraction: float) -> float:
    """Return the posterior mean of the curve at a position from `locate_price`."""
    return float(
        curve.heights[piece] + fraction * (curve.heights[piece + 1] - curve.heights[piece])
    )


@compile_inline
def interpolate_covariance(
    curve: CurvePosterior, piece: int, fraction: float, other_piece: int, other_fraction: float
) -> float:
    """Return the posterior covariance of the curve at two positions from `locate_price`."""
    covariance, complement = curve.covariance, 1 - other_fraction
    left = (
        complement * covariance[piece, other_piece]
        + other_fraction * covariance[piece, other_piece + 1]
    )
    right = (
        complement * covariance[piece + 1, other_piece]
        + other_fraction * covariance[piece + 1, other_piece + 1]
    )
    return float(left + fraction * (right - left))


@compile_kernel
def compute_knot_weights(curve: CurvePosterior, prices: FloatArray) -> FloatArray:
    """Return the linear interpolation weights of `prices`, shape (prices, knots)."""
    weights = np.zeros((len(prices), PIECE_COUNT + 1))
    for i in range(len(prices)):
        piece, fraction = locate_price(curve, prices[i])
        weights[i, piece], weights[i, piece + 1] = 1 - fraction, fraction
    return weights


def make_default_prior(slope: float) -> SlopeMixture:
    """Return a weakly informative prior centered on a straight line with this `slope`."""
    curvature_variances = _CURVATURE_SCALES[:, None, None] ** 2
    covariances = slope**2 * (1 + curvature_variances + curvature_variances * _RANDOM_WALK)
    return SlopeMixture(
        np.full((len(_CURVATURE_SCALES), PIECE_COUNT), slope), covariances, _CURVATURE_PROBABILITIES
    )


def make_warm_prior(
    draws: FloatArray, default_prior: SlopeMixture, min_relative_error: float = 0.03
) -> SlopeMixture:
    """Return a robust mixture prior from an offline model's slope `draws`, shape (draws, pieces).

    Its components are Gaussians fitted to the draws, with inflated covariances, and `default_prior`
    in case the model is wrong. `min_relative_error` adds a standard error proportional to the mean
    slopes, so that the prior is never degenerate.
    """
    mean = draws.mean(axis=0)
    covariance = np.cov(draws.T) + np.outer(mean, mean) * min_relative_error**2 * (1 + _RANDOM_WALK)
    return SlopeMixture(
        np.vstack([np.tile(mean, (len(_INFLATIONS), 1)), default_prior.means]),
        np.vstack([_INFLATIONS[:, None, None] ** 2 * covariance, default_prior.covariances]),
        np.concatenate(
            [
                _INFLATION_PROBABILITIES,
                (1 - _INFLATION_PROBABILITIES.sum()) * default_prior.probabilities,
            ]
        ),
    )


def compute_curve_posterior(
    curve: CurvePosterior,
    prior: SlopeMixture,
    precision: FloatArray,
    score: FloatArray,
    anchor: FloatArray,
) -> CurvePosterior:
    """Return the posterior of the curve, constrained to `anchor @ heights == 0`.

    The log-likelihood of the heights h is `score @ h - h @ precision @ h / 2`. Each component of
    `prior` gets a conjugate update and is weighted by its marginal likelihood. The mixture is
    collapsed to one Gaussian by moment matching, and its mean is projected onto nonpositive slopes.
    """
    # The heights are `jacobian @ slopes`.
    jacobian = _PIECES_BELOW * np.diff(curve.knots)
    jacobian -= anchor @ jacobian
    precision, score = jacobian.T @ precision @ jacobian, jacobian.T @ score

    system = np.eye(PIECE_COUNT) + prior.covariances @ precision
    covariances = np.linalg.solve(system, prior.covariances)
    residual_score = score - prior.means @ precision
    mean_shifts = (covariances @ residual_score[:, :, None])[:, :, 0]
    quadratic_form = (mean_shifts * residual_score + prior.means * (residual_score + score)).sum(
        axis=1
    )
    log_evidence = (quadratic_form - np.linalg.slogdet(system)[1]) / 2
    posterior_weights = prior.probabilities * np.exp(log_evidence - log_evidence.max())
    posterior_weights /= posterior_weights.sum()

    slopes = posterior_weights @ (prior.means + mean_shifts)
    deviations = prior.means + mean_shifts - slopes
    covariance = (
        np.einsum("k,kij->ij", posterior_weights, covariances)
        + (deviations.T * posterior_weights) @ deviations
    )
    if slopes.max() > 0:
        slopes = project_nonpositive(
            slopes, np.linalg.inv(covariance + 1e-10 * np.trace(covariance) * np.eye(PIECE_COUNT))
        )
    return curve._replace(
        heights=jacobian @ slopes,
        covariance=jacobian @ covariance @ jacobian.T,
    )
