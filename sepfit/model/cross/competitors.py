"""Competitors: the elasticity to their prices, and their reaction to ours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats
from scipy.optimize import least_squares

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.differences import ConsecutiveRowPairs, compute_log
from sepfit.model import weighted
from sepfit.model.cross.spike_and_slab import has_evidence, sample_shares
from sepfit.model.dependence import compute_score_variance

# The lags of our price changes that a reaction may span, and of the competitor's own dynamics. The
# changes of a mean-reverting price have a long memory, and a short order would bias the reaction.
_REACTION_LAG_COUNT, _AUTOREGRESSION_ORDER = 24, 24
# The speed has a weak normal prior, which keeps it defined when there is no reaction. At the lower
# bound, `_REACTION_LAG_COUNT` lags hold 92% of the reaction.
_SPEED_PRIOR_MEAN, _SPEED_PRIOR_SCALE, _MIN_SPEED = 0.5, 0.3, 0.1
_AUTOREGRESSION_PRIOR_SCALE = 0.3  # Regularizes the many lags if there are few rows.
_MAX_ROW_COUNT = 50_000  # Bounds the memory of the lagged columns.
_MIN_ROW_COUNT = 30  # With fewer price pairs, the reaction has its prior.


@dataclass(frozen=True)
class Reaction:
    """A partial adjustment of the competitor's log price to our earlier regular prices.

    In each period after a change of ours, the competitor closes the fraction `speed` of the gap to
    `share` times that change.

    Attributes
    ----------
    share, share_lower, share_upper : float
        The posterior median of the fraction that is followed in the end, and its 95% interval.
    share_variance : float
        The posterior mean squared error of `share`.
    speed : float
        The fraction of the remaining reaction that occurs in each period.
    drift : float
        The mean change of the competitor's log price in a period in which we hold ours.
    """

    share: float
    share_lower: float
    share_upper: float
    share_variance: float
    speed: float
    drift: float


@dataclass(frozen=True)
class Competitor:
    """The estimates for one column of a competitor's prices.

    Attributes
    ----------
    name : str
        The column.
    elasticity, standard_error : float
        The elasticity of our units to the competitor's price of the same item.
    min_ratio, max_ratio : float
        The training range of the competitor's price divided by the item's usual price.
    reaction : Reaction
        How far and how fast the competitor follows our price.
    """

    name: str
    elasticity: float
    standard_error: float
    min_ratio: float
    max_ratio: float
    reaction: Reaction

    def compute_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the bounds of the elasticity's interval at the confidence `level`."""
        half_width = float(stats.norm.ppf((1 + level) / 2)) * self.standard_error
        return self.elasticity - half_width, self.elasticity + half_width


@dataclass(frozen=True)
class CompetitorResponse:
    """The competitors' effect on a set of rows. Arrays have the shape (rows, competitors).

    Attributes
    ----------
    competitors
        The estimates.
    is_settled
        Whether the row is evaluated after the full reaction to its own price change.
    followed_change
        The part of our earlier log price changes to which the competitor has reacted by then.
    planned_change
        A change of the competitor's log price that is not a reaction.
    """

    competitors: list[Competitor]
    is_settled: BoolArray
    followed_change: FloatArray
    planned_change: FloatArray

    @classmethod
    def from_mask(cls, competitors: list[Competitor], is_settled: BoolArray) -> Self:
        """Return the response without earlier or planned changes."""
        return cls(competitors, is_settled, *np.zeros((2, *is_settled.shape)))

    def compute_factor(self, log_change: FloatArray) -> FloatArray:
        """Return the factor on each row's units if its own log price changes by `log_change`."""
        return np.asarray(np.exp(self.compute_price_change(log_change) @ self._elasticity))

    def compute_price_change(self, log_change: FloatArray) -> FloatArray:
        """Return the change of each competitor's log price."""
        return self.get_followed_change(log_change) * self._share + self.planned_change

    def compute_variance(
        self, log_change: FloatArray, value: FloatArray, groups: IntArray
    ) -> FloatArray:
        """Return the variance of each group's sum of `value` times the log of `compute_factor`."""
        variance = np.zeros(groups.max() + 1)
        followed, moved = (
            self.get_followed_change(log_change),
            self.compute_price_change(log_change),
        )
        for index, competitor in enumerate(self.competitors):
            elasticity_gradient, share_gradient = (
                np.bincount(groups, value * change[:, index]) for change in (moved, followed)
            )
            variance += (competitor.standard_error * elasticity_gradient) ** 2
            variance += (
                competitor.reaction.share_variance * (competitor.elasticity * share_gradient) ** 2
            )
        return variance

    def get_followed_change(self, log_change: FloatArray) -> FloatArray:
        """Return the part of our log price changes to which each competitor has reacted."""
        return np.asarray(self.is_settled * log_change[:, None] + self.followed_change)

    @property
    def _elasticity(self) -> FloatArray:
        return np.array([competitor.elasticity for competitor in self.competitors])

    @property
    def _share(self) -> FloatArray:
        return np.array([competitor.reaction.share for competitor in self.competitors])


def estimate_reaction(
    competitor_price: FloatArray,
    price: FloatArray,
    regular_price: FloatArray,
    items: IntArray,
    periods: IntArray,
) -> Reaction:
    """Fit a geometric distributed lag (Koyck, 1954) to the changes of `competitor_price`.

    Our prices follow the competitor's too, so its own changes are modeled as an autoregression,
    whose innovations are independent of all earlier prices. A reaction within the same period
    cannot be told from our following, and is not counted. Differences remove the trends that both
    prices share. Our temporary discounts have a separate coefficient.
    """
    pairs = ConsecutiveRowPairs.from_periods(items, periods)
    previous_row = np.full(len(items) + 1, len(items))
    previous_row[pairs.later] = pairs.earlier
    changes = np.zeros((3, len(previous_row)))
    changes[:, pairs.later] = [
        pairs.compute_difference(compute_log(values))
        for values in (competitor_price, regular_price, price / regular_price)
    ]
    rows = pairs.later[~np.isnan(changes[0, pairs.later])]
    if len(rows) < _MIN_ROW_COUNT or not changes[0, rows].any():
        return _summarize_share(0, 0, _SPEED_PRIOR_MEAN, 0, 0)
    mean_changes = np.nanmean(changes[:2, rows], axis=1)
    changes = np.nan_to_num(changes)
    changes[:2, pairs.later] -= mean_changes[:, None]
    rows = rows[:: len(rows) // _MAX_ROW_COUNT + 1]
    lag_rows = [rows]
    for _ in range(_REACTION_LAG_COUNT + _AUTOREGRESSION_ORDER):
        lag_rows.append(previous_row[lag_rows[-1]])
    design = np.hstack([values[np.transpose(lag_rows)] for values in changes])
    if len(rows) >= _MIN_ROW_COUNT * np.count_nonzero(np.bincount(periods[rows])):
        # With many items, remove the changes that they share, such as those of a common cost.
        design = weighted.subtract_group_means(design, periods[rows], np.ones(len(rows)))

    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T / max(design[:, 0].std(), 1e-12)

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        speed_residual = (parameters[1] - _SPEED_PRIOR_MEAN) / _SPEED_PRIOR_SCALE
        prior_residuals = parameters[3:] / _AUTOREGRESSION_PRIOR_SCALE
        return np.asarray(
            np.r_[root @ _build_lag_weights(parameters), speed_residual, prior_residuals]
        )

    initial_parameters = np.zeros(3 + _AUTOREGRESSION_ORDER)
    initial_parameters[1] = _SPEED_PRIOR_MEAN
    bounds = np.outer([-np.inf, np.inf], np.ones(len(initial_parameters)))
    bounds[:, 1] = _MIN_SPEED, 1
    result = least_squares(
        compute_residuals, initial_parameters, bounds=(bounds[0], bounds[1]), ftol=1e-6
    )

    share, speed = result.x[:2].tolist()
    # The residuals are linear in the share. Their clustered variance gives its design effect.
    residuals = design @ _build_lag_weights(result.x)
    regressor = residuals - design @ _build_lag_weights(result.x + np.eye(len(result.x))[0])
    if not regressor.any():
        return _summarize_share(0, 0, speed, *mean_changes)
    influence = regressor**2 / (regressor @ regressor)
    score_variance = compute_score_variance(
        (regressor * residuals)[:, None], influence, periods[rows], items[rows]
    ).matrix.item()
    design_effect = score_variance / (regressor @ regressor) / design[:, 0].var()
    jacobian = np.asarray(result.jac, np.float64)
    variance = np.linalg.pinv(jacobian.T @ jacobian, hermitian=True)[0, 0] * design_effect
    return _summarize_share(share, 1 / max(variance, 1e-8), speed, *mean_changes)


def _build_lag_weights(parameters: FloatArray) -> FloatArray:
    """Return the weights on the lagged changes that give the competitor's innovation.

    `parameters` are the share, the speed, the share of discounts, and the autoregression.
    """
    share, speed, discount_share, *autoregression = parameters
    geometric_weights = np.append(0, speed * (1 - speed) ** np.arange(_REACTION_LAG_COUNT))
    lag_weights = (
        np.eye(len(geometric_weights))[0],
        -share * geometric_weights,
        -discount_share * geometric_weights,
    )
    return np.concatenate([np.convolve(weights, [1, *autoregression]) for weights in lag_weights])


def _summarize_share(
    estimate: float, precision: float, speed: float, competitor_drift: float, own_drift: float
) -> Reaction:
    """Combine the estimate with a prior that is zero or else uniform on (0, 1]."""
    draws = sample_shares(
        np.array([[precision]]), np.array([precision * estimate]), np.array([0.5])
    )
    lower, share, upper = np.quantile(draws, [0.025, 0.5, 0.975]).round(3).tolist()
    share *= has_evidence(draws)
    variance = float(np.mean((draws - share) ** 2))
    return Reaction(
        share, lower, upper, variance, speed, float(competitor_drift - share * own_drift)
    )
