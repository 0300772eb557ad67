"""Comparison and formatting of periods, which a shop stores as strings."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

import pandas as pd

from sepfit import SalesTable
from sepfit.core.calendar import DAYLIGHT_SAVING_SHIFT


@dataclass(frozen=True)
class PeriodComparer:
    """An ordering of periods in which those at most `tolerance` seconds apart are equal."""

    tolerance: float

    @classmethod
    def from_sales(cls, sales: SalesTable) -> Self:
        """Return a comparer that tolerates a daylight saving shift if periods last a day or more.

        The shift moves a local midnight that is stored as UTC.
        """
        calendar = sales.recipe["layout"]["calendar"]
        is_daily_or_longer = calendar and calendar["unit"] != "number" and calendar["step"] >= 1
        return cls(DAYLIGHT_SAVING_SHIFT.total_seconds() if is_daily_or_longer else 0)

    def is_before(self, period: str, other_period: str) -> bool:
        return _parse_period(period) < _parse_period(other_period) - self.tolerance

    def find_period(self, period: str, candidates: Iterable[str]) -> str | None:
        """Return the first of `candidates` within `tolerance` of `period`, or None."""
        time = _parse_period(period)
        return next(
            (other for other in candidates if abs(_parse_period(other) - time) <= self.tolerance),
            None,
        )


def format_period(period: str) -> str:
    """Return `period` for display, without a time of midnight."""
    return period.removesuffix(" 00:00:00")


@cache
def _parse_period(period: str) -> float:
    """Return a numeric period as a float, and a date as a POSIX timestamp."""
    try:
        return float(period)
    except ValueError:
        return pd.Timestamp(period).timestamp()
