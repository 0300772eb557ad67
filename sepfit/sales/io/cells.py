"""Dictionary encoding of columns, so that each distinct value is parsed only once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, IntArray
from sepfit.core.errors import InputError, format_count
from sepfit.core.labels import format_cell
from sepfit.rendering.formulas import ESCAPED_PATTERN, UNESCAPED_TEMPLATE

_MISSING_VALUE_PATTERN = "|n/?a|na[nt]|null|none|<na>|--?|[\u2013\u2014?.]"


@dataclass(frozen=True)
class DistinctValues:
    """A dictionary-encoded column.

    Attributes
    ----------
    column
        The original column.
    values
        Its distinct values.
    counts
        The number of rows with each value.
    text
        Each value as a stripped, NFC-normalized string.
    is_typed
        Whether each value was a non-string object, such as a number or a date.
    """

    column: pd.Series
    values: np.ndarray
    counts: IntArray
    text: pd.Series
    is_typed: BoolArray
    # Row i holds `values[_value_indices[_codes[i]]]`. Unused codes have no entry in `values`.
    _codes: np.ndarray
    _value_indices: IntArray

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        """Encode `column`, reusing its codes if it is categorical without missing values."""
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.hasnans:
            codes, uniques = column.cat.codes.to_numpy(), column.cat.categories
        else:
            codes, uniques = pd.factorize(column, use_na_sentinel=False)
        is_used = (counts := np.bincount(codes, minlength=len(uniques))) > 0
        uniques = uniques[is_used]
        if isinstance(uniques, pd.CategoricalIndex):
            uniques = pd.Index(np.asarray(uniques, object))
        values = np.asarray(uniques, object)
        if isinstance(uniques.dtype, pd.StringDtype):
            text, is_typed = pd.Series(uniques, dtype=str).fillna(""), np.zeros(len(values), bool)
        else:
            text = pd.Series([format_cell(value) for value in values], dtype=str)
            is_typed = np.array([not isinstance(value, str) for value in values], bool)
        if not text.str.isascii().all():
            text = text.str.normalize("NFC")
        text = text.str.strip().str.strip("\0")
        # Spreadsheets and sepfit's CSV writer escape formula-like text with a leading quote.
        text = text.str.replace(ESCAPED_PATTERN, UNESCAPED_TEMPLATE, regex=True)
        text = text.str.replace(r'^="(.*)"$', r"\1", regex=True)  # Other exports use a formula.
        value_indices = np.cumsum(is_used) - 1 if is_used.any() else np.zeros(0, np.int64)
        return cls(column, values, counts[is_used], text, is_typed, codes, value_indices)

    @cached_property
    def is_missing(self) -> BoolArray:
        """Whether each distinct value is blank or a missing-value token such as "n/a"."""
        return self.text.str.fullmatch(f"(?:{_MISSING_VALUE_PATTERN})", case=False).to_numpy()

    def expand_to_rows(self, per_value: pd.Series[Any] | np.ndarray) -> pd.Series:
        """Map `per_value`, which has one entry per distinct value, to the rows of `column`."""
        per_row = pd.Series(per_value).array.take(self._value_indices).take(self._codes)
        return pd.Series(per_row, self.column.index, name=self.column.name, copy=False)

    def match_rows(self, pattern: str) -> pd.Series[bool]:
        """Return a mask of the rows whose text fully matches `pattern`, ignoring case."""
        return self.expand_to_rows(self.text.str.fullmatch(f"(?:{pattern})", case=False))

    def to_labels(self) -> pd.Series:
        """Return each row's text, as integers if all values are integers without leading zeros."""
        text = self.text.str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
        if text.str.fullmatch(r"0|[1-9][0-9]{0,17}").all():
            return self.expand_to_rows(text.astype(np.int64))
        return self.expand_to_rows(text.mask(text == ""))

    def raise_parse_error(self, is_invalid: BoolArray, expected: str, flag: str | None) -> NoReturn:
        """Raise `InputError` for the distinct values in `is_invalid`.

        `expected` describes a valid value, and `flag` is the option that selects another column.
        """
        invalid_cells = self.expand_to_rows(self.text)[self.expand_to_rows(is_invalid)]
        hint = f", or name another column with {flag}" if flag else ""
        raise InputError(
            f'Column "{self.column.name}" has {format_count(len(invalid_cells), "value")} that '
            f'cannot be read as {expected} (first: "{invalid_cells.iloc[0]}" in row '
            f"{invalid_cells.index[0]}). Correct the file{hint}."
        )
