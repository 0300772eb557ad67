"""Quasi-maximum likelihood estimates of the filter's hyperparameters."""

import numpy as np
from scipy import optimize

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model.price.state_space.filtering import (
    FilterOutput,
    Observations,
    Variances,
    run_filter,
)
from sepfit.model.price.state_space.panel_index import PanelIndex

# The sample size of the search. It bounds the run time, at the cost of noisier estimates.
_MAX_ROW_COUNT = 20_000
# L-BFGS-B stops after this many iterations, or when the deviance falls by less than the tolerance.
_MAX_ITERATION_COUNT, _DEVIANCE_TOLERANCE = 20, 0.05
# Bounds on the log of a hyperparameter over its initial value. A variance can become negligible,
# whereas a decay rate stays between about 0.0007 and 1.2 per period.
_LOG_VARIANCE_BOUNDS, _LOG_DECAY_BOUNDS = (-14.0, 7.0), (-5.0, 2.5)
# The weight, in rows, of the prior that a group's noise variance equals that of the other groups.
_PRIOR_ROW_COUNT = 30


def build_initial_variances(panel: PanelIndex, observations: Observations) -> Variances:
    """Return initial hyperparameters, with zeros for the components that `panel` lacks.

    The values are heuristic. The large dispersion clips few rows, and the item drift gives lasting
    price changes little weight.
    """
    period_count = int(panel.period.max()) + 1
    has_shelves = 0 < panel.shelf.max() < panel.series.max() or (
        panel.shelf.max() > 0 and not panel.is_dynamic
    )
    has_root = panel.is_dynamic and panel.series.max() > 0
    trend_variance = (0.1 / period_count) ** 2
    return Variances(
        dispersion=0.1,
        count_dispersion=observations.resolution,
        item_drift=0.02 * panel.is_dynamic,
        item_decay=0.1 * panel.is_dynamic,
        item_trend=trend_variance * panel.is_dynamic,
        shelf_shock=0.005 * has_shelves,
        shelf_drift=0.005 * (has_shelves and panel.is_dynamic),
        root_shock=0.005 * has_root,
        root_drift=0.005 * has_root,
        root_trend=trend_variance * has_root,
        shared_decay=0.1 * has_root,
    )


def estimate_variances(
    panel: PanelIndex,
    observations: Observations,
    series_levels: FloatArray,
    max_row_count: int = _MAX_ROW_COUNT,
) -> Variances:
    """Minimize the filter's deviance on a sample of the series.

    `series_levels` has the initial level of every series in `panel`. The parameters are log ratios
    to `build_initial_variances`, so an initial value of zero stays zero.
    """
    initial_values = np.array(build_initial_variances(panel, observations), float)
    sample, rows = panel.sample_series(max_row_count)
    sample_observations = observations.select_rows(rows)
    sample_levels = np.empty((sample.series.max() + 1, 1))
    sample_levels[sample.series, 0] = series_levels[panel.series[rows]]
    columns, is_free = np.empty((len(rows), 1)), initial_values > 0

    def build_variances(parameters: FloatArray) -> Variances:
        values = initial_values.copy()
        values[is_free] *= np.exp(parameters)
        return Variances(*values.tolist())

    def compute_deviance(parameters: FloatArray) -> float:
        return run_filter(
            sample, sample_observations, build_variances(parameters), columns, sample_levels
        ).deviance

    initial_parameters, row_count = np.zeros(is_free.sum()), float(sample_observations.weight.sum())
    initial_deviance = compute_deviance(initial_parameters)

    def compute_objective(parameters: FloatArray) -> float:
        """Shift the deviance to near `row_count`, which makes the relative `ftol` absolute."""
        return compute_deviance(parameters) - initial_deviance + row_count

    is_decay = np.array([name.endswith("decay") for name in Variances._fields])[is_free]
    result = optimize.minimize(
        compute_objective,
        initial_parameters,
        method="L-BFGS-B",
        bounds=np.where(is_decay[:, None], _LOG_DECAY_BOUNDS, _LOG_VARIANCE_BOUNDS),
        options={
            "maxiter": _MAX_ITERATION_COUNT,
            "eps": 1e-4,
            "ftol": _DEVIANCE_TOLERANCE / row_count,
        },
    )
    return build_variances(result.x)


def estimate_variance_ratios(
    output: FilterOutput, panel: PanelIndex, groups: IntArray
) -> FloatArray:
    """Return the mean squared standardized innovation of each row's group, shrunk toward 1."""
    innovation, precision = output.within.innovations[:, 0], output.within.precision
    degrees_of_freedom = 1 - precision / np.bincount(panel.block, precision)[panel.block]
    sum_of_squares = np.bincount(groups, precision * innovation**2) + _PRIOR_ROW_COUNT
    return np.asarray(
        sum_of_squares / (np.bincount(groups, degrees_of_freedom) + _PRIOR_ROW_COUNT)
    )[groups]
