"""Classification of a plan's amounts as absolute values or relative changes, and validation."""

import pandas as pd

from sepfit.core.errors import InputError
from sepfit.sales.io.cells import DistinctValues
from sepfit.sales.recipe import Recipe

# A column that stays below this may hold rates, such as 0.35 or 1.05, which are written with "%".
_MAX_RATE = 2


def get_money_columns(recipe: Recipe) -> list[str]:
    """Return the names of the price, regular price, cost and other-price columns that exist."""
    columns = recipe.columns
    names = [
        columns.price,
        columns.regular_price,
        columns.cost,
        *recipe.features.context_price_columns,
    ]
    return [name for name in names if name is not None]


def find_relative_changes(
    cells: pd.DataFrame, plan: pd.DataFrame, history: pd.DataFrame, recipe: Recipe
) -> pd.DataFrame:
    """Return a mask of the relative changes in each numeric column, and validate the amounts.

    `cells` is the plan's text, and `plan` its parsed values, in which "-10%" is -0.1. A signed
    percentage is a relative change, unless `history` shows a column of rates with negative values.
    """
    money_columns, masks = get_money_columns(recipe), {}
    for name in cells.columns:
        is_money = name in money_columns
        if not is_money and recipe.features.context.get(name) not in ("number", "flag"):
            continue
        column = DistinctValues.from_column(cells[name])
        text = column.expand_to_rows(column.text)
        is_relative, is_signed = text.str.contains("%"), text.str.match("[-+\u2212(]")
        if not is_money and history[name].abs().max() < _MAX_RATE:
            is_relative &= is_signed & (history[name].min() >= 0)
        _reject_cells(text[is_relative & ~is_signed], "needs a sign to be a change, as in +10%")
        if is_money:
            is_own_price = name in (recipe.columns.price, recipe.columns.regular_price)
            is_too_low = plan[name] <= 0 if is_own_price else plan[name] < 0
            _reject_cells(
                text[is_too_low & ~is_relative],
                f"is {'not above zero' if is_own_price else 'negative'}. "
                'Give an amount, or a change as text, such as "-10%"',
            )
        elif recipe.features.context[name] == "flag":
            _reject_cells(text[is_relative], "cannot change a flag. Give 1 or 0")
        _reject_cells(
            text[is_relative & (plan[name] <= -1)],
            "is a cut of 100% or more. Give a change above -100%",
        )
        masks[name] = is_relative
    return pd.DataFrame(masks, plan.index, dtype=bool)


def _reject_cells(invalid_cells: pd.Series, reason: str) -> None:
    """Raise `InputError` for the first of `invalid_cells`, if there is one."""
    if len(invalid_cells):
        raise InputError(
            f'"{invalid_cells.iloc[0]}" for "{invalid_cells.name}" in row '
            f"{invalid_cells.index[0]} of the plan {reason}."
        )
