"""Parsing of dates and period numbers in common formats."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from sepfit.core.errors import InputError
from sepfit.core.headers import parse_header
from sepfit.sales.io.cells import DistinctValues

_TIME_OF_DAY_PATTERN = (
    r"[T ,:]+(\d{1,2}):(\d{2})(?::(\d{2})(?:\.\d+)?)? ?([AP]M)?"
    r" ?(?:Z|[A-Z]{2,3}[CT])?(?:[+-]\d{2}:?\d{0,2})?"
)
# The prefixes of each month's name in the main Germanic and Romance languages.
_MONTH_PREFIXES = [
    *("J[AÄ]N|ENE|GEN", "F[EÉ][BV]", "M[AÄ]?R", "A[PBV]R", "M[AE][YIGJ]", "JUI?N|GIU"),
    *("JUI?L|LUG", "AUG|AGO|AO[UÛ]", "SE[PT]", "O[CKTU]T", "NOV", "D[EÉI][CZ]"),
]
_MONTH_NAME_PATTERN = rf"(?:{'|'.join(_MONTH_PREFIXES)})[A-ZÇ]{{0,7}}\.?"
_REWRITES = {
    r"^.*(?:W/[EC]|WEEKS? (?:END|START|COMMENC|BEGINN?)(?:ING|ED)?|WEEK OF)[ :]*": "",
    # The end of a date range, and words such as a weekday beside a numeric date.
    r"^((?:\d+[./-]){2}\d+|.*\d{4} )(?:/| ?[-~" "\u2013] ?| ?TO ).*\\d[./, -]+\\d+$": r"\1",
    r"^(?:\D+\W)?((?:\d+[./-]){2}\d+)(?: ?\(\D+\)| \D{1,2}\.)?($| )": r"\1\2",
    r"第? ?(\d+) ?[周週주]차?": r"W\1",
    r"[年月년월] ?(\d)": r"-\1",
    r"(\d)[年月日년월일]": r"\1",
}
_PERIOD_LABEL_PATTERN = r"^(?:WEEK|WK|W|KW|PERIOD|P|DAY|D|CYCLE|MONTH|M|T|FY|Q|QTR|S)[ _.-]*"
_DATE_PATTERN = (
    rf"^(?:\d{{1,4}}[./-] ?){{2}}\d{{1,4}}(?:$|[T .,])|(?:^|[\d ./-]){_MONTH_NAME_PATTERN}"
    r"(?:[ \d,:./A-Z-]*(?:19|20)\d\d\b|-?\d\d$)"
    r"|^\d{4}[ -]?[WQ]\d|^(?:19|20)\d\d[-/](?:0?[1-9]|1[0-2])$"
)
# The range of a numeric column's median determines its format.
_SERIAL_DAY_RANGE = (25_569, 73_050)  # Spreadsheet serial dates from 1970 to 2100.
_UNIX_SECONDS_RANGE = (6e8, 4e9)  # Unix timestamps from 1989 to 2096.
_MAX_SERIAL_DAY = 100_000  # A larger serial date, after the year 2173, is invalid.
_CENTURY_PIVOT = 70  # A two-digit year below this is 20xx, and otherwise 19xx.


@dataclass(frozen=True)
class ParsedTimes:
    """Parsed dates or period numbers, and the day-month order if one was given or inferred."""

    values: pd.Series
    dayfirst: bool | None = None


def read_times(
    column: pd.Series,
    dayfirst: bool | None,
    year: pd.Series | None = None,
    month: pd.Series | None = None,
    *,
    is_quarterly: bool = False,
) -> ParsedTimes:
    """Parse `column` as dates or period numbers.

    `year` and `month` complete a column of quarter, month, week or day numbers. Missing values stay
    missing; any other value that cannot be parsed raises `InputError`.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if is_datetime64_any_dtype(column):
        return ParsedTimes(column.dt.tz_localize(None).dt.as_unit("us"))
    cells = DistinctValues.from_column(column)
    text = _normalize_text(cells).mask(cells.is_missing)
    is_weekly = "week" in parse_header(str(column.name))

    numbers = _parse_period_numbers(text, allow_month_names=year is not None)
    if numbers.notna().sum() > text.notna().sum() / 2:
        parsed = _convert_numeric_times(numbers, is_weekly)
    else:
        parsed, dayfirst = _parse_datetimes(text, dayfirst, is_weekly, str(column.name))
    if (is_invalid := (parsed.isna() & text.notna()).to_numpy()).any():
        cells.raise_parse_error(is_invalid, "a date or a period number", "--time")
    values = cells.expand_to_rows(parsed)
    if year is not None and not is_datetime64_any_dtype(values):
        years = _expand_years(_parse_date_part(year))
        values = (
            _combine_year_and_period(years, 3 * values - 2 if is_quarterly else values, is_weekly)
            if month is None
            else _build_dates(years, _parse_date_part(month), values)
        )
    return ParsedTimes(values, dayfirst)


def _normalize_text(cells: DistinctValues) -> pd.Series:
    """Return the uppercase text of `cells`, without week labels, range ends and CJK units."""
    text = cells.text.str.normalize("NFKC").str.upper()
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def _expand_years(years: pd.Series) -> pd.Series:
    return years.where(years >= 100, years + np.where(years < _CENTURY_PIVOT, 2000, 1900))


def _parse_date_part(column: pd.Series) -> pd.Series:
    """Parse a column of years or months, including month names, as numbers."""
    cells = DistinctValues.from_column(column)
    numbers = _parse_period_numbers(_normalize_text(cells), allow_month_names=True)
    if (is_invalid := numbers.isna().to_numpy() & ~cells.is_missing).any():
        cells.raise_parse_error(is_invalid, "a year or a month", None)
    return cells.expand_to_rows(numbers)


def is_date_like(column: pd.Series, *, sample_size: int = 200, min_fraction: float = 0.9) -> bool:
    """Return whether `column` has a datetime or period dtype, or holds text formatted as dates.

    Only the first `sample_size` rows are tested, for speed. Over `min_fraction` of those that are
    not empty must match, which tolerates a few labels or invalid values.
    """
    if is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return True
    head = column.head(sample_size)
    if not any(
        re.search(r"\d[-/]\d|\d\W+\d+\W+\d|\d.*[^\W\d]|[^\W\d].*\d", str(cell))
        for cell in head.unique()
    ):
        return False
    cells = DistinctValues.from_column(head)
    is_date = _normalize_text(cells).str.contains(_DATE_PATTERN).to_numpy()
    return bool(cells.counts[is_date].sum() > min_fraction * cells.counts[~cells.is_missing].sum())


def _parse_period_numbers(text: pd.Series, *, allow_month_names: bool) -> pd.Series:
    """Parse uppercase labels such as "12" or "WEEK 12" as numbers; NaN for other text."""
    digits = text.str.replace(_PERIOD_LABEL_PATTERN, "", regex=True)
    digits = digits.str.replace(r"^(\d{1,2}),(\d{3})$", r"\1\2", regex=True)
    is_period_and_year = digits.str.fullmatch(r"\d{1,3}\.(19|20)\d\d")  # Such as "01.2023".
    numbers = digits.where(digits.str.fullmatch(r"-?\d+(\.\d+)?") & ~is_period_and_year).astype(
        float
    )
    return numbers.fillna(_parse_month_names(text)) if allow_month_names else numbers


def _parse_month_names(text: pd.Series) -> pd.Series:
    """Return the number of the month that each of `text` names, or NaN."""
    matches = [text.str.match(f"(?:{prefix})") for prefix in _MONTH_PREFIXES]
    return pd.Series(np.select(matches, range(1, 13), np.nan), text.index)


def _convert_numeric_times(numbers: pd.Series, is_weekly: bool) -> pd.Series:
    """Convert serial dates, Unix times, YYYYMMDD, YYYYMM or YYYYWW; keep other numbers."""
    median = numbers.median()
    if _SERIAL_DAY_RANGE[0] <= median <= _SERIAL_DAY_RANGE[1]:
        days = numbers.where(numbers.between(0, _MAX_SERIAL_DAY))
        return _cast_to_datetime(pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s"))
    for scale in (1, 1000):  # Seconds or milliseconds.
        if _UNIX_SECONDS_RANGE[0] <= median / scale <= _UNIX_SECONDS_RANGE[1]:
            return _cast_to_datetime(pd.to_datetime(numbers // scale, unit="s", errors="coerce"))
    if 1900_00_00 < median < 2100_00_00:
        return _build_dates(numbers // 10_000, numbers // 100 % 100, numbers % 100)
    if 1900_00 < median < 2100_00:
        return _combine_year_and_period(numbers // 100, numbers % 100, is_weekly)
    return numbers


def _combine_year_and_period(year: pd.Series, period: pd.Series, is_weekly: bool) -> pd.Series:
    """Return the first day of each month or ISO week, or YYYYWW if a week is not an ISO week."""
    if not is_weekly and period.max() <= 12:
        return _build_dates(year, period, 1)
    january_4 = _build_dates(year, 1, 4)  # Always in ISO week 1.
    mondays = january_4 + pd.to_timedelta(7 * (period - 1) - january_4.dt.day_of_week, unit="D")
    # Week 53 of a retail calendar may not exist in the ISO year, and would collide with week 1.
    is_iso = (mondays.dt.isocalendar()["week"].astype(float) == period) | mondays.isna()
    return _cast_to_datetime(mondays) if is_iso.all() else year * 100 + period


def _parse_datetimes(
    text: pd.Series, dayfirst: bool | None, is_weekly: bool, column_name: str
) -> tuple[pd.Series, bool | None]:
    """Parse dates with an optional time of day, and return them with the resolved `dayfirst`."""
    time_fields = text.str.extract(_TIME_OF_DAY_PATTERN)
    hour, minute, second = (time_fields[i].astype(float).fillna(0) for i in range(3))
    hour = hour.where(time_fields[3].isna(), hour % 12 + 12 * (time_fields[3] == "PM"))
    codes, date_texts = pd.factorize(
        text.str.replace(_TIME_OF_DAY_PATTERN, "", regex=True), use_na_sentinel=False
    )
    dates, dayfirst = _parse_dates(
        pd.Series(date_texts, dtype=str), dayfirst, is_weekly, column_name
    )
    time_of_day = pd.to_timedelta(3600 * hour + 60 * minute + second, unit="s")
    return _cast_to_datetime(dates.take(codes).set_axis(text.index) + time_of_day), dayfirst


def _parse_dates(
    text: pd.Series, dayfirst: bool | None, is_weekly: bool, column_name: str
) -> tuple[pd.Series, bool | None]:
    """Parse dates, quarters, months or weeks, and return them with the resolved `dayfirst`."""

    def extract_fields(pattern: str) -> list[pd.Series]:
        return [field for _, field in text.str.extract(f"^{pattern}$").astype(float).items()]

    dates = _build_dates(*extract_fields(r"(\d{4})[./ -]+(\d{1,2})[./ -]+(\d{1,2})\.?"))
    first_field, second_field, year = extract_fields(
        r"(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})"
    )
    if year.notna().any():
        year = _expand_years(year)
        dates_by_dayfirst = {
            True: _build_dates(year, second_field, first_field),
            False: _build_dates(year, first_field, second_field),
        }
        dayfirst = _infer_dayfirst(dates_by_dayfirst, text[year.notna()], dayfirst, column_name)
        dates = dates.fillna(dates_by_dayfirst[dayfirst])

    for year, quarter in (
        extract_fields(r"(\d{4})[ -]?[QT]([1-4])"),
        extract_fields(r"[QT]([1-4])[ /-]?(\d{4})")[::-1],
    ):
        dates = dates.fillna(_build_dates(year, 3 * quarter - 2, 1))
    # Beside a month's name, the year is a leading four-digit number or else the last number.
    month = _parse_month_names(text.str.extract(rf"^(?:.*[^A-Z])?({_MONTH_NAME_PATTERN})")[0])
    year, day = extract_fields(r"\D*(\d{4})(?:\D+(\d{1,2}))?\D*")
    leading_day, last_year = extract_fields(r"\D*(?:(\d{1,2})\D+)?(\d{4}|\d{2})\D*")
    named_dates = _build_dates(
        year.fillna(_expand_years(last_year)), month, day.fillna(leading_day).fillna(1)
    )
    dates = dates.fillna(named_dates)

    week_label = r"[A-Z]+\.?" if is_weekly else "(?:WEEK|WK|KW|W|S)"
    year_period_formats = [
        (extract_fields(rf"(\d{{4}})[ /_-]*{week_label} ?(\d{{1,2}})"), True),
        (extract_fields(rf"{week_label} ?(\d{{1,2}})[ ,/-]+(\d{{4}})")[::-1], True),
        (extract_fields(r"(\d{4})[/M-](\d{1,2})"), is_weekly),
        (extract_fields(r"0?(\d{1,2})[./-](\d{4})")[::-1], is_weekly),
    ]
    for (year, period), is_week_number in year_period_formats:
        if year.notna().sum() > dates.notna().sum():
            return _combine_year_and_period(year, period, is_week_number), dayfirst
    return dates, dayfirst


def _infer_dayfirst(
    dates_by_dayfirst: dict[bool, pd.Series],
    text: pd.Series,
    default: bool | None,
    column_name: str,
    *,
    min_regularity_margin: float = 0.02,
) -> bool:
    """Return whether the day precedes the month.

    The criteria, in order, are the number of valid dates, `default`, dots as separators (day first)
    and regular spacing. Spacing decides only if one order is perfectly regular and exceeds the
    other by `min_regularity_margin`; a larger margin raises `InputError` for more columns.
    """
    dayfirst_dates, monthfirst_dates = dates_by_dayfirst[True], dates_by_dayfirst[False]
    if valid_count_difference := dayfirst_dates.count() - monthfirst_dates.count():
        return bool(valid_count_difference > 0)
    if default is not None:
        return default
    if text.str.contains(".", regex=False).all() or dayfirst_dates.equals(monthfirst_dates):
        return True
    regularities = [
        _compute_spacing_regularity(dates) for dates in (dayfirst_dates, monthfirst_dates)
    ]
    margin = regularities[0] - regularities[1]
    if abs(margin) > min_regularity_margin and max(regularities) == 1:
        return margin > 0
    raise InputError(
        f'The dates in column "{column_name}", such as "{text.iloc[-1]}", could be day-first or '
        "month-first. Specify the order with --dayfirst or --monthfirst."
    )


def _compute_spacing_regularity(dates: pd.Series) -> float:
    """Return the fraction of gaps between dates that equal the modal gap, in days or months."""
    unique_dates = dates.dropna().drop_duplicates().sort_values()
    gaps = unique_dates.diff().dt.days
    if unique_dates.dt.day.nunique() == 1:
        gaps = (12 * unique_dates.dt.year + unique_dates.dt.month).diff()
    return float(gaps.value_counts(normalize=True).max()) if len(unique_dates) > 1 else 1.0


def _build_dates(year: pd.Series, month: pd.Series | int, day: pd.Series | int) -> pd.Series:
    """Assemble dates from their fields; NaT for an invalid date or a year below 1000."""
    fields = pd.DataFrame({"year": year, "month": month, "day": day})
    digits = (fields @ np.array([10_000, 100, 1])).astype("Int64").astype(str)
    return _cast_to_datetime(
        pd.to_datetime(digits.where(year >= 1000), format="%Y%m%d", errors="coerce")
    )


def _cast_to_datetime(dates: pd.Series) -> pd.Series:
    return dates.astype("datetime64[us]")
