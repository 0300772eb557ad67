"""Reshaping of pivot tables into one row per item and period."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product, takewhile

import pandas as pd

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.headers import UNKNOWN, parse_header
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import is_date_like
from sepfit.sales.io.numbers import NumberParseCandidates
from sepfit.sales.notes import NoteLog
from sepfit.sales.schema.vocabulary import (
    EXACT_SCORE,
    find_role_candidates,
    score_header,
)

_MEASURE_SEARCH_ROW_COUNT = 200  # Bounds the run time on a table that is not wide.
_LABEL_BOUNDARY_PATTERN = r"[\s_.:|/(\u2013-]+|(?<=[^\W\d_])(?=\d)|(?<=\d[年月日周週년월일])"


def reshape_wide_table(cells: pd.DataFrame, notes: NoteLog) -> pd.DataFrame:
    """Return `cells` with one column per measure, if they have one per item or period."""
    if measures := find_measure_columns(list(cells.columns)):
        table = _stack_measure_columns(cells, measures)
    elif (stacked_rows := _stack_measure_rows(cells)) is not None:
        table = stacked_rows
    else:
        return cells
    reason = (
        f"Reshaped the wide table to the columns {format_quoted_list(table.columns)}. Row numbers "
        "refer to the result."
    )
    notes.add_note("guess", "header", reason)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def fill_outline_labels(cells: pd.DataFrame, notes: NoteLog) -> pd.DataFrame:
    """Fill the leading columns that state a label only in the first row of its group."""
    for name in cells.columns[:-1]:
        labels = DistinctValues.from_column(cells[name])
        is_blank = labels.match_rows("")
        # Every group has at least two rows, so at least half of the labels are blank.
        if is_blank.iloc[0] or is_blank.mean() < 0.5:
            break
        cells = cells.assign(**{name: cells[name].mask(is_blank).ffill()})
        notes.add_note("guess", name, f'A blank in "{name}" continues the label above it.')
    return cells


def find_measure_columns(headers: Sequence[str]) -> dict[str, dict[str, str]]:
    """Map each measure of headers such as "price_A" and "units_A" to its header for each label.

    The result is empty unless the units, and the price or revenue, share two labels that are not
    qualifiers such as "net", and no other column holds the units.
    """
    columns_by_stem = defaultdict[str, dict[str, str]](dict)
    for header in headers:
        for boundary in re.finditer(_LABEL_BOUNDARY_PATTERN, header):
            left, right = header[: boundary.start()], header[boundary.end() :]
            right = right.removesuffix(")") if "(" in boundary[0] else right
            columns_by_stem[left][right] = columns_by_stem[right][left] = header
    stems = [stem for stem, columns in columns_by_stem.items() if len(columns) > 1]
    shared_labels = [
        [label for label in columns_by_stem[units] if label in columns_by_stem[amount]]
        for units, amount in list_measure_pairs(stems)
    ]
    # Of equally many labels, the shortest leave words such as "sold" in the measure's name.
    labels = max(shared_labels, key=lambda labels: (len(labels), -len("".join(labels))), default=[])
    if sum(UNKNOWN in parse_header(label) for label in labels) < 2 or any(
        score_header(name)["units"] >= EXACT_SCORE
        and not parse_header(name) & {"total"}
        and "(" not in name
        for name in headers
    ):
        return {}
    return {
        stem: columns_by_stem[stem]
        for stem in stems
        if 2 * len(columns_by_stem[stem].keys() & labels) > len(labels)
    }


def list_measure_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return each pair of `names` of which one denotes the units and one the price or revenue."""
    scores = {name: score_header(name) for name in names if UNKNOWN not in parse_header(name)}
    units_names = [name for name, score in scores.items() if score["units"] > 0]
    amount_names = [
        name for name, score in scores.items() if max(score["price"], score["revenue"]) > 0
    ]
    return [pair for pair in product(units_names, amount_names) if pair[0] != pair[1]]


def _stack_measure_columns(
    cells: pd.DataFrame, measures: dict[str, dict[str, str]]
) -> pd.DataFrame:
    """Stack a table that has a column for each measure and label."""
    shared = cells.drop(
        columns=[name for columns in measures.values() for name in columns.values()]
    )
    headers = pd.DataFrame(measures).dropna(thresh=2)
    label_name = _choose_label_name(shared, headers.index)
    tables = [
        shared.assign(**{label_name: str(label)}).join(
            cells[names.dropna()].astype(object).set_axis(names.dropna().index, axis=1)
        )
        for label, names in headers.iterrows()
    ]
    return pd.concat(tables)


def _stack_measure_rows(cells: pd.DataFrame) -> pd.DataFrame | None:
    """Stack a table that has a row for each measure and a column for each label, if it is one."""
    head = cells.head(_MEASURE_SEARCH_ROW_COUNT)
    names = list(takewhile(lambda name: _is_key_column(head[name]), cells.columns))
    labels = [name for name in cells.columns[len(names) :] if "total" not in parse_header(name)]
    if not labels or find_role_candidates("units", labels) or find_role_candidates("price", labels):
        return None
    for name in names:
        measures = DistinctValues.from_column(cells[name])
        if list_measure_pairs(measures.text[:_MEASURE_SEARCH_ROW_COUNT].tolist()):
            table = cells[~measures.match_rows("")].astype(object).set_index(names)[labels]
            if table.index.has_duplicates:
                raise InputError(
                    f"The wide table repeats {format_quoted_list(names)}. Keep one row for each "
                    "measure."
                )

            table.columns.name = _choose_label_name(cells[names], table.columns)
            stacked = table.stack() if len(labels) > 1 else table[labels[0]]
            return pd.DataFrame(stacked.unstack(name, sort=False)).rename(columns=str).reset_index()
    return None


def _is_key_column(column: pd.Series) -> bool:
    """Return whether `column` identifies rows, by its header or because it holds no numbers."""
    scores = score_header(str(column.name))
    is_named = max(
        scores["time"], scores["product"], scores["store"]
    ) > 0 and UNKNOWN not in parse_header(str(column.name))
    return (
        is_named
        or not NumberParseCandidates.from_cells(
            DistinctValues.from_column(column)
        ).is_mostly_numeric
    )


def _choose_label_name(keys: pd.DataFrame, labels: pd.Index[str]) -> str:
    """Return a header for the stacked `labels` that names the role that `keys` leave to them."""
    names = [name for name in keys.columns if not is_date_like(keys[name])]
    has_time = len(names) < len(keys.columns) or find_role_candidates("time", names)
    if labels.str.fullmatch(r"(19|20)\d\d").all():
        return "year"
    if not has_time or is_date_like(labels.to_series()):
        return "period"
    return "location" if find_role_candidates("product", names) else "item"
