"""Business rules: bounds on prices, and groups of rows that share a price."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.errors import InputError
from sepfit.core.grouping import compute_group_codes, factorize_pairs, is_functionally_dependent
from sepfit.core.headers import require_column
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.rows import Roles
from sepfit.pricing.amounts import Amount, broadcast_amount, check_fraction
from sepfit.pricing.ladder import PriceLadder, compute_change_bounds

MAX_CHANGE_RULE = "largest change"
SUPPORTED_RANGE_RULE = "supported range"


@dataclass(frozen=True, kw_only=True)
class PriceRules:
    """The validated `**rules` of `review_prices`, which documents each field."""

    max_change: float | None = 0.1
    max_discount: float = 0.5
    confidence: float = 0.8
    floor: Amount | None = None
    ceiling: Amount | None = None
    min_margin: float | None = None
    endings: Sequence[float] = ()
    step: float | None = None
    price_by: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("max_discount", "min_margin"):
            check_fraction(getattr(self, name), name)
        if not 0.5 <= self.confidence < 1:
            raise InputError(
                f"confidence (--confidence) must be from 0.5 to below 1, not {self.confidence:g}."
            )
        if self.max_change != 1:
            check_fraction(self.max_change, "max_change")

    @property
    def ladder(self) -> PriceLadder:
        """The price points that `endings` and `step` permit."""
        return PriceLadder.from_options(self.endings, self.step)

    def compute_bounds(
        self,
        frame: pd.DataFrame,
        shelf: ShelfResponse,
        cost: FloatArray,
        regular_price: FloatArray,
        promoted: BoolArray,
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the lower and upper bounds, with a column per rule and NaN where it is inactive.

        `regular_price` is NaN where it is unknown.
        """
        floor, ceiling = (
            broadcast_amount(getattr(self, name), frame, name) for name in ("floor", "ceiling")
        )
        if (is_inverted := floor > ceiling).any():
            raise InputError(
                f"The floor ({floor[is_inverted][0]:g}) is above the ceiling "
                f"({ceiling[is_inverted][0]:g}) at index {frame.index[is_inverted][0]}. "
                "Change one of them."
            )
        if self.min_margin is not None and np.isnan(cost).all():
            raise InputError(
                f"min_margin (--min-margin) of {self.min_margin:g} needs a cost, but no row has "
                "one. Pass cost (--cost) or margin (--margin)."
            )

        price = shelf.price
        base_price = np.where(
            promoted, np.nan, np.where(np.isnan(regular_price), price, regular_price)
        )
        min_changed_price, max_changed_price = compute_change_bounds(base_price, self.max_change)
        undiscounted_price = np.where(promoted, regular_price, np.nan)
        lower_bounds = {
            "floor": floor,
            "least margin": cost / (np.nan if self.min_margin is None else 1 - self.min_margin),
            MAX_CHANGE_RULE: min_changed_price,
            "deepest discount": undiscounted_price * (1 - self.max_discount),
            SUPPORTED_RANGE_RULE: shelf.min_price,
        }
        upper_bounds = {
            "ceiling": ceiling,
            MAX_CHANGE_RULE: max_changed_price,
            "regular price": undiscounted_price,
            # Otherwise a promotion flag's lift would be extrapolated to rows without a discount.
            "shallowest promotion seen": np.maximum(
                shelf.max_promotion_price, np.where(promoted, shelf.min_price, price)
            ),
            SUPPORTED_RANGE_RULE: shelf.max_price,
        }
        return pd.DataFrame(lower_bounds), pd.DataFrame(upper_bounds)


def compute_price_groups(
    frame: pd.DataFrame, roles: Roles, price_by: str | Sequence[str]
) -> IntArray:
    """Return a code for each group of rows that must have the same price in a period.

    A row with a missing value in `price_by` forms its own group. If all the columns are attributes
    of stores, such as a zone, each product has a separate price.
    """
    requested_names = [price_by] if isinstance(price_by, str) else price_by
    names = [require_column(name, frame.columns, "--price-by") for name in requested_names]
    if not names:
        return np.arange(len(frame))
    singleton_codes = np.where(frame[names].isna().any(axis=1), np.arange(len(frame)), -1)
    complete_rows = frame[singleton_codes < 0]
    if (
        roles.store
        and len(complete_rows)
        and all(is_functionally_dependent(complete_rows, name, roles.store) for name in names)
    ):
        names += [name for name in roles.product if name not in names]
    return factorize_pairs(
        factorize_pairs(roles.compute_period_codes(frame), compute_group_codes(frame, names)),
        singleton_codes,
    )
