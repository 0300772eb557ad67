"""The post-promotion dip: sales that a price cut shifts forward from the next period."""

import numpy as np
import pandas as pd

from sepfit.core.differences import ConsecutiveRowPairs
from sepfit.core.labels import get_active_mask
from sepfit.model import weighted
from sepfit.model.cross.within_estimator import WithinEstimator
from sepfit.model.price.summary import Residuals
from sepfit.model.rows import Roles
from sepfit.model.training import TrainingData

# A false positive would penalize every promotion, so the test is strict.
_CONFIDENCE_LEVEL = 0.99


def estimate_dip(
    frame: pd.DataFrame, roles: Roles, data: TrainingData, residuals: Residuals
) -> float:
    """Estimate the fraction of a price effect that is reversed in the next period.

    The negated residuals are regressed on the lagged price effect, instrumented by its residualized
    part. The result is capped at 1, and is 0 unless it is significantly positive.
    """
    if data.periods is None or (data.items is None and roles.exposure is None):
        return 0.0
    items = np.zeros_like(data.periods) if data.items is None else data.items
    pairs = ConsecutiveRowPairs.from_periods(items, data.periods)
    earlier, later = pairs.earlier, pairs.later
    if not len(later):
        return 0.0
    # A shock that items share also reverts, so demean by the finest grouping that averages about
    # two or more rows per group.
    groupings = [roles.compute_shelf_codes(frame)[later], data.periods[later], np.zeros_like(later)]
    groups = next(codes for codes in groupings if 2 * len(pd.unique(codes)) <= len(later) + 1)
    weight = residuals.weight[later]
    outcome, treatment, instrument, *controls = (
        weighted.subtract_group_means(np.asarray(values, float), groups, weight)
        for values in (
            -residuals.gross_demand_residual[later],
            residuals.price_effect[earlier],
            residuals.residualized_price_effect[earlier],
            residuals.price_effect[later],
            *(get_active_mask(frame[name])[earlier] for name in roles.promotion),
        )
    )
    estimator = WithinEstimator.from_controls(
        np.column_stack(controls), weight, data.periods[later], items[later]
    )
    effect = estimator.estimate_effect(outcome, treatment, instrument)
    if effect and effect.compute_interval(_CONFIDENCE_LEVEL)[0] > 0:
        return min(effect.estimate, 1.0)
    return 0.0
