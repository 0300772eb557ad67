"""Assignment of columns to roles, by inference or from a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import pandas as pd

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import compute_group_codes
from sepfit.core.headers import (
    UNKNOWN,
    format_option_name,
    match_column,
    parse_header,
    require_column,
)
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import is_date_like
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.returns import find_line_labels
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.schema.adjustments import find_price_adjustments
from sepfit.sales.schema.items import MAX_DUPLICATE_KEY_FRACTION
from sepfit.sales.schema.sample import ColumnSample, is_whole
from sepfit.sales.schema.scores import RoleScores
from sepfit.sales.schema.vocabulary import score_header

_MAX_WEEK_NUMBER = 53  # A time column with larger numbers does not restart each year.
_MIN_BLANK_PRICE_FRACTION = 0.1  # Rarer blanks beside a regular price are missing data.
_MIN_UNIFORM_FRACTION = 0.8  # Of an item's days with several rows; the rest allows for discounts.


@dataclass(frozen=True)
class RoleOverrides:
    """The column names that the user specified for roles; None or empty where unspecified."""

    price: str | None
    units: str | None
    revenue: str | None
    time: str | None
    cost: str | None
    regular_price: str | None
    stock: str | None
    item: Sequence[str]

    def resolve_names(self, columns: Sequence[str]) -> tuple[dict[str, str], list[str]]:
        """Return the single-column roles and the item columns, with names matched to `columns`."""
        roles = {
            field.name: require_column(str(name), columns, format_option_name(field.name))
            for field in fields(self)
            if field.name != "item" and (name := getattr(self, field.name)) is not None
        }
        item = list(dict.fromkeys(require_column(name, columns, "--item") for name in self.item))
        assigned = pd.Index([*roles.values(), *item])
        if assigned.has_duplicates:
            raise InputError(
                f"Column {format_quoted_list(assigned[assigned.duplicated()])} is named for two "
                "roles. Assign each column to one role."
            )
        return roles, item


def infer_column_roles(
    cells: pd.DataFrame,
    overrides: RoleOverrides,
    excluded_columns: Sequence[str],
    decimal: str | None,
    notes: NoteLog,
) -> ColumnRoles:
    """Infer the roles that `overrides` does not specify, never assigning `excluded_columns`."""
    explicit_roles, item = overrides.resolve_names(list(cells.columns))
    sample = ColumnSample(cells, decimal)
    scores = RoleScores(sample, explicit_roles, {*item, *excluded_columns})
    roles = scores.roles
    if not item:
        scores.add_identifier_evidence()
        for role in ("store", "product"):
            scores.assign_role(role, flag="--item")
        item = [roles.pop(role) for role in ("store", "product") if role in roles]
    sample.group_by_item([*item, *scores.list_candidates("variant")])
    scores.add_time_evidence(item)
    scores.assign_role("time")
    _assign_amount_roles(scores, item)
    for role in sorted(roles.keys() - explicit_roles.keys()):
        reason = (
            f'The {role.replace("_", " ")} column is "{roles[role]}" ({format_option_name(role)}).'
        )
        notes.add_note("guess", role, reason)

    notes.add_note(
        "guess",
        "time",
        "No column looks like the time, so rows are independent (--time).",
        "time" not in roles,
    )

    def get_derived_name(role: str) -> str:
        return role if role not in cells.columns else f"{role} worked out"

    time_concepts = parse_header(roles.get("time", ""))
    is_cyclic = "time" in roles and _is_cyclic(cells[roles["time"]])
    years = scores.list_candidates("year") if is_cyclic else []
    months = scores.list_candidates("month") if years and "day" in time_concepts else []
    line_type, status = find_line_labels(cells[scores.table.index])
    adjustments = {} if "price" in explicit_roles else find_price_adjustments(scores)
    is_discounted = bool(adjustments) and "bundle size" not in adjustments.values()
    if is_discounted and roles.keys() & {"price", "regular_price", "revenue"} == {"price"}:
        roles["regular_price"] = roles.pop("price")
    return ColumnRoles(
        price=roles.get("price") or get_derived_name("price"),
        units=roles.get("units") or get_derived_name("units"),
        derived=[get_derived_name(role) for role in ("price", "units") if role not in roles],
        blank_is_regular=_is_blank_price_regular(sample, roles),
        revenue=roles.get("revenue"),
        time=roles.get("time"),
        year=next(iter(years), None),
        month=next(iter(months), None),
        item=item,
        cost=roles.get("cost"),
        regular_price=roles.get("regular_price"),
        stock=roles.get("stock"),
        line_type=line_type,
        status=status,
        is_quarterly=bool(years) and "quarter" in time_concepts,
        price_adjustments=adjustments,
    )


def _assign_amount_roles(scores: RoleScores, item: list[str]) -> None:
    """Assign the cost, regular price, stock, and two of the price, units and revenue.

    If each row is one unit sold, there is a price but neither units nor revenue.
    """
    roles, sample = scores.roles, scores.sample
    scores.add_amount_evidence()
    scores.assign_role("cost")
    scores.assign_role("units")
    scores.add_price_evidence()
    scores.assign_role("price")
    if {"price", "units"} <= roles.keys():
        roles.pop("revenue", None)
    elif "revenue" not in roles:
        scores.assign_role("revenue")
        # A header such as "Sales" fits the units too, unless it holds multiples of the price.
        if (
            "price" in roles
            and (name := roles.get("revenue"))
            and score_header(name)["units"] > 0
            and not is_whole(sample.get_amounts(name) / sample.get_amounts(roles["price"]))
        ):
            raise InputError(
                f'Column "{name}" could hold units or revenue. Specify its role with --units or '
                "--revenue."
            )
    if len(amount_roles := roles.keys() & {"price", "units", "revenue"}) < 2:
        if amount_roles in ({"price"}, {"revenue"}) and _has_single_unit_rows(scores, item):
            roles["price"] = roles.pop(*amount_roles)
        else:
            role = "units" if amount_roles - {"units"} else "price"
            raise InputError(
                f"No column looks like the {role}. Name it with {format_option_name(role)}; the "
                f"columns are {format_quoted_list(sample.cells.columns)}."
            )
    scores.assign_role("regular_price")
    scores.assign_role("stock", is_optional=True)


def _has_single_unit_rows(scores: RoleScores, item: list[str]) -> bool:
    """Return whether rows repeat an item and time at one amount, with no column left for units."""
    roles, sample = scores.roles, scores.sample
    if "price" in roles and scores.list_candidates("receipt"):
        return True
    if "time" not in roles or any(
        parse_header(name) == {UNKNOWN} and sample.is_numeric(name) for name in scores.table.index
    ):
        return False
    amounts = sample.get_amounts(roles.get("price") or roles["revenue"])
    days = sample.get_values(roles["time"])
    days_by_row = days.expand_to_rows(days.text.str.replace(r"[ T]\d+:.*", "", regex=True))
    groups = amounts.groupby([days_by_row, compute_group_codes(sample.cells, item)]).agg(
        ["size", "nunique"]
    )
    is_uniform = groups["nunique"][groups["size"] > 1] == 1
    return bool(
        len(is_uniform) > MAX_DUPLICATE_KEY_FRACTION * len(groups)
        and is_uniform.mean() > _MIN_UNIFORM_FRACTION
    )


def _is_cyclic(time: pd.Series) -> bool:
    """Return whether `time` holds numbers or month names that start again each year."""
    numbers = DistinctValues.from_column(time).text.str.extract(r"(\d+)")[0].astype(float)
    return not (is_date_like(time) or (numbers > _MAX_WEEK_NUMBER).any())


def _is_blank_price_regular(sample: ColumnSample, roles: dict[str, str]) -> bool:
    """Return whether the price column is populated only during promotions."""
    if not {"price", "regular_price", "units"} <= roles.keys():
        return False
    price, regular_price, units = (
        sample.get_amounts(roles[role]) for role in ("price", "regular_price", "units")
    )
    return bool(
        price[units.notna() & regular_price.notna()].isna().mean() > _MIN_BLANK_PRICE_FRACTION
    )


def match_recipe_columns(
    cells: pd.DataFrame, overrides: RoleOverrides, stored_roles: ColumnRoles, context: Sequence[str]
) -> tuple[pd.DataFrame, ColumnRoles]:
    """Return `cells` with the recipe's column names, and the roles with `overrides` merged in."""
    roles, item = overrides.resolve_names(list(cells.columns))
    if item and len(item) != len(stored_roles.item):
        raise InputError(
            f"--item names {format_quoted_list(item)}, but must name one column for each of the "
            f"recipe's item columns: {format_quoted_list(stored_roles.item) or 'none'}."
        )
    renames = (
        dict(zip(item, stored_roles.item, strict=False))
        if set(item) != set(stored_roles.item)
        else {}
    )
    renames |= {name: getattr(stored_roles, role) or name for role, name in roles.items()}
    for name in [*stored_roles.names, *context]:
        if name not in renames.values() and (match := match_column(name, cells.columns)):
            renames.setdefault(match, name)
    colliding_columns = [
        name for name in renames.values() if name in cells.columns and name not in renames
    ]
    cells = cells.drop(columns=colliding_columns).rename(columns=renames)

    required_columns = {*stored_roles.names, *context} - set(stored_roles.derived)
    if missing_columns := sorted(required_columns - set(cells.columns)):
        raise InputError(
            f"The data lacks {format_quoted_list(missing_columns)}, which the recipe requires. "
            "Add those columns, or fit a model to this file."
        )
    return cells, replace(
        stored_roles,
        cost=stored_roles.cost or roles.get("cost"),
        regular_price=stored_roles.regular_price or roles.get("regular_price"),
        stock=stored_roles.stock or roles.get("stock"),
    )
