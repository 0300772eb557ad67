"""The posterior of a hierarchical normal model of slopes, by message passing on its tree.

Each cell (an item, or an item in a segment) has a regular and a promotion slope. They equal the
first two global coefficients plus a normal deviation for each nested group that contains the cell.
The posterior is averaged over the prior scales, weighted by their marginal likelihood.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax
from scipy.stats import qmc

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model.weighted import sum_by_group

# The number of draws of the prior scales, each of which costs one posterior. Sobol' points are
# balanced only for a power of two.
_SAMPLE_COUNT = 32
# A ridge penalty that keeps unpooled estimates finite where the data has no information.
_RIDGE_PENALTY = 1e-2


@dataclass(frozen=True)
class SufficientStatistics:
    """The normal equations of the slopes, in units of precision.

    Attributes
    ----------
    cells : (cells, 2, 2 + coefficients + 1)
        The information about a cell's deviations, their cross information with the global
        coefficients, and their score.
    shared : (coefficients + 1, coefficients + 1)
        The information about the global coefficients, bordered by their score.
    independent_share
        The factor on all information except that about differences between cells with the same
        parent. It is below 1 if, for example, a product's stores share weekly shocks.
    """

    cells: FloatArray
    shared: FloatArray
    independent_share: float


@dataclass(frozen=True)
class ScalePrior:
    """A discrete prior on a standard deviation."""

    values: FloatArray
    probabilities: FloatArray


@dataclass(frozen=True)
class SlopePrior:
    """The normal prior of the slopes at fixed scales.

    Attributes
    ----------
    mean : (coefficients,)
        The prior mean of the global coefficients.
    precision : (coefficients, coefficients)
        Their prior precision.
    deviations : (levels, 2, 2)
        The covariance of a group's deviation, from the coarsest level to the cells.
    """

    mean: FloatArray
    precision: FloatArray
    deviations: FloatArray


@dataclass(frozen=True)
class PosteriorMoments:
    """The posterior means and variances. Each list has one array (groups, 2) per level.

    Attributes
    ----------
    coefficients, covariance
        The mean and covariance of the global coefficients.
    slopes, variances
        The mean and variance of a group's slopes, including the deviations of its ancestors.
    independent_variances
        The component of `variances` that is independent of the ancestors.
    deviation_variances : (levels, 2)
        The variance of the deviation of a group without data.
    """

    coefficients: FloatArray
    covariance: FloatArray
    slopes: list[FloatArray]
    variances: list[FloatArray]
    independent_variances: list[FloatArray]
    deviation_variances: FloatArray


@dataclass(frozen=True)
class SlopePosterior:
    """The posterior under one `SlopePrior`.

    `parents[level]` maps the groups of a level to those of the preceding level. `node_statistics`
    maps a level to additional normal equations for its groups; level -1 is the root.
    """

    statistics: SufficientStatistics
    parents: Sequence[IntArray]
    prior: SlopePrior
    node_statistics: Mapping[int, SufficientStatistics]

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood, up to a constant."""
        shared, _, log_determinant = self._upward_pass
        prior, (mean, covariance) = self.prior, self._global_moments
        quadratic = mean @ (shared[:-1, -1] + prior.precision @ prior.mean)
        quadratic -= shared[-1, -1] + prior.mean @ prior.precision @ prior.mean
        log_determinant_ratio = (
            np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(prior.precision)[1]
        )
        return float(quadratic + log_determinant_ratio - log_determinant) / 2

    def compute_moments(self) -> PosteriorMoments:
        """Propagate the global posterior down the tree, from the coarsest level to the cells."""
        mean, covariance = self._global_moments
        slope, loading = mean[None, :2], np.eye(2, len(mean))[None]
        deviation, deviation_loading = np.zeros_like(slope), np.zeros_like(loading)
        conditional_covariance = np.zeros((1, 2, 2))
        slopes, variances, independent_variances = [], [], []
        for parent, (independent_covariance, gain) in zip(
            self.parents, self._upward_pass[1], strict=True
        ):
            parent_loading, cross_gain = np.eye(2) - gain[..., :2], gain[..., 2:-1]
            deviation = (
                np.matvec(parent_loading, deviation[parent]) + gain[..., -1] - cross_gain @ mean
            )
            deviation_loading = parent_loading @ deviation_loading[parent] - cross_gain
            conditional_covariance = (
                parent_loading @ conditional_covariance[parent] @ parent_loading.mT
                + independent_covariance
            )
            total_loading = loading + deviation_loading
            slopes.append(slope + deviation)
            variances.append(
                np.vecdot(total_loading @ covariance, total_loading)
                + _get_diagonals(conditional_covariance)
            )
            independent_variances.append(_get_diagonals(independent_covariance))
        return PosteriorMoments(
            mean,
            covariance,
            slopes,
            variances,
            independent_variances,
            _get_diagonals(self.prior.deviations),
        )

    @cached_property
    def _upward_pass(self) -> tuple[FloatArray, list[tuple[FloatArray, FloatArray]], float]:
        """Integrate out each level's deviations, finest first (a block Schur complement)."""
        messages, shared = self.statistics.cells, self.statistics.shared
        conditionals, log_determinant = list[tuple[FloatArray, FloatArray]](), 0.0
        for level, parent in reversed(list(enumerate(self.parents))):
            if node_statistics := self.node_statistics.get(level):
                messages, shared = messages + node_statistics.cells, shared + node_statistics.shared
            inverse, determinant = _invert_2x2(
                np.eye(2) + messages[..., :2] @ self.prior.deviations[level]
            )
            independent_covariance = self.prior.deviations[level] @ inverse
            gain = independent_covariance @ messages
            shared = shared - _contract_messages(messages, gain)
            log_determinant += np.log(determinant).sum()
            messages = sum_by_group(inverse @ messages, parent)
            if not conditionals and (independent_share := self.statistics.independent_share) < 1:
                # Temper the likelihood that the cells give their parent, about its maximum. A
                # cell's deviation is then relative to the parent's unpooled estimate, which has the
                # same shared error.
                unpooled = _invert_2x2(messages[..., :2] + _RIDGE_PENALTY * np.eye(2))[0] @ messages
                profile_statistics = shared - _contract_messages(messages, unpooled)
                ridge = _RIDGE_PENALTY * np.eye(len(shared) - 1)
                maximizer = np.linalg.solve(
                    profile_statistics[:-1, :-1] + ridge, profile_statistics[:-1, -1]
                )
                log_determinant += (1 - independent_share) * (
                    profile_statistics[-1, -1] - profile_statistics[-1, :-1] @ maximizer
                )
                gain = gain - (1 - independent_share) * gain[..., :2] @ unpooled[parent]
                messages, shared = independent_share * messages, independent_share * shared
            conditionals.append((independent_covariance, gain))
        if node_statistics := self.node_statistics.get(-1):
            shared = shared + node_statistics.shared
        return shared, conditionals[::-1], log_determinant

    @cached_property
    def _global_moments(self) -> tuple[FloatArray, FloatArray]:
        shared, prior = self._upward_pass[0], self.prior
        covariance = np.linalg.inv(shared[:-1, :-1] + prior.precision)
        return covariance @ (shared[:-1, -1] + prior.precision @ prior.mean), covariance


type PosteriorFactory = Callable[[FloatArray], SlopePosterior]


def search_scales(
    build_posterior: PosteriorFactory, priors: Sequence[ScalePrior], initial_scales: FloatArray
) -> tuple[FloatArray, list[FloatArray]]:
    """Run one sweep of coordinate updates, which sets each scale to its conditional mean.

    Return the updated scales, and each scale's conditional posterior on its grid.
    """
    scales, conditionals = initial_scales.copy(), []
    for index, prior in enumerate(priors):
        log_weights = np.log(prior.probabilities)
        for grid_index, scales[index] in enumerate(prior.values if len(prior.values) > 1 else ()):
            log_weights[grid_index] += build_posterior(scales).log_evidence
        conditionals.append(softmax(log_weights))
        scales[index] = conditionals[-1] @ prior.values
    return scales, conditionals


def average_moments(
    build_posterior: PosteriorFactory,
    priors: Sequence[ScalePrior],
    conditionals: Sequence[FloatArray],
) -> PosteriorMoments:
    """Average the moments over fixed quasi-random draws of the scales from `conditionals`."""
    uniforms = qmc.Sobol(len(priors), rng=0).random(_SAMPLE_COUNT).T
    draws = np.transpose(
        [
            prior.values[np.searchsorted(np.cumsum(probabilities)[:-1], uniform)]
            for prior, probabilities, uniform in zip(priors, conditionals, uniforms, strict=True)
        ]
    )
    samples = [build_posterior(scales).compute_moments() for scales in draws]

    def stack_field(name: str) -> list[FloatArray]:
        return [
            np.array(level)
            for level in zip(*(getattr(sample, name) for sample in samples), strict=True)
        ]

    coefficients = np.array([sample.coefficients for sample in samples])
    slopes, variances = stack_field("slopes"), stack_field("variances")
    return PosteriorMoments(
        coefficients=coefficients.mean(axis=0),
        covariance=np.mean([sample.covariance for sample in samples], axis=0)
        + np.cov(coefficients.T, bias=True),
        slopes=[level.mean(axis=0) for level in slopes],
        variances=[
            variance.mean(axis=0) + slope.var(axis=0)
            for slope, variance in zip(slopes, variances, strict=True)
        ],
        independent_variances=[
            independent_variance.mean(axis=0)
            + (slope - slope.mean(axis=1, keepdims=True)).var(axis=0)
            for slope, independent_variance in zip(
                slopes, stack_field("independent_variances"), strict=True
            )
        ],
        deviation_variances=np.mean([sample.deviation_variances for sample in samples], axis=0),
    )


def _contract_messages(messages: FloatArray, gain: FloatArray) -> FloatArray:
    return np.tensordot(messages[..., 2:], gain[..., 2:], ([0, 1], [0, 1]))


def _get_diagonals(matrices: FloatArray) -> FloatArray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _invert_2x2(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the inverses and determinants of 2 x 2 matrices, much faster than LAPACK would."""
    (a, b), (c, d) = matrices.transpose(1, 2, 0)
    determinant = a * d - b * c
    return (np.array([[d, -b], [-c, a]]) / determinant).transpose(2, 0, 1), determinant
