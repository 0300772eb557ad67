"""Estimation of the growth exponents of demand (gamma) and noise (alpha) from sales."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from sepfit import InputError, SalesTable
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_open_fraction, check_positive
from sepfit.model.links import LOG
from sepfit.model.regression import fit_ridge
from sepfit.sales.table import compute_item_codes
from sepreplay.adapters.tables import compute_period_numbers
from sepreplay.policies.growth.theory import policy_for_growth

# Jackknife blocks are consecutive periods. The minimum period count gives each block two.
_JACKKNIFE_BLOCK_COUNT, _MIN_PERIOD_COUNT = 10, 20


@dataclass(frozen=True)
class Growth:
    """Estimated growth exponents: in period t, demand scales as t^gamma and noise as t^alpha.

    Attributes
    ----------
    gamma : float
        The growth exponent of an item's expected demand.
    gamma_lower, gamma_upper : float
        The confidence interval of `gamma`.
    alpha : float
        The growth exponent of the standard deviation of an item's demand.
    alpha_lower, alpha_upper : float
        The confidence interval of `alpha`.
    """

    gamma: float
    gamma_lower: float
    gamma_upper: float
    alpha: float
    alpha_lower: float
    alpha_upper: float

    def policy(self, *, horizon_known: bool = True) -> str | None:
        """Return `policy_for_growth` for these exponents, with negative ones clipped to zero.

        Parameters
        ----------
        horizon_known : bool, default True
            Whether the policy is given the number of periods in advance.

        Returns
        -------
        str or None
            The name of the policy, or None if noise grows too fast for any policy to learn.
        """
        return policy_for_growth(
            max(self.gamma, 0), max(self.alpha, 0), horizon_known=horizon_known
        )

    def __str__(self) -> str:
        return (
            f"In the sales, demand grows as t^{self.gamma:.2f} [{self.gamma_lower:.2f}, "
            f"{self.gamma_upper:.2f}] and noise as t^{self.alpha:.2f} [{self.alpha_lower:.2f}, "
            f"{self.alpha_upper:.2f}]."
        )


def estimate_growth(sales: SalesTable, *, age: float = 1, level: float = 0.95) -> Growth:
    """Estimate the growth exponents gamma and alpha within items, controlling for price.

    Both come from Poisson regressions with item fixed effects::

        log E[units] = item effect + gamma * log t + b1 * x + b2 * x^2
        log E[residual^2] = item effect + 2 * alpha * log t + c1 * x + c2 * x^2

    Here x is the log of the price over the item's median price. The intervals come from a jackknife
    over ten blocks of consecutive periods, so they allow for serially correlated shocks and for
    shocks common to all items.

    Parameters
    ----------
    sales : SalesTable
        The sales, with at least 20 periods.
    age : float, default 1
        The value of t in the first period. The exponents depend on it, so pass the market's true
        age, in periods, if the market is older than `sales`.
    level : float, default 0.95
        The confidence level of the intervals.

    Returns
    -------
    Growth
        The exponents and their intervals.

    Raises
    ------
    InputError
        If `sales` has fewer than 20 periods, `age` is not positive, or `level` is not strictly
        between 0 and 1.
    """
    check_open_fraction(level, "level")
    periods = compute_period_numbers(sales) - 1 + check_positive(age, "age")
    unique_periods, codes = np.unique(periods, return_inverse=True)
    if len(unique_periods) < _MIN_PERIOD_COUNT:
        raise InputError(
            f"Growth cannot be estimated from {len(unique_periods)} periods; sales must have at "
            f"least {_MIN_PERIOD_COUNT}."
        )
    items, price = compute_item_codes(sales), sales.X[sales.roles["price"]].to_numpy(float)
    median_price = pd.Series(price).groupby(items).transform("median").to_numpy()
    log_ratio = np.log(
        np.divide(price, median_price, out=np.ones(len(price)), where=price * median_price > 0)
    )
    design = np.column_stack([np.log(periods), log_ratio, log_ratio**2])
    units, block = sales.y.to_numpy(float), codes * _JACKKNIFE_BLOCK_COUNT // len(unique_periods)

    estimate = _estimate_exponents(design, units, items)
    replicates = [
        _estimate_exponents(design[block != k], units[block != k], items[block != k])
        for k in range(_JACKKNIFE_BLOCK_COUNT)
    ]
    standard_error = np.sqrt((_JACKKNIFE_BLOCK_COUNT - 1) * np.var(replicates, 0))
    # The first block has by far the highest leverage on log t, so use few degrees of freedom.
    half_width = stats.t.ppf((1 + level) / 2, _JACKKNIFE_BLOCK_COUNT / 2) * standard_error
    return Growth(
        *np.column_stack([estimate, estimate - half_width, estimate + half_width]).ravel().tolist()
    )


def _estimate_exponents(design: FloatArray, units: FloatArray, items: IntArray) -> FloatArray:
    """Return `[gamma, alpha]`. The first column of `design` is log t."""
    mean_coefficients, fitted_units = _fit_poisson(design, units, items)
    variance_coefficients, _ = _fit_poisson(design, (units - fitted_units) ** 2, items)
    return np.array([mean_coefficients[0], variance_coefficients[0] / 2])


def _fit_poisson(
    design: FloatArray, target: FloatArray, items: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and fitted means of a Poisson regression with item fixed effects."""
    means = pd.Series(target).groupby(items).transform("mean").to_numpy()
    if not (has_sales := means > 0).any():
        return np.zeros(design.shape[1]), np.zeros(len(target))
    offset, weight = LOG.to_effect(means), has_sales.astype(float)
    coefficients, effect = fit_ridge(
        design, target, weight, offset, LOG, ridge=1e-14, groups=items, tolerance=1e-14
    )
    return coefficients, weight * np.exp(effect)
