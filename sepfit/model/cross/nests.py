"""Nests: the groups of similar rows within a shelf, between which sales are diverted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.grouping import factorize_pairs

# In a nested logit with the correlation s, a row's weight is its size over that of its substitutes
# plus (1 - s) times its own. This is that factor at s = 0.5. It bounds the weight of a row whose
# nest is almost empty.
OWN_SIZE_FACTOR = 0.5


@dataclass(frozen=True)
class Nesting:
    """A similarity between rows, factored so that sums over all pairs take linear time.

    The similarity matrix is `nests @ nests.T - lines @ lines.T`. `nests` holds each row's
    membership of each nest, and `lines` the same split by product line, so that the rows of one
    line are not substitutes.
    """

    nests: sparse.csr_array
    lines: sparse.csr_array

    @classmethod
    def from_codes(cls, nests: IntArray, lines: IntArray) -> Self:
        """Make rows with the same code in `nests` similar. `lines` must differ between shelves."""
        return cls._from_memberships(nests[:, None], np.ones((len(nests), 1)), lines)

    @classmethod
    def from_positions(cls, shelves: IntArray, position: FloatArray, lines: IntArray) -> Self:
        """Make rows of a shelf similar by closeness of `position`, up to a distance of about 1.5.

        A row belongs to the nests of the two adjacent integers, with triangular weights.
        """
        lower = np.floor(position).astype(np.int64)
        nests = factorize_pairs(shelves.repeat(2), np.column_stack([lower, lower + 1]).ravel())
        membership = np.column_stack([1 + lower - position, position - lower])
        return cls._from_memberships(nests.reshape(-1, 2), membership, lines)

    @classmethod
    def _from_memberships(cls, nests: IntArray, membership: FloatArray, lines: IntArray) -> Self:
        row_starts = np.arange(0, nests.size + 1, nests.shape[1])
        line_nests = factorize_pairs(lines.repeat(nests.shape[1]), nests.ravel())
        return cls(
            sparse.csr_array((membership.ravel(), nests.ravel(), row_starts)),
            sparse.csr_array((membership.ravel(), line_nests, row_starts)),
        )

    def __getitem__(self, rows: IntArray) -> Self:
        return type(self)(self.nests[rows], self.lines[rows])

    def sum_over_substitutes(self, values: FloatArray) -> FloatArray:
        """Return each row's sum of the other lines' `values`, weighted by similarity."""
        return np.asarray(self.nests @ (values @ self.nests) - self.lines @ (values @ self.lines))

    def sum_over_pairs(self, left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
        """Return `left.T @ similarity @ right`."""
        nest_sums, line_sums = (
            (left.T @ membership) @ (membership.T @ right)
            for membership in (self.nests, self.lines)
        )
        return sparse.csr_array(nest_sums - line_sums)


@dataclass(frozen=True)
class SubstituteGroups:
    """Each row's `shelf` code, its `line` code (distinct across shelves), `size` and nests.

    The first of `nestings` has one nest for each shelf.
    """

    shelf: IntArray
    line: IntArray
    size: FloatArray
    nestings: list[Nesting]

    def __getitem__(self, rows: IntArray) -> Self:
        nestings = [nesting[rows] for nesting in self.nestings]
        return type(self)(self.shelf[rows], self.line[rows], self.size[rows], nestings)

    def sum_over_substitutes(self, values: FloatArray) -> FloatArray:
        """Return each row's sum of `values` over its substitutes, with a column for each nesting.

        `values` has one column for all nestings, or one for each.
        """
        columns = np.broadcast_to(values.T, (len(self.nestings), len(values)))
        pairs = zip(self.nestings, columns, strict=True)
        return np.transpose([nesting.sum_over_substitutes(column) for nesting, column in pairs])

    def sum_weighted_effects(self, effect: FloatArray) -> FloatArray:
        """Return each row's sums of its substitutes' `effect` times their `diversion_weight`."""
        return self.sum_over_substitutes(self.diversion_weight * effect[:, None])

    @cached_property
    def diversion_weight(self) -> FloatArray:
        """Each row's size relative to its substitutes' in each nesting; 0 if it has none there."""
        size, total_size = self.size[:, None], self.sum_over_substitutes(self.size)
        own_size = size * OWN_SIZE_FACTOR * (np.arange(len(self.nestings)) > 0)
        return np.asarray(size / np.where(total_size > 1e-9 * size, total_size + own_size, np.inf))
