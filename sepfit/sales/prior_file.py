"""Parsing of a file of elasticities into the `prior` table of `SeparableDemandRegressor`."""

import pandas as pd

from sepfit.core.headers import normalize_header
from sepfit.sales.io.numbers import infer_decimal_mark, read_numbers
from sepfit.sales.io.sources import Source, read_table
from sepfit.sales.notes import NoteLog

_NUMERIC_COLUMNS = ("elasticity", "standard_error", "elasticity_lower", "elasticity_upper")


def read_prior(source: Source) -> pd.DataFrame:
    """Read `source`, parsing only `_NUMERIC_COLUMNS`, so that IDs keep their leading zeros."""
    cells = read_table(source, NoteLog()).cells
    normalized = {header: normalize_header(header).replace(" ", "_") for header in cells.columns}
    renames = {header: name for header, name in normalized.items() if name in _NUMERIC_COLUMNS}
    table = cells.rename(columns=renames).replace("", None)
    decimal = infer_decimal_mark(table[name] for name in renames.values()) or "."
    return table.assign(
        **{name: read_numbers(table[name], decimal, "--prior") for name in renames.values()}
    )
