"""Inference of the period length, shared by the reader, the estimator and the replay."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

DAYLIGHT_SAVING_SHIFT = pd.Timedelta(hours=1)
DAYS_PER_MONTH = 365.25 / 12
MIN_CALENDAR_PERIODS = 4  # With fewer, a missing period could be inferred as the step.
_DAY = pd.Timedelta(days=1)
# Three weeks. In a shorter span, a weekday could be absent because of a holiday or a missing date.
_MIN_WEEKDAY_INFERENCE_SPAN = 20 * _DAY


@dataclass(frozen=True)
class Calendar:
    """The sampling frequency of a time column.

    Attributes
    ----------
    step, unit
        The interval between consecutive periods. `unit` is "number" for numeric periods, and
        "month end" for months that are dated by their last day.
    open_weekdays
        The weekdays that occur (Monday is 0), for daily data that spans at least three weeks.
        Otherwise None.
    """

    step: float
    unit: Literal["number", "day", "month", "month end"]
    open_weekdays: list[int] | None = None

    @classmethod
    def infer(cls, times: pd.Series) -> Self:
        """Infer the step as the mode of the gaps in `times`, or 1 if there is only one period."""
        periods = pd.Series(np.sort(times.unique()))
        is_datetime = is_datetime64_any_dtype(periods)
        if len(periods) < 2:
            return cls(1.0, "day" if is_datetime else "number")
        if not is_datetime:
            return cls(float(periods.diff().mode().iloc[0]), "number")
        if periods.diff().min() >= _DAY - DAYLIGHT_SAVING_SHIFT:
            periods = (periods - _get_clock_offset(periods.iloc[-1])).dt.round("D")
        if periods.diff().min() >= 28 * _DAY:  # the shortest month
            month_count = float((12 * periods.dt.year + periods.dt.month).diff().mode().iloc[0])
            if periods.dt.is_month_end.all():
                return cls(month_count, "month end")
            if periods.dt.day.nunique() == 1:
                return cls(month_count, "month")
        day_count = float(periods.diff().mode().iloc[0] / _DAY)
        if day_count == 1 and periods.iloc[-1] - periods.iloc[0] >= _MIN_WEEKDAY_INFERENCE_SPAN:
            return cls(day_count, "day", sorted(periods.dt.day_of_week.unique().tolist()))
        return cls(day_count, "day")

    @property
    def step_days(self) -> float | None:
        """The mean period length in days, or None for numeric periods."""
        if self.unit == "number":
            return None
        return self.step * (1 if self.unit == "day" else DAYS_PER_MONTH)

    def iterate_periods(self, start: Any) -> Iterator[Any]:
        """Yield the periods after `start` indefinitely, skipping days not in `open_weekdays`."""
        if self.unit == "number":
            yield from (start + k * self.step for k in count(1))
            return
        offset = _get_clock_offset(start)
        start_date = start - offset
        step: Any = (self.step * _DAY).round("s").as_unit("us")
        if self.unit != "day":
            # Days 29 to 31 do not exist in every month, so they imply month-end dates.
            is_month_end = self.unit == "month end" or start_date.day > 28
            step = (
                pd.offsets.MonthEnd(int(self.step))
                if is_month_end
                else pd.DateOffset(months=int(self.step))
            )
        for k in count(1):
            period = start_date + k * step
            if self.open_weekdays is None or period.day_of_week in self.open_weekdays:
                yield period + offset


def _get_clock_offset(time: pd.Timestamp) -> pd.Timedelta:
    """Return the signed offset of `time` from the nearest midnight.

    It is nonzero for local midnights that are stored as UTC, for example.
    """
    return time - (time + _DAY / 2).normalize()
