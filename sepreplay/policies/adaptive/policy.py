"""The `Adaptive` policy class, which needs no smoothness constants, slope bounds or horizon."""

from typing import Any

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_positive
from sepreplay.policies.adaptive import columns, pricing
from sepreplay.policies.adaptive.link_selection import LinkSelector
from sepreplay.policies.adaptive.warm_start import WarmStart
from sepreplay.policies.base import KernelPolicy, RowBatch, ensure_capacity, make_accumulators
from sepreplay.policies.terms import Terms

MAX_HISTORY_ROW_COUNT = 200_000
# Base exploration rate, near where the regret of exploration equals that of estimation error.
_EXPLORATION = 0.24


class Adaptive(KernelPolicy):
    """A contextual bandit that learns the demand level, the price curve and its steepness.

    Most rows get the greedy price, which maximizes expected profit under the posterior. Grid prices
    across the whole range are explored with probabilities that follow a bound on their probability
    of being better, and that never reach zero. Contexts may have any scale. Time is a feature, so
    the model tracks drift and growth.

    The history holds the latest 200,000 rows. The posterior is refitted when the history has grown
    by a third, or earlier if the residuals indicate drift.

    Parameters
    ----------
    warm_start : WarmStart, optional
        An informative prior, from `sepreplay.warm_start`.
    exploration : float, default 1
        A multiplier on the odds of posting a price other than the greedy one.
    """

    decide_rows, learn_rows = pricing.decide_prices, pricing.learn_demand
    record_width = columns.RECORD_WIDTH

    def __init__(
        self,
        *,
        price_range: tuple[float, float],
        n_features: int,
        horizon: int | None = None,
        random_state: int | None = None,
        warm_start: WarmStart | None = None,
        exploration: float = 1,
    ) -> None:
        super().__init__(price_range, n_features, random_state)
        if warm_start is not None and not isinstance(warm_start, WarmStart):
            raise InputError(
                "warm_start must come from sepreplay.warm_start(model.price_response(X)), not be "
                f"a {type(warm_start).__name__}."
            )
        if warm_start is not None and len(warm_start.edges) not in (0, n_features):
            raise InputError(
                f"The warm start was made with {len(warm_start.edges)} features, not {n_features}."
            )
        self._warm_start, self._row_count = warm_start, 0
        self._items: dict[Any, int] = {}
        self._is_relative = None if warm_start is None else warm_start.is_relative
        self._link_selector = LinkSelector.from_warm_start(n_features, warm_start)
        self.state: pricing.PolicyState = pricing.PolicyState(
            posterior=self._link_selector.active,
            features=np.zeros((0, columns.CONTEXT + n_features)),
            records=np.zeros((0, columns.RECORD_WIDTH)),
            bins=np.zeros(len(self._link_selector.active.edges), np.int32),
            totals=make_accumulators("learned_count", "unfitted_count", "residual_sum"),
            exploration_rate=_EXPLORATION * check_positive(exploration, "exploration"),
        )

    def refit(self) -> None:
        """Refit the posterior if there are new rows. `learn` calls this when a refit is due."""
        state, totals = self.state, self.state.totals[0]
        if totals["unfitted_count"]:
            filled_rows = slice(int(totals["learned_count"]))
            self._link_selector.refit(
                state.features[filled_rows],
                state.records[filled_rows],
                float(totals["learned_count"]),
            )
            self.state = state._replace(posterior=self._link_selector.active)
            totals["unfitted_count"] = totals["residual_sum"] = 0

    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        row_count, is_relative = len(contexts), terms.reference_price is not None
        labels = terms.get_labels("item", row_count)
        reference_price = terms.get_positive_values("reference_price", row_count)
        volume = terms.get_positive_values("volume", row_count)
        if self._is_relative not in (None, is_relative):
            raise InputError(
                f"This policy has learned {'with' if self._is_relative else 'without'} a "
                "reference_price. Give one with every decision, or with none."
            )
        self._is_relative, index_by_item = is_relative, self._items
        features = np.ones((row_count, columns.CONTEXT + self.n_features))
        features[:, columns.ITEM] = [
            index_by_item.setdefault(label, len(index_by_item)) for label in labels.tolist()
        ]
        features[:, columns.REFERENCE] = (
            reference_price if is_relative or self._warm_start else self.price_range[1]
        )
        features[:, columns.VOLUME] = volume
        features[:, columns.TIME] = np.arange(self._row_count, self._row_count + row_count)
        features[:, columns.CONTEXT :] = contexts
        if self._warm_start is not None:
            features[:, columns.PRIOR_LEVEL : columns.TIME] = self._warm_start.predict_parameters(
                contexts, labels
            )

        self._row_count += row_count
        state, length = self.state, min(self._row_count, MAX_HISTORY_ROW_COUNT)
        if len(state.records) < length:
            self.state = state._replace(
                features=ensure_capacity(state.features, length)[:MAX_HISTORY_ROW_COUNT],
                records=ensure_capacity(state.records, length)[:MAX_HISTORY_ROW_COUNT],
            )
        return features

    def _get_action_distribution(self, rows: RowBatch) -> tuple[FloatArray, FloatArray]:
        return pricing.get_action_distribution(rows)
