"""The logged rows, scaled and binned for a refit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_kernel
from sepreplay.policies.adaptive import columns
from sepreplay.policies.adaptive.additive_function import Int32Array, compute_bin_edges, find_bins
from sepreplay.policies.adaptive.backfitting import BinnedRows
from sepreplay.policies.adaptive.curve import (
    PIECE_COUNT,
    CurvePosterior,
    interpolate_height,
    locate_price,
    make_flat_curve,
)
from sepreplay.policies.adaptive.posterior import apply_inverse_link
from sepreplay.policies.adaptive.variance_model import VarianceModel, get_band_variance


@dataclass(frozen=True, eq=False)
class TrainingHistory:
    """The training data that the fits of both links share.

    Attributes
    ----------
    features, records : ndarray
        The logged rows, with the layout of `columns.py`.
    price : ndarray of shape (rows,)
        The posted price over the reference price.
    demand : ndarray of shape (rows,)
        Demand divided by `demand_unit * item_scales[item]`, so of order 1.
    volume : ndarray of shape (rows,)
        The units sold per unit of `demand`, up to a common factor.
    demand_unit, item_scales, choke_price, edges
        As in `DemandPosterior`.
    curve : CurvePosterior
        A flat curve whose knots span all the rows' price bounds.
    initial_slope : float
        The slope at which the midpoint price is optimal for a demand of 1.
    binned : BinnedRows
        The design of the level and the steepness.
    time_index : int
        The index of time among the binned features.
    """

    features: FloatArray
    records: FloatArray
    price: FloatArray
    demand: FloatArray
    volume: FloatArray
    demand_unit: float
    item_scales: FloatArray
    curve: CurvePosterior
    choke_price: float
    initial_slope: float
    edges: FloatArray
    binned: BinnedRows
    time_index: int

    @classmethod
    def from_rows(
        cls, features: FloatArray, records: FloatArray, binned_count: int, prior_demand: FloatArray
    ) -> Self:
        """Scale the rows, and bin the last `binned_count` columns of `features`.

        `prior_demand` is the warm start's prediction for each row, or 1 without a warm start.
        """
        items = features[:, columns.ITEM].astype(np.int32)
        price, demand, cost, low, high = records[
            :, [columns.PRICE, columns.DEMAND, columns.COST, columns.LOW, columns.HIGH]
        ].T.copy()
        demand_unit, item_scales = _estimate_scales(np.abs(demand), prior_demand, items)
        choke_price = _estimate_choke_price(price, demand)
        max_price = np.clip(choke_price, low, high)
        # The lower bounds keep the initial slope moderate if costs are near or above the midpoint,
        # or the price range is narrow.
        margin = max(
            (low + max_price).mean() / 2 - cost.mean(),
            (max_price - low).mean() / 4,
            max_price.mean() / 20,
        )
        edges = compute_bin_edges(features[:, -binned_count:])
        time_index = binned_count - features.shape[1] + columns.TIME
        return cls(
            features=features,
            records=records,
            price=price,
            demand=demand / (demand_unit * item_scales[items]),
            volume=features[:, columns.VOLUME] * item_scales[items],
            demand_unit=demand_unit,
            item_scales=item_scales,
            curve=make_flat_curve(low.min(), max(high.max(), 1.001 * low.min(), 1e-6)),
            choke_price=choke_price,
            initial_slope=float(-1 / max(margin, 1e-6)),
            edges=edges,
            binned=BinnedRows(*find_bins(edges, features[:, -binned_count:]), items, time_index),
            time_index=time_index,
        )


def _estimate_choke_price(
    price: FloatArray, demand: FloatArray, min_expected_count: float = 6, headroom: float = 1.25
) -> float:
    """Return the price above which demand appears to be zero, or infinity.

    Rows with zero demand do not identify a slope, so a policy that starts among them could stay
    there. The estimate is `headroom` times the highest price with a sale. It requires that the rows
    above that price would have had `min_expected_count` sales at the rate of the other rows.
    """
    max_selling_price = price[demand != 0].max()
    expected_count = np.count_nonzero(price > max_selling_price) * np.mean(
        demand[price <= max_selling_price] != 0
    )
    return headroom * max_selling_price if expected_count >= min_expected_count else np.inf


def _estimate_scales(
    absolute_demand: FloatArray,
    prior_demand: FloatArray,
    items: Int32Array,
    min_log_std: float = 0.5,
) -> tuple[float, FloatArray]:
    """Return the unit of demand, and each item's scale in that unit.

    The scales are all 1 unless the standard deviation of their logs exceeds `min_log_std` plus an
    allowance for sampling noise.
    """
    demand_unit = float(absolute_demand.sum() / prior_demand.sum())
    item_scales = np.ones(items.max() + 2)
    if len(item_scales) > 2:
        row_counts = np.bincount(items)
        item_demand = (
            np.bincount(items, absolute_demand) + absolute_demand[absolute_demand > 0].min() / 2
        )
        ratios = (
            item_demand[row_counts > 0]
            / np.bincount(items, prior_demand)[row_counts > 0]
            / demand_unit
        )
        if np.log(ratios).std() > min_log_std + 1 / np.sqrt(np.median(row_counts[row_counts > 0])):
            item_scales[:-1][row_counts > 0] = ratios
    return demand_unit, item_scales


@compile_kernel
def compute_mean_knot_weights(
    curve: CurvePosterior,
    records: FloatArray,
    level: FloatArray,
    steepness: FloatArray,
    variance_model: VarianceModel,
    is_log: bool,
) -> FloatArray:
    """Return each row's expected knot weights under its action distribution.

    A row's regression weight depends on the drawn price, so each candidate is weighted by its
    propensity times its regression weight. Otherwise the weighted deviation of the drawn price from
    this mean would not have zero expectation.
    """
    mean_weights = np.zeros((len(records), PIECE_COUNT + 1))
    pieces = np.empty(columns.CANDIDATE_COUNT, np.int64)
    fractions, weights = np.empty(columns.CANDIDATE_COUNT), np.empty(columns.CANDIDATE_COUNT)
    for i in range(len(records)):
        for k in range(columns.CANDIDATE_COUNT):
            pieces[k], fractions[k] = locate_price(curve, records[i, columns.CANDIDATES + k])
        total_weight = 0.0
        for k in range(columns.CANDIDATE_COUNT):
            linear_predictor = level[i] + steepness[i] * interpolate_height(
                curve, pieces[k], fractions[k]
            )
            mean = apply_inverse_link(linear_predictor, is_log)
            weights[k] = records[i, columns.PROBABILITIES + k] / get_band_variance(
                variance_model, mean
            )
            weights[k] *= mean * mean if is_log else 1.0
            total_weight += weights[k]
        for k in range(columns.CANDIDATE_COUNT):
            weight = weights[k] * (1 / total_weight)
            mean_weights[i, pieces[k]] += weight * (1 - fractions[k])
            mean_weights[i, pieces[k] + 1] += weight * fractions[k]
    return mean_weights
