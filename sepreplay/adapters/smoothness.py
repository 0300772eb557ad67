"""Selection of the smoothness from past sales (Bu, Simchi-Levi and Wang, section 7)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from sepfit import InputError
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_array, check_matrix, get_choice
from sepreplay.policies.contextual.asmlce import count_segments
from sepreplay.policies.contextual.grid import MAX_COEFFICIENT_COUNT, ContextGrid, make_single_group

_ORDERS = (1, 2, 3, 4)  # The candidates. Order k fits polynomials of degree k - 1.
_MIN_ROW_COUNT = 50  # A heuristic floor on the sample size for comparing the orders.
_SIGNIFICANCE_LEVEL = 0.05  # Of the F-tests of the "forward" criterion.
# By criterion, a function that selects an order from the scores of the first few `_ORDERS`.
_ORDER_SELECTORS: dict[str, Callable[[pd.DataFrame], int]] = {
    "aic": lambda scores: _ORDERS[scores["aic"].argmin()],
    "bic": lambda scores: _ORDERS[scores["bic"].argmin()],
    "forward": lambda scores: _ORDERS[
        (scores["p_value"].iloc[1:] < _SIGNIFICANCE_LEVEL).cumprod().sum()
    ],
}


@dataclass(frozen=True, eq=False)
class Smoothness:
    """The smoothness orders that `choose_smoothness` selected, and the scores of all candidates.

    Attributes
    ----------
    context : int
        The order of the context effect (the paper's k_g): the `smoothness` of the policies that
        bin contexts.
    price : int
        The order of the price effect (the paper's k_f): the `smoothness` of `asmlce`.
    table : DataFrame
        For each `effect` and candidate `smoothness`: the number of `coefficients`, `aic`, `bic`,
        and the `p_value` of the terms of the highest degree.
    """

    context: int
    price: int
    table: pd.DataFrame


class _PiecewiseBasis(NamedTuple):
    """A polynomial basis in each bin. The last `top_degree_count` monomials have the top degree."""

    bins: IntArray
    monomials: FloatArray
    top_degree_count: int

    def drop_top_degree(self) -> _PiecewiseBasis:
        return self._replace(monomials=self.monomials[:, : -self.top_degree_count])

    def build_design(self) -> FloatArray:
        bin_mask: FloatArray = self.bins[:, None] == np.unique(self.bins)
        return (bin_mask[:, :, None] * self.monomials[:, None, :]).reshape(len(bin_mask), -1)


def choose_smoothness(
    contexts: ArrayLike, price: ArrayLike, demand: ArrayLike, *, criterion: str = "bic"
) -> Smoothness:
    """Select the smoothness orders of the context and price effects from past demand.

    Demand is fitted as f(price) + g(context), both piecewise polynomials of an order from 1 to 4,
    with the number of bins that the theorems prescribe for that order. The order of g is selected
    first, with f at order 4. The order of f is then selected given that g.

    Parameters
    ----------
    contexts : array-like of shape (rows, features)
        The context of each row, scaled to [0, 1].
    price : array-like of shape (rows,)
        The price of each row.
    demand : array-like of shape (rows,)
        The observed demand of each row.
    criterion : {"bic", "aic", "forward"}, default "bic"
        "bic" and "aic" minimize that information criterion; AIC has the small-sample correction.
        "forward" raises the order while an F-test of the added terms is significant at 5%.

    Returns
    -------
    Smoothness
        The selected orders, and the scores of all candidates.

    Raises
    ------
    InputError
        If `criterion` is unknown, an array has the wrong shape or non-finite values, there are
        fewer than 50 rows, or `price` is constant.
    """
    select_order = get_choice(_ORDER_SELECTORS, criterion, "criterion")
    row_count, feature_count = (X := check_matrix(contexts, "contexts")).shape
    prices = check_array(price, (row_count,), "price")
    units = check_array(demand, (row_count,), "demand")
    if row_count < _MIN_ROW_COUNT or np.ptp(prices) == 0:
        raise InputError(
            f"Choosing the smoothness requires at least {_MIN_ROW_COUNT} rows and 2 distinct "
            f"prices, but price has {row_count:,} rows and {len(np.unique(prices)):,} distinct "
            "values."
        )

    context_bases = {
        order: _build_context_basis(X, order)
        for order in _ORDERS
        if math.comb(feature_count + order - 1, feature_count) <= MAX_COEFFICIENT_COUNT
    }
    price_bases = {
        order: _build_price_basis((prices - prices.min()) / np.ptp(prices), order)
        for order in _ORDERS
    }
    context_scores = _score_orders(
        context_bases, lambda basis: _fit_effects(basis, price_bases[_ORDERS[-1]], units)
    )
    context_order = select_order(context_scores)
    price_scores = _score_orders(
        price_bases, lambda basis: _fit_effects(context_bases[context_order], basis, units)
    )
    table = pd.concat(
        {"context": context_scores, "price": price_scores}, names=["effect", "smoothness"]
    ).astype({"coefficients": int})
    return Smoothness(context_order, select_order(price_scores), table.reset_index())


def _build_context_basis(contexts: FloatArray, order: int) -> _PiecewiseBasis:
    row_count, feature_count = contexts.shape
    grid = ContextGrid(feature_count, make_single_group(feature_count), row_count, order, 1)
    features, _ = grid.locate_rows(contexts)
    top_degree_count = math.comb(feature_count + order - 2, order - 1)
    return _PiecewiseBasis(features[:, -1].astype(np.int64), features[:, :-1], top_degree_count)


def _build_price_basis(scaled_price: FloatArray, order: int) -> _PiecewiseBasis:
    segment_count = count_segments(len(scaled_price), order, 1)
    segment = np.minimum(scaled_price * segment_count, segment_count - 1).astype(np.int64)
    return _PiecewiseBasis(
        segment, np.vander(scaled_price * segment_count - segment - 0.5, order, True), 1
    )


class _FitSummary(NamedTuple):
    squared_error: float
    coefficient_count: int
    row_count: int


def _fit_effects(
    context_basis: _PiecewiseBasis, price_basis: _PiecewiseBasis, demand: FloatArray
) -> _FitSummary:
    """Regress `demand` on both bases by least squares.

    `context_basis` may have thousands of bins, so it is partialled out bin by bin
    (Frisch-Waugh-Lovell).
    """
    residuals, context_rank = np.column_stack([demand, price_basis.build_design()]), 0
    row_order = np.argsort(context_basis.bins, kind="stable")
    for rows in np.split(row_order, np.flatnonzero(np.diff(context_basis.bins[row_order])) + 1):
        monomials = context_basis.monomials[rows]
        coefficients, _, rank, _ = np.linalg.lstsq(monomials, residuals[rows], rcond=1e-9)
        residuals[rows] -= monomials @ coefficients
        context_rank += int(rank)
    gram = residuals[:, 1:].T @ residuals
    coefficients, _, price_rank, _ = np.linalg.lstsq(gram[:, 1:], gram[:, 0], rcond=1e-11)
    errors = residuals[:, 0] - residuals[:, 1:] @ coefficients
    # Floor the squared error, so that rounding errors do not rank fits that are exact.
    min_error = 1e-20 * float(demand @ demand) + np.finfo(float).tiny
    return _FitSummary(
        max(float(errors @ errors), min_error), context_rank + int(price_rank), len(demand)
    )


def _score_orders(
    bases: dict[int, _PiecewiseBasis], fit_basis: Callable[[_PiecewiseBasis], _FitSummary]
) -> pd.DataFrame:
    """Return the scores of each basis, indexed by order."""
    return pd.DataFrame(
        {
            order: _score_fit(fit_basis(basis), fit_basis(basis.drop_top_degree()))
            for order, basis in bases.items()
        }
    ).T


def _score_fit(fit: _FitSummary, restricted_fit: _FitSummary) -> dict[str, float]:
    """Return the corrected AIC and the BIC of `fit`, and its F-test against `restricted_fit`."""
    added_df = fit.coefficient_count - restricted_fit.coefficient_count
    residual_df = fit.row_count - fit.coefficient_count
    # Below two rows per coefficient the fit nearly interpolates, and every criterion would pick it.
    if residual_df < fit.row_count / 2:
        return {"coefficients": fit.coefficient_count, "aic": np.inf, "bic": np.inf, "p_value": 1}
    deviance = fit.row_count * np.log(fit.squared_error / fit.row_count)
    f_statistic = (
        (restricted_fit.squared_error / fit.squared_error - 1) * residual_df / max(added_df, 1)
    )
    return {
        "coefficients": fit.coefficient_count,
        "aic": deviance + 2 * fit.coefficient_count * fit.row_count / (residual_df - 1),
        "bic": deviance + np.log(fit.row_count) * fit.coefficient_count,
        "p_value": float(stats.f.sf(f_statistic, added_df, residual_df)) if added_df > 0 else 1,
    }
