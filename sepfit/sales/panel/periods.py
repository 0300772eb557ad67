"""Truncation of times, enumeration of trading periods, and detection of date outliers."""

from functools import partial
from itertools import islice, pairwise, takewhile
from operator import gt
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from sepfit.core.arrays import BoolArray, IntArray
from sepfit.core.calendar import DAYLIGHT_SAVING_SHIFT, Calendar

PERIODS = ("day", "week", "month")
# Periods without rows count as a closure if the median period has at least 5 rows, or if at least
# 40 are consecutive. Higher values treat more of them as trading periods with zero sales.
_MIN_DENSE_ROW_COUNT, _MAX_GAP_PERIODS = 5, 40
# A gap isolates outliers if it exceeds both 90 days and 10 times the upper quartile of the gaps.
# Lower values drop more valid rows of a sparse file.
_MIN_OUTLIER_GAP_DAYS, _MIN_OUTLIER_GAP_RATIO = 90, 10
# The rows beyond such a gap are outliers if they are at most 2, or at most 1 row in 1000.
_MAX_OUTLIER_ROW_COUNT, _MIN_ROWS_PER_OUTLIER = 2, 1000
# A gap of over 300 days suggests a mistyped year, so all rows of up to 2 dates are outliers.
_MIN_YEAR_GAP_DAYS, _MAX_OUTLIER_DAY_COUNT = 300, 2
# Rows beyond even one missing period are outliers if under this fraction of a usual date's.
_MAX_STRAY_ROW_FRACTION = 0.1


def truncate_to_period(times: pd.Series, period: str) -> pd.Series:
    """Return the start of the day, week (from Monday) or month that contains each of `times`."""
    days: pd.Series = times.dt.normalize()
    if period == "day":
        return days
    offset_days = days.dt.day_of_week if period == "week" else days.dt.day - 1
    return pd.Series(days - pd.to_timedelta(offset_days, unit="D"))


def count_item_periods(period_ranks: IntArray, item_codes: IntArray) -> tuple[int, int]:
    """Count the item-periods with a row, and all those from each item's first row to its last."""
    ranks = pd.Series(period_ranks).groupby(item_codes).agg(["nunique", "min", "max"])
    return int(ranks["nunique"].sum()), int((ranks["max"] - ranks["min"] + 1).sum())


def list_trading_periods(times: pd.Series) -> pd.Index[Any]:
    """Return the sorted periods in which the store was open, including those not in `times`."""
    row_counts, calendar = times.value_counts().sort_index(), Calendar.infer(times)
    observed_periods = row_counts.index
    if row_counts.median() >= _MIN_DENSE_ROW_COUNT or (calendar.step_days or 1) < 1:
        return observed_periods
    tolerance: Any = 0 if calendar.unit == "number" else DAYLIGHT_SAVING_SHIFT
    # A long gap is a closure or a jump in the numbering: period 202501 follows 202452.
    missing_periods = []
    for start, stop in pairwise(observed_periods):
        candidates = islice(calendar.iterate_periods(start), _MAX_GAP_PERIODS)
        gap_periods = list(takewhile(partial(gt, stop - tolerance), candidates))
        missing_periods += gap_periods if len(gap_periods) < _MAX_GAP_PERIODS else []
    return observed_periods.union(pd.Index(missing_periods, dtype=observed_periods.dtype))


def find_outlying_times(times: pd.Series, *, min_day_count: int = 6) -> BoolArray:
    """Return a mask of the few first or last `times` that a long gap separates from the rest.

    With fewer than `min_day_count` distinct dates the typical gap is unknown, and none is marked.
    """
    if not is_datetime64_any_dtype(times):
        return np.zeros(len(times), bool)
    days = times.dt.normalize()
    daily_counts = days.value_counts().sort_index()
    if len(daily_counts) < min_day_count:
        return np.zeros(len(times), bool)
    gap_days = pd.Series(daily_counts.index).diff().dt.days.to_numpy()[1:]
    rows_before = daily_counts.cumsum().to_numpy()[:-1]
    days_before = np.arange(1, len(daily_counts))

    def is_isolated(row_counts: IntArray, day_counts: IntArray) -> BoolArray:
        """Return a mask of the gaps that isolate outliers, given the counts on one side of each."""
        is_small_group = (
            row_counts <= max(_MAX_OUTLIER_ROW_COUNT, len(times) // _MIN_ROWS_PER_OUTLIER)
        ) | ((day_counts <= _MAX_OUTLIER_DAY_COUNT) & (gap_days > _MIN_YEAR_GAP_DAYS))
        min_gap = max(_MIN_OUTLIER_GAP_RATIO * np.quantile(gap_days, 0.75), _MIN_OUTLIER_GAP_DAYS)
        is_stray = (row_counts < _MAX_STRAY_ROW_FRACTION * daily_counts.median()) & (
            gap_days >= 2 * np.quantile(gap_days, 0.9)
        )
        return np.asarray((is_small_group & (gap_days > min_gap)) | is_stray)

    first_day = daily_counts.index[1:][is_isolated(rows_before, days_before)].max()
    last_day = daily_counts.index[:-1][
        is_isolated(len(times) - rows_before, len(daily_counts) - days_before)
    ].min()
    return np.asarray((days < first_day) | (days > last_day))


def truncate_to_day(times: pd.Series) -> pd.Series:
    """Return `times` without the time of day; period numbers are returned unchanged."""
    return times.dt.normalize() if is_datetime64_any_dtype(times) else times
