"""The fitted price effect f, and the `PriceResponse` that it gives for a set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.model.links import Link
from sepfit.model.price.curve import PriceCurve
from sepfit.model.price.identification import Identification
from sepfit.model.price.pooling import Pooling
from sepfit.model.price.promotions import PromotionRule, Promotions
from sepfit.model.price.response import PriceResponse
from sepfit.model.rows import InputSchema, ModelRows


@dataclass(frozen=True)
class PriceEffect:
    """The fitted price effect f.

    For a price p and a regular price r, which equals p outside promotions::

        f = regular_steepness * curve(r) + promotion_steepness * (curve(p) - curve(r)) + lift

    Attributes
    ----------
    link
        The link function under which f was fitted.
    curve
        The piecewise linear curve that all rows share.
    pooling
        The regular and promotion steepness of each group of rows.
    promotion_rule
        The classifier of promotions, which also holds the lift.
    identification
        The reasons, other than sampling error, why an elasticity is not identified.
    scales_with_size
        Whether f is in units of the item's fixed size instead of its moving exposure.
    """

    link: Link
    curve: PriceCurve
    pooling: Pooling
    promotion_rule: PromotionRule
    identification: Identification
    scales_with_size: bool

    def add_failure_reasons(self, reasons: Sequence[str]) -> Self:
        """Return a copy with `reasons` prepended to `identification.failure_reasons`."""
        new_reasons = [reasons] if isinstance(reasons, str) else reasons
        failure_reasons = [*new_reasons, *self.identification.failure_reasons]
        return replace(
            self, identification=replace(self.identification, failure_reasons=failure_reasons)
        )

    def classify_rows(
        self, rows: ModelRows, is_promoted: BoolArray | None, regular_price: FloatArray | None
    ) -> Promotions:
        """Classify `rows` with `promotion_rule`, subject to the caller's overrides.

        `is_promoted` replaces the rule's price threshold, and `regular_price` replaces its baseline
        except where it is NaN. A row in `rows.is_flagged` is always a promotion.
        """
        rule = self.promotion_rule
        baseline = rule.get_baseline(rows.stated_price, rows.recent_price)
        if regular_price is not None:
            baseline = np.where(np.isnan(regular_price), baseline, regular_price)
        return rule.classify_rows(rows.price, baseline, rows.is_flagged, is_promoted)

    def build_response(
        self, frame: pd.DataFrame, schema: InputSchema, rows: ModelRows, promotions: Promotions
    ) -> PriceResponse:
        """Return the response without g: `context_effect` holds only the constant terms of f."""
        is_promoted, regular_price = promotions
        steepness = self.pooling.compute_steepness(frame, is_promoted)
        scale = rows.size / rows.exposure if self.scales_with_size else np.ones(len(frame))
        damped_scale = scale * np.where(rows.has_reference, 1, schema.pooled_damping)
        regular, promotion = damped_scale * steepness.regular, damped_scale * steepness.promotion

        def evaluate_curve(ratio: FloatArray) -> FloatArray:
            return self.curve(self.link.to_coordinate(ratio))

        # A moving exposure already includes the effect of earlier prices, so subtract that.
        offset = -np.maximum(regular, 0) * np.nan_to_num(evaluate_curve(rows.exposure_ratio))
        regular_ratio = np.where(is_promoted, regular_price / rows.reference_price, 1)
        steepness_gap = np.maximum(regular, 0) - np.maximum(promotion, 0)
        # The minimum lift for which demand is monotone in the price at the promotion threshold.
        threshold_effect = evaluate_curve(regular_ratio * (self.promotion_rule.max_ratio or 1))
        min_lift = steepness_gap * (threshold_effect - evaluate_curve(regular_ratio))
        lift = np.maximum(damped_scale * self.promotion_rule.lift, min_lift)
        offset += is_promoted * (
            steepness_gap * evaluate_curve(regular_ratio) + ~rows.is_flagged * lift
        )
        return PriceResponse(
            price=rows.price,
            reference_price=rows.reference_price,
            exposure=rows.exposure,
            context_effect=offset,
            steepness=np.where(is_promoted, promotion, regular),
            shared_error_scale=scale * steepness.shared_error_scale,
            error_scales=scale[:, None] * steepness.error_scales,
            error_groups=steepness.error_groups,
            promoted=is_promoted,
            is_unidentified=self.identification.find_unidentified_rows(rows.items, is_promoted),
            has_reference=rows.has_reference,
            curve=self.curve,
            link=self.link,
            floor=0.0 if schema.is_non_negative else -np.inf,
        )
