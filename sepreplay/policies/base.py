"""The policy interface, `decide` and `learn`, and the base classes of the built-in policies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from sepfit.core import files
from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.validation import check_array, check_integer, check_price_range
from sepreplay import storage
from sepreplay.policies.decisions import Decision, PendingDecisions
from sepreplay.policies.terms import NO_TERMS, Terms


class Policy(Protocol):
    """The minimal interface that `replay` and `Guarded` require of a policy.

    Attributes
    ----------
    price_range : tuple of float, optional
        The lowest and the highest price. If it exists, `Guarded` uses it as its default.
    """

    def decide(self, contexts: Any, terms: Terms | None = None) -> Any:
        """Choose a price for each row.

        Parameters
        ----------
        contexts : array_like of shape (n_rows, n_features)
            The features of the rows.
        terms : Terms, optional
            The rows' costs, price bounds and labels.

        Returns
        -------
        object
            A decision. Only its attribute `price`, of shape (n_rows,), is required.
        """

    def learn(self, decision: Any, demand: Any) -> None:
        """Update the policy with the demand observed at a decision's prices.

        Parameters
        ----------
        decision : object
            A result of `decide`.
        demand : array_like of shape (n_rows,)
            The demand of each row.
        """


class LivePolicy(ABC):
    """A policy that accepts delayed feedback, and can be saved with decisions pending.

    Parameters
    ----------
    price_range : tuple of float
        The lowest and the highest price, with `0 <= low < high`.
    random_state : int or None
        The seed of the policy's random number generator.

    Raises
    ------
    InputError
        If `price_range` is invalid.
    """

    def __init__(self, price_range: tuple[float, float], random_state: int | None) -> None:
        self.price_range = check_price_range(price_range)
        # Spawn an independent stream, so that price shocks are not correlated with other draws from
        # the same seed.
        self._rng = np.random.default_rng(random_state).spawn(1)[0]
        self._pending = PendingDecisions()

    @abstractmethod
    def decide(self, contexts: ArrayLike, terms: Terms | None = None) -> Decision:
        """Choose a price for each row.

        Parameters
        ----------
        contexts : array_like of shape (n_rows, n_features)
            The features of the rows.
        terms : Terms, optional
            The rows' costs, price bounds and labels.

        Returns
        -------
        Decision
            The prices and their action distribution. It is pending until learned or abandoned.

        Raises
        ------
        InputError
            If `contexts` or `terms` has a wrong shape or invalid values, or a row's bounds allow no
            price.
        """

    def learn(
        self, decision: Decision | int, demand: ArrayLike, *, rows: ArrayLike | None = None
    ) -> None:
        """Update the policy with the demand for a decision, at any time and in any order.

        Demand for a row that is already learned or abandoned is ignored.

        Parameters
        ----------
        decision : Decision or int
            A result of `decide`, or its `id`.
        demand : array_like
            The demand of each row, or of each row in `rows`.
        rows : array_like of int or bool, optional
            The indices or a mask of the rows that `demand` covers. The others stay pending.

        Raises
        ------
        InputError
            If `decision` is not from this policy or its prices were modified, if `rows` is out of
            range or has duplicates, or if `demand` has a wrong shape or non-finite values.
        """
        if new_observations := self._pending.record_demand(decision, demand, rows):
            self._update_state(*new_observations)

    def abandon(self, decision: Decision | int) -> None:
        """Discard a pending decision whose demand will never be observed, to free its memory.

        Parameters
        ----------
        decision : Decision or int
            A result of `decide`, or its `id`. One that is not pending is ignored.
        """
        self._pending.entries.pop(decision.id if isinstance(decision, Decision) else decision, None)

    @property
    def awaiting(self) -> list[Decision]:
        """The decisions that have rows with pending demand, oldest first."""
        return [entry.decision for entry in self._pending.entries.values()]

    def save(self, path: files.FilePath) -> None:
        """Write the complete state to a file, from which `load_policy` resumes exactly.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced atomically.

        Raises
        ------
        InputError
            If the policy is, or wraps, an instance of a class that is not built in.
        """
        from sepreplay.policies.file_schema import PolicySchema  # Avoids an import cycle.

        storage.write_file(path, "policy", self, PolicySchema)

    @abstractmethod
    def _update_state(
        self, learning_input: Any, rows: IntArray | None, demand: FloatArray
    ) -> None: ...


class RowBatch(NamedTuple):
    """The arrays that a policy's kernels operate on, with one entry per row.

    The decision kernel reads `features`, `cost`, the price bounds `low` and `high`, and the uniform
    variate `draw`. It writes `price` and the policy-specific `records`. The learning kernel also
    reads `demand`.
    """

    features: FloatArray
    cost: FloatArray
    low: FloatArray
    high: FloatArray
    draw: FloatArray
    price: FloatArray
    records: FloatArray
    demand: FloatArray


Kernel = Callable[[Any, RowBatch, int, int], Any]


class KernelPolicy(LivePolicy):
    """A policy implemented by two compiled kernels with arguments `(state, rows, start, stop)`.

    If `learn_rows` returns true, `refit` is called before the next decision. `record_width` is the
    number of columns of `RowBatch.records`.
    """

    decide_rows: ClassVar[Kernel]
    learn_rows: ClassVar[Kernel]
    record_width: ClassVar[int] = 0
    state: Any

    def __init__(
        self, price_range: tuple[float, float], n_features: int, random_state: int | None
    ) -> None:
        super().__init__(price_range, random_state)
        self.n_features = check_integer(n_features, "n_features", minimum=0)

    def decide(self, contexts: ArrayLike, terms: Terms | None = None) -> Decision:
        rows = self.prepare_rows(contexts, terms or NO_TERMS)
        type(self).decide_rows(self.state, rows, 0, len(rows.price))
        return self._pending.add_decision(
            rows.price.copy(), self._get_action_distribution(rows), rows
        )

    def prepare_rows(self, contexts: ArrayLike, terms: Terms) -> RowBatch:
        """Validate the rows and draw their variates. Invalid input leaves the state unchanged."""
        row_count = count_rows(contexts)
        context_array = check_array(contexts, (row_count, self.n_features), "contexts")
        cost = terms.get_values("cost", row_count, 0.0)
        low, high = terms.get_bounds(row_count, self.price_range)
        features = self._build_features(context_array, terms)
        records, draw = np.zeros((row_count, self.record_width)), self._rng.random(row_count)
        return RowBatch(
            features, cost, low, high, draw, np.zeros(row_count), records, np.zeros(row_count)
        )

    def refit(self) -> None:
        """Run the part of the update that is not compiled. The default does nothing."""

    def get_pending_rows(self, decision_id: int) -> RowBatch:
        """Return the batch that `learn` will use for the pending decision `decision_id`."""
        rows: RowBatch = self._pending.entries[decision_id].learning_input
        return rows

    def override_rows(self, decision_id: int, price: FloatArray, records: FloatArray) -> None:
        """Set a pending decision's `price` and `records` to those from another policy state."""
        rows = self.get_pending_rows(decision_id)
        rows.price[:], rows.records[:] = price, records

    def _update_state(
        self, learning_input: RowBatch, rows: IntArray | None, demand: FloatArray
    ) -> None:
        batch = (
            learning_input
            if rows is None
            else RowBatch(*(column[rows] for column in learning_input))
        )
        batch.demand[:] = demand
        if type(self).learn_rows(self.state, batch, 0, len(demand)):
            self.refit()

    @abstractmethod
    def _build_features(self, contexts: FloatArray, terms: Terms) -> FloatArray:
        """Return `RowBatch.features`. Implementations validate `terms` before changing state."""

    def _get_action_distribution(self, rows: RowBatch) -> tuple[FloatArray, FloatArray]:
        """Return the candidate prices and their propensities. The default is deterministic."""
        return rows.price[:, None].copy(), np.ones((len(rows.price), 1))


def count_rows(contexts: Any) -> int:
    """Return `len(contexts)`, or 1 for a scalar, whose shape is validated later."""
    try:
        return len(contexts)
    except TypeError:
        return 1


def make_uniform_distribution(
    rows: RowBatch, prices: FloatArray, support_mask: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return candidates and propensities that are uniform on each row's `support_mask`.

    A row with an empty support gets probability 1 on its posted price.
    """
    candidates = np.where(support_mask, prices, rows.price[:, None])
    weights = support_mask.astype(float)
    weights[~support_mask.any(axis=1), 0] = 1
    return candidates, weights / weights.sum(axis=1, keepdims=True)


def make_price_grid(price_range: tuple[float, float], price_count: int) -> FloatArray:
    """Return the midpoints of `price_count` equal intervals of `price_range`."""
    low, high = price_range
    return low + (high - low) / price_count * (np.arange(price_count) + 0.5)


def make_accumulators(*names: str, count: int = 1) -> Any:
    """Return a zeroed structured array that kernels can mutate: `totals[0].name += 1`."""
    return np.zeros(count, [(name, float) for name in names])


def ensure_capacity(array: Any, length: int) -> Any:
    """Return `array`, or a zero-padded copy if it is shorter than `length`."""
    if length <= len(array):
        return array
    extended = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    extended[: len(array)] = array
    return extended
