"""Options and model loading that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

import sepfit
from sepfit import cli

HorizonOption = Annotated[int | None, typer.Option(min=1, help="The number of rows to price.")]


def load_or_fit_model(
    model_path: Path | None, sales: sepfit.SalesTable, random_state: int, *, should_fit: bool = True
) -> sepfit.SeparableDemandRegressor:
    """Load `model_path` if given; otherwise create a model, fitted to `sales` if `should_fit`."""
    if model_path is not None:
        return sepfit.load(model_path)
    model = sepfit.SeparableDemandRegressor(**sales.roles, random_state=random_state)
    with cli.show_progress("Fitting"):
        return model.fit(sales.X, sales.y) if should_fit else model
