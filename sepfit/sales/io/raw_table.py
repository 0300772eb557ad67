"""Detection of the header row, and labeling of the unparsed cells below it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pandas as pd

from sepfit.core.errors import InputError
from sepfit.core.labels import format_cell
from sepfit.sales.io.limits import check_limit
from sepfit.sales.notes import NoteLog
from sepfit.sales.schema.vocabulary import count_roles
from sepfit.sales.schema.wide import find_measure_columns

# Leading rows searched for the header. A header below a longer preamble is not found.
HEADER_SEARCH_ROW_COUNT = 60
# Header score of a matched role, relative to a text cell. A higher weight favors a row of known
# column names over a wider row of other text.
_ROLE_WEIGHT = 2


@dataclass(frozen=True)
class RawTable:
    """Unparsed cells, indexed by one-based row number as in a spreadsheet."""

    cells: pd.DataFrame
    separator: str | None = None
    sheet: str | None = None


def find_header(grid: Sequence[Sequence[Any]]) -> tuple[int, int]:
    """Return the index of the most header-like row of `grid`, and the number of roles it matches.

    A row scores for its cells that contain a letter, and for its roles. The earliest of tied rows
    is selected.
    """
    scores = [(0, 0, 0)]
    for row_index, row in enumerate(grid[:HEADER_SEARCH_ROW_COUNT]):
        names = [cell for cell in row if isinstance(cell, str) and re.search(r"[^\W\d]", cell)]
        role_count = count_roles(names)
        scores.append((len(names) + _ROLE_WEIGHT * role_count, -row_index, role_count))
    _, negated_index, role_count = max(scores)
    return -negated_index, role_count


def locate_header(grid: Sequence[Sequence[Any]], notes: NoteLog) -> tuple[list[str], int]:
    """Return the column names, and the index of the last row that holds them.

    A wide table may name its measures in one row and their items or periods in the next or previous
    one. The two are then joined, and a blank in the upper row continues the cell to its left. A
    name that neither row repeats stands alone.
    """
    index, _ = find_header(grid)
    names = list(map(format_cell, grid[index] if grid else []))
    for upper_index in [index - 1, index] if not find_measure_columns(names) else []:
        if not 0 <= upper_index < len(grid) - 1:
            continue
        upper, lower = (list(map(format_cell, row)) for row in grid[upper_index : upper_index + 2])
        groups = pd.Series(upper, dtype=str).replace("", None).ffill().fillna("")
        joined_names = [
            " ".join(dict.fromkeys([group, name])).strip()
            if not name or lower.count(name) > 1 or upper.count(group) > 1
            else name
            for group, name in zip_longest(groups, lower, fillvalue="")
        ]
        if find_measure_columns(joined_names):
            names, index = joined_names, upper_index + 1
            # pandas names the key columns in a third row.
            key_names = list(map(format_cell, grid[index + 1] if index + 1 < len(grid) else []))
            if any(key_names) and not any(key_names[len(names) // 2 :]):
                names, index = (
                    [key or name for key, name in zip_longest(key_names, names)],
                    index + 1,
                )
            break
    if index:
        notes.add_note("guess", "header", f"The column names are in row {index + 1}.")
    return names, index


def apply_header(body: pd.DataFrame, header: Sequence[Any], first_row: int) -> pd.DataFrame:
    """Label `body` with unique, non-empty names from `header` and row numbers from `first_row`."""
    check_limit("rows", len(body))
    check_limit("columns", len(header))
    if body.empty:
        raise InputError("The data is empty: there are no rows below the column names.")
    names: list[str] = []
    for column_number, cell in enumerate(header, 1):
        name = unicodedata.normalize("NFC", format_cell(cell)).strip() or f"column {column_number}"
        names.append(f"{name} ({column_number})" if name in names else name)
    return body.set_axis(names, axis=1).set_axis(pd.RangeIndex(first_row, first_row + len(body)))
