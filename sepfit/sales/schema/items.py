"""Inference of the item key, normalization of item labels, and sorting of rows by key."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import (
    compute_group_codes,
    compute_row_keys,
    count_groups,
    is_functionally_dependent,
)
from sepfit.core.headers import parse_header
from sepfit.core.labels import strip_leading_zeros
from sepfit.core.parallel import map_threads
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import is_date_like
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.periods import truncate_to_day
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.schema.vocabulary import find_role_candidates, score_header

# Rows still form a panel if at most this fraction duplicate an item-period key.
MAX_DUPLICATE_KEY_FRACTION = 0.05
# A long ID as a spreadsheet shows it, or saves it after showing it so.
ROUNDED_ID_PATTERN = r"\d[.,]\d+E\+\d+|[1-9]\d{5}0{6,}"
# Header concepts of columns that measure or describe a sale, and so never identify an item.
_NON_KEY_CONCEPTS = {
    *("price", "units", "revenue", "amount", "total", "cost", "discount", "tax", "profit"),
    *("payment", "status", "event", "clock", "date", "week", "day", "month", "quarter", "year"),
}
_MAX_LINE_UNITS = 5  # Rows whose median units exceed this are reports, not a shopper's lines.
# The key search stops at this many added columns, or once the duplicates fall to this fraction of
# their initial number. A longer search risks adding columns that only separate erroneous rows.
_MAX_ADDED_COLUMN_COUNT, _TARGET_DUPLICATE_RATIO = 3, 0.01
# A key column must yield recurring items: on average this many periods each (or half of all
# periods, if fewer), and rows in this fraction of the periods from an item's first to its last.
# Lower values admit transaction-level identifiers.
_MIN_PERIODS_PER_ITEM, _MIN_PANEL_DENSITY = 8, 0.2
# A price-level column is sought if over this fraction of multi-line item-days have several prices,
# and the fraction is estimated only from at least this many. Lower values split items on noise.
_MIN_MIXED_PRICE_FRACTION, _MIN_MULTILINE_GROUP_COUNT = 0.3, 10
# That column must divide the fraction by over this factor, and average over this many rows per
# level. Lower values admit columns that separate prices only because they have many levels.
_MIN_REDUCTION_FACTOR, _MIN_ROWS_PER_LEVEL = 5, 20


def compute_duplicate_fraction(rows: pd.DataFrame, keys: Sequence[str]) -> float:
    """Return the fraction of rows whose `keys` duplicate those of an earlier row."""
    return 1 - count_groups(rows, keys) / len(rows)


def sort_rows(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return `rows` stably sorted by `keys`."""
    order = np.argsort(compute_row_keys(rows[list(keys)], preserve_order=True), kind="stable")
    sorted_columns = map_threads(lambda name: rows[name].array.take(order), rows.columns)
    return pd.DataFrame(
        dict(zip(rows.columns, sorted_columns, strict=True)), rows.index[order], copy=False
    )


def get_group_start_mask(rows: pd.DataFrame, keys: Sequence[str]) -> BoolArray:
    """Return the mask of the first row of each group; `rows` must be sorted by `keys`."""
    is_start: BoolArray = np.arange(len(rows)) == 0
    for name in keys:
        is_start[1:] |= np.asarray(rows[name].array[1:] != rows[name].array[:-1])
    return is_start


def has_receipt_numbers(
    rows: pd.DataFrame, columns: ColumnRoles, *, max_lines_per_receipt: int = 100
) -> bool:
    """Return whether a column without a role holds receipt or invoice numbers.

    A column with `max_lines_per_receipt` or more rows per value is too coarse to identify receipts,
    unless its header says that they are numbers, which may start again each day.
    """
    return any(
        name not in columns.names
        and rows[name].nunique()
        > (1 if "id" in parse_header(name) else len(rows) / max_lines_per_receipt)
        for name in find_role_candidates("receipt", rows.columns)
    )


def has_report_rows(rows: pd.DataFrame, columns: ColumnRoles) -> bool:
    """Return whether `rows` each report many sales, and have no receipt numbers."""
    return bool(rows[columns.units].median() > _MAX_LINE_UNITS) and not has_receipt_numbers(
        rows, columns
    )


def complete_item_key(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    reserved_columns: Collection[str | None],
    is_explicit: bool,
    notes: NoteLog,
) -> tuple[pd.DataFrame, ColumnRoles]:
    """Extend `columns.item` with the columns needed for one row per item and period.

    `reserved_columns` are never added. If the user specified the item (`is_explicit`), an
    incomplete key raises `InputError` instead.
    """
    added_columns, unavailable = list[str](), [*columns.names, *filter(None, reserved_columns)]
    free_columns = rows.columns.difference(unavailable, sort=False)
    if columns.time and not is_explicit:
        item = _add_named_key_columns(rows, columns, columns.time, free_columns)
        columns = replace(columns, item=item)
    if columns.time and compute_duplicate_fraction(rows, columns.keys) > MAX_DUPLICATE_KEY_FRACTION:
        for name in columns.item:
            _reject_rounded_ids(rows[name])
        candidates = [
            name
            for name in free_columns
            if name not in columns.item and _is_identifier_like(rows[name])
        ]
        if not has_receipt_numbers(rows, columns):
            added_columns = _find_key_columns(
                rows.drop_duplicates(), columns.time, columns.item, candidates
            )
        if not added_columns and not is_explicit:
            added_columns = _find_price_level_column(rows, columns, columns.time, candidates)
    if added_columns and is_explicit:
        flags = " ".join(f'--item "{name}"' for name in [*columns.item, *added_columns])
        raise InputError(
            f"The item key {format_quoted_list(columns.item)} has several rows per period, which "
            f"differ in {format_quoted_list(added_columns)}. Use {flags}, or --exclude the "
            "additional columns to aggregate those rows."
        )
    columns = replace(columns, item=[*columns.item, *added_columns])
    if not is_explicit:
        description = (
            f"An item is named by {format_quoted_list(columns.item)}"
            if columns.item
            else "All rows are of one item"
        )
        notes.add_note("guess", "item", f"{description} (--item).")
    new_keys = free_columns.intersection(columns.item)
    return rows.assign(**{name: read_item_labels(rows[name]) for name in new_keys}), columns


def read_item_labels(column: pd.Series) -> pd.Series:
    """Return the labels of an item column. A blank is missing, unless the column holds variants."""
    labels = DistinctValues.from_column(column).to_labels()
    return labels.fillna("-") if score_header(str(column.name))["variant"] > 0 else labels


def _add_named_key_columns(
    rows: pd.DataFrame, columns: ColumnRoles, time: str, free_columns: Collection[str]
) -> list[str]:
    """Return `columns.item` with the columns whose headers name a variant or a reporting region.

    On a receipt, a region is the customer's. In a dense panel, either is needed only if it
    alternates regularly, as regions do that report on different days.
    """
    item, names = list(columns.item), find_role_candidates("variant", free_columns)
    regions = [
        name
        for name in find_role_candidates("region", free_columns)
        if _is_identifier_like(rows[name])
    ]
    for name in names + (regions if regions and has_report_rows(rows, columns) else []):
        if is_functionally_dependent(rows, name, item):
            continue
        cell_count = count_groups(rows, item) * rows[time].nunique()
        is_dense_panel = count_groups(rows, [time, *item]) == len(rows) > cell_count / 2
        if not is_dense_panel or _has_regular_gaps(rows, time, [*item, name]):
            # A coarser column, such as the state beside the city, becomes redundant.
            finer_keys = [
                key
                for key in item[len(columns.item) :]
                if not is_functionally_dependent(rows, key, [name])
            ]
            item = [*columns.item, *finer_keys, name]
    return item


def _reject_rounded_ids(column: pd.Series) -> None:
    rounded_ids = column[DistinctValues.from_column(column).match_rows(ROUNDED_ID_PATTERN)]
    if len(rounded_ids):
        raise InputError(
            f'A spreadsheet has rounded the IDs in column "{column.name}" (first: '
            f'"{rounded_ids.iloc[0]}" in row {rounded_ids.index[0]}), so different items may share '
            "one. Export the IDs as text."
        )


def _has_regular_gaps(
    rows: pd.DataFrame, time: str, keys: list[str], *, max_variation: float = 0.3
) -> bool:
    """Return whether the times of each group of `keys` are evenly spaced; random ones vary by 1."""
    gaps = rows[time].sort_values().groupby([rows[name] for name in keys]).diff()
    return bool(gaps.std() < max_variation * gaps.mean())


def _find_key_columns(
    rows: pd.DataFrame, time: str, item: Sequence[str], candidates: Sequence[str]
) -> list[str]:
    """Greedily select the `candidates` that, with `time` and `item`, form a unique key.

    The result is empty if none are needed or none suffice. An invoice number also makes rows
    unique, but is rejected because its values do not recur across periods.
    """
    min_periods, added_columns = min(rows[time].nunique() / 2, _MIN_PERIODS_PER_ITEM), list[str]()
    period_rank = rows[time].rank(method="dense")
    duplicate_fraction = initial_fraction = compute_duplicate_fraction(rows, [time, *item])
    while (
        duplicate_fraction > _TARGET_DUPLICATE_RATIO * initial_fraction
        and len(added_columns) < _MAX_ADDED_COLUMN_COUNT
    ):
        scores = []
        for name in sorted(set(candidates) - set(added_columns)):
            item_key = [*item, *added_columns, name]
            spans = period_rank.groupby(compute_group_codes(rows, item_key)).agg(["min", "max"])
            remaining_fraction = compute_duplicate_fraction(rows, [time, *item_key])
            total_span = (spans["max"] - spans["min"] + 1).sum()
            if len(rows) * (1 - remaining_fraction) >= max(
                min_periods * len(spans), _MIN_PANEL_DENSITY * total_span
            ):
                # Ties to three decimals are broken by fewer items, then by text over numbers.
                scores.append(
                    (round(remaining_fraction, 3), len(spans), _is_numeric(rows[name]), name)
                )
        if not scores or min(scores)[0] >= round(duplicate_fraction, 3):
            break
        duplicate_fraction, *_, name = min(scores)
        added_columns.append(name)
    return (
        added_columns if duplicate_fraction <= MAX_DUPLICATE_KEY_FRACTION * initial_fraction else []
    )


def _find_price_level_column(
    rows: pd.DataFrame, columns: ColumnRoles, time: str, candidates: Sequence[str]
) -> list[str]:
    """Return at most one text column, such as the store, that explains same-day price variation."""
    lines = rows.assign(**{time: truncate_to_day(rows[time])})

    def compute_mixed_price_fraction(keys: list[str]) -> float:
        groups = (
            lines[columns.price].groupby(compute_group_codes(lines, keys)).agg(["size", "nunique"])
        )
        is_mixed = groups["nunique"][groups["size"] > 1] > 1
        return float(is_mixed.mean()) if len(is_mixed) >= _MIN_MULTILINE_GROUP_COUNT else np.nan

    if not (baseline := compute_mixed_price_fraction(columns.keys)) > _MIN_MIXED_PRICE_FRACTION:
        return []
    names = [
        name
        for name in candidates
        if not _is_numeric(rows[name]) and rows[name].nunique() < len(rows) / _MIN_ROWS_PER_LEVEL
    ]
    fractions = pd.Series(
        {name: compute_mixed_price_fraction([*columns.keys, name]) for name in sorted(names)},
        dtype=float,
    )
    return [str(fractions.idxmin())] if fractions.min() < baseline / _MIN_REDUCTION_FACTOR else []


def _is_identifier_like(column: pd.Series) -> bool:
    """Return whether `column` is non-constant, and has no blanks, amounts or dates."""
    text = DistinctValues.from_column(column).text
    return not (
        len(text) < 2
        or parse_header(str(column.name)) & _NON_KEY_CONCEPTS
        or text.str.fullmatch(r"(?:|\W*\d+[.,](\d*[1-9]\d*|00)\W*)").any()
        or is_date_like(column)
    )


def _is_numeric(column: pd.Series) -> bool:
    return bool(DistinctValues.from_column(column).text.str.fullmatch(r"[\d.,]+").all())


def normalize_spellings(
    labels: pd.Series, notes: NoteLog, other_keys: pd.DataFrame | None = None
) -> pd.Series:
    """Map labels that differ only in case or leading zeros to their most frequent spelling.

    Spellings that occur with the same `other_keys`, such as in the same period, are not merged:
    they are distinct items with case-sensitive IDs.
    """
    if not isinstance(labels.dtype, pd.StringDtype):
        return labels
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spellings = counts.index.to_series()
    folded = spellings.str.normalize("NFKC").str.lower().str.rstrip(".").map(strip_leading_zeros)
    if not folded.duplicated().any():
        return labels
    if other_keys is not None:
        key_codes = compute_group_codes(other_keys, list(other_keys.columns))
        pairs = pd.DataFrame({"label": labels, "period": key_codes}).drop_duplicates()
        pairs["label"] = pairs["label"].map(folded)
        folded = folded.where(~folded.isin(pairs["label"][pairs.duplicated()]), spellings)
    modal_spellings = spellings.groupby(folded).transform("first")
    variants = spellings[modal_spellings != spellings]
    reason = (
        f'In "{labels.name}", read {format_quoted_list(variants, max_count=3)} '
        "as the commoner spelling."
    )
    notes.add_note("guess", str(labels.name), reason, counts[variants].sum())
    return labels.map(modal_spellings)
