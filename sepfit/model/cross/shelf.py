"""Demand as a joint function of all the rows' prices."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sepfit.core.arrays import BoolArray, FloatArray, IntArray, select_rows
from sepfit.core.differences import compute_log
from sepfit.model.cross.competitors import CompetitorResponse
from sepfit.model.cross.nests import SubstituteGroups
from sepfit.model.cross.substitution import Substitution
from sepfit.model.price.response import PriceResponse
from sepfit.model.weighted import sum_by_group


@dataclass(frozen=True)
class GainError:
    """The posterior `mean` and `standard_deviation` of true gains minus their estimates.

    The mean is not zero where the estimate of substitution is, but the data does not rule it out.
    """

    mean: FloatArray
    standard_deviation: FloatArray

    def add_variance(self, variance: FloatArray | float) -> Self:
        """Return the error plus an independent one with a mean of zero."""
        return type(self)(self.mean, np.sqrt(self.standard_deviation**2 + variance))

    def compute_bounds(self, gain: FloatArray | float, critical_value: float) -> FloatArray:
        """Return the lower and the upper bounds of an interval that includes `gain`."""
        half_width = critical_value * self.standard_deviation
        offsets = np.minimum(self.mean - half_width, 0), np.maximum(self.mean + half_width, 0)
        return np.asarray(gain + np.array(offsets))


@dataclass(frozen=True)
class ShelfResponse:
    """The joint demand of a set of rows, including substitution and competitors' reactions.

    A shelf is the items of one category in one store and period. At the rows' current prices,
    demand equals the model's prediction. `SeparableDemandRegressor.shelf_response` creates it.

    Attributes
    ----------
    own_response : PriceResponse
        Each row's response to its own price, without substitution.
    substitution : Substitution
        The coefficients of the cross-price effects, with their posterior.
    substitutes : SubstituteGroups
        Each row's shelf, product line, size and nests.
    competitors : CompetitorResponse
        The competitors' prices as a function of the rows' prices, and their effect.
    overlap : ndarray of shape (n_rows,)
        `Substitution.overlap`; 0 for an item that had no substitutes in training.
    is_net : ndarray of bool, shape (n_rows,)
        Whether the effect of the row's price on other items is counted.
    has_uncounted_substitutes : ndarray of bool, shape (n_rows,)
        Whether a row that is not `is_net` has substitutes, in these rows or in training.
    is_known_item : ndarray of bool, shape (n_rows,)
        False for an item that was not seen in training.
    usual_price : ndarray of shape (n_rows,)
        The reference price, or the median training price if the model has none.
    min_price, max_price : ndarray of shape (n_rows,)
        The supported range: the model's range of relative prices, intersected with the item's
        range of training prices .
    max_promotion_price : ndarray of shape (n_rows,)
        The 95th percentile of the relative training prices under the row's active promotion
        columns, times the reference price. It is infinite if none is active.
    """

    own_response: PriceResponse
    substitution: Substitution
    substitutes: SubstituteGroups
    competitors: CompetitorResponse
    overlap: FloatArray
    is_net: BoolArray
    has_uncounted_substitutes: BoolArray
    is_known_item: BoolArray
    usual_price: FloatArray
    min_price: FloatArray
    max_price: FloatArray
    max_promotion_price: FloatArray

    def __getitem__(self, rows: IntArray) -> Self:
        """Select the rows at the indices `rows`, which must cover whole shelves."""
        return select_rows(
            self,
            rows,
            own_response=self.own_response[rows],
            substitutes=self.substitutes[rows],
            competitors=select_rows(self.competitors, rows),
        )

    @property
    def price(self) -> FloatArray:
        """Each row's current price, the baseline for changes and gains."""
        return self.own_response.price

    @cached_property
    def diversion_weight(self) -> FloatArray:
        """Each row's weight in each nesting, with shape (n_rows, n_nestings); 0 unless `is_net`."""
        return self.substitutes.diversion_weight * self.is_net[:, None]

    @property
    def has_cross_effects(self) -> bool:
        """Whether any row's price can affect another row."""
        return bool(self.substitution.strength.any())

    def supports(self, price: FloatArray) -> BoolArray:
        """Return whether each price is in the supported range.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            One price for each row.

        Returns
        -------
        ndarray of bool, shape (n_rows,)
            True from `min_price` to `max_price`, if the row has a reference price.
        """
        excess = np.maximum(self.min_price - price, price - self.max_price)
        return (excess <= 1e-9 * np.abs(price)) & self.own_response.has_reference

    def identified(self, price: FloatArray) -> BoolArray:
        """Return whether each row's elasticity is identified at `price`.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            One price for each row.

        Returns
        -------
        ndarray of bool, shape (n_rows,)
            The `identified` column of `PriceResponse.elasticity`.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        return self.own_response.elasticity(price)["identified"].to_numpy(bool)

    def compute_effect_change(self, price: FloatArray) -> FloatArray:
        """Return the change in each row's own price effect from its current price to `price`.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            One price for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            `f(price) - f(self.price)`, on the scale of the link.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        return self.own_response.price_effect(price) - self._price_effect

    def condition_on_prices(self, price: FloatArray) -> PriceResponse:
        """Return each row's own-price response with its substitutes' prices fixed at `price`.

        The competitors' prices are fixed too; `compute_competitor_factor` has their effect.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            One price for each row.

        Returns
        -------
        PriceResponse
            The demand curves, with the cross-price effects included in `context_effect`.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        overlap_share = self.substitution.strength[0] * self.overlap
        diverted_effect = self.compute_diverted_effect(self.compute_effect_change(price))
        return replace(
            self.own_response,
            steepness=self.own_response.steepness * (1 + overlap_share),
            context_effect=self.own_response.context_effect
            - overlap_share * self._price_effect
            - diverted_effect,
        )

    def compute_diverted_effect(self, effect_change: FloatArray) -> FloatArray:
        """Return the effect that each row loses to its substitutes.

        Parameters
        ----------
        effect_change : ndarray of shape (n_rows,)
            The change in each row's own effect, on the scale of the link.

        Returns
        -------
        ndarray of shape (n_rows,)
            The loss, on the scale of the link.
        """
        return (
            self.substitutes.sum_weighted_effects(self.is_net * effect_change)
            @ self.substitution.strength
        )

    def compute_competitor_factor(self, price: FloatArray) -> FloatArray:
        """Return the factor on each row's units that is due to the competitors' prices.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            The price to which the competitors react in each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The factor, which is 1 without a competitor.
        """
        return self.competitors.compute_factor(self._compute_log_change(price))

    def hold_competitor_prices(self) -> Self:
        """Return the demand if no competitor reacts to a change from the rows' current prices.

        Returns
        -------
        ShelfResponse
            A copy without that reaction.
        """
        is_settled = np.zeros_like(self.competitors.is_settled)
        return replace(self, competitors=replace(self.competitors, is_settled=is_settled))

    def shift_effect(self, shift: FloatArray) -> Self:
        """Return the same price responses around another level of demand.

        Parameters
        ----------
        shift : ndarray of shape (n_rows,)
            The addition to each row's effect, on the scale of the link.

        Returns
        -------
        ShelfResponse
            The shifted copy.
        """
        context_effect = self.own_response.context_effect + shift
        return replace(self, own_response=replace(self.own_response, context_effect=context_effect))

    def divert_lift(self, lift: FloatArray) -> Self:
        """Return the demand net of what features and displays take from other rows.

        Parameters
        ----------
        lift : ndarray of shape (n_rows,)
            The part of each row's effect that is due to a promotion, but not to its depth.

        Returns
        -------
        ShelfResponse
            A copy in which the substitutes of those rows sell less.
        """
        diverted_effect = self.compute_diverted_effect(
            self.substitution.lift_diversion_ratio * lift
        )
        return self.shift_effect(-diverted_effect)

    def units(self, price: FloatArray) -> FloatArray:
        """Return the expected units when all rows are priced at `price`.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            One price for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            Expected units, including substitution and the competitors' reactions.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        return self.condition_on_prices(price).units(price) * self.compute_competitor_factor(price)

    def rebase_prices(self, price: FloatArray) -> Self:
        """Return the same demand with `price` as the baseline for changes and gains.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            The new current price of each row.

        Returns
        -------
        ShelfResponse
            A copy whose `price` is the argument.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        response = self.condition_on_prices(price)
        context_effect = (
            response.context_effect
            + response.price_effect(price)
            - self.own_response.price_effect(price)
        )
        followed_change = self.competitors.get_followed_change(self._compute_log_change(price))
        return replace(
            self,
            own_response=replace(self.own_response, price=price, context_effect=context_effect),
            competitors=replace(self.competitors, followed_change=followed_change),
        )

    def compute_cross_item_gain(self, marginal_value: FloatArray) -> FloatArray:
        """Return the substitutes' total gain per unit change in each row's price effect.

        Parameters
        ----------
        marginal_value : ndarray of shape (n_rows,)
            The derivative of each row's objective, such as profit, with respect to its effect.

        Returns
        -------
        ndarray of shape (n_rows,)
            Over all nestings, `-strength * diversion_weight` times the substitutes' total
            `marginal_value`.
        """
        return self._compute_strength_derivative(marginal_value) @ self.substitution.strength

    def compute_unit_derivative(self, price: FloatArray) -> FloatArray:
        """Return the derivative of each row's units with respect to its effect, f + g.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            One price for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The derivative at `price`; 0 where the units are clipped at zero.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        response = self.condition_on_prices(price)
        effect = response.context_effect + response.price_effect(price)
        exposure = response.exposure * self.compute_competitor_factor(price)
        return response.link.compute_unit_derivative(exposure, effect) * (
            response.units(price) > response.floor
        )

    def compute_gains(
        self, price: FloatArray, margin: FloatArray, old_margin: FloatArray
    ) -> FloatArray:
        """Attribute the change in each shelf's sum of `margin * units` to its rows' prices.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            The new price of each row.
        margin : ndarray of shape (n_rows,)
            The value of one unit at `price`, such as price minus cost.
        old_margin : ndarray of shape (n_rows,)
            The value of one unit at the current price.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's own gain plus the gain that its price change causes for its substitutes.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        old_response, new_response = (
            self.condition_on_prices(self.price),
            self.condition_on_prices(price),
        )
        competitor_factor = self.compute_competitor_factor(price)
        own_price_units = old_response.units(price) * competitor_factor
        cross_effect = new_response.context_effect - old_response.context_effect
        has_cross_effect = np.abs(cross_effect) > 1e-9
        secant_slope = np.where(
            has_cross_effect,
            (new_response.units(price) * competitor_factor - own_price_units)
            / np.where(has_cross_effect, cross_effect, 1),
            self.compute_unit_derivative(price),
        )
        own_gain = margin * own_price_units - old_margin * self.units(self.price)
        cross_gain = self.compute_cross_item_gain(margin * secant_slope)
        return own_gain + cross_gain * self.compute_effect_change(price)

    def compute_gain_error(
        self, price: FloatArray, margin: FloatArray, groups: IntArray, *, is_total: bool = False
    ) -> GainError:
        """Return the delta-method error of each group's sum of `compute_gains`.

        Parameters
        ----------
        price : ndarray of shape (n_rows,)
            The new price of each row.
        margin : ndarray of shape (n_rows,)
            The value of one unit at `price`.
        groups : ndarray of int, shape (n_rows,)
            Each row's group code, from 0.
        is_total : bool, default=False
            Whether the error includes what other items may lose to the rows that are not `is_net`.
            Those sales are valued at the row's own margin.

        Returns
        -------
        GainError
            The error of the price curves, of substitution and of the competitors' effect.

        Raises
        ------
        InputError
            If `price` has the wrong shape, is not finite, or is not positive under the log link.
        """
        marginal_value = margin * self.compute_unit_derivative(price)
        substitution, effect_change = self.substitution, self.compute_effect_change(price)
        strength_derivative = self._compute_strength_derivative(marginal_value)
        strength_derivative[:, 0] += self.overlap * marginal_value
        variance = self.own_response.compute_change_variance(
            price, marginal_value + strength_derivative @ substitution.strength, groups
        )
        gradient = sum_by_group(strength_derivative, groups, effect_change)
        variance += np.vecdot(gradient, gradient @ substitution.strength_covariance)
        variance += self.competitors.compute_variance(
            self._compute_log_change(price), margin * self.units(price), groups
        )
        mean = gradient @ substitution.strength_error
        if is_total:
            uncounted_gain = np.bincount(
                groups, self.has_uncounted_substitutes * marginal_value * effect_change
            )
            diversion_mean, diversion_variance = substitution.get_diversion_moments()
            mean -= diversion_mean * uncounted_gain
            variance += diversion_variance * uncounted_gain**2
        return GainError(mean, np.sqrt(variance))

    def _compute_strength_derivative(self, marginal_value: FloatArray) -> FloatArray:
        return -self.diversion_weight * self.substitutes.sum_over_substitutes(marginal_value)

    def _compute_log_change(self, price: FloatArray) -> FloatArray:
        return np.nan_to_num(compute_log(price) - compute_log(self.price))

    @cached_property
    def _price_effect(self) -> FloatArray:
        return self.own_response.price_effect(self.price)
