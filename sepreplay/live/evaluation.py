"""Off-policy evaluation of a pricing rule from a decision log."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from sepfit import InputError
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_open_fraction, check_positive, check_row_values
from sepreplay.live.log import DecisionLog

_PRICE_TOLERANCE = 1e-9  # Prices within this relative difference are equal.
_MIN_EFFECTIVE_SAMPLE_SIZE = 50  # Below this, the rule is rejected as not covered by the log.
# Below this propensity, a candidate's kernel weight shrinks in proportion, which limits its
# importance weight.
_PROPENSITY_THRESHOLD = 0.01
# The cross-fitted demand model. It only reduces variance, so a small ensemble suffices.
_FOLD_COUNT, _TREE_COUNT, _MAX_LEAF_COUNT = 3, 40, 8


class _TargetDistribution(NamedTuple):
    """The rule's distribution over logged candidates, as (row, price, probability) triples."""

    row: IntArray
    price: FloatArray
    probability: FloatArray


def evaluate_rule(
    log: DecisionLog,
    rule: ArrayLike | Callable[[FloatArray], ArrayLike],
    *,
    kernel_width: float | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Estimate the total revenue and profit of a pricing rule on the logged rows.

    Each row has the importance weight w: the probability of its logged price under the rule,
    divided by its propensity. With the reward r and the row's scale m (`log.money`)::

        self-normalized = sum(w * r) * sum(m) / sum(w * m)
        doubly robust = sum(predicted reward of the rule + w * (r - predicted r))

    The predictions come from cross-fitted gradient boosting. They only reduce the variance: neither
    estimator assumes a correct demand model.

    Parameters
    ----------
    log : DecisionLog
        The logged decisions, with their candidates, propensities and demand.
    rule : float, array-like of shape (rows,), or callable
        One price, a price for each row, or a function of `log.contexts` that returns either.
    kernel_width : float, optional
        The half-width of an Epanechnikov kernel that distributes each of the rule's prices over the
        nearby candidates. The estimates are then for that smoothed rule. By default, the rule's
        prices must be candidates, as on a price ladder.
    level : float, default 0.95
        The confidence level of the intervals.

    Returns
    -------
    DataFrame
        The rows `logged` (the observed totals), `self_normalised` and `doubly_robust`. The columns
        are `revenue` and, if the log has costs, `profit`, each with `_lower` and `_upper`; and
        `effective_rows`, the size of an on-policy sample of equal precision.

    Raises
    ------
    InputError
        If `rule`, `kernel_width` or `level` is invalid, or the log does not cover the rule: a row
        has no candidate for the rule's price, the effective sample size is below 50, or all
        weights are zero.
    """
    prices = check_row_values(rule(log.contexts) if callable(rule) else rule, len(log), "rule")
    weight, effective_size, target = _compute_importance_weights(log, prices, kernel_width)
    t_quantile = stats.t.ppf((1 + check_open_fraction(level, "level")) / 2, effective_size / 2)
    logged_prediction, target_prediction = _cross_fit_demand(log, target)

    columns: dict[str, FloatArray] = {}
    costs = {"revenue": np.zeros(len(log))} | ({"profit": log.cost} if log.cost.any() else {})
    for name, cost in costs.items():
        margin = log.money * (log.price - cost)
        reward, residual = margin * log.demand, margin * (log.demand - logged_prediction)
        normalized_weight = weight / (weight @ log.money) * log.money.sum()
        self_normalized = normalized_weight @ reward
        target_margin = (
            target.probability * log.money[target.row] * (target.price - cost[target.row])
        )
        doubly_robust = target_margin @ target_prediction + weight @ residual
        influence = [
            0 * reward,
            normalized_weight * (reward - self_normalized * log.money / log.money.sum()),
            weight * residual,
        ]
        estimate = np.array([reward.sum(), self_normalized, doubly_robust])
        half_width = t_quantile * np.linalg.norm(influence, axis=1)
        columns |= {
            name: estimate,
            f"{name}_lower": estimate - half_width,
            f"{name}_upper": estimate + half_width,
        }
    return pd.DataFrame(
        columns | {"effective_rows": np.array([len(log), effective_size, effective_size])},
        index=pd.Index(["logged", "self_normalised", "doubly_robust"], name="estimate"),
    )


def _compute_importance_weights(
    log: DecisionLog, prices: FloatArray, kernel_width: float | None
) -> tuple[FloatArray, float, _TargetDistribution]:
    """Return the importance weights, the effective sample size and the rule's distribution."""
    sort_indices = np.argsort(log.candidates, axis=1)
    sorted_candidates = np.take_along_axis(log.candidates, sort_indices, 1)
    # Merge the equal candidates of each row, and sum their propensities.
    starts = np.flatnonzero(
        np.diff(sorted_candidates, prepend=-np.inf) > _PRICE_TOLERANCE * sorted_candidates
    )
    row, candidate = starts // sorted_candidates.shape[1], sorted_candidates.ravel()[starts]
    propensity = np.add.reduceat(
        np.take_along_axis(log.probabilities, sort_indices, 1).ravel(), starts
    )

    bandwidth = (
        _PRICE_TOLERANCE * prices[row]
        if kernel_width is None
        else check_positive(kernel_width, "kernel_width")
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        kernel_weight = np.fmax(1 - ((candidate - prices[row]) / bandwidth) ** 2, 0)
    kernel_weight *= np.minimum(propensity, _PROPENSITY_THRESHOLD)
    row_totals = np.bincount(row, kernel_weight, len(log))
    if uncovered_count := np.count_nonzero(row_totals == 0):
        first_row = int(np.argmax(row_totals == 0))
        remedy = (
            "Use prices of the ladder, or set kernel_width (--kernel-width)"
            if kernel_width is None
            else f"Increase kernel_width (--kernel-width) from {kernel_width:g}"
        )
        raise InputError(
            f"The log does not cover the rule: in {uncovered_count:,} of {len(log):,} rows the "
            f"policy could not have posted its price (first: {prices[first_row]:g} in the log's "
            f"price units, in row {first_row}). {remedy}, or keep `rule` (--change) closer to the "
            "logged prices."
        )
    importance_ratio = kernel_weight / row_totals[row] / np.where(propensity > 0, propensity, 1)
    # Take the second moment over all candidates: the drawn ones would miss a large, rare weight.
    effective_size = len(log) ** 2 / float(importance_ratio**2 @ propensity)
    is_drawn = np.isclose(candidate, log.price[row], rtol=2 * _PRICE_TOLERANCE, atol=0)
    weight = np.bincount(row, importance_ratio * is_drawn, len(log)).astype(float)
    if effective_size < _MIN_EFFECTIVE_SAMPLE_SIZE or not weight.any():
        raise InputError(
            f"The effective sample size of `rule` is {effective_size:.0f} (from {len(log):,} "
            f"logged rows, {np.count_nonzero(weight):,} of them at its prices); at least "
            f"{_MIN_EFFECTIVE_SAMPLE_SIZE} is required. Log more rows, or pass a `rule` closer to "
            "the logged prices."
        )
    is_used = kernel_weight > 0
    return (
        weight,
        effective_size,
        _TargetDistribution(
            row[is_used], candidate[is_used], (importance_ratio * propensity)[is_used]
        ),
    )


def _cross_fit_demand(
    log: DecisionLog, target: _TargetDistribution
) -> tuple[FloatArray, FloatArray]:
    """Return out-of-fold predictions of demand at the logged prices and at those of `target`."""
    rows = np.concatenate([np.arange(len(log)), target.row])
    features = np.column_stack([np.concatenate([log.price, target.price]), log.contexts[rows]])
    predictions, fold, logged_rows = np.empty(len(rows)), rows % _FOLD_COUNT, slice(len(log))
    for k in range(_FOLD_COUNT):
        regressor = HistGradientBoostingRegressor(
            max_iter=_TREE_COUNT, max_leaf_nodes=_MAX_LEAF_COUNT, random_state=0
        )
        regressor.fit(
            features[logged_rows][fold[logged_rows] != k], log.demand[fold[logged_rows] != k]
        )
        predictions[fold == k] = regressor.predict(features[fold == k])
    return predictions[logged_rows], predictions[len(log) :]
