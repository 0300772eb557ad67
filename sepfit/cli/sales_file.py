"""The sales file argument and its parsing options, declared once for all commands."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import sepfit
from sepfit.cli.output import print_to_stderr, show_progress
from sepfit.cli.overwrite import reject_input_overwrite
from sepfit.cli.program import wrap_command


def _make_column_option(help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=help_text, metavar="COLUMN", rich_help_panel="Columns")


def _make_format_option(help_text: str, *flags: str) -> Any:
    return typer.Option(
        *flags, help=help_text, rich_help_panel="Reading the file", show_default=False
    )


@dataclass(frozen=True)
class SalesFile:
    """The command-line arguments that are forwarded to `read_sales`."""

    sales: Annotated[
        Path,
        typer.Argument(help="A CSV, TSV, xlsx or Parquet file of sales, or a directory of them."),
    ]
    price: Annotated[str | None, _make_column_option("The price of one unit.")] = None
    units: Annotated[str | None, _make_column_option("The units sold.")] = None
    time: Annotated[str | None, _make_column_option("The date or period.")] = None
    item: Annotated[
        list[str] | None, _make_column_option("The item key; repeat for store and SKU.")
    ] = None
    cost: Annotated[str | None, _make_column_option("The cost of one unit.")] = None
    revenue: Annotated[
        str | None, _make_column_option("The revenue, if the price or the units are absent.")
    ] = None
    regular_price: Annotated[
        str | None, _make_column_option("The shelf price before any promotion.")
    ] = None
    stock: Annotated[str | None, _make_column_option("A stock level or in-stock flag.")] = None
    include: Annotated[
        list[str] | None, _make_column_option("Always use as context; repeatable.")
    ] = None
    exclude: Annotated[
        list[str] | None, _make_column_option("Never use in the model; repeatable.")
    ] = None
    segment: Annotated[
        str | None, _make_column_option("The segment: items with similar elasticities.")
    ] = None
    instruments: Annotated[
        list[str] | None,
        _make_column_option("Moves the price but not demand; repeatable.", "--instrument"),
    ] = None
    store: Annotated[str | None, _make_column_option("The store.")] = None
    category: Annotated[
        str | None, _make_column_option("The category: items that are substitutes.")
    ] = None
    family: Annotated[
        str | None, _make_column_option("The family: the variants of one product.")
    ] = None
    competitor_price: Annotated[
        list[str] | None, _make_column_option("A competitor's price for the item; repeatable.")
    ] = None
    products: Annotated[
        Path | None, _make_format_option("A table of product attributes to join.")
    ] = None
    holidays: Annotated[
        str | None, _make_format_option("A country whose public holidays to use, such as US.")
    ] = None
    period: Annotated[str | None, _make_format_option("Aggregate rows by day, week or month.")] = (
        None
    )
    sheet: Annotated[str | None, _make_format_option("The workbook's sheet.")] = None
    decimal: Annotated[str | None, _make_format_option('The decimal mark: "." or ",".')] = None
    dayfirst: Annotated[
        bool | None, _make_format_option("How to read 01/02/2024.", "--dayfirst/--monthfirst")
    ] = None
    encoding: Annotated[str | None, _make_format_option("The text's encoding, such as cp1250.")] = (
        None
    )

    def read_table(self, *, model: Path | None = None, quiet: bool = False) -> sepfit.SalesTable:
        """Read the sales, with the recipe of `model` if given; print the notes unless `quiet`."""
        options = {name: value for name, value in asdict(self).items() if value is not None}
        recipe = None if model is None else sepfit.load_recipe(model)
        with show_progress("Reading the sales"):
            table = sepfit.read_sales(options.pop("sales"), **options, recipe=recipe)
        for note in [] if quiet else table.notes:
            print_to_stderr(note.reason)
        return table


def add_sales_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `file: SalesFile` of `command` with the fields of `SalesFile`."""
    command_parameters = inspect.signature(command).parameters
    file_fields = inspect.signature(SalesFile).parameters
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in command_parameters
        for parameter in (file_fields.values() if name == "file" else [command_parameters[name]])
    ]

    def run_command(**arguments: Any) -> None:
        reject_input_overwrite(arguments)
        command(file=SalesFile(**{name: arguments.pop(name) for name in file_fields}), **arguments)

    return wrap_command(command, parameters, run_command)
