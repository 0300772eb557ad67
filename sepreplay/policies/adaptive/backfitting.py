"""Estimation of an `AdditiveFunction` by backfitting, one table at a time."""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_kernel
from sepreplay.policies.adaptive.additive_function import (
    BIN_COUNT,
    CELL_COUNT,
    CELL_OF_BIN,
    AdditiveFunction,
    Int32Array,
)
from sepreplay.policies.adaptive.tables import (
    EffectTable,
    build_feature_basis,
    build_pair_basis,
    make_table,
    update_table,
)

# The limit on pairwise interactions, each of which adds a table to every sweep and prediction.
_MAX_PAIR_COUNT = 3
# Screening subsamples the rows to keep rows times pairs near this limit.
_MAX_SCREENING_OPERATIONS = 2_000_000
# Prior probabilities that the item effects, and a screened interaction, are nonzero.
_ITEM_INCLUSION_PROBABILITY, _PAIR_INCLUSION_PROBABILITY = 0.75, 0.5


class BinnedRows(NamedTuple):
    """The discretized design of an additive regression.

    Attributes
    ----------
    bins : ndarray of shape (features, rows)
        The bin indices.
    centers : ndarray of shape (features, BIN_COUNT)
        The mean feature value in each bin.
    items : ndarray of shape (rows,)
        The item indices.
    time_index : int or None
        The index of the feature that is time, if any.
    """

    bins: Int32Array
    centers: FloatArray
    items: Int32Array
    time_index: int | None


class Hyperpriors(NamedTuple):
    """The settings of the spike-and-slab prior on each effect.

    Attributes
    ----------
    basis_count : int
        The number of nonlinear basis functions per feature.
    min_scale, max_scale : float
        The range of the prior standard deviation of a nonzero effect.
    linear_probability, nonlinear_probability : float or ndarray of shape (features,)
        The prior inclusion probability of each feature's linear term, and of its nonlinear terms.
    """

    basis_count: int
    min_scale: float = 0.002
    max_scale: float = 4.0
    linear_probability: FloatArray | float = 0.5
    nonlinear_probability: FloatArray | float = 0.5


class Backfitter:
    """Weighted Bayesian backfitting of a target on the effect tables.

    `weight` is each row's inverse noise variance, and `weighted_target` is `weight` times the
    target.
    """

    def __init__(
        self,
        rows: BinnedRows,
        weight: FloatArray,
        weighted_target: FloatArray,
        hyperpriors: Hyperpriors,
    ) -> None:
        self.constant, self.degrees_of_freedom = 0.0, 0.0
        self._bins, self._weighted_residual = rows.bins, weighted_target.copy()
        self._scale_range = hyperpriors.min_scale, hyperpriors.max_scale
        self._weight, self._total_weight = weight, weight.sum() or 1.0

        total_weight = _sum_by_code(rows.bins, weight, BIN_COUNT)
        basis, precision = build_feature_basis(
            total_weight, rows.centers, hyperpriors.basis_count, rows.time_index
        )
        linear = np.full(len(rows.bins), hyperpriors.linear_probability, float).tolist()
        nonlinear = np.full(len(rows.bins), hyperpriors.nonlinear_probability, float).tolist()
        self._feature_tables = [
            make_table(
                rows.bins[j],
                total_weight[j],
                (basis[j], precision[j]),
                self._scale_range,
                (linear[j], nonlinear[j]),
                linear_count=1,
            )
            for j in range(len(rows.bins))
        ]
        item_weight = np.bincount(rows.items, weight, rows.items.max() + 2).astype(float)
        self._item_table = make_table(
            rows.items, item_weight, None, self._scale_range, (0.0, _ITEM_INCLUSION_PROBABILITY)
        )
        self._pairs = np.zeros((0, 2), np.int32)
        self._pair_tables: list[EffectTable] = []

    def run_sweep(self) -> None:
        """Update the intercept and each table once, and set `degrees_of_freedom`."""
        shift = self._weighted_residual.sum() / self._total_weight
        self.constant += shift
        self._weighted_residual -= shift * self._weight
        self.degrees_of_freedom = 1 + sum(
            update_table(table, self._weighted_residual, self._weight)
            for table in self._list_tables()
        )

    def set_target(self, target: FloatArray) -> None:
        """Replace the target, and keep the current fit as the starting point."""
        self._weighted_residual = self._weight * (target - self.compute_fitted())

    def add_pairs(self, basis_count: int) -> None:
        """Add interaction tables for the feature pairs that best explain the residuals."""
        pair_count = len(self._bins) * (len(self._bins) - 1) // 2
        stride = max(len(self._weighted_residual) * pair_count // _MAX_SCREENING_OPERATIONS, 1) | 1
        scores = _score_pairs(self._bins, self._weight, self._weighted_residual, stride)
        top_pairs = np.argsort(scores, axis=None)[::-1][:_MAX_PAIR_COUNT]
        # The universal threshold: about the largest z-score expected if no pair interacts.
        top_pairs = top_pairs[scores.flat[top_pairs] > np.sqrt(2 * np.log(max(pair_count, 2)))]
        self._pairs = np.column_stack(np.unravel_index(top_pairs, scores.shape)).astype(np.int32)
        for first, second in CELL_OF_BIN[self._bins[self._pairs]]:
            cells = (first * CELL_COUNT + second).astype(np.int32)
            total_weight = np.bincount(cells, self._weight, CELL_COUNT**2).astype(float)
            basis = build_pair_basis(total_weight, basis_count)
            self._pair_tables.append(
                make_table(
                    cells,
                    total_weight,
                    basis,
                    self._scale_range,
                    (0.0, _PAIR_INCLUSION_PROBABILITY),
                )
            )

    def compute_fitted(self) -> FloatArray:
        terms = (table.values.take(table.codes) for table in self._list_tables())
        return sum(terms, np.full(len(self._weighted_residual), self.constant))

    def compute_leverage(self, max_leverage: float = 0.8) -> FloatArray:
        """Return the approximate diagonal of the hat matrix.

        The cap `max_leverage` keeps leave-one-out corrections, `1 / (1 - leverage)`, bounded.
        """
        terms = (table.variances.take(table.codes) for table in self._list_tables())
        return np.asarray(
            np.minimum(self._weight * sum(terms, 1 / self._total_weight), max_leverage)
        )

    def get_feature_values(self, feature: int) -> FloatArray:
        """Return the main effect of `feature` in each bin."""
        return self._feature_tables[feature].values

    def compute_linear_effects(self) -> FloatArray:
        """Return each feature's linear effect per standard deviation of the feature."""
        projections = [
            table.values @ (table.total_weight * table.basis[:, 0])
            for table in self._feature_tables
        ]
        return np.asarray(np.divide(projections, self._total_weight))

    def build_function(self) -> AdditiveFunction:
        return AdditiveFunction(
            constant=float(self.constant),
            bin_effects=np.array([table.values for table in self._feature_tables]).reshape(
                -1, BIN_COUNT
            ),
            pairs=self._pairs,
            pair_effects=np.array([table.values for table in self._pair_tables]).reshape(
                -1, CELL_COUNT**2
            ),
            item_effects=self._item_table.values,
            bin_variance=np.array([table.variances for table in self._feature_tables]).reshape(
                -1, BIN_COUNT
            ),
            item_variance=self._item_table.variances,
        )

    def _list_tables(self) -> list[EffectTable]:
        has_multiple_items = len(self._item_table.total_weight) > 2
        return [*self._feature_tables, *self._pair_tables, *[self._item_table] * has_multiple_items]


@compile_kernel
def _sum_by_code(codes: Int32Array, weight: FloatArray, length: int) -> FloatArray:
    totals = np.zeros((len(codes), length))
    for j in range(len(codes)):
        for i in range(len(weight)):
            totals[j, codes[j, i]] += weight[i]
    return totals


@compile_kernel
def _score_pairs(
    bins: Int32Array, weight: FloatArray, weighted_residual: FloatArray, stride: int
) -> FloatArray:
    """Return the z-score of each feature pair's interaction, in the lower triangle.

    The residuals of every `stride`-th row are summed on an 8 x 8 and on a 4 x 4 grid. Their
    chi-squared statistics are standardized by `(statistic - df) / sqrt(2 * df)`, with df = 56 and
    12, and the larger is the score.
    """
    scores, sums = np.zeros((len(bins), len(bins))), np.empty((2, 64 + 16))
    octiles = np.empty((len(bins), (len(weighted_residual) + stride - 1) // stride), np.uint8)
    for j in range(len(bins)):
        for i in range(octiles.shape[1]):
            octiles[j, i] = CELL_OF_BIN[bins[j, i * stride]] * 8 // CELL_COUNT
    for first in range(len(bins)):
        for second in range(first):
            sums[:] = 0
            for i in range(octiles.shape[1]):
                cell = 8 * octiles[first, i] + octiles[second, i]
                sums[0, cell] += weighted_residual[i * stride]
                sums[1, cell] += weight[i * stride]
            fine_statistic, coarse_statistic = 0.0, 0.0
            for cell in range(64):
                fine_statistic += sums[0, cell] ** 2 / (sums[1, cell] + 1e-300)
                for k in range(2):
                    sums[k, 64 + cell // 16 * 4 + cell % 8 // 2] += sums[k, cell]
            for cell in range(64, 80):
                coarse_statistic += sums[0, cell] ** 2 / (sums[1, cell] + 1e-300)
            scores[first, second] = max(
                (fine_statistic - 56) / np.sqrt(112), (coarse_statistic - 12) / np.sqrt(24)
            )
    return scores
