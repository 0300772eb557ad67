"""A likelihood ratio test of the identity link (additive) against the log link (multiplicative)."""

import numpy as np
import pandas as pd
from scipy import special

from sepfit.model import weighted
from sepfit.model.links import IDENTITY, LOG, Link
from sepfit.model.price.solver import Solver

# Prior odds in favor of the log link, with and without item columns. It gives an item one
# elasticity at any volume, so choosing it wrongly costs less.
_PRIOR_ODDS_WITH_ITEMS, _PRIOR_ODDS_WITHOUT_ITEMS = 10, 1.25
# The level of demand is clipped to this factor from its cell's mean, which bounds a row's leverage.
_MAX_LEVEL_RATIO = 4
# Unless a mean slope has this t statistic, the price effect is too weak for a test of its form.
_MIN_T_STATISTIC = 4
# For a centered normal variable, this quantile of the square is a robust estimate of the variance.
_VARIANCE_QUANTILE = 0.683
# The first rows of a series are excluded: their predicted level is mostly noise, whose variance
# depends on the price.
_BURN_IN_ROW_COUNT = 8


def choose_link(solver: Solver, *, has_items: bool) -> tuple[Link, float]:
    """Test whether elasticity is inverse to the level of demand, given a fit under the log link.

    Under the additive model, log(L + f) is about log(L) + f / L for the level L. The residuals are
    therefore regressed on f * (1 / L - 1), whose coefficient is 1 under that model and 0 under the
    multiplicative one.

    Return the link, and the relative variance that the probability of a wrong choice adds to an
    elasticity.
    """
    standard_errors = np.sqrt(solver.moments.covariance.diagonal()[:2])
    if (solver.moments.coefficients[:2] < _MIN_T_STATISTIC * standard_errors).all():
        return LOG, 0.0
    design, equations, weight = solver.design, solver.equations, solver.observations.weight
    precision = equations.output.within.precision
    if solver.panel.is_dynamic:
        age = pd.Series(solver.panel.series).groupby(solver.panel.series).cumcount().to_numpy()
        precision = precision * (age >= _BURN_IN_ROW_COUNT)
    residualized_effect = np.vecdot(
        equations.price_residuals, design.compute_steepness(equations.coefficients)
    )
    residual = equations.target_residuals
    log_level = equations.output.prediction - design.compute_effect(equations.coefficients)
    log_level = weighted.subtract_group_means(log_level, design.cells, weight)
    max_log_level = np.log(_MAX_LEVEL_RATIO)
    relative_change = np.expm1(-np.clip(log_level, -max_log_level, max_log_level))
    regressor = residualized_effect * relative_change

    # Partial out the price regressors: under either link, the curve can make the slope any function
    # of the price.
    price_regressors = np.transpose(
        [
            equations.compute_row_residuals(combination)
            for combination in equations.price_transform.T
        ]
    )
    regressor -= price_regressors @ weighted.solve_least_squares(
        price_regressors, regressor, precision, ridge=1e-9
    )
    information = (precision * regressor) @ regressor
    score = (precision * regressor) @ residual
    row_scores = precision * regressor * (residual - regressor * score / (information or 1))
    cluster_dispersion = np.sum(np.bincount(solver.products, row_scores) ** 2) / (information or 1)
    log_likelihood_ratio = (score - information / 2) / max(
        solver.dispersion.factor, cluster_dispersion
    )
    log_odds = log_likelihood_ratio - np.log(
        _PRIOR_ODDS_WITH_ITEMS if has_items else _PRIOR_ODDS_WITHOUT_ITEMS
    )
    relative_variance = special.expit(-abs(log_odds)) * weighted.compute_quantile(
        relative_change**2, _VARIANCE_QUANTILE, weight
    )
    return IDENTITY if log_odds > 0 else LOG, float(relative_variance)
