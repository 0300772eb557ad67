"""Construction of one period's pricing inputs from a shop's sales and plan."""

import numpy as np
import pandas as pd

from sepfit import SalesTable
from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.sales.planning.coming_periods import ComingPeriod
from sepreplay.live.catalog import ItemCatalog, PolicyInputs
from sepreplay.live.period_pricing import PricingInputs
from sepreplay.live.periods import format_period
from sepreplay.live.screening import (
    compute_recent_prices,
    format_rows,
    get_overridden_mask,
    get_unconfirmed_mask,
)


def build_pricing_inputs(
    sales: SalesTable,
    coming_period: ComingPeriod,
    catalog: ItemCatalog,
    last_prices: dict[str, float],
    max_step: float | None,
) -> tuple[PricingInputs, list[str]]:
    """Return the pricing inputs, and notes for the user.

    The previous price is the planned price, if any. Otherwise it is the last decided price, unless
    the item sold at another. Such a reported price is ignored if it is out of range and unconfirmed
    (`get_unconfirmed_mask`). `catalog` must contain all items of `coming_period`.
    """
    policy_inputs = catalog.build_policy_inputs(coming_period.X, sales)
    reports, times = catalog.tabulate_sales(sales), sales.X[sales.roles["time"]]
    last_reports = reports[(times == times.iloc[-1]).to_numpy()].reindex(policy_inputs.items)
    last_sale_price, last_units = last_reports.to_numpy(float).T
    decided_price = np.array([last_prices.get(item, np.nan) for item in policy_inputs.items])

    def get_out_of_range_mask(price: FloatArray, tolerance: float) -> BoolArray:
        ratio = price / policy_inputs.usual_price
        return np.asarray(np.abs(ratio.clip(*catalog.price_range) / ratio - 1) > tolerance)

    recent_price = compute_recent_prices(reports, policy_inputs.items)
    fallback_price = np.where(np.isnan(decided_price), policy_inputs.usual_price, decided_price)
    recent_price = np.where(np.isnan(recent_price), fallback_price, recent_price)
    has_decision = ~np.isnan(decided_price) & ~get_out_of_range_mask(decided_price, max_step or 0)

    def get_suspect_mask(price: FloatArray) -> BoolArray:
        is_unconfirmed = get_unconfirmed_mask(
            price, recent_price, np.where(has_decision, decided_price, np.nan)
        )
        return is_unconfirmed & get_out_of_range_mask(price, max_step or 0)

    # `regular_price` reverts temporary discounts, which the policy's own price cuts can resemble.
    regular_price = coming_period.usual_frame[sales.roles["price"]].to_numpy(float)
    is_overridden = np.isnan(decided_price) | get_overridden_mask(
        decided_price, last_sale_price, last_units
    )
    reported_price = np.where(
        has_decision & get_suspect_mask(last_sale_price), last_sale_price, regular_price
    )
    is_suspect = is_overridden & get_suspect_mask(reported_price) & ~coming_period.has_planned_price
    previous_price = np.where(is_overridden, regular_price, decided_price)
    previous_price = np.where(
        is_suspect, np.where(np.isnan(decided_price), recent_price, decided_price), previous_price
    )
    planned_price = coming_period.X[sales.roles["price"]].to_numpy(float)
    previous_price = np.where(
        coming_period.has_planned_price,
        planned_price,
        previous_price * (planned_price / regular_price),
    )

    # Hold these prices, since the bounds of the price range would take precedence over `max_step`.
    is_held = get_out_of_range_mask(previous_price, max_step or np.inf)
    notes = []
    if is_suspect.any():
        row_list = format_rows(
            policy_inputs.items, is_suspect, " at {:g} (used {:g})", reported_price, previous_price
        )
        notes.append(
            f"Ignored prices of {format_period(str(times.iloc[-1]))} that are far outside the "
            f"supported range: {row_list}. Correct the file, or confirm such a price in a plan."
        )
    if is_held.any():
        row_list = format_rows(policy_inputs.items, is_held, " at {:g}", previous_price)
        notes.append(
            f"Held prices that are over a step outside the supported range: {row_list}. If one is "
            "wrong, correct the file or give the price in a plan."
        )
    if (is_loss := coming_period.cost > previous_price).any():
        row_list = format_rows(
            policy_inputs.items, is_loss, " costs {:g} at {:g}", coming_period.cost, previous_price
        )
        notes.append(f"Costs above the previous price: {row_list}. Check them.")
    items = np.array(policy_inputs.items)
    cost = catalog.fill_relative_costs(coming_period.cost / policy_inputs.usual_price)
    inputs = PricingInputs(
        policy_inputs=PolicyInputs(
            items[~is_held].tolist(), *(column[~is_held] for column in policy_inputs[1:])
        ),
        previous_price=previous_price[~is_held],
        cost=cost[~is_held],
        out_of_range=dict(
            zip(items[is_held].tolist(), previous_price[is_held].tolist(), strict=True)
        ),
    )
    return inputs, notes


def describe_assortment_changes(
    sales: SalesTable,
    catalog: ItemCatalog,
    items: pd.Index[str],
    is_new: BoolArray,
    last_priced_items: list[str],
) -> list[str]:
    """Return notes that list the new `items`, and the recent items that are not in `items`."""
    notes = []
    if is_new.any():
        notes.append(f"Items that are new to the shop: {format_rows(items.tolist(), is_new)}.")
    times = sales.X[sales.roles["time"]]
    last_periods = times.drop_duplicates().iloc[-2:]
    last_sold_items = catalog.get_row_labels(sales.X[times.isin(last_periods)], sales)
    recent_items = pd.Index([*last_priced_items, *last_sold_items]).unique()
    if (is_missing := ~recent_items.isin(items)).any():
        notes.append(
            f"Not priced, for lack of a usable row in {format_period(str(times.iloc[-1]))}: "
            f"{format_rows(recent_items.tolist(), is_missing)}. Unless they are discontinued, "
            "check the end of the file."
        )
    return notes
