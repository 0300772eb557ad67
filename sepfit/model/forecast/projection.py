"""The projection of the filter's final states to later periods, with their joint uncertainty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.price.state_space.filtering import DRIFT, Nodes


@dataclass(frozen=True)
class StateProjection:
    """The latent log level of future rows, each of which is the sum of three nodes.

    Attributes
    ----------
    nodes
        The filter's states after each node's last observation.
    row_nodes : (rows, 3)
        The indices of each row's series, shelf and root.
    period : (rows,)
        Each row's period, on the scale of `nodes.period`.
    shock_variance : (3,)
        The variance of each kind of node's independent shock in one period.
    """

    nodes: Nodes
    row_nodes: IntArray
    period: IntArray
    shock_variance: FloatArray

    @property
    def mean(self) -> FloatArray:
        """Each row's expected latent level."""
        return np.asarray(
            np.vecdot(self._loadings, self.nodes.state[self.row_nodes, :, 0]).sum(axis=1)
        )

    @property
    def variance(self) -> FloatArray:
        """The variance of each row's latent level."""
        covariance = self.nodes.covariance[self.row_nodes]
        state_variance = np.vecdot(self._loadings, np.matvec(covariance, self._loadings)).sum(
            axis=1
        )
        persistence = self._loadings[..., DRIFT]
        drift_variance = np.vecdot(self.nodes.drift_variance[self.row_nodes], 1 - persistence**2)
        return np.asarray(state_variance + drift_variance + self.shock_variance.sum())

    def compute_sum_variance(self, weight: FloatArray) -> float:
        """Return the variance of the sum of `weight` times the rows' latent levels."""
        nodes, node_indices = self.nodes, self.row_nodes.ravel()
        loadings = weighted.sum_by_group(
            self._loadings.reshape(-1, 3), node_indices, weight.repeat(3)
        )
        variance = np.vecdot(loadings, np.matvec(nodes.covariance[: len(loadings)], loadings)).sum()
        for kind_nodes, shock_variance in zip(self.row_nodes.T, self.shock_variance, strict=True):
            weight_by_period = sparse.csr_array((weight, (self.period, kind_nodes)))
            variance += shock_variance * weight_by_period.power(2).sum()

        # Backward in time, each node's sum of the later weights, discounted by its persistence.
        weight_by_period = sparse.csr_array(
            (weight.repeat(3), (self.period.repeat(3), node_indices)),
            shape=(self.period.max() + 1, len(nodes.decay)),
        )
        persistence, exposure = np.exp(-nodes.decay), np.zeros(len(nodes.decay))
        for period in range(self.period.max(), nodes.period[node_indices].min(), -1):
            exposure = persistence * exposure + weight_by_period[[period]].toarray()[0]
            variance += (
                nodes.drift_variance * (1 - persistence**2) * (period > nodes.period)
            ) @ exposure**2
        return float(variance)

    @cached_property
    def _loadings(self) -> FloatArray:
        """The weights on the level, trend and drift of each row's nodes: (rows, 3, 3)."""
        elapsed = self.period[:, None] - self.nodes.period[self.row_nodes]
        persistence = np.exp(-elapsed * self.nodes.decay[self.row_nodes])
        return np.stack([np.ones_like(persistence), elapsed, persistence], axis=2)
