"""An adapter from a scikit-learn regressor to the context learner interface."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from catboost import CatBoost
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import has_fit_parameter

from sepfit.core.arrays import FloatArray
from sepfit.core.parallel import fit_serially
from sepfit.model import weighted
from sepfit.model.context.encoding import Context
from sepfit.model.context.learners import ContextEffect, Learner, RegressionTask
from sepfit.model.context.trend import Trend
from sepfit.model.links import LOG, Link

# A regressor can predict a non-positive mean, which has no logarithm. Under the log link,
# predictions are clipped at this fraction of the mean label.
_MIN_PREDICTION_FRACTION = 0.02


def find_weight_argument(regressor: Any) -> str | None:
    """Return the keyword of `regressor.fit` for sample weights, or None if it has none."""
    if isinstance(regressor, Pipeline):
        name, final_step = regressor.steps[-1]
        return (argument := find_weight_argument(final_step)) and f"{name}__{argument}"
    return "sample_weight" if has_fit_parameter(regressor, "sample_weight") else None


@dataclass(frozen=True)
class SklearnLearner(Learner):
    """A learner that passes `regressor` a dense, imputed and one-hot encoded matrix.

    Missing values get indicator columns. `seed` replaces each `random_state` that is None.
    """

    regressor: Any
    seed: int

    def fit(self, task: RegressionTask, held_out: RegressionTask | None = None) -> ContextEffect:
        """Fit a clone of `regressor`, or a `Trend` to a constant context. `held_out` is unused."""
        if not task.context.has_variation:
            return Trend.fit(task)
        numeric_count = task.context.numbers.shape[1]
        encoder = make_column_transformer(
            (SimpleImputer(add_indicator=True, keep_empty_features=True), slice(numeric_count)),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        regressor = clone(self.regressor)
        seed_parameters = [
            name
            for name, value in regressor.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        regressor.set_params(**dict.fromkeys(seed_parameters, self.seed))
        weight_argument = find_weight_argument(regressor)
        fit_arguments = {weight_argument: task.weight} if weight_argument else {}
        components = [regressor, *regressor.get_params().values()]
        has_catboost = any(isinstance(component, CatBoost) for component in components)
        fit_regressor = partial(fit_serially, regressor) if has_catboost else regressor.fit
        fit_regressor(
            encoder.fit_transform(_build_matrix(task.context)), task.label, **fit_arguments
        )
        floor = (
            _MIN_PREDICTION_FRACTION * weighted.compute_mean(task.label, task.weight)
            if task.link is LOG
            else -np.inf
        )
        return _SklearnEffect(encoder, regressor, task.link, floor)


@dataclass(frozen=True)
class _SklearnEffect:
    """A fitted regressor whose predictions are clipped at `floor` and mapped through `link`."""

    encoder: Any
    regressor: Any
    link: Link
    floor: float

    def __call__(self, context: Context) -> FloatArray:
        mean = self.regressor.predict(self.encoder.transform(_build_matrix(context)))
        return self.link.to_effect(np.maximum(np.asarray(mean, float), self.floor))


def _build_matrix(context: Context) -> FloatArray:
    return np.hstack([context.numbers, context.codes])
