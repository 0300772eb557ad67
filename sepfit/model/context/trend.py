"""The quadratic trend that is the base model for the boosted trees."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.model import weighted
from sepfit.model.context.encoding import Context
from sepfit.model.context.learners import RegressionTask
from sepfit.model.regression import fit_ridge

_MAX_ROW_COUNT = 40_000  # Larger tasks are subsampled, since the trend has few coefficients.
# Limits against overfitting: the number of columns with quadratic terms, the rows required for each
# term, and the distinct values that a column needs to count as continuous.
_INTERACTION_COLUMN_COUNT, _ROWS_PER_TERM, _MIN_DISTINCT_COUNT = 5, 30, 11
# Limits on extrapolation: the quantiles at which features are winsorized, and the fraction of its
# training range by which the effect may exceed that range.
_LOW_QUANTILE, _HIGH_QUANTILE, _EFFECT_MARGIN = 0.002, 0.998, 0.25
# Added to the relative ridge penalty, columns / rows, to stabilize collinear terms in large tasks.
_MIN_RIDGE = 1e-3


@dataclass(frozen=True)
class Trend:
    """A quadratic in the numeric context, constant outside `low` and `high`.

    Trees approximate a smooth slope by a step function. The price model and g would have the same
    steps, and their correlated errors would bias the price effect.

    Attributes
    ----------
    low, center, high : ndarray of shape (n_numeric,)
        Each column's lower limit, median and upper limit. Missing values are imputed as `center`.
    column_pairs : list of list of int
        The two column indices of each quadratic term.
    coefficients : ndarray of shape (1 + n_numeric + n_pairs,)
        The intercept, the linear coefficients and the quadratic coefficients.
    bounds : tuple of float
        The minimum and maximum effect, which limit extrapolation to new combinations of values.
    """

    low: FloatArray
    center: FloatArray
    high: FloatArray
    column_pairs: list[list[int]]
    coefficients: FloatArray
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, context: Context) -> FloatArray:
        numbers, linear_count = self._scale_numbers(context), 1 + len(self.center)
        effect = self.coefficients[0] + numbers @ self.coefficients[1:linear_count]
        for (i, j), coefficient in zip(
            self.column_pairs, self.coefficients[linear_count:], strict=True
        ):
            effect += coefficient * (numbers[:, i] * numbers[:, j])
        return np.asarray(np.clip(effect, *self.bounds))

    @classmethod
    def fit(cls, task: RegressionTask) -> Self:
        """Fit a ridge regression with squares and interactions of the most predictive columns."""
        task = task.sample_rows(_MAX_ROW_COUNT)
        quantiles = pd.DataFrame(task.context.numbers).quantile(
            [_LOW_QUANTILE, 0.5, _HIGH_QUANTILE]
        )
        low, center, high = np.nan_to_num(quantiles.to_numpy(float))
        unfitted = cls(low, center, high, [], np.zeros(0))
        numbers = unfitted._scale_numbers(task.context)

        # A screening fit with all squares ranks the continuous columns by the size of their effect.
        candidates = np.flatnonzero(
            [len(pd.unique(column)) >= _MIN_DISTINCT_COUNT for column in numbers.T]
        )
        screening = unfitted._fit_coefficients(task, numbers, [[i, i] for i in candidates.tolist()])
        slopes = screening.coefficients[1 + candidates]
        curvatures = screening.coefficients[1 + len(center) :]
        effect_sizes = np.std(
            slopes * numbers[:, candidates] + curvatures * numbers[:, candidates] ** 2, axis=0
        )
        top_columns = candidates[np.argsort(-effect_sizes)[:_INTERACTION_COLUMN_COUNT]].tolist()
        pairs = [[i, j] for k, j in enumerate(top_columns) for i in top_columns[: k + 1]]
        return unfitted._fit_coefficients(task, numbers, pairs[: len(numbers) // _ROWS_PER_TERM])

    def _fit_coefficients(
        self, task: RegressionTask, numbers: FloatArray, column_pairs: list[list[int]]
    ) -> Self:
        products = [numbers[:, i] * numbers[:, j] for i, j in column_pairs]
        design = np.column_stack([np.ones(len(numbers)), numbers, *products])
        offset = task.link.to_effect(
            np.full(len(design), weighted.compute_mean(task.label, task.weight))
        )
        ridge = np.full(design.shape[1], _MIN_RIDGE + numbers.shape[1] / len(design))
        ridge[0] = 0
        coefficients, _ = fit_ridge(design, task.label, task.weight, offset, task.link, ridge=ridge)
        coefficients[0] += offset[0]
        fitted_effect = design @ coefficients
        margin = _EFFECT_MARGIN * np.ptp(fitted_effect)
        return replace(
            self,
            column_pairs=column_pairs,
            coefficients=coefficients,
            bounds=(float(fitted_effect.min() - margin), float(fitted_effect.max() + margin)),
        )

    def _scale_numbers(self, context: Context) -> FloatArray:
        """Return the numeric features winsorized, centered and scaled, with NaN as 0."""
        numbers = np.clip(context.numbers, self.low, self.high)
        numbers -= self.center
        numbers /= np.where(self.high > self.low, self.high - self.low, 1)
        numbers[np.isnan(numbers)] = 0
        return numbers
