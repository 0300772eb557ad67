"""Detection of items that are sums of other items, such as an "All stores" among the stores."""

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.grouping import compute_group_codes
from sepfit.core.headers import UNKNOWN, parse_header
from sepfit.core.labels import factorize_labels
from sepfit.sales.recipe import ColumnRoles, ItemLabels

_SAMPLE_ROW_COUNT, _MAX_SUBTOTAL_LABEL_COUNT = 30_000, 300  # Bounds on the run time.

_SUM_RTOL = 0.005  # Allows for rounded summands.
# A sum must hold in at least this many groups of rows beyond its free coefficients, and a grand
# total in over this fraction of its rows. Fewer could match by chance.
_MIN_MATCH_COUNT, _MIN_MATCH_FRACTION = 5, 0.9


def find_total_items(rows: pd.DataFrame, columns: ColumnRoles) -> ItemLabels:
    """Return the labels of each item column whose units are the sum of other labels' units.

    A label such as "All stores", without the unknown words of a name, may also exceed that sum,
    as if some stores were not listed.
    """
    if columns.time is None:
        return {}
    times = rows[columns.time]
    step = 1 + len(rows) // _SAMPLE_ROW_COUNT
    periods = np.sort(times.unique())
    rows = rows[times.isin(periods[:: max(min(step, len(periods) // (2 * _MIN_MATCH_COUNT)), 1)])]
    units, total_items = rows[columns.units].fillna(0).to_numpy(float), {}
    for name in columns.item:
        codes, labels = factorize_labels(rows[[name]])
        groups = compute_group_codes(rows, [key for key in columns.keys if key != name])
        says_total = np.array(
            [parse_header(label) & {"total", UNKNOWN} == {"total"} for label in labels]
        )
        excess = 2 * units - np.bincount(groups, units)[groups]
        is_testable = (np.bincount(groups, units > 0)[groups] > 2) & (units > 0)
        is_match = (excess > -_SUM_RTOL * units) & (
            says_total[codes] | (excess < _SUM_RTOL * units)
        )
        match_counts, test_counts = (
            np.bincount(codes, mask) for mask in (is_testable & is_match, is_testable)
        )
        is_total = (match_counts >= _MIN_MATCH_COUNT) & (
            match_counts > _MIN_MATCH_FRACTION * test_counts
        )
        if len(labels) <= min(_MAX_SUBTOTAL_LABEL_COUNT, int(groups.max()) - _MIN_MATCH_COUNT):
            matrix = np.zeros((groups.max() + 1, len(labels)))
            np.add.at(matrix, (groups, codes), units)
            is_total |= _find_sum_columns(matrix)
        if is_total.any():
            total_items[name] = sorted(np.array(labels)[is_total].tolist())
    return total_items


def _find_sum_columns(matrix: FloatArray) -> BoolArray:
    """Return a mask of the columns that are each the sum of at least two other columns."""
    order, is_sum = np.argsort(matrix.sum(axis=0), kind="stable"), np.zeros(matrix.shape[1], bool)
    # The diagonal of R holds the norm of each column's residual on the smaller columns.
    residual_norms = np.abs(np.linalg.qr(matrix[:, order], "r").diagonal())
    is_dependent = residual_norms < _SUM_RTOL * np.linalg.norm(matrix[:, order], axis=0)
    for rank in np.flatnonzero(is_dependent):
        total, summands = matrix[:, order[rank]], matrix[:, order[:rank][~is_dependent[:rank]]]
        weights = np.linalg.lstsq(summands, total)[0].round()
        is_sum[order[rank]] = (
            weights.sum() >= 2
            and np.isin(weights, [0, 1]).all()
            and np.count_nonzero(total) >= 2 * _MIN_MATCH_COUNT
            and np.abs(total - summands @ weights).sum() < _SUM_RTOL * total.sum()
        )
    return is_sum
