"""The baseline of future rows, given the sales so far, with its prediction intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.grouping import compute_group_codes
from sepfit.model.forecast.baseline import BaselineModel
from sepfit.model.forecast.history import HALF_LIVES, FilteredHistory
from sepfit.model.forecast.launches import mark_launches
from sepfit.model.forecast.offsets import PriceOffset
from sepfit.model.forecast.projection import StateProjection
from sepfit.model.forecast.regression import build_observations
from sepfit.model.forecast.terms import TermInputs
from sepfit.model.price.state_space.filtering import LEVEL, TREND, Nodes

_EXPOSURE_HALF_LIFE = 10  # In periods: that of the recent sales from which g forecasts.
_MAX_LOG_VARIANCE = 10  # Prevents overflow; an interval is uninformative well below it.


@dataclass(frozen=True)
class BaselineForecaster:
    """The levels of the items, projected to a fixed set of future rows.

    Attributes
    ----------
    baseline, offset
        The fitted baseline, and the effect of prices under the demand model.
    projection
        The joint distribution of the rows' latent levels.
    level : (rows,)
        The expected units without the offset and the baseline's terms.
    periods_ahead, age, is_new : (rows,)
        Each row's horizon, from 1, the age of its item, and whether that has no sales yet.
    variance_factor : (rows,)
        The noise variance of the row's item, relative to that of all items.
    recent_diversion : (rows,)
        The moving average of the effect that the item has lost to substitutes.
    last_time
        The time of the last sales.
    """

    baseline: BaselineModel
    offset: PriceOffset
    projection: StateProjection
    level: FloatArray
    periods_ahead: IntArray
    age: FloatArray
    is_new: BoolArray
    variance_factor: FloatArray
    recent_diversion: FloatArray
    last_time: float

    @classmethod
    def from_sales(
        cls,
        baseline: BaselineModel,
        offset: PriceOffset,
        past: pd.DataFrame,
        units: FloatArray,
        future: pd.DataFrame,
        periods_ahead: IntArray,
    ) -> Self:
        """Filter the `units` of the rows `past`, and project the levels to the rows `future`."""
        schema, roles = offset.schema, offset.schema.roles
        names = past.columns.intersection(
            [str(roles.time), *roles.item, *roles.store, *roles.category]
        )
        keys = pd.concat([past[names], future[names]], ignore_index=True)
        items, time = compute_group_codes(keys, roles.item), roles.get_times(keys)
        shelves = compute_group_codes(keys, [*roles.store, *roles.category])
        age = baseline.compute_age(time, items, schema.find_item_indices(keys))
        before, after = slice(len(past)), slice(len(past), None)

        rows = schema.build_rows(past)
        effect, diverted = offset.compute_effect(past, rows)
        effect += baseline.compute_effect(TermInputs(rows.context, time[before], age[before]))
        history = FilteredHistory.from_rows(
            items[before],
            shelves[before],
            pd.factorize(time[before], sort=True)[0],
            build_observations(np.maximum(units, 0), effect, baseline.resolution),
            baseline.regression.variances,
        )

        items, periods = items[after], history.panel.period.max() + periods_ahead
        projection = _project_states(baseline, history, future, items, shelves[after], periods)
        is_new, level = items >= history.item_count, np.exp(projection.mean)
        level[~is_new] += history.project_moving_averages(items[~is_new], periods[~is_new]).sum(
            axis=0
        )
        level[~is_new] /= 1 + len(HALF_LIVES)
        indices = np.where(is_new, -1, items)
        variance_factor = history.get_item_values(history.observations.variance_factor)
        recent_diversion = history.compute_moving_average(
            diverted[history.panel.order], _EXPOSURE_HALF_LIFE
        )
        return cls(
            baseline=baseline,
            offset=offset,
            projection=projection,
            level=level,
            periods_ahead=periods_ahead,
            age=age[after],
            is_new=is_new,
            variance_factor=np.append(variance_factor, 1)[indices],
            recent_diversion=np.append(recent_diversion, 0)[indices],
            last_time=float(time[before].max()),
        )

    def predict_units(
        self, frame: pd.DataFrame, usual_frame: pd.DataFrame
    ) -> tuple[FloatArray, FloatArray]:
        """Return the expected units of the rows as `frame` has them, without unflagged promotions.

        `usual_frame` has each item's latest context. Where `frame` keeps that, a seasonal column
        follows its season, and a competitor's price its drift.

        The second result is the increase in the effect lost to substitutes since the recent sales,
        as far as g cannot see it.
        """
        schema, terms = self.offset.schema, self.baseline.terms
        rows, time = schema.build_rows(frame), schema.roles.get_times(frame)
        offset, diverted = self.offset.compute_effect(
            frame, rows, np.zeros(len(frame), bool), self.is_new
        )
        changes = terms.compute_seasonal_change(time, self.last_time)
        for index, competitor in zip(
            terms.competitors, self.offset.assortment.competitors, strict=True
        ):
            changes[index] = competitor.reaction.drift * (self.periods_ahead - 1) * ~self.is_new
        is_kept = rows.context.numbers == schema.build_rows(usual_frame).context.numbers
        for index, change in changes.items():
            rows.context.numbers[:, index] += change * is_kept[:, index]
        effect = self.baseline.compute_effect(TermInputs(rows.context, time, self.age))
        diversion_change = (diverted - self.recent_diversion) * (not schema.roles.sibling_prices)
        return self.level * np.exp(offset + effect), diversion_change

    def compute_intervals(
        self, units: FloatArray, log_variance: FloatArray, level: float
    ) -> FloatArray:
        """Return the lower and the upper bounds of the rows' sales, from a negative binomial.

        `units` are the means, and `log_variance` the further variance of their logs.
        """
        log_variance = np.minimum(self.projection.variance + log_variance, _MAX_LOG_VARIANCE)
        variance = self._compute_noise_variance(units) + np.expm1(log_variance) * units**2
        resolution = self.baseline.resolution
        mean = np.maximum(units / resolution, 1e-9)
        probability = np.clip(mean * resolution**2 / np.maximum(variance, 1e-300), 1e-12, 0.999)
        quantiles = np.array([[1 - level], [1 + level]]) / 2
        return np.asarray(
            resolution
            * stats.nbinom.ppf(quantiles, mean * probability / (1 - probability), probability)
        )

    def compute_total_variance(self, units: FloatArray, value: FloatArray) -> float:
        """Return the predictive variance of the sum of `value` times the rows' sales."""
        noise_variance = float(value**2 @ self._compute_noise_variance(units))
        return self.projection.compute_sum_variance(value * units) + noise_variance

    def _compute_noise_variance(self, units: FloatArray) -> FloatArray:
        variances = self.baseline.regression.variances
        return (
            self.variance_factor
            * units
            * (variances.count_dispersion + variances.dispersion * units)
        )


def _project_states(
    baseline: BaselineModel,
    history: FilteredHistory,
    future: pd.DataFrame,
    items: IntArray,
    shelves: IntArray,
    periods: IntArray,
) -> StateProjection:
    """Find the nodes of each future row, after appending nodes for new shelves and new items."""
    nodes, item_count, variances = (
        history.output.nodes,
        history.item_count,
        baseline.regression.variances,
    )
    root = len(nodes.state) - 1
    codes, first_rows = np.unique(items, return_index=True)
    first_rows = first_rows[codes >= item_count]
    nodes = _append_nodes(nodes, baseline, future.iloc[first_rows], periods[first_rows])
    row_nodes = [
        np.where(items < item_count, items, root + 2 + items - item_count),
        np.where(item_count + shelves < root, item_count + shelves, root + 1),
        np.full(len(items), root),
    ]
    shock_variance = np.array([0, variances.shelf_shock, variances.root_shock])
    projection = StateProjection(nodes, np.transpose(row_nodes), periods, shock_variance)
    # A launch level already includes the levels that items share.
    launch_levels = nodes.state[root + 2 :, LEVEL, 0]
    launch_levels -= projection.mean[first_rows] - launch_levels
    return projection


def _append_nodes(
    nodes: Nodes, baseline: BaselineModel, items: pd.DataFrame, periods: IntArray
) -> Nodes:
    """Append a node without any effect, and one for each of the new `items` as of `periods`."""
    variances, count = baseline.regression.variances, 1 + len(items)
    state, variance = np.zeros((count, 3, 1)), np.zeros((count, 3))
    variance[1:] = 1, variances.item_trend, variances.item_drift
    if baseline.launches and len(items):
        level, variance[1:, LEVEL] = baseline.launches.level.predict(mark_launches(items))
        state[1:, LEVEL, 0] = level + variance[1:, LEVEL] / 2
        state[1:, TREND, 0] = baseline.launches.trend.predict(mark_launches(items))[0] / 100
    new_nodes = Nodes(
        state,
        covariance=variance[:, None] * np.eye(3),
        drift_variance=variance[:, -1],
        decay=np.full(count, variances.item_decay),
        period=np.append(nodes.period.max(), periods),
    )
    return Nodes._make(np.concatenate(pair) for pair in zip(nodes, new_nodes, strict=True))
