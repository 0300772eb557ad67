"""The priors of the slopes, in units of elasticity, and the hyperpriors of their scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model.price.shrinkage.posterior import (
    ScalePrior,
    SlopePosterior,
    SlopePrior,
    SufficientStatistics,
)
from sepfit.model.price.shrinkage.user_prior import NodeEvidence
from sepfit.model.price.state_space.design import SLOPE_COUNT, CoefficientLayout

# Bijmolt, van Heerde and Pieters (2005) report -2.62 with a standard deviation of 2.21 over 1,851
# brand elasticities, which include promotions.
PRIOR_STEEPNESS = 2.0
_NEGLIGIBLE_SCALE = 1e-3  # a prior standard deviation that fixes a coefficient at its prior mean


def _build_scale_prior(
    values: Sequence[float], weights: Sequence[float] | FloatArray
) -> ScalePrior:
    return ScalePrior(np.array(values), np.array(weights) / np.sum(weights))


# Each hyperprior has standard deviations and their relative weights. The rare wide component lets
# the data override `PRIOR_STEEPNESS`.
_STEEPNESS_PRIOR = _build_scale_prior([2, 20], [50, 1])
_PROMOTION_GAP_PRIOR = _build_scale_prior([0.1, 0.5, 1, 2], [1, 1, 1, 1])
PROMOTION_GAP_VARIANCE = float(_PROMOTION_GAP_PRIOR.values**2 @ _PROMOTION_GAP_PRIOR.probabilities)
_PROMOTION_KIND_PRIOR = _build_scale_prior([0.1, 0.4, 1.5], [1, 1, 1])
# Half of the probability is on a nearly linear curve.
_CURVATURE_PRIOR = _build_scale_prior([0.01, 0.15, 0.3, 0.6, 1.2, 2.4], [8, 2, 2, 2, 1, 1])
# Approximately an exponential distribution with a mean of 0.5.
DEVIATION_PRIOR = _build_scale_prior(
    [0.03, 0.12, 0.22, 0.35, 0.55, 0.85, 1.3, 2], [6, 6, 6, 6, 6, 5, 3, 1]
)
# The slab standard deviations of a confounding term. If no slab accounts for this share of the
# variance of the term's estimate, the term is fixed at zero.
_CONFOUNDING_SCALES, _MIN_DETECTABILITY = np.array([0.3, 1, 3]), 0.01
_FIXED_PRIOR = _build_scale_prior([_NEGLIGIBLE_SCALE], [1])
# The layout of the vector of scales; see `SlopeModel`.
_CURVATURE_INDEX, _GLOBAL_SCALE_COUNT = 3, 8


@dataclass(frozen=True)
class SlopeModel:
    """The hierarchical model of the slopes, as a function of its prior scales.

    The first scales are those of the mean steepness, the promotion slope's gap to it, the kinds of
    promotion, the curvature and the four confounding terms. Three per level follow: the scales of a
    deviation in both slopes, in the regular slope only, and in the promotion slope only.
    """

    statistics: SufficientStatistics
    layout: CoefficientLayout
    parents: Sequence[IntArray]
    evidence: NodeEvidence | None

    @cached_property
    def scale_priors(self) -> list[ScalePrior]:
        """The hyperprior of each scale; that of an absent term is fixed near zero."""
        layout, information = self.layout, self.statistics.shared[:-1, :-1]
        has_promotions = information[1, 1] > 0
        single_slope_prior = DEVIATION_PRIOR if has_promotions else _FIXED_PRIOR
        return [
            _STEEPNESS_PRIOR,
            _PROMOTION_GAP_PRIOR,
            _PROMOTION_KIND_PRIOR if layout.kind_count else _FIXED_PRIOR,
            _CURVATURE_PRIOR if layout.curvature_count else _FIXED_PRIOR,
            *map(_build_confounding_prior, self._compute_confounding_variances()),
            *[DEVIATION_PRIOR, single_slope_prior, single_slope_prior] * len(self.parents),
        ]

    def get_initial_scales(self) -> FloatArray:
        """Return the prior means, with no curvature, which would fit the still omitted controls."""
        scales = np.array([prior.values @ prior.probabilities for prior in self.scale_priors])
        scales[_CURVATURE_INDEX] = _NEGLIGIBLE_SCALE
        return scales

    def build_posterior(self, scales: FloatArray) -> SlopePosterior:
        """Return the posterior of the slopes at the prior standard deviations `scales`."""
        layout = self.layout
        (
            steepness_precision,
            gap_precision,
            kind_precision,
            curvature_precision,
            *confounding_precisions,
        ) = scales[:_GLOBAL_SCALE_COUNT] ** -2.0
        precision = np.diag(
            [
                *[steepness_precision + gap_precision, gap_precision],
                *[kind_precision] * layout.kind_count,
                *[curvature_precision] * layout.curvature_count,
                *confounding_precisions,
            ]
        )
        precision[0, 1] = precision[1, 0] = -gap_precision
        mean = np.zeros(len(precision))
        mean[:2] = PRIOR_STEEPNESS
        variances = scales[_GLOBAL_SCALE_COUNT:].reshape(-1, 3) ** 2
        deviations = variances[:, :1, None] + variances[:, 1:, None] * np.eye(2)
        return SlopePosterior(
            self.statistics,
            self.parents,
            SlopePrior(mean, precision, deviations),
            self._node_statistics,
        )

    @cached_property
    def _node_statistics(self) -> dict[int, SufficientStatistics]:
        """The user's elasticities, as normal equations of `global slope + deviation`."""
        if self.evidence is None:
            return {}
        precision, shared_size = self.evidence.precision, len(self.statistics.shared)
        design = np.zeros((len(precision), 2 + shared_size))
        design[:, [0, 2]], design[:, -1] = 1, self.evidence.steepness
        groups = precision[:, None, None] * design[:, :2, None] * design[:, None, :]
        shared = (precision * design[:, 2:].T) @ design[:, 2:]
        return {self.evidence.level: SufficientStatistics(groups, shared, 1.0)}

    def _compute_confounding_variances(self) -> FloatArray:
        """Return the sampling variance of each confounding term's estimate without a prior."""
        information = self.statistics.shared[:-1, :-1] * self.statistics.independent_share
        indices = np.r_[:SLOPE_COUNT, self.layout.confounding]
        penalized_information = information[np.ix_(indices, indices)] + 1e-4 * np.eye(len(indices))
        return np.linalg.inv(penalized_information).diagonal()[SLOPE_COUNT:]


def _build_confounding_prior(variance: float) -> ScalePrior:
    """Return a spike-and-slab prior, with each slab weighted by its detectability at `variance`.

    If all prices move together, confounding is undetectable and is assumed absent, as is
    confounding by an item's own shocks.
    """
    detectability = _CONFOUNDING_SCALES**2 / (_CONFOUNDING_SCALES**2 + variance)
    if detectability.max() < _MIN_DETECTABILITY:
        return _FIXED_PRIOR
    return _build_scale_prior(
        [_NEGLIGIBLE_SCALE, *_CONFOUNDING_SCALES], np.r_[1, detectability / len(detectability)]
    )
