"""The context effect g, as a sum over feature groups of local polynomial regressions.

Algorithms 1 and 4 have one group of all the features; Algorithms 5 and 6 have several.
"""

from typing import Any, NamedTuple

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline
from sepreplay.policies import ridge
from sepreplay.policies.base import make_accumulators


class BinnedRegression(NamedTuple):
    """The estimate of g. A row's features are, for each group, its monomials and its bin index.

    Attributes
    ----------
    ridges : RecursiveRidge
        One regression per visited bin.
    totals : structured ndarray
        The row count and the sums of demand and price.
    groups : structured ndarray
        Each group's running sums for the variance components, and its `fitted` value, `leverage`
        and shrunken `contribution` in the last prediction.
    is_centered : bool
        Whether the bins model deviations from the pooled mean.
    is_shrunk : bool
        Whether the bins are shrunk toward that mean, and each group is fitted to the partial
        residuals of the others.
    """

    ridges: ridge.RecursiveRidge
    totals: Any
    groups: Any
    is_centered: bool
    is_shrunk: bool


def make_bins(
    group_count: int, monomial_count: int, penalty: float, *, is_centered: bool, is_shrunk: bool
) -> BinnedRegression:
    """Return a regression without data, with room for one bin."""
    return BinnedRegression(
        ridge.make_ridges(1, monomial_count, penalty),
        make_accumulators("row_count", "demand_sum", "price_sum"),
        make_accumulators(
            "squared_deviation",
            "cross_product",
            "total_weight",
            "contribution",
            "fitted",
            "leverage",
            count=group_count,
        ),
        is_centered,
        is_shrunk,
    )


@compile_inline
def _compute_mean_level(bins: BinnedRegression, slope: float) -> float:
    totals = bins.totals[0]
    if not bins.is_centered or totals.row_count == 0:
        return 0.0
    return float((totals.demand_sum - slope * totals.price_sum) / totals.row_count)


@compile_inline
def predict_context_effect(bins: BinnedRegression, features: FloatArray, slope: float) -> float:
    """Return the estimate of g at `features`, from past values of `demand - slope * price`."""
    width, level = len(bins.ridges.gain) + 1, _compute_mean_level(bins, slope)
    context_effect = level
    for k in range(len(bins.groups)):
        group, group_features = bins.groups[k], features[k * width : (k + 1) * width]
        group.fitted, group.leverage = ridge.predict_row(
            bins.ridges, int(group_features[-1]), group_features, slope, level
        )
        group.contribution = group.fitted
        if bins.is_shrunk and group.cross_product <= 0:
            group.contribution = 0.0
        elif bins.is_shrunk:
            # Empirical Bayes shrinkage. The between-bin variance is estimated by the covariance of
            # each bin's prediction with its next observation.
            between_variance = group.cross_product / group.total_weight
            within_variance = max(
                group.squared_deviation / bins.totals[0].row_count - between_variance, 0.0
            )
            group.contribution *= between_variance / (
                between_variance + within_variance * group.leverage
            )
        context_effect += group.contribution
    return context_effect


@compile_inline
def update_bins(
    bins: BinnedRegression, features: FloatArray, slope: float, price: float, demand: float
) -> None:
    """Add one observation to the row's bin in each group."""
    totals, width = bins.totals[0], len(bins.ridges.gain) + 1
    level = _compute_mean_level(bins, slope)
    should_backfit = bins.is_shrunk and totals.row_count > 0
    total_contribution = (
        predict_context_effect(bins, features, slope) - level if should_backfit else 0.0
    )
    for k in range(len(bins.groups)):
        group, group_features = bins.groups[k], features[k * width : (k + 1) * width]
        partial_residual = (
            demand - (total_contribution - group.contribution) if should_backfit else demand
        )
        if should_backfit:
            deviation, weight = partial_residual - slope * price - level, 1 / (1 + group.leverage)
            group.squared_deviation += deviation * deviation
            group.cross_product += weight * group.fitted * deviation
            group.total_weight += weight
        ridge.add_row(bins.ridges, int(group_features[-1]), group_features, price, partial_residual)
    totals.row_count += 1
    totals.demand_sum += demand
    totals.price_sum += price
