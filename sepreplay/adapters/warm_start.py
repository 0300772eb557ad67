"""Conversion of a fitted model's response to a `WarmStart` for the `adaptive` policy."""

import numpy as np
from numpy.typing import ArrayLike

from sepfit import InputError, PriceResponse
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_matrix, check_row_values
from sepreplay.policies.adaptive.additive_function import (
    AdditiveFunction,
    compute_bin_edges,
    find_bins,
)
from sepreplay.policies.adaptive.backfitting import Backfitter, BinnedRows, Hyperpriors
from sepreplay.policies.adaptive.warm_start import WarmStart
from sepreplay.policies.terms import Terms

# The size of `WarmStart.draws`: the prices in its grid, and the posterior draws of the curve.
_PRICE_COUNT, _DRAW_COUNT = 49, 60
# Subsample sizes that bound the run time: for the whole warm start, and for each posterior draw.
_MAX_ROW_COUNT, _DRAW_ROW_COUNT = 50_000, 1000
# Backfitting heuristics. A row's precision is this factor over the variance of the target, as if a
# quarter of that were noise. A higher factor, or more basis functions or sweeps, fits more closely.
_PRECISION_FACTOR, _BASIS_COUNT, _SWEEP_COUNT = 4, 16, 6


def warm_start(
    response: PriceResponse,
    contexts: ArrayLike | None = None,
    terms: Terms | None = None,
    *,
    volume: ArrayLike = 1,
    random_state: int | None = 0,
) -> WarmStart:
    """Build a prior for the `adaptive` policy from a fitted model's response on past rows.

    Parameters
    ----------
    response : PriceResponse
        The result of `model.price_response(X)`.
    contexts : array-like of shape (rows, features), optional
        The contexts of the same rows, as the policy would receive them. Without them, only the
        demand curve and the differences between items are transferred.
    terms : Terms, optional
        The terms of the same rows. Only `item` and `reference_price` are used. The reference price
        defaults to the model's, if it has one.
    volume : float or array-like of shape (rows,), default 1
        The divisor that converts each row's units to the demand that the policy learns.
    random_state : int or None, default 0
        The seed for subsampling rows and for the posterior draws.

    Returns
    -------
    WarmStart
        The value for the `warm_start` option of `adaptive`.

    Raises
    ------
    InputError
        If `response` is empty or not a `PriceResponse`; if `contexts`, `terms` or `volume` has
        missing values or another number of rows; or if a volume or reference price is not positive.
    """
    if not isinstance(response, PriceResponse) or not len(response):
        raise InputError(
            "response must be the result of `model.price_response(X)` for at least one row of X."
        )
    row_count, terms, rng = len(response), terms or Terms(), np.random.default_rng(random_state)
    X = np.zeros((row_count, 0)) if contexts is None else check_matrix(contexts, "contexts")
    if len(X) != row_count:
        raise InputError(f"contexts has {len(X):,} rows, but the response has {row_count:,}.")
    has_reference = terms.reference_price is not None
    reference_price = (
        terms.get_positive_values("reference_price", row_count)
        if has_reference
        else response.reference_price
    )
    labels, items = np.unique(terms.get_labels("item", row_count), return_inverse=True)
    if (volumes := check_row_values(volume, row_count, "volume")).min() <= 0:
        raise InputError(f"volume must be above zero, but its minimum is {volumes.min():g}.")

    rows = np.sort(rng.permutation(row_count)[:_MAX_ROW_COUNT])
    response, reference_price = response[rows], reference_price[rows, None]
    low, high = np.median([response.min_price, response.max_price] / reference_price.T, axis=1)
    prices, is_log = np.linspace(low, high, _PRICE_COUNT), response.link.name == "log"
    usual_price = reference_price * np.median(response.price / reference_price[:, 0])
    scale = 1 / volumes[rows, None]
    scale /= np.abs(response.units(usual_price) * scale).mean() or 1.0

    def compute_effect(
        model: PriceResponse, price: FloatArray, rows: IntArray | slice = slice(None)
    ) -> FloatArray:
        demand = model.units(price[rows]) * scale[rows]
        return np.log(demand) if is_log else demand

    level, price_grid = compute_effect(response, usual_price), reference_price * prices
    price_effect = compute_effect(response, price_grid) - level
    curve = price_effect.mean(axis=0)
    steepness = price_effect @ curve / (curve @ curve or 1.0)

    draw_rows = np.sort(rng.permutation(len(rows))[:_DRAW_ROW_COUNT])
    subsample = response[draw_rows]
    draws = np.array(
        [
            compute_effect(subsample.sample(rng), price_grid, draw_rows).mean(axis=0)
            for _ in range(_DRAW_COUNT)
        ]
    )

    edges = compute_bin_edges(X[rows])
    level_function, _ = _fit_additive_function(edges, X[rows], items[rows], level[:, 0])
    steepness_function, residual_variance = _fit_additive_function(
        edges, X[rows], items[rows], steepness
    )
    posterior_variance = np.mean(response.steepness_variance) / (
        np.mean(response.steepness) ** 2 or 1.0
    )
    return WarmStart(
        prices=prices,
        draws=curve + draws - draws.mean(axis=0),
        edges=edges,
        level=level_function,
        steepness=steepness_function,
        items={label: k for k, label in enumerate(labels[: items[rows].max() + 1].tolist())},
        steepness_variance=float(posterior_variance + residual_variance),
        is_log=is_log,
        is_relative=has_reference or bool((reference_price != 1).any()),
    )


def _fit_additive_function(
    edges: FloatArray, contexts: FloatArray, items: IntArray, target: FloatArray
) -> tuple[AdditiveFunction, float]:
    """Backfit `target` on contexts and items, and return the function and its residual variance."""
    weight = np.full(len(target), _PRECISION_FACTOR / (target.var() + 1e-8))
    rows = BinnedRows(*find_bins(edges, contexts), items.astype(np.int32), time_index=None)
    backfitter = Backfitter(rows, weight, weight * target, Hyperpriors(basis_count=_BASIS_COUNT))
    for _ in range(_SWEEP_COUNT):
        backfitter.run_sweep()
    return backfitter.build_function(), float(np.var(target - backfitter.compute_fitted()))
