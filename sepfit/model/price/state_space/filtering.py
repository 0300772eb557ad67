"""A dynamic generalized linear model of each item's level, and of the shocks that items share.

The latent part of a row's effect is the sum of three nodes: its series, its shelf, and the root,
which all shelves share. A node is `level + trend * t + drift[t]`, with an AR(1) drift. A shelf and
the root also have an independent shock in each period. The filter is that of West, Harrison and
Migon (1985), with the nodes' posteriors approximated as independent after each period.

Regressors are filtered with the same gains as the target (de Jong, 1991), so least squares on the
innovations is generalized least squares. A prediction depends only on earlier periods, so a price
that reacts to past sales does not bias the innovation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.jit import compile_kernel, compile_row_kernel
from sepfit.model.price.state_space.panel_index import PanelIndex

LEVEL, TREND, DRIFT = range(3)
# An innovation is clipped at this many standard deviations plus this many sales, so that a few
# additional sales are not an outlier however small the mean is.
_CLIP_STANDARD_DEVIATIONS, _CLIP_SALES = 5.0, 3.0
# Under the log link the innovation is log(units + shift), scaled and centered. The shift is the
# mean plus this many sales: linear for small counts, where a log is biased, and robust for large.
_SHIFT_SALES = 3.0
# Under the identity link a predicted mean can reach zero, but its variance must not, so the
# variance function uses at least this mean.
_MIN_RELATIVE_MEAN = 0.1
# A floor on a series' total units, in sales, that keeps its log level finite if it has no sales.
_MIN_TOTAL_SALES = 0.1


class Variances(NamedTuple):
    """Hyperparameters of the filter, on the scale of the effect.

    Under the log link, an observation with mean m has variance `dispersion + count_dispersion / m`.
    The `*_drift` fields are stationary variances, and a drift is multiplied by `exp(-decay)` in
    each period. The `*_trend` fields are prior variances, and `*_shock` variances per period.
    """

    dispersion: float
    count_dispersion: float
    item_drift: float
    item_decay: float
    item_trend: float
    shelf_shock: float
    shelf_drift: float
    root_shock: float
    root_drift: float
    root_trend: float
    shared_decay: float


class Observations(NamedTuple):
    """The rows of a `PanelIndex`, with expected units `scale * link(offset + latent effect)`.

    `weight` is a frequency weight, `variance_factor` multiplies a row's variance, and `resolution`
    is the units of one sale.
    """

    units: FloatArray
    scale: FloatArray
    offset: FloatArray
    weight: FloatArray
    variance_factor: FloatArray
    resolution: float
    is_log: bool

    def compute_levels(self, series: IntArray) -> FloatArray:
        """Return each series' constant level under the log link, given the offset."""
        expected_total = np.bincount(series, self.weight * self.scale * np.exp(self.offset))
        min_total = (
            _MIN_TOTAL_SALES * self.resolution * np.minimum(np.bincount(series, self.weight), 1)
        )
        total = np.maximum(np.bincount(series, self.weight * self.units), min_total)
        return np.asarray(np.log(total / expected_total))

    def select_rows(self, rows: IntArray) -> Observations:
        units, scale, offset, weight, variance_factor = (values[rows] for values in self[:5])
        return Observations(
            units, scale, offset, weight, variance_factor, self.resolution, self.is_log
        )


class Nodes(NamedTuple):
    """The states of the series, the shelves and the root, in that order, as of `period`."""

    state: FloatArray
    covariance: FloatArray
    drift_variance: FloatArray
    decay: FloatArray
    period: IntArray


class Stratum(NamedTuple):
    """Innovations at one level of aggregation: the target's in column 0, then the regressors'."""

    innovations: FloatArray
    precision: FloatArray


@dataclass(frozen=True)
class FilterOutput:
    """Three uncorrelated strata, whose weighted cross products sum to those of GLS.

    Attributes
    ----------
    within
        Each row's deviation from the mean of its block.
    between_shelves
        Each block's deviation from the mean of its period.
    between_periods
        The mean of each period.
    prediction : (rows,)
        The one-step-ahead prediction of the effect, including the offset.
    prediction_variance : (rows,)
        The variance of the series node's part of `prediction`.
    bound_ratio : (rows,)
        The unclipped innovation divided by its clipping bound.
    deviance
        Minus twice the Gaussian log quasi-likelihood.
    nodes
        The final states.
    """

    within: Stratum
    between_shelves: Stratum
    between_periods: Stratum
    prediction: FloatArray
    prediction_variance: FloatArray
    bound_ratio: FloatArray
    deviance: float
    nodes: Nodes

    @property
    def strata(self) -> tuple[Stratum, Stratum, Stratum]:
        return self.within, self.between_shelves, self.between_periods

    def sum_strata(self, panel: PanelIndex) -> FloatArray:
        """Return each row's whole innovations, which include the shocks that rows share."""
        between = (
            self.between_shelves.innovations[panel.block]
            + self.between_periods.innovations[panel.period]
        )
        return self.within.innovations + between


def run_filter(
    panel: PanelIndex,
    observations: Observations,
    variances: Variances,
    columns: FloatArray,
    initial_levels: FloatArray,
    series_column_count: int = 0,
) -> FilterOutput:
    """Filter the target and the regressors, in one pass over the periods.

    Parameters
    ----------
    panel : PanelIndex
        The series, shelf and period of each row.
    observations : Observations
        The target, in the order of `panel`.
    variances : Variances
        The hyperparameters.
    columns : ndarray of shape (rows, 1 + regressors)
        The regressors, overwritten with the `within` innovations. Column 0 is output only.
    initial_levels : ndarray of shape (series, 1 + regressors)
        The prior mean of each series' level.
    series_column_count : int, default 0
        The number of trailing columns that only the series node filters. Their innovations retain
        the variation that items share.
    """
    node_count = len(initial_levels) + int(panel.shelf.max()) + 2
    state = np.zeros((node_count, 3, columns.shape[1]))
    state[: len(initial_levels), LEVEL] = initial_levels
    covariance, decay = np.zeros((node_count, 3, 3)), np.full(node_count, variances.shared_decay)
    series_nodes, shelf_nodes = slice(len(initial_levels)), slice(len(initial_levels), -1)
    if panel.is_dynamic:
        covariance[series_nodes] = np.diag([1.0, variances.item_trend, variances.item_drift])
        covariance[shelf_nodes] = np.diag([0.0, 0.0, variances.shelf_drift])
        covariance[-1] = np.diag([0.0, variances.root_trend, variances.root_drift])
        decay[series_nodes] = variances.item_decay
    nodes = Nodes(
        state, covariance, covariance[:, DRIFT, DRIFT].copy(), decay, np.full(node_count, -1)
    )

    shared_column_count = columns.shape[1] - series_column_count
    within = Stratum(columns, np.empty(len(columns)))
    between_shelves, between_periods = (
        Stratum(np.zeros((len(bounds) - 1, shared_column_count)), np.empty(len(bounds) - 1))
        for bounds in (panel.block_bounds, panel.period_bounds)
    )
    row_outputs = np.empty((3, len(columns)))
    deviance = _filter_periods(
        panel.series,
        panel.shelf + len(initial_levels),
        panel.period,
        panel.block_bounds,
        panel.period_bounds,
        observations,
        variances,
        nodes,
        within,
        between_shelves,
        between_periods,
        row_outputs,
    )
    prediction, prediction_variance, bound_ratio = row_outputs
    return FilterOutput(
        within,
        between_shelves,
        between_periods,
        prediction,
        prediction_variance,
        bound_ratio,
        deviance,
        nodes,
    )


@compile_kernel
def _filter_periods(
    series: IntArray,
    shelf: IntArray,
    period: IntArray,
    block_bounds: IntArray,
    period_bounds: IntArray,
    observations: Observations,
    variances: Variances,
    nodes: Nodes,
    within: Stratum,
    between_shelves: Stratum,
    between_periods: Stratum,
    row_outputs: FloatArray,
) -> float:
    """Write the three strata and `row_outputs` in place, and return the deviance."""
    prediction, prediction_variance, bound_ratio = row_outputs[0], row_outputs[1], row_outputs[2]
    row_innovations, row_precision = within
    block_innovations, block_precision = between_shelves
    period_innovations, period_precision = between_periods
    state, root, is_log = nodes.state, len(nodes.state) - 1, observations.is_log
    shared_column_count, deviance = block_innovations.shape[1], 0.0
    block_precision_sum = np.zeros(len(block_innovations))
    # Per column: the posterior mean of the root's effect, that of the root's and the shelf's
    # together, and the residual with which a node is updated.
    root_effect, shared_effect, residual = np.zeros((3, row_innovations.shape[1]))

    for t in range(len(period_innovations)):
        block_range = range(period_bounds[t], period_bounds[t + 1])
        current_period = period[block_bounds[period_bounds[t]]]
        root_variance = _advance_node(nodes, root, current_period) + variances.root_shock
        period_precision_sum = 0.0
        for b in block_range:
            node = shelf[block_bounds[b]]
            shelf_variance = _advance_node(nodes, node, current_period) + variances.shelf_shock
            for k in range(shared_column_count):
                shared_effect[k] = _predict_node(state, root, k) + _predict_node(state, node, k)
            for i in range(block_bounds[b], block_bounds[b + 1]):
                prediction_variance[i] = _advance_node(nodes, series[i], current_period)
                series_effect = _predict_node(state, series[i], 0)
                prediction[i] = observations.offset[i] + series_effect + shared_effect[0]
                row_innovations[i, 0], row_precision[i], bound_ratio[i], log_determinant = (
                    _linearize_observation(
                        observations,
                        variances,
                        i,
                        prediction[i],
                        prediction_variance[i],
                        root_variance + shelf_variance,
                    )
                )
                deviance += log_determinant
                for k in range(1, row_innovations.shape[1]):
                    row_innovations[i, k] -= _predict_node(state, series[i], k)
                for k in range(1, shared_column_count):
                    row_innovations[i, k] -= shared_effect[k]
                for k in range(shared_column_count):
                    block_innovations[b, k] += row_precision[i] * row_innovations[i, k]
                block_precision_sum[b] += row_precision[i]
            block_precision[b] = 1 / (1 / block_precision_sum[b] + shelf_variance)
            period_precision_sum += block_precision[b]
            for k in range(shared_column_count):
                block_innovations[b, k] /= block_precision_sum[b]
                period_innovations[t, k] += block_precision[b] * block_innovations[b, k]
        period_precision[t] = 1 / (1 / period_precision_sum + root_variance)
        deviance += np.log(period_precision_sum / period_precision[t])

        for k in range(shared_column_count):
            period_innovations[t, k] /= period_precision_sum
            residual[k] = period_innovations[t, k]
            root_effect[k] = root_variance * period_precision[t] * period_innovations[t, k]
        _update_node(nodes, root, period_precision[t], residual, shared_column_count, is_log)
        deviance += period_precision[t] * period_innovations[t, 0] ** 2
        for b in block_range:
            shrinkage = 1 - block_precision[b] / block_precision_sum[b]
            for k in range(shared_column_count):
                residual[k] = block_innovations[b, k] - root_effect[k]
                shared_effect[k] = root_effect[k] + shrinkage * residual[k]
            node = shelf[block_bounds[b]]
            _update_node(nodes, node, block_precision[b], residual, shared_column_count, is_log)
            for i in range(block_bounds[b], block_bounds[b + 1]):
                for k in range(row_innovations.shape[1]):
                    residual[k] = row_innovations[i, k] - shared_effect[k]
                _update_node(nodes, series[i], row_precision[i], residual, len(residual), is_log)
                for k in range(shared_column_count):
                    row_innovations[i, k] -= block_innovations[b, k]
                deviance += row_precision[i] * row_innovations[i, 0] ** 2
            for k in range(shared_column_count):
                block_innovations[b, k] -= period_innovations[t, k]
            deviance += block_precision[b] * block_innovations[b, 0] ** 2
            deviance += np.log(block_precision_sum[b] / block_precision[b])
    return deviance


@compile_row_kernel
def _linearize_observation(
    observations: Observations,
    variances: Variances,
    row: int,
    effect: float,
    state_variance: float,
    shared_variance: float,
) -> tuple[float, float, float, float]:
    """Return the clipped innovation, its precision, its `bound_ratio` and its log determinant."""
    units, scale = observations.units[row], observations.scale[row]
    weight, variance_factor = observations.weight[row], observations.variance_factor[row]
    if observations.is_log:
        effect = min(max(effect, -30.0), 30.0)  # prevents overflow and a zero mean
        mean = scale * np.exp(effect)
        ratio, sale_increment = units / mean, variance_factor * variances.count_dispersion / mean
        variance = variance_factor * variances.dispersion + sale_increment
        shift = 2 + _SHIFT_SALES * observations.resolution / mean
        log_ratio = np.log1p((ratio - 1) / shift)
        innovation = shift * log_ratio + variance / (2 * shift + variance)
        log_jacobian = effect + log_ratio
    else:
        sale_increment = variance_factor * variances.count_dispersion / scale
        variance = variance_factor * variances.dispersion + sale_increment * max(
            effect, _MIN_RELATIVE_MEAN
        )
        innovation, log_jacobian = units / scale - effect, 0.0
    precision = 1 / (state_variance + variance / weight)
    log_determinant = 2 * weight * log_jacobian - np.log(precision)
    if weight != 1:
        log_determinant += (weight - 1) * np.log(variance)
    bound = _CLIP_STANDARD_DEVIATIONS * np.sqrt(state_variance + shared_variance + variance)
    bound += _CLIP_SALES * sale_increment
    return min(max(innovation, -bound), bound), precision, innovation / bound, log_determinant


@compile_row_kernel
def _predict_node(state: FloatArray, node: int, column: int) -> float:
    return float(state[node, LEVEL, column] + state[node, DRIFT, column])


@compile_row_kernel
def _advance_node(nodes: Nodes, node: int, period: int) -> float:
    """Run the Kalman prediction step up to `period`; return the variance of the node's effect."""
    state, covariance = nodes.state, nodes.covariance
    elapsed_periods = period - nodes.period[node] if nodes.period[node] >= 0 else 0
    nodes.period[node] = period
    if elapsed_periods:
        persistence = np.exp(-elapsed_periods * nodes.decay[node])
        for k in range(state.shape[2]):
            state[node, LEVEL, k] += elapsed_periods * state[node, TREND, k]
            state[node, DRIFT, k] *= persistence
        for j in range(3):
            covariance[node, LEVEL, j] += elapsed_periods * covariance[node, TREND, j]
            covariance[node, DRIFT, j] *= persistence
        for j in range(3):
            covariance[node, j, LEVEL] += elapsed_periods * covariance[node, j, TREND]
            covariance[node, j, DRIFT] *= persistence
        covariance[node, DRIFT, DRIFT] += nodes.drift_variance[node] * (1 - persistence**2)
    return max(_predict_node(covariance, node, LEVEL) + _predict_node(covariance, node, DRIFT), 0)


@compile_row_kernel
def _update_node(
    nodes: Nodes,
    node: int,
    precision: float,
    residual: FloatArray,
    column_count: int,
    is_log: bool,
) -> None:
    """Apply the Kalman update to the first `column_count` columns; may overwrite `residual[0]`."""
    state, covariance = nodes.state, nodes.covariance
    cross_covariance = (
        _predict_node(covariance, node, LEVEL),
        _predict_node(covariance, node, TREND),
        _predict_node(covariance, node, DRIFT),
    )
    total_gain = (cross_covariance[LEVEL] + cross_covariance[DRIFT]) * precision
    if total_gain <= 0:
        return
    # Use the conjugate gamma update where the linear update would overshoot.
    if is_log and residual[0] > 0:
        residual[0] = np.log1p(total_gain * residual[0]) / total_gain
    for j in range(3):
        gain = cross_covariance[j] * precision
        for k in range(column_count):
            state[node, j, k] += gain * residual[k]
        for k in range(3):
            covariance[node, j, k] -= gain * cross_covariance[k]
