"""The demand model: the price effect f, the context effect g and the variance function."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.model import weighted
from sepfit.model.context.learners import ContextEffect, Learner, RegressionTask
from sepfit.model.price.effect import PriceEffect
from sepfit.model.price.response import PriceResponse
from sepfit.model.rows import InputSchema, ModelRows
from sepfit.model.training import TrainingData

# Cross-fitting of g uses as many folds as fit in this many held-out rows, and at least one. More
# rows would refine the tree count and the variance function, at the cost of one fit for each fold.
_MAX_VALIDATION_ROW_COUNT = 30_000
# Reweighting passes of `VarianceFunction.fit`, and the fraction of the variance at the median mean
# that is added to each variance, so that rows with a mean near zero get a bounded weight.
_REWEIGHTING_COUNT, _VARIANCE_PADDING = 4, 0.01


@dataclass(frozen=True)
class VarianceFunction:
    """The variance of units with mean m: `constant + linear * m + quadratic * m ** 2`.

    The terms correspond to additive Gaussian noise, Poisson noise and multiplicative noise.
    """

    constant: float
    linear: float
    quadratic: float

    def compute_variance(self, mean: FloatArray) -> FloatArray:
        """Return the variance at `mean`, which is clipped at zero."""
        mean = np.maximum(mean, 0)
        return self.constant + self.linear * mean + self.quadratic * mean**2

    @classmethod
    def fit(cls, mean: FloatArray, units: FloatArray, weight: FloatArray) -> Self:
        """Fit the squared residuals by iteratively reweighted non-negative least squares."""
        scale = weighted.compute_mean(np.abs(units), weight) or 1.0
        squared_residuals = ((units - mean) / scale) ** 2
        terms = np.vander(np.maximum(mean / scale, 0), 3, increasing=True)
        variance = terms.sum(axis=1)
        median = max(float(weighted.compute_quantile(mean, 0.5, weight)) / scale, 0)
        padding_terms = _VARIANCE_PADDING * median ** np.arange(3)
        # The standard deviation of a squared residual is proportional to its mean, `variance`.
        for _ in range(_REWEIGHTING_COUNT):
            root_weight = np.sqrt(weight) / variance
            coefficients = nnls(terms * root_weight[:, None], squared_residuals * root_weight)[0]
            variance = terms @ coefficients + max(padding_terms @ coefficients, 1e-12)
        constant, linear, quadratic = coefficients.tolist()
        return cls(constant * scale**2, linear * scale, quadratic)


@dataclass(frozen=True)
class DemandModel:
    """The fitted price effect, context effect and variance function."""

    price_effect: PriceEffect
    context_effect: ContextEffect
    noise: VarianceFunction

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        schema: InputSchema,
        data: TrainingData,
        price_effect: PriceEffect,
        is_outlier: BoolArray,
        learner: Learner,
    ) -> Self:
        """Fit g with `price_effect` as an offset, excluding outliers.

        Cross-fitting determines the tree count of the final fit, and gives the out-of-fold
        residuals for the variance function.
        """
        rows, link = data.rows, price_effect.link
        promotions = price_effect.classify_rows(rows, None, None)
        response = price_effect.build_response(frame, schema, rows, promotions)
        offset = response.price_effect(rows.price) + response.context_effect
        label, scale = link.build_context_task(data.units, rows.exposure, offset)
        weight = data.weight * ~is_outlier
        task = RegressionTask(
            rows.context, label, weight * scale / weighted.compute_mean(scale, weight), link
        )

        fold_count = max(_MAX_VALIDATION_ROW_COUNT // len(data.folds[0][1]), 1)
        folds = [
            (train[~is_outlier[train]], test[~is_outlier[test]])
            for train, test in data.folds[:fold_count]
        ]
        prediction = learner.cross_fit(task, [fold for fold in folds if min(map(len, fold))])
        is_scored = ~np.isnan(prediction)
        expected_units = link.to_units(rows.exposure, offset + prediction)[is_scored]
        noise = VarianceFunction.fit(expected_units, data.units[is_scored], weight[is_scored])
        return cls(price_effect, learner.fit(task[np.flatnonzero(~is_outlier)]), noise)

    def build_response(
        self,
        frame: pd.DataFrame,
        schema: InputSchema,
        promoted: BoolArray | None,
        regular_price: FloatArray | None,
        is_launch: BoolArray,
    ) -> PriceResponse:
        """Return the demand curve of each row of `frame`, including g.

        The exposure of a new product is its forecast, so g adds only the lift of a promotion.
        """
        rows = schema.build_rows(frame)
        promotions = self.price_effect.classify_rows(rows, promoted, regular_price)
        response = self.price_effect.build_response(frame, schema, rows, promotions)
        effect = self.context_effect(rows.context)
        if is_launch.any():
            launch_effect = response.link.to_effect(np.ones(1)) + self.compute_promotion_lift(
                rows, schema
            )
            effect = np.where(is_launch, launch_effect, effect)
        return replace(response, context_effect=response.context_effect + effect)

    def compute_promotion_lift(self, rows: ModelRows, schema: InputSchema) -> FloatArray:
        """Return the part of g that is due to each row's active promotion columns."""
        lift, context = np.zeros(len(rows.price)), rows.context[np.flatnonzero(rows.is_flagged)]
        if len(context):
            inactive_context = schema.encoding.deactivate_columns(context, schema.roles.promotion)
            lift[rows.is_flagged] = self.context_effect(context) - self.context_effect(
                inactive_context
            )
        return lift
