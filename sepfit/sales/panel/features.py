"""Construction of the feature matrix `X` from a panel with one row per item and period."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sepfit.core.calendar import Calendar
from sepfit.core.errors import InputError
from sepfit.core.grouping import compute_group_codes
from sepfit.core.headers import normalize_header
from sepfit.sales.leakage.own_prices import get_item_mask
from sepfit.sales.panel.history import build_history_features
from sepfit.sales.recipe import Recipe, RowLayout

GENERATED_PREFIXES = ("history_units_", "history_price_", "history_length", "calendar_")

# The data must span more days than this for a cycle to get features, so that the cycle repeats.
_MIN_YEARLY_SPAN_DAYS, _MIN_MONTHLY_SPAN_DAYS, _MIN_WEEKLY_SPAN_DAYS = 400, 120, 13

_CALENDAR_FEATURES: dict[str, Callable[[pd.DatetimeIndex], Any]] = {
    "calendar_year_sin": lambda dates: np.sin(2 * np.pi * dates.day_of_year / 365.25),
    "calendar_year_cos": lambda dates: np.cos(2 * np.pi * dates.day_of_year / 365.25),
    "calendar_day_of_month": lambda dates: dates.day.astype(float),
    "calendar_weekday": lambda dates: dates.day_name(),
    "calendar_hour": lambda dates: dates.hour.astype(float),
}


def choose_calendar_features(times: pd.Series) -> list[str]:
    """Return the calendar features whose cycle `times` both resolves and repeats."""
    if (step_days := Calendar.infer(times).step_days) is None:
        return []
    span_days = (times.max() - times.min()).days
    usable_mask = [  # In the order of `_CALENDAR_FEATURES`.
        span_days > _MIN_YEARLY_SPAN_DAYS,
        span_days > _MIN_YEARLY_SPAN_DAYS,
        step_days < 7 and span_days > _MIN_MONTHLY_SPAN_DAYS,
        step_days < 7 and span_days > _MIN_WEEKLY_SPAN_DAYS,
        step_days < 1,
    ]
    return [
        name for name, is_usable in zip(_CALENDAR_FEATURES, usable_mask, strict=True) if is_usable
    ]


def build_features(rows: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    """Return the key, price, context, calendar and history columns for time-ordered `rows`."""
    columns, features = recipe.columns, recipe.features
    price_columns = filter(None, [columns.price, columns.regular_price])
    X = {name: rows[name] for name in [*columns.keys, *price_columns, *features.context]}
    for name, item_labels in [
        *features.own_price_items.items(),
        *features.line_price_items.items(),
    ]:
        X[name] = X[name].mask(get_item_mask(rows, item_labels))
    if columns.time is not None:
        period_codes, periods = pd.factorize(rows[columns.time])
        period_features = {
            name: _CALENDAR_FEATURES[name](pd.DatetimeIndex(periods)) for name in features.calendar
        }
        if features.holidays:
            period_features |= _build_holiday_features(
                pd.DatetimeIndex(periods), features.holidays, columns.time, recipe.layout
            )
        for name, period_values in period_features.items():
            X[name] = pd.Series(period_values).take(period_codes).set_axis(rows.index)
        X |= build_history_features(
            compute_group_codes(rows, columns.item),
            rows[columns.units],
            rows[columns.price],
            [X[name] for name in features.context_price_columns],
            features.log_offset,
        )
    return pd.DataFrame(X, copy=False)


def _build_holiday_features(
    periods: pd.DatetimeIndex, code: str, time: str, layout: RowLayout
) -> dict[str, Any]:
    """Return each period's first public holiday, and whether it or a neighbor has one.

    `code` is a country code, with an optional subdivision as in "DE-BY". A date starts its period,
    unless the header `time` or a calendar of month ends says that it ends it.
    """
    import holidays

    country, _, subdivision = code.upper().partition("-")
    years = range(periods.min().year - 1, periods.max().year + 2)
    try:
        # A fixed language keeps the names independent of the locale.
        names = holidays.country_holidays(country, subdivision or None, years, language="en_US")
    except NotImplementedError as error:
        raise InputError(
            f'`holidays` (--holidays) must be a country code such as "US" or "DE-BY": {error}.'
        ) from error
    calendar = layout.calendar or Calendar(1, "day")
    step: Any = (
        pd.DateOffset(months=int(calendar.step))
        if "month" in calendar.unit
        else pd.Timedelta(days=max(calendar.step, 1))
    )
    starts = periods.normalize()
    if calendar.unit == "month end" or (
        layout.period is None and re.search(r"\bend|^w e\b", normalize_header(time))
    ):
        starts = starts + pd.Timedelta(days=1) - step
    dates = pd.DatetimeIndex(sorted(names))
    bounds = np.array([dates.searchsorted(starts + shift * step) for shift in (-1, 0, 1, 2)])
    was_holiday, is_holiday, is_eve = (np.diff(bounds, axis=0) > 0).astype(float)
    return {
        "calendar_holiday": is_holiday,
        "calendar_before_holiday": is_eve,
        "calendar_after_holiday": was_holiday,
        "calendar_holiday_name": [
            names[dates[index]] if flag else "none"
            for index, flag in zip(bounds[1], is_holiday, strict=True)
        ],
    }
