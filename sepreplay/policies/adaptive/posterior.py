"""The posterior of the demand model, which is constant between refits."""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_kernel
from sepreplay.policies.adaptive import columns
from sepreplay.policies.adaptive.additive_function import (
    BIN_COUNT,
    AdditiveFunction,
    Int32Array,
    evaluate_function,
    find_bin,
    make_zero_function,
)
from sepreplay.policies.adaptive.curve import CurvePosterior, make_flat_curve
from sepreplay.policies.adaptive.variance_model import VarianceModel, make_constant_variance

# A positive lower bound, so that every row keeps the sign of the shared price effect.
MIN_STEEPNESS = 0.05
# Clipping range of the log of scaled demand, which keeps the inverse link finite and positive.
LOG_DEMAND_RANGE = -7.0, 5.0


class DemandPosterior(NamedTuple):
    """The fitted model `link(scaled demand) = level + steepness * curve(price)`.

    Scaled demand is demand divided by `demand_unit * item_scales[item]`.

    Attributes
    ----------
    is_log : bool
        Whether the link is the log, rather than the identity.
    is_warm : bool
        Whether a row's base level and base steepness come from the warm start, or are constants.
    edges : ndarray of shape (binned features, BIN_COUNT)
        The lower bin edges of the last `len(edges)` columns of `features`.
    level, steepness : AdditiveFunction
        The offsets from the base level and the base steepness.
    coupling, coupling_variance : float
        The posterior mean and variance of the coefficient of the level offset in the steepness. It
        covers markets between the additive and the multiplicative model.
    min_level : float
        A lower bound on the level.
    choke_price : float
        The estimated price above which demand is zero, or infinity. It limits the greedy price.
    curve : CurvePosterior
        The price effect that all rows share.
    variance_model : VarianceModel
        The noise variance of scaled demand.
    demand_unit : float
        The overall scale of demand. It is zero until the first fit, which needs nonzero demand.
    item_scales : ndarray of shape (items + 1,)
        Each item's scale in that unit. The last entry is for unseen items.
    """

    is_log: bool
    is_warm: bool
    edges: FloatArray
    level: AdditiveFunction
    steepness: AdditiveFunction
    coupling: float
    coupling_variance: float
    min_level: float
    choke_price: float
    curve: CurvePosterior
    variance_model: VarianceModel
    demand_unit: float
    item_scales: FloatArray


def make_initial_posterior(feature_count: int, *, is_log: bool) -> DemandPosterior:
    """Return an unfitted posterior with a flat curve, for `feature_count` binned features."""
    return DemandPosterior(
        is_log=is_log,
        is_warm=False,
        edges=np.zeros((feature_count, BIN_COUNT)),
        level=make_zero_function(feature_count),
        steepness=make_zero_function(feature_count),
        coupling=0.0,
        coupling_variance=0.0,
        min_level=-np.inf,
        choke_price=np.inf,
        curve=make_flat_curve(0, 1),
        variance_model=make_constant_variance(),
        demand_unit=0.0,
        item_scales=np.ones(1),
    )


@compile_inline
def apply_inverse_link(linear_predictor: float, is_log: bool) -> float:
    """Return the expected scaled demand, clipped to `LOG_DEMAND_RANGE` under the log link."""
    return (
        float(np.exp(min(max(linear_predictor, LOG_DEMAND_RANGE[0]), LOG_DEMAND_RANGE[1])))
        if is_log
        else linear_predictor
    )


@compile_inline
def predict_row(
    posterior: DemandPosterior, features: FloatArray, bins: Int32Array
) -> tuple[float, float]:
    """Return the level and the steepness of a row, and write its bin indices to `bins`."""
    item = int(features[columns.ITEM])
    for j in range(len(bins)):
        bins[j] = find_bin(posterior.edges, j, features[len(features) - len(bins) + j])
    base_level = features[columns.PRIOR_LEVEL] if posterior.is_warm else 1.0 - posterior.is_log
    level = max(base_level + evaluate_function(posterior.level, bins, item), posterior.min_level)
    steepness = features[columns.PRIOR_STEEPNESS] if posterior.is_warm else 1.0
    steepness += evaluate_function(posterior.steepness, bins, item) + posterior.coupling * (
        level - base_level
    )
    return level, max(steepness, MIN_STEEPNESS)


@compile_kernel
def predict_rows(posterior: DemandPosterior, features: FloatArray) -> FloatArray:
    """Return the levels and the steepnesses of all rows, shape (2, rows)."""
    parameters, bins = np.empty((2, len(features))), np.empty(len(posterior.edges), np.int32)
    for i in range(len(features)):
        parameters[0, i], parameters[1, i] = predict_row(posterior, features[i], bins)
    return parameters
