"""Validation and imputation of per-row monetary amounts, such as costs."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError
from sepfit.core.headers import format_option_name, require_column
from sepfit.model.context.encoding import convert_to_floats

# A scalar, one value for each row, or a column name.
Amount = ArrayLike | str


def broadcast_amount(amount: Amount | None, frame: pd.DataFrame, name: str) -> FloatArray:
    """Return the argument `name` as one non-negative value per row, with NaN for missing ones.

    A Series is aligned by label if both indexes are unique and it covers all rows of `frame`.
    """
    if isinstance(amount, str):
        amount = frame[require_column(amount, frame.columns, format_option_name(name))]
    if amount is None or np.ndim(amount) == 0:
        amount = np.full(len(frame), np.nan if amount is None else amount)
    if np.shape(amount) != (len(frame),):
        raise InputError(
            f"{name} must be one number, a column's name, or a number for each of the "
            f"{len(frame):,} rows; its shape is {np.shape(amount)}."
        )
    column = pd.Series(amount, name=getattr(amount, "name", None) or name)
    is_alignable = (
        isinstance(amount, pd.Series) and column.index.is_unique and frame.index.is_unique
    )
    if is_alignable and frame.index.isin(column.index).all():
        column = column.reindex(frame.index)
    values = convert_to_floats(column)
    if (is_negative := values < 0).any():
        raise InputError(
            f"{name} must not be negative, but is {values[is_negative][0]:g} at index "
            f"{frame.index[is_negative][0]}."
        )
    return values


def fill_costs_from_margin(
    cost: FloatArray, usual_price: FloatArray | float, margin: float | None
) -> FloatArray:
    """Fill each missing cost with `(1 - margin) * usual_price`, unless `margin` is None.

    With the current price instead of `usual_price`, each accepted price increase would raise the
    cost and lead to another increase.
    """
    check_fraction(margin, "margin")
    return cost if margin is None else np.where(np.isnan(cost), (1 - margin) * usual_price, cost)


def impute_costs(cost: FloatArray, price: FloatArray | float) -> FloatArray:
    """Fill each missing cost with `price` times the median cost ratio of the other rows."""
    return np.where(np.isnan(cost), np.nanmedian(cost / price) * price, cost)


def check_fraction(value: float | None, name: str) -> None:
    """Raise `InputError` unless `value` is None or in [0, 1)."""
    if value is not None and not 0 <= value < 1:
        raise InputError(
            f"{name} ({format_option_name(name)}) must be a fraction from 0 to below 1, such as "
            f"0.2 for 20%, not {value:g}."
        )
