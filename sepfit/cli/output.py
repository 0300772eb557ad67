"""Command output: results to standard output or a file, messages to standard error."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from sepfit.core.errors import InputError
from sepfit.core.files import write_atomically
from sepfit.core.progress import use_progress_callback
from sepfit.rendering.formulas import escape_formulas

if TYPE_CHECKING:
    import pandas as pd


class OutputFormat(StrEnum):
    """The choices of `--format`."""

    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"


_FORMAT_BY_SUFFIX = {".tsv": OutputFormat.TSV, ".json": OutputFormat.JSON}

FormatOption = Annotated[
    OutputFormat | None,
    typer.Option("--format", help="The output format: aligned text, or machine-readable."),
]


def print_to_stderr(message: str) -> None:
    """Print `message` to standard error, with control characters replaced."""
    typer.echo(replace_control_characters(message), err=True)


@contextmanager
def show_progress(description: str) -> Iterator[None]:
    """Show progress bars on standard error during the block, if it is a terminal."""
    console = Console(stderr=True, quiet=not sys.stderr.isatty())
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, disable=console.quiet)

    def track_steps(steps: Iterable[Any], step_description: str, step_count: int) -> Iterator[Any]:
        task_id = progress.add_task(f"  {step_description}")
        yield from progress.track(steps, step_count, task_id=task_id)
        progress.remove_task(task_id)

    with progress, use_progress_callback(track_steps):
        progress.add_task(description, total=None)
        yield


def check_table_path(path: Path | None) -> Path | None:
    """Return `path`, unless its suffix names a binary or compressed format."""
    if path is not None and path.suffix.lower() in {".xlsx", ".xls", ".parquet", ".gz", ".zip"}:
        raise InputError(f'--out must be a .tsv, .csv or .json file, not "{path}".')
    return path


def emit_table(
    table: pd.DataFrame, output_format: OutputFormat | None = None, output_path: Path | None = None
) -> None:
    """Write `table` to `output_path`, or to standard output if that is None.

    `output_format` defaults to an aligned table on standard output. For a file, it defaults to the
    format of the suffix, or else CSV.
    """
    if output_format is None:
        output_format = (
            _FORMAT_BY_SUFFIX.get(output_path.suffix.lower(), OutputFormat.CSV)
            if output_path
            else OutputFormat.TABLE
        )
    if output_format is OutputFormat.TABLE or (
        output_format is not OutputFormat.JSON and output_path is None and sys.stdout.isatty()
    ):
        table = _map_text(table, replace_control_characters)
    match output_format:
        case OutputFormat.TABLE:
            text = _format_aligned(table)
        case OutputFormat.JSON:
            text = _format_json(table)
        case _:
            text = _format_delimited(table, "\t" if output_format is OutputFormat.TSV else ",")
    if output_path is None:
        typer.echo(text.encode(), nl=False)
        return
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(text.encode())
    print_to_stderr(f"Wrote {output_path}")


def _format_json(table: pd.DataFrame) -> str:
    dates = dict.fromkeys(table.select_dtypes("datetime").columns, str)
    return table.astype(dates).to_json(orient="records", double_precision=15) + "\n"


def _format_delimited(table: pd.DataFrame, separator: str) -> str:
    """Format `table` as CSV or TSV, with formulas escaped.

    All text is quoted if any contains a semicolon or tab, which other locales treat as separators.
    """
    table = _map_text(table, escape_formulas)
    text_columns = table.select_dtypes(["object", "str"]).columns
    texts = [table.columns.to_series(), *(table[name] for name in text_columns)]
    has_other_separator = any(text.astype(str).str.contains("[;\t]").any() for text in texts)
    quoting: Any = csv.QUOTE_NONNUMERIC if has_other_separator else csv.QUOTE_MINIMAL
    return table.to_csv(sep=separator, index=False, lineterminator="\n", quoting=quoting)


def _map_text(table: pd.DataFrame, convert: Callable[[str], str]) -> pd.DataFrame:
    """Apply `convert` to the column names and to each string cell."""

    def convert_cell(value: Any) -> Any:
        return convert(value) if isinstance(value, str) else value

    text_columns = table.select_dtypes(["object", "str", "category"]).columns
    converted = table.assign(**{name: table[name].map(convert_cell) for name in text_columns})
    return converted.rename(columns=convert_cell)


def _format_aligned(table: pd.DataFrame) -> str:
    """Format `table` in fixed-width columns, with text left-aligned."""
    from sepfit.rendering.tables import format_table

    formatted = format_table(table)
    for name in table.select_dtypes(["object", "str"]).columns:
        width = max(formatted[name].str.len().max(), len(name))
        formatted[name] = formatted[name].str.ljust(width)
        formatted = formatted.rename(columns={name: name.ljust(width)})
    return "".join(f"{line.rstrip()}\n" for line in formatted.to_string(index=False).splitlines())


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, to prevent terminal escape sequence injection."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
