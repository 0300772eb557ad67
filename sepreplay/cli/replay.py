"""The offline commands: policy replay, growth estimation and the papers' experiments."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import sepreplay
from sepfit import InputError, cli
from sepfit.cli import overwrite
from sepreplay.cli.arguments import HorizonOption, load_or_fit_model


class Mode(StrEnum):
    """The choices of `--mode`."""

    AUTO = "auto"
    CALENDAR = "calendar"
    RESAMPLED = "resampled"


class Criterion(StrEnum):
    """The choices of `--smoothness`."""

    AIC = "aic"
    BIC = "bic"
    FORWARD = "forward"


def _parse_growth(text: str | None) -> Any:
    """Parse `--growth` as None, "estimate" or the tuple `(gamma, alpha)`."""
    if text in (None, "estimate"):
        return text
    try:
        gamma, alpha = map(float, str(text).split(","))
    except ValueError as error:
        raise InputError(
            f'--growth takes "estimate" or GAMMA,ALPHA, such as 1,0.5; not "{text}".'
        ) from error
    return gamma, alpha


@cli.add_scheduler_option
@cli.add_sales_options
def run(
    file: cli.SalesFile,
    model: cli.ModelOption = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable. Default: adaptive, asmlpe, asmlce, asmnpe, linear-greedy."),
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="The number of replay runs.")] = 20,
    horizon: HorizonOption = None,
    mode: Annotated[
        Mode, typer.Option(help="Replay the periods in order, or resample the rows.")
    ] = Mode.AUTO,
    margin: cli.MarginOption = None,
    uncertain: Annotated[
        bool,
        typer.Option(
            "--uncertain/--best-estimate",
            help="Draw the demand curve from its posterior in each run.",
        ),
    ] = True,
    warm_start: Annotated[
        bool,
        typer.Option(
            "--warm-start",
            help="Replay the later half, and warm-start adaptive from the earlier half.",
        ),
    ] = False,
    smoothness: Annotated[
        Criterion | None, typer.Option(help="Choose the paper's smoothness from the sales.")
    ] = None,
    growth: Annotated[
        str | None, typer.Option(help='The growth exponents: "estimate", or GAMMA,ALPHA.')
    ] = None,
    output_format: cli.FormatOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, help="The directory for replay.html, the tables and a figure."
        ),
    ] = None,
    random_state: cli.SeedOption = 0,
    force: cli.ForceOption = False,
) -> None:
    """Simulate each policy's earnings, and compare them with the logged and optimal prices."""
    from sepfit.rendering.charts import save_figure
    from sepreplay.policy_factories import build_policy_factories, check_policy_names

    check_policy_names(policy)
    matcher_by_filename = {
        "summary.csv": overwrite.make_table_matcher("policy kind relative_regret .* chance_best"),
        "trace.csv": overwrite.make_table_matcher("policy step relative_regret .* price"),
        "regret.png": overwrite.is_figure,
        "replay.html": overwrite.is_page,
    }
    for filename, is_own_output in matcher_by_filename.items():
        overwrite.check_overwrite(out and out / filename, is_own_output, force)
    market_options = {
        "mode": mode.value,
        "margin": margin,
        "uncertain": uncertain,
        "growth": _parse_growth(growth),
    }
    sales = file.read_table(model=model)
    estimator = load_or_fit_model(model, sales, random_state, should_fit=not warm_start)
    with cli.show_progress("Building the market"):
        if warm_start:
            market, initial_state = sepreplay.market_with_warm_start(
                estimator, sales, **market_options
            )
        else:
            market, initial_state = sepreplay.FittedMarket(estimator, sales, **market_options), None
        estimated_smoothness = (
            market.choose_smoothness(criterion=smoothness.value) if smoothness else None
        )
    if estimated_smoothness:
        cli.print_to_stderr(
            f"The smoothness is {estimated_smoothness.context} in the context and "
            f"{estimated_smoothness.price} in the price."
        )
    policies = build_policy_factories(
        market, policy, smoothness=estimated_smoothness, warm_start=initial_state
    )
    with cli.show_progress("Replaying"):
        result = sepreplay.replay(
            market, policies, horizon=horizon, runs=runs, random_state=random_state, n_jobs=-1
        )

    for note in result.notes:
        cli.print_to_stderr(note)
    summary = result.summary().reset_index()
    cli.emit_table(
        result.ranking() if output_format in (None, cli.OutputFormat.TABLE) else summary,
        output_format,
    )
    if out is not None:
        cli.emit_table(summary, output_path=out / "summary.csv")
        cli.emit_table(result.trace(), output_path=out / "trace.csv")
        save_figure(result.plot(), out / "regret.png")
        result.page(title=f"Pricing policies on {file.sales.name}").save(out / "replay.html")
        cli.print_to_stderr(f"Wrote {out / 'replay.html'}")


@cli.add_sales_options
def growth(
    file: cli.SalesFile,
    age: Annotated[
        float, typer.Option(help="The market's age in the first period, in periods.")
    ] = 1,
    output_format: cli.FormatOption = None,
) -> None:
    """Estimate the growth exponents of demand (gamma) and noise (alpha), and suggest a policy."""
    import pandas as pd

    estimate = sepreplay.estimate_growth(file.read_table(), age=age)
    policy_names = {
        "policy": estimate.policy(),
        "without_horizon": estimate.policy(horizon_known=False),
    }
    cli.emit_table(pd.DataFrame([asdict(estimate) | policy_names]), output_format)


@cli.add_scheduler_option
def study(
    out: Annotated[
        Path, typer.Option(file_okay=False, help="The directory for figures and tables.")
    ],
    names: Annotated[
        list[str] | None, typer.Argument(help="figure3 to figure11, rates or growth. Default: all.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Use few runs and short horizons.")
    ] = False,
    runs: Annotated[
        int | None, typer.Option(min=1, help="The number of runs. Default: 50, or 2 with --quick.")
    ] = None,
    random_state: cli.SeedOption = 0,
    force: cli.ForceOption = False,
) -> None:
    """Reproduce the papers' experiments. Repeat the command to resume an interrupted study."""
    from sepreplay.study.runner import STUDIES

    is_study_table = overwrite.make_table_matcher(
        "panel curve form step .*regret", "theory slope regret_at_.*"
    )
    for name in names or STUDIES:
        overwrite.check_overwrite(out / f"{name}.csv", is_study_table, force)
        overwrite.check_overwrite(out / f"{name}.png", overwrite.is_figure, force)
    with cli.show_progress("Studying"):
        output_paths = sepreplay.run_study(
            out, names=names, runs=runs, quick=quick, random_state=random_state, n_jobs=-1
        )
    for path in output_paths:
        cli.print_to_stderr(f"Wrote {path}")
