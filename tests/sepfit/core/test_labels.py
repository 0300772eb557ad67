"""Row keys, label matching and parsing of flag columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepfit import InputError, SeparableDemandRegressor, read_sales
from sepfit.core.grouping import argsort_groups, compute_row_keys, count_distinct, factorize_rows
from sepfit.core.labels import get_active_mask, match_labels


@given(
    seed=st.integers(0, 10**6),
    value_count=st.sampled_from([1, 3, 500]),
    column_count=st.integers(1, 9),
)
def test_row_keys_preserve_distinct_count_and_sort_order(seed, value_count, column_count):
    rows = pd.DataFrame(np.random.default_rng(seed).integers(value_count, size=(200, column_count)))
    rows = rows.sample(300, replace=True, random_state=seed, ignore_index=True)

    assert count_distinct(compute_row_keys(rows)) == len(rows.drop_duplicates())
    order = np.argsort(compute_row_keys(rows, preserve_order=True), kind="stable")
    assert order.tolist() == rows.sort_values(list(rows), kind="stable").index.tolist()
    codes = factorize_rows(rows)
    assert argsort_groups(codes).tolist() == np.argsort(codes, kind="stable").tolist()


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_get_active_mask_treats_negative_labels_as_inactive(dtype):
    inactive_labels, active_labels = (
        ["N", "NO", "false", " No ", "NONE", "n/a", "0", "", None],
        ["Y", "true", "F", "1"],
    )
    assert (
        get_active_mask(pd.Series(inactive_labels + active_labels, dtype=dtype)).tolist()
        == [False] * 9 + [True] * 4
    )


def test_match_labels_distinguishes_coexisting_zero_padded_ids():
    assert match_labels(["007", "7"], ["007"]).tolist() == [0, -1]


@pytest.mark.parametrize(
    ("label", "known_labels", "message"),
    [("7", ["07", "007"], "leading zeros"), ("4.00638E+12", ["4006381333931"], "rounded")],
)
def test_ambiguous_or_rounded_id_raises_input_error(label, known_labels, message):
    with pytest.raises(InputError, match=message):
        match_labels([label], known_labels)


def test_model_matches_ids_without_leading_zeros(shop):
    shop["sku"] = shop["sku"].map({"ale": "001", "cider": "002", "porter": "003", "stout": "004"})
    sales = read_sales(shop)
    model = SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    stripped = read_sales(shop.astype({"sku": int}), recipe=sales.recipe)
    np.testing.assert_array_equal(model.predict(stripped.X), model.predict(sales.X))
