"""The `sepfit` command, and the components that the `sepreplay` command reuses.

Slow imports are deferred to the command bodies, so that `--help` starts fast.
"""

from sepfit.cli.arguments import (
    FRACTION_OPTIONS,
    MarginOption,
    ModelOption,
    OutputOption,
    SeedOption,
)
from sepfit.cli.cluster import add_scheduler_option
from sepfit.cli.output import FormatOption, OutputFormat, emit_table, print_to_stderr, show_progress
from sepfit.cli.overwrite import ForceOption
from sepfit.cli.program import make_program
from sepfit.cli.sales_file import SalesFile, add_sales_options

__all__ = [
    "FRACTION_OPTIONS",
    "ForceOption",
    "FormatOption",
    "MarginOption",
    "ModelOption",
    "OutputFormat",
    "OutputOption",
    "SalesFile",
    "SeedOption",
    "add_sales_options",
    "add_scheduler_option",
    "emit_table",
    "make_program",
    "print_to_stderr",
    "show_progress",
]
