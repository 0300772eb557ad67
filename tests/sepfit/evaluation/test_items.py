"""`segment_elasticities` against values computed from its input table."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sepfit

SUMMARY_COLUMNS = [
    "segment",
    "items",
    "identified_share",
    "median_elasticity",
    "steepest_tenth",
    "flattest_tenth",
]


@pytest.fixture
def item_table():
    """Interleaved segments. Including an unidentified item would change every quantile."""
    rows = [
        ("tea", -1.0, True),
        ("coffee", -0.5, True),
        ("tea", -50.0, False),
        ("tea", -6.0, True),
        ("coffee", -1.5, True),
        ("tea", -2.0, True),
    ]
    return pd.DataFrame(rows, columns=["segment", "elasticity", "identified"])


def assert_summary_equal(item_table, expected_rows):
    expected = pd.DataFrame(expected_rows, columns=SUMMARY_COLUMNS)
    assert_frame_equal(sepfit.segment_elasticities(item_table), expected, check_dtype=False)


def test_counts_include_all_items_and_quantiles_only_identified_items(item_table):
    # Linear interpolation in [-6, -2, -1]: -6 + 0.2 * 4 = -5.2 and -2 + 0.8 * 1 = -1.2.
    expected_rows = [("coffee", 2, 1.0, -1.0, -1.4, -0.6), ("tea", 4, 0.75, -2.0, -5.2, -1.2)]
    assert_summary_equal(item_table, expected_rows)


def test_segment_without_identified_items_has_missing_quantiles(item_table):
    item_table.loc[item_table["segment"] == "tea", "identified"] = False
    expected_rows = [("coffee", 2, 1.0, -1.0, -1.4, -0.6), ("tea", 4, 0.0, np.nan, np.nan, np.nan)]
    assert_summary_equal(item_table, expected_rows)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_missing_segments_are_grouped_as_none(item_table, dtype):
    segments = item_table["segment"].astype(dtype)
    item_table["segment"] = segments.mask(segments == "coffee")
    expected_rows = [("none", 2, 1.0, -1.0, -1.4, -0.6), ("tea", 4, 0.75, -2.0, -5.2, -1.2)]
    assert_summary_equal(item_table, expected_rows)


def test_integer_segments_can_be_mixed_with_missing_segments(item_table):
    item_table["segment"] = item_table["segment"].map({"tea": 1}).astype("Int64")
    expected_rows = [(1, 4, 0.75, -2.0, -5.2, -1.2), ("none", 2, 1.0, -1.0, -1.4, -0.6)]
    assert_summary_equal(item_table, expected_rows)


def test_table_without_segment_column_is_summarized_as_all(item_table):
    # The identified values are [-6, -2, -1.5, -1, -0.5]; the deciles are at indices 0.4 and 3.6.
    unsegmented_table = item_table.drop(columns="segment").set_axis(list("abcdef"))
    assert_summary_equal(unsegmented_table, [("all", 6, 5 / 6, -1.5, -4.4, -0.7)])


def test_input_table_is_not_mutated(item_table):
    item_table.loc[0, "segment"] = None
    original = item_table.copy()
    sepfit.segment_elasticities(item_table)
    assert_frame_equal(item_table, original)


def test_summary_matches_segments_and_elasticities_of_fitted_model(phone_model, phone_sales):
    rows = phone_sales.current_rows
    segments = phone_model.segments(rows).to_numpy()
    estimates = phone_model.price_response(rows, promoted=False).elasticity(rows["price"])
    expected_rows = []
    for segment, group in estimates.groupby(segments):
        quantiles = np.quantile(group["elasticity"][group["identified"]], [0.5, 0.1, 0.9])
        expected_rows.append((segment, len(group), group["identified"].mean(), *quantiles))
    assert len(expected_rows) > 1
    assert_summary_equal(sepfit.item_elasticities(phone_model, phone_sales), expected_rows)
