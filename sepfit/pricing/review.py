"""Recommended prices for the rows of X."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.errors import InputError, format_count
from sepfit.core.labels import get_any_active_mask
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.aggregates import ReviewTotals, compute_category_elasticities
from sepfit.pricing.amounts import Amount, broadcast_amount, fill_costs_from_margin, impute_costs
from sepfit.pricing.explanations import (
    describe_competitors,
    describe_objective,
    describe_substitution,
    explain_holds,
    explain_prices,
    list_warnings,
)
from sepfit.pricing.limits import PriceLimits
from sepfit.pricing.rules import MAX_CHANGE_RULE, PriceRules, compute_price_groups
from sepfit.pricing.search import ProfitObjective, choose_prices, merge_groupings
from sepfit.rendering.tables import render_notebook_html
from sepfit.sales.panel.regular_prices import is_discounted

_MAX_LISTED_CATEGORIES = 5  # Keeps the summary short; `PriceReview.categories` has all of them.


@dataclass(frozen=True, eq=False)
class PriceReview:
    """Recommended prices with their totals and assumptions.

    Attributes
    ----------
    prices : DataFrame
        One row for each priced row, with the columns described in `recommend_prices`.
    totals : ReviewTotals
        The total gain, and the fractions of prices that change and that are capped.
    categories : DataFrame
        Each category's `elasticity` to a uniform price change, with its interval, and the mean
        own-price `item_elasticity`.
    objective : {"profit", "revenue"}
        The quantity in which gains are measured.
    assumptions : list of str
        The assumptions and warnings, as text for display.
    """

    prices: pd.DataFrame
    totals: ReviewTotals
    categories: pd.DataFrame
    objective: str
    assumptions: list[str]

    def summary(self) -> list[str]:
        """Describe the assumptions, the category elasticities and the totals.

        Returns
        -------
        list of str
            Sentences for display. At most five categories are listed.
        """
        totals, categories = self.totals, self.categories.dropna().head(_MAX_LISTED_CATEGORIES)
        sentences = [
            f'Category "{name}" has an elasticity of {elasticity:.2f} '
            f"[{lower:.2f}, {upper:.2f}], and its items one of {item_elasticity:.2f}."
            for name, item_elasticity, elasticity, lower, upper in categories.itertuples(
                index=False
            )
        ]
        sentences.append(
            f"Of {format_count(len(self.prices), 'price')}, {totals.changed_share:.0%} change and "
            f"{totals.capped_share:.0%} stop at the largest change allowed."
        )
        if not np.isnan(totals.gain):
            sentences.append(
                f"The net gain in {self.objective} is {totals.gain:,.2f} "
                f"[{totals.gain_lower:,.2f}, {totals.gain_upper:,.2f}]"
                + ("." if np.isnan(totals.gain_share) else f", or {totals.gain_share:.1%}.")
            )
        return [*self.assumptions, *sentences]

    def _repr_html_(self) -> str:
        return render_notebook_html(self.summary(), self.prices)


def recommend_prices(
    model: SeparableDemandRegressor,
    X: Any,
    *,
    cost: Amount | None = None,
    max_change: float | None = 0.1,
    **options: Any,
) -> pd.DataFrame:
    """Return the prices that maximize profit, net of substitution between the rows of `X`.

    Parameters
    ----------
    model : SeparableDemandRegressor
        A fitted model.
    X : DataFrame or array-like of shape (n_rows, n_features)
        The rows to price, at their current prices. Include all items of each category and period.
    cost : float, array-like of shape (n_rows,) or str, optional
        The unit cost, or the name of its column in `X`.
    max_change : float or None, default=0.1
        The maximum relative change of the regular price. None removes the limit.
    **options : dict
        Other keyword arguments of `review_prices`, which also returns the totals.

    Returns
    -------
    DataFrame
        Indexed like `X`: `price`, `recommended_price` and `change_share`; `expected_units`,
        `expected_revenue` and `expected_profit` at the recommended prices; the `gain` from the
        row's change, with its interval; `gain_basis`, "net" or "item alone"; and `reason`. With
        promotions, there is also `discount_share`. Rows without a cost are held, and get the
        largest feasible cut and rise with their break-even margins.

    Raises
    ------
    InputError
        If `X`, an amount or a rule is invalid, as in `review_prices`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"price": rng.uniform(1, 3, 2000)})
    >>> model = SeparableDemandRegressor().fit(X, rng.poisson(900 * X["price"] ** -2))
    >>> prices = recommend_prices(model, pd.DataFrame({"price": [1.5, 2.7]}), cost=1)
    >>> prices[["recommended_price", "reason"]].round(2)
       recommended_price          reason
    0               1.65  largest change
    1               2.43  largest change
    """
    return review_prices(model, X, cost=cost, max_change=max_change, **options).prices


def review_prices(
    model: SeparableDemandRegressor,
    X: Any,
    *,
    cost: Amount | None = None,
    margin: float | None = None,
    objective: str = "profit",
    regular_price: Amount | None = None,
    promoted: ArrayLike | None = None,
    competitor_reaction: bool = True,
    level: float = 0.95,
    **rules: Any,
) -> PriceReview:
    """Recommend prices for the rows of `X`, with their totals and assumptions.

    An amount is a scalar, one value for each row, or the name of a column of `X`. That column need
    not be a feature of the model.

    Parameters
    ----------
    model : SeparableDemandRegressor
        A fitted model.
    X : DataFrame or array-like of shape (n_rows, n_features)
        The rows to price, at their current prices. Include all items of each category and period.
    cost : float, array-like of shape (n_rows,) or str, optional
        The unit cost, as an amount.
    margin : float, optional
        The margin at the item's usual price, as a fraction. It fills missing costs.
    objective : {"profit", "revenue"}, default="profit"
        The quantity to maximize.
    regular_price : float, array-like of shape (n_rows,) or str, optional
        The undiscounted price, as an amount. Default: the model's `regular_price` column.
    promoted : bool or array-like of shape (n_rows,), optional
        The rows whose discount from `regular_price` is optimized. For other rows, a new price is
        permanent. Default: rows with an active promotion column or a discount of at least 5%.
    competitor_reaction : bool, default=True
        Whether units and gains are those after the competitors have followed a lasting change.
    level : float, default=0.95
        The confidence level of the intervals.
    **rules : dict
        Constraints on the prices:

        - `max_change` (default 0.1): the maximum relative change of the regular price, or None.
        - `max_discount` (default 0.5): the maximum discount of a promotion.
        - `confidence` (default 0.8): the probability of a positive gain that a change requires.
          At 0.975, the whole 95% interval of the gain must be above zero.
        - `floor`, `ceiling`: the minimum and maximum price, as amounts.
        - `min_margin`: the minimum of `(price - cost) / price`.
        - `endings`, `step`: new prices have one of `endings`, such as `[0.49, 0.99]`, or else are
          multiples of `step`. By default they are not rounded.
        - `price_by`: columns, such as a zone or a product line, whose groups share one price.

    Returns
    -------
    PriceReview
        The recommended prices, totals, category elasticities and assumptions.

    Raises
    ------
    InputError
        If `X` lacks a training column or has a non-positive price, an amount is negative or has the
        wrong shape, an option is out of range, `floor` exceeds `ceiling`, or `min_margin` is set
        without any cost.
    TypeError
        If `rules` has an unknown keyword.
    """
    if objective not in ("profit", "revenue"):
        raise InputError(f'objective must be "profit" or "revenue", not {objective!r}.')
    frame, roles = model.align_columns(X), model.schema_.roles
    if (is_non_positive := roles.get_prices(frame) <= 0).any():
        raise InputError(
            f"The price at index {frame.index[is_non_positive][0]} is not above zero. Correct "
            f'column "{roles.price}", or drop that row.'
        )
    regular_prices = broadcast_amount(
        roles.regular_price if regular_price is None else regular_price, frame, "regular_price"
    )
    if promoted is None:
        promoted = get_any_active_mask(frame, roles.promotion) | is_discounted(
            roles.get_prices(frame), regular_prices
        )
    promoted = (broadcast_amount(promoted, frame, "promoted") > 0) & (regular_prices > 0)
    shelf = model.shelf_response(X, promoted=promoted, regular_price=regular_prices)
    shelf = shelf if competitor_reaction else shelf.hold_competitor_prices()
    costs = fill_costs_from_margin(broadcast_amount(cost, frame, "cost"), shelf.usual_price, margin)

    price_rules = PriceRules(**rules)
    price_groups = compute_price_groups(frame, roles, price_rules.price_by)
    bounds = price_rules.compute_bounds(frame, shelf, costs, regular_prices, promoted)
    limits = PriceLimits.from_bounds(shelf.price, *bounds, price_groups, price_rules.ladder)
    linked_groups = merge_groupings(price_groups, shelf.substitutes.line)
    objective_costs = costs if objective == "profit" else np.zeros(len(frame))
    is_cost_missing = np.isnan(objective_costs)
    hold_reasons = explain_holds(shelf, limits, is_cost_missing, price_groups, linked_groups)

    if is_cost_missing.all():
        price, totals = shelf.price, ReviewTotals()
        table = _tabulate_expectations(shelf, price, costs).drop(columns="expected_profit")
        reason = np.full(len(frame), "held: no cost")
    else:
        profit_objective = _build_objective(
            shelf, objective_costs, np.where(promoted, regular_prices, np.nan), model.dip_
        )
        price, is_uncertain = choose_prices(
            profit_objective, limits, linked_groups, hold_reasons == "", price_rules.confidence
        )
        totals = ReviewTotals.from_prices(
            profit_objective,
            price,
            limits.find_binding_rule(price) == MAX_CHANGE_RULE,
            model.noise_,
            level,
        )
        table = _tabulate_expectations(shelf, price, costs).join(
            _tabulate_gains(profit_objective, price, level)[~is_cost_missing]
        )
        reason = explain_prices(
            shelf.price, price, limits, hold_reasons, is_uncertain, linked_groups
        )
    if promoted.any():
        table.insert(3, "discount_share", np.where(promoted, 1 - price / regular_prices, np.nan))
    if is_cost_missing.any():
        table = table.join(
            _tabulate_break_even_margins(
                shelf, limits, is_cost_missing & shelf.identified(shelf.price)
            )
        )
    table = table.assign(gain_basis=np.where(shelf.is_net, "net", "item alone"), reason=reason)

    return PriceReview(
        prices=table.set_axis(frame.index),
        totals=totals,
        categories=compute_category_elasticities(
            shelf.hold_competitor_prices(), frame[roles.category], level
        ),
        objective=objective,
        assumptions=[
            describe_objective(objective, is_cost_missing, margin),
            *describe_substitution(model),
            *describe_competitors(
                model, "Gains are those after that reaction." if competitor_reaction else None
            ),
            *list_warnings(model, shelf, promoted, limits.conflict),
        ],
    )


def _build_objective(
    shelf: ShelfResponse, cost: FloatArray, regular_price: FloatArray, dip: float
) -> ProfitObjective:
    """Build the objective, with missing costs imputed at the median margin.

    `regular_price` is NaN except in promotions, which are penalized for the `dip`.
    """
    cost = impute_costs(cost, shelf.price)
    penalty = dip * shelf.own_response.exposure * np.fmax(regular_price - cost, 0)
    return ProfitObjective(shelf, cost, penalty)


def _tabulate_expectations(
    shelf: ShelfResponse, price: FloatArray, cost: FloatArray
) -> pd.DataFrame:
    units = shelf.units(price)
    return pd.DataFrame(
        {
            "price": shelf.price,
            "recommended_price": price,
            "change_share": price / shelf.price - 1,
            "expected_units": units,
            "expected_revenue": price * units,
            "expected_profit": (price - cost) * units,
        }
    )


def _tabulate_gains(objective: ProfitObjective, price: FloatArray, level: float) -> pd.DataFrame:
    gain = objective.compute_gains(price)
    critical_value = objective.shelf.own_response.compute_critical_value(level)
    lower, upper = objective.compute_errors(price, np.arange(len(price))).compute_bounds(
        gain, critical_value
    )
    return pd.DataFrame({"gain": gain, "gain_lower": lower, "gain_upper": upper})


def _tabulate_break_even_margins(
    shelf: ShelfResponse, limits: PriceLimits, row_mask: BoolArray
) -> pd.DataFrame:
    """Return the largest feasible cut and rise with their break-even margins, for `row_mask`.

    The cut is profitable if the margin at the current price is above its break-even value, and the
    rise if it is below. Substitutes are assumed to have the same margin and to keep their prices.
    """
    price, response = shelf.price, shelf.condition_on_prices(shelf.price)
    cross_gain = shelf.compute_cross_item_gain(price * shelf.compute_unit_derivative(price))
    columns: dict[str, FloatArray] = {}
    for direction, new_price, sign in [("cut", limits.low, 1), ("rise", limits.high, -1)]:
        is_feasible = row_mask & (sign * (price - new_price) > 0)
        units = response.units(new_price) * shelf.compute_competitor_factor(new_price)
        # For a cut, the shelf's extra volume at current prices and the revenue lost on each sale.
        volume_gain = sign * (
            price * (units - response.units(price))
            + cross_gain * shelf.compute_effect_change(new_price)
        )
        revenue_loss = sign * (price - new_price) * units
        margin = np.divide(
            revenue_loss, volume_gain, out=np.ones(len(price)), where=volume_gain > revenue_loss
        )
        columns[f"{direction}_price"] = np.where(is_feasible, new_price, np.nan)
        columns[f"{direction}_break_even_share"] = np.where(is_feasible, margin, np.nan)
    return pd.DataFrame(columns)
