"""Conversion of a converged `Solver` to the fitted `PriceEffect` and its residuals."""

from dataclasses import dataclass, replace

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.labels import get_active_mask
from sepfit.model import weighted
from sepfit.model.links import IDENTITY, Link
from sepfit.model.price.curve import PriceCurve, build_spline_basis, project_nonpositive
from sepfit.model.price.effect import PriceEffect
from sepfit.model.price.identification import CAPPED_SALES, Identification, list_failure_reasons
from sepfit.model.price.pooling import Level, Pooling
from sepfit.model.price.problem import Problem
from sepfit.model.price.shrinkage.hierarchy import find_parents
from sepfit.model.price.shrinkage.priors import PROMOTION_GAP_VARIANCE
from sepfit.model.price.solver import Solver
from sepfit.model.price.state_space.controls import LATENT_STATE, LIFT
from sepfit.model.price.state_space.filtering import Observations, Stratum, Variances, run_filter
from sepfit.model.price.state_space.panel_index import PanelIndex

# The common curve has the mean steepness, but at least this many standard errors of it, because
# every group's steepness is divided by that value.
_MIN_STEEPNESS_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class InnovationFilter:
    """The filter of a converged `Solver`, without its regressors."""

    panel: PanelIndex
    observations: Observations
    variances: Variances
    target_levels: FloatArray

    def compute_innovations(self, columns: FloatArray) -> Stratum:
        """Return the innovations of demand and of `columns`, with the shocks that rows share.

        Rows are in the order of the training data.
        """
        panel, matrix = (
            self.panel,
            np.column_stack([np.zeros(len(columns)), columns[self.panel.order]]),
        )
        levels = weighted.compute_group_means(matrix, panel.series, self.observations.weight)
        levels[:, 0] = self.target_levels
        output = run_filter(panel, self.observations, self.variances, matrix, levels)
        return Stratum(
            output.sum_strata(panel)[panel.inverse_order],
            output.within.precision[panel.inverse_order],
        )


@dataclass(frozen=True)
class Residuals:
    """The training rows' innovations given their item's history, on the scale of the effect.

    Attributes
    ----------
    demand_residual : (rows,)
        The innovation in demand, net of the shocks that items share.
    weight : (rows,)
        The precision of the innovations.
    gross_demand_residual : (rows,)
        The innovation in demand including those shocks, and so the effect of other items' prices.
    price_effect : (rows,)
        The innovation in the fitted price effect.
    residualized_price_effect : (rows,)
        `price_effect` with the controls partialled out.
    effects : (rows, 3)
        The fitted price effect, the same with the controls partialled out, and the lift of
        promotion flags and cuts apart from their depth. These are levels, not innovations.
    filter
        The filter at the fitted effects, for regressors that are built from `effects`.
    """

    demand_residual: FloatArray
    weight: FloatArray
    gross_demand_residual: FloatArray
    price_effect: FloatArray
    residualized_price_effect: FloatArray
    effects: FloatArray
    filter: InnovationFilter


def collect_residuals(problem: Problem, solver: Solver) -> Residuals:
    """Return the solver's residuals in the order of the training rows."""
    design, coefficients, panel = solver.design, solver.coefficients, solver.panel
    price_effect = design.compute_effect(coefficients)
    residualized_effect = np.vecdot(
        solver.residualized_columns, design.compute_steepness(coefficients)
    )
    state_effect = solver.controls[:, LATENT_STATE] * coefficients.controls[LATENT_STATE]
    output = solver.filter_columns(
        price_effect, residualized_effect, state_effect, has_shared_nodes=False
    )
    target, *innovations, state_innovation = output.sum_strata(panel)[panel.inverse_order].T
    effects = np.column_stack(
        [price_effect, residualized_effect, _compute_promotion_lift(problem, solver)]
    )
    # The state is a control for f only. Its effect is part of what other items' prices explain.
    observations = solver.observations._replace(offset=solver.observations.offset - state_effect)
    return Residuals(
        solver.equations.target_residuals[panel.inverse_order],
        output.within.precision[panel.inverse_order],
        target + state_innovation,
        innovations[0],
        innovations[1],
        effects[panel.inverse_order],
        InnovationFilter(panel, observations, solver.variances, solver.compute_target_levels()),
    )


def _compute_promotion_lift(problem: Problem, solver: Solver) -> FloatArray:
    """Return the projection of the controls' total effect on the promotion indicators."""
    order, weight = solver.panel.order, solver.design.weight
    flags = [get_active_mask(problem.frame[name])[order] for name in problem.roles.promotion]
    indicators = np.column_stack([solver.controls[:, LIFT], *flags])
    design = weighted.subtract_group_means(indicators, solver.panel.series, weight)
    effect = solver.controls @ solver.coefficients.controls
    return indicators @ weighted.solve_least_squares(design, effect, weight, ridge=1e-6)


def summarize_effect(
    problem: Problem, solver: Solver, link: Link, link_variance: float
) -> PriceEffect:
    """Convert the posterior to a `PriceEffect`; `link_variance` comes from `choose_link`."""
    moments = solver.moments
    min_steepness = _MIN_STEEPNESS_STANDARD_ERRORS * np.sqrt(moments.covariance[0, 0])
    curve_steepness = float(max(moments.coefficients[0], min_steepness))
    lift = solver.coefficients.controls[LIFT] * problem.get_effect_unit(link)
    return PriceEffect(
        link=link,
        curve=_build_curve(problem, solver, link, curve_steepness, link_variance),
        pooling=_build_pooling(problem, solver, curve_steepness),
        promotion_rule=replace(problem.promotion_rule, lift=float(lift)),
        identification=_build_identification(problem, solver),
        scales_with_size=link is IDENTITY,
    )


def _build_curve(
    problem: Problem, solver: Solver, link: Link, curve_steepness: float, relative_variance: float
) -> PriceCurve:
    """Return the common curve in the data's units, projected onto nonpositive slopes."""
    design, moments, output = solver.design, solver.moments, solver.equations.output
    curvature, basis = design.layout.curvature, design.curvature_basis
    relative_slopes = 1 + basis @ moments.coefficients[curvature]
    covariance = basis @ moments.covariance[curvature, curvature] @ basis.T
    covariance += (
        np.outer(relative_slopes, relative_slopes) * moments.covariance[0, 0] / curve_steepness**2
    )
    effect_unit = problem.get_effect_unit(link)
    slope_unit = curve_steepness * effect_unit / problem.get_price_unit(link)
    unconstrained_slopes = -slope_unit * relative_slopes
    slopes = project_nonpositive(unconstrained_slopes, np.linalg.pinv(covariance, hermitian=True))

    data, knots = problem.data, link.to_coordinate(problem.knots)
    coordinate = link.to_coordinate(np.clip(data.rows.ratio, *problem.knots[[0, -1]]))
    if link is IDENTITY:
        variance_ratios = output.prediction_variance / np.maximum(output.prediction**2, 1e-9)
        relative_variance += float(np.median(variance_ratios))
    return PriceCurve(
        knots=knots,
        first_knot_value=float(
            -build_spline_basis(knots, link.to_coordinate(np.array(data.rows.origin_ratio)))
            @ slopes
        ),
        slopes=slopes,
        unconstrained_slopes=unconstrained_slopes,
        covariance=slope_unit**2 * covariance,
        center=np.average(build_spline_basis(knots, coordinate), axis=0, weights=data.weight),
        slope_scale_gradient=-design.piece_weights / slope_unit,
        level_variance=float(effect_unit**2 / output.between_periods.precision.sum()),
        degrees_of_freedom=solver.dispersion.degrees_of_freedom,
        relative_variance=relative_variance,
    )


def _build_pooling(problem: Problem, solver: Solver, curve_steepness: float) -> Pooling:
    """Return each level's posterior shifts and errors, as multiples of the common curve."""
    moments = solver.moments
    promotion_slope = solver.design.compute_promotion_slope(moments.coefficients)
    normalizers = np.array([curve_steepness, curve_steepness * promotion_slope])
    mean, root_variance = moments.coefficients[:2], moments.covariance.diagonal()[:2]
    levels, slope, variance = [], mean[None], root_variance[None]
    for index, (partition, parent) in enumerate(
        zip(solver.levels, find_parents(solver.levels), strict=True)
    ):
        independent_variance = np.minimum(
            moments.independent_variances[index], moments.variances[index]
        )
        parent_error_loading = np.sqrt(
            (moments.variances[index] - independent_variance) / variance[parent]
        )
        levels.append(
            Level(
                partition.grouping,
                shift=np.vstack([moments.slopes[index] - slope[parent], np.zeros(2)]) / normalizers,
                variance=np.vstack([independent_variance, moments.deviation_variances[index]])
                / normalizers**2,
                parent_error_loading=np.vstack([parent_error_loading, np.ones(2)]),
            )
        )
        slope, variance = moments.slopes[index], moments.variances[index]
    for effect in solver.crossed_effects:
        grouping = effect.partition.grouping
        crossed_variance = effect.variance[:, None] / normalizers**2
        if grouping.kind == "segment":
            # The clusters' errors cancel in the mean of all items, so add them to the item level's
            # independent variance.
            item_level = levels[-1]
            inherited_variance = (
                item_level.parent_error_loading**2 * crossed_variance[[*effect.partition.codes, -1]]
            )
            levels[-1] = replace(item_level, variance=item_level.variance + inherited_variance)
            crossed_variance = np.zeros_like(crossed_variance)
        shift = effect.shift[:, None] / normalizers
        levels.insert(-1, Level(grouping, shift, crossed_variance, np.ones_like(shift)))

    flags, row_kinds = problem.promotion_kinds
    if flags is not None:
        kinds, ranks = solver.design.layout.kinds, np.zeros(flags.group_count + 1, np.int64)
        ranks[flags.codes] = row_kinds
        shift = np.r_[0, moments.coefficients[kinds]][ranks, None] * [0, 1] / normalizers
        kind_variance = (
            np.r_[0, moments.covariance.diagonal()[kinds]][ranks, None] * [0, 1] / normalizers**2
        )
        levels.append(Level(flags.grouping, shift, kind_variance, np.ones_like(shift)))

    # The derivative of a cell's posterior mean with respect to its unpooled estimate.
    information = solver.statistics.independent_share * solver.statistics.cells[:, 0, 2]
    leverage = np.clip(information * variance[:, 0], 0, 1)
    if not problem.roles.item:
        leverage = leverage.mean(keepdims=True)
    error_ratio = np.sqrt(root_variance / root_variance[0]) * curve_steepness / normalizers
    return Pooling(mean / normalizers, error_ratio, levels, np.append(leverage, 0))


def _build_identification(problem: Problem, solver: Solver) -> Identification:
    equations, is_capped = solver.equations, problem.is_item_capped
    row_count, f_statistic = problem.data.weight.sum(), None
    if problem.roles.instruments:
        f_statistic = equations.instrument_variance_ratio
        f_statistic *= max(
            row_count - solver.panel.series.max() - equations.control_degrees_of_freedom - 2, 1
        )
        f_statistic /= max(solver.dispersion.factor, 1)
    has_residual_instruments = solver.instruments.size and not problem.roles.instruments
    unexplained_share = min(
        equations.instrumented_share if has_residual_instruments else equations.unexplained_share,
        1.0,
    )
    reasons = [
        *list_failure_reasons(row_count, unexplained_share, f_statistic),
        *[CAPPED_SALES] * bool(is_capped.all()),
    ]
    information = solver.statistics.independent_share * solver.statistics.shared[:2, :2]
    regular_variance = np.linalg.inv(information + 1e-6 * np.eye(2))[0, 0]
    # The data gives the regular slope a larger variance than both the promotion slope and the prior
    # gap between the two.
    has_only_promotions = bool(
        problem.prior is None
        and information[1, 1] * regular_variance > 1
        and regular_variance > PROMOTION_GAP_VARIANCE
    )
    return Identification(
        reasons,
        np.flatnonzero(is_capped).tolist(),
        has_only_promotions,
        unexplained_share,
        f_statistic,
    )
