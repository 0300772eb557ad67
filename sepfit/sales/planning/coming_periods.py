"""Baseline and planned rows for the periods after the sales history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.calendar import MIN_CALENDAR_PERIODS, Calendar
from sepfit.core.differences import ConsecutiveRowPairs, compute_log
from sepfit.core.errors import InputError
from sepfit.core.grouping import compute_group_codes
from sepfit.core.labels import get_active_mask, get_any_active_mask
from sepfit.sales.io.sources import Source
from sepfit.sales.leakage.own_prices import get_item_mask
from sepfit.sales.panel.features import build_features
from sepfit.sales.panel.history import DECIMAL_COUNT, format_log_ratio_name
from sepfit.sales.panel.regular_prices import (
    detect_temporary_discounts,
    infer_regular_prices,
    is_discounted,
)
from sepfit.sales.planning.plans import Plan
from sepfit.sales.recipe import ColumnRoles, Recipe

_MAX_ABSENT_PERIODS = 4  # An item absent for longer is inactive, whatever its earlier gaps.
_MAX_HORIZON_PERIODS = 1000  # Bounds the work that a mistyped date or `n_periods` can cause.


@dataclass(frozen=True, eq=False)
class _History:
    """The sales so far, whose history features are computed once for all coming periods."""

    rows: pd.DataFrame
    latest_rows: pd.DataFrame
    recipe: Recipe

    def build_features(self, rows: pd.DataFrame, item_indices: IntArray) -> pd.DataFrame:
        """Return X for `rows`, whose items are at `item_indices` in `latest_rows` unless new."""
        X = self._build_following_features(self.rows.tail(1), rows)
        if self.recipe.columns.time is None:
            return X
        features = (
            self._features.reindex(item_indices).set_axis(X.index).fillna({"history_length": 0})
        )
        for name in self.recipe.features.context_price_columns:
            ratio_name = format_log_ratio_name(name)
            features[ratio_name] = (
                features[ratio_name] + compute_log(X[name].to_numpy(float))
            ).round(DECIMAL_COUNT)
        return X.assign(**features)

    @cached_property
    def _features(self) -> pd.DataFrame:
        """The history features of `latest_rows`, with the log ratios of a context price of 1."""
        rows = self.latest_rows.assign(
            **dict.fromkeys(self.recipe.features.context_price_columns, 1.0)
        )
        X = self._build_following_features(self.rows, rows)
        return X[
            [name for name in X.columns.difference(rows.columns) if name.startswith("history_")]
        ]

    def _build_following_features(self, history: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        X = build_features(pd.concat([history, rows], ignore_index=True), self.recipe)
        return X.iloc[len(history) :].reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class ComingPeriod:
    """A future period, with one row per active or planned item.

    `SalesTable.coming_period` and `SalesTable.coming_periods` return instances. The history
    features are those of the first period after the sales, whatever `periods_ahead` is.

    Attributes
    ----------
    frame : pandas.DataFrame
        The rows with the plan applied, under the file's column names. The units are NaN.
    usual_frame : pandas.DataFrame
        The same rows without the plan: the baseline, in which promotions have ended.
    is_new_item : numpy.ndarray of bool
        Mask of the items that only the plan has. Their rows are as planned in both frames.
    has_planned_price : numpy.ndarray of bool
        Mask of the rows whose price or regular price the plan gives as an absolute amount, not as
        a relative change.
    is_planned : pandas.DataFrame
        For each column of the plan, a mask of the rows for which it has a value.
    is_dated : bool
        Whether the plan names its periods, so that its values apply only in those.
    periods_ahead : int
        The forecast horizon: 1 for the first period after the sales.
    """

    frame: pd.DataFrame
    usual_frame: pd.DataFrame
    is_new_item: BoolArray
    has_planned_price: BoolArray
    is_planned: pd.DataFrame
    is_dated: bool
    periods_ahead: int
    _history: _History
    _item_indices: IntArray
    _recipe: Recipe

    @cached_property
    def X(self) -> pd.DataFrame:
        """The feature matrix of `frame`, with the plan applied."""
        return (
            self.usual_X
            if self.frame.equals(self.usual_frame)
            else self._build_features(self.frame)
        )

    @cached_property
    def usual_X(self) -> pd.DataFrame:
        """The feature matrix of `usual_frame`, without the plan."""
        return self._build_features(self.usual_frame)

    @property
    def keys(self) -> pd.DataFrame:
        """The time and item columns of `frame`."""
        return self.frame[self._recipe.columns.keys]

    @property
    def cost(self) -> FloatArray:
        """The planned unit cost of each row, or `usual_cost` where the plan sets none."""
        return self._get_cost(self.frame)

    @property
    def usual_cost(self) -> FloatArray:
        """The latest known unit cost of each row; NaN if there is none."""
        return self._get_cost(self.usual_frame)

    @property
    def regular_price(self) -> FloatArray:
        """The regular (shelf) price of each row.

        A planned price becomes the regular price, unless it is a promotion: at least 5% below the
        regular price, or below it in a row with an active promotion flag.
        """
        columns, promotions = self._recipe.columns, self._recipe.features.promotions
        price, regular_price = (
            frame[columns.price].to_numpy(float) for frame in (self.frame, self.usual_frame)
        )
        if name := columns.regular_price:
            is_planned = self.frame[name].notna() & (self.frame[name] != self.usual_frame[name])
            regular_price = np.where(
                is_planned | self.is_new_item, self.frame[name].fillna(0), regular_price
            )
        is_promoted = get_any_active_mask(self.frame, promotions) | is_discounted(
            price, regular_price
        )
        return np.where(is_promoted, np.maximum(regular_price, price), price)

    @property
    def is_temporary_cut(self) -> BoolArray:
        """Mask of the rows priced below `regular_price`, except by an undated relative change."""
        price = self.frame[self._recipe.columns.price].to_numpy(float)
        return (price < self.regular_price) & (self.has_planned_price | self.is_dated)

    def _get_cost(self, rows: pd.DataFrame) -> FloatArray:
        name = self._recipe.columns.cost
        return np.full(len(rows), np.nan) if name is None else rows[name].to_numpy(float)

    def _build_features(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self._history.build_features(rows, self._item_indices)


def iter_coming_periods(
    history: pd.DataFrame,
    recipe: Recipe,
    plan_source: Source | None,
    n_periods: int | None,
    *,
    include_inactive: bool = False,
) -> Iterator[ComingPeriod]:
    """Yield the next `n_periods` periods and those that the plan names; by default, the next one.

    An inactive item is included only if `include_inactive`, or if the plan gives its full key.
    """
    columns, time = recipe.columns, recipe.columns.time
    item_codes = compute_group_codes(history, columns.item)
    is_latest = ~pd.Index(item_codes).duplicated(keep="last")
    is_active = _find_active_items(history, columns)[item_codes[is_latest]] | include_inactive
    latest_rows = _build_baseline_rows(history, is_latest, recipe).reset_index(drop=True)
    shared_history = _History(history, latest_rows, recipe)
    increments = _estimate_increments(history, recipe)
    plan = None if plan_source is None else Plan.from_source(plan_source, history, recipe)

    horizons = _compute_horizons(history, recipe, plan.periods if plan else [], n_periods)
    for period, horizon in horizons.items():
        baseline = latest_rows.assign(
            **{name: latest_rows[name] + horizon * step for name, step in increments.items()}
        )
        rows, is_included, has_price = baseline, is_active, np.zeros(len(baseline), bool)
        is_planned = baseline[[]]
        if plan:
            rows, has_full_key, has_price, is_planned = plan.apply_to_rows(baseline, period)
            is_included = np.pad(is_active, (0, len(rows) - len(is_active))) | has_full_key
        for name, step in increments.items():
            # A new item's counter starts at the lowest value in the sales, unless the plan sets it.
            is_new = rows.index >= len(baseline)
            start = rows[name].fillna(history[name].min()) if is_new.any() else rows[name]
            elapsed = 0 if plan and plan.periods else horizon - 1
            rows[name] = rows[name].mask(is_new, start + elapsed * step)
        baseline = pd.concat([baseline, rows.iloc[len(baseline) :]])
        order = (
            rows[is_included].sort_values(columns.item) if columns.item else rows[is_included]
        ).index
        constant_columns = {columns.units: np.nan} | ({time: period} if time else {})
        rows, baseline = (
            frame.loc[order].assign(**constant_columns).reset_index(drop=True)
            for frame in (rows, baseline)
        )
        yield ComingPeriod(
            frame=rows,
            usual_frame=baseline,
            is_new_item=np.asarray(order >= len(latest_rows)),
            has_planned_price=has_price[order],
            is_planned=is_planned.loc[order].reset_index(drop=True),
            is_dated=bool(plan and plan.periods),
            periods_ahead=horizon,
            _history=shared_history,
            _item_indices=order.to_numpy(),
            _recipe=recipe,
        )


def _compute_horizons(
    history: pd.DataFrame, recipe: Recipe, plan_periods: list[Any], n_periods: int | None
) -> dict[Any, int]:
    """Map each requested period, in time order, to its number of periods after `history`."""
    if n_periods is not None and not 1 <= n_periods <= _MAX_HORIZON_PERIODS:
        raise InputError(
            f"`n_periods` (--periods) must be from 1 to {_MAX_HORIZON_PERIODS}, not {n_periods}."
        )
    consecutive_count = n_periods or (0 if plan_periods else 1)
    if (time := recipe.columns.time) is None:
        if consecutive_count > 1:
            raise InputError(
                "The sales have no time column, so `n_periods` (--periods) must be 1, "
                f"not {n_periods}."
            )
        return {None: 1}
    last_period = history[time].max()
    upcoming = _choose_calendar(history[time], recipe.layout.calendar).iterate_periods(last_period)
    periods = list(islice(upcoming, consecutive_count or 1))
    while periods[-1] < max(plan_periods, default=last_period):
        if len(periods) == _MAX_HORIZON_PERIODS:
            raise InputError(
                f'{max(plan_periods)} in column "{time}" of the plan is over '
                f"{_MAX_HORIZON_PERIODS} periods ahead of the sales. Give an earlier period."
            )
        periods.append(next(upcoming))
    period_index = pd.Index(periods, dtype=history[time].dtype)
    return {
        period: int(period_index.searchsorted(period)) + 1
        for period in sorted({*period_index[:consecutive_count], *plan_periods})
    }


def _choose_calendar(times: pd.Series, recipe_calendar: Calendar | None) -> Calendar:
    """Return the calendar inferred from `times`, or `recipe_calendar` if that is more informative.

    It is if `times` has too few periods, or if the two differ only by the recipe's `open_weekdays`.
    """
    calendar = Calendar.infer(times)
    if recipe_calendar is None or (recipe_calendar.unit == "number") != (calendar.unit == "number"):
        return calendar
    if times.nunique() < MIN_CALENDAR_PERIODS:
        return recipe_calendar
    return recipe_calendar if calendar == replace(recipe_calendar, open_weekdays=None) else calendar


def _build_baseline_rows(
    history: pd.DataFrame, is_latest: BoolArray, recipe: Recipe
) -> pd.DataFrame:
    """Return each item's latest row, with promotions and other transient events reset."""
    columns, features = recipe.columns, recipe.features
    rows, regular_price = history[is_latest].copy(), infer_regular_prices(history, columns)
    is_flagged = get_any_active_mask(history, features.promotions)
    is_promoted = is_flagged | detect_temporary_discounts(
        history, columns, regular_price, is_flagged
    )
    is_promoted = is_promoted[is_latest] | (columns.regular_price is not None)
    last_price = rows[columns.price]
    rows[columns.price] = last_price.mask(is_promoted, regular_price[is_latest])
    if columns.cost:
        rows[columns.cost] = (
            history[columns.cost].groupby(compute_group_codes(history, columns.item)).ffill()
        )
    for name, forecast_rule in features.forecast_rules.items():
        if forecast_rule == "reset":
            inactive_modes = history[name][~get_active_mask(history[name])].mode(dropna=False)
            rows[name] = pd.Series(
                inactive_modes.iloc[0] if len(inactive_modes) else np.nan,
                rows.index,
                history[name].dtype,
            )
    # A column that holds one item's price is rescaled when that price is reset to the regular one.
    for name, item_labels in features.own_price_items.items():
        store_codes = compute_group_codes(
            rows, [key for key in columns.item if key not in item_labels]
        )
        rescaled_price = (rows[name] * rows[columns.price] / last_price).where(
            get_item_mask(rows, item_labels)
        )
        rows[name] = rescaled_price.groupby(store_codes).transform("last").fillna(rows[name])
    return rows


def _estimate_increments(history: pd.DataFrame, recipe: Recipe) -> dict[str, float]:
    """Return the median first difference of each counter column, such as an age."""
    row_pairs = ConsecutiveRowPairs.from_items(compute_group_codes(history, recipe.columns.item))
    return {
        name: float(np.nanmedian(row_pairs.compute_difference(history[name].to_numpy(float))))
        for name, forecast_rule in recipe.features.forecast_rules.items()
        if forecast_rule == "advance" and len(row_pairs.later)
    }


def _find_active_items(history: pd.DataFrame, columns: ColumnRoles) -> BoolArray:
    """Return a mask, by item code, of the items absent no longer than their longest earlier gap."""
    item_codes = compute_group_codes(history, columns.item)
    if columns.time is None:
        return np.ones(item_codes.max() + 1, bool)
    period_rank = pd.Series(pd.factorize(history[columns.time], sort=True)[0])
    max_gap = (period_rank.groupby(item_codes).diff() - 1).groupby(item_codes).max().fillna(0)
    trailing_gap = period_rank.max() - period_rank.groupby(item_codes).max()
    return np.asarray(trailing_gap <= max_gap.clip(upper=_MAX_ABSENT_PERIODS))
