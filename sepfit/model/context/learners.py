"""The interface of a context learner, which wraps CatBoost or a scikit-learn regressor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.parallel import map_tasks
from sepfit.model.context.encoding import Context
from sepfit.model.context.folds import Folds
from sepfit.model.links import Link

ContextEffect = Callable[[Context], FloatArray]

MAX_ROW_COUNT = 2_000_000  # Larger tasks are subsampled, to bound the time and memory of a fit.


@dataclass(frozen=True)
class RegressionTask:
    """A weighted regression of `label` on `context`, with predictions on the scale of `link`."""

    context: Context
    label: FloatArray
    weight: FloatArray
    link: Link

    def __getitem__(self, rows: IntArray) -> Self:
        return type(self)(self.context[rows], self.label[rows], self.weight[rows], self.link)

    def sample_rows(self, max_row_count: int) -> Self:
        """Return a deterministic random sample of at most `max_row_count` rows, in their order."""
        if len(self.label) <= max_row_count:
            return self
        rows = np.random.default_rng(0).choice(len(self.label), max_row_count, replace=False)
        return self[np.sort(rows)]

    def select_columns(self, columns: list[str]) -> Self:
        """Return the task with only the features derived from `columns`."""
        return replace(self, context=self.context.select_columns(columns))

    def subtract_effect(self, effect: FloatArray) -> Self:
        """Return the residual task, with `effect` as an offset."""
        label, scale = self.link.build_context_task(self.label, np.ones_like(self.label), effect)
        return replace(self, label=label, weight=self.weight * scale)


class Learner(ABC):
    """A learner of context effects, which may use `n_jobs` cores."""

    n_jobs: int | None = None

    @abstractmethod
    def fit(self, task: RegressionTask, held_out: RegressionTask | None = None) -> ContextEffect:
        """Fit an effect to `task`. `held_out` may be used only for early stopping."""

    def predict_overfitted(self, task: RegressionTask) -> FloatArray | None:
        """Return in-sample predictions of an undersmoothed fit, or None if that is unsupported."""
        return None

    def record_tree_counts(self, effects: Sequence[Any]) -> None:  # noqa: B027
        """Record the folds' `effects`, to set the tree count of a fit without held-out rows."""

    def cross_fit(self, task: RegressionTask, folds: Folds) -> FloatArray:
        """Return out-of-fold predictions, with NaN for rows that no fold holds out."""
        # Folds do not run in threads, because concurrent CatBoost fits can crash the process.
        fold_results = map_tasks(partial(self._fit_fold, task), folds, "Folds")
        self.record_tree_counts([effect for effect, _ in fold_results])
        prediction = np.full(len(task.label), np.nan)
        for (_, test), (_, fold_prediction) in zip(folds, fold_results, strict=True):
            prediction[test] = fold_prediction
        return prediction

    def _fit_fold(
        self, task: RegressionTask, fold: tuple[IntArray, IntArray]
    ) -> tuple[ContextEffect, FloatArray]:
        effect = self.fit(task[fold[0]], held_out := task[fold[1]])
        return effect, effect(held_out.context)
