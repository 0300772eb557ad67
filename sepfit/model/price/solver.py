"""Gauss-Newton iterations for the price effect under one link."""

import numpy as np

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.price.shrinkage.crossed import (
    CrossedEffect,
    estimate_crossed_effects,
    subtract_shift,
)
from sepfit.model.price.shrinkage.hierarchy import Hierarchy, Partition, find_parents
from sepfit.model.price.shrinkage.posterior import PosteriorMoments, average_moments, search_scales
from sepfit.model.price.shrinkage.priors import SlopeModel
from sepfit.model.price.shrinkage.user_prior import UserPrior
from sepfit.model.price.state_space.design import SLOPE_COUNT, Coefficients, PriceDesign
from sepfit.model.price.state_space.filtering import FilterOutput, Observations, run_filter
from sepfit.model.price.state_space.normal_equations import SLOPE_COLUMNS, NormalEquations
from sepfit.model.price.state_space.panel_index import PanelIndex
from sepfit.model.price.state_space.robust_variance import estimate_dispersion
from sepfit.model.price.state_space.variances import (
    build_initial_variances,
    estimate_variance_ratios,
    estimate_variances,
)

# Under the log link, a step may change log expected units by at most this much, since Newton's
# method overshoots an exponential. The change is measured at these quantiles, to ignore rare rows.
_MAX_STEP_SIZE, _STEP_QUANTILES = 1.5, (0.001, 0.999)
# An outlier's innovation exceeds this multiple of its clipping bound, and its units exceed this
# multiple of the prediction.
_OUTLIER_BOUND_RATIO, _OUTLIER_UNITS_RATIO = 1.5, 8.0
# More outliers than this indicate a heavy tail, which forecasts must include. The threshold
# `_OUTLIER_UNITS_RATIO` is then squared.
_MAX_OUTLIER_COUNT = 10

# The weight of an excluded row. It is not zero, because the filter divides by it.
NEGLIGIBLE_WEIGHT = 1e-9


class Solver:
    """The mutable state of the iterations. All row arrays are in the order of `panel`.

    Attributes
    ----------
    coefficients, variances, crossed_effects
        The current estimates.
    equations, dispersion, statistics, moments, residualized_columns
        The intermediate results of the latest `take_step`.
    """

    def __init__(
        self,
        panel: PanelIndex,
        observations: Observations,
        design: PriceDesign,
        controls: FloatArray,
        instruments: FloatArray,
        hierarchy: Hierarchy,
        products: IntArray,
        prior: UserPrior | None,
    ) -> None:
        self.panel, self.observations, self.design = panel, observations, design
        self.controls, self.instruments = controls, instruments
        self.hierarchy, self.products, self.prior = hierarchy, products, prior
        self.levels = hierarchy.build_levels()
        self.variances = build_initial_variances(panel, observations)
        self.coefficients = Coefficients(
            np.zeros(design.layout.column_count),
            np.zeros((len(hierarchy.cell_table), SLOPE_COUNT)),
            np.zeros(controls.shape[1]),
        )
        self.crossed_effects: list[CrossedEffect] = []
        self._scales: FloatArray | None = None
        self._precision = observations.weight
        self._slope_transform: FloatArray | None = None

    def take_step(self, *, update_scales: bool = False, average_scales: bool = False) -> float:
        """Update the coefficients, and return the largest undamped change in a row's effect.

        The change is centered by series and trimmed to `_STEP_QUANTILES`. `update_scales` also
        updates the prior scales and the crossed effects. If `average_scales` is set too, the
        posterior is averaged over those scales, and the crossed effects are held fixed.
        """
        self.equations = equations = self._build_equations()
        self.dispersion = estimate_dispersion(equations, self.products, self.observations.weight)
        cell_dispersion = self.dispersion.series_factor if self.levels else self.dispersion.factor
        statistics = equations.build_statistics(cell_dispersion, self.dispersion.factor)
        cell_shift = np.zeros(len(self.hierarchy.cell_table))
        cell_shift += sum(effect.cell_shift for effect in self.crossed_effects)
        self.statistics = subtract_shift(statistics, cell_shift)
        self.moments = moments = self._compute_posterior(update_scales, average_scales)

        deviations = cell_shift[:, None] + np.zeros(SLOPE_COUNT)
        if self.levels:
            deviations += moments.slopes[-1] - moments.coefficients[:SLOPE_COUNT]
        price_coefficients = moments.coefficients[: self.design.layout.column_count]
        target = Coefficients(
            price_coefficients,
            deviations,
            equations.solve_controls(moments.coefficients, deviations),
        )
        if update_scales and not average_scales and self.levels:
            self.crossed_effects = estimate_crossed_effects(
                self.hierarchy.crossed_partitions, self.statistics, moments, cell_shift
            )
        change = self.compute_offset(target) - self.observations.offset
        change = weighted.subtract_group_means(change, self.panel.series, self.observations.weight)
        step_size = float(
            np.abs(weighted.compute_quantile(change, _STEP_QUANTILES, self.design.weight)).max()
        )
        damping = (
            _MAX_STEP_SIZE / max(step_size, _MAX_STEP_SIZE) if self.observations.is_log else 1.0
        )
        self.coefficients = self.coefficients.interpolate_toward(target, damping)
        self.refresh_offset()
        return step_size

    def set_instruments(self, instruments: FloatArray) -> None:
        """Replace the instruments, and discard the transform computed for the previous columns."""
        self.instruments, self._slope_transform = instruments, None

    def refresh_offset(self) -> None:
        """Recompute `observations.offset` from the current coefficients and controls."""
        self.observations = self.observations._replace(
            offset=self.compute_offset(self.coefficients)
        )

    def update_variances(self) -> None:
        """Re-estimate the filter's hyperparameters at the current offset."""
        self.variances = estimate_variances(
            self.panel, self.observations, self.compute_target_levels()
        )

    def update_variance_factors(self) -> None:
        """Estimate heteroskedasticity: a variance factor by promotion status, then by series."""
        for groups in (self.design.is_promoted.astype(np.int64), self.panel.series):
            ratios = estimate_variance_ratios(self.filter_columns(), self.panel, groups)
            factor = self.observations.variance_factor * ratios
            self.observations = self.observations._replace(variance_factor=factor)

    def remove_outliers(self) -> BoolArray:
        """Downweight rows whose units far exceed the prediction, and return their mask."""
        output, observations = self.filter_columns(), self.observations
        relative_mean = (
            np.exp(output.prediction) if observations.is_log else abs(output.prediction) + 1
        )
        units_ratio = (
            (output.bound_ratio > _OUTLIER_BOUND_RATIO)
            * observations.units
            / (observations.scale * relative_mean)
        )
        is_outlier = units_ratio > _OUTLIER_UNITS_RATIO
        if is_outlier.sum() > _MAX_OUTLIER_COUNT:
            is_outlier = units_ratio > _OUTLIER_UNITS_RATIO**2
        weight = np.where(is_outlier, NEGLIGIBLE_WEIGHT, observations.weight)
        self.observations = observations._replace(weight=weight)
        return np.asarray(is_outlier)

    def choose_attributes(self, min_log_evidence_gain: float = 1) -> None:
        """Add a level for each product attribute that raises the marginal likelihood.

        Its logarithm must rise by more than `min_log_evidence_gain`, so a tie adds no level.
        """

        def compute_log_evidence(attributes: list[str]) -> float:
            model = self._build_model(self.hierarchy.build_levels(attributes))
            initial_scales = model.get_initial_scales()
            scales, _ = search_scales(model.build_posterior, model.scale_priors, initial_scales)
            return model.build_posterior(scales).log_evidence

        # Reset, so that clusters do not retain variation that the user's columns can explain.
        self.crossed_effects = []
        if candidates := self.hierarchy.candidate_attributes:
            threshold = compute_log_evidence([]) + min_log_evidence_gain
            selected = [name for name in candidates if compute_log_evidence([name]) > threshold]
            self.levels, self._scales = self.hierarchy.build_levels(selected), None

    def filter_columns(self, *columns: FloatArray, has_shared_nodes: bool = True) -> FilterOutput:
        """Run the filter on the target and `columns`.

        Unless `has_shared_nodes`, the shelf and root variances are assigned to each series, so
        shared shocks remain in the innovations.
        """
        variances = self.variances
        if not has_shared_nodes:
            drift = variances.item_drift + variances.shelf_drift + variances.root_drift
            variances = variances._replace(
                dispersion=variances.dispersion + variances.shelf_shock + variances.root_shock,
                item_drift=drift,
                item_trend=variances.item_trend + variances.root_trend,
                **dict.fromkeys(["shelf_shock", "shelf_drift", "root_shock"], 0.0),
                **dict.fromkeys(["root_drift", "root_trend"], 0.0),
            )
        matrix = np.column_stack([np.zeros(len(self.panel.order)), *columns])
        levels = self._compute_initial_levels(matrix)
        return run_filter(self.panel, self.observations, variances, matrix, levels)

    def _build_equations(self) -> NormalEquations:
        """Filter all regressors, in the column order that `NormalEquations` documents."""
        price_stop = 1 + self.design.layout.column_count
        control_stop = price_stop + self.controls.shape[1]
        instrument_stop = control_stop + self.instruments.shape[1]
        columns = np.zeros((len(self.controls), instrument_stop + SLOPE_COUNT))
        self.design.fill_columns(self.coefficients, columns[:, 1:price_stop])
        columns[:, price_stop:control_stop] = self.controls
        columns[:, control_stop:instrument_stop] = self.instruments
        if self._slope_transform is not None:
            self.residualized_columns = columns[:, :instrument_stop] @ self._slope_transform
        is_instrumented = self.instruments.size and self._slope_transform is not None
        columns[:, instrument_stop:] = (
            self.residualized_columns if is_instrumented else columns[:, SLOPE_COLUMNS]
        )
        levels = self._compute_initial_levels(columns)
        output = run_filter(
            self.panel, self.observations, self.variances, columns, levels, SLOPE_COUNT
        )
        equations = NormalEquations(self.panel, output, self.design.cells, self.coefficients)
        self._slope_transform = equations.slope_transform
        if not self.panel.is_dynamic:
            self._precision = output.within.precision
        return equations

    def _compute_posterior(self, update_scales: bool, average_scales: bool) -> PosteriorMoments:
        model = self._build_model(self.levels)
        scales = model.get_initial_scales() if self._scales is None else self._scales
        if update_scales:
            scales, conditionals = search_scales(model.build_posterior, model.scale_priors, scales)
            self._scales = scales
            if average_scales:
                return average_moments(model.build_posterior, model.scale_priors, conditionals)
        return model.build_posterior(scales).compute_moments()

    def _build_model(self, levels: list[Partition]) -> SlopeModel:
        evidence = (
            self.prior.build_evidence(self.hierarchy.cell_table, levels) if self.prior else None
        )
        return SlopeModel(self.statistics, self.design.layout, find_parents(levels), evidence)

    def compute_offset(self, coefficients: Coefficients) -> FloatArray:
        """Return each row's price effect plus the effect of its controls."""
        return self.design.compute_effect(coefficients) + self.controls @ coefficients.controls

    def _compute_initial_levels(self, columns: FloatArray) -> FloatArray:
        """Return each series' column means, which stay the levels of a static panel."""
        levels = weighted.compute_group_means(columns, self.panel.series, self._precision)
        levels[:, 0] = self.compute_target_levels()
        return levels

    def compute_target_levels(self) -> FloatArray:
        """Return each series' constant level on the scale of the effect, given the offset."""
        units, scale, offset, weight, *_ = self.observations
        series = self.panel.series
        if self.observations.is_log:
            return self.observations.compute_levels(series)
        weight = weight if self.panel.is_dynamic else self._precision
        totals = np.bincount(series, weight * (units / scale - offset))
        return totals / np.bincount(series, weight)
