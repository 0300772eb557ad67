"""A log of decisions with their propensities and observed demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError
from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.validation import check_array, check_matrix, check_row_values
from sepreplay.policies.decisions import Decision


@dataclass(frozen=True, eq=False)
class DecisionLog:
    """Logged pricing decisions and their demand, which are the input of `evaluate_rule`.

    Create one with `DecisionLog.of`. Indexing selects rows, and `+` concatenates two logs.

    Attributes
    ----------
    price : ndarray of shape (rows,)
        The posted price.
    demand : ndarray of shape (rows,)
        The observed demand.
    cost : ndarray of shape (rows,)
        The unit cost, in the units of `price`.
    candidates : ndarray of shape (rows, k)
        The prices from which each posted price was drawn.
    probabilities : ndarray of shape (rows, k)
        The propensity of each candidate.
    contexts : ndarray of shape (rows, features)
        The context of each row.
    money : ndarray of shape (rows,)
        The factor that converts price times demand to money.
    """

    price: FloatArray
    demand: FloatArray
    cost: FloatArray
    candidates: FloatArray
    probabilities: FloatArray
    contexts: FloatArray
    money: FloatArray

    @classmethod
    def of(
        cls,
        decisions: Sequence[Decision],
        demand: Sequence[ArrayLike],
        *,
        contexts: ArrayLike | None = None,
        cost: ArrayLike = 0,
        money: ArrayLike = 1,
    ) -> Self:
        """Build a log from decisions and the demand observed for each.

        The rows of the log are those of all decisions, in order.

        Parameters
        ----------
        decisions : sequence of Decision
            One or more decisions of the same policy.
        demand : sequence of array-like
            For each decision, the demand of its rows.
        contexts : array-like of shape (rows, features), optional
            The context of each row. By default, the log has no context columns.
        cost : float or array-like of shape (rows,), default 0
            The unit cost, in the units of the prices.
        money : float or array-like of shape (rows,), default 1
            The factor that converts price times demand to money.

        Returns
        -------
        DecisionLog
            The log of all rows.

        Raises
        ------
        InputError
            If `decisions` is empty or its candidate counts differ, or if another argument has the
            wrong shape or non-finite values.
        """
        if len(widths := {decision.candidates.shape[1] for decision in decisions}) != 1:
            raise InputError(
                "decisions must be one or more decisions of the same policy, but has "
                f"{len(decisions):,} decisions with the candidate counts {sorted(widths)}."
            )
        price = np.concatenate([decision.price for decision in decisions])
        X = np.zeros((len(price), 0)) if contexts is None else check_matrix(contexts, "contexts")
        return cls(
            price=price,
            demand=check_row_values(
                np.concatenate([np.ravel(values) for values in demand]), len(price), "demand"
            ),
            cost=check_row_values(cost, len(price), "cost"),
            candidates=np.concatenate([decision.candidates for decision in decisions]),
            probabilities=np.concatenate([decision.probabilities for decision in decisions]),
            contexts=check_array(X, (len(price), X.shape[1]), "contexts"),
            money=check_row_values(money, len(price), "money"),
        )

    def __len__(self) -> int:
        return len(self.price)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return self.concatenate_logs([self, other])

    @classmethod
    def concatenate_logs(cls, logs: Sequence[Self]) -> Self:
        """Concatenate the rows of several logs.

        Parameters
        ----------
        logs : sequence of DecisionLog
            One or more logs with the same numbers of candidates and of context columns.

        Returns
        -------
        DecisionLog
            The rows of all `logs`, in order.
        """
        return cls(*map(np.concatenate, zip(*(vars(log).values() for log in logs), strict=True)))
