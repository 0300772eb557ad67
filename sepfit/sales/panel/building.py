"""Aggregation of cleaned rows into a panel with one row per item and period."""

from dataclasses import dataclass

import pandas as pd

from sepfit.core.errors import format_quoted_list
from sepfit.core.grouping import compute_group_codes
from sepfit.sales.leakage.own_prices import get_item_mask
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.cleaning import drop_unpriced_rows, get_stockout_mask, require_rows
from sepfit.sales.panel.duplicates import drop_repeated_receipts, drop_repeated_rows
from sepfit.sales.panel.identification import check_stockouts
from sepfit.sales.panel.receipts import drop_partial_periods, merge_lines
from sepfit.sales.panel.returns import apply_return_signs, drop_cancellations, subtract_returns
from sepfit.sales.recipe import ColumnRoles, RowLayout
from sepfit.sales.schema.items import compute_duplicate_fraction

_STOCKOUT_COLUMN = "out of stock?"


@dataclass(frozen=True)
class SalesPanel:
    """The observed sales of each item and period, before gaps are filled with zeros.

    Attributes
    ----------
    rows : pandas.DataFrame
        One row per item and period, in time order.
    unavailable_keys : pandas.DataFrame
        The key columns of the rows dropped for a missing price or a stockout.
    line_columns : list of str
        The columns that vary between receipt lines of one item and day, such as the customer.
    """

    rows: pd.DataFrame
    unavailable_keys: pd.DataFrame
    line_columns: list[str]


def build_panel(
    rows: pd.DataFrame, columns: ColumnRoles, layout: RowLayout, notes: NoteLog
) -> SalesPanel:
    """Aggregate `rows` by item and period, net of returns and without stockouts."""
    units, price, time = columns.units, columns.price, columns.time
    for name, labels in layout.total_items.items():
        cause = (
            f'of {format_quoted_list(labels, max_count=3)}, which add up other values of "{name}"'
        )
        rows = notes.drop_rows(rows, get_item_mask(rows, {name: labels}), name, cause)
    is_unpriced = rows[price].isna() & (price not in columns.derived) & (not layout.has_receipts)
    unavailable_keys, line_columns = [rows.loc[is_unpriced, columns.keys]], list[str]()
    if layout.has_receipts or columns.line_type:
        rows = apply_return_signs(rows, columns, notes)
    rows = drop_unpriced_rows(rows, columns, notes)
    if columns.stock:
        # `merge_lines` averages float columns, so the flag is positive if any merged row had it.
        rows = rows.assign(
            **{_STOCKOUT_COLUMN: get_stockout_mask(rows, columns, columns.stock).astype(float)}
        )
    if columns.cost and layout.cost_is_total:
        rows = rows.assign(
            **{columns.cost: rows[columns.cost] / rows[units].mask(rows[units] == 0)}
        )

    if time is None:
        rows = notes.drop_rows(rows, rows[units] < 0, units, "with negative units")
    else:
        if layout.has_receipts:
            rows = drop_repeated_receipts(rows, columns, notes)
            rows = drop_cancellations(rows, columns, time, notes)
        elif compute_duplicate_fraction(rows, columns.keys):
            rows = drop_repeated_rows(rows, columns, time, layout.period is not None, notes)
        if layout.period is not None:
            rows = drop_partial_periods(rows, time, layout.period, notes)
        require_rows(rows, notes)
        rows, line_columns = merge_lines(rows, columns, time, layout, notes)
        rows = subtract_returns(rows, columns, notes)

    if rows[price].isna().any():
        filled_price = rows[price].groupby(compute_group_codes(rows, columns.item)).ffill()
        rows = notes.drop_rows(
            rows.assign(**{price: filled_price}),
            filled_price.isna(),
            price,
            "before the item's first price",
        )
    if columns.stock:
        is_stockout = rows.pop(_STOCKOUT_COLUMN) > 0
        check_stockouts(rows, is_stockout, columns, notes)
        unavailable_keys.append(rows.loc[is_stockout, columns.keys])
        rows = notes.drop_rows(rows, is_stockout, columns.stock, "out of stock")
    require_rows(rows, notes)
    return SalesPanel(
        rows,
        pd.concat(unavailable_keys),
        [name for name in line_columns if name != _STOCKOUT_COLUMN],
    )
