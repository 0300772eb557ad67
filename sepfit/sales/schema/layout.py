"""Inference of the row layout (panel or receipt lines) and of the period length."""

from dataclasses import replace

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from sepfit.core.calendar import MIN_CALENDAR_PERIODS, Calendar
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import compute_group_codes
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.duplicates import has_overlapping_exports
from sepfit.sales.panel.periods import (
    PERIODS,
    count_item_periods,
    truncate_to_day,
    truncate_to_period,
)
from sepfit.sales.panel.receipts import choose_period
from sepfit.sales.recipe import ColumnRoles, RowLayout
from sepfit.sales.schema.items import (
    MAX_DUPLICATE_KEY_FRACTION,
    compute_duplicate_fraction,
    has_receipt_numbers,
    has_report_rows,
)
from sepfit.sales.schema.totals import find_total_items

# Median cost-to-price ratio, in rows with several units, above which the cost may be a line total.
# It exceeds 1 so that a unit cost slightly above the price is not misclassified.
_MAX_UNIT_COST_RATIO = 1.1
# Accepted period length, relative to the recipe's. Wider bounds accept data of another granularity.
_MIN_STEP_RATIO, _MAX_STEP_RATIO = 0.8, 1.2


def infer_layout(
    rows: pd.DataFrame, columns: ColumnRoles, period: str | None, notes: NoteLog
) -> RowLayout:
    """Infer whether `rows` are receipt lines, their aggregation period and the cost basis."""
    time = columns.time
    has_dates = time is not None and is_datetime64_any_dtype(rows[time])
    if period is not None and (period not in PERIODS or not has_dates):
        raise InputError(
            f'--period "{period}" is invalid: it must be one of {format_quoted_list(PERIODS)}, '
            "and requires a column of dates."
        )
    has_receipts = time is not None and (
        has_receipt_numbers(rows, columns)
        or (has_dates and _has_clock_times(rows[time]))
        or _are_duplicates_transactions(rows, columns, time)
    )
    if (
        time
        and has_dates
        and period is None
        and (period := _find_reporting_period(rows, columns, time))
    ):
        has_receipts = False
        notes.add_note(
            "guess", "period", f"Items report once a {period}, on different days (--period)."
        )
    if time and has_receipts:
        _require_one_product(rows, columns, time)
        if has_dates and period is None:
            period = choose_period(rows, time, columns.item)
        notes.add_note(
            "guess",
            "period",
            f"The rows are lines of receipts, added up by {period or 'period'} (--period).",
        )

    cost_is_total = False
    if columns.cost:
        cost_ratio, units = rows[columns.cost] / rows[columns.price], rows[columns.units]
        is_multi_unit = (units > 1) & (cost_ratio > 0)
        cost_is_total = bool(
            cost_ratio[is_multi_unit].median() > _MAX_UNIT_COST_RATIO
            and (cost_ratio / units)[is_multi_unit].median() < _MAX_UNIT_COST_RATIO
        )
        notes.add_note(
            "guess",
            "cost",
            f'"{columns.cost}" is for all of a row\'s units, and is divided by them.',
            cost_is_total,
        )
    total_items = {} if has_receipts else find_total_items(rows, columns)
    return RowLayout(
        has_receipts, period, None, has_receipts, cost_is_total, total_items=total_items
    )


def resolve_calendar(rows: pd.DataFrame, columns: ColumnRoles, layout: RowLayout) -> RowLayout:
    """Set `layout.calendar` from `rows`, or validate their period length if it is already set."""
    if columns.time is None or (period_count := rows[columns.time].nunique()) < 2:
        return layout
    calendar = Calendar.infer(rows[columns.time])
    step, expected_step = calendar.step_days, layout.calendar and layout.calendar.step_days
    if (
        step
        and expected_step
        and not layout.period
        and (
            step < _MIN_STEP_RATIO * expected_step
            or (step > _MAX_STEP_RATIO * expected_step and period_count >= MIN_CALENDAR_PERIODS)
        )
    ):
        raise InputError(
            f"The periods are {step:.3g} days long, but were {expected_step:.3g} when the recipe "
            "was made. Aggregate the rows with --period, or fit a model to this file."
        )
    return replace(layout, calendar=layout.calendar or calendar)


def _find_reporting_period(
    rows: pd.DataFrame, columns: ColumnRoles, time: str, *, min_fraction: float = 0.9
) -> str | None:
    """Return the week or month in which each item reports once, if not all on the same day.

    `min_fraction` of an item's periods must have one date, and of its dates a period of their own.
    """
    if (Calendar.infer(rows[time]).step_days or 0) >= 7:
        return None
    item_codes = compute_group_codes(rows, columns.item)
    is_sparse = 2 * len(rows) < (item_codes.max() + 1) * rows[time].nunique()
    if not (is_sparse and has_report_rows(rows, columns)):
        return None
    reports = pd.DataFrame({"item": item_codes, "time": rows[time]}).drop_duplicates()
    for period in PERIODS[1:]:
        ranks, starts = pd.factorize(truncate_to_period(reports["time"], period), sort=True)
        observed_count, span_count = count_item_periods(ranks, reports["item"].to_numpy())
        if (
            observed_count > min_fraction * max(len(reports), span_count)
            and 2 * len(starts) <= reports["time"].nunique()
        ):
            return period
    return None


def _are_duplicates_transactions(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    time: str,
    *,
    max_median_units: float = 2,
    max_reexported_fraction: float = 0.9,
) -> bool:
    """Return whether rows with duplicate keys are receipt lines, not errors or copies in a panel.

    Identical rows count as lines if their median units are at most `max_median_units`, no row has
    zero units, and under `max_reexported_fraction` of them lie in fully duplicated periods. Higher
    values classify more files as receipts, whose duplicates are summed.
    """
    duplicate_fraction = compute_duplicate_fraction(rows, columns.keys)
    if not duplicate_fraction or has_overlapping_exports(rows, columns, time):
        return False
    if (
        duplicate_fraction > MAX_DUPLICATE_KEY_FRACTION
        and compute_duplicate_fraction(rows.drop_duplicates(), columns.keys)
        > MAX_DUPLICATE_KEY_FRACTION
    ):
        return True
    # Identical rows are either repeated scans of one product or periods that were exported twice.
    is_copy = rows.duplicated(keep=False)
    multiplicity = rows.groupby(columns.keys)[columns.units].transform("size")
    is_reexported = multiplicity.groupby(rows[time]).transform("min") == multiplicity.max()
    units = rows[columns.units]
    return bool(
        units[is_copy].median() <= max_median_units
        and (units != 0).all()
        and is_reexported[is_copy].mean() < max_reexported_fraction
    )


def _require_one_product(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    time: str,
    *,
    max_price_ratio: float = 1.5,
    max_dispersed_fraction: float = 0.5,
) -> None:
    """Raise `InputError` if an item's same-day prices are too dispersed for a single product.

    The highest price may exceed `max_price_ratio` times the lowest in at most
    `max_dispersed_fraction` of item-days, which allows for occasional discounts.
    """
    prices = (
        rows[columns.price]
        .groupby([truncate_to_day(rows[time]), compute_group_codes(rows, columns.item)])
        .agg(["min", "max"])
    )
    if (prices["max"] > max_price_ratio * prices["min"]).mean() > max_dispersed_fraction:
        raise InputError(
            "Rows of the same item and period have very different prices, so they seem to be of "
            "several products. Name the column that identifies the product with --item; the "
            f"columns are {format_quoted_list(rows.columns)}."
        )


def _has_clock_times(times: pd.Series, *, grid: str = "15min") -> bool:
    """Return whether `times` are transaction timestamps instead of regular intraday periods.

    That requires more than two distinct times of day, and one that is not a multiple of `grid`.
    """
    timestamps = pd.Series(times.unique())
    time_of_day = timestamps - timestamps.dt.normalize()
    return time_of_day.nunique() > 2 and bool((timestamps != timestamps.dt.floor(grid)).any())
