"""Permutation importance of the context columns for g."""

from dataclasses import replace

import numpy as np

from sepfit.model.context.encoding import Context
from sepfit.model.context.learners import ContextEffect

_SAMPLE_ROW_COUNT = 1000  # Bounds the cost of evaluating g once for each column.


def compute_importances(effect: ContextEffect, context: Context, seed: int) -> dict[str, float]:
    """Return each column's share of the mean squared change in `effect` when it is permuted."""
    rng = np.random.default_rng(seed)
    sample = context[rng.permutation(len(context))[:_SAMPLE_ROW_COUNT]]
    permuted, baseline = sample[rng.permutation(len(sample))], effect(sample)
    importances = {}
    for name in dict.fromkeys(context.names):
        numeric_mask, categorical_mask = sample.select_column_masks([name])
        perturbed = replace(
            sample,
            numbers=np.where(numeric_mask, permuted.numbers, sample.numbers),
            codes=np.where(categorical_mask, permuted.codes, sample.codes),
        )
        importances[name] = float(np.mean((effect(perturbed) - baseline) ** 2))
    total = sum(importances.values()) or 1
    return {name: importance / total for name, importance in importances.items()}
