"""The sales so far, passed through the baseline's filter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.forecast.regression import filter_columns
from sepfit.model.price.state_space.filtering import TREND, FilterOutput, Observations, Variances
from sepfit.model.price.state_space.panel_index import PanelIndex
from sepfit.model.price.state_space.variances import estimate_variance_ratios

# In periods. The filter's variances suit the typical item and the next period, so its level is
# averaged with these moving averages, which are robust to that choice.
HALF_LIVES = (4, 16)
# Units beyond the filter's clipping bound count as at most this multiple of their prediction.
_MAX_UNITS_RATIO = 8


@dataclass(frozen=True)
class FilteredHistory:
    """The filter's output, in which each item is one series with its own noise variance."""

    panel: PanelIndex
    observations: Observations
    output: FilterOutput

    @classmethod
    def from_rows(
        cls,
        items: IntArray,
        shelves: IntArray,
        periods: IntArray,
        observations: Observations,
        variances: Variances,
    ) -> Self:
        """Filter rows in any order; `items` and `shelves` are consecutive codes."""
        order = np.lexsort([shelves, periods])
        panel = PanelIndex(order, items[order], shelves[order], periods[order], is_dynamic=True)
        observations = observations.select_rows(order)
        output = filter_columns(panel, observations, variances)
        observations = observations._replace(
            variance_factor=estimate_variance_ratios(output, panel, panel.series)
        )
        return cls(panel, observations, filter_columns(panel, observations, variances))

    @property
    def item_count(self) -> int:
        return int(self.panel.series.max()) + 1

    def get_item_values(self, values: FloatArray) -> FloatArray:
        """Return each item's entry of the sorted `values` in its last row."""
        item_values = np.empty(self.item_count)
        item_values[self.panel.series] = values
        return item_values

    def compute_moving_average(self, values: FloatArray, half_life: float) -> FloatArray:
        """Return each item's exponential moving average of the sorted `values`, at its last row."""
        return weighted.compute_group_means(
            values, self.panel.series, 0.5 ** (self._age / half_life)
        )

    @cached_property
    def _age(self) -> IntArray:
        """The number of periods from each sorted row to its item's last."""
        return self.output.nodes.period[self.panel.series] - self.panel.period

    def project_moving_averages(self, items: IntArray, periods: IntArray) -> FloatArray:
        """Return the levels of `items` in `periods`, with a row for each of `HALF_LIVES`.

        A level is the ratio of the discounted sums of units and of their expected values, carried
        along the item's filtered trend.
        """
        panel, output, units = self.panel, self.output, self.observations.units
        node_trend, last_period = output.nodes.state[:, TREND, 0], output.nodes.period
        trend = (
            node_trend[panel.series] + node_trend[self.item_count + panel.shelf] + node_trend[-1]
        )
        expected = np.exp(self.observations.offset - trend * self._age)
        max_units = np.where(
            output.bound_ratio > 1, _MAX_UNITS_RATIO * np.exp(output.prediction), np.inf
        )
        units = np.minimum(units, max_units)
        levels = [
            self.compute_moving_average(units, half_life)
            / self.compute_moving_average(expected, half_life)
            for half_life in HALF_LIVES
        ]
        growth = np.exp(self.get_item_values(trend)[items] * (periods - last_period[items]))
        return np.asarray(np.array(levels)[:, items] * growth)
