"""The prices decided for one period, their inputs, and the sales reported for them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepreplay.live.catalog import PolicyInputs
from sepreplay.live.log import DecisionLog
from sepreplay.policies.decisions import Decision
from sepreplay.policies.terms import Terms


class PricingInputs(NamedTuple):
    """All inputs to a period's prices, apart from the state of the policy.

    Attributes
    ----------
    policy_inputs : PolicyInputs
        The items that the policy prices, with their contexts and baselines.
    previous_price : ndarray of shape (items,)
        The price, in money, from which the step is measured.
    cost : ndarray of shape (items,)
        The unit cost divided by the usual price.
    out_of_range : dict of str to float
        The held prices of the other items, which are more than a step outside the supported range.
    """

    policy_inputs: PolicyInputs
    previous_price: FloatArray
    cost: FloatArray
    out_of_range: dict[str, float]

    def build_terms(self, period: str) -> Terms:
        """Return the `Terms` for `period`, with prices relative to the usual price."""
        return Terms(
            item=self.policy_inputs.items,
            period=period,
            cost=self.cost,
            reference_price=1,
            volume=self.policy_inputs.usual_units,
            previous_price=self.previous_price / self.policy_inputs.usual_price,
            price_unit=self.policy_inputs.usual_price,
        )


@dataclass(eq=False)
class PeriodPricing:
    """The prices decided for one period, and the state of their feedback.

    Attributes
    ----------
    decision_id : int
        The id of the policy's decision.
    items : list of str
        The items of the decision.
    previous_price, price : ndarray of shape (items,)
        The price from which the step was measured, and the decided price, in money.
    usual_units : ndarray of shape (items,)
        The divisor that converts units to the policy's demand.
    log : DecisionLog
        The decision in the policy's units. Its demand is NaN in rows that are not learned.
    out_of_range : dict of str to float
        As in `PricingInputs`. These items are not part of the decision.
    pending_mask : ndarray of shape (items,)
        True for the rows whose sales have not been reported.
    reported_units : ndarray of shape (items,)
        The reported units, or NaN in pending rows.
    earlier_prices : dict of str to float
        The shop's last prices before this pricing, which a withdrawal restores.
    new_items : list of str
        The items that this pricing added to the catalog, which a withdrawal removes.
    is_reported : bool
        Whether `Shop.learn` has received any sales of the period.
    is_stale : bool
        Whether sales were restated after these prices were decided.
    """

    decision_id: int
    items: list[str]
    previous_price: FloatArray
    price: FloatArray
    usual_units: FloatArray
    log: DecisionLog
    out_of_range: dict[str, float]
    pending_mask: BoolArray
    reported_units: FloatArray
    earlier_prices: dict[str, float]
    new_items: list[str]
    is_reported: bool = False
    is_stale: bool = False

    @classmethod
    def from_decision(
        cls,
        decision: Decision,
        inputs: PricingInputs,
        earlier_prices: dict[str, float],
        new_items: list[str],
    ) -> Self:
        """Return the pricing for a new `decision`, with all rows pending."""
        policy_inputs, row_count = inputs.policy_inputs, len(inputs.cost)
        log = DecisionLog.of(
            [decision],
            [np.zeros(row_count)],
            contexts=policy_inputs.contexts,
            cost=inputs.cost,
            money=policy_inputs.usual_price * policy_inputs.usual_units,
        )
        log.demand[:] = np.nan
        return cls(
            decision_id=decision.id,
            items=policy_inputs.items,
            previous_price=inputs.previous_price,
            price=(decision.price * policy_inputs.usual_price).round(9),
            usual_units=policy_inputs.usual_units,
            log=log,
            out_of_range=inputs.out_of_range,
            pending_mask=np.ones(row_count, bool),
            reported_units=np.full(row_count, np.nan),
            earlier_prices=earlier_prices,
            new_items=new_items,
        )

    def get_prices(self) -> pd.DataFrame:
        """Return the columns `previous_price`, `price` and `held`, indexed by item."""
        decided_columns = {
            "previous_price": self.previous_price,
            "price": self.price,
            "held": np.ptp(self.log.candidates, axis=1) == 0,
        }
        held_price = pd.Series(self.out_of_range, dtype=float)
        held_columns = {"previous_price": held_price, "price": held_price, "held": True}
        return pd.concat([pd.DataFrame(decided_columns, self.items), pd.DataFrame(held_columns)])

    def matches_inputs(self, inputs: PricingInputs) -> bool:
        """Return whether each item of `inputs` was priced here from the same values and sales."""
        if self.is_stale:
            return False
        indices = pd.Index(self.items, dtype=str).get_indexer(pd.Index(inputs.policy_inputs.items))
        if (indices < 0).any() or not inputs.out_of_range.items() <= self.out_of_range.items():
            return False
        stored_values = np.column_stack([self.previous_price, self.log.cost, self.log.contexts])
        new_values = np.column_stack(
            [inputs.previous_price, inputs.cost, inputs.policy_inputs.contexts]
        )
        return bool(np.allclose(stored_values[indices], new_values, rtol=1e-9, atol=1e-12))
