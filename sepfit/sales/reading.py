"""`read_sales`: the pipeline from a sales export to a `SalesTable`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from sepfit.core.errors import InputError
from sepfit.core.grouping import compute_group_codes
from sepfit.core.headers import match_column
from sepfit.sales.io.numbers import infer_decimal_mark
from sepfit.sales.io.raw_table import RawTable
from sepfit.sales.io.sources import Source, read_table
from sepfit.sales.leakage.screening import choose_features
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.building import SalesPanel, build_panel
from sepfit.sales.panel.cleaning import clean_rows, downcast_to_integer
from sepfit.sales.panel.features import build_features
from sepfit.sales.panel.gaps import detect_omitted_zeros, fill_gaps
from sepfit.sales.panel.identification import check_blended_prices
from sepfit.sales.panel.redenomination import (
    find_redenomination,
    reject_mixed_currencies,
    undo_redenomination,
)
from sepfit.sales.recipe import Notation, Recipe
from sepfit.sales.recipe_schema import decode_recipe
from sepfit.sales.schema.items import complete_item_key
from sepfit.sales.schema.kinds import read_other_columns
from sepfit.sales.schema.layout import infer_layout, resolve_calendar
from sepfit.sales.schema.overrides import FeatureOverrides, apply_overrides, filter_context_columns
from sepfit.sales.schema.products import join_products, read_products
from sepfit.sales.schema.roles import RoleOverrides, infer_column_roles, match_recipe_columns
from sepfit.sales.schema.wide import fill_outline_labels, reshape_wide_table
from sepfit.sales.table import SalesTable

ColumnNames = str | Sequence[str]


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_sales`, grouped by the step that uses them."""

    roles: RoleOverrides
    features: FeatureOverrides
    notation: Notation
    period: str | None
    products: dict[str, list[str]] | None


def read_sales(
    path_or_frame: Source,
    *,
    price: str | None = None,
    units: str | None = None,
    time: str | None = None,
    item: ColumnNames | None = None,
    cost: str | None = None,
    revenue: str | None = None,
    regular_price: str | None = None,
    stock: str | None = None,
    include: ColumnNames = (),
    exclude: ColumnNames = (),
    segment: str | None = None,
    instruments: ColumnNames = (),
    store: str | None = None,
    category: str | None = None,
    family: str | None = None,
    competitor_price: ColumnNames | None = None,
    products: Source | None = None,
    holidays: str | None = None,
    period: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    recipe: Mapping[str, Any] | None = None,
) -> SalesTable:
    """Read a sales export: CSV or TSV (compressed or not), a workbook, Parquet or a dataframe.

    Column roles and formats that are left as None are inferred from the data, and each inference
    is listed in the result's `notes`. Column names match regardless of case, spacing and
    punctuation.

    Parameters
    ----------
    path_or_frame : str, path-like, list of those, or dataframe
        The sales, as one row per item and period, as receipt lines or as a wide table. The files of
        a list or a directory are stacked. A dataframe is from pandas, or from a library with
        Arrow's stream interface, such as Polars.
    price : str, optional
        The column of unit prices.
    units : str, optional
        The column of units sold.
    time : str, optional
        The column of dates or period numbers.
    item : str or sequence of str, optional
        The columns that identify an item, such as store and SKU.
    cost : str, optional
        The column of unit costs.
    revenue : str, optional
        The column of revenue, from which a missing price or units column is derived.
    regular_price : str, optional
        The column of shelf prices before promotions.
    stock : str, optional
        The column of stock levels, or an in-stock or out-of-stock flag. Rows with a stockout are
        dropped.
    include : str or sequence of str, default ()
        Columns to use as context, even if screening would drop them.
    exclude : str or sequence of str, default ()
        Columns to omit from the context and from role inference.
    segment : str, optional
        The column for the estimator's `segment`. It is never inferred.
    instruments : str or sequence of str, default ()
        The columns for the estimator's `instruments`, which may include the cost. They are never
        inferred.
    store : str, optional
        The column for the estimator's `store`.
    category : str, optional
        The column for the estimator's `category`.
    family : str, optional
        The column for the estimator's `family`.
    competitor_price : str or sequence of str, optional
        The columns with each competitor's price for the row's item. A blank is the last known
        price.
    products : str, path-like or pandas.DataFrame, optional
        A table of product attributes, joined on the item columns that it shares with the sales.
    holidays : str, optional
        A country code such as "US", or with a subdivision such as "DE-BY". Its public holidays
        become features. It requires a column of dates.
    period : {"day", "week", "month"}, optional
        The period to aggregate rows to. It requires a column of dates.
    sheet : str, optional
        The worksheet to read. By default, the first visible one whose headers match sales roles.
    decimal : {".", ","}, optional
        The decimal mark, for columns whose values do not determine it.
    dayfirst : bool, optional
        Whether the day precedes the month, for dates that are valid in both orders.
    encoding : str, optional
        The text encoding of a CSV or TSV file.
    recipe : mapping, optional
        The `recipe` of another `SalesTable`, or the result of `load_recipe`. Its choices are
        reused instead of inferred, and columns are renamed to the names that it records.

    Returns
    -------
    SalesTable
        One row per item and period, in time order.

    Raises
    ------
    InputError
        If the file is missing, corrupt, empty or over a size limit; a named column or sheet does
        not exist; a value cannot be parsed; a role or format is ambiguous; an argument is invalid;
        or the data does not match `recipe` or `products`.
    PermissionError
        If the file is not readable.

    Examples
    --------
    >>> from sepfit.datasets import make_phone_sales
    >>> sales = read_sales(make_phone_sales(n_items=20, n_periods=30).frame)
    >>> sales.roles["item"], len(sales.next_period())
    (['sku'], 20)
    """
    notes, stored_recipe = NoteLog(), None if recipe is None else decode_recipe(recipe)
    default_sheet = stored_recipe.notation.sheet if stored_recipe else None
    raw_table = read_table(
        path_or_frame, notes, sheet=sheet, default_sheet=default_sheet, encoding=encoding
    )
    item_columns = _to_name_list(() if item is None else item)
    options = ReadOptions(
        RoleOverrides(price, units, revenue, time, cost, regular_price, stock, item_columns),
        FeatureOverrides(
            _to_name_list(include),
            _to_name_list(exclude),
            segment,
            _to_name_list(instruments),
            store,
            category,
            holidays,
            family,
            _to_name_list(competitor_price or ()),
        ),
        _resolve_notation(raw_table, decimal, dayfirst, stored_recipe),
        period,
        None if products is None else read_products(products),
    )
    cells = fill_outline_labels(raw_table.cells, notes)
    # Naming one of a wide table's columns selects that item alone.
    if not match_column(
        str(units or (stored_recipe and stored_recipe.columns.units) or ""), cells.columns
    ):
        cells = reshape_wide_table(cells, notes)
    resolved_recipe, panel = (
        apply_recipe(cells, stored_recipe, options, notes)
        if stored_recipe
        else infer_recipe(cells, options, notes)
    )
    row_count = len(cells)
    del raw_table, cells  # Limits peak memory: each intermediate table is as large as the file.
    frame = _finalize_panel(panel, resolved_recipe, notes)
    del panel
    X = build_features(frame, resolved_recipe)
    return SalesTable(X, list(notes), row_count, _history=frame, _recipe=resolved_recipe)


def infer_recipe(
    cells: pd.DataFrame, options: ReadOptions, notes: NoteLog
) -> tuple[Recipe, SalesPanel]:
    """Infer a recipe from `cells`, keeping the choices that `options` specifies.

    Feature selection requires the panel, which is also returned to avoid building it twice.
    """
    products, notation = options.products, options.notation
    overrides = options.features.resolve_names([*cells.columns, *(products or ())])
    columns = infer_column_roles(cells, options.roles, overrides.exclude, notation.decimal, notes)
    rows, notation = clean_rows(cells, columns, notation, notes)
    group_columns = {overrides.segment, overrides.store, overrides.category, overrides.family}
    reserved_columns = {*overrides.include, *overrides.exclude} - group_columns
    rows, columns = complete_item_key(
        rows, columns, reserved_columns, bool(options.roles.item), notes
    )
    rows = join_products(rows, products, columns.item, notes)
    rows, kinds = read_other_columns(rows, columns, {}, notation, notes)
    layout = infer_layout(rows, columns, options.period, notes)
    panel = build_panel(rows, columns, layout, notes)
    del rows
    layout = replace(layout, redenomination=find_redenomination(panel.rows, columns))
    panel = replace(
        panel, rows=undo_redenomination(panel.rows, columns, layout.redenomination, notes)
    )
    reject_mixed_currencies(panel.rows, columns)
    layout = resolve_calendar(panel.rows, columns, layout)
    kinds = filter_context_columns(kinds, columns, overrides, panel.line_columns, notes)
    columns, features = choose_features(panel.rows, columns, kinds, overrides.include, notes)
    layout = replace(
        layout, omits_zeros=layout.has_receipts or detect_omitted_zeros(panel.rows, columns)
    )
    features = apply_overrides(features, kinds, overrides)
    for name in features.competitor_prices if not overrides.competitor_prices else ():
        reason = f'"{name}" is a competitor\'s price (--competitor-price).'
        notes.add_note("guess", "competitor_price", reason)
    return Recipe(columns, notation, layout, features, products), panel


def apply_recipe(
    cells: pd.DataFrame, recipe: Recipe, options: ReadOptions, notes: NoteLog
) -> tuple[Recipe, SalesPanel]:
    """Return `recipe` with `options` merged in, and the panel that it builds from `cells`."""
    products, context = options.products or recipe.products, recipe.features.context
    required_columns = [name for name in context if not match_column(name, products or ())]
    rows, columns = match_recipe_columns(cells, options.roles, recipe.columns, required_columns)
    overrides = options.features.resolve_names([*rows.columns, *(products or ())])
    rows, notation = clean_rows(rows, columns, options.notation, notes)
    rows = join_products(rows, products, columns.item, notes)
    rows, kinds = read_other_columns(rows, columns, context, notation, notes)
    layout = (
        recipe.layout
        if options.period is None
        else replace(
            infer_layout(rows, columns, options.period, notes),
            gap_price=recipe.layout.gap_price,
            total_items=recipe.layout.total_items,
            redenomination=recipe.layout.redenomination,
        )
    )
    panel = build_panel(rows, columns, layout, notes)
    panel = replace(
        panel, rows=undo_redenomination(panel.rows, columns, layout.redenomination, notes)
    )
    layout = resolve_calendar(panel.rows, columns, layout)
    kinds = filter_context_columns(kinds, columns, overrides, panel.line_columns, notes)
    features = apply_overrides(recipe.features, kinds, overrides)
    return Recipe(columns, notation, layout, features, products), panel


def _to_name_list(names: ColumnNames) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def _resolve_notation(
    raw_table: RawTable, decimal: str | None, dayfirst: bool | None, stored_recipe: Recipe | None
) -> Notation:
    """Combine the arguments, the inferred decimal mark and `stored_recipe`, in that precedence."""
    if decimal not in (None, ".", ","):
        raise InputError(f'--decimal must be "." or ",", not "{decimal}".')
    decimal = decimal or infer_decimal_mark(
        raw_table.cells[name] for name in raw_table.cells.columns
    )
    if decimal is None and raw_table.separator == ",":
        decimal = "."
    if stored_recipe:
        decimal = decimal or stored_recipe.notation.decimal
        dayfirst = stored_recipe.notation.dayfirst if dayfirst is None else dayfirst
    return Notation(raw_table.sheet, decimal, dayfirst)


def _finalize_panel(panel: SalesPanel, recipe: Recipe, notes: NoteLog) -> pd.DataFrame:
    """Drop unused line-level columns from the panel, and restore omitted zero-sales rows."""
    columns, context = recipe.columns, list(recipe.features.context)
    if recipe.features.holidays and not (
        columns.time and is_datetime64_any_dtype(panel.rows[columns.time])
    ):
        raise InputError("`holidays` (--holidays) requires a column of dates.")
    check_blended_prices(panel.rows, columns, notes)
    frame = panel.rows.drop(columns=[name for name in panel.line_columns if name not in context])
    if columns.time and recipe.layout.omits_zeros:
        frame = fill_gaps(frame, recipe, columns.time, panel.unavailable_keys, notes)
    frame = frame.reset_index(drop=True)
    if columns.time and (names := recipe.features.competitor_prices):
        known_prices = frame[names].where(frame[names] > 0)
        frame[names] = known_prices.groupby(compute_group_codes(frame, columns.item)).ffill()
    frame[columns.units] = downcast_to_integer(frame[columns.units])
    return frame
