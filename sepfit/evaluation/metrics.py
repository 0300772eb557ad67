"""The metrics of Table 1."""

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray

PRICE_STEP = 0.05  # The relative finite-difference step, wide enough to cross a tree's splits.
# More bootstrap samples reduce the Monte Carlo error of an interval. Consecutive periods are merged
# into at most `_MAX_BLOCK_COUNT` blocks, which bounds the memory for the resampling weights.
_BOOTSTRAP_SAMPLE_COUNT, _MAX_BLOCK_COUNT = 2000, 1000


def compute_forecast_errors(
    actual: FloatArray, predicted: FloatArray, periods: IntArray
) -> dict[str, float]:
    """Return the paper's three error metrics and the weighted absolute percentage error.

    `mean_r2` is the mean of the within-period R², over the periods in which `actual` varies.
    `periods` holds consecutive codes from 0.
    """
    squared_errors = (actual - predicted) ** 2
    period_mean = np.bincount(periods, actual) / np.bincount(periods)
    total_squares = np.bincount(periods, (actual - period_mean[periods]) ** 2)
    has_variance = total_squares > 0
    r2 = 1 - np.bincount(periods, squared_errors)[has_variance] / total_squares[has_variance]
    return {
        "mse": squared_errors.mean(),
        "squared_error_std": squared_errors.std(),
        "mean_r2": r2.mean() if len(r2) else np.nan,
        "wape": np.abs(actual - predicted).sum() / (actual.sum() or np.nan),
    }


def compute_price_sensitivity(
    at_lower_price: pd.DataFrame, predicted: pd.DataFrame, at_higher_price: pd.DataFrame
) -> pd.DataFrame:
    """Return each model's median elasticity and its share of non-decreasing responses.

    Each argument has one column of predictions for each model, at the prices times
    `1 - PRICE_STEP`, 1 and `1 + PRICE_STEP`. The elasticity is their central difference.
    """
    elasticity = (at_higher_price - at_lower_price) / (
        2 * PRICE_STEP * predicted.where(predicted > 0)
    )
    return pd.DataFrame(
        {
            "median_elasticity": elasticity.median(),
            "flat_or_rising_share": (at_higher_price >= at_lower_price).mean(),
        }
    )


def compute_error_ratios(
    squared_errors: pd.DataFrame, baseline: str, periods: IntArray, seed: int
) -> pd.DataFrame:
    """Return each model's mean squared error relative to that of the column `baseline`.

    The 95% interval is from a percentile bootstrap over `periods`, and is NaN for a single period.
    """
    period_count = int(periods.max()) + 1
    totals = squared_errors.groupby(
        periods * min(period_count, _MAX_BLOCK_COUNT) // period_count
    ).sum()
    resample_counts = np.random.default_rng(seed).multinomial(
        len(totals), np.full(len(totals), 1 / len(totals)), _BOOTSTRAP_SAMPLE_COUNT
    )
    resampled = pd.DataFrame(resample_counts @ totals.to_numpy(), columns=totals.columns)
    ratios = resampled.div(resampled[baseline], axis=0) * (1 if len(totals) > 1 else np.nan)
    return pd.DataFrame(
        {
            "mse_ratio": totals.sum() / totals[baseline].sum(),
            "mse_ratio_lower": ratios.quantile(0.025),
            "mse_ratio_upper": ratios.quantile(0.975),
        }
    )
