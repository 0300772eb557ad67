"""The live pricing commands, which set prices and learn from the resulting sales."""

from pathlib import Path
from typing import Annotated

import typer

import sepfit
import sepreplay
from sepfit import InputError, cli
from sepfit.cli import overwrite
from sepreplay.cli.arguments import HorizonOption, load_or_fit_model

ShopArgument = Annotated[Path, typer.Argument(help="A file written by `sepreplay start`.")]
SalesArgument = Annotated[
    Path, typer.Argument(help="Sales in the same form as the shop was started with.")
]


@cli.add_sales_options
def start(
    file: cli.SalesFile,
    out: Annotated[Path, typer.Option(help="The shop file to write.")],
    model: cli.ModelOption = None,
    policy: Annotated[str, typer.Option(help="The policy's name.")] = "adaptive",
    margin: cli.MarginOption = None,
    maximise_revenue: Annotated[
        bool, typer.Option("--maximise-revenue", help="Maximise revenue instead of profit.")
    ] = False,
    warm: Annotated[
        bool, typer.Option("--warm/--cold", help="Warm-start the policy from the model.")
    ] = True,
    max_step: Annotated[
        float, typer.Option(help="The maximum price change per period.", **cli.FRACTION_OPTIONS)
    ] = 0.1,
    ending: Annotated[
        list[float] | None, typer.Option(help="A price ending, such as 0.99; repeatable.")
    ] = None,
    step: Annotated[
        float, typer.Option(help="Round prices to multiples of this, if there is no --ending.")
    ] = 0.01,
    horizon: HorizonOption = None,
    random_state: cli.SeedOption = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Create a shop file with a policy that prices your items within the supported range."""
    if out.exists() and not force:
        raise InputError(
            f'--out "{out}" exists and may contain a trained policy. Pass another path, or '
            "replace it with --force."
        )
    sales = file.read_table(model=model)
    shop = sepreplay.Shop.start(
        load_or_fit_model(model, sales, random_state),
        sales,
        policy=policy,
        margin=margin,
        revenue=maximise_revenue,
        warm=warm,
        max_step=max_step,
        endings=ending or (),
        step=step,
        horizon=horizon,
        random_state=random_state,
    )
    shop.save(out)
    min_ratio, max_ratio = shop.policy.price_range
    cli.print_to_stderr(
        f"Wrote {out}. The supported range is {min_ratio:.0%} to {max_ratio:.0%} "
        "of each item's usual price."
    )


def decide(
    shop: ShopArgument,
    sales: SalesArgument,
    plan: Annotated[
        Path | None, typer.Option(help="Next period's costs, context or starting prices, by item.")
    ] = None,
    withdraw: Annotated[
        bool,
        typer.Option("--withdraw", help="Discard prices that were set for this period or later."),
    ] = False,
    output_format: cli.FormatOption = None,
    out: cli.OutputOption = None,
    force: cli.ForceOption = False,
) -> None:
    """Price the period after the last in SALES. The same inputs give the same prices again."""
    overwrite.reject_input_overwrite({"shop": shop, "sales": sales, "plan": plan, "out": out})
    overwrite.check_overwrite(out, overwrite.make_table_matcher("previous_price .*held"), force)
    with sepreplay.Shop.edit(shop) as loaded_shop:
        prices = loaded_shop.decide(
            _read_shop_sales(sales, loaded_shop), plan=plan, withdraw=withdraw
        )
    for note in prices.attrs["notes"]:
        cli.print_to_stderr(note)
    cli.emit_table(prices, output_format, out)


def learn(shop: ShopArgument, sales: SalesArgument) -> None:
    """Update the policy with SALES. Repeated rows count once; corrected rows replace old ones."""
    with sepreplay.Shop.edit(shop) as loaded_shop:
        feedback = loaded_shop.learn(_read_shop_sales(sales, loaded_shop))
    cli.print_to_stderr(str(feedback))


def evaluate(
    shop: ShopArgument,
    change: Annotated[
        float, typer.Option(help="The change to every price, such as -3%.", **cli.FRACTION_OPTIONS)
    ],
    kernel_width: Annotated[
        float,
        typer.Option(
            help="The kernel's half-width, as a fraction of the usual price.",
            **cli.FRACTION_OPTIONS,
        ),
    ] = 0.02,
    output_format: cli.FormatOption = None,
) -> None:
    """Estimate the revenue and profit of a uniform price change from the shop's log."""
    estimates = sepreplay.Shop.load(shop).evaluate(change, kernel_width=kernel_width)
    cli.emit_table(estimates.reset_index(), output_format)


def _read_shop_sales(path: Path, shop: sepreplay.Shop) -> sepfit.SalesTable:
    """Read `path` with the recipe of `shop`, and print the notes."""
    with cli.show_progress("Reading the sales"):
        sales = sepfit.read_sales(path, recipe=shop.recipe)
    for note in sales.notes:
        cli.print_to_stderr(note.reason)
    return sales
