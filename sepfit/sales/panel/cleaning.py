"""Parsing and validation of the role columns, and removal of rows that are not sales."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from sepfit.core.errors import InputError
from sepfit.core.headers import format_option_name, parse_header
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import read_times
from sepfit.sales.io.numbers import read_flags, read_numbers
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.periods import find_outlying_times
from sepfit.sales.panel.returns import drop_canceled_sales
from sepfit.sales.recipe import ColumnRoles, Notation
from sepfit.sales.schema.adjustments import adjust_price
from sepfit.sales.schema.items import normalize_spellings, read_item_labels
from sepfit.sales.schema.vocabulary import TOTAL_PATTERN

# A derived column is rounded to 6 decimals. Derived units that are all within 0.02 of an integer
# are counts, and the difference is attributed to rounding of the revenue and the price.
_DERIVED_DECIMAL_COUNT, _INTEGER_TOLERANCE = 6, 0.02
# Guards against chance equality with a sum: over a third of the rows labeled as totals must match
# their group's sum, and an unlabeled last row is only tested in a table of at least 6 rows.
_MIN_SUBTOTAL_MATCH_FRACTION, _MIN_GRAND_TOTAL_ROW_COUNT = 1 / 3, 6


def clean_rows(
    cells: pd.DataFrame, columns: ColumnRoles, notation: Notation, notes: NoteLog
) -> tuple[pd.DataFrame, Notation]:
    """Parse the role columns, and drop rows that are not sales of an item in a period.

    The returned notation is `notation` with the `dayfirst` value used to parse the dates.
    """
    rows = _drop_non_data_rows(cells, columns, notes)
    for role in ("price", "units", "revenue", "cost", "regular_price"):
        if (name := getattr(columns, role)) in rows.columns:
            # Accounting number formats display 0 as "-".
            dash_value = 0.0 if role in ("units", "revenue") else np.nan
            rows[name] = read_numbers(
                rows[name], notation.decimal, format_option_name(role), dash_value=dash_value
            )
            # A ledger books sales as stock going out, or as credits.
            if role in ("units", "revenue") and (rows[name] < 0).mean() > 0.5:
                rows[name] = -rows[name]
                notes.add_note(
                    "guess", name, f'Sales are negative in "{name}", so its signs are reversed.'
                )
    if columns.stock:
        stock_flags = read_flags(DistinctValues.from_column(rows[columns.stock]))
        rows[columns.stock] = (
            read_numbers(rows[columns.stock], notation.decimal, "--stock")
            if stock_flags is None
            else stock_flags
        )
    if columns.blank_is_regular:
        price = rows[columns.price]
        rows[columns.price] = price.where(price > 0, rows[columns.regular_price])
        notes.add_note(
            "guess", "price", f'Where "{columns.price}" is blank, the price is the regular one.'
        )
    for name in set(columns.derived) - set(rows.columns):
        rows[name] = _derive_column(name, rows, columns, notes)

    for name, kind in columns.price_adjustments.items():
        values = read_numbers(rows[name], notation.decimal, None, allow_percentages=True)
        price = adjust_price(rows[columns.price], rows[columns.units], values, kind)
        rows[columns.price] = price.round(_DERIVED_DECIMAL_COUNT)
        effect = (
            "divided by the bundle size"
            if kind == "bundle size"
            else f"net of the discount ({kind})"
        )
        reason = f'The price paid, "{columns.price}", is {effect} "{name}" (--exclude "{name}").'
        notes.add_note("guess", "price", reason)
    if columns.status:
        rows = drop_canceled_sales(rows, columns.units, columns.status, notes)

    if time := columns.time:
        times = read_times(
            rows[time],
            notation.dayfirst,
            rows.get(columns.year),
            rows.get(columns.month),
            is_quarterly=columns.is_quarterly,
        )
        if times.dayfirst is not None and times.dayfirst != notation.dayfirst:
            first_field = "day" if times.dayfirst else "month"
            notes.add_note(
                "guess", "dayfirst", f'The dates in "{time}" have the {first_field} first.'
            )
        notation = replace(notation, dayfirst=times.dayfirst)
        rows[time] = times.values
        rows = notes.drop_rows(rows, rows[time].isna(), time, f'with no "{time}"')
        if not is_datetime64_any_dtype(rows[time]):
            _reject_wrapped_weeks(rows[time])
            rows[time] = downcast_to_integer(rows[time])
        reason = "dated far from all the others, as after a typing error"
        rows = notes.drop_rows(rows, find_outlying_times(rows[time]), time, reason)

    rows = notes.drop_rows(
        rows, _find_subtotal_rows(rows, columns), columns.units, "that add up other rows"
    )
    for name in columns.item:
        labels = read_item_labels(rows[name])
        if labels.hasnans:
            rows = notes.drop_rows(rows, labels.isna(), name, f'with no "{name}"')
            labels = read_item_labels(rows[name])
        rows[name] = normalize_spellings(
            labels, notes, rows[[key for key in columns.keys if key != name]]
        )

    require_rows(rows, notes)
    return rows, notation


def drop_unpriced_rows(rows: pd.DataFrame, columns: ColumnRoles, notes: NoteLog) -> pd.DataFrame:
    """Drop rows with a missing or non-positive price, or with missing units."""
    units, price = rows[columns.units], rows[columns.price]
    # A price derived from revenue is undefined at zero units; `build_panel` forward-fills it.
    is_fillable = (units == 0) & (columns.price in columns.derived)
    keep_mask = np.ones(len(rows), bool)
    for drop_mask, subject, reason in [
        (price.isna() & ~is_fillable, columns.price, "with no price, as not on sale"),
        (price <= 0, columns.price, "with a price at or below zero"),
        (units.isna(), columns.units, "with no units"),
    ]:
        notes.record_dropped_rows(rows.index[drop_mask & keep_mask], subject, reason)
        keep_mask &= ~drop_mask.to_numpy()
    rows = rows[keep_mask]
    require_rows(rows, notes)
    return rows


def require_rows(rows: pd.DataFrame, notes: NoteLog) -> None:
    """Raise `InputError` if `rows` is empty, quoting the `notes` about dropped rows."""
    if rows.empty:
        reasons = " ".join(note.reason for note in notes if note.kind == "rows set aside")
        raise InputError(f"No row is left to use. {reasons}")


def downcast_to_integer(values: pd.Series) -> pd.Series:
    """Return `values` as int64 if all are exactly representable integers, else unchanged."""
    return values.astype(np.int64) if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values


def get_stockout_mask(
    rows: pd.DataFrame, columns: ColumnRoles, stock_column: str
) -> pd.Series[bool]:
    """Return a mask of the rows in which the item was out of stock or sold out.

    `stock_column` is an out-of-stock flag if its header says so, and otherwise an in-stock flag or
    a stock level. A level that the units never exceed is treated as the opening stock.
    """
    stock, units = rows[stock_column], rows[columns.units]
    if "stockout" in parse_header(stock_column):
        return stock > 0
    is_opening_stock = stock.max() > 1 and not (units > stock).any()
    return (stock <= 0) | ((units == stock) & is_opening_stock)


def _drop_non_data_rows(cells: pd.DataFrame, columns: ColumnRoles, notes: NoteLog) -> pd.DataFrame:
    """Drop blank rows, repeated headers, footers and totals, which may not be parsable."""
    price = columns.price if columns.price in cells or columns.revenue else columns.regular_price
    amount_columns = [
        name for name in (price, columns.units, columns.revenue) if name and name in cells
    ]
    is_data_row = pd.concat(
        [_match_cells(cells[name], r".*\p{Nd}.*") for name in amount_columns], axis=1
    ).any(axis=1)
    if columns.time:
        has_date = _match_cells(cells[columns.time], r".*\p{Nd}.*")
        # Keep rows that have a date but non-numeric price and units, so that `read_numbers` raises
        # `InputError` instead of the rows being dropped as headers or footers.
        has_text_amounts = pd.concat(
            [_match_cells(cells[name], r".*\pL.*") for name in amount_columns], axis=1
        ).all(axis=1)
        is_data_row |= has_date & has_text_amounts
    if not is_data_row.any():
        read_numbers(cells[amount_columns[0]], None, "--price")  # Raises on non-numeric text.
    rows = notes.drop_rows(
        cells, ~is_data_row, columns.units, "without figures, such as blank rows"
    )
    for name in filter(None, [columns.time, columns.year, columns.month]):
        is_total = _match_cells(rows[name], rf"(.* )?{TOTAL_PATTERN}( .*)?:?")
        # In any language, a label in place of the time in a row without an item marks a total.
        if columns.item and name == columns.time:
            is_total |= _match_cells(rows[name], r"\D+") & _match_cells(rows[columns.item[-1]], "")
        rows = notes.drop_rows(rows, is_total, columns.units, "of totals")
    require_rows(rows, notes)
    return rows.copy(deep=False)


def _match_cells(column: pd.Series, pattern: str) -> pd.Series[bool]:
    """Return a mask of the cells that fully match `pattern`, ignoring case.

    In a numeric or datetime column, a missing value is matched as "" and any other value as "1".
    """
    if is_numeric_dtype(column) or is_datetime64_any_dtype(column):
        matches_blank, matches_digit = pd.Series(["", "1"]).str.fullmatch(pattern)
        return (column.isna() & matches_blank) | (column.notna() & matches_digit)
    return DistinctValues.from_column(column).match_rows(pattern)


def _find_subtotal_rows(rows: pd.DataFrame, columns: ColumnRoles) -> pd.Series[bool]:
    """Return a mask of the rows whose units are the sum of other rows' units.

    The candidates are rows whose item label means "total" and, without a time column, the last row.
    """
    units = rows[columns.units]
    has_total_label = pd.Series(False, rows.index)
    for name in columns.item:
        has_total_label |= _match_cells(rows[name], rf"(.* )?{TOTAL_PATTERN}:?|all")
    is_subtotal = pd.Series(False, rows.index)
    if has_total_label.any():
        keys = columns.keys
        for group_keys in [
            [],
            *([key] for key in keys),
            *([other_key for other_key in keys if other_key != key] for key in keys),
        ]:
            summands = units.mask(has_total_label, 0)
            group_sum = summands.groupby(
                [rows[key] for key in group_keys] or np.zeros(len(rows)), dropna=False
            ).transform("sum")
            # A product may be named "Total", and its units may equal `group_sum` by chance.
            if (
                np.isclose(units, group_sum)[has_total_label & (group_sum > 0)].sum()
                > _MIN_SUBTOTAL_MATCH_FRACTION * has_total_label.sum()
            ):
                is_subtotal |= has_total_label & np.isclose(units, group_sum)
    if (
        not columns.time
        and len(rows) >= _MIN_GRAND_TOTAL_ROW_COUNT
        and np.isclose(2 * units.iloc[-1], units[~is_subtotal].sum())
    ):
        is_subtotal.iloc[-1] = True
    return is_subtotal


def _derive_column(
    name: str, rows: pd.DataFrame, columns: ColumnRoles, notes: NoteLog
) -> pd.Series:
    """Compute the price or units column `name` from the revenue.

    Without revenue, the units are 1, and the price is the regular one until it is adjusted.
    """
    if columns.revenue is None and name == columns.price:
        return rows[str(columns.regular_price)]
    if columns.revenue is None:
        notes.add_note(
            "guess", name, "No column looks like the units, so each line is one (--units)."
        )
        return pd.Series(1.0, rows.index)
    divisor = columns.units if name == columns.price else columns.price
    notes.add_note("guess", name, f'"{name}" is "{columns.revenue}" divided by "{divisor}".')
    quotient = (rows[columns.revenue] / rows[divisor].mask(rows[divisor] == 0)).round(
        _DERIVED_DECIMAL_COUNT
    )
    is_count = (
        name == columns.units and (quotient - quotient.round()).abs().max() < _INTEGER_TOLERANCE
    )
    return quotient.round() if is_count else quotient


def _reject_wrapped_weeks(periods: pd.Series) -> None:
    """Raise `InputError` if `periods` are week numbers that wrap around at a year boundary."""
    weeks = periods.drop_duplicates()
    increments = weeks.diff().dropna()
    is_wrap = increments.abs().isin([51, 52])
    if weeks.max() in (52, 53) and is_wrap.sum() == 1 and increments[~is_wrap].nunique() == 1:
        raise InputError(
            f'The week numbers in "{periods.name}" start again at a new year. Add a column named '
            '"year", or use dates.'
        )
