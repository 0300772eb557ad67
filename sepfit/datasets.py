"""Generated sales with a known demand model.

The setting follows section 1 of Bu, Simchi-Levi and Wang, "Context-Based Dynamic Pricing with
Separable Demand Models": mobile phones, repriced every two days, most of them with low volume.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.signal import lfilter
from scipy.stats import norm

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError

_PERIOD_DAYS = 2
_LAUNCH_PRICE_BY_BRAND = {"Arc": 820, "Bolt": 560, "Cirro": 390, "Dune": 260, "Elm": 170}
BRANDS = tuple(_LAUNCH_PRICE_BY_BRAND)
_PRICE_FACTOR_BY_STORAGE = {64: 0.85, 128: 1.0, 256: 1.18, 512: 1.45}
_DEMAND_EFFECT_BY_COLOR = {"black": 0.08, "white": 0.02, "blue": 0.0, "gold": -0.04, "red": -0.08}


@dataclass(frozen=True)
class PhoneDemand:
    """The true demand function of each row of the generated frame.

    Expected units are `volume * max(0, context_effect + f(price / list_price))`, where
    `f(r) = -sensitivity * ((r - 1) - 0.6 * (r - 1)^2)` up to its minimum, and constant beyond.

    Attributes
    ----------
    price : ndarray of shape (n_rows,)
        The price charged.
    list_price : ndarray of shape (n_rows,)
        The item's list price at launch.
    sensitivity : ndarray of shape (n_rows,)
        The item's price sensitivity, `-f'(1)`. It is latent: no column of the frame contains it.
    volume : ndarray of shape (n_rows,)
        The item's demand scale, which drifts as a log-AR(1) process. It is also latent.
    context_effect : ndarray of shape (n_rows,)
        The effect g(x) of age, color, season, weekend, promotion and the competitor's price.
    """

    price: FloatArray
    list_price: FloatArray
    sensitivity: FloatArray
    volume: FloatArray
    context_effect: FloatArray

    def units(self, price: ArrayLike | None = None) -> FloatArray:
        """Return the true expected units at `price`.

        Parameters
        ----------
        price : array-like of shape (n_rows,) or float, optional
            The prices to evaluate. Default: the prices charged.

        Returns
        -------
        ndarray of shape (n_rows,)
            The non-negative mean demand of each row.
        """
        price_ratio = (self.price if price is None else np.asarray(price, float)) / self.list_price
        price_change = np.minimum(price_ratio - 1, 1 / 1.2)  # the vertex of the parabola
        price_effect = -self.sensitivity * (price_change - 0.6 * price_change**2)
        return np.asarray(self.volume * np.maximum(self.context_effect + price_effect, 0))

    def elasticity(self, price: ArrayLike | None = None) -> FloatArray:
        """Return the true price elasticity at `price`, by central differences.

        Parameters
        ----------
        price : array-like of shape (n_rows,) or float, optional
            The prices to evaluate. Default: the prices charged.

        Returns
        -------
        ndarray of shape (n_rows,)
            The elasticity of each row, or NaN where the expected units are zero.
        """
        prices = self.price if price is None else np.asarray(price, float)
        units, step = self.units(prices), 1e-6
        difference = self.units(prices * (1 + step)) - self.units(prices * (1 - step))
        return np.asarray(difference / (2 * step) / np.where(units > 0, units, np.nan))


@dataclass(frozen=True)
class PhoneSales:
    """Generated sales and the demand model that generated them.

    Attributes
    ----------
    frame : DataFrame
        One row for each date and item on sale, sorted by date and then by item.
    truth : PhoneDemand
        The true demand function of each row of `frame`.
    """

    frame: pd.DataFrame
    truth: PhoneDemand


def make_phone_sales(
    *, n_items: int = 678, n_periods: int = 548, random_state: int | None = 0
) -> PhoneSales:
    """Generate the sales of a phone retailer.

    Each phone is on sale for about nine months. Its price falls with age, follows a competitor,
    rises in the high season and drops in promotions. All four are confounders, so a regression of
    units on price alone is biased. The defaults generate `data/phone_sales.csv`.

    Parameters
    ----------
    n_items : int, default=678
        The number of phones. The paper's retailer had 2,000.
    n_periods : int, default=548
        The number of two-day periods; 548 span three years.
    random_state : int or None, default=0
        The seed. None gives different data on each call.

    Returns
    -------
    PhoneSales
        The sales and their true demand model.

    Raises
    ------
    InputError
        If `n_items` or `n_periods` is less than 1.

    Examples
    --------
    >>> make_phone_sales(n_items=5, n_periods=10).frame.shape
    (50, 11)
    """
    if n_items < 1 or n_periods < 1:
        raise InputError(
            f"n_items and n_periods must be at least 1, not {n_items} and {n_periods}."
        )
    rng = np.random.default_rng(random_state)
    phones = _draw_phones(rng, n_items, n_periods)

    age_periods = np.arange(n_periods)[:, None] - phones["launch_period"].to_numpy()
    period_index, item_index = np.nonzero(
        (age_periods >= 0) & (age_periods < phones["lifetime"].to_numpy())
    )
    rows = phones.iloc[item_index].reset_index(drop=True)
    date = pd.Timestamp("2022-01-01") + pd.to_timedelta(_PERIOD_DAYS * period_index, unit="D")
    age_days = _PERIOD_DAYS * age_periods[period_index, item_index]

    def draw_autoregression(std: float, autocorrelation: float) -> FloatArray:
        """Draw a stationary AR(1) process for each item, and return its value in each row."""
        shocks = rng.normal(0, std, (n_periods, n_items))
        shocks[1:] *= np.sqrt(1 - autocorrelation**2)
        return np.asarray(lfilter([1.0], [1.0, -autocorrelation], shocks, axis=0))[
            period_index, item_index
        ]

    day = date.day_of_year.to_numpy()
    # An annual cycle that peaks in mid-December, plus a short peak in late November.
    season = 0.12 * np.cos(2 * np.pi * (day - 350) / 365) + 0.5 * np.exp(-(((day - 330) / 7) ** 2))
    is_weekend = np.isin(date.day_of_week, (4, 5))
    obsolescence = 1 - np.exp(-age_days / 200)
    is_promoted = rng.random(len(rows)) < 0.07 + 0.3 * np.maximum(season, 0)
    competitor_gap = draw_autoregression(0.05, 0.9)

    list_price = rows["list_price"].to_numpy()
    market_price = list_price * (1 - 0.14 * obsolescence)
    discount = is_promoted * rng.uniform(0.04, 0.16, len(rows))
    price_shock = draw_autoregression(0.055, 0.6)
    price = np.round(
        market_price * np.exp(0.5 * competitor_gap + 0.08 * season + price_shock) * (1 - discount)
    )

    color_effect = rows["colour"].map(_DEMAND_EFFECT_BY_COLOR).to_numpy(float)
    truth = PhoneDemand(
        price=price,
        list_price=list_price,
        sensitivity=rows["sensitivity"].to_numpy(),
        volume=rows["volume"].to_numpy() * np.exp(draw_autoregression(0.15, 0.98)),
        context_effect=(1.15 - 0.75 * obsolescence + color_effect + season + 0.2 * is_weekend)
        + is_promoted * (0.35 + 0.5 * season)
        + 0.25 * np.tanh(competitor_gap / 0.08),
    )
    frame = pd.DataFrame(
        {
            "date": date,
            **rows[["sku", "brand", "storage_gb", "colour"]],
            "age_days": age_days,
            "competitor_price": np.round(market_price * np.exp(competitor_gap)).astype(int),
            "cost": np.round(
                market_price * rows["cost_share"] * (1 + draw_autoregression(0.02, 0.97))
            ).astype(int),
            "promotion": is_promoted.astype(int),
            "price": price.astype(int),
            # A gamma-Poisson mixture: negative binomial, with variance mean + mean^2 / 16.
            "units": rng.poisson(truth.units() * rng.gamma(16, 1 / 16, len(rows))),
        }
    )
    return PhoneSales(frame, truth)


def _draw_phones(rng: np.random.Generator, item_count: int, period_count: int) -> pd.DataFrame:
    """Draw the time-invariant attributes of each phone."""
    phones = pd.DataFrame(
        {
            "sku": [f"P{number:0{len(str(item_count))}}" for number in range(1, item_count + 1)],
            "brand": rng.choice(list(_LAUNCH_PRICE_BY_BRAND), item_count),
            "storage_gb": rng.choice(
                list(_PRICE_FACTOR_BY_STORAGE), item_count, p=[0.25, 0.4, 0.25, 0.1]
            ),
            "colour": rng.choice(list(_DEMAND_EFFECT_BY_COLOR), item_count),
            "lifetime": rng.integers(100, 180, item_count),
            "cost_share": rng.uniform(0.6, 0.72, item_count),
            "sensitivity": rng.lognormal(np.log(2.8), 0.15, item_count),
        }
    )
    # A launch may precede period 0, but each lifetime overlaps the data by at least this much.
    min_periods_on_sale = min(period_count, 30)
    phones["launch_period"] = rng.integers(
        min_periods_on_sale - phones["lifetime"], period_count - min_periods_on_sale + 1
    )
    phones["list_price"] = (
        phones["brand"].map(_LAUNCH_PRICE_BY_BRAND)
        * phones["storage_gb"].map(_PRICE_FACTOR_BY_STORAGE)
        * rng.lognormal(0, 0.15, item_count)
    )
    # Stratified sampling keeps the fraction of low-volume items at the paper's 83% for every seed.
    quantile_levels = (rng.permutation(item_count) + 0.5) / item_count
    phones["volume"] = 1.68 * np.exp(norm.ppf(quantile_levels))
    return phones
