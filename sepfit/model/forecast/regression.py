"""A log-linear regression whose errors follow the filter's drifting levels and shared shocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.price.state_space.filtering import (
    FilterOutput,
    Observations,
    Variances,
    run_filter,
)
from sepfit.model.price.state_space.panel_index import PanelIndex
from sepfit.model.price.state_space.variances import build_initial_variances, estimate_variances

# Gauss-Newton steps before and after the variances are estimated, and the limit on the change of a
# row's log mean in one step.
_STEP_COUNT, _MAX_STEP_SIZE = 2, 1.5
# The variances of the price effect's filter cannot be reused: its drift also absorbs life cycles,
# which would shrink their terms. A small sample keeps the second search cheap.
_VARIANCE_ROW_COUNT = 6_000
_EVIDENCE_ITERATION_COUNT = 30
# A block's prior variance starts at the upper bound, which the first block always keeps.
_MIN_PRIOR_VARIANCE, _MAX_PRIOR_VARIANCE = 1e-6, 2.0


@dataclass(frozen=True)
class JointPosterior:
    """The coefficients' posterior, and its dependence on the scale of the offset.

    If the true offset is `1 + error` times the given one, the coefficients have the mean
    `mean - error * offset_gradient` and the `variance`. The error has the log likelihood
    `offset_score * error - offset_information * error ** 2 / 2`.
    """

    mean: FloatArray
    variance: FloatArray
    offset_gradient: FloatArray
    offset_score: float
    offset_information: float

    def compute_marginals(
        self, prior_variance: float, *, is_exogenous: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances, given the `prior_variance` of the offset's error.

        The data updates that error only if the offset `is_exogenous`.
        """
        error_variance = 1 / (1 / prior_variance + is_exogenous * self.offset_information)
        error = is_exogenous * self.offset_score * error_variance
        return (
            self.mean - error * self.offset_gradient,
            self.variance + error_variance * self.offset_gradient**2,
        )


@dataclass(frozen=True)
class DynamicRegression:
    """The coefficients, and the filter's hyperparameters."""

    coefficients: FloatArray
    variances: Variances

    @classmethod
    def fit(
        cls,
        panel: PanelIndex,
        observations: Observations,
        blocks: list[FloatArray],
    ) -> tuple[Self, JointPosterior]:
        """Fit by generalized least squares on the innovations, with a ridge prior on each block.

        All rows are in the order of `panel`.
        """
        design = np.hstack(blocks)
        block_codes = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        coefficients = np.zeros(design.shape[1])
        variances = build_initial_variances(panel, observations)
        for step in range(2 * _STEP_COUNT):
            current = observations._replace(offset=observations.offset + design @ coefficients)
            if step == _STEP_COUNT:
                levels = current.compute_levels(panel.series)
                variances = estimate_variances(panel, current, levels, _VARIANCE_ROW_COUNT)
            output = filter_columns(panel, current, variances, observations.offset, design)
            gram = np.sum(
                [
                    weighted.compute_cross_products(values, values, precision)
                    for values, precision in output.strata
                ],
                axis=0,
            )
            information = gram[2:, 2:]
            score = gram[2:, 0] + information @ coefficients
            covariance = _maximize_evidence(information, score, block_codes)
            change, previous_coefficients = covariance @ score - coefficients, coefficients
            step_size = np.abs(
                weighted.subtract_group_means(design @ change, panel.series, observations.weight)
            ).max()
            coefficients = coefficients + change * _MAX_STEP_SIZE / max(step_size, _MAX_STEP_SIZE)
        offset_gradient = covariance @ gram[2:, 1]
        offset_score = gram[1, 0] + gram[1, 2:] @ previous_coefficients - offset_gradient @ score
        offset_information = max(gram[1, 1] - gram[1, 2:] @ offset_gradient, 0)
        posterior = JointPosterior(
            coefficients, covariance.diagonal(), offset_gradient, offset_score, offset_information
        )
        return cls(coefficients, variances), posterior


def build_observations(units: FloatArray, offset: FloatArray, resolution: float) -> Observations:
    """Return equally weighted observations under the log link, without an exposure."""
    ones = np.ones(len(units))
    return Observations(units, ones, offset, ones, ones, resolution, is_log=True)


def filter_columns(
    panel: PanelIndex, observations: Observations, variances: Variances, *columns: FloatArray
) -> FilterOutput:
    """Run the filter on the target and `columns`, starting from each series' mean."""
    matrix = np.column_stack([np.zeros(len(panel.order)), *columns])
    levels = weighted.compute_group_means(matrix, panel.series, observations.weight)
    levels[:, 0] = observations.compute_levels(panel.series)
    return run_filter(panel, observations, variances, matrix, levels)


def _maximize_evidence(information: FloatArray, score: FloatArray, blocks: IntArray) -> FloatArray:
    """Return the posterior covariance at the blocks' most likely prior variances (MacKay, 1992)."""
    prior_variance = np.full(len(score), _MAX_PRIOR_VARIANCE)
    for _ in range(_EVIDENCE_ITERATION_COUNT):
        covariance = np.linalg.inv(information + np.diag(1 / prior_variance))
        determined_count = np.bincount(blocks, 1 - covariance.diagonal() / prior_variance)
        block_variance = np.bincount(blocks, (covariance @ score) ** 2) / np.maximum(
            determined_count, 1e-9
        )
        prior_variance = np.where(
            blocks > 0,
            np.clip(block_variance, _MIN_PRIOR_VARIANCE, _MAX_PRIOR_VARIANCE)[blocks],
            _MAX_PRIOR_VARIANCE,
        )
    return covariance
