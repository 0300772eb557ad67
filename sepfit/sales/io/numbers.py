"""Parsing of numbers with decimal commas, thousands separators, currency symbols and units."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.errors import InputError
from sepfit.core.labels import FALSE_WORDS
from sepfit.sales.io.cells import DistinctValues

_PLAIN_NUMBER_PATTERN = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_CURRENCY_SYMBOLS = "$€£¥₹₽₩₺₪¢"
_CURRENCY_PREFIX_PATTERN = rf"[A-Z]{{0,2}}[{_CURRENCY_SYMBOLS}]|[A-Z]{{3}} |kr\.?|Rs\.?|Fr\."
_FORMATTED_NUMBER_PATTERN = (
    rf"^(?P<minus>[-(])?\+? ?(?P<prefix>{_CURRENCY_PREFIX_PATTERN})? ?(?P<inner_minus>[-(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]+)?)(?:[.,]-?)?"
    r"(?P<trailing_minus>-)? ?(?P<suffix>[^0-9()+/-]{0,8})\)?$"
)
_PATTERN_BY_DECIMAL_MARK = {
    ".": r"([0-9]*|[1-9][0-9]{0,2}([,' ][0-9]{2,3})*[,' ][0-9]{3})(\.[0-9]+)?([eE][+-]?[0-9]+)?",
    ",": r"([0-9]*|[1-9][0-9]{0,2}([.' ][0-9]{3})+)(,[0-9]+)?([eE][+-]?[0-9]+)?",
}
_BOOLEAN_VALUES = {
    **dict.fromkeys(["true", "yes", "y", "t", "x", "on", "ja", "wahr", "oui", "in stock"], 1.0),
    **dict.fromkeys([*FALSE_WORDS, "f", "out of stock"], 0.0),
}
# A column is numeric if this fraction of its non-missing rows can be parsed. A lower value
# tolerates more invalid cells, but classifies more text columns as numeric.
_MIN_NUMERIC_FRACTION = 0.9
# The file's decimal mark is inferred from its first rows. A column's own values take precedence.
_MARK_SAMPLE_ROW_COUNT = 2000


@dataclass(frozen=True)
class NumberParseCandidates:
    """A column's distinct values, parsed with each decimal mark; NaN where parsing fails."""

    cells: DistinctValues
    by_mark: dict[str, FloatArray]

    @classmethod
    def from_cells(cls, cells: DistinctValues) -> Self:
        """Parse `cells` with both "." and "," as the decimal mark."""
        text = cells.text
        is_plain = text.str.fullmatch(_PLAIN_NUMBER_PATTERN).to_numpy()
        point_values = text.where(is_plain).astype(float).to_numpy(copy=True)
        has_no_point = ~text.str.contains(".", regex=False).to_numpy()
        comma_values = np.where(has_no_point | cells.is_typed, point_values, np.nan)
        # A plain number is ambiguous only if its point can be a thousands separator, as in 1.299.
        is_groupable = text.str.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}").to_numpy()
        # A dash or slash between digits is a date, a range or a code.
        has_digit = (text.str.contains(r"\p{Nd}") & ~text.str.contains(r"\d[-/]\d")).to_numpy()
        is_formatted = (~is_plain | (is_groupable & ~cells.is_typed)) & has_digit
        if is_formatted.any():
            point_values[is_formatted], comma_values[is_formatted] = _parse_formatted_numbers(
                cells, is_formatted
            )
        return cls(cells, {".": point_values, ",": comma_values})

    @property
    def inferred_mark(self) -> str | None:
        """The decimal mark that parses more distinct values, or None for a tie."""
        point_count, comma_count = (np.isfinite(self.by_mark[mark]).sum() for mark in ".,")
        return None if point_count == comma_count else "." if point_count > comma_count else ","

    @property
    def is_ambiguous(self) -> BoolArray:
        """Whether each value parses to different numbers with the two decimal marks."""
        return np.abs(self.by_mark["."] - self.by_mark[","]) > 0

    @property
    def is_mostly_numeric(self) -> bool:
        """Whether at least `_MIN_NUMERIC_FRACTION` of the non-missing rows can be parsed."""
        is_parsed = np.isfinite(self.by_mark["."]) | np.isfinite(self.by_mark[","])
        row_counts = self.cells.counts * ~self.cells.is_missing
        return bool(row_counts[is_parsed].sum() >= _MIN_NUMERIC_FRACTION * row_counts.sum())

    def choose_mark(self, default_mark: str | None) -> str | None:
        """Return the column's decimal mark, or None if it is ambiguous.

        `inferred_mark` takes precedence over `default_mark`.
        """
        if mark := self.inferred_mark or default_mark:
            return mark
        if not self.is_ambiguous.any():
            return "."
        # If the largest unambiguous value has three digits, such as 899, then 1.299 means 1299.
        min_values = np.fmin(*self.by_mark.values())
        if 100 <= np.nanmax(min_values[~self.is_ambiguous], initial=0) < 1000:
            return max(".,", key=lambda mark: np.nansum(np.abs(self.by_mark[mark])))
        return None


def _parse_formatted_numbers(
    cells: DistinctValues, is_formatted: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Parse the values in `is_formatted` with a decimal point and with a decimal comma."""
    text = (
        cells.text[is_formatted]
        .str.normalize("NFKC")
        .str.replace("\u2212", "-")
        .str.replace("\u2019", "'")
    )
    # Only with an Arrow dtype does pandas extract in compiled code.
    parts = (
        text.astype(pd.ArrowDtype(pa.string()))
        .str.extract(_FORMATTED_NUMBER_PATTERN)
        .fillna("")
        .astype(str)
    )
    affix = (parts["prefix"] + parts["suffix"]).str.strip()
    # Strip only an affix that most rows have or, failing that, the most frequent currency or
    # percent symbol, so that "2k" among plain numbers is not parsed as 2.
    affix_counts = (
        pd.Series(cells.counts[is_formatted], affix.index)[affix != ""].groupby(affix).sum()
    )
    majority = affix_counts.index[affix_counts > cells.counts[~cells.is_missing].sum() / 2]
    symbols = [label for label in affix_counts.index if label[-1] in _CURRENCY_SYMBOLS + "%"]
    valid_affixes = majority if len(majority) else affix_counts[symbols].nlargest(1).index
    is_valid = affix.isin(["", *valid_affixes]) & (parts["digits"] != "")
    is_negative = (parts[["minus", "inner_minus", "trailing_minus"]] != "").any(axis=1)
    factor = np.where(is_negative, -1, 1) / np.where(affix == "%", 100, 1)

    def parse_digits(mark: str, separator: str) -> FloatArray:
        digits = parts["digits"].where(
            is_valid & parts["digits"].str.fullmatch(_PATTERN_BY_DECIMAL_MARK[mark])
        )
        normalized = digits.str.replace(f"[{separator}' ]", "", regex=True).str.replace(",", ".")
        return np.asarray(factor * normalized.astype(float).to_numpy())

    return parse_digits(".", ","), parse_digits(",", ".")


def infer_decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """Return the decimal mark on which the numeric text columns agree, or None."""
    column_candidates = (
        NumberParseCandidates.from_cells(
            DistinctValues.from_column(column.head(_MARK_SAMPLE_ROW_COUNT))
        )
        for column in columns
        if not is_numeric_dtype(column)
    )
    marks = {
        candidates.inferred_mark for candidates in column_candidates if candidates.is_mostly_numeric
    } - {None}
    return marks.pop() if len(marks) == 1 else None


def read_numbers(
    column: pd.Series,
    decimal: str | None,
    flag: str | None,
    *,
    dash_value: float = np.nan,
    allow_percentages: bool = False,
) -> pd.Series:
    """Parse `column` as floats, with NaN for missing values.

    A cell that holds only a dash is parsed as `dash_value`, and a percent sign is valid only with
    `allow_percentages`. An invalid or ambiguous value raises `InputError`; `flag` is the option
    that the message suggests for selecting another column.
    """
    if is_numeric_dtype(column):
        numbers = column.astype(float)
        if np.isinf(numbers).any():
            cells = DistinctValues.from_column(numbers)
            cells.raise_parse_error(np.isinf(cells.values.astype(float)), "a number", flag)
        return numbers
    cells = DistinctValues.from_column(column)
    candidates = NumberParseCandidates.from_cells(cells)
    if (mark := candidates.choose_mark(decimal)) is None:
        index = candidates.is_ambiguous.argmax()
        alternatives = " or ".join(f"{values[index]:g}" for values in candidates.by_mark.values())
        raise InputError(
            f'"{cells.text[index]}" in column "{column.name}" could be {alternatives}. Give the '
            'decimal mark with --decimal "." or --decimal ",".'
        )
    values = candidates.by_mark[mark]
    is_percentage = cells.text.str.contains("%", regex=False).to_numpy()
    is_invalid = (~np.isfinite(values) & ~cells.is_missing) | (
        is_percentage & (not allow_percentages)
    )
    if is_invalid.any():
        cells.raise_parse_error(is_invalid, "a number", flag)
    return cells.expand_to_rows(
        np.where(cells.text.str.fullmatch("[-\u2013\u2014]"), dash_value, values)
    )


def read_flags(cells: DistinctValues) -> pd.Series | None:
    """Parse a Boolean column as 1.0 and 0.0, or return None if it is not Boolean.

    If no value is false, missing values are parsed as 0.0.
    """
    values = cells.text.str.lower().map(_BOOLEAN_VALUES | {"1": 1.0, "0": 0.0}).astype(float)
    if (values.isna() != cells.is_missing).any() or values.isna().all():
        return None
    return cells.expand_to_rows(values if (values == 0).any() else values.fillna(0))
