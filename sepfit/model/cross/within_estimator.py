"""The within-item instrumental-variable estimator of the cross effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.dependence import compute_score_variance

# Residual degrees of freedom required for each coefficient. With fewer, no estimate is returned.
_MIN_ROWS_PER_COEFFICIENT = 10
_RANK_TOLERANCE = 1e-10  # Relative. A smaller singular value is that of collinear instruments.


@dataclass(frozen=True)
class CoefficientEstimate:
    """A coefficient and its standard error."""

    estimate: float
    standard_error: float
    degrees_of_freedom: float

    def compute_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the two-sided t interval at the confidence `level`."""
        half_width = self.standard_error * float(
            stats.t.ppf((1 + level) / 2, self.degrees_of_freedom)
        )
        return self.estimate - half_width, self.estimate + half_width


@dataclass(frozen=True)
class MomentEquations:
    """The equations `jacobian @ coefficients = moments`, one for each instrument.

    Attributes
    ----------
    moment_precision, degrees_of_freedom
        The inverse of the cluster-robust covariance of `moments`, and its degrees of freedom.
    explained_sum
        The weighted sum of squares of the outcome that the instruments explain.
    dispersion
        The mean ratio of the moments' variances to their values under unit noise.
    """

    jacobian: FloatArray
    moments: FloatArray
    moment_precision: FloatArray
    degrees_of_freedom: float
    explained_sum: float
    dispersion: float


@dataclass(frozen=True)
class WithinEstimator:
    """Weighted regressions with item fixed effects and linear `controls` partialled out."""

    controls: FloatArray
    weight: FloatArray
    periods: IntArray
    items: IntArray

    @classmethod
    def from_controls(
        cls, controls: FloatArray, weight: FloatArray, periods: IntArray, items: IntArray
    ) -> Self:
        """Demean `controls` by item, and set missing values and constant columns to zero."""
        centered = np.zeros_like(controls)
        for index, column in enumerate(controls.T):
            is_observed = ~np.isnan(column)
            values = (
                weighted.subtract_group_means(np.nan_to_num(column), items, weight * is_observed)
                * is_observed
            )
            if np.ptp(values) > 1e-9 * np.abs(column[is_observed]).max(initial=0):
                centered[:, index] = values
        return cls(centered, weight, periods, items)

    def residualize_values(self, values: FloatArray) -> FloatArray:
        """Partial the item means and `controls` out of `values` (Frisch-Waugh-Lovell)."""
        centered = weighted.subtract_group_means(values, self.items, self.weight)
        cross_products = weighted.compute_cross_products(self.controls, centered, self.weight)
        return np.asarray(centered - self.controls @ np.linalg.solve(self._gram, cross_products))

    def estimate_effect(
        self, outcome: FloatArray, treatment: FloatArray, instrument: FloatArray
    ) -> CoefficientEstimate | None:
        """Estimate the effect of `treatment` on `outcome`, with a cluster-robust standard error.

        The estimate is `sum(w * z * y) / sum(w * z * x)`, for the residualized instrument z,
        outcome y and treatment x. Return None if `build_equations` does.
        """
        if not (
            equations := self.build_equations(outcome, treatment[:, None], instrument[:, None])
        ):
            return None
        first_stage, precision = equations.jacobian.item(), equations.moment_precision.item()
        return CoefficientEstimate(
            estimate=equations.moments.item() / first_stage,
            standard_error=precision**-0.5 / first_stage,
            degrees_of_freedom=equations.degrees_of_freedom,
        )

    def build_equations(
        self, outcome: FloatArray, treatments: FloatArray, instruments: FloatArray
    ) -> MomentEquations | None:
        """Return the equations for the effects of the columns of `treatments` on `outcome`.

        Return None if there are too few rows, no noise, or the first instrument does not raise the
        first treatment.
        """
        degrees_of_freedom = len(outcome) - np.count_nonzero(np.bincount(self.items))
        coefficient_count = treatments.shape[1] + self.controls.any(axis=0).sum()
        if degrees_of_freedom < _MIN_ROWS_PER_COEFFICIENT * coefficient_count:
            return None
        outcome, treatments, instruments = map(
            self.residualize_values, (outcome, treatments, instruments)
        )
        weighted_instruments = self.weight[:, None] * instruments
        jacobian, moments = weighted_instruments.T @ treatments, outcome @ weighted_instruments
        if jacobian[0, 0] <= 1e-12 * self.weight.sum():
            return None
        residuals = outcome - treatments @ np.linalg.lstsq(jacobian, moments, _RANK_TOLERANCE)[0]
        residuals *= np.sqrt(len(outcome) / degrees_of_freedom)
        inverse_gram = np.linalg.pinv(weighted_instruments.T @ instruments, _RANK_TOLERANCE, True)
        leverage = np.vecdot(weighted_instruments @ inverse_gram, instruments)
        variance = compute_score_variance(
            weighted_instruments * residuals[:, None],
            leverage / leverage.sum(),
            self.periods,
            self.items,
        )
        if not variance.matrix[0, 0]:
            return None
        return MomentEquations(
            jacobian,
            moments,
            np.linalg.pinv(variance.matrix, _RANK_TOLERANCE, True),
            variance.degrees_of_freedom,
            explained_sum=float(moments @ inverse_gram @ moments),
            dispersion=float(np.trace(inverse_gram @ variance.matrix) / leverage.sum()),
        )

    @cached_property
    def _gram(self) -> FloatArray:
        # The negligible ridge penalty keeps the matrix invertible if controls are collinear.
        return weighted.compute_penalized_gram(self.controls, self.weight, ridge=1e-6)
