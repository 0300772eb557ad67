"""New products: their launch price, volume and trend, from their family and similar items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.model.forecast.similar_items import SimilarItems

# The name of the grouping that separates launches from items that were on sale from the start.
_LAUNCH_COLUMN = "history_is_launch"
# A planned price's deviation from that of similar items counts as a price change in full, up to
# this standard deviation of their log launch prices. Prices that are less predictable reflect
# quality, and the deviation is scaled down to this spread.
_MAX_PRICE_SPREAD = 0.2


@dataclass(frozen=True)
class LaunchPrices:
    """The predictive `mean` and `variance` of the log launch price of new products."""

    mean: FloatArray
    variance: FloatArray

    def choose_more_precise(self, other: Self) -> Self:
        """Return, for each product, the prediction with the lower variance that is not NaN."""
        is_better = (other.variance < self.variance) & ~np.isnan(other.mean)
        return type(self)(
            np.where(is_better, other.mean, self.mean),
            np.where(is_better, other.variance, self.variance),
        )

    @property
    def reference_variance(self) -> FloatArray:
        """The variance of the log of `compute_reference_price`."""
        return np.minimum(self.variance, _MAX_PRICE_SPREAD**2)

    @property
    def damping(self) -> FloatArray:
        """The fraction of a planned price's deviation from `mean` that counts as a price change."""
        return np.sqrt(self.reference_variance / self.variance)

    def compute_reference_price(self, price: FloatArray) -> FloatArray:
        """Return the price at which a product planned at `price` sells its launch volume."""
        log_price = np.log(np.maximum(price, np.finfo(float).tiny))
        return np.asarray(np.exp(log_price - self.damping * (log_price - self.mean)))


@dataclass(frozen=True)
class LaunchModel:
    """Regressions of the training items' first periods on their attributes.

    Attributes
    ----------
    keys
        The columns of each grouping.
    price
        The log launch price, deflated.
    competitor_gap
        The log ratio of the launch price to the competitors' mean price, if any item had one.
    level
        The log level of demand at the launch price, without the baseline's terms.
    trend
        The trend of that level, in percent per period, beyond the life cycle that items share.
    """

    keys: list[list[str]]
    price: SimilarItems
    competitor_gap: SimilarItems | None
    level: SimilarItems
    trend: SimilarItems

    @classmethod
    def fit(
        cls, items: pd.DataFrame, keys: list[list[str]], is_launch: BoolArray, targets: pd.DataFrame
    ) -> Self:
        """Fit each regression to its column of `targets`; `items` has each first row."""
        items, keys = items.assign(**{_LAUNCH_COLUMN: is_launch}), [[_LAUNCH_COLUMN], *keys]
        price, level, trend = (
            SimilarItems.fit(items, keys, targets[name].to_numpy(float))
            for name in ("price", "level", "trend")
        )
        gap = targets["competitor_gap"].to_numpy(float)
        return cls(
            keys[1:],
            price,
            None if np.isnan(gap).all() else SimilarItems.fit(items, keys, gap),
            level,
            trend,
        )

    def predict_prices(
        self, items: pd.DataFrame, price_index: FloatArray, log_competitor_price: FloatArray
    ) -> LaunchPrices:
        """Predict the launch prices from the attributes or, if more precise, the competitors."""
        mean, variance = self.price.predict(mark_launches(items))
        prices = LaunchPrices(mean + np.log(price_index), variance)
        if self.competitor_gap is None:
            return prices
        mean, variance = self.competitor_gap.predict(mark_launches(items))
        return prices.choose_more_precise(LaunchPrices(mean + log_competitor_price, variance))


def mark_launches(items: pd.DataFrame) -> pd.DataFrame:
    """Return `items` with the column by which a `LaunchModel` recognizes launches."""
    return items.assign(**{_LAUNCH_COLUMN: True})


def average_log_prices(prices: FloatArray) -> FloatArray:
    """Return each row's mean log of the `prices` that are not NaN, or NaN if all are."""
    return pd.DataFrame(np.log(prices)).mean(axis=1).to_numpy(float)
