"""A policy checkpoint and a journal of later steps, which is replayed to restate sales."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepreplay.policies.base import KernelPolicy
from sepreplay.policies.decisions import Decision, PriceRecord
from sepreplay.policies.guarded import Guarded
from sepreplay.policies.terms import Terms

# The restatement window: half a year of weeks, or about a month of days. A longer one is slower,
# since replaying the journal refits the policy once per period.
MAX_JOURNAL_PERIODS = 26


@dataclass(frozen=True, eq=False)
class PricingStep:
    """A call of `decide`, with the prices that it produced."""

    decision_id: int
    contexts: FloatArray
    terms: Terms
    record: PriceRecord

    def apply_to(self, policy: Guarded) -> None:
        """Repeat the decision and restore the recorded prices, at which the sales occurred."""
        policy.override_prices(policy.decide(self.contexts, self.terms).id, self.record)


@dataclass(frozen=True, eq=False)
class LearningStep:
    """A call of `learn` for some rows of a decision. Rows whose `demand` is NaN are skipped."""

    decision_id: int
    row_indices: IntArray
    demand: FloatArray
    closes_decision: bool

    def apply_to(self, policy: Guarded) -> None:
        if (has_demand := ~np.isnan(self.demand)).any():
            policy.learn(
                self.decision_id, self.demand[has_demand], rows=self.row_indices[has_demand]
            )
        if self.closes_decision:
            policy.abandon(self.decision_id)


@dataclass(frozen=True)
class RefitStep:
    """A call of `refit` on the inner policy."""

    def apply_to(self, policy: Guarded) -> None:
        cast(KernelPolicy, policy.policy).refit()


@dataclass(eq=False)
class Journal:
    """A policy and the steps since its checkpoint.

    Invariant: after each method, `policy` equals `checkpoint` with `steps` applied in order.
    """

    policy: Guarded
    checkpoint: Guarded
    steps: list[PricingStep | LearningStep | RefitStep] = field(default_factory=list)

    @classmethod
    def from_policy(cls, policy: Guarded) -> Self:
        return cls(policy, deepcopy(policy))

    @property
    def learning_steps(self) -> list[LearningStep]:
        return [step for step in self.steps if isinstance(step, LearningStep)]

    @property
    def decision_ids(self) -> set[int]:
        return {step.decision_id for step in self.steps if not isinstance(step, RefitStep)}

    def get_revisable_rows(self) -> dict[int, list[int]]:
        """Return the row indices that `restate_demand` can replace, by decision id."""
        rows: dict[int, list[int]] = {}
        for step in self.learning_steps:
            rows.setdefault(step.decision_id, []).extend(step.row_indices.tolist())
        return rows

    def decide_prices(self, contexts: FloatArray, terms: Terms) -> Decision:
        """Call `policy.decide` and record the step."""
        decision = self.policy.decide(contexts, terms)
        record = self.policy.record_prices(decision.id)
        self.steps.append(PricingStep(decision.id, contexts, terms, record))
        return decision

    def learn_demand(self, learning_steps: list[LearningStep]) -> None:
        """Apply and record `learning_steps`, followed by one refit."""
        steps: list[LearningStep | RefitStep] = [*learning_steps, RefitStep()]
        for step in steps:
            step.apply_to(self.policy)
            self.steps.append(step)

    def restate_demand(self, demand_by_decision: dict[int, FloatArray]) -> None:
        """Replace the learned demand and replay the steps. Each array covers a whole decision."""
        for step in self.learning_steps:
            if (demand := demand_by_decision.get(step.decision_id)) is not None:
                step.demand[:] = demand[step.row_indices]
        self._replay_steps()

    def withdraw_decisions(self, first_id: int) -> None:
        """Undo the decisions with an id of at least `first_id`, which must have no learned rows."""
        self.steps = [
            step
            for step in self.steps
            if isinstance(step, RefitStep) or step.decision_id < first_id
        ]
        for decision in self.checkpoint.awaiting:
            if decision.id >= first_id:
                self.checkpoint.abandon(decision)
        self._replay_steps()

    def advance_checkpoint(self) -> list[LearningStep]:
        """Move the steps before the last `MAX_JOURNAL_PERIODS` pricings into `checkpoint`.

        Return the learning steps among them.
        """
        pricing_indices = [k for k, step in enumerate(self.steps) if isinstance(step, PricingStep)]
        if len(pricing_indices) <= MAX_JOURNAL_PERIODS:
            return []
        cutoff = pricing_indices[-MAX_JOURNAL_PERIODS]
        expired_steps, self.steps = self.steps[:cutoff], self.steps[cutoff:]
        for step in expired_steps:
            step.apply_to(self.checkpoint)
        return [step for step in expired_steps if isinstance(step, LearningStep)]

    def _replay_steps(self) -> None:
        self.policy = deepcopy(self.checkpoint)
        for step in self.steps:
            step.apply_to(self.policy)
