"""Notes that record what `read_sales` inferred, changed or dropped."""

from dataclasses import dataclass
from typing import Literal, SupportsInt

import pandas as pd

from sepfit.core.arrays import BoolArray
from sepfit.core.errors import format_count

NoteKind = Literal[
    "guess", "rows set aside", "rows merged", "rows added", "column set aside", "caution", "summary"
]


@dataclass(frozen=True)
class Note:
    """An inferred choice, a warning, a summary, or an operation on rows or a column.

    Attributes
    ----------
    kind : str
        One of "guess", "rows set aside", "rows merged", "rows added", "column set aside",
        "caution" and "summary".
    subject : str
        The role, column or topic that the note concerns.
    count : int
        The number of rows affected; 1 if the note concerns a whole column or the whole file. In a
        summary, the number of rows, items or context columns.
    reason : str
        The human-readable message, which `str(note)` also returns.
    """

    kind: NoteKind
    subject: str
    count: int
    reason: str

    def __str__(self) -> str:
        return self.reason


class NoteLog(list[Note]):
    """The notes of one read, in order of creation."""

    def add_note(self, kind: NoteKind, subject: str, reason: str, count: SupportsInt = 1) -> None:
        """Append a note, unless `count` is 0 or the log has an equal note."""
        if count and (note := Note(kind, subject, int(count), reason)) not in self:
            self.append(note)

    def drop_rows(
        self, rows: pd.DataFrame, drop_mask: pd.Series[bool] | BoolArray, subject: str, cause: str
    ) -> pd.DataFrame:
        """Return `rows` without those in `drop_mask`, and record the dropped rows.

        `rows` must be indexed by row number in the file.
        """
        if not drop_mask.any():
            return rows
        self.record_dropped_rows(rows.index[drop_mask], subject, cause)
        return rows[~drop_mask]

    def record_dropped_rows(self, row_numbers: pd.Index[int], subject: str, cause: str) -> None:
        """Append a note on dropped rows; `cause` is a phrase that follows "Set aside 3 rows"."""
        reason = (
            f"Set aside {format_count(len(row_numbers), 'row')} {cause} "
            f"(first: row {row_numbers.min()})."
        )
        self.add_note("rows set aside", subject, reason, len(row_numbers))

    def record_dropped_column(self, name: str, cause: str) -> None:
        """Append a note that column `name` is not a feature; `cause` is a full clause."""
        self.add_note("column set aside", name, f'"{name}" stays out of the model: {cause}.')
