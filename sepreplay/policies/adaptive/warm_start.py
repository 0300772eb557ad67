"""The prior that the `adaptive` policy takes from a fitted offline model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.jit import compile_kernel
from sepreplay.policies.adaptive import columns
from sepreplay.policies.adaptive.additive_function import (
    AdditiveFunction,
    evaluate_function,
    find_bins,
)
from sepreplay.policies.adaptive.curve import SlopeMixture, make_warm_prior

# Lower bound on predicted scaled demand, whose sums are denominators of the item scales.
_MIN_DEMAND = 0.01


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A prior for the `adaptive` policy, returned by `warm_start`.

    Demand is scaled to a mean of 1, so its unit does not matter.

    Attributes
    ----------
    prices : ndarray of shape (n_prices,)
        The grid of the price curve, relative to the rows' reference prices.
    draws : ndarray of shape (n_draws, n_prices)
        Draws of the curve from the offline model's uncertainty.
    edges : ndarray of shape (n_features, n_bins)
        The lower bin edges of each context feature.
    level, steepness : AdditiveFunction
        A row's demand level and its multiplier on the curve, by context and item.
    items : dict
        The index of each known item label in `level` and `steepness`.
    steepness_variance : float
        The variance of a row's true steepness about the predicted one.
    is_log : bool
        Whether the curve and the level are on the scale of log demand.
    is_relative : bool
        Whether the rows had reference prices.
    """

    prices: FloatArray
    draws: FloatArray
    edges: FloatArray
    level: AdditiveFunction
    steepness: AdditiveFunction
    items: dict[Any, int]
    steepness_variance: float
    is_log: bool
    is_relative: bool

    def predict_parameters(self, contexts: FloatArray, items: NDArray[Any]) -> FloatArray:
        """Return the prior level and steepness of each row.

        Parameters
        ----------
        contexts : ndarray of shape (n_rows, n_features)
            The rows' contexts.
        items : ndarray of shape (n_rows,)
            The rows' item labels, which need not be known.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The level in column 0 and the steepness in column 1.
        """
        item_indices = np.array(
            [self.items.get(item, len(self.items)) for item in items.tolist()], int
        )
        return _evaluate_parameters(self.edges, self.level, self.steepness, contexts, item_indices)

    def predict_demand(self, features: FloatArray, records: FloatArray) -> FloatArray:
        """Return the prior's prediction of scaled demand for rows of the policy's history.

        Parameters
        ----------
        features, records : ndarray
            The rows of the history, with the layout of `adaptive/columns.py`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The demand at each row's posted price, at least 0.01.
        """
        curve = np.interp(records[:, columns.PRICE], self.prices, self.draws.mean(axis=0))
        linear_predictor = (
            features[:, columns.PRIOR_LEVEL] + features[:, columns.PRIOR_STEEPNESS] * curve
        )
        return np.asarray(
            np.maximum(np.exp(linear_predictor) if self.is_log else linear_predictor, _MIN_DEMAND)
        )

    def build_prior(self, knots: FloatArray, default_prior: SlopeMixture) -> SlopeMixture:
        """Return the prior on the curve's slopes between `knots`.

        Parameters
        ----------
        knots : ndarray of shape (n_pieces + 1,)
            Relative prices, in ascending order. Outside `prices`, the draws are extrapolated
            linearly.
        default_prior : SlopeMixture
            The prior without a warm start, which keeps a small mixture weight.

        Returns
        -------
        SlopeMixture
            A Gaussian mixture over the slopes of the pieces.
        """
        slopes = np.diff(self.draws) / np.diff(self.prices)
        pieces = np.searchsorted(self.prices[1:-1], knots)
        heights = self.draws[:, pieces] + slopes[:, pieces] * (knots - self.prices[pieces])
        return make_warm_prior(np.diff(heights) / np.diff(knots), default_prior)


@compile_kernel
def _evaluate_parameters(
    edges: FloatArray,
    level: AdditiveFunction,
    steepness: AdditiveFunction,
    contexts: FloatArray,
    items: IntArray,
) -> FloatArray:
    parameters, bins = np.empty((len(items), 2)), find_bins(edges, contexts)[0].T.copy()
    for i in range(len(items)):
        parameters[i, 0] = evaluate_function(level, bins[i], items[i])
        parameters[i, 1] = evaluate_function(steepness, bins[i], items[i])
    return parameters
