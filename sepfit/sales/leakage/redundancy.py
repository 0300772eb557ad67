"""Detection of redundant columns: constants, row identifiers, and aliases of the item or time."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype

from sepfit.core.grouping import compute_group_codes, is_functionally_dependent
from sepfit.core.headers import normalize_header
from sepfit.sales.panel.features import GENERATED_PREFIXES
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.tolerances import compute_true_fraction

# A text or serial column is a row identifier if over 90% of over 20 rows are distinct. In a smaller
# table, a valid column may have that many distinct values.
_MIN_DISTINCT_FRACTION, _MIN_IDENTIFIER_ROW_COUNT = 0.9, 20
# A column is a counter if over this fraction of its increments are 1. The rest allows for deleted
# rows, and for week numbers that restart each year.
_MIN_UNIT_INCREMENT_FRACTION = 0.9


def explain_redundancy(rows: pd.DataFrame, columns: ColumnRoles, name: str) -> str | None:
    """Return the reason that column `name` is redundant, or None if it is not."""
    column = rows[name]
    distinct_count = column.nunique(dropna=False)
    if distinct_count == 1:
        return "it is empty" if column.isna().all() else "it never changes"
    if name.startswith(GENERATED_PREFIXES):
        return "a feature of that name is made from the file"
    is_text = isinstance(column.dtype, pd.StringDtype)
    if (
        re.fullmatch(
            r"(column|unnamed) \d+|index|row( (id|no|number))?|#", normalize_header(name) or name
        )
        and not is_text
    ):
        return "it numbers the rows"
    if (
        distinct_count > _MIN_DISTINCT_FRACTION * len(rows)
        and len(rows) > _MIN_IDENTIFIER_ROW_COUNT
        and (is_text or _is_serial_number(column))
    ):
        return "nearly every row has its own value"
    for key in columns.item:
        if is_text and (
            distinct_count
            == rows[key].nunique()
            == compute_group_codes(rows, [key, name]).max() + 1
        ):
            return f'it is another name for "{key}"'
    if (
        columns.time
        and is_functionally_dependent(rows, name, [columns.time])
        and _is_time_component(rows[columns.time], column)
    ):
        return f'it restates "{columns.time}"'
    return None


def _is_serial_number(column: pd.Series) -> bool:
    """Return whether `column` holds unique numbers that are mostly consecutive when sorted."""
    return (
        is_float_dtype(column)
        and column.is_unique
        and compute_true_fraction(np.diff(np.sort(column)) == 1) > _MIN_UNIT_INCREMENT_FRACTION
    )


def _is_time_component(times: pd.Series, column: pd.Series, *, min_repeat_count: int = 3) -> bool:
    """Return whether `column`, constant within each period, encodes the period or a date field.

    A match with a date field needs `min_repeat_count` periods that repeat an earlier value, since
    any column with a distinct value per period would match a field that never repeats.
    """
    periods = pd.DataFrame({"time": times, "value": column}).drop_duplicates().sort_values("time")
    if (values := periods["value"]).isna().any():
        return False
    codes = pd.factorize(values)[0]
    date_fields: list[Any] = []
    if is_datetime64_any_dtype(times):
        dates = pd.DatetimeIndex(periods["time"])
        date_fields = [
            dates.day_of_week,
            dates.day,
            dates.month,
            dates.quarter,
            dates.year,
            dates.day_of_year,
            dates.isocalendar()["week"],
            12 * dates.year + dates.month,
        ]
    if len(codes) - codes.max() > min_repeat_count and any(
        np.array_equal(codes, pd.factorize(field)[0]) for field in date_fields
    ):
        return True
    if is_float_dtype(values):
        changes = np.diff(values)
        return compute_true_fraction(changes[changes != 0] == 1) > _MIN_UNIT_INCREMENT_FRACTION
    return values.is_unique
