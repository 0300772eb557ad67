"""The feasible range of each row's price under the rules."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.pricing.ladder import PriceLadder
from sepfit.pricing.rules import SUPPORTED_RANGE_RULE

_RELATIVE_TOLERANCE = 1e-9  # A price within rounding error of a bound counts as on it.


@dataclass(frozen=True)
class PriceLimits:
    """Each row's feasible prices, and the rules that bound them.

    Attributes
    ----------
    start : ndarray of shape (n_rows,)
        The price of a held row: the current price, or the nearest feasible one if a rule requires
        a change.
    low, high : ndarray of shape (n_rows,)
        The bounds on any other price. Both equal `start` if no other price is feasible.
    low_rule, high_rule : ndarray of str, shape (n_rows,)
        The name of the rule that sets each bound.
    conflict : ndarray of str, shape (n_rows,)
        The reason that no price satisfies the rules; empty if one does.
    ladder : PriceLadder
        The permitted price points.
    """

    start: FloatArray
    low: FloatArray
    high: FloatArray
    low_rule: np.ndarray
    high_rule: np.ndarray
    conflict: np.ndarray
    ladder: PriceLadder

    @classmethod
    def from_bounds(
        cls,
        price: FloatArray,
        lower_bounds: pd.DataFrame,
        upper_bounds: pd.DataFrame,
        groups: IntArray,
        ladder: PriceLadder,
    ) -> Self:
        """Intersect the bounds, which have a column for each rule, and round them to `ladder`.

        Rows with the same code in `groups` must have the same price.
        """
        allowed_range = _PriceRange.from_bounds(lower_bounds, upper_bounds, groups)
        low, high = ladder.round_inward(allowed_range.low, allowed_range.high)
        is_infeasible = _is_above(low, high)

        # The supported range restricts new prices, but does not force a current price to change.
        required_range = _PriceRange.from_bounds(
            lower_bounds.assign(**{SUPPORTED_RANGE_RULE: 0}),
            upper_bounds.assign(**{SUPPORTED_RANGE_RULE: np.inf}),
            groups,
        )
        grouped_prices = pd.Series(price).groupby(groups)
        must_change = (
            grouped_prices.transform("nunique") > 1
        ).to_numpy() | ~required_range.contains_price(price)
        median_price = grouped_prices.transform("quantile", 0.5, "lower").to_numpy()
        nearest_price = np.clip(ladder.find_neighbors(median_price)[0], low, high)
        start = np.where(must_change & ~is_infeasible, nearest_price, price)

        conflict = np.full(len(price), "", object)
        for row in np.flatnonzero(must_change & is_infeasible).tolist():
            conflict[row] = allowed_range.describe_conflict(row)
        low, high = np.where(is_infeasible, start, [np.minimum(low, high), high])
        low_rule, high_rule = np.where(
            is_infeasible & (allowed_range.low <= allowed_range.high),
            "no price ending within the limits",
            [allowed_range.low_rule, allowed_range.high_rule],
        )
        return cls(start, low, high, low_rule, high_rule, conflict, ladder)

    def find_nearest_prices(self, price: FloatArray) -> list[FloatArray]:
        """Return the feasible prices below and above `price`; one array if there is no step."""
        candidates = self.ladder.find_neighbors(price) if self.ladder.step else [price]
        return [np.clip(candidate, self.low, self.high) for candidate in candidates]

    def find_binding_rule(self, price: FloatArray) -> np.ndarray:
        """Return the name of the rule whose bound equals each price; empty if there is none."""
        is_on_bound = [
            np.isclose(price, bound, rtol=_RELATIVE_TOLERANCE, atol=0)
            for bound in (self.low, self.high)
        ]
        prefix = np.where(self.low_rule == self.high_rule, "", self.low_rule + " and ")
        rules: list[np.ndarray] = [prefix + self.high_rule, self.low_rule, self.high_rule]
        return np.select([is_on_bound[0] & is_on_bound[1], *is_on_bound], rules, "")


@dataclass(frozen=True)
class _PriceRange:
    """Each row's tightest bounds before rounding, with the names of their rules."""

    low: FloatArray
    high: FloatArray
    low_rule: np.ndarray
    high_rule: np.ndarray

    @classmethod
    def from_bounds(
        cls, lower_bounds: pd.DataFrame, upper_bounds: pd.DataFrame, groups: IntArray
    ) -> Self:
        """Take the tightest bounds over all rules and all rows of each group."""
        lower_bounds, upper_bounds = (
            lower_bounds.groupby(groups).transform("max"),
            upper_bounds.groupby(groups).transform("min"),
        )
        return cls(
            lower_bounds.max(axis=1).to_numpy(),
            upper_bounds.min(axis=1).to_numpy(),
            lower_bounds.idxmax(axis=1).to_numpy(object),
            upper_bounds.idxmin(axis=1).to_numpy(object),
        )

    def contains_price(self, price: FloatArray) -> BoolArray:
        """Return whether each price is within its bounds, up to rounding error."""
        return ~_is_above(self.low, price) & ~_is_above(price, self.high)

    def describe_conflict(self, row: int) -> str:
        """Return the reason that no price is feasible for `row`."""
        low, high, low_rule, high_rule = (values[row] for values in vars(self).values())
        if low <= high:
            return (
                f"no price ending lies between {low:.6g} ({low_rule}) and {high:.6g} ({high_rule})"
            )
        if low_rule == high_rule:
            return (
                f"one price for the group would break the {low_rule}, as its prices lie far apart"
            )
        return f"the {low_rule} needs at least {low:.6g} and the {high_rule} at most {high:.6g}"


def _is_above(price: FloatArray, limit: FloatArray) -> BoolArray:
    return price > limit * (1 + _RELATIVE_TOLERANCE)
