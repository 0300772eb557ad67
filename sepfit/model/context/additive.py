"""An additive g, with one function for each group of columns (appendix D of the paper)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.model.context.encoding import Context
from sepfit.model.context.learners import ContextEffect, Learner, RegressionTask

# The second pass refits each group to the residuals of all groups. Each pass costs a fit per group.
_BACKFITTING_PASS_COUNT = 2


@dataclass(frozen=True)
class AdditiveEffect:
    """A sum of effects, each evaluated on the context columns that it is paired with."""

    parts: list[tuple[list[str], ContextEffect]]

    def __call__(self, context: Context) -> FloatArray:
        terms = [effect(context.select_columns(columns)) for columns, effect in self.parts]
        return np.asarray(np.sum(terms, axis=0))


class AdditiveLearner(Learner):
    """A backfitting learner, which fits each column group to the earlier stages' residuals."""

    def __init__(self, groups: Sequence[list[str]], make_learner: Callable[[], Learner]) -> None:
        self._stages = [
            (columns, make_learner()) for _ in range(_BACKFITTING_PASS_COUNT) for columns in groups
        ]
        self.n_jobs = self._stages[0][1].n_jobs

    def record_tree_counts(self, effects: Sequence[AdditiveEffect]) -> None:
        """Pass each stage's cross-fitted effects to that stage's learner."""
        for stage_index, (_, learner) in enumerate(self._stages):
            learner.record_tree_counts([effect.parts[stage_index][1] for effect in effects])

    def fit(self, task: RegressionTask, held_out: RegressionTask | None = None) -> AdditiveEffect:
        """Fit the stages in order, subtracting each effect from `task` and `held_out`."""
        parts = []
        for columns, learner in self._stages:
            effect = learner.fit(
                task.select_columns(columns), held_out and held_out.select_columns(columns)
            )
            parts.append((columns, effect))
            task = task.subtract_effect(effect(task.context.select_columns(columns)))
            held_out = held_out and held_out.subtract_effect(
                effect(held_out.context.select_columns(columns))
            )
        return AdditiveEffect(parts)
