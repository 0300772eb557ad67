"""The generated phone sales, and the sample file in `data/`."""

import numpy as np
import pandas as pd
import pytest

from sepfit.datasets import make_phone_sales
from tests.paths import ROOT

SAMPLE_PATH = ROOT / "data" / "phone_sales.csv"


def test_sample_file_matches_paper_dimensions():
    sample = pd.read_csv(SAMPLE_PATH, parse_dates=["date"])
    assert SAMPLE_PATH.stat().st_size < 5_000_000
    assert sample["sku"].nunique() == 678
    assert set(sample["date"].drop_duplicates().diff().dropna()) == {pd.Timedelta(days=2)}
    assert list(sample.columns) == list(make_phone_sales(n_items=1, n_periods=1).frame.columns)


def test_low_volume_item_share_matches_paper():
    frame = make_phone_sales(n_items=2000, random_state=3).frame
    assert (frame.groupby("sku")["units"].mean() < 5).mean() == pytest.approx(0.83, abs=0.02)


def test_true_expected_units_match_mean_of_generated_units(phones):
    expected = phones.truth.units()
    quartile = pd.qcut(expected, 4, labels=False)
    np.testing.assert_allclose(
        np.bincount(quartile, phones.frame["units"]), np.bincount(quartile, expected), rtol=0.06
    )


def test_prices_correlate_with_context_effect(phones):
    truth = phones.truth
    assert abs(np.corrcoef(truth.price / truth.list_price, truth.context_effect)[0, 1]) > 0.1


def test_random_state_determines_generated_data():
    reference, same_seed, other_seed = (
        make_phone_sales(n_items=5, random_state=seed).frame for seed in (4, 4, 5)
    )
    assert reference.equals(same_seed)
    assert not reference.equals(other_seed)
