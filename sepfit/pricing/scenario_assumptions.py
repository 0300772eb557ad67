"""The assumptions and warnings of a scenario, as text."""

import numpy as np
import pandas as pd

from sepfit.core.errors import format_count
from sepfit.core.labels import factorize_labels, look_up_labels
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.explanations import describe_competitors, describe_substitution
from sepfit.pricing.planned_demand import PlannedDemand
from sepfit.sales.table import SalesTable

_SETTLED_REACTION = (
    "The figures are those after that reaction; --periods shows it period by period."
)
_GRADUAL_REACTION = "Each period includes the reaction so far, unless the plan sets that price."
_MAX_LISTED_LAUNCHES = 5  # Keeps the summary short; `Scenario.rows` has all of them.


def describe_changes(
    model: SeparableDemandRegressor, demand: PlannedDemand, has_reaction: bool
) -> list[str]:
    """Describe the plan's price changes, and the cross effects that apply to them."""
    promoted = demand.shelf.own_response.promoted[demand.is_changed & ~demand.rows.is_new_item]
    sentences = describe_substitution(model) if demand.is_changed.any() else []
    if len(promoted) or demand.shelf.competitors.planned_change.any():
        treatment = _SETTLED_REACTION if demand.is_settled else _GRADUAL_REACTION
        sentences += describe_competitors(model, treatment if has_reaction else None)
    if len(promoted):
        sentences.append(
            "Counting each item and period, the plan has "
            f"{format_count(promoted.sum(), 'promotion')} "
            f"and {format_count((~promoted).sum(), 'lasting change')} of a regular price."
        )
    if promoted.any() and model.dip_:
        sentences.append(
            f"A cut hands back {model.dip_:.0%} of its effect in the period after it ends. That "
            "counts only if that period is scored (--periods)."
        )
    return sentences


def describe_launches(
    model: SeparableDemandRegressor, sales: SalesTable, demand: PlannedDemand, rows: pd.DataFrame
) -> list[str]:
    """Describe each new product's launch price range, and its attributes that no item has had."""
    if not (demand.launch_prices and model.baseline_ and model.baseline_.launches):
        return []
    roles, X = model.schema_.roles, demand.rows.X
    keys = roles.product or roles.item
    attributes = [name for [name, *_] in model.baseline_.launches.keys if name not in roles.item]
    sentences = []
    for index in X[demand.rows.is_new_item].drop_duplicates(keys).index[:_MAX_LISTED_LAUNCHES]:
        launch, row = rows.loc[index], X.loc[[index]]
        sentence = (
            f'"{factorize_labels(row[keys])[1][0]}" is new, so its forecast comes from similar '
            f"items. Their launch price is {launch['launch_price']:,.2f} "
            f"[{launch['launch_price_lower']:,.2f}, {launch['launch_price_upper']:,.2f}]; the plan "
            f"has {launch[roles.price]:,.2f}."
        )
        for name in attributes:
            if look_up_labels(row[[name]], factorize_labels(sales.X[[name]])[1])[0] < 0:
                sentence += f' No item has had "{factorize_labels(row[[name]])[1][0]}" in "{name}".'
        sentences.append(sentence)
    return sentences


def list_warnings(sales: SalesTable, demand: PlannedDemand, rows: pd.DataFrame) -> list[str]:
    """Return warnings on the horizon, on prices that lack support, and on missing figures."""
    time, is_supported = sales.roles["time"], demand.is_supported
    period_count = 1 if time is None else sales.X[time].nunique()
    unreliable_count = (
        demand.is_changed & is_supported & ~(rows["supported"] & rows["identified"])
    ).sum()
    missing_profit_count = np.isnan(rows.get("expected_profit", np.zeros(1))).sum()
    warnings = [
        (
            demand.rows.periods_ahead.max() > period_count,
            "The forecast reaches further ahead than the sales reach back "
            f"({format_count(period_count, 'period')}), so its trend is unreliable.",
        ),
        (
            unreliable_count,
            f"For {format_count(unreliable_count, 'changed price')}, the item was never sold at "
            "that price, or the data does not identify its effect.",
        ),
        (
            missing_profit_count,
            "Profit is not totalled, as there is no cost for "
            f"{format_count(missing_profit_count, 'row')}. Give it in the plan, or pass --margin.",
        ),
        (
            not demand.is_price_only,
            "The plan changes more than prices, so the changes have no interval.",
        ),
        (
            not is_supported.all(),
            f"In {format_count((~is_supported).sum(), 'row')}, a planned price is outside the "
            "supported range. The rows and the table of totals extrapolate to it, so do not rely "
            "on them.",
        ),
    ]
    return [text for condition, text in warnings if condition]
