"""Lag and moving-average features of each item. None depends on the row's own price or units."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import call

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.differences import compute_log
from sepfit.core.parallel import map_threads

USUAL_UNITS_COLUMN = "history_units_usual"
USUAL_PRICE_COLUMN = "history_price_usual"
_HALF_LIVES = {"recent": 2, "usual": 10, "long": 50}  # In rows of the item.
_BLOCK_GROWTH_FACTOR = 1.25  # Ratio of block widths: lower means less padding but more blocks.
DECIMAL_COUNT = 12  # Log ratios are rounded so that a constant price gives exactly zero.


def build_history_features(
    item_codes: IntArray,
    units: pd.Series,
    price: pd.Series,
    other_prices: Sequence[pd.Series],
    log_offset: float,
) -> dict[str, pd.Series]:
    """Return lags and geometric moving averages of each item's earlier `units` and `price`.

    Rows must be in time order. Each units feature has a price feature with the same weights: prices
    are autocorrelated, so lagged units alone would be a proxy for the price and attenuate its
    estimated effect. Geometric averages limit the influence of a single promotion. `log_offset` is
    added to `units` before the logarithm. Each of `context_price_columns` gets a log ratio to its
    average.
    """
    layout = _PaddedSeries(item_codes)
    tasks = [
        partial(_summarize_history, layout, "units", units, log_offset),
        partial(_summarize_history, layout, "price", price, 0.0),
        *(partial(_compute_log_ratio, layout, other_price) for other_price in other_prices),
    ]
    features = {"history_length": layout.prior_row_counts.astype(float)}
    for task_features in map_threads(call, tasks):
        features |= task_features
    return {name: pd.Series(values, units.index, copy=False) for name, values in features.items()}


def format_log_ratio_name(column: object) -> str:
    """Return the feature name for the log ratio of price `column` to its moving average."""
    return f"history_{column}_log_ratio"


class _PaddedSeries:
    """A layout of rows in zero-padded (item, time) blocks, so one filter covers many items."""

    def __init__(self, item_codes: IntArray) -> None:
        self.prior_row_counts = pd.Series(item_codes).groupby(item_codes).cumcount().to_numpy()
        # Items are bucketed by length, so that one long series does not set the padding for all.
        row_counts = np.bincount(item_codes)
        widths = np.ceil(
            _BLOCK_GROWTH_FACTOR
            ** np.ceil(np.log(row_counts) / np.log(_BLOCK_GROWTH_FACTOR) + 1e-9)
        ).astype(int)
        order = np.argsort(widths, kind="stable")
        item_offsets = np.empty_like(widths)
        item_offsets[order] = np.cumsum(widths[order]) - widths[order]
        self._padded_index = item_offsets[item_codes] + self.prior_row_counts
        self._block_widths, item_counts = np.unique(widths, return_counts=True)
        self._block_ends = np.cumsum(self._block_widths * item_counts)

    def lag_values(self, values: FloatArray) -> FloatArray:
        """Return `values` at the item's previous row; NaN for its first row."""
        lagged_values: FloatArray = self._scatter_values(values)[self._padded_index - 1]
        lagged_values[self.prior_row_counts == 0] = np.nan
        return lagged_values

    def iter_moving_averages(
        self, values: FloatArray, half_lives: Iterable[float]
    ) -> Iterator[FloatArray]:
        """Yield, per half-life, the exponential moving average of earlier non-missing `values`."""
        is_missing = np.isnan(values := self._scatter_values(values))
        values[is_missing], is_observed = 0, ~is_missing
        for half_life in half_lives:
            averages, decay = np.empty_like(values), 0.5 ** (1 / half_life)
            for block in zip(
                *map(self._split_blocks, (averages, values, is_observed)), strict=True
            ):
                _compute_moving_average(decay, *block)
            yield averages[self._padded_index]

    def _scatter_values(self, values: FloatArray) -> FloatArray:
        padded_values = np.zeros(self._block_ends[-1])
        padded_values[self._padded_index] = values
        return padded_values

    def _split_blocks(self, padded_values: np.ndarray) -> list[np.ndarray]:
        blocks = np.split(padded_values, self._block_ends[:-1])
        return [
            block.reshape(-1, width)
            for block, width in zip(blocks, self._block_widths, strict=True)
        ]


def _compute_moving_average(
    decay: float, out: FloatArray, values: FloatArray, is_observed: BoolArray
) -> None:
    """Write the exponential moving average of earlier `values`, along the last axis, to `out`.

    out[t] = sum(w[s] * values[s]) / sum(w[s]) over observed s < t, where
    w[s] = decay ** (t - 1 - s). `values` must be zero where not `is_observed`.
    """
    weight_sums = lfilter(
        [0, 1], [1, -decay], is_observed[:1] if is_observed.all() else is_observed
    )
    np.divide(
        lfilter([0, 1], [1, -decay], values),
        np.where(weight_sums > 0, weight_sums, np.nan),
        out=out,
    )


def _summarize_history(
    layout: _PaddedSeries, name: str, values: pd.Series, log_offset: float
) -> dict[str, FloatArray]:
    """Return the lag and moving averages of `values`, and their log ratios to the "usual" one."""
    shifted_values = values.to_numpy(float) + log_offset
    log_averages = layout.iter_moving_averages(compute_log(shifted_values), _HALF_LIVES.values())
    summaries = {"last": layout.lag_values(shifted_values)}
    summaries |= {
        window: np.exp(log_average, out=log_average)
        for window, log_average in zip(_HALF_LIVES, log_averages, strict=True)
    }
    features = {}
    for window, summary in summaries.items():
        features[f"history_{name}_{window}"] = summary
        # Ratios are comparable across items, and tree models cannot compute them from the levels.
        if window != "usual":
            ratio = compute_log(summary / summaries["usual"])
            features[f"history_{name}_{window}_log_ratio"] = ratio.round(DECIMAL_COUNT, out=ratio)
    for summary in summaries.values():
        summary -= log_offset
        np.maximum(summary, 0, out=summary)
    return features


def _compute_log_ratio(layout: _PaddedSeries, price: pd.Series) -> dict[str, FloatArray]:
    """Return the log ratio of `price` to the "usual" moving average of its earlier values."""
    log_price = compute_log(price.to_numpy(float))
    [log_average] = layout.iter_moving_averages(log_price, [_HALF_LIVES["usual"]])
    return {format_log_ratio_name(price.name): (log_price - log_average).round(DECIMAL_COUNT)}
