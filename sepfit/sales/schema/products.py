"""Reading of a table of product attributes, and its join to the sales."""

from collections.abc import Mapping

import pandas as pd

from sepfit.core.errors import InputError, format_count, format_quoted_list
from sepfit.core.headers import match_column
from sepfit.core.labels import factorize_labels, look_up_labels, strip_leading_zeros
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.sources import Source, read_table
from sepfit.sales.notes import NoteLog


def read_products(source: Source) -> dict[str, list[str]]:
    """Read the distinct non-empty rows of `source` as lists of strings, for storage in a recipe."""
    cells = read_table(source, NoteLog()).cells
    texts = {
        name: (column := DistinctValues.from_column(cells[name])).expand_to_rows(column.text)
        for name in cells.columns
    }
    table = pd.DataFrame(texts).drop_duplicates()
    table = table[(table != "").any(axis=1)]
    return {name: table[name].tolist() for name in table.columns}


def join_products(
    rows: pd.DataFrame, products: Mapping[str, list[str]] | None, item: list[str], notes: NoteLog
) -> pd.DataFrame:
    """Left-join the columns of `products` that `rows` lacks, on their shared `item` columns."""
    if not products:
        return rows
    table = pd.DataFrame(products, dtype=str)
    table = table.rename(columns=lambda name: match_column(name, rows.columns) or name)
    keys = [name for name in item if name in table.columns]
    if not keys:
        raise InputError(
            f"The products table has the columns {format_quoted_list(table.columns)}, but needs "
            f"one of the item columns of the sales: {format_quoted_list(item) or 'see --item'}."
        )
    codes, labels = factorize_labels(_strip_key_zeros(table[keys]))
    if len(labels) < len(table):
        duplicate_label = labels[codes[pd.Index(codes).duplicated()][0]]
        raise InputError(
            f'The products table has different rows for "{duplicate_label}". Keep one.'
        )
    product_index = look_up_labels(_strip_key_zeros(rows[keys]), labels)
    if (product_index < 0).all():
        raise InputError(
            f"No value of {format_quoted_list(keys)} in the sales is in the products table."
        )
    unmatched_count = (product_index < 0).sum()
    reason = f"The products table has no attributes for {format_count(unmatched_count, 'row')}."
    notes.add_note("caution", "products", reason, unmatched_count)
    attributes = table[table.columns.difference(rows.columns, sort=False)].astype("category")
    return pd.concat([rows, attributes.reindex(product_index).set_axis(rows.index)], axis=1)


def _strip_key_zeros(keys: pd.DataFrame) -> pd.DataFrame:
    """Strip leading zeros from `keys`, since a spreadsheet may have done so in only one file."""
    encoded_columns = (DistinctValues.from_column(keys[name]) for name in keys.columns)
    texts = [cells.expand_to_rows(cells.text.map(strip_leading_zeros)) for cells in encoded_columns]
    return pd.concat(texts, axis=1)
