"""Estimation of diversion: the fraction of an item's extra sales that each kind of item loses.

The period shocks of the price effect leave only relative prices within a shelf. Those identify how
much more similar items lose than the rest. What the whole shelf loses, and so the category's own
elasticity, is identified only by differences in its price level between periods and stores.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.core.grouping import compute_group_codes, factorize_pairs
from sepfit.model import weighted
from sepfit.model.cross.likelihood import CrossRegression, StrengthLikelihood
from sepfit.model.cross.lines import find_item_lines
from sepfit.model.cross.spike_and_slab import has_evidence, sample_shares
from sepfit.model.cross.substitution import PRIOR_VARIANCE, Substitution
from sepfit.model.price.summary import Residuals
from sepfit.model.rows import InputSchema
from sepfit.model.training import TrainingData

# Given any substitution, the prior probability that the shelf or the family diverts sales, and the
# expected number of other nestings that do.
_MAIN_INCLUSION, _OTHER_INCLUSION_COUNT = 0.5, 0.5
_MAX_ATTRIBUTE_COUNT = 6  # Bounds the run time.
_BANDWIDTH_STANDARD_DEVIATIONS = 0.75  # Of the log usual prices within a shelf.

# The relative error from linearizing substitution, which more data does not reduce. It is
# calibrated on generated nested logit shelves.
_FORM_ERROR = 0.12
# Bounds a nesting's strength where its prices move almost as one.
_MAX_STRENGTH = 4


@dataclass(frozen=True)
class OwnEffectCorrection:
    """The factors that remove the substitutes' contribution from f.

    Attributes
    ----------
    factor, relative_variance
        The factor for all items, and its posterior variance divided by its square.
    row_factor : (rows,)
        The additional factor of each training row.
    """

    factor: float
    relative_variance: float
    row_factor: FloatArray


def estimate_substitution(
    frame: pd.DataFrame,
    schema: InputSchema,
    data: TrainingData,
    residuals: Residuals,
    attributes: list[str],
) -> tuple[Substitution, OwnEffectCorrection | None]:
    """Regress `residuals` on the substitutes' price effects, nested by each of `attributes`.

    If estimation is not possible, the result has a `failure_reason` and zero diversion.
    """
    revenue, rows = schema.usual_price * schema.usual_units, data.rows
    substitution = Substitution(list(range(len(revenue))), revenue, np.zeros(len(revenue)))
    if data.items is None or data.periods is None:
        return _record_failure(substitution, "the sales do not name both items and periods")
    shelves = schema.roles.compute_shelf_codes(frame)
    log_price = weighted.subtract_group_means(np.log(rows.reference_price), shelves, data.weight)
    substitution = replace(substitution, line=find_item_lines(frame, schema, data, residuals))
    nested_substitution = replace(
        substitution,
        attributes=_select_attributes(frame, schema, data, attributes),
        price_bandwidth=round(_BANDWIDTH_STANDARD_DEVIATIONS * float(log_price.std()), 3) or None,
    )
    substitutes = nested_substitution.build_groups(
        frame, shelves, data.items, rows.reference_price, rows.exposure
    )
    if not substitutes.diversion_weight.any():
        return _record_failure(
            substitution, "no item shares its shelf with one that is priced apart"
        )

    candidates = [
        nested_substitution,
        replace(nested_substitution, size=schema.usual_units),
        replace(nested_substitution, size=np.sqrt(schema.usual_units)),
        replace(nested_substitution, size=np.ones(len(revenue))),
        replace(nested_substitution, uses_recent_size=True),
    ]
    sizes = (
        candidate.get_sizes(data.items, rows.reference_price, rows.exposure)
        for candidate in candidates
    )
    regression = CrossRegression.build(residuals, data.items, data.periods, substitutes)
    if not (
        choice := regression.choose_likelihood([replace(substitutes, size=size) for size in sizes])
    ):
        return _record_failure(substitution, "the other items' prices vary too little")
    substitution, likelihood = candidates[choice[0]], choice[1]

    latest_rows = pd.Series(data.periods).groupby(data.items).idxmax()
    total_size = substitutes.nestings[0].sum_over_substitutes(substitution.size[data.items])
    substitution = replace(
        substitution, substitute_total_size=np.append(total_size[latest_rows], 0)
    )
    substitution, correction = _compute_posterior(substitution, likelihood, schema.roles.family)
    lift_ratio = regression.estimate_lift_ratio(
        likelihood.substitutes, substitution.strength, correction.factor
    )
    return replace(substitution, lift_diversion_ratio=lift_ratio), correction


def _record_failure(substitution: Substitution, reason: str) -> tuple[Substitution, None]:
    return replace(substitution, failure_reason=reason), None


def _select_attributes(
    frame: pd.DataFrame, schema: InputSchema, data: TrainingData, attributes: list[str]
) -> list[str]:
    """Return the family and those `attributes` that partition the shelves in distinct ways."""
    roles, items = schema.roles, frame[~pd.Index(data.rows.items).duplicated()]
    shelves = compute_group_codes(items, [*roles.store, *roles.category])
    names_by_partition = {shelves.tobytes(): "", np.arange(len(items)).tobytes(): ""}
    for name in [*filter(None, [roles.family]), *attributes]:
        nests = factorize_pairs(shelves, compute_group_codes(items, [name]))
        names_by_partition.setdefault(nests.tobytes(), name)
    return list(filter(None, names_by_partition.values()))[:_MAX_ATTRIBUTE_COUNT]


def _compute_posterior(
    substitution: Substitution, likelihood: StrengthLikelihood, family: str | None
) -> tuple[Substitution, OwnEffectCorrection]:
    """Return `substitution` with the posterior of its strengths, and the correction of f.

    Each strength is a posterior median, which the prior's point masses make exactly zero unless the
    data favors it. If the data shows diversion but no nest, the shelf has the median of the total.
    Without evidence of any diversion, all are zero.
    """
    substitutes, overlap = likelihood.substitutes, likelihood.overlap
    weight = substitutes.diversion_weight
    diverted_size = (weight * substitutes.sum_over_substitutes(substitutes.size)).sum(axis=0)
    diversion_per_strength = diverted_size / diverted_size[0]
    # The diversion is at most 1 exactly if the sum of `strength / max_strength` is.
    max_strength = 1 / np.maximum(diversion_per_strength - overlap, 1 / _MAX_STRENGTH)
    is_main = np.zeros(len(overlap), bool)
    is_main[: 1 + (family in substitution.attributes)] = True
    inclusion = np.where(is_main, _MAIN_INCLUSION, _OTHER_INCLUSION_COUNT / (1 + (~is_main).sum()))
    draws = max_strength * sample_shares(
        likelihood.precision * np.outer(max_strength, max_strength),
        likelihood.score * max_strength,
        inclusion,
    )
    factors = np.maximum(1 + draws @ overlap, 1e-3)
    draws /= factors[:, None]

    totals = np.minimum(draws @ diversion_per_strength, 1)
    lower, total, upper = np.quantile(totals, [0.025, 0.5, 0.975]).round(3).tolist()
    strength = np.median(draws, axis=0)
    if not strength[1:].any():
        strength[0] = total
    strength *= has_evidence(draws)
    factor = 1 / (1 - float(strength @ overlap))
    total = round(float(strength @ diversion_per_strength), 3)
    substitution = replace(
        substitution,
        diversion=total,
        diversion_lower=min(lower, total),
        diversion_upper=max(upper, total),
        data_weight=max(1 - float(totals.var()) / PRIOR_VARIANCE, 0),
        strength=strength,
        strength_error=draws.mean(axis=0) - strength,
        strength_covariance=np.cov(draws.T) + _FORM_ERROR**2 * np.outer(strength, strength),
        nesting_diversion=strength * diversion_per_strength,
    )
    # The shelf's overlap with a line is proportional to the line's size relative to the others.
    line_weight = np.minimum(np.bincount(substitutes.line, weight[:, 0])[substitutes.line], 1)
    row_factor = 1 + strength[0] * overlap[0] * (line_weight / line_weight.mean() - 1)
    relative_variance = float(np.mean((factors / factor - 1) ** 2))
    return substitution, OwnEffectCorrection(factor, relative_variance, np.maximum(row_factor, 0.5))
