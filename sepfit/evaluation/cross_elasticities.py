"""The elasticities of each item's sales to the prices of other items and of competitors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.errors import InputError
from sepfit.core.grouping import compute_group_codes, factorize_pairs
from sepfit.evaluation.items import format_item_names, select_group_columns, select_typical_rows
from sepfit.model.cross.shelf import GainError, ShelfResponse
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.sales.table import SalesTable

_MAX_PAIR_COUNT = 5_000_000  # The table is quadratic in the size of a shelf.
_RELATIVE_STEP = 1e-4  # Of the central difference in price.
# The relative standard deviation of a pair's elasticity about that of its nests, since items do not
# lose exactly in proportion to their sizes. It is calibrated on generated nested logit shelves.
_PAIR_ERROR = 0.15
_COLUMNS = ["changed_item", "affected_item", "elasticity", "elasticity_lower", "elasticity_upper"]


def estimate_cross_elasticities(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Tabulate how each active item's sales respond to the other prices, in the next period.

    An elasticity is the percentage by which the affected item's sales rise if the changed item's
    regular price rises by 1%, with all other prices fixed.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The fitted model.
    sales : SalesTable
        The sales, from `read_sales`.
    by : str or sequence of str, optional
        Columns to group the items by. All prices of the changed group then rise together, and the
        affected group's units are valued at their prices. A group's entry for itself is what its
        items win from each other, without their own elasticities. An empty list gives one group.
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    DataFrame
        `changed_item`, `affected_item`, and `elasticity` with its `_lower` and `_upper` bounds.
        Items are named by their keys, joined by " / ". There is a row for each pair of substitutes,
        and for each competitor, whose column is the changed item. Other pairs do not interact, or
        are in one product line.

    Raises
    ------
    InputError
        If a column of `by` does not exist or varies within an item, `level` is not between 0 and 1,
        `sales` lacks a training column, or there would be over five million rows.
    """
    rows = select_typical_rows(sales) if sales.roles["time"] is None else sales.next_period()
    shelf = model.shelf_response(rows, promoted=False)
    if by is None:
        groups, names = np.arange(len(rows)), format_item_names(sales, rows)
    else:
        keys = select_group_columns(sales, rows, [by] if isinstance(by, str) else by)
        keys = keys.loc[rows.index] if sales.roles["time"] is None else keys
        groups = compute_group_codes(keys, keys.columns.tolist())
        first_keys = keys[~pd.Index(groups).duplicated()].to_numpy()
        names = [" / ".join(map(str, parts)) or "all" for parts in first_keys]

    revenue = shelf.price * np.maximum(shelf.units(shelf.price), 1e-12)
    table = _tabulate_substitutes(shelf, groups, revenue, level)
    labels = np.array(names, object)
    tables = [table.assign(**{name: labels[table[name]] for name in _COLUMNS[:2]})]
    for competitor, has_price in zip(
        model.competitors_, shelf.competitors.is_settled.T, strict=True
    ):
        coverage = np.bincount(groups, revenue * has_price) / np.bincount(groups, revenue)
        values = np.outer([competitor.elasticity, *competitor.compute_interval(level)], coverage)
        tables.append(
            pd.DataFrame(dict(zip(_COLUMNS, [competitor.name, labels, *values], strict=True)))[
                coverage > 0
            ]
        )
    table = pd.concat(tables).astype(dict.fromkeys(_COLUMNS[:2], str))
    return table.sort_values(_COLUMNS[:2], ignore_index=True)


def _tabulate_substitutes(
    shelf: ShelfResponse, groups: IntArray, revenue: FloatArray, level: float
) -> pd.DataFrame:
    """Return the table for the pairs of `groups` that share a shelf, with group codes as names."""
    substitution, substitutes, response = shelf.substitution, shelf.substitutes, shelf.own_response
    is_first = ~pd.Index(factorize_pairs(substitutes.shelf, groups)).duplicated()
    pair_count = min(np.sum(np.bincount(substitutes.shelf, is_first) ** 2), (groups.max() + 1) ** 2)
    if pair_count > _MAX_PAIR_COUNT:
        raise InputError(
            f"The table would have {pair_count:,.0f} pairs of items; the limit is "
            f"{_MAX_PAIR_COUNT:,}. Group the items with `by` (--by), or fit with a category "
            "(--category)."
        )

    def build_indicator(values: FloatArray) -> sparse.csr_array:
        return sparse.csr_array((values, groups, np.arange(len(groups) + 1)))

    # The pairs come from an exact count, since the weighted sums cancel only up to rounding.
    ones = build_indicator(np.ones(len(groups)))
    changed, affected = substitutes.nestings[0].sum_over_pairs(ones, ones).nonzero()
    if not len(changed):
        return pd.DataFrame(
            dict.fromkeys(_COLUMNS[:2], changed) | dict.fromkeys(_COLUMNS[2:], np.zeros(0))
        )
    lower_effect, upper_effect = (
        response.price_effect(shelf.price * np.exp(sign * _RELATIVE_STEP)) for sign in (-1, 1)
    )
    slope = (lower_effect - upper_effect) / (2 * _RELATIVE_STEP)
    revenue_derivative = shelf.price * shelf.compute_unit_derivative(shelf.price)
    affected_weight = build_indicator(revenue_derivative / np.bincount(groups, revenue)[groups])
    gradient = np.transpose(
        [
            nesting.sum_over_pairs(build_indicator(slope * weight), affected_weight)[
                changed, affected
            ]
            for nesting, weight in zip(
                substitutes.nestings, substitutes.diversion_weight.T, strict=True
            )
        ]
    ).round(12)

    elasticity, critical_value = (
        gradient @ substitution.strength,
        response.compute_critical_value(level),
    )
    mean_error, covariance = substitution.strength_error, substitution.strength_covariance
    if substitution.failure_reason:
        mean_error, covariance = (
            np.full(shape, moment)
            for shape, moment in zip([1, (1, 1)], substitution.get_diversion_moments(), strict=True)
        )
    own = response.average_elasticity(revenue, groups, level=level)
    relative_error = np.nan_to_num(
        (own["elasticity_upper"] / own["elasticity"] - 1) / critical_value, posinf=0, neginf=0
    )
    variance = np.vecdot(gradient, gradient @ covariance)
    variance += elasticity**2 * (relative_error[changed] ** 2 + _PAIR_ERROR**2)
    lower, upper = GainError(gradient @ mean_error, np.sqrt(variance)).compute_bounds(
        elasticity, critical_value
    )
    return pd.DataFrame(
        dict(
            zip(_COLUMNS, [changed, affected, elasticity, np.maximum(lower, 0), upper], strict=True)
        )
    )
