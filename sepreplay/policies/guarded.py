"""Price constraints for any policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_array, check_open_fraction
from sepfit.pricing.ladder import RELATIVE_TOLERANCE, PriceLadder, compute_change_bounds
from sepreplay.policies.base import KernelPolicy, LivePolicy, Policy, count_rows
from sepreplay.policies.decisions import Decision, PriceRecord
from sepreplay.policies.terms import NO_TERMS, Terms


class Guarded(LivePolicy):
    """A wrapper that constrains a policy to price bounds, a maximum step and a price ladder.

    The wrapped policy receives the narrowed bounds, so it explores within them. Its price is then
    rounded to an adjacent ladder price by unbiased stochastic rounding. Rounding to the nearest
    would remove small price shocks, and the policy would stop learning.

    The bounds take precedence over `max_step`. If no ladder price is within `max_step`, the
    previous price is kept.

    Parameters
    ----------
    policy : Policy
        The policy to wrap.
    max_step : float, optional
        The maximum price change, as a fraction of the item's previous price. That is
        `Terms.previous_price`, or else the last price posted by this wrapper, or else
        `Terms.reference_price`.
    endings : sequence of float, optional
        The permitted price endings in currency units, such as 0.99.
    step : float, optional
        Without `endings`, permit only multiples of this currency amount.
    ladder : array_like, optional
        All permitted prices in currency units, instead of `endings` or `step`.
    price_range : tuple of float, optional
        The lowest and the highest price. The default is `policy.price_range`.
    random_state : int, optional
        The seed of the stochastic rounding.

    Raises
    ------
    InputError
        If there is no price range, an option is invalid, or `ladder` is combined with `endings` or
        `step`.

    Examples
    --------
    >>> from sepreplay import make_policy
    >>> inner = make_policy("adaptive", price_range=(10, 40), n_features=1)
    >>> policy = Guarded(inner, max_step=0.05, endings=[0.99])
    >>> float(policy.decide([[0.3]], Terms(previous_price=25.5)).price[0]) in (24.99, 25.99)
    True
    """

    def __init__(
        self,
        policy: Policy,
        *,
        max_step: float | None = None,
        endings: Sequence[float] = (),
        step: float | None = None,
        ladder: ArrayLike | None = None,
        price_range: tuple[float, float] | None = None,
        random_state: int | None = None,
    ) -> None:
        if (price_range := price_range or getattr(policy, "price_range", None)) is None:
            raise InputError(
                f"{type(policy).__name__} has no price_range attribute. Pass price_range."
            )
        super().__init__(price_range, random_state)
        # Spawn again, since the wrapped policy may have the same seed.
        self._rng = self._rng.spawn(1)[0]
        self.policy = policy
        self.max_step = None if max_step is None else check_open_fraction(max_step, "max_step")
        self._endings, self._step, self._ladder = np.ravel(endings).tolist(), step, None
        if ladder is not None:
            self._ladder = np.unique(check_array(ladder, (np.size(ladder),), "ladder"))
        self._build_ladder()  # Validates the options.
        self._last_prices: dict[Any, float] = {}

    def decide(self, contexts: ArrayLike, terms: Terms | None = None) -> Decision:
        """Choose a price for each row that satisfies the constraints.

        Parameters
        ----------
        contexts : array_like of shape (n_rows, n_features)
            The features of the rows, passed to the wrapped policy.
        terms : Terms, optional
            The rows' costs, price bounds, items and previous prices.

        Returns
        -------
        Decision
            The rounded prices, with an action distribution that includes the rounding.

        Raises
        ------
        InputError
            If `contexts`, `terms` or the wrapped policy's prices are invalid, or a row has neither
            a ladder price within its bounds nor a previous price.
        """
        terms, row_count = terms or NO_TERMS, count_rows(contexts)
        items = terms.get_labels("item", row_count).tolist()
        price_unit = terms.get_positive_values("price_unit", row_count)
        ladder = self._build_ladder()
        low, high = self._compute_bounds(terms, items, price_unit, ladder)
        min_price, max_price = (
            np.clip(bound / price_unit, *self.price_range) for bound in (low, high)
        )
        inner_decision = self.policy.decide(
            contexts, replace(terms, min_price=min_price, max_price=max_price)
        )

        # A custom policy may omit its action distribution, and may ignore its bounds.
        price = check_array(inner_decision.price, (row_count,), "The policy's price")[:, None]
        probabilities = np.tile(
            getattr(inner_decision, "probabilities", np.ones((row_count, 1))), 2
        )
        proposed = (
            np.hstack([price, getattr(inner_decision, "candidates", price)]) * price_unit[:, None]
        )
        proposed = proposed.clip(low[:, None], high[:, None])
        below, above = (
            neighbor.clip(low[:, None], high[:, None])
            for neighbor in ladder.find_neighbors(proposed)
        )
        up_probability = np.divide(
            proposed - below, above - below, out=np.zeros_like(above), where=above > below
        )

        posted_price = np.where(
            self._rng.random(row_count) < up_probability[:, 0], above[:, 0], below[:, 0]
        )
        self._last_prices.update(zip(items, posted_price.tolist(), strict=True))
        candidates = np.hstack([below[:, 1:], above[:, 1:]]) / price_unit[:, None]
        action_distribution = (
            candidates,
            probabilities * np.hstack([1 - up_probability[:, 1:], up_probability[:, 1:]]),
        )
        return self._pending.add_decision(
            posted_price / price_unit, action_distribution, inner_decision
        )

    def abandon(self, decision: Decision | int) -> None:
        """Discard a pending decision, also in the wrapped policy if that is a `LivePolicy`.

        Parameters
        ----------
        decision : Decision or int
            A result of `decide`, or its `id`. One that is not pending is ignored.
        """
        entry = self._pending.entries.get(getattr(decision, "id", decision))  # type: ignore[arg-type]
        if entry is not None and isinstance(self.policy, LivePolicy):
            self.policy.abandon(entry.learning_input)
        super().abandon(decision)

    def record_prices(self, decision_id: int) -> PriceRecord:
        """Copy the prices of a pending decision. The wrapped policy must be a `KernelPolicy`.

        Parameters
        ----------
        decision_id : int
            The `id` of the decision.

        Returns
        -------
        PriceRecord
            The posted prices, and the wrapped policy's prices and records.

        Raises
        ------
        KeyError
            If the decision is not pending.
        """
        entry = self._pending.entries[decision_id]
        rows = cast(KernelPolicy, self.policy).get_pending_rows(entry.learning_input.id)
        return PriceRecord(entry.posted_price.copy(), rows.price.copy(), rows.records.copy())

    def override_prices(self, decision_id: int, record: PriceRecord) -> None:
        """Replace the prices of a pending decision, also in the wrapped policy.

        Parameters
        ----------
        decision_id : int
            The `id` of the decision.
        record : PriceRecord
            A result of `record_prices` for the same rows.

        Raises
        ------
        KeyError
            If the decision is not pending.
        """
        entry = self._pending.entries[decision_id]
        entry.posted_price[:] = entry.decision.price[:] = record.posted_price
        cast(KernelPolicy, self.policy).override_rows(
            entry.learning_input.id, record.drawn_price, record.records
        )

    def _update_state(self, learning_input: Any, rows: IntArray | None, demand: FloatArray) -> None:
        self.policy.learn(learning_input, demand, **({} if rows is None else {"rows": rows}))

    def _compute_bounds(
        self, terms: Terms, items: list[Any], price_unit: FloatArray, ladder: PriceLadder
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's lowest and highest permitted price, in currency units."""
        floor, ceiling = (
            bound * price_unit for bound in terms.get_bounds(len(items), self.price_range)
        )
        previous = price_unit * terms.get_values("previous_price", len(items), np.nan)
        if terms.previous_price is None:
            reference_price = price_unit * terms.get_values("reference_price", len(items), np.nan)
            previous = np.array(
                list(map(self._last_prices.get, items, reference_price, strict=False)), float
            )
        fallback = previous.clip(floor, ceiling)

        low, high = compute_change_bounds(previous, self.max_step)
        low, high = ladder.round_inward(
            np.fmax(floor, np.minimum(low, ceiling)), np.fmin(ceiling, np.maximum(high, floor))
        )
        if not (is_empty := low > high).any():
            return low, high
        if (is_infeasible := is_empty & np.isnan(fallback)).any():
            row = int(is_infeasible.argmax())
            raise InputError(
                f"No price of the ladder lies between {floor[row]:g} and {ceiling[row]:g}, the "
                f"bounds of row {row}. Widen them, or allow more prices."
            )
        # A price that its bounds force to change continues to the next ladder price, if that is
        # within them.
        below, above = ladder.find_neighbors(np.where(is_empty, fallback, floor))
        ladder_price = np.where(fallback > previous, above, below)
        should_round = (
            (np.abs(fallback - previous) > RELATIVE_TOLERANCE * fallback)
            & (floor <= ladder_price)
            & (ladder_price <= ceiling)
        )
        fallback = np.where(should_round, ladder_price, fallback)
        return np.where(is_empty, fallback, low), np.where(is_empty, fallback, high)

    def _build_ladder(self) -> PriceLadder:
        return PriceLadder.from_options(self._endings, self._step, self._ladder)
