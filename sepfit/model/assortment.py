"""Price ranges and cross effects that are estimated in training and needed for pricing."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.core.labels import get_active_mask
from sepfit.model import weighted
from sepfit.model.cross.competitors import Competitor, CompetitorResponse
from sepfit.model.cross.dip import estimate_dip
from sepfit.model.cross.diversion import estimate_substitution
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.cross.substitution import Substitution
from sepfit.model.price.effect import PriceEffect
from sepfit.model.price.fitting import PriceFit
from sepfit.model.price.problem import Problem
from sepfit.model.price.response import PriceResponse
from sepfit.model.rows import InputSchema

# Quantile of a promotion's relative prices that bounds a recommended promotion price from above.
# It is below 1 so that a few flagged rows without a discount do not set the bound.
_PROMOTION_PRICE_QUANTILE = 0.95
# Fraction of an item's substitutes, by size, that the rows must include for its gain to be net of
# substitution. With fewer, most of the diverted sales cannot be counted.
_MIN_SUBSTITUTE_COVERAGE = 0.5


@dataclass(frozen=True)
class Assortment:
    """The items' training price ranges and cross effects.

    Attributes
    ----------
    min_price, max_price : ndarray of shape (n_items + 1,)
        The range of training prices, deflated by the price index, for each item and then overall.
    median_price : float
        The weighted median of the deflated training prices.
    max_promotion_ratio : dict of str to float
        For each promotion column, an upper quantile of the relative price where it is active.
    substitution : Substitution
        The product lines and the diversion.
    competitors : list of Competitor
        The estimates for each `competitor_price` column.
    dip : float
        The fraction of a price cut's effect that is lost in the next period.
    """

    min_price: FloatArray
    max_price: FloatArray
    median_price: float
    max_promotion_ratio: dict[str, float]
    substitution: Substitution
    competitors: list[Competitor]
    dip: float

    def build_response(
        self, frame: pd.DataFrame, schema: InputSchema, response: PriceResponse
    ) -> ShelfResponse:
        """Extend the own-price `response` of `frame` with substitution and supported ranges."""
        substitution, items = self.substitution, schema.find_item_indices(frame)
        substitutes = substitution.build_groups(
            frame,
            schema.roles.compute_shelf_codes(frame),
            items,
            response.reference_price,
            response.exposure,
        )
        total_size = substitution.substitute_total_size[items]
        present_size = substitutes.nestings[0].sum_over_substitutes(substitution.size[items])
        is_net = (substitution.failure_reason is None) & (
            present_size >= _MIN_SUBSTITUTE_COVERAGE * total_size - 1e-9
        )
        # A reaction starts after the period of a price change, when a promotion is over.
        is_settled = (
            ~np.isnan(schema.roles.get_competitor_prices(frame)) & ~response.promoted[:, None]
        )

        max_ratio = np.full(len(frame), np.inf)
        for name, ratio in self.max_promotion_ratio.items():
            max_ratio = np.minimum(max_ratio, np.where(get_active_mask(frame[name]), ratio, np.inf))
        price_index = schema.price_index(schema.roles.get_times(frame))
        usual_price = response.reference_price if schema.is_relative else self.median_price
        return ShelfResponse(
            own_response=response,
            substitution=substitution,
            substitutes=substitutes,
            competitors=CompetitorResponse.from_mask(
                self.competitors, is_settled[:, : len(self.competitors)]
            ),
            overlap=np.where(total_size > 0, substitution.overlap, 0),
            is_net=is_net,
            has_uncounted_substitutes=~is_net
            & (total_size + substitutes.diversion_weight[:, 0] > 0),
            is_known_item=(items >= 0) | (not schema.roles.item),
            usual_price=usual_price * np.ones(len(frame)),
            min_price=np.maximum(response.min_price, self.min_price[items] * price_index),
            max_price=np.minimum(response.max_price, self.max_price[items] * price_index),
            max_promotion_price=max_ratio * response.reference_price,
        )


def fit_assortment(
    problem: Problem, schema: InputSchema, price_fit: PriceFit
) -> tuple[Assortment, PriceEffect]:
    """Compute the price ranges, and estimate substitution and the dip from the residuals.

    Also return f without the substitutes' contribution, which is the effect at fixed other prices.
    The assortment has no competitors yet, as their effect is estimated with the baseline.
    """
    frame, data, effect = problem.frame, problem.data, price_fit.effect
    substitution, correction = estimate_substitution(
        frame, schema, data, price_fit.residuals, problem.hierarchy.attributes
    )
    dip = estimate_dip(frame, schema.roles, data, price_fit.residuals)
    if correction:
        curve = effect.curve.scale_effect(correction.factor)
        effect = replace(
            effect,
            curve=replace(
                curve, relative_variance=curve.relative_variance + correction.relative_variance
            ),
            pooling=effect.pooling.scale_items(frame, correction.row_factor),
        )
        dip = min(dip / correction.factor, 1.0)

    price, ratio = data.rows.price / data.rows.price_index, data.rows.ratio
    min_price, max_price = (
        np.append(
            [] if data.items is None else pd.Series(price).groupby(data.items).agg(statistic),
            getattr(price, statistic)(),
        )
        for statistic in ("min", "max")
    )
    assortment = Assortment(
        min_price=min_price,
        max_price=max_price,
        median_price=float(weighted.compute_quantile(price, 0.5, data.weight)),
        max_promotion_ratio={
            name: float(np.quantile(ratio[active_mask], _PROMOTION_PRICE_QUANTILE))
            for name in schema.roles.promotion
            if (active_mask := get_active_mask(frame[name])).any()
        },
        substitution=substitution,
        competitors=[],
        dip=dip,
    )
    return assortment, effect
