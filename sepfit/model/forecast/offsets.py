"""The effect of prices and promotions under the demand model, as the offset of the baseline."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.model.assortment import Assortment
from sepfit.model.demand import DemandModel
from sepfit.model.links import LOG
from sepfit.model.rows import InputSchema, ModelRows

_MIN_ADDITIVE_FACTOR = 0.05  # Under the identity link, a high price could otherwise zero the mean.


@dataclass(frozen=True)
class PriceOffset:
    """The parts of the fitted model that determine the offset."""

    schema: InputSchema
    demand: DemandModel
    assortment: Assortment

    def compute_effect(
        self,
        frame: pd.DataFrame,
        rows: ModelRows,
        promoted: BoolArray | None = None,
        is_new: BoolArray | bool = False,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the log effect of each row's and its substitutes' prices and promotions.

        It is relative to the usual prices without promotions. The second result is the part that
        is lost to substitutes. `rows` is the encoding of `frame`, and the prices of those that are
        `is_new` affect no others.
        """
        effect = self.demand.price_effect
        promotions = effect.classify_rows(rows, promoted, None)
        steady_rows = replace(rows, exposure=rows.size, exposure_ratio=np.full(len(frame), np.nan))
        response = effect.build_response(frame, self.schema, steady_rows, promotions)
        price_effect = response.price_effect(rows.price)
        lift = response.context_effect + self.demand.compute_promotion_lift(rows, self.schema)
        diverted, substitution = np.zeros(len(frame)), self.assortment.substitution
        if substitution.strength.any():
            shelf = self.assortment.build_response(
                frame, self.schema, replace(response, exposure=rows.exposure)
            )
            attraction = price_effect + substitution.lift_diversion_ratio * lift
            diverted = shelf.compute_diverted_effect(np.where(is_new, 0, attraction))
        offset = price_effect + lift - diverted
        if effect.link is not LOG:
            offset = np.log(np.maximum(1 + offset, _MIN_ADDITIVE_FACTOR))
        return offset, diverted
