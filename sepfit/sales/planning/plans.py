"""Parsing and application of plans, which set prices or context for items in future periods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import is_functionally_dependent
from sepfit.core.headers import match_column, require_column
from sepfit.core.labels import factorize_labels, look_up_labels
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import read_times
from sepfit.sales.io.numbers import infer_decimal_mark, read_numbers
from sepfit.sales.io.sources import Source, read_table
from sepfit.sales.notes import NoteLog
from sepfit.sales.planning.plan_amounts import find_relative_changes, get_money_columns
from sepfit.sales.recipe import ColumnRoles, Notation, Recipe
from sepfit.sales.schema.kinds import parse_column

PRICE_CHANGE = "price_change"


@dataclass(frozen=True)
class Plan:
    """A parsed and validated plan.

    Attributes
    ----------
    rows : pandas.DataFrame
        The parsed values, indexed by row number in the source. NaN leaves a value unchanged.
    is_relative : pandas.DataFrame
        For each amount column of `rows`, a mask of the values that are relative changes.
    keys : list of str
        The columns of `rows` that select the items to which a row applies.
    attributes : list of str
        The context columns that are constant within items, which a new item must have.
    recipe : Recipe
        The recipe of the sales that the plan extends.
    """

    rows: pd.DataFrame
    is_relative: pd.DataFrame
    keys: list[str]
    attributes: list[str]
    recipe: Recipe

    @classmethod
    def from_source(cls, source: Source, history: pd.DataFrame, recipe: Recipe) -> Self:
        """Read a plan from `source`, and validate it against `history` and `recipe`."""
        columns = recipe.columns
        cells = _read_nonempty_cells(source, history, recipe)
        keys = [name for name in columns.item if name in cells.columns]
        if len(keys) < len(columns.item):
            # Without the full item key, item attributes such as the brand also select items.
            keys += [
                name
                for name in cells.columns.difference([*columns.names, PRICE_CHANGE], sort=False)
                if is_functionally_dependent(history, name, columns.item)
                and (name not in recipe.features.context or history[name].nunique() > 1)
            ]
        rows = _parse_plan_columns(cells, keys, history, recipe)
        unused_columns = [name for name in cells.columns if name not in rows.columns]
        if unused_columns and not {columns.price, columns.regular_price, PRICE_CHANGE} & set(
            rows.columns
        ):
            raise InputError(
                f"The model does not use {format_quoted_list(unused_columns)}. "
                f'Set "{columns.price}" in the plan.'
            )
        if unused_columns and columns.item and not keys:
            raise InputError(
                f"The plan cannot select items by {format_quoted_list(unused_columns)}. "
                f"Use {format_quoted_list(columns.item)}."
            )
        is_relative = find_relative_changes(cells.drop(columns=keys), rows, history, recipe)
        _check_price_changes(rows, columns)
        attributes = [
            name
            for name in recipe.features.context
            if is_functionally_dependent(history, name, columns.item)
        ]
        return cls(rows, is_relative, keys, attributes, recipe)

    @property
    def periods(self) -> list[Any]:
        """The periods that the plan names; empty if it applies to every period."""
        time = self.recipe.columns.time
        return list(self.rows[time].unique()) if time and time in self.rows.columns else []

    def apply_to_rows(
        self, rows: pd.DataFrame, period: Any
    ) -> tuple[pd.DataFrame, BoolArray, BoolArray, pd.DataFrame]:
        """Apply the plan for `period` to the baseline `rows`.

        Returns
        -------
        rows : pandas.DataFrame
            The modified `rows`, followed by the rows of new items.
        has_full_key : numpy.ndarray of bool
            Mask of the rows that the plan selects by all item columns.
        has_price : numpy.ndarray of bool
            Mask of the rows whose price or regular price the plan gives as an absolute amount.
        is_planned : pandas.DataFrame
            For each column of the plan, a mask of the rows for which it has a value.
        """
        columns, keys, plan = self.recipe.columns, self.keys, self.rows
        if self.periods:
            plan = plan[plan[columns.time] == period].drop(columns=columns.time)
        if not len(plan):
            return rows, np.zeros(len(rows), bool), np.zeros(len(rows), bool), rows[[]]
        if keys:
            codes, labels = factorize_labels(plan[keys])
            if len(labels) < len(plan):
                raise InputError(
                    f'The plan has more than one row for "{labels[np.bincount(codes).argmax()]}". '
                    "Keep one per period."
                )
            rows = self._append_new_items(rows, plan)
            plan_index = look_up_labels(rows[keys], labels)
        elif len(plan) > 1:
            raise InputError(
                f"The plan has {len(plan)} rows for one period, but no item column. Keep one row"
                + (f", or add {format_quoted_list(columns.item)}." if columns.item else ".")
            )
        else:
            plan_index = np.zeros(len(rows), np.int64)

        aligned_plan = plan.reset_index(drop=True).reindex(plan_index).set_axis(rows.index)
        is_relative = self.is_relative.loc[plan.index].reset_index(drop=True)
        is_relative = is_relative.reindex(plan_index, fill_value=False).set_axis(rows.index)
        price_columns = aligned_plan.columns.intersection(
            [columns.price, columns.regular_price or columns.price]
        )
        has_price = (
            (aligned_plan[price_columns].notna() & ~is_relative[price_columns])
            .any(axis=1)
            .to_numpy()
        )

        def resolve_column(name: str, baseline: pd.Series) -> pd.Series:
            """Return the planned values of column `name`, or `baseline` where there is none."""
            if name not in is_relative.columns:
                return aligned_plan[name].fillna(baseline)
            return (
                aligned_plan[name]
                .mask(is_relative[name], baseline * (1 + aligned_plan[name]))
                .fillna(baseline)
            )

        regular_price = rows[columns.price]
        if columns.regular_price in aligned_plan.columns:
            regular_price = resolve_column(str(columns.regular_price), regular_price)
        price_change = aligned_plan.get(PRICE_CHANGE, pd.Series(0.0, rows.index)).fillna(0)
        rows = rows.assign(**{columns.price: regular_price * (1 + price_change)})
        for name in plan.columns.difference([*keys, PRICE_CHANGE]):
            rows[name] = resolve_column(name, rows[name])
        return (
            rows,
            (plan_index >= 0) & bool(keys) & (keys == columns.item),
            has_price,
            aligned_plan.notna(),
        )

    def _append_new_items(self, rows: pd.DataFrame, plan: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` followed by the rows of `plan` whose keys match none of them."""
        columns, keys = self.recipe.columns, self.keys
        new_rows = plan[look_up_labels(plan[keys], factorize_labels(rows[keys])[1]) < 0]
        if not len(new_rows):
            return rows
        required_columns = [*columns.item, columns.price, *self.attributes]
        if not set(required_columns) <= set(plan.columns) or new_rows[columns.price].isna().any():
            unknown_label = factorize_labels(new_rows[keys])[1][0]
            raise InputError(
                f'"{unknown_label}" in row {new_rows.index[0]} of the plan is not in the sales. '
                f"Correct it, or for a new item give {format_quoted_list(required_columns)}."
            )
        if (is_relative := self.is_relative.loc[new_rows.index].any(axis=1)).any():
            raise InputError(
                f"Row {is_relative.idxmax()} of the plan is a new item, which has no earlier "
                "amount for a percentage to change. Give the amount."
            )
        new_rows = new_rows.drop(columns=PRICE_CHANGE, errors="ignore")
        try:
            new_rows = new_rows.astype(rows.dtypes[keys].to_dict())
        except ValueError as error:
            raise InputError(
                f"A new item's {format_quoted_list(keys)} must have the type that it has in the "
                f"sales, such as a number: {error}."
            ) from error
        return pd.concat([rows, new_rows], ignore_index=True)


def build_uniform_plan(
    rows: pd.DataFrame, item_columns: list[str], change: float, only: Iterable[tuple[str, Any]]
) -> pd.DataFrame:
    """Return a plan that changes the price of the selected `rows` by the fraction `change`.

    `only` holds (column, value) pairs. A row is selected if it matches one value in each column.
    """
    if not -1 < change < 1:
        raise InputError(
            "`change` (--change) must be a fraction between -1 and 1, such as 0.05 or 5%, "
            f"not {change:g}."
        )
    masks: dict[str, BoolArray] = {}
    for column, value in only:
        name = require_column(column, rows.columns, "--only")
        is_match = look_up_labels(rows[[name]], factorize_labels(pd.DataFrame([value]))[1]) >= 0
        if not is_match.any():
            valid_values = format_quoted_list(factorize_labels(rows[[name]])[1], max_count=10)
            raise InputError(
                f'No active item has "{value}" in "{name}". '
                f"Choose a value for `only` (--only) from {valid_values}."
            )
        masks[name] = is_match | masks.get(name, False)
    selected_rows = rows[np.all([np.ones(len(rows), bool), *masks.values()], axis=0)]
    if not len(selected_rows):
        raise InputError(
            f"No active item matches in all of {format_quoted_list(masks)}. "
            "Remove a condition from `only` (--only)."
        )
    return selected_rows[item_columns].assign(**{PRICE_CHANGE: change}).reset_index(drop=True)


def _read_nonempty_cells(source: Source, history: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    """Read the plan's cells under the column names of `history`, without empty rows or columns."""
    valid_columns = [*history.columns, *recipe.columns.names, PRICE_CHANGE]
    cells = read_table(source, NoteLog()).cells
    cells = cells.rename(columns=lambda name: match_column(name, valid_columns) or name)
    is_nonempty = pd.DataFrame({name: _is_nonempty(cells[name]) for name in cells.columns})
    cells = cells.loc[is_nonempty.any(axis=1), is_nonempty.any()]
    if unknown_columns := [name for name in cells.columns if name not in valid_columns]:
        settable_columns = dict.fromkeys(
            [*get_money_columns(recipe), PRICE_CHANGE, *recipe.features.context]
        )
        raise InputError(
            f"The plan has {format_quoted_list(unknown_columns)}, which the sales do not. "
            f"It can set {format_quoted_list(settable_columns)}."
        )
    return cells


def _is_nonempty(column: pd.Series) -> pd.Series:
    return ~DistinctValues.from_column(column).match_rows("")


def _parse_plan_columns(
    cells: pd.DataFrame, keys: list[str], history: pd.DataFrame, recipe: Recipe
) -> pd.DataFrame:
    """Parse the key, time, money and context columns of `cells`, and omit the others."""
    columns, context = recipe.columns, recipe.features.context
    decimal_mark = (
        infer_decimal_mark(cells[name] for name in cells.columns) or recipe.notation.decimal
    )
    notation = Notation(None, decimal_mark, recipe.notation.dayfirst)
    plan = pd.DataFrame(index=cells.index)
    for name in cells.columns:
        if name in columns.item or (name in keys and name not in context):
            plan[name] = DistinctValues.from_column(cells[name]).to_labels()
        elif name == columns.time:
            plan[name] = read_times(
                cells[name],
                notation.dayfirst,
                cells.get(columns.year),
                cells.get(columns.month),
                is_quarterly=columns.is_quarterly,
            ).values
            if not (is_future := plan[name] > history[name].max()).all():
                raise InputError(
                    f'"{name}" in row {is_future.idxmin()} of the plan must be a period later than '
                    f"the last in the sales ({history[name].max()})."
                )
        elif name == PRICE_CHANGE or name in get_money_columns(recipe):
            plan[name] = read_numbers(cells[name], decimal_mark, None, allow_percentages=True)
        elif name in context:
            _, values = parse_column(cells[name], context[name], notation, NoteLog())
            plan[name] = values.where(_is_nonempty(cells[name]))
    return plan


def _check_price_changes(plan: pd.DataFrame, columns: ColumnRoles) -> None:
    """Raise `InputError` for a price change of 100% or more, or one in a row that has a price."""
    prices = plan.reindex(columns=[columns.price, PRICE_CHANGE])
    if (is_too_large := prices[PRICE_CHANGE].abs() >= 1).any():
        raise InputError(
            f"The price change in row {is_too_large.idxmax()} of the plan is 100% or more "
            f"({prices[PRICE_CHANGE][is_too_large].iloc[0]:g}). Write 5% or 0.05."
        )
    if (has_conflict := prices.notna().all(axis=1)).any():
        raise InputError(
            f"Row {has_conflict.idxmax()} of the plan has a price and a change. Keep one."
        )
