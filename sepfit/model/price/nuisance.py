"""Nuisance functions for double machine learning: E[price | x] and E[demand | x]."""

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.differences import ConsecutiveRowPairs
from sepfit.model import weighted
from sepfit.model.context.learners import Learner, RegressionTask
from sepfit.model.links import IDENTITY
from sepfit.model.price.curve import build_spline_basis
from sepfit.model.price.problem import Problem
from sepfit.model.price.solver import Solver
from sepfit.model.price.state_space.controls import (
    DEMAND_PREDICTION,
    LATENT_STATE,
    PRICE_PREDICTION,
    build_spline,
    has_within_variation,
    standardize_column,
)

# The number of residual quantiles over which the expected spline basis is averaged.
_QUANTILE_COUNT = 16
# The t statistic above which price changes count as reacting to the previous residual. It is high
# because an unnecessary control for that feedback absorbs lasting price changes.
_MIN_FEEDBACK_T_STATISTIC = 3


def has_varying_context(problem: Problem) -> bool:
    """Return whether any context column varies within a series."""
    columns = [*problem.context.numbers.T, *problem.context.codes.T]
    return any(has_within_variation(column, problem.panel.series) for column in columns)


def add_price_prediction(problem: Problem, solver: Solver, learner: Learner) -> None:
    """Make the estimating equation Neyman-orthogonal to errors in g (Chernozhukov et al., 2018).

    Unless `_instrument_with_residuals` applies, a spline of the cross-fitted price prediction is
    added to the controls.
    """
    if _instrument_with_residuals(problem, solver, learner):
        return
    combination = solver.equations.regress_price_on_controls()
    control_start = 1 + solver.design.layout.column_count
    coefficients = -combination[control_start:][: solver.controls.shape[1]]
    prediction = _cross_fit(problem, solver, learner, combination, coefficients)
    solver.controls[:, PRICE_PREDICTION] = build_spline(prediction, solver.design.weight)
    solver.take_step()


def add_demand_prediction(problem: Problem, solver: Solver, learner: Learner) -> None:
    """Add a cross-fitted prediction of demand, net of the price effect, to the controls."""
    solver.take_step()
    target_combination = np.eye(len(solver.equations.slope_transform))[0]
    prediction = _cross_fit(
        problem, solver, learner, target_combination, solver.equations.coefficients.controls
    )
    solver.controls[:, DEMAND_PREDICTION] = standardize_column(prediction, solver.design.weight)
    solver.refresh_offset()
    solver.take_step()


def _instrument_with_residuals(problem: Problem, solver: Solver, learner: Learner) -> bool:
    """Instrument the price by its residual from an undersmoothed fit on all rows.

    Learners of the price and of demand miss the same component of the context, which biases the
    slope. Overfitting removes more of that component than of the price's independent variation, and
    the residual remains exogenous because it does not depend on demand (Newey and Robins, 2018). In
    a dynamic panel it would also remove lasting price changes.

    Return whether the method applies; if not, `solver` is unchanged.
    """
    design = solver.design
    if problem.panel.is_dynamic or problem.roles.instruments or design.is_promoted.any():
        return False
    label = weighted.subtract_group_means(design.price, design.series, design.weight)
    prediction = learner.predict_overfitted(
        RegressionTask(problem.context, label, design.weight, IDENTITY)
    )
    if prediction is None:
        return False
    residual = label - prediction
    quantiles = weighted.compute_quantile(
        residual, (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT, design.weight
    )
    basis_sum = sum(
        build_spline_basis(design.knots, design.price - residual + quantile)
        for quantile in quantiles
    )
    solver.set_instruments(
        build_spline_basis(design.knots, design.price) - basis_sum / _QUANTILE_COUNT
    )
    solver.take_step()
    return True


def _cross_fit(
    problem: Problem,
    solver: Solver,
    learner: Learner,
    combination: FloatArray,
    coefficients: FloatArray,
) -> FloatArray:
    """Cross-fit `controls @ coefficients` plus the innovations of the column `combination`.

    That label excludes the latent states, and each fold is one contiguous time span. Otherwise the
    trees would interpolate an item's path from adjacent periods, and so absorb every lasting price
    change.
    """
    linear_prediction = solver.controls[:, DEMAND_PREDICTION:] @ coefficients[DEMAND_PREDICTION:]
    label = linear_prediction + solver.equations.compute_row_residuals(combination)
    task = RegressionTask(
        problem.context, label, solver.equations.output.within.precision, IDENTITY
    )
    inverse_order = problem.panel.inverse_order
    folds = [
        (inverse_order[training], inverse_order[test])
        for training, test in problem.data.contiguous_folds
    ]
    prediction = learner.cross_fit(task, folds)
    return np.where(np.isnan(prediction), linear_prediction, prediction)


def control_for_feedback(solver: Solver) -> None:
    """Add the predicted state to the controls if price changes react to the previous residual.

    Such a price is nearly collinear with the state, so a small error in the variances would bias
    its slope. The filtered state is the derivative of an innovation with respect to the Kalman
    gain, so this control makes the slope orthogonal to that error. For other prices it would only
    absorb lasting changes.
    """
    equations, series, design = solver.equations, solver.panel.series, solver.design
    row_pairs = ConsecutiveRowPairs.from_items(series)
    residuals = equations.target_residuals * np.sqrt(equations.output.within.precision)
    scores = np.bincount(
        solver.panel.period[row_pairs.later],
        row_pairs.compute_difference(design.regular_price) * residuals[row_pairs.earlier],
    )
    if abs(scores.sum()) > _MIN_FEEDBACK_T_STATISTIC * np.linalg.norm(scores):
        state = equations.output.prediction - solver.compute_offset(equations.coefficients)
        state = weighted.subtract_group_means(state, series, design.weight)
        solver.controls[:, LATENT_STATE] = standardize_column(state, design.weight)
