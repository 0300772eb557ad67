"""Sums over similar rows, against their definition by pairs."""

import numpy as np
import pytest
from scipy import sparse

from sepfit.core.grouping import factorize_pairs
from sepfit.model.cross.nests import Nesting


@pytest.mark.parametrize("seed", range(5))
def test_sums_match_pairwise_similarity(seed):
    rng = np.random.default_rng(seed)
    shelves, brands = rng.integers(3, size=(2, 40))
    lines = factorize_pairs(shelves, rng.integers(8, size=40))
    position, values = rng.normal(size=(2, 40))
    is_substitute = np.equal.outer(shelves, shelves) & ~np.equal.outer(lines, lines)
    membership = np.maximum(1 - np.abs(position[:, None] - np.arange(-5, 6)), 0)
    cases = [
        (
            Nesting.from_codes(factorize_pairs(shelves, brands), lines),
            np.equal.outer(brands, brands),
        ),
        (Nesting.from_positions(shelves, position, lines), membership @ membership.T),
    ]
    identity = sparse.eye_array(40, format="csr")
    for nesting, similarity in cases:
        expected = similarity * is_substitute
        np.testing.assert_allclose(
            nesting.sum_over_substitutes(values), expected @ values, atol=1e-12
        )
        np.testing.assert_allclose(
            nesting.sum_over_pairs(identity, identity).toarray(), expected, atol=1e-12
        )
