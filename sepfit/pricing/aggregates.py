"""Aggregates of a price review: the total gain and the category elasticities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.labels import factorize_labels
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.demand import VarianceFunction
from sepfit.pricing.search import ProfitObjective

# The relative price cut of the finite difference that approximates a category's elasticity.
_RELATIVE_STEP = 0.01


@dataclass(frozen=True)
class ReviewTotals:
    """The totals of a price review.

    Attributes
    ----------
    gain : float
        The total gain, net of substitution. NaN without a cost.
    gain_lower, gain_upper : float
        The bounds of the interval of `gain`.
    gain_share : float
        `gain` divided by the objective at the current prices; NaN unless that is positive.
    changed_share : float
        The fraction of all prices that change.
    capped_share : float
        The fraction of all prices that change and are bound by `max_change`.
    """

    gain: float = np.nan
    gain_lower: float = np.nan
    gain_upper: float = np.nan
    gain_share: float = np.nan
    changed_share: float = 0.0
    capped_share: float = 0.0

    @classmethod
    def from_prices(
        cls,
        objective: ProfitObjective,
        price: FloatArray,
        is_capped: BoolArray,
        noise: VarianceFunction,
        level: float,
    ) -> Self:
        """Total the gains. Substitution that they do not count widens the interval.

        Parameters
        ----------
        objective : ProfitObjective
            The objective, with the current prices as its baseline.
        price : ndarray of shape (n_rows,)
            The recommended prices.
        is_capped : ndarray of bool, shape (n_rows,)
            Whether `max_change` binds each price.
        noise : VarianceFunction
            The variance function of the forecasts.
        level : float
            The confidence level of the interval.

        Returns
        -------
        ReviewTotals
            The totals.

        Raises
        ------
        InputError
            If `level` is not in (0, 1).
        """
        shelf = objective.shelf
        is_changed = price != shelf.price
        shares = {
            "changed_share": float(is_changed.mean()),
            "capped_share": float(np.mean(is_changed & is_capped)),
        }
        gains, units = objective.compute_gains(price), shelf.units(shelf.price)
        gain, current_value = gains.sum(), (shelf.price - objective.cost) @ units
        error = objective.compute_errors(price, np.zeros(len(price), np.int64), is_total=True)
        # Each gain scales with its row's forecast, whose relative variance is `noise.quadratic`.
        error = error.add_variance(
            gain**2 * shelf.own_response.curve.level_variance + gains @ gains * noise.quadratic
        )
        [lower], [upper] = error.compute_bounds(
            gain, shelf.own_response.compute_critical_value(level)
        )
        gain_share = gain / current_value if current_value > 0 else np.nan
        return cls(*map(float, (gain, lower, upper, gain_share)), **shares)


def compute_category_elasticities(
    shelf: ShelfResponse, categories: pd.DataFrame, level: float
) -> pd.DataFrame:
    """Return each category's elasticity to a uniform price change, and its items' mean own one.

    `categories` holds the category columns. Volume is units valued at current prices.
    """
    codes, labels = (
        factorize_labels(categories)
        if len(categories.columns)
        else (np.zeros(len(categories), np.int64), ["all"])
    )
    price, reduced_price = shelf.price, shelf.price * (1 - _RELATIVE_STEP)
    volume, own_price_volume = (
        np.bincount(codes, price * shelf.condition_on_prices(price).units(prices))
        for prices in (price, reduced_price)
    )
    denominator = -_RELATIVE_STEP * np.where(volume > 0, volume, np.nan)
    gain = np.bincount(codes, shelf.compute_gains(reduced_price, price, price))
    error = shelf.compute_gain_error(reduced_price, price, codes, is_total=True)
    upper, lower = (
        error.compute_bounds(gain, shelf.own_response.compute_critical_value(level)) / denominator
    )
    return pd.DataFrame(
        {
            "category": labels,
            "item_elasticity": (own_price_volume - volume) / denominator,
            "elasticity": gain / denominator,
            "elasticity_lower": lower,
            "elasticity_upper": upper,
        }
    )
