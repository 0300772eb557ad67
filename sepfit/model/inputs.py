"""Validation of the estimator's data and parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, column_or_1d

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import is_functionally_dependent
from sepfit.core.headers import parse_header
from sepfit.model.links import IDENTITY, LINKS, Link
from sepfit.model.rows import Roles

Column = str | int
Columns = Column | Sequence[Column]

# The header concepts that identify a role in an item key column. Any other column must name the
# role itself, since in a product attribute a site or region may denote the origin.
_KEY_CONCEPTS = {
    "store": {"store", "site", "region", "channel"},
    "category": {"category"},
    "family": {"family"},
}
# "Market" also denotes a competitor.
_QUALIFIER_CONCEPTS = {
    "store": {"id", "name", "competitor"},
    "category": {"id", "name", "product"},
    "family": {"id", "name", "product", "sku"},
}


def convert_to_frame(X: Any) -> pd.DataFrame:
    """Return `X` as a DataFrame with string column names, which for an array are positions."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "to_pandas"):
            return convert_to_frame(X.to_pandas())
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)).infer_objects()
    frame: pd.DataFrame = X.rename(columns=str)
    if frame.empty:
        raise InputError(f"X is empty: its shape is {frame.shape}.")
    if len(duplicate_names := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"X has more than one column named {format_quoted_list(duplicate_names)}.")
    return frame


def _find_column(frame: pd.DataFrame, column: Column, role: str) -> str:
    """Return the name of `column`, which is a name or a position."""
    if str(column) in frame.columns:
        return str(column)
    if isinstance(column, int) and -frame.shape[1] <= column < frame.shape[1]:
        return frame.columns[column]
    raise InputError(
        f'X has no column "{column}". Set {role}= to one of {format_quoted_list(frame.columns)}.'
    )


def _find_columns(frame: pd.DataFrame, columns: Columns | None, role: str) -> list[str]:
    column_list = (
        [] if columns is None else [columns] if isinstance(columns, str | int) else columns
    )
    return [_find_column(frame, column, role) for column in column_list]


def find_roles(frame: pd.DataFrame, parameters: Mapping[str, Any]) -> Roles:
    """Resolve the estimator's column `parameters` to column names of `frame`."""

    def find_role_columns(role: str) -> list[str]:
        return _find_columns(frame, parameters[role], role)

    def find_role_column(role: str) -> str | None:
        return None if parameters[role] is None else _find_column(frame, parameters[role], role)

    def detect_role_columns(role: str) -> list[str]:
        """Return the specified columns, else matching item keys, else matching item attributes."""
        if parameters[role] is not None or not (item_columns := find_role_columns("item")):
            return find_role_columns(role)

        def has_matching_header(name: str, role_concepts: set[str]) -> bool:
            concepts = parse_header(name) - _QUALIFIER_CONCEPTS[role]
            return bool(concepts) and concepts <= role_concepts

        return [
            name for name in item_columns if has_matching_header(name, _KEY_CONCEPTS[role])
        ] or [
            name
            for name in frame.columns
            if has_matching_header(name, {role})
            and is_functionally_dependent(frame, name, item_columns)
        ]

    has_positional_names = all(name.isdigit() for name in frame.columns)
    roles = Roles(
        price=find_role_column("price")
        or (frame.columns[0] if has_positional_names else _find_column(frame, "price", "price")),
        item=find_role_columns("item"),
        time=find_role_column("time"),
        regular_price=find_role_column("regular_price"),
        reference_price=find_role_column("reference_price"),
        exposure=find_role_column("exposure"),
        exposure_price=find_role_column("exposure_price"),
        promotion=find_role_columns("promotion"),
        segment=find_role_column("segment"),
        instruments=find_role_columns("instruments"),
        store=detect_role_columns("store"),
        category=detect_role_columns("category"),
        sibling_prices=find_role_columns("sibling_prices"),
        family=find_role_column("family") or next(iter(detect_role_columns("family")), None),
        competitor_price=find_role_columns("competitor_price"),
    )
    other_role_columns = [
        *roles.item,
        *roles.store,
        *roles.category,
        roles.segment,
        roles.regular_price,
        *roles.promotion,
        *roles.instruments,
        roles.family,
        *roles.competitor_price,
    ]
    if roles.price in other_role_columns:
        raise InputError(
            f'Column "{roles.price}" is the price, so it can have no other role. Remove it from '
            "item, store, category, family, segment, regular_price, competitor_price, promotion "
            "and instruments."
        )
    if roles.family and not is_functionally_dependent(frame, roles.family, roles.item):
        raise InputError(
            f'family (--family) must be constant within each item, but "{roles.family}" is not. '
            "Correct that column, or name another."
        )
    return roles


def find_context_groups(
    frame: pd.DataFrame, groups: Sequence[Columns] | None, context_columns: list[str]
) -> list[list[str]]:
    """Resolve `groups` to column names, and append the ungrouped `context_columns` as a group."""
    named_groups = [_find_columns(frame, group, "context_groups") for group in groups or ()]
    grouped_columns = [name for group in named_groups for name in group]
    if invalid_columns := [name for name in grouped_columns if name not in context_columns]:
        raise InputError(
            "context_groups must list only features of the context effect g, not "
            f"{format_quoted_list(invalid_columns)}."
        )
    ungrouped_columns = [name for name in context_columns if name not in grouped_columns]
    return list(filter(None, [*named_groups, ungrouped_columns]))


def validate_target(y: ArrayLike | None, row_count: int) -> FloatArray:
    """Return `y` as a finite float vector of length `row_count`."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    units = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
    if len(units) != row_count:
        raise InputError(f"X has {row_count:,} rows, but y has {len(units):,}.")
    return np.asarray(units)


def validate_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> FloatArray:
    """Return integer weights unchanged, and other weights rescaled to a positive mean of 1.

    scikit-learn requires an integer weight to be equivalent to repeating the row.
    """
    if sample_weight is None:
        return np.ones(row_count)
    weight = np.asarray(sample_weight, float)
    if weight.shape != (row_count,) or not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError(f"sample_weight must be {row_count:,} numbers, none negative or missing.")
    if not weight.any():
        raise InputError("sample_weight must have at least one weight that is not zero.")
    return weight if (weight % 1 == 0).all() else weight / weight[weight > 0].mean()


def broadcast_rows(
    values: ArrayLike | None, dtype: type, row_count: int, name: str
) -> np.ndarray | None:
    """Broadcast the optional argument `name` from a scalar or vector to `row_count` values."""
    if values is None:
        return None
    array: np.ndarray = np.asarray(values, dtype)
    if array.shape not in ((), (row_count,)):
        raise InputError(
            f"{name} must be one value, or one for each of the {row_count:,} rows; its shape is "
            f"{array.shape}."
        )
    return np.broadcast_to(array, row_count)


def select_links(link: str, price: FloatArray, units: FloatArray) -> Sequence[Link]:
    """Return the candidate links for the `link` parameter; "auto" omits an infeasible log link."""
    if link != "auto" and link not in LINKS:
        raise InputError(f'link must be "auto", "identity" or "log", not {link!r}.')
    is_log_feasible = price.min() > 0 and units.min() >= 0 and units.any()
    if link == "log" and not is_log_feasible:
        raise InputError(
            'link="log" needs prices above zero, no negative units and at least one sale. '
            'Drop the other rows, or use link="identity".'
        )
    if link == "auto":
        return list(LINKS.values()) if is_log_feasible else [IDENTITY]
    return [LINKS[link]]
