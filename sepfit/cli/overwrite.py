"""Overwrite protection: a command replaces only an earlier output of the same kind."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from zipfile import BadZipFile, ZipFile

import typer

from sepfit.core.errors import InputError

type OutputMatcher = Callable[[Path], bool]

# File types are detected from this many bytes, so that a large file is never read in full.
_HEAD_BYTES = 65_536

ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Overwrite an existing file that is not this command's output."),
]


def check_overwrite(path: Path | None, is_own_output: OutputMatcher, force: bool) -> None:
    """Raise `InputError` if `path` is a nonempty file that `is_own_output` does not recognize."""
    if force or path is None or not path.is_file() or not path.stat().st_size:
        return
    if not is_own_output(path):
        raise InputError(
            f'"{path}" exists and is not an earlier output of this command. Name another file, or '
            "replace it with --force."
        )


def reject_input_overwrite(arguments: dict[str, Any]) -> None:
    """Raise `InputError` if `--out` or `--curves` is the same file as another of `arguments`."""
    paths = {
        name: path for name, path in arguments.items() if isinstance(path, Path) and path.is_file()
    }
    for option in paths.keys() & {"out", "curves"}:
        if any(paths[option].samefile(path) for name, path in paths.items() if name != option):
            raise InputError(
                f'--{option} would overwrite the input "{paths[option]}". Name another file.'
            )


def make_table_matcher(*patterns: str) -> OutputMatcher:
    """Return a predicate for whether a file is a table, in any format, with a matching header.

    Each of `patterns` is a regular expression over the space-separated column names, excluding
    interval bounds. It is anchored at the end only, because the leading columns depend on the
    sales. A table to which the user appended a column does not match, and so is not overwritten.
    """

    def has_matching_header(path: Path) -> bool:
        head = _read_head(path)
        if head.startswith("[{"):
            head = " ".join(re.findall(r'"([^"]*)":', head.partition("}")[0]))
        names = re.findall(r"\w+", head.partition("\n")[0])
        header = " ".join(name for name in names if not name.endswith(("_lower", "_upper")))
        return head.strip() == "[]" or any(
            re.search(rf"\b{pattern}$", header) for pattern in patterns
        )

    return has_matching_header


def is_generated_sales(path: Path) -> bool:
    """Return whether `path` is an output of `sepfit generate`.

    Real sales may use a generated file as a template, so the SKUs and brands are checked too.
    """
    from sepfit.datasets import BRANDS

    has_columns = make_table_matcher("sku brand storage_gb colour age_days .* price units")(path)
    return has_columns and bool(re.search(rf"\bP\d+\b.*\b({'|'.join(BRANDS)})\b", _read_head(path)))


def is_model(path: Path) -> bool:
    """Return whether `path` is a model archive."""
    try:
        with ZipFile(path) as archive, archive.open("model.json") as document:
            return b'"sepfit-model"' in document.read(_HEAD_BYTES)
    except BadZipFile, KeyError:
        return False


def is_page(path: Path) -> bool:
    """Return whether `path` is a rendered `Page`, identified by its content security policy."""
    return "default-src 'none'; script-src 'unsafe-inline'; style-src" in _read_head(path)


def is_figure(path: Path) -> bool:
    """Return whether `path` has Matplotlib's metadata, which starts a PNG or SVG and ends a PDF."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(path.stat().st_size - _HEAD_BYTES, 0))
        return b"matplotlib.org" in head + file.read()


def _read_head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).decode(errors="replace")
