"""The reasons, other than sampling error, why an elasticity is not identified."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray

# With fewer rows, the standard errors are themselves too uncertain to identify an elasticity.
_MIN_ROW_COUNT = 20
# Below this share, the residual price variation is mostly the estimation error of E[price | x].
_MIN_UNEXPLAINED_SHARE = 0.03
_MIN_INSTRUMENT_STRENGTH = 10  # first-stage F statistic (Staiger and Stock, 1997)
# An item is capped only if this share and this number of its rows are at its maximum units.
_MIN_CAPPED_SHARE, _MIN_CAPPED_ROW_COUNT = 0.1, 8
# The maximum must also be this large, since small counts tie without a cap, and this many times as
# frequent as the second largest value.
_MIN_CAP, _MIN_CAP_FREQUENCY_RATIO = 5, 3

CONSTANT_REGULAR_PRICES = "Regular prices hardly changed, so only promotions can be judged."
CAPPED_SALES = "Units often stop at one maximum, so stock or capacity limits them."


@dataclass(frozen=True)
class Identification:
    """The identification diagnostics of a fitted price effect.

    Attributes
    ----------
    failure_reasons
        The reasons that apply to every item.
    capped_items
        The indices in `InputSchema.items` of the items to which `CAPPED_SALES` applies.
    has_only_promotions
        Whether the regular slope depends mostly on the prior of its gap to the promotion slope.
    unexplained_share
        The share of the price variance that the context does not predict.
    instrument_strength
        The first-stage F statistic of the user's instruments, or None if there are none.
    """

    failure_reasons: list[str]
    capped_items: list[int]
    has_only_promotions: bool
    unexplained_share: float
    instrument_strength: float | None

    def find_unidentified_rows(self, items: IntArray, is_promoted: BoolArray) -> BoolArray:
        """Return the mask of rows that are unidentified regardless of their standard error."""
        is_capped = np.isin(items, self.capped_items)
        return is_capped | bool(self.failure_reasons) | (~is_promoted & self.has_only_promotions)

    def list_causes(self, items: IntArray, is_supported: BoolArray) -> list[str]:
        """Return each row's highest-priority cause; sampling error is the default for any row."""
        causes = np.full(len(items), "The interval includes zero.", object)
        causes[~is_supported] = "The price is outside the supported range."
        causes[:] = CONSTANT_REGULAR_PRICES if self.has_only_promotions else causes
        causes[np.isin(items, self.capped_items)] = CAPPED_SALES
        return [" ".join(self.failure_reasons) or cause for cause in causes]


def list_failure_reasons(
    row_count: float, unexplained_share: float, instrument_strength: float | None
) -> Sequence[str]:
    """Return a message for each diagnostic that is below its minimum."""
    reasons = []
    if row_count < _MIN_ROW_COUNT:
        reasons.append(f"With fewer than {_MIN_ROW_COUNT} rows, no elasticity is identified.")
    if unexplained_share < _MIN_UNEXPLAINED_SHARE:
        reasons.append("The context all but determines the price, so no elasticity is identified.")
    if instrument_strength is not None and instrument_strength < _MIN_INSTRUMENT_STRENGTH:
        reasons.append(
            f"The instruments are weak (F = {instrument_strength:.1f}), so no elasticity is "
            "identified."
        )
    return reasons


def detect_capped_items(units: FloatArray, price: FloatArray, items: IntArray) -> BoolArray:
    """Return the mask of items whose units have a point mass at their maximum, at several prices.

    Without censoring, the maximum of a count is among its least frequent values.
    """
    maximum = pd.Series(units).groupby(items).max().to_numpy()
    is_at_maximum, row_count = units == maximum[items], np.bincount(items)
    maximum_count = np.bincount(items, is_at_maximum)
    second_largest = pd.Series(units).mask(is_at_maximum).groupby(items).max().to_numpy()
    second_largest_count = np.bincount(items, units == second_largest[items])
    price_count = pd.Series(price).where(is_at_maximum).groupby(items).nunique().to_numpy()
    return np.asarray(
        (maximum_count >= np.maximum(_MIN_CAPPED_SHARE * row_count, _MIN_CAPPED_ROW_COUNT))
        & (maximum_count > _MIN_CAP_FREQUENCY_RATIO * second_largest_count)
        & (maximum >= _MIN_CAP)
        & (price_count > 1)
    )
