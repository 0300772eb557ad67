"""Detection of product returns, and netting of them against earlier sales."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from sepfit.core.errors import format_count
from sepfit.core.grouping import compute_group_codes
from sepfit.core.headers import parse_header
from sepfit.core.labels import get_active_mask
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.io.dates import is_date_like
from sepfit.sales.io.numbers import read_flags
from sepfit.sales.notes import NoteLog
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.schema.vocabulary import find_role_candidates, score_header

_RETURN_PATTERN = (
    r"return(s|ed)?|refund(ed)?|credit( note| memo)?|retoure|rückgabe|gutschrift|retour|avoir"
    r"|devoluci[oó]n|devolução|reso|zwrot|возврат|退[货貨]|返品|반품"
)
_CANCELED_PATTERN = (
    r"((wc|order|payment)[ _-])?(cancell?ed|void(ed)?|failed|refunded|returned"
    r"|storniert|annulée?|cancelad[oa]|annullato|anulowane"
    r"|отмен[её]н|已?取消|交易关闭|キャンセル|취소)([ _]by[ _].*)?"
)
# A column with more distinct values holds no line types. A higher limit risks accepting a
# description column in which one value is a word for "return".
_MAX_LABEL_COUNT = 12


def find_line_labels(cells: pd.DataFrame) -> tuple[str | None, str | None]:
    """Return the column that marks returns, and the one that marks the most canceled sales."""
    line_types, canceled_counts = [], {}
    has_receipts = bool(find_role_candidates("receipt", cells.columns))
    for name in cells.columns:
        concepts, is_status = parse_header(name), _is_cancellation_flag(cells[name])
        if (
            not (is_status or is_numeric_dtype(cells[name]))
            and 1 < cells[name].nunique() <= _MAX_LABEL_COUNT
        ):
            words = DistinctValues.from_column(cells[name]).text.str.lower()
            # "Credit" is a means of payment, unless it stands beside a word for a sale.
            words = words[(words != "credit") | bool({"sale", "sales", "invoice"} & set(words))]
            returns = words[words.str.fullmatch(f"(?:{_RETURN_PATTERN})")]
            # Only under a status header is "returned" the state of a sale, not a line of its own.
            if "status" in concepts:
                returns = returns[~returns.str.fullmatch(_CANCELED_PATTERN)]
            if len(returns) and not concepts & {"payment", "customer"}:
                line_types.append(name)
            is_status = returns.empty and (
                score_header(name)["status"] > 0 if "status" in concepts else has_receipts
            )
        if is_status and (count := _get_canceled_mask(cells[name]).sum()):
            canceled_counts[name] = count
    return next(iter(line_types), None), max(
        canceled_counts, key=canceled_counts.__getitem__, default=None
    )


def _is_cancellation_flag(column: pd.Series) -> bool:
    """Return whether `column` has a header such as "Void", and holds flags or dates."""
    if parse_header(str(column.name)) - {"filler", "date", "receipt", "return"} != {"canceled"}:
        return False
    cells = DistinctValues.from_column(column)
    return is_date_like(column[~cells.match_rows("")]) or read_flags(cells) is not None


def _get_canceled_mask(column: pd.Series) -> pd.Series[bool]:
    """Return a mask of the rows that `column` labels, flags or dates as canceled."""
    cells = DistinctValues.from_column(column)
    if _is_cancellation_flag(column):
        return cells.expand_to_rows(get_active_mask(cells.text))
    return cells.match_rows(_CANCELED_PATTERN)


def drop_canceled_sales(
    rows: pd.DataFrame, units: str, status: str, notes: NoteLog
) -> pd.DataFrame:
    """Drop the rows whose `status` is canceled, or refunded if no refund has a row of its own.

    A status on one line of a receipt applies to its lines without one.
    """
    is_canceled = _get_canceled_mask(rows[status])
    if (rows[units] < 0).any():
        is_canceled &= ~DistinctValues.from_column(rows[status]).match_rows(_RETURN_PATTERN)
    for name in find_role_candidates("receipt", rows.columns)[:1]:
        is_blank = DistinctValues.from_column(rows[status]).match_rows("")
        is_canceled |= is_blank & is_canceled.groupby(compute_group_codes(rows, [name])).transform(
            "any"
        )

    return notes.drop_rows(
        rows, is_canceled, status, f'that "{status}" marks as canceled or refunded'
    )


def apply_return_signs(rows: pd.DataFrame, columns: ColumnRoles, notes: NoteLog) -> pd.DataFrame:
    """Give each return line negative units and a positive price.

    A line is a return if its line type says so, or if its price is the negative of a price at which
    the item also sold.
    """
    price, units = rows[columns.price], rows[columns.units]
    is_return = pd.Series(False, rows.index)
    if (price < 0).any():
        is_return = (price < 0) & (price > 0).groupby(
            [compute_group_codes(rows, columns.item), price.abs()]
        ).transform("any")
    if columns.line_type:
        is_return |= DistinctValues.from_column(rows[columns.line_type]).match_rows(_RETURN_PATTERN)
    notes.add_note(
        "guess",
        columns.units,
        f"Read {format_count(is_return.sum(), 'line')} as returns.",
        is_return.sum(),
    )
    return rows.assign(
        **{
            columns.price: price.mask(is_return, price.abs()),
            columns.units: units.mask(is_return, -units.abs()),
        }
    )


def drop_cancellations(
    rows: pd.DataFrame, columns: ColumnRoles, time_column: str, notes: NoteLog
) -> pd.DataFrame:
    """Drop each return together with the latest earlier sale of the same item, size and price."""
    units = rows[columns.units]
    if not (units < 0).any():
        return rows
    lines = pd.DataFrame(
        {
            "twin": compute_group_codes(
                rows.assign(**{columns.units: units.abs()}),
                [*columns.item, columns.units, columns.price],
            ),
            "time": rows[time_column],
            "is_return": units < 0,
        }
    )
    lines = lines[lines["twin"].isin(lines["twin"][lines["is_return"]])].sort_values(
        ["twin", "time", "is_return"]
    )
    canceled_rows, unmatched_sales = [], list[tuple[int, int]]()
    for row_number, match_code, is_return in zip(
        lines.index, lines["twin"], lines["is_return"], strict=True
    ):
        if not is_return:
            unmatched_sales.append((match_code, row_number))
        elif unmatched_sales and unmatched_sales[-1][0] == match_code:
            canceled_rows += [row_number, unmatched_sales.pop()[1]]
    return notes.drop_rows(
        rows,
        rows.index.isin(canceled_rows),
        columns.units,
        "of sales and the returns that cancel them",
    )


def subtract_returns(rows: pd.DataFrame, columns: ColumnRoles, notes: NoteLog) -> pd.DataFrame:
    """Subtract negative units from the item's latest earlier sales in time-ordered `rows`."""
    units = rows[columns.units].to_numpy(float, copy=True)
    if not (negative_count := (units < 0).sum()):
        return rows
    item_codes = compute_group_codes(rows, columns.item)
    affected_index = np.flatnonzero(np.isin(item_codes, item_codes[units < 0]))[::-1]
    affected_codes = item_codes[affected_index]
    # In reverse time order, the running maximum of the cumulative units stays constant until
    # earlier sales have offset the returns. Its differences are the net units.
    cumulative_units = (
        pd.Series(units[affected_index])
        .groupby(affected_codes)
        .cumsum()
        .clip(lower=0)
        .groupby(affected_codes)
        .cummax()
    )
    units[affected_index] = (
        cumulative_units.groupby(affected_codes).diff().fillna(cumulative_units).round(9)
    )
    reason = (
        f"Took the net returns of {format_count(negative_count, 'period')} out of the item's "
        "earlier sales."
    )
    notes.add_note("caution", columns.units, reason, negative_count)
    return rows.assign(**{columns.units: units})
