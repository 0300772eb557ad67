"""The prediction of a quantity for a new item from the items that share its attributes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.model.price.pooling import Grouping
from sepfit.model.price.shrinkage.hierarchy import Partition

_ITERATION_COUNT = 20
# The residual variance counts one more item with this deviation, so that few items cannot give a
# narrow interval. It suits a quantity on the log scale.
_PRIOR_RESIDUAL = 0.2


@dataclass(frozen=True)
class GroupEffects:
    """Each group's posterior `mean` and `variance`, followed by those of an unseen group."""

    grouping: Grouping
    mean: FloatArray
    variance: FloatArray


@dataclass(frozen=True)
class SimilarItems:
    """A model with crossed random effects: an intercept, plus one effect for each attribute."""

    intercept: float
    effects: list[GroupEffects]
    residual_variance: float

    @classmethod
    def fit(cls, items: pd.DataFrame, keys: list[list[str]], values: FloatArray) -> Self:
        """Fit the items whose `values` are not NaN, with a grouping by each of `keys`.

        The effects are backfitted, with MacKay's (1992) updates of their variances.
        """
        items, values = items[~np.isnan(values)], values[~np.isnan(values)]
        partitions = [Partition.build(items, "attribute", columns) for columns in keys]
        partitions = [
            partition for partition in partitions if 1 < partition.group_count < len(items)
        ]
        # Coarse groupings go first, since backfitting moves variation out of a nested one slowly.
        partitions.sort(key=lambda partition: partition.group_count)
        intercept, residual = float(values.mean()), values - values.mean()
        residual_variance = (residual @ residual + _PRIOR_RESIDUAL**2) / len(values)
        effects = [
            GroupEffects(
                partition.grouping,
                np.zeros(partition.group_count + 1),
                np.array([residual_variance]),
            )
            for partition in partitions
        ]
        degrees_of_freedom = float(len(values))
        for _ in range(_ITERATION_COUNT):
            degrees_of_freedom = float(len(values))
            for index, partition in enumerate(partitions):
                codes, prior_variance = partition.codes, effects[index].variance[-1]
                residual += effects[index].mean[codes]
                variance = 1 / (np.bincount(codes) / residual_variance + 1 / prior_variance)
                mean = variance * np.bincount(codes, residual) / residual_variance
                # Centering speeds up the convergence of the intercept.
                intercept, residual, mean = (
                    intercept + mean.mean(),
                    residual - mean.mean(),
                    mean - mean.mean(),
                )
                residual -= mean[codes]
                parameter_count = np.sum(1 - variance / prior_variance) * (1 - 1 / len(mean))
                prior_variance = max(mean @ mean / parameter_count, 1e-6 * residual_variance)
                effects[index] = GroupEffects(
                    partition.grouping, np.append(mean, 0), np.append(variance, prior_variance)
                )
                degrees_of_freedom -= parameter_count
            degrees_of_freedom = max(degrees_of_freedom, 1)
            residual_variance = (residual @ residual + _PRIOR_RESIDUAL**2) / degrees_of_freedom
        # The factor allows for the errors of the intercept and of the variance itself.
        return cls(
            float(intercept), effects, float(residual_variance * (1 + 3 / degrees_of_freedom))
        )

    def predict(self, items: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        """Return the predictive mean and variance for each of `items`."""
        mean, variance = (
            np.full(len(items), self.intercept),
            np.full(len(items), self.residual_variance),
        )
        for effect in self.effects:
            groups = effect.grouping.find_groups(items)
            mean, variance = mean + effect.mean[groups], variance + effect.variance[groups]
        return mean, variance
