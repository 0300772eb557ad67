"""Categorical values as string labels, so that the ids 1, 1.0 and "1" compare equal."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from sepfit.core.arrays import BoolArray, IntArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import factorize_rows

FALSE_WORDS = ("false", "no", "n", "off", "nein", "falsch", "non")
# Compared with the output of `_format_label`, which escapes "n/a" as "n//a".
_INACTIVE_LABELS = {*FALSE_WORDS, "", "0", "0.0", "-", "none", "null", "na", "n//a", "nan"}
_LEADING_ZEROS_PATTERN = re.compile(r"(?:^|(?<= / ))0+(?=[0-9]+(?: / |$))")
_SCIENTIFIC_NOTATION_PATTERN = re.compile(r"(?:^| / )[0-9][.,][0-9]+E\+[0-9]+(?: / |$)")


def factorize_labels(columns: pd.DataFrame) -> tuple[IntArray, list[str]]:
    """Return each row's code and each code's label. A missing value is formatted as "".

    >>> factorize_labels(pd.DataFrame({"store": [7.0, 7.0, None], "sku": ["a", "a", "b"]}))
    (array([0, 0, 1]), ['7 / a', ' / b'])
    """
    codes = factorize_rows(columns)
    first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    column_labels = [
        map(_format_label, column.iloc[first_indices].tolist()) for _, column in columns.items()
    ]
    labels = pd.Index([" / ".join(parts) for parts in zip(*column_labels, strict=True)], dtype=str)
    label_codes, distinct_labels = pd.factorize(labels)
    return label_codes[codes].astype(np.int64), distinct_labels.tolist()


def look_up_labels(columns: pd.DataFrame, known_labels: list[str]) -> IntArray:
    """Return the index in `known_labels` of each row's label, or -1 if there is no match."""
    codes, labels = factorize_labels(columns)
    return match_labels(labels, known_labels)[codes]


def match_labels(labels: list[str], known_labels: list[str]) -> IntArray:
    """Return the index in `known_labels` of each of the distinct `labels`, or -1 for no match.

    Spreadsheets drop leading zeros, so a label with no exact match is matched to a known label
    that is absent from `labels` and differs only in leading zeros.

    >>> match_labels(["7", "12", "8"], ["12", "007"])
    array([ 1,  0, -1])
    """
    indices = pd.Index(known_labels, dtype=str).get_indexer(pd.Index(labels, dtype=str))
    if (indices >= 0).all():
        return indices
    unmatched_indices = defaultdict[str, list[int]](list)
    for known_index in np.setdiff1d(np.arange(len(known_labels)), indices).tolist():
        unmatched_indices[strip_leading_zeros(known_labels[known_index])].append(known_index)
    for index in np.flatnonzero(indices < 0) if unmatched_indices else ():
        label = labels[index]
        if _SCIENTIFIC_NOTATION_PATTERN.search(label):
            raise InputError(
                f'The id "{label}" is not known, and is in scientific notation. A spreadsheet has '
                "probably rounded a long id; export ids as text."
            )
        if len(candidates := unmatched_indices.pop(strip_leading_zeros(label), [-1])) > 1:
            raise InputError(
                f'The id "{label}" could be '
                f"{format_quoted_list(known_labels[k] for k in candidates)}, which differ only in "
                "leading zeros. A spreadsheet may have dropped them; export ids as text."
            )
        indices[index] = candidates[0]
    return indices


def strip_leading_zeros(label: str) -> str:
    """Remove the leading zeros from each all-digit component of `label`.

    >>> strip_leading_zeros("000 / 007 / 0a")
    '0 / 7 / 0a'
    """
    return _LEADING_ZEROS_PATTERN.sub("", label)


def get_active_mask(column: pd.Series) -> BoolArray:
    """Return a mask of the values that are not blank, zero or a word like "no", in any case."""
    if is_numeric_dtype(column):
        return ~(column.isna() | column.isin([0])).to_numpy()
    codes, values = pd.factorize(column, use_na_sentinel=False)
    is_active = [_format_label(value).strip().lower() not in _INACTIVE_LABELS for value in values]
    return np.array(is_active, bool)[codes]


def get_any_active_mask(frame: pd.DataFrame, column_names: Iterable[str]) -> BoolArray:
    """Return a mask of the rows in which at least one of `column_names` is active."""
    return reduce(
        or_, (get_active_mask(frame[name]) for name in column_names), np.zeros(len(frame), bool)
    )


def format_cell(value: object) -> str:
    """Return `value` as text: "" if it is missing, and "1" for 1.0."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _format_label(value: object) -> str:
    """Format `value`, doubling each slash to distinguish it from the separator " / "."""
    return format_cell(value).replace("/", "//")
