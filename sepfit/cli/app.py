"""The commands of `sepfit`."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import sepfit
from sepfit.cli.arguments import MarginOption, ModelArgument, ModelOption, OutputOption, SeedOption
from sepfit.cli.cluster import add_scheduler_option
from sepfit.cli.output import (
    FormatOption,
    OutputFormat,
    emit_table,
    print_to_stderr,
    replace_control_characters,
    show_progress,
)
from sepfit.cli.overwrite import (
    ForceOption,
    check_overwrite,
    is_figure,
    is_generated_sales,
    is_model,
    is_page,
    make_table_matcher,
)
from sepfit.cli.prices import PlanOption, predict, recommend
from sepfit.cli.program import make_program
from sepfit.cli.sales_file import SalesFile, add_sales_options
from sepfit.core.errors import InputError, format_count

app = make_program("Price elasticities, demand forecasts and prices from a sales file.")

_ELASTICITY_HEADER_PATTERN = (
    "elasticity identified( segment)?( promotion_elasticity .* unidentified_cause)?"
)


class LinkName(StrEnum):
    """The choices of `--link`."""

    AUTO = "auto"
    IDENTITY = "identity"
    LOG = "log"


def _check_figure_path(path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in {".png", ".svg", ".pdf"}:
        raise InputError(f'--curves must end in .png, .svg or .pdf, not "{path}".')
    return path


SegmentCountOption = Annotated[
    int | None, typer.Option(min=1, help="The number of item clusters. Default: from the data.")
]


@app.command()
@add_sales_options
def inspect(
    file: SalesFile,
    output_format: FormatOption = None,
    out: OutputOption = None,
    force: ForceOption = False,
) -> None:
    """Show how the file is read: each inferred setting, and each excluded row and column."""
    import pandas as pd

    check_overwrite(out, make_table_matcher("kind subject count reason"), force)
    sales = file.read_table(quiet=True)
    notes = [*sales.notes, *sales.summary()]
    if out is None and output_format in (None, OutputFormat.TABLE):
        typer.echo("\n".join(replace_control_characters(note.reason) for note in notes).encode())
    else:
        emit_table(pd.DataFrame(map(asdict, notes)), output_format, out)


@app.command()
@add_scheduler_option
@add_sales_options
def compare(
    file: SalesFile,
    output_format: FormatOption = None,
    out: OutputOption = None,
    figures: Annotated[Path | None, typer.Option(help="The directory for Figures 1 and 2.")] = None,
    n_segments: SegmentCountOption = None,
    by_segment: Annotated[
        bool, typer.Option("--by-segment", help="One table for each segment.")
    ] = False,
    random_state: SeedOption = 0,
    force: ForceOption = False,
) -> None:
    """Compare the test errors of the separable model, CatBoost and a linear model (Table 1)."""
    from sepfit.rendering.charts import save_figure

    check_overwrite(out, make_table_matcher("model mse .* mse_ratio"), force)
    figure_paths = [figures / "figure1.png", figures / "figure2.png"] if figures else []
    for path in figure_paths:
        check_overwrite(path, is_figure, force)
    sales = file.read_table()
    with show_progress("Fitting four models"):
        comparison = sepfit.compare_models(
            sales, n_segments=n_segments or "auto", random_state=random_state
        )
    for note in comparison.notes:
        print_to_stderr(note)
    table = comparison.by_segment() if by_segment else comparison.table
    emit_table(table.reset_index(), output_format, out)
    for path, plot_figure in zip(
        figure_paths, [comparison.plot_curves, comparison.plot_forecasts], strict=False
    ):
        save_figure(plot_figure(), path)


@app.command()
@add_scheduler_option
@add_sales_options
def fit(
    file: SalesFile,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    prior: Annotated[
        Path | None,
        typer.Option(help="A table of elasticities that you already know, with standard errors."),
    ] = None,
    link: Annotated[
        LinkName,
        typer.Option(
            help="Whether the price and context effects add (identity) or multiply (log)."
        ),
    ] = LinkName.AUTO,
    n_segments: SegmentCountOption = None,
    random_state: SeedOption = 0,
    force: ForceOption = False,
) -> None:
    """Fit the demand model on all periods, and save it with the recipe for reading the file."""
    from sepfit.evaluation.diagnosis import describe_outliers
    from sepfit.sales.prior_file import read_prior

    check_overwrite(out, is_model, force)
    sales = file.read_table()
    model = sepfit.SeparableDemandRegressor(
        **sales.roles,
        prior=None if prior is None else read_prior(prior),
        link=link.value,
        n_segments=n_segments or "auto",
        random_state=random_state,
    )
    with show_progress("Fitting"):
        model.fit(sales.X, sales.y)
    model.save(out, recipe=sales.recipe)
    print_to_stderr(
        f"Wrote {out}: the {model.link_} link on {format_count(len(sales), 'row')}. "
        f"The context leaves {model.unexplained_share_:.0%} of the price variation unexplained."
    )
    for message in [*describe_outliers(model, sales), *model.doubts_]:
        print_to_stderr(message)


app.command()(predict)
app.command()(recommend)


@app.command()
@add_sales_options
def elasticity(
    model: ModelArgument,
    file: SalesFile,
    output_format: FormatOption = None,
    out: OutputOption = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            help='Aggregate the items by this column; repeatable. "" gives the whole file.',
            metavar="COLUMN",
        ),
    ] = None,
    cross: Annotated[
        bool,
        typer.Option(
            "--cross", help="Output the elasticities to other items' and competitors' prices."
        ),
    ] = False,
    curves: Annotated[
        Path | None,
        typer.Option(
            help="Draw the best sellers' demand curves to this image.", callback=_check_figure_path
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Estimate each item's regular-price and promotion elasticities, with 95% intervals."""
    from sepfit.pricing.explanations import describe_competitors, describe_substitution
    from sepfit.rendering.charts import save_figure

    check_overwrite(
        out,
        make_table_matcher(
            "changed_item affected_item elasticity" if cross else _ELASTICITY_HEADER_PATTERN
        ),
        force,
    )
    check_overwrite(curves, is_figure, force)
    fitted_model, sales = sepfit.load(model), file.read_table(model=model)
    columns = list(filter(None, by)) if by else None
    estimate = sepfit.estimate_cross_elasticities if cross else sepfit.item_elasticities
    emit_table(estimate(fitted_model, sales, by=columns), output_format, out)
    if cross:
        for message in [
            *describe_substitution(fitted_model),
            *describe_competitors(fitted_model, "The table holds it fixed."),
        ]:
            print_to_stderr(message)
    if curves is not None:
        save_figure(sepfit.plot_demand_curves(fitted_model, sales), curves)


@app.command()
@add_scheduler_option
@add_sales_options
def diagnose(
    file: SalesFile,
    output_format: FormatOption = None,
    out: OutputOption = None,
    force: ForceOption = False,
) -> None:
    """Check the price variation, test separability, and list the most important features."""
    check_overwrite(out, make_table_matcher("check value meaning"), force)
    sales = file.read_table()
    with show_progress("Fitting and testing"):
        checks = sepfit.diagnose(sales)
    emit_table(checks, output_format, out)


@app.command()
@add_scheduler_option
@add_sales_options
def backtest(
    file: SalesFile,
    origins: Annotated[int, typer.Option(min=1, help="The number of refits.")] = 4,
    horizon: Annotated[
        int | None,
        typer.Option(
            min=1, help="Forecast this many periods from each refit, without their sales."
        ),
    ] = None,
    lift: Annotated[
        bool, typer.Option("--lift", help="Score the lift of real price changes instead.")
    ] = False,
    output_format: FormatOption = None,
    out: OutputOption = None,
    force: ForceOption = False,
) -> None:
    """Refit through the second half of the periods, and score the forecasts from each fit."""
    check_overwrite(
        out,
        make_table_matcher(
            "origin training_rows .* identified_share", "level basis changes( .* explained_share)?"
        ),
        force,
    )
    if lift and horizon:
        raise InputError("--lift and --horizon are mutually exclusive. Pass one of them.")
    sales = file.read_table()
    with show_progress("Backtesting"):
        scores = (
            sepfit.backtest_lift(sales)
            if lift
            else sepfit.backtest(sales, n_origins=origins, horizon=horizon)
        )
    emit_table(scores, output_format, out)


@app.command()
@add_scheduler_option
@add_sales_options
def report(
    file: SalesFile,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    model: ModelOption = None,
    margin: MarginOption = None,
    plan: PlanOption = None,
    random_state: SeedOption = 0,
    force: ForceOption = False,
) -> None:
    """Write a self-contained HTML report: findings, Table 1, curves, elasticities and prices."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f'--out must end in .html or .htm, not "{out}".')
    check_overwrite(out, is_page, force)
    fitted_model, sales = sepfit.load(model) if model else None, file.read_table(model=model)
    with show_progress("Fitting, testing and comparing"):
        page = sepfit.make_report(
            sales,
            model=fitted_model,
            title=f"Prices and demand in {file.sales.name}",
            margin=margin,
            plan=plan,
            random_state=random_state,
        )
    page.save(out)
    for finding in page.findings:
        print_to_stderr(finding)
    print_to_stderr(f"Wrote {out}")


@app.command()
def generate(
    out: OutputOption = None,
    items: Annotated[int, typer.Option(min=1, max=20_000, help="The number of phones.")] = 678,
    periods: Annotated[
        int, typer.Option(min=1, max=5_000, help="The number of two-day cycles.")
    ] = 548,
    random_state: SeedOption = 0,
    force: ForceOption = False,
) -> None:
    """Generate a phone retailer's sales, to try the other commands on."""
    check_overwrite(out, is_generated_sales, force)
    sales = sepfit.datasets.make_phone_sales(
        n_items=items, n_periods=periods, random_state=random_state
    )
    emit_table(sales.frame, OutputFormat.CSV if out is None else None, out)
