"""Parsing of CSV and TSV files into dictionary-encoded string columns."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from sepfit.core.errors import InputError
from sepfit.core.parallel import map_threads
from sepfit.sales.io.limits import LIMITS, check_limit
from sepfit.sales.io.raw_table import (
    HEADER_SEARCH_ROW_COUNT,
    RawTable,
    apply_header,
    find_header,
    locate_header,
)
from sepfit.sales.notes import NoteLog

# A few accents or currency signs among digits fit many encodings about equally, so this prior is
# added to chardet's confidence. At 0.005 it reads some pound signs as letters, and at 0.02 some
# Windows-1250 files as Windows-1252.
_ENCODING_PRIORS = {"Windows-1252": 0.012}
_ASCII_SAMPLE_BYTES = 100_000  # Enough to tell ASCII from UTF-16 without a byte order mark.
_DELIMITERS = [",", ";", "\t", "|"]
_BLOCK_BYTES = 1 << 23  # Chunk size for decompression and parsing.


def read_delimited(path: Path, encoding: str | None, notes: NoteLog) -> RawTable:
    """Read a delimited text file, detecting its dialect, header and, if None, `encoding`."""
    data = _read_decompressed(path)
    encoding = encoding or _detect_encoding(data, path, notes)
    try:
        with io.TextIOWrapper(pa.BufferReader(data), encoding) as stream:
            head_lines = [
                line.replace("\0", "").lstrip("\ufeff")
                for line in islice(stream, HEADER_SEARCH_ROW_COUNT)
            ]
        if not "".join(head_lines).strip():
            raise InputError(f'"{path}" is empty.')
        check_limit(
            "columns",
            max(line.count(delimiter) for line in head_lines for delimiter in _DELIMITERS),
        )
        dialect = _detect_dialect(head_lines)
        grid = list(csv.reader(head_lines, **dialect))
        header, header_index = locate_header(grid, notes)
        [(modal_width, _)] = Counter(map(len, grid[header_index:])).most_common(1)
        body = _parse_cells(data, encoding, dialect, max(modal_width, len(header))).iloc[
            header_index + 1 :
        ]
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f'"{path}" cannot be decoded as {encoding} ({error}). Specify its encoding with '
            "--encoding."
        ) from error
    except (csv.Error, clevercsv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f'"{path}" has a stray quote or separator, or another --encoding: {error}.'
        ) from error
    # R and pandas can write row names without a header cell.
    if (
        modal_width == len(header) + 1
        and body["0"].is_unique
        and (body.iloc[:, len(header)] != "").any()
    ):
        header = ["", *header]
    _check_alignment(body, len(header), dialect["delimiter"])
    cells = apply_header(body.iloc[:, : len(header)], header, first_row=header_index + 2)
    return RawTable(cells, dialect["delimiter"])


def _detect_dialect(lines: list[str]) -> dict[str, Any]:
    """Return the keyword arguments of `csv.reader` for `lines`.

    The detector scores only the regularity of the cells, which a comma in every date can match, so
    it chooses among the delimiters that split off the most known headers.
    """
    role_counts = {
        delimiter: find_header(list(csv.reader(lines, delimiter=delimiter)))[1]
        for delimiter in _DELIMITERS
    }
    delimiters = [key for key, count in role_counts.items() if count == max(role_counts.values())]
    dialect = clevercsv.Detector().detect("".join(lines), delimiters=delimiters)
    return {
        "delimiter": (dialect and dialect.delimiter) or delimiters[0],
        "quotechar": (dialect and dialect.quotechar) or '"',
        "escapechar": (dialect and dialect.escapechar) or None,
        "skipinitialspace": True,
    }


def _read_decompressed(path: Path) -> bytearray:
    """Return the decompressed contents of `path`, checking the size limits after each chunk."""
    check_limit("bytes unpacked", path.stat().st_size)
    openers: dict[str, Callable[..., Any]] = {
        ".gz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zip": _open_single_member,
    }
    data, line_count, line_start, window = bytearray(), 0, 0, LIMITS["bytes in a line"] + 1
    with openers.get(path.suffix.lower(), open)(path, "rb") as stream:
        while chunk := stream.read(_BLOCK_BYTES):
            data += chunk
            line_count += chunk.count(b"\n") or chunk.count(b"\r")
            # Skip to the last line break of each window. A window without one is an overlong line.
            while line_start + window <= len(data):
                line_end = max(
                    data.rfind(byte, line_start, line_start + window) for byte in b"\n\r"
                )
                check_limit("bytes in a line", window if line_end < 0 else 0)
                line_start = line_end + 1
            check_limit("rows", line_count)
            check_limit("bytes unpacked", len(data))
    return data


def _open_single_member(path: Path, mode: str) -> Any:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)]
        if len(names) != 1:
            raise InputError(
                f'"{path}" must contain exactly one file, but contains {len(names)}. '
                "Extract the file to read."
            )
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # Encryption, or an unsupported compression method.
            raise InputError(f'"{path}" cannot be unpacked ({error}). Extract the file.') from error


def _detect_encoding(data: bytearray, path: Path, notes: NoteLog) -> str:
    """Return the most probable encoding of `data`, examining all of it if any byte is not ASCII."""
    is_ascii = data.isascii()
    candidates = chardet.detect_all(
        data[:_ASCII_SAMPLE_BYTES] if is_ascii else data,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        prefer_superset=True,
    )
    encoding = max(
        candidates,
        key=lambda entry: entry["confidence"] + _ENCODING_PRIORS.get(str(entry["encoding"]), 0),
    )["encoding"]
    if encoding is None:
        raise InputError(f'"{path}" is not text. Save it as CSV, xlsx or Parquet.')
    if not (is_ascii or encoding.lower().startswith("utf")):
        notes.add_note("guess", "encoding", f"Read the text as {encoding} (--encoding).")
    return encoding


def _parse_cells(
    data: bytearray, encoding: str, dialect: dict[str, Any], width: int
) -> pd.DataFrame:
    """Parse `data` into `width` categorical columns, with one row per line.

    Ragged rows, such as titles and footers, keep their index. If there are any, an extra column
    "overflow" holds their cells beyond `width`.
    """
    names, ragged_lines = list(map(str, range(width))), dict[int, str]()

    def record_ragged_row(row: arrow_csv.InvalidRow) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip"

    reader = arrow_csv.open_csv(
        pa.BufferReader(data),
        # `InvalidRow.number` is available only with `use_threads=False`.
        arrow_csv.ReadOptions(
            column_names=names, block_size=_BLOCK_BYTES, use_threads=False, encoding=encoding
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect["delimiter"],
            quote_char=dialect["quotechar"],
            escape_char=dialect["escapechar"] or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=record_ragged_row,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    batches = map_threads(_encode_batch, reader)
    if not ragged_lines:
        return pd.DataFrame(pa.Table.from_batches(batches).to_pandas(), copy=False)

    padded_rows = [
        _pad_ragged_row(line, row_index, dialect, width) for row_index, line in ragged_lines.items()
    ]
    columns = list(map(pa.array, zip(*padded_rows, strict=True)))
    batches.append(_encode_batch(pa.record_batch(columns[:width], names)))
    cells: pd.DataFrame = pa.Table.from_batches(batches).to_pandas()
    row_indices = np.concatenate(
        [np.delete(np.arange(len(cells)), list(ragged_lines)), list(ragged_lines)]
    )
    overflow = pd.Series(columns[width].to_pylist(), list(ragged_lines), "category")
    return cells.set_axis(row_indices).sort_index(kind="stable").assign(overflow=overflow)


def _pad_ragged_row(line: str, row_index: int, dialect: dict[str, Any], width: int) -> list[str]:
    """Split `line` into exactly `width` cells, plus one that concatenates any excess cells."""
    cells, *later_rows = csv.reader([line, ""], **dialect)
    if not later_rows:
        raise csv.Error(f"row {row_index + 1} has an unterminated quote")
    return [*cells[:width], *[""] * (width - len(cells)), "".join(cells[width:])]


def _encode_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Dictionary-encode each column of `batch`, applying `_clean_cell` to its distinct values."""

    def encode_column(column: pa.Array) -> pa.Array:
        column = column.dictionary_encode()
        if not compute.any(compute.match_substring_regex(column.dictionary, r"^ |\r")).as_py():
            return column
        cleaned = pa.array(list(map(_clean_cell, column.dictionary.to_pylist())))
        return cleaned.dictionary_encode().take(column.indices)

    return pa.record_batch(list(map(encode_column, batch.columns)), batch.schema.names)


def _clean_cell(cell: str) -> str:
    """Strip leading spaces and normalize line endings.

    Arrow does not recognize a quote that follows a space, so such a cell is also unquoted.
    """
    if match := re.fullmatch(r' +"(.*)" *', cell):
        cell = match[1].replace('""', '"')
    return re.sub("\r\n?", "\n", cell.lstrip(" "))


def _check_alignment(cells: pd.DataFrame, width: int, separator: str) -> None:
    """Raise `InputError` if a row has more than `width` cells, or a quoted cell spans rows."""
    excess = cells.iloc[:, width:]
    if excess.size and (has_excess := (excess.notna() & (excess != "")).any(axis=1)).any():
        raise InputError(
            f"Row {cells.index[has_excess][0] + 1} has more cells than there are column names. "
            f'Put values that contain "{separator}" in quotes.'
        )
    for _, column in cells.items():
        texts = column.cat.categories
        for text in texts[texts.str.contains("\n", regex=False)]:
            # A record has as many fields as the header, and its price and units are numbers.
            fields = re.split(f"[\n{separator}]", text)
            if (
                len(fields) > width
                and sum(bool(re.search(r"^\W*\d[\W\d]*$", field)) for field in fields) > 1
            ):
                row_number = (column == text).idxmax() + 1
                raise InputError(
                    f"Row {row_number} opens a quote that only a later row closes. Remove it."
                )
