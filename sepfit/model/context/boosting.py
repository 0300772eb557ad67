"""The default context learner: a quadratic trend, then CatBoost on its residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor, Pool

from sepfit.core.arrays import FloatArray
from sepfit.core.parallel import count_threads, fit_serially
from sepfit.model.context.encoding import MAX_LEVEL_COUNT, Context
from sepfit.model.context.learners import MAX_ROW_COUNT, Learner, RegressionTask
from sepfit.model.context.trend import Trend
from sepfit.model.links import LOG

# A fold's boosting schedule. A higher rate or fewer trees or rounds is faster but less accurate.
_LEARNING_RATE, _MAX_TREE_COUNT, _EARLY_STOPPING_ROUNDS = 0.15, 300, 25
# The final fit has a lower learning rate and samples the features for each split. Both reduce its
# variance.
_FINAL_RATE_DIVISOR, _FINAL_FEATURE_FRACTION = 2, 0.5
# The final tree count is at least `min(row_count / _ROWS_PER_TREE, _MAX_TREE_COUNT_FLOOR)`, because
# a few outlying held-out periods can stop the folds far too early for a large table.
_ROWS_PER_TREE, _MAX_TREE_COUNT_FLOOR = 100, 700
# The tree count of an undersmoothed fit, which is meant to exceed the early-stopping optimum.
_ROWS_PER_OVERFITTED_TREE, _MAX_OVERFITTED_TREE_COUNT = 10, 2 * _MAX_TREE_COUNT
# Above `_SUBSAMPLING_ROW_COUNT`, splits are chosen on a random fraction of the rows, to save time.
_SUBSAMPLING_ROW_COUNT, _SUBSAMPLE_FRACTION = 100_000, 0.5
# L2 penalties on leaf values. A Poisson leaf is exponentiated, so it needs more shrinkage.
_SQUARED_ERROR_L2, _MIN_POISSON_L2 = 3.0, 10.0
# Bound on a Poisson leaf's Newton step, before the learning rate, which prevents divergence.
_MAX_LEAF_STEP = 25
# The training loss is unused, and computing it costs a pass over the rows for each tree.
_SKIP_TRAINING_LOSS_HINT = ":hints=skip_train~true"
_LEVEL_DTYPE = pd.CategoricalDtype(pd.RangeIndex(MAX_LEVEL_COUNT + 1))


@dataclass(frozen=True)
class BoostedEffect:
    """A trend plus trees. `trees` is None if the residuals or the context are constant."""

    trend: Trend
    trees: CatBoostRegressor | None
    n_jobs: int | None

    def __call__(self, context: Context) -> FloatArray:
        effect = self.trend(context)
        if self.trees is not None:
            effect += self.trees.predict(
                _build_pool(context),
                prediction_type="RawFormulaVal",
                thread_count=count_threads(self.n_jobs),
            )
        return effect


@dataclass
class CatBoostLearner(Learner):
    """A boosting learner that stops early on held-out rows.

    Without held-out rows, the tree count is derived from the last cross-fit. A fold's training set
    and held-out set are each subsampled to `max_fold_row_count` rows, which bounds its run time.
    """

    seed: int
    n_jobs: int | None
    max_fold_row_count: int = 60_000
    _tree_counts: list[int] = field(default_factory=list)

    def record_tree_counts(self, effects: Sequence[Any]) -> None:
        """Store the folds' tree counts after early stopping."""
        self._tree_counts = [
            effect.trees.tree_count_ for effect in effects if effect.trees is not None
        ]

    def fit(self, task: RegressionTask, held_out: RegressionTask | None = None) -> BoostedEffect:
        """Fit a fold with early stopping on `held_out`, or the final model if that is None."""
        if held_out is not None:
            task, held_out = (
                subset.sample_rows(self.max_fold_row_count) for subset in (task, held_out)
            )
            return self._fit_trees(
                task, held_out, iterations=_MAX_TREE_COUNT, learning_rate=_LEARNING_RATE
            )
        task = task.sample_rows(MAX_ROW_COUNT)
        return self._fit_trees(
            task,
            None,
            iterations=self._choose_final_tree_count(len(task.label)),
            learning_rate=_LEARNING_RATE / _FINAL_RATE_DIVISOR,
            rsm=_FINAL_FEATURE_FRACTION,
        )

    def predict_overfitted(self, task: RegressionTask) -> FloatArray:
        """Return in-sample predictions of an undersmoothed fit, without early stopping."""
        tree_count = int(
            np.clip(len(task.label) / _ROWS_PER_OVERFITTED_TREE, 1, _MAX_OVERFITTED_TREE_COUNT)
        )
        sample = task.sample_rows(MAX_ROW_COUNT)
        effect = self._fit_trees(sample, None, iterations=tree_count, learning_rate=_LEARNING_RATE)
        return effect(task.context)

    def _fit_trees(
        self, task: RegressionTask, held_out: RegressionTask | None, **parameters: float
    ) -> BoostedEffect:
        trend = Trend.fit(task)
        label, weight = _compute_residual_task(task, trend)
        if not task.context.has_variation or np.ptp(label.astype(np.float32)) == 0:
            return BoostedEffect(trend, None, self.n_jobs)

        trees = CatBoostRegressor(
            loss_function=("Poisson" if task.link is LOG else "RMSE") + _SKIP_TRAINING_LOSS_HINT,
            l2_leaf_reg=_choose_poisson_l2(label, weight)
            if task.link is LOG
            else _SQUARED_ERROR_L2,
            leaf_estimation_iterations=1,
            boosting_type="Plain",
            border_count=254,
            one_hot_max_size=MAX_LEVEL_COUNT + 1,
            random_strength=1,
            random_seed=self.seed,
            thread_count=count_threads(self.n_jobs),
            allow_writing_files=False,
            logging_level="Silent",
            **parameters,
        )
        if len(label) > _SUBSAMPLING_ROW_COUNT:
            trees.set_params(bootstrap_type="Bernoulli", subsample=_SUBSAMPLE_FRACTION)
        training_pool = _build_pool(task.context, label, weight)
        if held_out is None:
            fit_serially(trees, training_pool)
        else:
            validation_pool = _build_pool(
                held_out.context, *_compute_residual_task(held_out, trend)
            )
            fit_serially(
                trees,
                training_pool,
                eval_set=validation_pool,
                early_stopping_rounds=_EARLY_STOPPING_ROUNDS,
            )
        return BoostedEffect(trend, trees, self.n_jobs)

    def _choose_final_tree_count(self, row_count: int, *, full_data_factor: float = 4 / 3) -> int:
        """Scale the folds' mean tree count to the final learning rate, and apply the floor.

        `full_data_factor` allows for all rows supporting more trees than a fold's training rows.
        """
        fold_tree_count = float(np.mean(self._tree_counts or [1]))
        tree_count = _FINAL_RATE_DIVISOR * full_data_factor * fold_tree_count
        return int(max(tree_count, min(row_count / _ROWS_PER_TREE, _MAX_TREE_COUNT_FLOOR)))


def _compute_residual_task(task: RegressionTask, trend: Trend) -> tuple[FloatArray, FloatArray]:
    """Return the labels of `task` net of `trend`, and their weights rescaled to a mean of 1."""
    residual_task = task.subtract_effect(trend(task.context))
    return residual_task.label, residual_task.weight / residual_task.weight.mean()


def _choose_poisson_l2(label: FloatArray, weight: FloatArray) -> float:
    """Return an L2 penalty under which no leaf's first Newton step exceeds `_MAX_LEAF_STEP`."""
    return max(_MIN_POISSON_L2, float(weight @ np.maximum(label / _MAX_LEAF_STEP - 1, 0)))


def _build_pool(
    context: Context, label: FloatArray | None = None, weight: FloatArray | None = None
) -> Pool:
    numeric_frame = pd.DataFrame(context.numbers.astype(np.float32, order="F"), copy=False)
    # CatBoost hashes a pandas categorical once per level, but any other dtype once per row.
    categorical_frames = [
        pd.DataFrame(pd.Categorical.from_codes(codes, dtype=_LEVEL_DTYPE))
        for codes in context.codes.T
    ]
    frame = pd.concat([numeric_frame, *categorical_frames], axis=1, ignore_index=True)
    categorical_indices = list(range(context.numbers.shape[1], frame.shape[1]))
    return Pool(frame, label=label, weight=weight, cat_features=categorical_indices)
