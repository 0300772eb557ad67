"""Each row's demand as a function of its price, with the context effect evaluated once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from sepfit.core.arrays import BoolArray, FloatArray, IntArray, select_rows
from sepfit.core.errors import InputError
from sepfit.core.grouping import factorize_pairs
from sepfit.core.parallel import map_threads
from sepfit.core.validation import check_open_fraction, check_row_values
from sepfit.model.links import LOG, Link
from sepfit.model.price.curve import PriceCurve, build_spline_basis, find_positions
from sepfit.model.weighted import sum_by_group

# The number of prices per block in `curves`, so that intermediate arrays fit in the CPU cache.
_BLOCK_PRICE_COUNT = 64_000
# `identified` requires the interval at this level to be below zero, whatever `level` is requested.
_IDENTIFICATION_LEVEL = 0.95
# A group's mean elasticity is unidentified if unidentified rows have this share of its weight.
_MAX_UNIDENTIFIED_SHARE = 0.5


@dataclass(frozen=True)
class PriceResponse:
    """The demand curves of a set of rows: `units = link(exposure, f(price) + context_effect)`.

    `SeparableDemandRegressor.price_response` returns it. Methods accept one price for all rows, one
    per row `(rows,)`, or several per row `(rows, k)`; a grid for all rows has shape `(1, k)`.
    Indexing selects rows by position.

    Attributes
    ----------
    price : ndarray of shape (rows,)
        Each row's own price.
    reference_price : ndarray of shape (rows,)
        The item's usual price; ones if the model has none.
    exposure : ndarray of shape (rows,)
        The item's usual volume; ones if the model has none.
    context_effect : ndarray of shape (rows,)
        The context effect g plus the terms of f that are constant in the price, per unit of
        exposure.
    steepness : ndarray of shape (rows,)
        The row's price effect is `max(steepness, 0)` times `curve`.
    shared_error_scale : ndarray of shape (rows,)
        The loading of `steepness` on the relative error in the overall steepness of `curve`.
    error_scales : ndarray of shape (rows, levels)
        The standard deviations of the other errors in `steepness`, one per hierarchy level.
    error_groups : ndarray of int, shape (rows, levels)
        The index of each of those errors. Rows with the same index share the error.
    promoted : ndarray of bool, shape (rows,)
        Whether a price sets the depth of a temporary cut. Otherwise it is a new regular price.
    is_unidentified : ndarray of bool, shape (rows,)
        Whether the elasticity is unidentified for a reason other than sampling error.
    has_reference : ndarray of bool, shape (rows,)
        False if the item's reference price is unknown. Its steepness is then damped.
    curve : PriceCurve
        The piecewise linear curve that all rows share, with its covariance.
    link : Link
        The identity link or the log link.
    floor : float
        The lower bound on expected units: zero, or `-inf` if a training target was negative.
    """

    price: FloatArray
    reference_price: FloatArray
    exposure: FloatArray
    context_effect: FloatArray
    steepness: FloatArray
    shared_error_scale: FloatArray
    error_scales: FloatArray
    error_groups: IntArray
    promoted: BoolArray
    is_unidentified: BoolArray
    has_reference: BoolArray
    curve: PriceCurve
    link: Link
    floor: float

    def __len__(self) -> int:
        return len(self.price)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """Return the response of the rows that a slice, an index array or a mask selects."""
        return select_rows(self, rows)

    @cached_property
    def steepness_variance(self) -> FloatArray:
        """The variance of each row's `steepness`, excluding the error of the common curve."""
        return np.asarray(np.vecdot(self.error_scales, self.error_scales))

    @property
    def min_price(self) -> FloatArray:
        """The lower end of each row's supported price range."""
        return self.reference_price * self.link.to_ratio(self.curve.knots[:1])

    @property
    def max_price(self) -> FloatArray:
        """The upper end of each row's supported price range."""
        return self.reference_price * self.link.to_ratio(self.curve.knots[-1:])

    def price_effect(self, price: ArrayLike) -> FloatArray:
        """Return the price effect f, per unit of exposure.

        Parameters
        ----------
        price : array_like
            One price for all rows, one per row `(rows,)`, or several per row: `(rows, k)` or `(1,
            k)`.

        Returns
        -------
        ndarray of shape (rows,) or (rows, k)
            The value of f at each price, without the constant terms in `context_effect`.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link.
        """
        return self._evaluate_effect(self._compute_coordinate(price)).T

    def compute_total_effect(self) -> FloatArray:
        """Return f + g at each row's own price.

        Returns
        -------
        ndarray of shape (rows,)
            The effect per unit of exposure, on the scale of the link.
        """
        return self.price_effect(self.price) + self.context_effect

    def units(self, price: ArrayLike) -> FloatArray:
        """Return the expected units at `price`.

        Parameters
        ----------
        price : array_like
            One price for all rows, one per row `(rows,)`, or several per row: `(rows, k)` or `(1,
            k)`.

        Returns
        -------
        ndarray of shape (rows,) or (rows, k)
            The expected units, which are at least `floor`.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link.
        """
        return self._compute_units(self._evaluate_effect(self._compute_coordinate(price)))

    def units_interval(
        self, price: ArrayLike, *, level: float = 0.95
    ) -> tuple[FloatArray, FloatArray]:
        """Return a confidence interval for the expected units at `price`.

        It covers the uncertainty of the curve and of the mean level, but not the noise in sales.

        Parameters
        ----------
        price : array_like
            One price for all rows, one per row `(rows,)`, or several per row: `(rows, k)` or `(1,
            k)`.
        level : float, default 0.95
            The confidence level of the interval, strictly between 0 and 1.

        Returns
        -------
        lower : ndarray of shape (rows,) or (rows, k)
            The lower bound on `units`.
        upper : ndarray of shape (rows,) or (rows, k)
            The upper bound on `units`.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link,
            or if `level` is not strictly between 0 and 1.
        """
        _, lower, upper, _ = self.curves(price, level=level)
        return lower, upper

    def supports(self, price: ArrayLike) -> BoolArray:
        """Return whether `price` is in the supported range, from `min_price` to `max_price`.

        Parameters
        ----------
        price : array_like
            One price for all rows, one per row `(rows,)`, or several per row: `(rows, k)` or `(1,
            k)`.

        Returns
        -------
        ndarray of bool, shape (rows,) or (rows, k)
            The mask of supported prices. It is false in rows where `has_reference` is false.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link.
        """
        return self._is_supported(self._compute_coordinate(price))

    def curves(
        self, price: ArrayLike, *, level: float = 0.95, n_jobs: int | None = None
    ) -> tuple[FloatArray, FloatArray, FloatArray, BoolArray]:
        """Return `units`, `units_interval` and `supports` together, faster than separate calls.

        Parameters
        ----------
        price : array_like
            One price for all rows, one per row `(rows,)`, or several per row: `(rows, k)` or `(1,
            k)`.
        level : float, default 0.95
            The confidence level of the interval, strictly between 0 and 1.
        n_jobs : int, optional
            The number of threads: one by default, and one per core for -1.

        Returns
        -------
        units : ndarray of shape (rows,) or (rows, k)
            The expected units.
        lower : ndarray of shape (rows,) or (rows, k)
            The lower bound of their confidence interval.
        upper : ndarray of shape (rows,) or (rows, k)
            The upper bound of their confidence interval.
        is_supported : ndarray of bool, shape (rows,) or (rows, k)
            Whether each price is in the supported range.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link,
            or if `level` is not strictly between 0 and 1.
        """
        prices, critical_value = self._validate_prices(price), self.compute_critical_value(level)
        prices = np.broadcast_to(prices, (len(self), *prices.shape[1:]))
        units, lower, upper = np.empty((3, *prices.shape))
        is_supported = np.empty(prices.shape, bool)

        def fill_block(rows: slice) -> None:
            units[rows], lower[rows], upper[rows], is_supported[rows] = self[rows]._compute_curves(
                prices[rows], critical_value
            )

        block_row_count = max(_BLOCK_PRICE_COUNT * len(self) // max(prices.size, 1), 1)
        map_threads(
            fill_block,
            [
                slice(start, start + block_row_count)
                for start in range(0, len(self), block_row_count)
            ],
            n_jobs,
        )
        return units, lower, upper, is_supported

    def elasticity(self, price: ArrayLike, *, level: float = 0.95) -> pd.DataFrame:
        """Return the price elasticity at one price per row, with its confidence interval.

        See `SeparableDemandRegressor.elasticity` for the definition.

        Parameters
        ----------
        price : float or array_like of shape (rows,)
            The price at which to evaluate each row.
        level : float, default 0.95
            The confidence level of the interval, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            The columns `elasticity`, `elasticity_lower`, `elasticity_upper` and `identified`, which
            is tested at the 95% level whatever `level` is.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link,
            or if `level` is not strictly between 0 and 1.
        """
        curve, coordinate = self.curve, self._compute_coordinate(price)
        weights = curve.compute_slope_weights(coordinate)
        slope = self._clipped_steepness * (weights @ curve.slopes)
        # Test the unconstrained estimate, so that clipping at zero cannot make it significant.
        unconstrained_slope = np.maximum(
            self.steepness * (weights @ curve.slopes),
            self._clipped_steepness * (weights @ curve.unconstrained_slopes),
        )
        variance = self._compute_row_variance(
            weights @ curve.slopes,
            curve.compute_variance(weights) + weights @ curve.discretization_variance,
            weights @ (curve.covariance @ curve.slope_scale_gradient),
        )
        standard_error = np.sqrt(variance)
        margin = self.compute_critical_value(level) * standard_error
        elasticity_per_slope = self._get_elasticity_per_slope(price)
        bounds = elasticity_per_slope * np.array([slope - margin, unconstrained_slope + margin])
        is_significant = (elasticity_per_slope > 0) & (
            unconstrained_slope
            + self.compute_critical_value(_IDENTIFICATION_LEVEL) * standard_error
            < 0
        )
        return pd.DataFrame(
            {
                "elasticity": elasticity_per_slope * slope,
                "elasticity_lower": bounds.min(axis=0),
                "elasticity_upper": bounds.max(axis=0),
                "identified": is_significant
                & self._is_supported(coordinate)
                & ~self.is_unidentified,
            }
        )

    def best_price(
        self,
        cost: ArrayLike | None = 0.0,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> FloatArray:
        """Return each row's profit-maximizing price in `[low, high]`.

        The maximum of `(price - cost) * units` is exact: it is the best of the prices from
        `find_candidate_prices`.

        Parameters
        ----------
        cost : float or array_like of shape (rows,) or None, default 0.0
            The unit cost. Zero or None maximizes revenue.
        low : float or array_like of shape (rows,), optional
            The lower bound on the price; `min_price` by default.
        high : float or array_like of shape (rows,), optional
            The upper bound on the price; `max_price` by default.

        Returns
        -------
        ndarray of shape (rows,)
            The optimal prices.

        Raises
        ------
        InputError
            If an argument is not numeric, not finite or of another shape, if `low` exceeds `high`,
            or if `low` is not positive under the log link.
        """
        cost = check_row_values(0.0 if cost is None else cost, len(self), "cost")
        candidates = self.find_candidate_prices(cost, low, high)
        profit = (candidates - cost) * self.units(candidates.T).T
        return np.asarray(candidates[profit.argmax(axis=0), np.arange(len(self))])

    def find_candidate_prices(
        self, cost: FloatArray, low: ArrayLike | None, high: ArrayLike | None
    ) -> FloatArray:
        """Return prices that include every local maximum of profit in `[low, high]`.

        They are the bounds, the knots of f, and the one stationary point that each piece can have.

        Parameters
        ----------
        cost : ndarray of shape (rows,)
            The unit cost.
        low : float or array_like of shape (rows,) or None
            The lower bound on the price; None means `min_price`.
        high : float or array_like of shape (rows,) or None
            The upper bound on the price; None means `max_price`.

        Returns
        -------
        ndarray of shape (k, rows)
            The candidates, unsorted and clipped to the bounds.

        Raises
        ------
        InputError
            If a bound is not numeric, not finite or of another shape, or if `low` exceeds `high`.
        """
        low = check_row_values(self.min_price if low is None else low, len(self), "low")
        high = check_row_values(self.max_price if high is None else high, len(self), "high")
        if (low > high).any():
            raise InputError(
                f"low is above high in row {np.argmax(low > high)}. Pass low <= high in every row."
            )

        knots = self.curve.knots[:, None]
        slopes = self.curve.slopes[:, None] * self._clipped_steepness
        with np.errstate(all="ignore"):  # a piece with zero slope has no stationary point
            knot_ratios = self.link.to_ratio(knots) * np.ones(len(self))
            knot_effects = self._evaluate_effect(knots[:-1]) + self.context_effect
            stationary_ratios = self.link.find_stationary_ratio(
                knot_ratios[:-1], knot_effects, slopes, cost / self.reference_price
            )
            candidates = np.vstack([knot_ratios, stationary_ratios]) * self.reference_price
        return np.vstack([low, high, np.clip(np.nan_to_num(candidates), low, high)])

    def compute_change_variance(
        self, price: FloatArray, weight: FloatArray, groups: IntArray
    ) -> FloatArray:
        """Return the variance of each group's weighted sum of changes in the price effect.

        Parameters
        ----------
        price : ndarray of shape (rows,)
            The new prices. Changes are relative to the rows' own prices.
        weight : ndarray of shape (rows,)
            The weight of each row's change.
        groups : ndarray of int, shape (rows,)
            Each row's group index, from zero.

        Returns
        -------
        ndarray of shape (groups,)
            The variance of `sum(weight * (f(price) - f(self.price)))` in each group.

        Raises
        ------
        InputError
            If `price` has an invalid shape, is not finite, or is not positive under the log link.
        """
        new_basis, old_basis = (
            build_spline_basis(self.curve.knots, self._compute_coordinate(prices))
            for prices in (price, self.price)
        )
        return self._compute_sum_variance(weight[:, None] * (new_basis - old_basis), groups)

    def average_elasticity(
        self, weight: FloatArray, groups: IntArray, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Return each group's weighted mean elasticity at the rows' own prices.

        Parameters
        ----------
        weight : ndarray of shape (rows,)
            The weight of each row. A row whose elasticity is undefined gets none.
        groups : ndarray of int, shape (rows,)
            Each row's group index, from zero.
        level : float, default 0.95
            The confidence level of the interval, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            One row per group, with the columns of `elasticity`. `identified` is false if rows with
            `is_unidentified` have at least half of the group's weight.

        Raises
        ------
        InputError
            If `level` is not strictly between 0 and 1, or if a row's own price is not positive
            under the log link.
        """
        elasticity_per_slope = self._get_elasticity_per_slope(self.price)
        weight = np.where(np.isnan(elasticity_per_slope), 0, weight)
        group_weight = np.bincount(groups, weight)
        weight_share = weight / np.where(group_weight > 0, group_weight, np.nan)[groups]
        slope_weights = self.curve.compute_slope_weights(self._compute_coordinate(self.price))
        slope_weights *= (weight_share * np.nan_to_num(elasticity_per_slope))[:, None]
        mean = np.bincount(groups, self._clipped_steepness * (slope_weights @ self.curve.slopes))
        standard_error = np.sqrt(self._compute_sum_variance(slope_weights, groups))
        is_identifiable = (
            np.bincount(groups, weight_share * self.is_unidentified) < _MAX_UNIDENTIFIED_SHARE
        )
        is_significant = (
            mean + self.compute_critical_value(_IDENTIFICATION_LEVEL) * standard_error < 0
        )
        return pd.DataFrame(
            {
                "elasticity": mean,
                "elasticity_lower": mean - self.compute_critical_value(level) * standard_error,
                "elasticity_upper": mean + self.compute_critical_value(level) * standard_error,
                "identified": is_identifiable & is_significant,
            }
        )

    def sample(self, random_state: int | np.random.Generator | None = None) -> Self:
        """Return the response under one random draw of the curve and of each row's steepness.

        Parameters
        ----------
        random_state : int or numpy.random.Generator, optional
            The seed or generator of the draw. By default the draw is not reproducible.

        Returns
        -------
        PriceResponse
            The same rows, with the sampled `curve` and `steepness`.
        """
        rng = np.random.default_rng(random_state)
        curve = self.curve.draw_sample(rng)
        curve_error = float(self.curve.slope_scale_gradient @ (curve.slopes - self.curve.slopes))
        draws = rng.standard_normal(self.error_groups.max(initial=0) + 1)
        group_error = np.vecdot(self.error_scales, draws[self.error_groups])
        # The sampled curve already has `curve_error`, so divide it out of the steepness.
        steepness = (self.steepness + self.shared_error_scale * curve_error + group_error) / max(
            1 + curve_error, 1e-3
        )
        return replace(self, curve=curve, steepness=steepness)

    def compute_critical_value(self, level: float) -> float:
        """Return the half-width of a two-sided t interval, in standard errors.

        Parameters
        ----------
        level : float
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        float
            The `(1 + level) / 2` quantile of the t distribution with `curve.degrees_of_freedom`.

        Raises
        ------
        InputError
            If `level` is not strictly between 0 and 1.
        """
        level = check_open_fraction(level, "level")
        return float(stats.t.ppf((1 + level) / 2, self.curve.degrees_of_freedom))

    def _get_elasticity_per_slope(self, price: ArrayLike) -> FloatArray:
        effect = self._evaluate_effect(self._compute_coordinate(price)) + self.context_effect
        return self.link.compute_elasticity_per_slope(
            np.asarray(price, float) / self.reference_price, effect
        )

    def _compute_sum_variance(self, weights: FloatArray, groups: IntArray) -> FloatArray:
        """Return the variance of each group's sum of `steepness * (weights @ curve.slopes)`."""
        curve, curve_value = self.curve, weights @ self.curve.slopes
        variance = curve.compute_variance(
            sum_by_group(self._compute_shared_error_weights(weights), groups)
        )
        variance += (
            curve.relative_variance
            * np.bincount(groups, self._clipped_steepness * curve_value) ** 2
        )
        for scales, error_groups in zip(self.error_scales.T, self.error_groups.T, strict=True):
            pairs = factorize_pairs(groups, error_groups)
            pair_groups = groups[~pd.Index(pairs).duplicated()]
            variance += np.bincount(pair_groups, np.bincount(pairs, curve_value * scales) ** 2)
        return variance

    def _compute_curves(
        self, prices: FloatArray, critical_value: float
    ) -> tuple[FloatArray, FloatArray, FloatArray, BoolArray]:
        curve, coordinate = self.curve, self._compute_coordinate(prices)
        curve_value = curve.evaluate_position(position := find_positions(curve.knots, coordinate))
        centered_value = curve_value - (curve.first_knot_value + curve.center @ curve.slopes)
        variance = (
            self._compute_row_variance(centered_value, *curve.compute_error_moments(position))
            + curve.level_variance
        )
        effect, margin = self._clipped_steepness * curve_value, critical_value * np.sqrt(variance)
        return (
            self._compute_units(effect),
            self._compute_units(effect - margin),
            self._compute_units(effect + margin),
            self._is_supported(coordinate),
        )

    def _compute_coordinate(self, price: ArrayLike) -> FloatArray:
        """Return the link's price coordinate, with rows on the last axis for broadcasting."""
        ratio = np.divide(self._validate_prices(price).T, self.reference_price, order="C")
        return self.link.to_coordinate(ratio)

    def _validate_prices(self, price: ArrayLike) -> FloatArray:
        prices = np.asarray(price, float)
        if prices.ndim > 2 or (prices.ndim and len(prices) not in (1, len(self))):
            raise InputError(
                f"Prices of shape {prices.shape} do not fit {len(self)} rows. Give one price, one "
                "per row, or an array of shape (rows, k) or (1, k)."
            )
        if not np.isfinite(prices).all():
            raise InputError(
                f"price must not be missing or infinite, but has {prices[~np.isfinite(prices)][0]}."
            )
        if self.link is LOG and (prices <= 0).any():
            raise InputError(f"The log link needs prices above zero, not {prices.min():g}.")
        return prices

    @property
    def _clipped_steepness(self) -> FloatArray:
        return np.maximum(self.steepness, 0)

    def _evaluate_effect(self, coordinate: FloatArray) -> FloatArray:
        return self._clipped_steepness * self.curve(coordinate)

    def _is_supported(self, coordinate: FloatArray) -> BoolArray:
        knots = self.curve.knots
        tolerance = 1e-9 * np.ptp(knots)
        is_in_range = (knots[0] - tolerance <= coordinate) & (coordinate <= knots[-1] + tolerance)
        return np.asarray(is_in_range & self.has_reference).T

    def _compute_row_variance(
        self, curve_value: FloatArray, value_variance: FloatArray, steepness_covariance: FloatArray
    ) -> FloatArray:
        """Return the variance of `steepness * curve_value`, for a value linear in the slopes.

        `value_variance` is the variance of `curve_value`, and `steepness_covariance` its covariance
        with the curve's overall steepness. The quadratic form in `_compute_shared_error_weights` is
        expanded, to avoid allocating those weights.
        """
        curve, steepness = self.curve, self._clipped_steepness
        unshared_steepness = steepness - self.shared_error_scale
        variance = curve_value * (
            unshared_steepness**2 * curve.compute_variance(curve.slope_scale_gradient)
            + self.steepness_variance
            + steepness**2 * curve.relative_variance
        )
        variance -= 2 * steepness * unshared_steepness * steepness_covariance
        variance *= curve_value
        variance += steepness**2 * value_variance
        return np.maximum(variance, 0, out=variance)

    def _compute_shared_error_weights(self, weights: FloatArray) -> FloatArray:
        """Return the gradient of `steepness * (weights @ slopes)` in the common curve's slopes.

        An error in the curve's overall steepness affects a row only by its `shared_error_scale`.
        """
        unshared_effect = (self._clipped_steepness - self.shared_error_scale) * (
            weights @ self.curve.slopes
        )
        return (
            self._clipped_steepness[:, None] * weights
            - unshared_effect[..., None] * self.curve.slope_scale_gradient
        )

    def _compute_units(self, price_effect: FloatArray) -> FloatArray:
        units = self.link.to_units(self.exposure, price_effect + self.context_effect)
        return np.maximum(units, self.floor, out=units).T
