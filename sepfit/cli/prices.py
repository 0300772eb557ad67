"""The commands that score planned prices and recommend new ones."""

from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import sepfit
from sepfit.cli.arguments import FRACTION_OPTIONS, MarginOption, ModelArgument, OutputOption
from sepfit.cli.output import FormatOption, emit_table, print_to_stderr, show_progress
from sepfit.cli.overwrite import ForceOption, check_overwrite, make_table_matcher
from sepfit.cli.sales_file import SalesFile, add_sales_options
from sepfit.core.errors import InputError


class Objective(StrEnum):
    """The choices of `--objective`."""

    PROFIT = "profit"
    REVENUE = "revenue"


def _parse_amount(text: str) -> float | str:
    """Parse `text` as a number, or else return it as a column name."""
    with suppress(ValueError):
        return float(text)
    return text


def _make_rule_option(help_text: str, *flags: str, **options: Any) -> Any:
    return typer.Option(*flags, help=help_text, rich_help_panel="Rules", **options)


_AMOUNT_OPTIONS: dict[str, Any] = {"parser": _parse_amount, "metavar": "AMOUNT|COLUMN"}

PlanOption = Annotated[
    Path | None, typer.Option(help="Coming prices, price changes or promotions, by item or group.")
]
ReactionOption = Annotated[
    bool, typer.Option(help="Whether competitors follow a lasting change as they did before.")
]
TotalsOption = Annotated[
    bool, typer.Option("--totals", help="Output the totals instead of the rows.")
]


@add_sales_options
def predict(
    model: ModelArgument,
    file: SalesFile,
    plan: PlanOption = None,
    change: Annotated[
        float | None,
        typer.Option(help="A relative change of all prices, such as +5%.", **FRACTION_OPTIONS),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Apply --change to these items; repeatable.", metavar="COLUMN=VALUE"),
    ] = None,
    periods: Annotated[int | None, typer.Option(help="The number of periods to forecast.")] = None,
    margin: MarginOption = None,
    competitor_reaction: ReactionOption = True,
    totals: TotalsOption = False,
    output_format: FormatOption = None,
    out: OutputOption = None,
    force: ForceOption = False,
) -> None:
    """Forecast each active item's sales in the coming periods, with or without a plan."""
    check_overwrite(
        out,
        make_table_matcher(
            "expected_units .* supported identified",
            "measure baseline planned change change_share( supported)?",
        ),
        force,
    )
    if change is not None and plan is not None:
        raise InputError(
            "--plan and --change are mutually exclusive. Pass one, or add a price_change column to "
            "the plan."
        )
    if only and (change is None or not all("=" in condition for condition in only)):
        raise InputError(
            f"--only requires --change and the form COLUMN=VALUE; got {only}. "
            "For example: --change +5% --only brand=Arc."
        )
    filters = [condition.partition("=")[::2] for condition in only or []]
    fitted_model, sales = sepfit.load(model), file.read_table(model=model)
    with show_progress("Forecasting"):
        scenario = sepfit.what_if(
            fitted_model,
            sales,
            plan=plan if change is None else sales.blanket_plan(change, only=filters),
            n_periods=periods,
            margin=margin,
            competitor_reaction=competitor_reaction,
        )
    emit_table(scenario.totals if totals else scenario.rows, output_format, out)
    for message in scenario.summary():
        print_to_stderr(message)


@add_sales_options
def recommend(
    model: ModelArgument,
    file: SalesFile,
    plan: PlanOption = None,
    margin: MarginOption = None,
    competitor_reaction: ReactionOption = True,
    objective: Annotated[
        Objective, typer.Option(help="The quantity to maximise.")
    ] = Objective.PROFIT,
    max_change: Annotated[
        float, _make_rule_option("The largest change of a regular price.", **FRACTION_OPTIONS)
    ] = 0.1,
    max_discount: Annotated[
        float, _make_rule_option("The maximum discount of a promotion.", **FRACTION_OPTIONS)
    ] = 0.5,
    confidence: Annotated[
        float, _make_rule_option("The minimum probability that a change gains.", **FRACTION_OPTIONS)
    ] = 0.8,
    floor: Annotated[Any, _make_rule_option("The lowest price.", **_AMOUNT_OPTIONS)] = None,
    ceiling: Annotated[Any, _make_rule_option("The highest price.", **_AMOUNT_OPTIONS)] = None,
    min_margin: Annotated[
        float | None, _make_rule_option("The minimum margin.", **FRACTION_OPTIONS)
    ] = None,
    endings: Annotated[
        list[float] | None,
        _make_rule_option("How new prices end, as 0.99; repeatable.", "--ending"),
    ] = None,
    price_by: Annotated[
        list[str] | None,
        _make_rule_option("One price for each zone or line; repeatable.", metavar="COLUMN"),
    ] = None,
    totals: TotalsOption = False,
    output_format: FormatOption = None,
    out: OutputOption = None,
    force: ForceOption = False,
) -> None:
    """Recommend next period's prices, to maximise profit net of substitution."""
    import pandas as pd

    check_overwrite(
        out,
        make_table_matcher(
            r"recommended_price .* gain_basis reason( launch_price)?( \w+_support)*",
            "changed_share capped_share",
        ),
        force,
    )
    fitted_model, sales = sepfit.load(model), file.read_table(model=model)
    with show_progress("Choosing prices"):
        review = sepfit.review_next_period(
            fitted_model,
            sales,
            plan=plan,
            margin=margin,
            competitor_reaction=competitor_reaction,
            objective=objective.value,
            max_change=max_change,
            max_discount=max_discount,
            confidence=confidence,
            floor=floor,
            ceiling=ceiling,
            min_margin=min_margin,
            endings=endings or (),
            price_by=price_by or (),
        )
    emit_table(
        pd.DataFrame([asdict(review.totals)]) if totals else review.prices, output_format, out
    )
    for message in review.summary():
        print_to_stderr(message)
