"""Refitting of a `DemandPosterior` to the history.

The level is fitted to all the variation in demand. The curve and the steepness are fitted to the
deviation of each price from its expectation under the logged propensities, so a misspecified level
adds variance to them but no bias. The curve also uses the differences between time blocks,
discounted for drift (`time_blocks.py`).
"""

import numpy as np

from sepfit.core.arrays import FloatArray
from sepreplay.policies.adaptive import columns
from sepreplay.policies.adaptive.backfitting import Backfitter, Hyperpriors
from sepreplay.policies.adaptive.curve import (
    SlopeMixture,
    compute_curve_posterior,
    compute_knot_weights,
)
from sepreplay.policies.adaptive.history import TrainingHistory, compute_mean_knot_weights
from sepreplay.policies.adaptive.posterior import (
    LOG_DEMAND_RANGE,
    MIN_STEEPNESS,
    DemandPosterior,
    predict_rows,
)
from sepreplay.policies.adaptive.tables import INTERIOR_BINS
from sepreplay.policies.adaptive.time_blocks import compute_block_statistics, compute_block_sums
from sepreplay.policies.adaptive.variance_model import fit_variance_model, predict_variances

# Lower bound on the level under the identity link, if no demand is negative.
_MIN_LEVEL = 0.1
# In standard deviations. Larger residuals are downweighted, which bounds their influence.
_HUBER_THRESHOLD = 3.0
# The support of the coupling's prior, and the prior probability of its slab.
_COUPLING_GRID, _COUPLING_PROBABILITY = np.linspace(-1.2, 1.2, 49), 0.2
# With fewer rows, the time blocks add run time and do not reduce regret.
_MIN_ROWS_FOR_TIME_BLOCKS = 500


class PosteriorFitter:
    """Block coordinate Gauss-Newton updates, starting from the posterior `previous`."""

    _base_level: FloatArray
    _base_steepness: FloatArray
    # The following are set by `run_iteration`.
    _level_fitter: Backfitter
    _steepness_fitter: Backfitter
    _coupling: float
    _coupling_variance: float
    _curve_degrees_of_freedom: float

    def __init__(
        self, history: TrainingHistory, previous: DemandPosterior, prior: SlopeMixture
    ) -> None:
        self._history, self._previous, self._prior = history, previous, prior
        row_count, features = len(history.price), history.features
        self._base_level, self._base_steepness = (
            features[:, [columns.PRIOR_LEVEL, columns.PRIOR_STEEPNESS]].T.copy()
            if previous.is_warm
            else (np.full(row_count, 1.0 - previous.is_log), np.ones(row_count))
        )
        self._min_level = -np.inf if previous.is_log or history.demand.min() < 0 else _MIN_LEVEL

        # Start from `previous`, converted to the current demand unit, with the curve centered to a
        # mean of zero over the posted prices.
        self._level, self._steepness = predict_rows(previous, features)
        heights = compute_knot_weights(previous.curve, history.curve.knots) @ previous.curve.heights
        unit_ratio = previous.demand_unit / history.demand_unit or 1
        if previous.is_log:
            self._level += np.log(unit_ratio)
        else:
            self._level, heights = unit_ratio * self._level, unit_ratio * heights
        self._knot_weights = compute_knot_weights(history.curve, history.price)
        self._anchor = np.full(row_count, 1 / row_count) @ self._knot_weights
        self._level += self._steepness * (self._anchor @ heights)
        self._curve = history.curve._replace(heights=heights - self._anchor @ heights)
        self._posted_height = self._knot_weights @ self._curve.heights
        self._variance_model = previous.variance_model._replace(
            band_variances=previous.variance_model.band_variances * unit_ratio**2
        )

    def run_iteration(self) -> None:
        """Update the level, the variance model, the curve and the steepness once."""
        self._fit_level()
        mean, residual_fraction = self._predict_demand(), 1 - self._level_fitter.compute_leverage()
        squared_residuals = (self._history.demand - mean) ** 2 / residual_fraction
        self._variance_model = fit_variance_model(squared_residuals, mean, self._history.volume)
        self._fit_price_effect(residual_fraction)

        # Refit the level, so that it is consistent with the updated price effect.
        self._level_fitter.set_target(
            self._linearize_residuals()[0] + self._level - self._base_level
        )
        self._level_fitter.run_sweep()
        self._level = self._base_level + self._level_fitter.compute_fitted()

    def build_posterior(self) -> DemandPosterior:
        """Return the current estimate. `run_iteration` must have been called."""
        return self._previous._replace(
            edges=self._history.edges,
            level=self._level_fitter.build_function(),
            steepness=self._steepness_fitter.build_function(),
            coupling=self._coupling,
            coupling_variance=self._coupling_variance,
            min_level=self._min_level,
            choke_price=self._history.choke_price,
            curve=self._curve,
            variance_model=self._variance_model,
            demand_unit=self._history.demand_unit,
            item_scales=self._history.item_scales,
        )

    def has_diverged(self, max_error_ratio: float = 1.5, tolerance: float = 0.01) -> bool:
        """Return whether the fit is clearly worse than a constant, as log-link steps can overshoot.

        The limit on the mean squared error is `max_error_ratio * demand.var() + tolerance`.
        """
        demand = self._history.demand
        return (
            not np.mean((demand - self._predict_demand()) ** 2)
            <= max_error_ratio * demand.var() + tolerance
        )

    def compute_row_variances(self) -> FloatArray:
        return predict_variances(self._variance_model, self._predict_demand(), self._history.volume)

    def compute_aic(self, variance: FloatArray) -> float:
        """Return the Gaussian AIC, up to a constant, given each row's noise `variance`."""
        degrees_of_freedom = (
            self._level_fitter.degrees_of_freedom
            + self._steepness_fitter.degrees_of_freedom
            + self._curve_degrees_of_freedom
        )
        return float(
            ((self._history.demand - self._predict_demand()) ** 2 / variance).sum()
            + 2 * degrees_of_freedom
        )

    def _predict_demand(self) -> FloatArray:
        linear_predictor: FloatArray = self._level + self._steepness * self._posted_height
        return (
            np.exp(linear_predictor.clip(*LOG_DEMAND_RANGE))
            if self._previous.is_log
            else linear_predictor
        )

    def _linearize_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return the working residuals and weights of iteratively reweighted least squares."""
        expected_demand = self._predict_demand()
        mean_derivative = expected_demand if self._previous.is_log else 1.0
        weight = mean_derivative**2 / predict_variances(
            self._variance_model, expected_demand, self._history.volume
        )
        return (self._history.demand - expected_demand) / mean_derivative, weight

    def _fit_level(
        self,
        max_basis_count: int = 24,
        max_pair_basis_count: int = 8,
        min_pair_row_count: int = 100,
    ) -> None:
        """Backfit the level to the working response.

        The basis sizes grow with the square root of the row count, up to `max_basis_count` and
        `max_pair_basis_count`. Interactions need `min_pair_row_count` rows.
        """
        (residual, weight), sqrt_count = self._linearize_residuals(), int(len(self._level) ** 0.5)
        weighted_target = weight * (residual + self._level - self._base_level)
        self._level_fitter = Backfitter(
            self._history.binned,
            weight,
            weighted_target,
            Hyperpriors(min(4 + sqrt_count // 3, max_basis_count)),
        )
        self._level_fitter.run_sweep()
        if len(residual) >= min_pair_row_count:
            self._level_fitter.add_pairs(min(3 + sqrt_count // 10, max_pair_basis_count))
        self._level_fitter.run_sweep()
        self._level = self._base_level + self._level_fitter.compute_fitted()

    def _fit_price_effect(self, residual_fraction: FloatArray) -> None:
        """Update the curve and the steepness. `residual_fraction` is 1 minus the leverage."""
        binned, (residual, weight) = self._history.binned, self._linearize_residuals()
        mean_knot_weights = compute_mean_knot_weights(
            self._curve,
            self._history.records,
            self._level,
            self._steepness,
            self._variance_model,
            self._previous.is_log,
        )
        mean_effect = self._steepness * (mean_knot_weights @ self._curve.heights)
        block_sums = None
        if len(residual) > _MIN_ROWS_FOR_TIME_BLOCKS:
            time_bins = binned.bins[self._history.time_index]
            block_target = (
                residual
                + self._level_fitter.get_feature_values(self._history.time_index)[time_bins]
                + mean_effect
            )
            block_sums = compute_block_sums(
                time_bins, weight, self._steepness, mean_knot_weights, block_target
            )

        # Weighted least squares on the leave-one-out residuals, with Huber weights.
        root_weight = np.sqrt(weight * residual_fraction)
        root_weight /= np.sqrt(
            np.maximum(np.abs(residual * root_weight / residual_fraction) / _HUBER_THRESHOLD, 1)
        )
        row_scale = self._steepness * root_weight
        response = residual * root_weight / residual_fraction
        design = row_scale[:, None] * self._knot_weights
        expected_design = np.multiply(row_scale[:, None], mean_knot_weights, out=mean_knot_weights)
        _project_out_mean(expected_design, design, response)

        self._fit_curve(design, response)
        self._fit_steepness(design, response)
        if block_sums is not None:
            self._fit_curve(design, response, compute_block_statistics(block_sums, self._curve))
        self._level += (
            mean_effect - self._steepness * (expected_design @ self._curve.heights) / row_scale
        )
        self._posted_height = self._knot_weights @ self._curve.heights

    def _fit_curve(
        self,
        design: FloatArray,
        response: FloatArray,
        block_statistics: tuple[FloatArray, FloatArray] | None = None,
    ) -> None:
        """Update the curve's posterior, and subtract the change in fit from `response` in place.

        `block_statistics` is an additional precision and score, from the time blocks.
        """
        previous_curve, precision = self._curve, design.T @ design
        score = response @ design + precision @ previous_curve.heights
        statistics = (
            (precision, score)
            if block_statistics is None
            else (precision + block_statistics[0], score + block_statistics[1])
        )
        self._curve = compute_curve_posterior(
            previous_curve, self._prior, *statistics, self._anchor
        )
        self._curve_degrees_of_freedom = float(np.vdot(precision, self._curve.covariance))
        response -= design @ (self._curve.heights - previous_curve.heights)

    def _fit_steepness(self, design: FloatArray, response: FloatArray) -> None:
        """Update the coupling and the steepness, and subtract the change in fit from `response`.

        Each row of `design` has its steepness as a factor, and is rescaled in place.
        """
        regressor = design @ self._curve.heights / (previous_steepness := self._steepness)
        information, steepness_offset = regressor**2, previous_steepness - self._base_steepness
        level_offset = np.maximum(self._level, self._min_level) - self._base_level
        mean_offset = information @ level_offset / (information.sum() + 1e-300)
        level_offset -= mean_offset

        # If price is correlated with the level, curvature can mimic the coupling. Discount the
        # coupling's precision by the curve's uncertainty in that direction.
        cross_information = (regressor * level_offset) @ design
        total_information = information @ level_offset**2 + 1e-300
        precision = max(
            total_information - cross_information @ self._curve.covariance @ cross_information, 0
        )
        score = (regressor * response) @ level_offset + precision * (
            information * steepness_offset
        ) @ level_offset / total_information
        self._coupling, self._coupling_variance = _estimate_coupling(
            precision, score, self._previous.is_log
        )

        weighted_target = regressor * response + information * (
            steepness_offset - self._coupling * level_offset
        )
        self._steepness_fitter = Backfitter(
            self._history.binned, information, weighted_target, self._build_steepness_hyperpriors()
        )
        self._steepness_fitter.run_sweep()
        self._steepness_fitter.run_sweep()
        # The mean steepness is not identified separately from the curve, so drop the intercept.
        self._steepness_fitter.constant = -self._coupling * mean_offset
        fitted_offset = (
            self._coupling * (level_offset + mean_offset) + self._steepness_fitter.compute_fitted()
        )
        self._steepness = np.maximum(self._base_steepness + fitted_offset, MIN_STEEPNESS)
        response -= regressor * (self._steepness - previous_steepness)
        design *= (self._steepness / previous_steepness)[:, None]

    def _build_steepness_hyperpriors(
        self, linear_rate: float = 0.1, nonlinear_rate: float = 0.2, effect_scale: float = 0.1
    ) -> Hyperpriors:
        """Return a sparse prior on the steepness that favors features with an effect on the level.

        `linear_rate` and `nonlinear_rate` are the baseline expected numbers of features with such a
        term. A level effect adds up to 0.5 to the linear inclusion probability, and half of that at
        a size of `effect_scale`. For time, the nonlinear terms get the linear probability too.
        """
        effects, time_index = self._level_fitter.compute_linear_effects(), self._history.time_index
        # Time often has a nonlinear effect, so use its overall variation instead of its trend.
        effects[time_index] = (
            2 * self._level_fitter.get_feature_values(time_index)[INTERIOR_BINS].std()
        )
        linear_probability = linear_rate / len(effects) + 0.5 * effects**2 / (
            effects**2 + effect_scale**2
        )
        nonlinear_probability = np.where(
            np.arange(len(effects)) == time_index,
            linear_probability,
            nonlinear_rate / len(effects),
        )
        # The warm start's steepness already explains most of the heterogeneity.
        if self._previous.is_warm:
            return Hyperpriors(
                basis_count=5,
                min_scale=0.025,
                max_scale=0.2,
                linear_probability=linear_probability / 2,
                nonlinear_probability=nonlinear_probability / 2,
            )
        return Hyperpriors(
            basis_count=5,
            min_scale=0.05,
            max_scale=0.4,
            linear_probability=linear_probability,
            nonlinear_probability=nonlinear_probability,
        )


def _project_out_mean(
    expected_design: FloatArray, design: FloatArray, response: FloatArray
) -> None:
    """Partial `expected_design` out of `design` and `response` in place (Frisch-Waugh-Lovell).

    Variation that is predictable from the action distribution may be confounded with errors in the
    level. The ridge penalty shrinks the coefficients for `design` toward the identity matrix, not
    toward zero, since `expected_design` is its expectation.
    """
    gram = expected_design.T @ expected_design
    penalty = (1 + 1e-9 * np.trace(gram)) * np.eye(len(gram))
    inverse = np.linalg.inv(gram + penalty)
    response -= expected_design @ (inverse @ (response @ expected_design))
    design -= expected_design @ (inverse @ (expected_design.T @ design + penalty))


def _estimate_coupling(
    precision: float, score: float, is_log: bool, slab_center: float = 0.4, slab_rate: float = 2
) -> tuple[float, float]:
    """Return the posterior mean and variance of the coupling, under a spike-and-slab prior.

    The spike is at zero. The slab is a Laplace density with rate `slab_rate`, centered
    `slab_center` from zero in the direction of the other link.
    """
    probabilities = np.exp(
        -slab_rate * np.abs(_COUPLING_GRID - (-slab_center if is_log else slab_center))
    )
    probabilities *= _COUPLING_PROBABILITY / probabilities.sum()
    probabilities[len(probabilities) // 2] += 1 - _COUPLING_PROBABILITY
    log_likelihood = _COUPLING_GRID * (score - precision * _COUPLING_GRID / 2)
    probabilities *= np.exp(log_likelihood - log_likelihood.max())
    probabilities /= probabilities.sum()
    mean = probabilities @ _COUPLING_GRID
    return float(mean), float(probabilities @ (_COUPLING_GRID - mean) ** 2)
