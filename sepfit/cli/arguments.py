"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sepfit.cli.output import check_table_path


def _parse_fraction(text: str | float) -> float:
    """Parse a fraction such as "0.05" or a percentage such as "5%"."""
    text = str(text)
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


FRACTION_OPTIONS: dict[str, Any] = {"parser": _parse_fraction, "metavar": "SHARE"}

ModelArgument = Annotated[Path, typer.Argument(help="A model written by `sepfit fit`.")]
OutputOption = Annotated[
    Path | None,
    typer.Option(help="Write the table to a .csv, .tsv or .json file.", callback=check_table_path),
]
ModelOption = Annotated[
    Path | None, typer.Option(help="A model from `sepfit fit`. Default: fit one.")
]
MarginOption = Annotated[
    float | None,
    typer.Option(
        help="The margin at the usual price, such as 30%. It fills missing costs.",
        **FRACTION_OPTIONS,
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The seed.")]
