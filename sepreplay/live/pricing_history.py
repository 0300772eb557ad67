"""A shop's pricings by period: which period may be priced, and which pricing a sale belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sepfit import InputError, SalesTable
from sepreplay.live.catalog import ItemCatalog
from sepreplay.live.feedback import PricingUpdate, update_pricing
from sepreplay.live.period_pricing import PeriodPricing
from sepreplay.live.periods import PeriodComparer, format_period


@dataclass(eq=False)
class PricingHistory:
    """The pricings that can still change, and the last price of each item.

    Attributes
    ----------
    last_sales_period : str or None
        The latest period with known sales. It is None in a migrated shop that has learned nothing.
    pricings : dict of str to PeriodPricing
        The pricings by period, in the order of their decisions.
    last_prices : dict of str to float
        The last decided price of each item.
    """

    last_sales_period: str | None
    pricings: dict[str, PeriodPricing] = field(default_factory=dict)
    last_prices: dict[str, float] = field(default_factory=dict)

    def find_replaced_pricings(
        self, sales: SalesTable, period: str, *, withdraw: bool
    ) -> dict[str, PeriodPricing]:
        """Return the pricings of `period` and later periods, which a new decision would replace.

        Raise `InputError` if the sales of `period` or a later period are known, or if a later
        period is priced and `withdraw` is false.
        """
        comparer = PeriodComparer.from_sales(sales)
        sales_end = format_period(str(sales.X[sales.roles["time"]].iloc[-1]))
        if (latest := self.last_sales_period) is not None and not comparer.is_before(
            latest, period
        ):
            raise InputError(
                f"These sales end in {sales_end}, but the shop has seen sales of "
                f"{format_period(latest)}. Give the latest sales."
            )
        later_periods = [key for key in self.pricings if comparer.is_before(period, key)]
        if later_periods and not withdraw:
            raise InputError(
                f"These sales end in {sales_end}, but {format_period(later_periods[-1])} has been "
                "priced. Give the latest sales, or discard those prices with --withdraw."
            )
        return {
            key: pricing
            for key, pricing in self.pricings.items()
            if not comparer.is_before(key, period)
        }

    def get_items_before(self, replaced: Mapping[str, PeriodPricing]) -> list[str]:
        """Return the items of the last pricing that is not in `replaced`."""
        remaining = [pricing for period, pricing in self.pricings.items() if period not in replaced]
        return [*remaining[-1].items, *remaining[-1].out_of_range] if remaining else []

    def add_pricing(
        self, period: str, pricing: PeriodPricing, replaced: Mapping[str, PeriodPricing]
    ) -> None:
        """Store `pricing` in place of those in `replaced`, and update `last_prices`."""
        self.pricings = {
            key: value for key, value in self.pricings.items() if key not in replaced
        } | {period: pricing}
        self.last_prices = (
            pricing.earlier_prices
            | pricing.out_of_range
            | dict(zip(pricing.items, pricing.price.tolist(), strict=True))
        )

    def drop_closed_pricings(self, revisable_ids: set[int]) -> None:
        """Drop the pricings that have no pending rows and are not in `revisable_ids`."""
        self.pricings = {
            period: pricing
            for period, pricing in self.pricings.items()
            if pricing.decision_id in revisable_ids or pricing.pending_mask.any()
        }

    def record_sales(
        self, sales: SalesTable, catalog: ItemCatalog, revisable_rows: Mapping[int, list[int]]
    ) -> list[PricingUpdate]:
        """Write `sales` into the pricings, and return an update for each reported pricing.

        `revisable_rows` maps a decision id to the row indices that may be restated.
        """
        reports = catalog.tabulate_sales(sales)
        period_codes, periods = sales.X[sales.roles["time"]].factorize()
        code_by_period = self._mark_reported(periods, PeriodComparer.from_sales(sales))
        # If rows are aggregated to periods (receipts, for example), the first may be incomplete.
        is_start_uncertain = sales.recipe["layout"]["period"] is not None and len(periods) > 1

        updates, pricings = [], list(self.pricings.values())
        for index, (period, pricing) in enumerate(self.pricings.items()):
            if not pricing.is_reported:
                continue
            code = code_by_period.get(period, -1)
            price, units = (
                reports[period_codes == code].reindex(pricing.items).to_numpy(float, copy=True).T
            )
            is_revisable = np.isin(
                np.arange(len(units)), revisable_rows.get(pricing.decision_id, [])
            )
            if catalog.omits_zeros:
                if period != self.last_sales_period:
                    units[np.isnan(units)] = 0
                is_revisable &= units != 0  # A zero may be imputed for a missing row.
            notes = []
            is_lower = is_revisable & (units < pricing.reported_units)
            if is_start_uncertain and code == 0 and is_lower.any():
                is_revisable &= ~is_lower
                notes.append(
                    f"Kept the higher earlier units of {format_period(period)}, since this file "
                    "may start within it. To replace them, give a file that starts earlier."
                )
            update = update_pricing(pricing, period, price, units, is_revisable, pricings[:index])
            updates.append(update._replace(notes=notes + update.notes))

        if any(update.restated_mask.any() for update in updates):
            for pricing in pricings:
                pricing.is_stale = not pricing.is_reported
        return updates

    def _mark_reported(self, periods: pd.Index, comparer: PeriodComparer) -> dict[str, int]:
        """Mark the pricings of `periods` as reported, and return their indices in `periods`."""
        index_by_period = {str(period): k for k, period in enumerate(periods)}
        matched_indices = {}
        for period, pricing in self.pricings.items():
            if (match := comparer.find_period(period, index_by_period)) is not None:
                matched_indices[period] = index_by_period[match]
                pricing.is_reported, pricing.earlier_prices = True, {}
                if (latest := self.last_sales_period) is None or comparer.is_before(latest, period):
                    self.last_sales_period = period
        return matched_indices
