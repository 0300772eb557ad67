"""Detection of product lines: groups of products whose prices change together."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.differences import ConsecutiveRowPairs, is_same_product_line
from sepfit.core.grouping import compute_group_codes
from sepfit.model.price.summary import Residuals
from sepfit.model.rows import InputSchema
from sepfit.model.training import TrainingData

# The residualized price effects must correlate too, so that a common season does not form a line.
_MIN_RESIDUAL_CORRELATION = 0.5
# Each product is compared with at least this many on either side, which keeps the cost linear.
_NEIGHBOR_COUNT = 64
_MIN_LOG_CHANGE = 1e-6  # A smaller change of the log price is rounding error.


def find_item_lines(
    frame: pd.DataFrame, schema: InputSchema, data: TrainingData, residuals: Residuals
) -> list[int]:
    """Return each item's line code, followed by -1 for unseen items.

    `data` must have items and periods.
    """
    assert data.items is not None
    assert data.periods is not None
    roles, first_row_mask = schema.roles, ~pd.Index(data.items).duplicated()
    items = pd.DataFrame(
        {
            "product": compute_group_codes(frame[first_row_mask], roles.product),
            "category": compute_group_codes(frame[first_row_mask], roles.category),
            "price": schema.usual_price[:-1],
        }
    )
    sorted_products = items.groupby("product").median().sort_values(["category", "price"])
    products = sorted_products.index.get_indexer(pd.Index(items["product"]))
    pairs = ConsecutiveRowPairs.from_periods(data.items, data.periods)
    log_change = np.zeros(len(frame))
    log_change[pairs.later] = np.nan_to_num(pairs.compute_log_difference(data.rows.price))
    lines = find_lines(
        products[data.items],
        roles.compute_shelf_codes(frame),
        log_change,
        residuals.residualized_price_effect,
    )
    return [*lines[products].tolist(), -1]


def find_lines(
    products: IntArray, shelves: IntArray, log_change: FloatArray, residualized_effect: FloatArray
) -> IntArray:
    """Return a line code for each product.

    Each row is a product on a shelf, with its log price change and its residualized price effect.
    Only products with nearby codes are compared, so sort the codes by category and price.
    """
    series = [
        np.ones(len(log_change)),
        1.0 * (np.abs(log_change) > _MIN_LOG_CHANGE),
        log_change,
        residualized_effect,
    ]
    matrices = [sparse.csr_array((values, (products, shelves))) for values in series]
    product_count, edges = int(products.max()) + 1, []
    for start in range(0, product_count, _NEIGHBOR_COUNT):
        presence, change_indicators, changes, residuals = (
            matrix[start : start + 2 * _NEIGHBOR_COUNT] for matrix in matrices
        )
        is_same_line = is_same_product_line(
            _correlate_rows(changes, presence), _multiply_rows(change_indicators, change_indicators)
        )
        is_same_line &= _correlate_rows(residuals, presence) > _MIN_RESIDUAL_CORRELATION
        edges.append(start + np.argwhere(is_same_line))
    sources, targets = np.vstack(edges).T
    return find_components(sources, targets, product_count)


def find_components(sources: IntArray, targets: IntArray, node_count: int) -> IntArray:
    """Return each node's connected component, given undirected edges `sources`-`targets`."""
    adjacency = sparse.coo_array(
        (np.ones(len(sources)), (sources, targets)), shape=(node_count, node_count)
    )
    return np.asarray(connected_components(adjacency, directed=False)[1], np.int64)


def _multiply_rows(left: sparse.csr_array, right: sparse.csr_array) -> FloatArray:
    """Return the inner products of the first `_NEIGHBOR_COUNT` rows of `left` with `right`."""
    return np.asarray((left[:_NEIGHBOR_COUNT] @ right.T).toarray())


def _correlate_rows(values: sparse.csr_array, presence: sparse.csr_array) -> FloatArray:
    """Return the uncentered correlation of product pairs over the shelves that carry both."""
    squares: sparse.csr_array = values.power(2)
    squared_norm_product = _multiply_rows(squares, presence) * _multiply_rows(presence, squares)
    return np.asarray(
        _multiply_rows(values, values) / np.sqrt(np.maximum(squared_norm_product, 1e-30))
    )
