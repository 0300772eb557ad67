"""Conversion of reported sales to the demand that a shop's policy learns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepreplay.live.period_pricing import PeriodPricing
from sepreplay.live.periods import format_period
from sepreplay.live.screening import (
    RECENT_PERIOD_COUNT,
    compute_max_units,
    format_rows,
    get_overridden_mask,
    is_partial_period,
)


class _RowCounts(NamedTuple):
    learned: int
    at_another_price: int
    waiting: int


class Feedback(_RowCounts):
    """The outcome of `Shop.learn`.

    It is a tuple of `(learned, at_another_price, waiting)`.

    Attributes
    ----------
    learned : int
        The number of pending rows that were learned.
    at_another_price : int
        The number of pending rows that were excluded, because they sold at a price other than the
        decided one.
    waiting : int
        The number of rows that are still pending.
    restated : int
        The number of rows whose earlier report was replaced.
    notes : sequence of str
        Messages for the user, which name the excluded rows, clipped rows and partial periods.
    """

    restated: int = 0
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        sentences = [*self.notes, f"Learned from {self.learned:,} rows."]
        if self.at_another_price:
            sentences.append(
                f"Set aside {self.at_another_price:,} that sold at another price than was set."
            )
        if self.restated:
            sentences.append(f"Replaced {self.restated:,} that were restated.")
        return " ".join([*sentences, f"{self.waiting:,} still await their sales."])


class PricingUpdate(NamedTuple):
    """The rows of `pricing` that one report completed or restated, and notes for the user."""

    pricing: PeriodPricing
    arrived_mask: BoolArray
    restated_mask: BoolArray
    notes: list[str]


def update_pricing(
    pricing: PeriodPricing,
    period: str,
    price: FloatArray,
    units: FloatArray,
    revisable_mask: BoolArray,
    earlier_pricings: Sequence[PeriodPricing],
) -> PricingUpdate:
    """Write `units` and the resulting demand into the pending and restated rows of `pricing`.

    `price` and `units` are NaN in unreported rows. Only rows in `revisable_mask` can be restated.
    """
    is_reported, is_overridden = ~np.isnan(units), get_overridden_mask(pricing.price, price, units)
    has_changed = (units != pricing.reported_units) | (
        is_overridden != np.isnan(pricing.log.demand)
    )
    arrived_mask = is_reported & pricing.pending_mask
    restated_mask = is_reported & revisable_mask & has_changed
    if not (updated_mask := arrived_mask | restated_mask).any():
        return PricingUpdate(pricing, arrived_mask, restated_mask, [])

    recent_units = _compute_recent_units(pricing, earlier_pricings)
    max_units = compute_max_units(pricing.usual_units, recent_units)
    demand = np.where(is_overridden, np.nan, np.minimum(units, max_units) / pricing.usual_units)
    pricing.log.demand[updated_mask] = demand[updated_mask]
    pricing.reported_units[updated_mask] = units[updated_mask]
    pricing.pending_mask &= ~arrived_mask

    notes, period_label = [], format_period(period)
    if (excluded_mask := updated_mask & is_overridden).any():
        row_list = format_rows(
            pricing.items, excluded_mask, " at {:g} (set to {:g})", price, pricing.price
        )
        notes.append(f"Sold at another price in {period_label}: {row_list}.")
    if (clipped_mask := updated_mask & ~is_overridden & (units > max_units)).any():
        row_list = format_rows(
            pricing.items, clipped_mask, " sold {:,g} (counted {:,.0f})", units, max_units
        )
        notes.append(
            f"Bounded outliers in {period_label}: {row_list}. If they are wrong, learn a corrected "
            "file."
        )
    has_units = ~np.isnan(pricing.reported_units)
    if is_partial_period(pricing.reported_units[has_units], recent_units[has_units]):
        units_ratio = pricing.reported_units[has_units].sum() / recent_units[has_units].sum()
        notes.append(
            f"The units of {period_label} are {units_ratio:.0%} of the recent level. If the period "
            "is partial, learn the complete file."
        )
    return PricingUpdate(pricing, arrived_mask, restated_mask, notes)


def summarize_updates(
    updates: Sequence[PricingUpdate], pricings: Mapping[str, PeriodPricing]
) -> Feedback:
    """Return the row counts and notes of `updates`. Pending rows are counted in all `pricings`."""
    arrived_demand = [update.pricing.log.demand[update.arrived_mask] for update in updates]
    learned_count = sum(int(np.isfinite(demand).sum()) for demand in arrived_demand)
    feedback = Feedback(
        learned=learned_count,
        at_another_price=sum(map(len, arrived_demand)) - learned_count,
        waiting=sum(int(pricing.pending_mask.sum()) for pricing in pricings.values()),
    )
    feedback.restated = sum(int(update.restated_mask.sum()) for update in updates)
    notes = [note for update in updates for note in update.notes]
    unreported_periods = [period for period, pricing in pricings.items() if not pricing.is_reported]
    if unreported_periods and not any(map(len, arrived_demand)) and not feedback.restated:
        notes.append(f"These sales have no rows for {format_period(unreported_periods[0])}.")
    feedback.notes = notes
    return feedback


def _compute_recent_units(
    pricing: PeriodPricing, earlier_pricings: Sequence[PeriodPricing]
) -> FloatArray:
    """Return the lower median of each item's usual units and its latest reported units."""
    reports = [
        pd.Series(earlier.reported_units, earlier.items).reindex(pricing.items).to_numpy()
        for earlier in earlier_pricings[1 - RECENT_PERIOD_COUNT :]
    ]
    return np.nanquantile([pricing.usual_units, *reports], 0.5, axis=0, method="lower")
