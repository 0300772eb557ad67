"""Decisions, and the tracking of those whose demand is pending."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError
from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.validation import check_array


@dataclass(frozen=True, eq=False)
class Decision:
    """The prices that a policy chose for a batch of rows.

    Attributes
    ----------
    id : int
        The sequence number of the decision within its policy, starting at 1.
    price : ndarray of shape (n_rows,)
        The price to post for each row.
    candidates : ndarray of shape (n_rows, n_candidates)
        The prices from which each row's price was drawn.
    probabilities : ndarray of shape (n_rows, n_candidates)
        The propensity of each candidate. Each row sums to 1.
    """

    id: int
    price: FloatArray
    candidates: FloatArray
    probabilities: FloatArray


class PriceRecord(NamedTuple):
    """The prices that `Guarded` posted, and the wrapped policy's prices and `records`."""

    posted_price: FloatArray
    drawn_price: FloatArray
    records: FloatArray


@dataclass(eq=False)
class PendingDecision:
    """A decision, a copy of its prices to detect modification, and the input of its update."""

    decision: Decision
    posted_price: FloatArray
    learning_input: Any
    # None until the decision is partially learned.
    pending_mask: BoolArray | None = None


@dataclass(eq=False)
class PendingDecisions:
    """The pending decisions by id. It ensures that each row is learned at most once."""

    decision_count: int = 0
    entries: dict[int, PendingDecision] = field(default_factory=dict)

    def add_decision(
        self,
        price: FloatArray,
        action_distribution: tuple[FloatArray, FloatArray],
        learning_input: Any,
    ) -> Decision:
        """Register and return a new decision, and store `learning_input` for its update."""
        self.decision_count += 1
        decision = Decision(self.decision_count, price, *action_distribution)
        self.entries[self.decision_count] = PendingDecision(decision, price.copy(), learning_input)
        return decision

    def record_demand(
        self, decision: Decision | int, demand: ArrayLike, rows: ArrayLike | None
    ) -> tuple[Any, IntArray | None, FloatArray] | None:
        """Mark `rows` as learned, and return the update for those that were pending.

        The result is the `learning_input`, the indices of those rows (None for all) and their
        demand. It is None if none of the rows was pending.
        """
        decision_id = decision.id if isinstance(decision, Decision) else decision
        if (
            not isinstance(decision, Decision | Integral)
            or not 1 <= decision_id <= self.decision_count
        ):
            raise InputError(f"Decision {decision_id!r} was not made by this policy.")
        if (entry := self.entries.get(decision_id)) is None:
            return None
        if (
            isinstance(decision, Decision)
            and decision.price.tobytes() != entry.posted_price.tobytes()
        ):
            raise InputError(
                f"Decision {decision_id} was not made by this policy, or its prices were changed. "
                "Only demand at the prices that the policy chose can be learned."
            )

        row_count = len(entry.decision.price)
        if rows is None and entry.pending_mask is None:
            observed_demand = check_array(np.atleast_1d(demand), (row_count,), "demand")
            return self.entries.pop(decision_id).learning_input, None, observed_demand
        row_indices = _resolve_row_indices(rows, row_count)
        observed_demand = check_array(np.atleast_1d(demand), row_indices.shape, "demand")
        if entry.pending_mask is None:
            entry.pending_mask = np.ones(row_count, bool)
        new_mask = entry.pending_mask[row_indices]
        entry.pending_mask[row_indices] = False
        if not entry.pending_mask.any():
            del self.entries[decision_id]
        return (
            (entry.learning_input, row_indices[new_mask], observed_demand[new_mask])
            if new_mask.any()
            else None
        )


def _resolve_row_indices(rows: ArrayLike | None, row_count: int) -> IntArray:
    try:
        row_indices = np.atleast_1d(np.arange(row_count)[slice(None) if rows is None else rows])  # type: ignore[index]
    except IndexError as error:
        raise InputError(
            f"rows must be a mask of length {row_count} or indices below {row_count}: {error}."
        ) from error
    if len(np.unique(row_indices)) < len(row_indices):
        raise InputError(f"rows must not contain duplicate indices, but selects {row_indices}.")
    return row_indices
