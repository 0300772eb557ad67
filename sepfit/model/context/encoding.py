"""Encoding of context columns of any type as floats and categorical codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype, is_timedelta64_dtype

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.errors import InputError, format_count
from sepfit.core.labels import factorize_labels, get_active_mask, look_up_labels

# With code 0 for all other levels, the codes fit in uint8 and in CatBoost's one-hot encoding.
MAX_LEVEL_COUNT = 254
_LABEL_TYPES = {"string", "categorical", "mixed", "mixed-integer", "bytes", "period", "interval"}


def has_labels(column: pd.Series) -> bool:
    """Return whether `column` is categorical, as opposed to numeric or temporal."""
    return infer_dtype(column) in _LABEL_TYPES


def convert_to_floats(column: pd.Series) -> FloatArray:
    """Convert `column` to floats, with dates in days and non-finite values as NaN."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
        column = _convert_column(column)
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _convert_column(column: pd.Series) -> pd.Series:
    """Convert dates, durations and numeric text to numbers; other values raise `InputError`."""
    if is_datetime64_any_dtype(column) or infer_dtype(column) in {"date", "datetime"}:
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if is_timedelta64_dtype(column):
        column = column.dt.total_seconds() / 86_400
    numbers = pd.to_numeric(column, errors="coerce")
    if len(invalid_values := column[numbers.isna() & column.notna()]):
        raise InputError(
            f'Column "{column.name}" must hold numbers, but has '
            f"{format_count(len(invalid_values), 'other value')} "
            f'(first: "{invalid_values.iloc[0]}" at index {invalid_values.index[0]}).'
        )
    return numbers


@dataclass(frozen=True)
class ContextEncoder:
    """The `numeric` column names, and the most frequent `levels` of each categorical column."""

    numeric: list[str]
    levels: dict[str, list[str]]

    @classmethod
    def fit(cls, context: pd.DataFrame) -> Self:
        """Classify the columns of `context`, and omit non-categorical ones that have no values."""
        numeric_columns, levels = [], {}
        for name in context.columns:
            if has_labels(context[name]):
                codes, labels = factorize_labels(context[[name]])
                frequent_codes = np.lexsort([np.array(labels), -np.bincount(codes)])[
                    :MAX_LEVEL_COUNT
                ]
                levels[name] = [labels[code] for code in frequent_codes]
            elif context[name].notna().any():
                numeric_columns.append(name)
        return cls(numeric_columns, levels)

    def encode(
        self, frame: pd.DataFrame, derived_features: list[tuple[str, FloatArray]]
    ) -> Context:
        """Encode `frame`, and append `derived_features` as (source column, values) pairs.

        Levels are coded from 1, and a rare or unseen level is 0.
        """
        numeric_features = [
            (name, convert_to_floats(frame[name])) for name in self.numeric
        ] + derived_features
        codes = [look_up_labels(frame[[name]], labels) + 1 for name, labels in self.levels.items()]
        return Context(
            np.array([values for _, values in numeric_features], float)
            .reshape(len(numeric_features), len(frame))
            .T,
            np.array(codes, np.uint8).reshape(len(codes), len(frame)).T,
            [name for name, _ in numeric_features] + list(self.levels),
        )

    def deactivate_columns(self, context: Context, names: list[str]) -> Context:
        """Return `context` with the flags `names` at zero or their most frequent inactive level."""
        numeric_mask, categorical_mask = context.select_column_masks(names)
        inactive_codes = [
            1 + np.argmin(get_active_mask(pd.Series(labels))) for labels in self.levels.values()
        ]
        codes = np.where(categorical_mask, inactive_codes, context.codes).astype(np.uint8)
        return Context(np.where(numeric_mask, 0, context.numbers), codes, context.names)


@dataclass(frozen=True)
class Context:
    """An encoded feature matrix.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows, n_numeric)
        The numeric features, with NaN for missing values.
    codes : ndarray of shape (n_rows, n_categorical)
        The level codes of the categorical features.
    names : list of str
        The source column in X of each numeric feature and then of each categorical feature.
    """

    numbers: FloatArray
    codes: np.ndarray
    names: list[str]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: IntArray) -> Self:
        """Select `rows`, keeping `numbers` column-major as the trend and CatBoost read it."""
        return type(self)(self.numbers.T.take(rows, axis=1).T, self.codes[rows], self.names)

    def select_column_masks(self, names: list[str]) -> tuple[BoolArray, BoolArray]:
        """Return masks of the numeric and the categorical features derived from `names`."""
        mask = np.array([name in names for name in self.names], bool)
        return mask[: self.numbers.shape[1]], mask[self.numbers.shape[1] :]

    def select_columns(self, names: list[str]) -> Self:
        """Return the features derived from the columns `names`."""
        numeric_mask, categorical_mask = self.select_column_masks(names)
        selected_names = [name for name in self.names if name in names]
        return type(self)(
            self.numbers[:, numeric_mask], self.codes[:, categorical_mask], selected_names
        )

    @property
    def has_variation(self) -> bool:
        """Whether any feature differs between rows."""
        numbers = np.nan_to_num(self.numbers).astype(np.float32)  # CatBoost's precision.
        return bool((numbers != numbers[0]).any() or (self.codes != self.codes[0]).any())
