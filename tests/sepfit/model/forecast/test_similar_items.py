"""Predictions for new items from crossed and nested attributes."""

import numpy as np
import pandas as pd
import pytest

from sepfit.model.forecast.similar_items import SimilarItems


def test_predictive_variance_matches_error_for_seen_and_unseen_families():
    rng = np.random.default_rng(0)
    family, size = np.indices((600, 4)).reshape(2, -1)
    items = pd.DataFrame({"family": family, "brand": family % 5, "size": size})
    values = items["brand"].to_numpy() + 0.3 * size + rng.normal(0, 0.2, 600)[family]
    values += rng.normal(0, 0.1, len(items))
    is_unseen_family = family >= 300
    is_unseen_size = ~is_unseen_family & (size == family % 4)
    observed = np.where(is_unseen_family | is_unseen_size, np.nan, values)
    mean, variance = SimilarItems.fit(items, [["family"], ["brand"], ["size"]], observed).predict(
        items
    )
    for mask, expected in [(is_unseen_family, 0.05), (is_unseen_size, 0.013)]:
        assert np.mean((values - mean)[mask] ** 2) == pytest.approx(expected, rel=0.25)
        assert variance[mask].mean() == pytest.approx(expected, rel=0.25)


def test_single_item_gives_wide_prediction():
    items = pd.DataFrame({"brand": ["a"]})
    mean, variance = SimilarItems.fit(items, [["brand"]], np.array([2.0])).predict(items)
    assert mean.item() == 2
    assert variance.item() > 0.1
