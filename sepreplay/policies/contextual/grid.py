"""The partition of the context space into bins. Only visited bins use memory."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.jit import compile_kernel
from sepfit.core.validation import check_integer, check_positive, check_row_values
from sepreplay.policies import ridge
from sepreplay.policies.base import KernelPolicy
from sepreplay.policies.contextual.bins import BinnedRegression, make_bins
from sepreplay.policies.terms import Terms

Groups = Sequence[Sequence[int]]

# The limit per bin, since memory and update time are quadratic in the coefficient count.
MAX_COEFFICIENT_COUNT = 200
# The ridge penalty of Algorithms 1 and 4, for which the paper gives no value.
PENALTY = 1e-3
# Algorithms 5 and 6 use unpenalized means, which this penalty changes in the eighth digit.
NEGLIGIBLE_PENALTY = 1e-8


def count_bins_per_side(n_features: int, horizon: int, smoothness: float, lipschitz: float) -> int:
    """Return M of Theorem 1, `ceil((L**2 * T)**(1 / (d + 2 * k_g)))`."""
    return math.ceil(math.pow(lipschitz**2 * horizon, 1 / (n_features + 2 * smoothness)) - 1e-9)


def list_monomials(columns: Sequence[int], smoothness: float) -> list[tuple[int, ...]]:
    """Return the monomials in `columns` of degree below `smoothness`, as tuples of factors."""
    degree = math.ceil(smoothness) - 1
    if (coefficient_count := math.comb(len(columns) + degree, degree)) > MAX_COEFFICIENT_COUNT:
        raise InputError(
            f"A smoothness of {smoothness:g} in {len(columns)} features needs "
            f"{coefficient_count:,} coefficients in every bin; the limit is "
            f"{MAX_COEFFICIENT_COUNT}. Lower smoothness or use fewer features."
        )
    return [
        factors
        for power in range(degree + 1)
        for factors in combinations_with_replacement(columns, power)
    ]


class ContextGrid:
    """A regular grid on the unit cube of each feature group.

    `smoothness` is the paper's k_g and `lipschitz` its L. `shape` is the number of groups and the
    largest number of monomials in a group.
    """

    def __init__(
        self,
        n_features: int,
        groups: Groups,
        horizon: int,
        smoothness: ArrayLike,
        lipschitz: ArrayLike,
    ) -> None:
        check_integer(horizon, "horizon")
        _check_groups(groups, n_features)
        smoothness_by_group = _broadcast_to_groups(smoothness, len(groups), "smoothness")
        lipschitz_by_group = _broadcast_to_groups(lipschitz, len(groups), "lipschitz")
        monomials = [
            list_monomials(*arguments)
            for arguments in zip(groups, smoothness_by_group, strict=True)
        ]

        self.shape = len(groups), max(map(len, monomials))
        self._group_by_feature, self._bins_per_side = np.zeros((2, n_features), np.int64)
        # Index `n_features` refers to a constant 1, which pads a monomial's factors. The next index
        # refers to a constant 0, which pads a group's monomials.
        self._factors = np.full((*self.shape, math.ceil(max(smoothness_by_group))), n_features)
        for k, columns in enumerate(groups):
            self._group_by_feature[list(columns)] = k
            self._bins_per_side[list(columns)] = count_bins_per_side(
                len(columns), horizon, smoothness_by_group[k], lipschitz_by_group[k]
            )
            self._factors[k, len(monomials[k]) :] = n_features + 1
            for m, factors in enumerate(monomials[k]):
                self._factors[k, m, : len(factors)] = factors
        self._index_by_key: dict[int, int] = {}

    def locate_rows(self, contexts: FloatArray) -> tuple[FloatArray, int]:
        """Return the rows' features for `BinnedRegression`, and the count of visited bins."""
        features, keys = _compute_bin_features(
            contexts, self._group_by_feature, self._bins_per_side, self._factors
        )
        index_by_key, width = self._index_by_key, self.shape[1] + 1
        features.reshape(-1)[width - 1 :: width] = [
            index_by_key.setdefault(key, len(index_by_key)) for key in keys.tolist()
        ]
        return features, len(index_by_key)


@compile_kernel
def _compute_bin_features(
    contexts: FloatArray, group_by_feature: IntArray, bins_per_side: IntArray, factors: IntArray
) -> tuple[FloatArray, IntArray]:
    """Return the monomials of the offsets from the bin centers, and a 64-bit hash of each bin."""
    (row_count, n_features), (group_count, monomial_count, degree) = contexts.shape, factors.shape
    features = np.ones((row_count, group_count * (monomial_count + 1)))
    keys, offsets = np.empty(row_count * group_count, np.int64), np.zeros(n_features + 2)
    offsets[n_features] = 1
    for i in range(row_count):
        for k in range(group_count):
            keys[i * group_count + k] = (k + 1) << 40
        for j in range(n_features):
            clipped = min(max(contexts[i, j], 0.0), 1.0)
            cell = min(int(clipped * bins_per_side[j]), bins_per_side[j] - 1)
            offsets[j] = clipped - (cell + 0.5) / bins_per_side[j]
            key = (keys[i * group_count + group_by_feature[j]] + cell) * 0x2545F4914F6CDD1D
            keys[i * group_count + group_by_feature[j]] = key ^ (key >> 29)
        for k in range(group_count):
            for m in range(monomial_count):
                for power in range(degree):
                    features[i, k * (monomial_count + 1) + m] *= offsets[factors[k, m, power]]
    return features, keys


class BinningPolicy(KernelPolicy):
    """A policy whose `state.bins` is a `BinnedRegression` on a `ContextGrid`."""

    state: Any

    def _make_bins(
        self, grid: ContextGrid, penalty: float, *, is_centered: bool, is_shrunk: bool
    ) -> BinnedRegression:
        self._grid, self._penalty = grid, penalty
        return make_bins(
            *grid.shape, penalty, is_centered=is_centered or is_shrunk, is_shrunk=is_shrunk
        )

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        features, bin_count = self._grid.locate_rows(contexts)
        if bin_count > len((bins := self.state.bins).ridges.sums):
            extended = bins._replace(
                ridges=ridge.extend_ridges(bins.ridges, bin_count, self._penalty)
            )
            self.state = self.state._replace(bins=extended)
        return features


def make_single_group(n_features: int) -> Groups:
    """Return one group that contains all the features."""
    return [range(n_features)]


def resolve_groups(groups: Groups | None, n_features: int) -> Groups:
    """Return `groups`, or by default one group per feature."""
    return groups if groups is not None else [[j] for j in range(n_features)] or [[]]


def _check_groups(groups: Groups, n_features: int) -> None:
    try:
        listed_columns = sorted(
            check_integer(j, "A column", minimum=0) for group in groups for j in group
        )
    except TypeError:
        listed_columns = None
    if listed_columns != list(range(n_features)) or not len(groups):
        raise InputError(
            f"groups must be lists that name each column from 0 to {n_features - 1} once, such as "
            f"[[0, 1], [2]], not {groups!r}."
        )


def _broadcast_to_groups(value: ArrayLike, group_count: int, name: str) -> list[float]:
    return [
        check_positive(entry, name) for entry in check_row_values(value, group_count, name).tolist()
    ]
