"""The estimation of the price effect, step by step; docs/model.md has the model and its sources."""

from collections.abc import Sequence
from dataclasses import dataclass

from sepfit.core.arrays import BoolArray
from sepfit.model.context.learners import Learner
from sepfit.model.links import IDENTITY, LOG, Link
from sepfit.model.price.effect import PriceEffect
from sepfit.model.price.link_choice import choose_link
from sepfit.model.price.nuisance import (
    add_demand_prediction,
    add_price_prediction,
    control_for_feedback,
    has_varying_context,
)
from sepfit.model.price.problem import Problem
from sepfit.model.price.solver import Solver
from sepfit.model.price.summary import Residuals, collect_residuals, summarize_effect

# A run of Gauss-Newton steps ends after this many, or once a step changes the effect by less than
# the tolerance. A loose tolerance suffices, because further steps follow every run.
_MAX_STEP_COUNT, _STEP_TOLERANCE = 8, 0.05


@dataclass(frozen=True)
class PriceFit:
    """The result of a fit; `is_outlier` marks the training rows with an extreme price or units."""

    effect: PriceEffect
    residuals: Residuals
    is_outlier: BoolArray


def fit_price_effect(problem: Problem, links: Sequence[Link], learner: Learner) -> PriceFit:
    """Fit f under the log link if `links` has it, and refit if the test selects the identity."""
    link: Link = LOG if LOG in links else IDENTITY
    link_variance = 0.0
    solver = problem.build_solver(link, problem.weight)
    _iterate_steps(solver)
    is_outlier = solver.remove_outliers() | problem.is_price_outlier
    _fit_variances(solver)
    _fit_context(problem, solver, learner)

    if len(links) > 1:
        link, link_variance = choose_link(solver, has_items=bool(problem.roles.item))
        if link is IDENTITY:
            solver = problem.build_solver(link, solver.observations.weight)
            _iterate_steps(solver)
            _fit_variances(solver)
            _fit_context(problem, solver, learner)

    solver.update_variances()
    solver.choose_attributes()
    solver.take_step(update_scales=True)
    _iterate_steps(solver)
    solver.take_step(update_scales=True, average_scales=True)
    return PriceFit(
        summarize_effect(problem, solver, link, link_variance),
        collect_residuals(problem, solver),
        is_outlier[problem.panel.inverse_order],
    )


def _fit_context(problem: Problem, solver: Solver, learner: Learner) -> None:
    """Add the learned controls, and only then estimate the curvature."""
    if has_context := has_varying_context(problem):
        add_price_prediction(problem, solver, learner)
    solver.take_step(update_scales=True)
    if has_context:
        add_demand_prediction(problem, solver, learner)
    solver.take_step(update_scales=has_context)
    solver.take_step()


def _iterate_steps(solver: Solver) -> None:
    for _ in range(_MAX_STEP_COUNT):
        if solver.take_step() < _STEP_TOLERANCE:
            return


def _fit_variances(solver: Solver) -> None:
    """Estimate the filter's variances and, in a dynamic panel, control for price feedback."""
    solver.update_variances()
    if solver.panel.is_dynamic:
        solver.update_variance_factors()
        solver.take_step()
        control_for_feedback(solver)
    solver.take_step()
