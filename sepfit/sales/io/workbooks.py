"""Selection and loading of a workbook's sheet."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.sales.io.limits import check_limit
from sepfit.sales.io.raw_table import (
    HEADER_SEARCH_ROW_COUNT,
    RawTable,
    apply_header,
    find_header,
    locate_header,
)
from sepfit.sales.notes import NoteLog
from sepfit.sales.schema.wide import list_measure_pairs

# Sheets whose headers match at least this many roles tie, so the first of them is selected. A cover
# sheet with fewer roles is skipped.
_SUFFICIENT_ROLE_COUNT = 3


def read_workbook(
    path: Path, sheet: str | None, default_sheet: str | None, notes: NoteLog
) -> RawTable:
    """Read `sheet`, else `default_sheet` if it exists, else the first visible sheet of sales.

    If no sheet holds the sales, sheets that are named after measures, such as "Units" and "Prices",
    are stacked into one wide table.
    """
    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_limit("bytes unpacked", sum(member.file_size for member in archive.infolist()))
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        if sheet is not None and sheet not in names:
            raise InputError(
                f'"{path}" has no sheet "{sheet}". Give --sheet one of {format_quoted_list(names)}.'
            )
        sheet = sheet or (default_sheet if default_sheet in names else None)
        if sheet is None and len(names) > 1:
            role_counts = {
                entry.name: min(
                    find_header(_read_grid(workbook, entry.name, HEADER_SEARCH_ROW_COUNT))[1],
                    _SUFFICIENT_ROLE_COUNT,
                )
                for entry in workbook.sheets_metadata
                if entry.visible == SheetVisibleEnum.Visible
            }
            sheet = max(role_counts, key=role_counts.__getitem__)
            if role_counts[sheet] < _SUFFICIENT_ROLE_COUNT and (
                pairs := list_measure_pairs(list(role_counts))
            ):
                notes.add_note(
                    "guess", "sheet", f"Read the sheets {format_quoted_list(pairs[0])} (--sheet)."
                )
                tables = {name: _read_sheet(workbook, name, notes) for name in pairs[0]}
                return RawTable(
                    pd.concat(tables, names=["measure"])
                    .reset_index("measure")
                    .reset_index(drop=True)
                )
            other_sheets = format_quoted_list(name for name in names if name != sheet)
            notes.add_note("guess", "sheet", f'Read sheet "{sheet}", not {other_sheets} (--sheet).')
        sheet = sheet or names[0]
        return RawTable(_read_sheet(workbook, sheet, notes), sheet=sheet)


def _read_sheet(workbook: CalamineWorkbook, name: str, notes: NoteLog) -> pd.DataFrame:
    if not (grid := _read_grid(workbook, name)):
        raise InputError(f'Sheet "{name}" of "{workbook.path}" is empty.')
    header, header_index = locate_header(grid, notes)
    body = pd.DataFrame(grid[header_index + 1 :], columns=range(len(header)), dtype=object)
    return apply_header(body, header, first_row=header_index + 2)


def _read_grid(
    workbook: CalamineWorkbook, name: str, max_row_count: int | None = None
) -> list[list[Any]]:
    """Return the rows of sheet `name`, repeating a merged cell in each of its rows."""
    has_merges = not str(workbook.path).lower().endswith(".ods")  # Calamine does not read those.
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
    grid = sheet.to_python(skip_empty_area=False, nrows=max_row_count)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else []:
        for row in grid[top : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid
