"""Live pricing of a shop's items, period by period, from its sales files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sepfit import InputError, SalesTable, SeparableDemandRegressor
from sepfit.core import files
from sepreplay import storage
from sepreplay.adapters.warm_start import warm_start
from sepreplay.live.catalog import ItemCatalog
from sepreplay.live.evaluation import evaluate_rule
from sepreplay.live.feedback import Feedback, summarize_updates
from sepreplay.live.file_schema import ShopSchema
from sepreplay.live.inputs import build_pricing_inputs, describe_assortment_changes
from sepreplay.live.journal import Journal, LearningStep
from sepreplay.live.log import DecisionLog
from sepreplay.live.period_pricing import PeriodPricing
from sepreplay.live.periods import format_period
from sepreplay.live.pricing_history import PricingHistory
from sepreplay.live.screening import format_rows
from sepreplay.policies.adaptive.policy import MAX_HISTORY_ROW_COUNT
from sepreplay.policies.guarded import Guarded
from sepreplay.policies.registry import make_policy
from sepreplay.policies.terms import Terms

# The context columns of every policy but `adaptive`. Bins multiply with each further column.
_BINNED_FEATURE_COUNT = 3


@dataclass(eq=False)
class Shop:
    """A pricing policy with its guard rails, item catalog and pricing history.

    Create one with `Shop.start` or `Shop.load`. `decide` and `learn` modify it in place, so call
    `save` after each, or use `Shop.edit`.

    Attributes
    ----------
    recipe : dict
        The recipe for reading the shop's sales files: `read_sales(path, recipe=shop.recipe)`.
    """

    recipe: dict[str, Any]
    _journal: Journal
    _catalog: ItemCatalog
    _history: PricingHistory
    _checkpoint_log: DecisionLog | None = None

    @classmethod
    def start(
        cls,
        model: SeparableDemandRegressor,
        sales: SalesTable,
        *,
        policy: str = "adaptive",
        margin: float | None = None,
        revenue: bool = False,
        warm: bool = True,
        max_step: float | None = 0.1,
        endings: Sequence[float] = (),
        step: float | None = 0.01,
        horizon: int | None = None,
        random_state: int | None = 0,
    ) -> Self:
        """Create a shop from past sales and a model fitted to them.

        Parameters
        ----------
        model : SeparableDemandRegressor
            The fitted model. The price range that its data supports bounds the policy's prices.
        sales : SalesTable
            The sales so far, with a time column.
        policy : str, default "adaptive"
            One of `POLICY_NAMES`.
        margin : float, optional
            The margin at the usual price, as a fraction, from which missing costs are filled.
        revenue : bool, default False
            Whether to maximize revenue instead of profit.
        warm : bool, default True
            Whether `adaptive` is warm-started from `model`. Other policies ignore it.
        max_step : float or None, default 0.1
            The maximum relative price change in one period, as in `Guarded`.
        endings : sequence of float, default ()
            The allowed price endings, such as 0.99, as in `Guarded`.
        step : float or None, default 0.01
            Without `endings`, prices are multiples of this amount, as in `Guarded`.
        horizon : int, optional
            The number of rows to price, for a policy that requires it. By default, `len(sales)`.
        random_state : int or None, default 0
            The seed of the policy, the guard rails and the warm start.

        Returns
        -------
        Shop
            A shop that is ready to price the period after the last one in `sales`.

        Raises
        ------
        InputError
            If `sales` has no time column; if it has no costs and neither `margin` nor `revenue` is
            given; or if `policy` is unknown or another option is invalid.
        """
        if sales.roles["time"] is None:
            raise InputError(
                "sales has no time column, which live pricing requires. Name a column of dates or "
                "periods with time (--time)."
            )
        response, options = model.price_response(sales.X, promoted=False), {}
        catalog = ItemCatalog.from_sales(
            sales,
            response,
            margin=margin,
            maximizes_revenue=revenue,
            max_feature_count=None if policy == "adaptive" else _BINNED_FEATURE_COUNT,
        )
        if warm and policy == "adaptive":
            inputs = catalog.build_policy_inputs(sales.X, sales)
            terms = Terms(item=inputs.items, reference_price=inputs.usual_price)
            options["warm_start"] = warm_start(
                response,
                inputs.contexts,
                terms,
                volume=inputs.usual_units,
                random_state=random_state,
            )
        inner_policy = make_policy(
            policy,
            price_range=catalog.price_range,
            n_features=len(catalog.context_map.names),
            horizon=horizon or len(sales),
            random_state=random_state,
            **options,
        )
        guarded_policy = Guarded(
            inner_policy, max_step=max_step, endings=endings, step=step, random_state=random_state
        )
        history = PricingHistory(last_sales_period=str(sales.X[sales.roles["time"]].iloc[-1]))
        return cls(sales.recipe, Journal.from_policy(guarded_policy), catalog, history)

    @classmethod
    def load(cls, path: files.FilePath) -> Self:
        """Read a shop from a file, without locking it.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or `sepreplay start`.

        Returns
        -------
        Shop
            The shop in the state in which it was saved.

        Raises
        ------
        FileNotFoundError
            If `path` does not exist.
        InputError
            If the file is not a shop file, is damaged, or has a newer format.
        """
        return cls(**storage.read_file(path, "shop", ShopSchema))

    def save(self, path: files.FilePath) -> None:
        """Write the shop to a file atomically, without locking it.

        Parameters
        ----------
        path : str or path-like
            The file to create or replace.
        """
        storage.write_file(path, "shop", vars(self), ShopSchema)

    @classmethod
    @contextmanager
    def edit(cls, path: files.FilePath) -> Iterator[Self]:
        """Lock and load a shop file, and save it if the `with` block raises no exception.

        Concurrent calls for the same `path` block until the lock is released.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or `sepreplay start`.

        Yields
        ------
        Shop
            The loaded shop.

        Raises
        ------
        FileNotFoundError
            If `path` does not exist.
        InputError
            If the file is not a shop file, is damaged, or has a newer format.
        """
        with files.lock_file(path):
            yield (shop := cls.load(path))
            shop.save(path)

    @property
    def policy(self) -> Guarded:
        """The guarded policy, whose prices and demand are relative to each item's usual ones."""
        return self._journal.policy

    @property
    def log(self) -> DecisionLog | None:
        """The latest 200,000 learned rows in the policy's units, or None if there are none."""
        return self._extend_checkpoint_log(self._journal.learning_steps)

    def decide(
        self, sales: SalesTable, *, plan: Any = None, withdraw: bool = False
    ) -> pd.DataFrame:
        """Price each active item for the period after the last one in `sales`.

        The call is idempotent: the same inputs give the same prices. If a cost, `plan` or the sales
        have changed, the period is repriced as if the earlier call had not been made.

        Parameters
        ----------
        sales : SalesTable
            The sales so far. Include a long history, since the contexts are computed from it.
        plan : str, path-like or DataFrame, optional
            Costs, context or prices for the period, as in `SalesTable.next_period`. A planned price
            is the one from which `max_step` is measured.
        withdraw : bool, default False
            Whether to first discard the prices already decided for this period or a later one.

        Returns
        -------
        DataFrame
            The time and item columns, `previous_price`, the price column and `held`. `held` marks
            the items for which the guard rails allow only one price, or whose price is more than a
            step outside the supported range. `attrs["notes"]` lists messages for the user.

        Raises
        ------
        InputError
            If `sales` ends before the latest sales that the shop has recorded, `plan` is invalid,
            or required costs are missing. Unless `withdraw` is set, also if a later period has been
            priced, or if repricing would drop an item.
        """
        coming_period = sales.coming_period(plan)
        period = str(coming_period.X[sales.roles["time"]].iloc[0])
        replaced = self._history.find_replaced_pricings(sales, period, withdraw=withdraw)

        # Build the inputs from the state that preceded the replaced pricings.
        replaced_pricings = list(replaced.values())
        last_prices = (
            replaced_pricings[0].earlier_prices if replaced_pricings else self._history.last_prices
        )
        previous_catalog = self._catalog.remove_items(
            {item for pricing in replaced_pricings for item in pricing.new_items}
        )
        catalog = previous_catalog.add_items(coming_period.X, sales)
        inputs, notes = build_pricing_inputs(
            sales, coming_period, catalog, last_prices, self.policy.max_step
        )
        items = catalog.get_row_labels(coming_period.X, sales)
        is_new = ~items.isin(previous_catalog.baselines)
        notes += describe_assortment_changes(
            sales, catalog, items, is_new, self._history.get_items_before(replaced)
        )

        old_pricing = replaced_pricings[0] if replaced_pricings and not withdraw else None
        if old_pricing is not None and old_pricing.matches_inputs(inputs):
            pricing = old_pricing
        else:
            if old_pricing is not None:
                _check_no_items_dropped(old_pricing, items, period)
            if replaced_pricings:
                self._journal.withdraw_decisions(replaced_pricings[0].decision_id)
            decision = self._journal.decide_prices(
                inputs.policy_inputs.contexts, inputs.build_terms(period)
            )
            pricing = PeriodPricing.from_decision(
                decision, inputs, last_prices, items[is_new].tolist()
            )
            self._history.add_pricing(period, pricing, replaced)
            self._catalog = catalog
            self._advance_checkpoint()
            if old_pricing is not None:
                notes.append(_describe_repricing(old_pricing, pricing, period))
            elif replaced:
                notes.append(f"Discarded the prices of {', '.join(map(format_period, replaced))}.")

        prices = pricing.get_prices().loc[items].rename(columns={"price": sales.roles["price"]})
        result = pd.concat([coming_period.keys, prices.set_axis(coming_period.keys.index)], axis=1)
        result.attrs["notes"] = notes
        return result

    def learn(self, sales: SalesTable) -> Feedback:
        """Learn from the rows of `sales` that are pending, and apply restatements of recent rows.

        A repeated row counts once. A row that sold at a price other than the decided one is not
        learned, and outlying units are clipped. If the shop's files omit rows with zero units, a
        missing row counts as zero once a later period is reported.

        Parameters
        ----------
        sales : SalesTable
            The whole sales history or any part of it, read with `recipe`.

        Returns
        -------
        Feedback
            The numbers of learned, excluded, restated and pending rows, and messages for the user.
        """
        revisable_rows = self._journal.get_revisable_rows()
        updates = self._history.record_sales(sales, self._catalog, revisable_rows)
        restated_demand, steps = {}, []
        for pricing, arrived_mask, restated_mask, _ in updates:
            if restated_mask.any():
                restated_demand[pricing.decision_id] = pricing.log.demand
            if len(rows := np.flatnonzero(arrived_mask)):
                demand, is_complete = pricing.log.demand[rows], not pricing.pending_mask.any()
                steps.append(LearningStep(pricing.decision_id, rows, demand, is_complete))
        if restated_demand:
            self._journal.restate_demand(restated_demand)
        if steps:
            self._journal.learn_demand(steps)
        return summarize_updates(updates, self._history.pricings)

    def evaluate(self, change: float, *, kernel_width: float = 0.02) -> pd.DataFrame:
        """Estimate the revenue and profit of a uniform price change from the shop's log.

        The evaluated rule posts each row's most probable candidate price times `1 + change`.

        Parameters
        ----------
        change : float
            The relative price change, such as 0.03 for 3% higher prices.
        kernel_width : float, default 0.02
            The kernel half-width of `evaluate_rule`, as a fraction of the usual price.

        Returns
        -------
        DataFrame
            The estimates and their 95% intervals, as in `evaluate_rule`.

        Raises
        ------
        InputError
            If nothing has been learned, `kernel_width` is not positive, or the log does not cover
            the changed prices.
        """
        if (log := self.log) is None:
            raise InputError(
                "The shop has no log to evaluate, because no sales have been learned. Call `learn` "
                "(`sepreplay learn`) with the sales of a priced period first."
            )
        modal_price = log.candidates[range(len(log)), log.probabilities.argmax(axis=1)]
        return evaluate_rule(log, modal_price * (1 + change), kernel_width=kernel_width)

    def _advance_checkpoint(self) -> None:
        if expired_steps := self._journal.advance_checkpoint():
            self._checkpoint_log = self._extend_checkpoint_log(expired_steps)
        self._history.drop_closed_pricings(self._journal.decision_ids)

    def _extend_checkpoint_log(self, steps: list[LearningStep]) -> DecisionLog | None:
        """Return the checkpoint log followed by the rows learned in `steps`, up to the limit."""
        log_by_id = {
            pricing.decision_id: pricing.log for pricing in self._history.pricings.values()
        }
        logs = [
            log_by_id[step.decision_id][step.row_indices[~np.isnan(step.demand)]] for step in steps
        ]
        logs = [log for log in [self._checkpoint_log, *logs] if log]
        return DecisionLog.concatenate_logs(logs)[-MAX_HISTORY_ROW_COUNT:] if logs else None


def _check_no_items_dropped(pricing: PeriodPricing, items: pd.Index[str], period: str) -> None:
    priced_items = pricing.get_prices().index
    if (is_missing := ~priced_items.isin(items)).any():
        raise InputError(
            f"{format_period(period)} has been priced from other inputs, which included "
            f"{format_rows(priced_items.tolist(), is_missing)}. Give the sales of all items, or "
            "discard those prices with --withdraw."
        )


def _describe_repricing(old_pricing: PeriodPricing, new_pricing: PeriodPricing, period: str) -> str:
    prices = new_pricing.get_prices()["price"]
    changed_count = int((prices != old_pricing.get_prices()["price"].reindex(prices.index)).sum())
    return (
        f"Priced {format_period(period)} again, since its inputs changed: {changed_count:,} of "
        f"{len(prices):,} prices differ from the earlier ones, which no longer apply."
    )
