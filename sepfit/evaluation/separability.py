"""A specification test for interactions of price and context that the model omits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import clone

from sepfit.model import weighted
from sepfit.model.context.boosting import CatBoostLearner
from sepfit.model.context.importance import compute_importances
from sepfit.model.context.learners import RegressionTask
from sepfit.model.demand import DemandModel
from sepfit.model.dependence import compute_score_variance
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.model.links import IDENTITY
from sepfit.model.price.summary import Residuals
from sepfit.model.training import TrainingData

# The rows are split into this many consecutive blocks, of which all but the first are tested. Below
# the minimum row count, the blocks are too small to train on and no test is run.
_BLOCK_COUNT, _MIN_ROW_COUNT = 5, 100
LISTED_SUSPECT_COUNT = 2  # the number of leading `suspects` that a message names


@dataclass(frozen=True, eq=False)
class Separability:
    """The result of `check_separability`.

    Attributes
    ----------
    p_value : float
        The one-sided p-value, which is small if the context predicts the slope of demand in price.
        NaN if there are too few rows or periods, or the price effect is flat.
    suspects : Series
        Each context column's permutation importance in that prediction, as a share, in descending
        order. Empty if `p_value` is NaN.
    model : SeparableDemandRegressor
        The fitted model that was tested.
    """

    p_value: float
    suspects: pd.Series
    model: SeparableDemandRegressor

    @property
    def rejected(self) -> bool:
        """Whether separability is rejected at the 5% significance level."""
        return self.p_value < 0.05


def check_separability(model: SeparableDemandRegressor, X: Any, y: ArrayLike) -> Separability:
    """Fit a clone of `model`, and test separability by cross-validation (section 7 of the paper).

    Gradient boosting predicts each row's deviation in steepness, d, from its context, and is
    trained on earlier rows only. A score test checks whether d explains the held-out residuals:
    `t = sum(w * d * z * e) / se`, where e is the residual, w its precision, z the residualized
    price effect, and se a standard error that is robust to dependence within periods and items.

    Heterogeneity that the model already includes, between items and between promotions, is not
    counted. Under `link="auto"`, neither is heterogeneity that the other link would explain.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The estimator to clone and fit. It is not modified.
    X : DataFrame or array-like of shape (n_rows, n_features)
        The prices and the context, as for `model.fit`.
    y : array-like of shape (n_rows,)
        The units sold.

    Returns
    -------
    Separability
        The p-value, the columns that drive the interaction, and the fitted clone.

    Raises
    ------
    InputError
        If `model` cannot be fitted to `X` and `y`.
    """
    fitted_model: SeparableDemandRegressor = clone(model)
    data, residuals = fitted_model.fit_residuals(X, y)
    if model.link == "auto":
        residuals = _remove_link_difference(fitted_model.demand_, data, residuals)
    time_rank = (
        np.random.default_rng(0).permutation(len(residuals.demand_residual))
        if data.periods is None
        else data.periods
    )
    block = time_rank * _BLOCK_COUNT // (time_rank.max() + 1)
    information = residuals.weight * residuals.residualized_price_effect**2
    if len(block) < _MIN_ROW_COUNT or (np.bincount(block, information, _BLOCK_COUNT) == 0).any():
        return Separability(np.nan, pd.Series(dtype=float), fitted_model)

    # The information-weighted mean of e / z is the least-squares estimate of the shift.
    steepness_shift = np.divide(
        residuals.demand_residual,
        residuals.residualized_price_effect,
        out=np.zeros_like(residuals.demand_residual),
        where=information > 0,
    )
    task = RegressionTask(
        data.rows.context, steepness_shift, information + 1e-9 * information.mean(), IDENTITY
    )
    learner, predicted_shift = CatBoostLearner(0, model.n_jobs), np.zeros(len(block))
    # Each block is predicted from earlier blocks only, so its residuals cannot leak into the fit.
    for test_block in range(1, _BLOCK_COUNT):
        earlier_rows = np.flatnonzero(block < test_block)
        earlier_rows = earlier_rows[np.argsort(time_rank[earlier_rows], kind="stable")]
        # The latest quarter of the earlier rows is the validation set for early stopping.
        training_rows, validation_rows = np.split(earlier_rows, [3 * len(earlier_rows) // 4])
        effect = learner.fit(task[training_rows], task[validation_rows])
        test_rows = np.flatnonzero(block == test_block)
        predicted_shift[test_rows] = effect(task.context[test_rows])
    predicted_shift = weighted.subtract_group_means(predicted_shift, block, task.weight)

    scores = (
        residuals.weight
        * predicted_shift
        * residuals.residualized_price_effect
        * residuals.demand_residual
    )
    influence = information * predicted_shift**2 + np.finfo(float).tiny
    variance = compute_score_variance(
        scores[:, None], influence / influence.sum(), data.periods, data.items
    )
    t_statistic = scores.sum() / (np.sqrt(variance.matrix[0, 0]) or np.inf)
    p_value = float(stats.t.sf(t_statistic, variance.degrees_of_freedom))
    importances = pd.Series(compute_importances(effect, task.context, 0), dtype=float)
    return Separability(p_value, importances.sort_values(ascending=False), fitted_model)


def _remove_link_difference(
    demand: DemandModel, data: TrainingData, residuals: Residuals
) -> Residuals:
    """Partial out of `residuals` the first-order difference between the two links.

    Where g is high, the log link implies a steeper slope and the identity link a smaller
    elasticity. Demand is separable under both, and the link selection can be marginal. The
    coefficient on the difference is clipped to [0, 1], between the fitted link and the other.
    """
    g, ratio = demand.context_effect(data.rows.context), data.rows.ratio
    effect, weight = demand.price_effect, residuals.weight
    design = np.column_stack([np.ones_like(ratio), ratio])
    residualized_g = g - design @ weighted.solve_least_squares(design, g, weight, ridge=1e-9)
    mean_effect = weighted.compute_mean(g + effect.curve(effect.link.to_coordinate(ratio)), weight)
    difference = residuals.residualized_price_effect * (
        residualized_g / (mean_effect or 1) if effect.link is IDENTITY else -residualized_g
    )
    coefficient = weight @ (difference * residuals.demand_residual) / (weight @ difference**2 or 1)
    return replace(
        residuals,
        demand_residual=residuals.demand_residual - np.clip(coefficient, 0, 1) * difference,
    )
