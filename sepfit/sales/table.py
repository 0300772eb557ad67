"""`SalesTable`: cleaned sales with their feature matrix, notes and recipe."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.errors import InputError, format_count, format_quoted_list
from sepfit.core.grouping import compute_group_codes, find_last_matches
from sepfit.core.validation import check_open_fraction
from sepfit.rendering.tables import render_notebook_html
from sepfit.sales.io.sources import Source
from sepfit.sales.notes import Note
from sepfit.sales.panel.features import build_features
from sepfit.sales.panel.history import USUAL_PRICE_COLUMN, USUAL_UNITS_COLUMN, format_log_ratio_name
from sepfit.sales.panel.identification import IDENTIFICATION_SUBJECT
from sepfit.sales.panel.regular_prices import infer_regular_prices
from sepfit.sales.planning.coming_periods import ComingPeriod, iter_coming_periods
from sepfit.sales.planning.plans import build_uniform_plan
from sepfit.sales.recipe import Recipe
from sepfit.sales.recipe_schema import encode_recipe


@dataclass(frozen=True, eq=False, repr=False)
class SalesTable:
    """The result of `read_sales`: one row per item and period, in time order.

    Attributes
    ----------
    X : pandas.DataFrame
        The feature matrix: the role columns, the context, and calendar and history features.
    notes : list of Note
        Every inference made, and every row or column dropped.
    rows_read : int
        The number of rows below the file's header. It equals the dropped and merged rows in
        `notes` plus the rows of `frame`, minus the added rows.
    """

    X: pd.DataFrame
    notes: list[Note]
    rows_read: int
    # All rows up to the table's last, so the test part of a split retains the training rows.
    _history: pd.DataFrame = field(kw_only=True)
    _recipe: Recipe = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        return f"<SalesTable of {format_count(len(self), 'row')}>"

    def _repr_html_(self) -> str:
        return render_notebook_html([*self.notes, *self.summary()], self.frame)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cleaned rows, with the file's column names."""
        return self._history.iloc[-len(self) :]

    @property
    def y(self) -> pd.Series:
        """The target: units sold in each row."""
        return self.frame[self._recipe.columns.units]

    @property
    def cost(self) -> pd.Series | None:
        """The unit cost of each row, or None if there is no cost column."""
        name = self._recipe.columns.cost
        return None if name is None else self.frame[name]

    @property
    def regular_price(self) -> pd.Series:
        """The regular price of each row, from its column or inferred from earlier prices."""
        return infer_regular_prices(self._history, self._recipe.columns).iloc[-len(self) :]

    @property
    def price_columns(self) -> list[str]:
        """The columns of X that a permanent price change affects: price and any regular price."""
        return list(filter(None, [self._recipe.columns.price, self._recipe.columns.regular_price]))

    @cached_property
    def current_rows(self) -> pd.DataFrame:
        """The rows of `next_period` without a plan, including those of inactive items."""
        [period] = iter_coming_periods(
            self._history, self._recipe, None, None, include_inactive=True
        )
        has_sales = find_last_matches(period.X, self.X, self._recipe.columns.item) >= 0
        return period.X[has_sales].reset_index(drop=True)

    @property
    def roles(self) -> dict[str, Any]:
        """The keyword arguments of `SeparableDemandRegressor` that map roles to columns of X."""
        columns, features = self._recipe.columns, self._recipe.features
        has_time = columns.time is not None
        sibling_columns = [
            *features.own_price_items,
            *map(format_log_ratio_name, features.own_price_items),
        ]
        optional_roles = {
            "regular_price": columns.regular_price,
            "exposure": has_time and USUAL_UNITS_COLUMN,
            "exposure_price": has_time and USUAL_PRICE_COLUMN,
            "promotion": list(features.promotions),
            "segment": features.segment,
            "instruments": list(features.instruments),
            "store": features.store,
            "category": features.category,
            "family": features.family,
            "competitor_price": list(features.competitor_prices),
            "sibling_prices": [name for name in sibling_columns if name in self.X.columns],
            "doubts": [
                note.reason
                for note in self.notes
                if (note.kind, note.subject) == ("caution", IDENTIFICATION_SUBJECT)
            ],
        }
        base_roles = {
            "price": columns.price,
            "item": list(columns.item) or None,
            "time": columns.time,
        }
        return base_roles | {role: names for role, names in optional_roles.items() if names}

    @property
    def recipe(self) -> dict[str, Any]:
        """The choices made in reading, as JSON-serializable data for `read_sales(recipe=...)`."""
        return encode_recipe(self._recipe)

    def get_history(self) -> tuple[pd.DataFrame, FloatArray]:
        """Return all rows up to this table's last, which for a test part include the training part.

        Returns
        -------
        X : pandas.DataFrame
            The feature matrix of those rows.
        units : numpy.ndarray
            Their units.
        """
        history = self._history
        X = self.X if len(history) == len(self) else build_features(history, self._recipe)
        return X, history[self._recipe.columns.units].to_numpy(float)

    def summary(self) -> list[Note]:
        """Summarize the rows, items, periods and context columns in use.

        Returns
        -------
        list of Note
            Three notes of kind "summary", with the subjects "rows", "items" and "context".
        """
        columns, context = self._recipe.columns, self._recipe.features.context
        counts = Counter[str]()
        for note in self.notes:
            counts[note.kind] += note.count
        rows_text = (
            f"Read {format_count(self.rows_read, 'row')}: {counts['rows set aside']:,} set aside, "
            f"{counts['rows merged']:,} merged and {counts['rows added']:,} added "
            f"leave {len(self):,}."
        )
        item_count = int(compute_group_codes(self.frame, columns.item).max()) + 1
        items_text = f"They hold {format_count(item_count, 'item')}"
        if columns.time:
            periods = self.frame[columns.time].drop_duplicates().astype(str).tolist()
            items_text += (
                f" and {format_count(len(periods), 'period')}, from {periods[0]} to {periods[-1]}"
            )
        min_price, max_price = self.frame[columns.price].agg(["min", "max"])
        items_text += (
            f", with {self.y.sum():,.12g} units at prices from {min_price:,g} to {max_price:,g}."
        )
        context_names = format_quoted_list(context, max_count=100) or "empty"
        return [
            Note("summary", "rows", len(self), rows_text),
            Note("summary", "items", item_count, items_text),
            Note(
                "summary", "context", len(context), f"The context from the file is {context_names}."
            ),
        ]

    def split(self, share: float = 0.8) -> tuple[Self, Self]:
        """Split the table between two periods into a training part and a test part.

        Test rows keep their history features, so they are predicted one period ahead. Without a
        time column, each row counts as a period.

        Parameters
        ----------
        share : float, default 0.8
            The fraction of periods in the training part. Each part gets at least one period.

        Returns
        -------
        train : SalesTable
            The earlier periods.
        test : SalesTable
            The remaining periods.

        Raises
        ------
        InputError
            If `share` is not strictly between 0 and 1, or the table has only one period.
        """
        check_open_fraction(share, "share")
        time = self._recipe.columns.time
        period_index = np.arange(len(self)) if time is None else pd.factorize(self.X[time])[0]
        if (period_count := period_index[-1] + 1) < 2:
            raise InputError("A split in time requires at least 2 periods, but the sales have 1.")
        train_period_count = np.clip(round(share * period_count), 1, period_count - 1)
        train_size = np.searchsorted(period_index, train_period_count)
        train = replace(
            self, X=self.X.iloc[:train_size], _history=self._history.iloc[: train_size - len(self)]
        )
        return train, replace(self, X=self.X.iloc[train_size:])

    def next_period(self, plan: Source | None = None) -> pd.DataFrame:
        """Build the feature matrix of the next period, with one row per active item.

        Promotions and other temporary events are reset, counters such as age advance, and all
        other columns keep their last value.

        Parameters
        ----------
        plan : str, path-like or pandas.DataFrame, optional
            A table that sets prices, a `price_change` or context for the items that it names. A
            blank cell changes nothing.

        Returns
        -------
        pandas.DataFrame
            The rows of the next period, or of the period that `plan` names, with the columns of X.

        Raises
        ------
        InputError
            If `plan` cannot be parsed, does not match the sales or names several periods.
        """
        return self.coming_period(plan).X

    def coming_period(self, plan: Source | None = None) -> ComingPeriod:
        """Build the rows of `next_period` with their costs, regular prices and baseline features.

        Parameters
        ----------
        plan : str, path-like or pandas.DataFrame, optional
            The planned prices and context, as for `next_period`.

        Returns
        -------
        ComingPeriod
            The period's rows, with and without `plan` applied.

        Raises
        ------
        InputError
            If `plan` cannot be parsed, does not match the sales or names several periods.
        """
        first_period, *later_periods = self.coming_periods(plan)
        if later_periods:
            raise InputError(
                f"The plan names {len(later_periods) + 1} periods. Keep one; only `sepfit predict` "
                "and `what_if` take several."
            )
        return first_period

    def coming_periods(
        self, plan: Source | None = None, *, n_periods: int | None = None
    ) -> list[ComingPeriod]:
        """Build the rows of the next `n_periods` periods and of the periods that `plan` names.

        Parameters
        ----------
        plan : str, path-like or pandas.DataFrame, optional
            The planned prices and context, as for `next_period`. Without a time column, it applies
            to every period.
        n_periods : int, optional
            The number of consecutive periods after the sales, from 1 to 1,000. By default, only
            the periods that `plan` names are built, or the next period if it names none.

        Returns
        -------
        list of ComingPeriod
            The periods in time order.

        Raises
        ------
        InputError
            If `plan` cannot be parsed or does not match the sales, or if `n_periods` is out of
            range or exceeds 1 for sales without a time column.
        """
        return list(iter_coming_periods(self._history, self._recipe, plan, n_periods))

    def blanket_plan(self, change: float, *, only: Iterable[tuple[str, Any]] = ()) -> pd.DataFrame:
        """Build a plan that changes the prices of active items by the same fraction.

        Parameters
        ----------
        change : float
            The relative price change, strictly between -1 and 1; 0.05 is an increase of 5%.
        only : iterable of (str, object), default ()
            Pairs of a column name and a value that filter the items. An item must match one of the
            values given for each column. By default, all active items are selected.

        Returns
        -------
        pandas.DataFrame
            The item columns and `price_change`, with one row per selected item.

        Raises
        ------
        InputError
            If `change` is out of range, or if `only` names an unknown column or value or matches
            no active item.
        """
        return build_uniform_plan(
            self.coming_period().frame, self._recipe.columns.item, change, only
        )


def compute_item_codes(sales: SalesTable) -> IntArray:
    """Return each row's item code. Without item columns, all rows are one item."""
    return compute_group_codes(sales.X, sales.roles["item"] or [])
