"""Crossed random effects on steepness, for groupings that are not nested: stores and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from sepfit.core.arrays import FloatArray
from sepfit.model.price.shrinkage.hierarchy import Partition
from sepfit.model.price.shrinkage.posterior import PosteriorMoments, SufficientStatistics
from sepfit.model.price.shrinkage.priors import DEVIATION_PRIOR


@dataclass(frozen=True)
class CrossedEffect:
    """The posterior mean and variance of each group's shift; the last is for an unseen group."""

    partition: Partition
    shift: FloatArray
    variance: FloatArray
    log_evidence: float

    @property
    def cell_shift(self) -> FloatArray:
        return self.shift[self.partition.codes]


def subtract_shift(
    statistics: SufficientStatistics, cell_shift: FloatArray
) -> SufficientStatistics:
    """Return the normal equations of the slopes after subtracting the known `cell_shift`."""
    cells, shared = statistics.cells.copy(), statistics.shared.copy()
    cells[..., -1] -= cells[..., :2].sum(axis=2) * cell_shift[:, None]
    shared[:-1, -1] -= cell_shift @ cells[..., 2:-1].sum(axis=1)
    shared[-1, :-1] = shared[:-1, -1]
    return replace(statistics, cells=cells, shared=shared)


def estimate_crossed_effects(
    crossed_partitions: Sequence[Sequence[Partition]],
    statistics: SufficientStatistics,
    moments: PosteriorMoments,
    cell_shift: FloatArray,
) -> list[CrossedEffect]:
    """Run one backfitting pass, selecting each level's partition by marginal likelihood.

    `statistics` and `moments` are net of the current `cell_shift`.
    """
    cells, deviations = statistics.cells, moments.slopes[-1] - moments.coefficients[:2]
    residual = cells[..., -1] - np.matvec(cells[..., :2], deviations)
    residual -= cells[..., 2:-1] @ moments.coefficients
    # Integrate out each cell's deviation, so that a few steep items do not dominate their group.
    information = cells[..., :2].sum(axis=(1, 2))
    information /= 1 + information * moments.deviation_variances[-1].min()
    score, effects = residual.sum(axis=1) + information * cell_shift, []
    for partitions in crossed_partitions:
        candidates = [_shrink_groups(partition, score, information) for partition in partitions]
        effects.append(max(candidates, key=lambda effect: effect.log_evidence))
        score = score - information * effects[-1].cell_shift
    return effects


def _shrink_groups(
    partition: Partition, score: FloatArray, information: FloatArray
) -> CrossedEffect:
    """Return the posterior of the groups' shifts, averaged over the scales of `DEVIATION_PRIOR`."""
    score, information = (
        np.append(np.bincount(partition.codes, values), 0) for values in (score, information)
    )
    variances = 1 / (information + DEVIATION_PRIOR.values[:, None] ** -2)
    means = variances * score
    log_evidence = (means * score + np.log(variances / DEVIATION_PRIOR.values[:, None] ** 2)).sum(
        axis=1
    )
    log_weights = log_evidence / 2 + np.log(DEVIATION_PRIOR.probabilities / DEVIATION_PRIOR.values)
    weights = softmax(log_weights)
    shift = weights @ means
    variance = weights @ (variances + (means - shift) ** 2)
    return CrossedEffect(partition, shift, variance, float(logsumexp(log_weights)))
