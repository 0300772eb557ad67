"""The assumptions, warnings and per-row reasons of a price review, as text."""

import numpy as np
from numpy.typing import ArrayLike

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.errors import format_count, format_quoted_list
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.limits import PriceLimits


def describe_substitution(model: SeparableDemandRegressor) -> list[str]:
    """Describe the diversion and the evidence for it, or why it could not be estimated."""
    substitution, roles = model.substitution_, model.schema_.roles
    if substitution.failure_reason:
        return [
            f"Substitution between items cannot be estimated: {substitution.failure_reason}. "
            "Gains are for each item alone, and a total's interval allows for what others may lose."
        ]
    scope = format_quoted_list([*roles.store, *roles.category])
    sentences = [
        f"Of the sales that a price cut wins, {substitution.diversion:.0%} "
        f"[{substitution.diversion_lower:.0%}, {substitution.diversion_upper:.0%}] come from the "
        + (f"other items with the same {scope}." if scope else "other items, all in one category.")
    ]
    similarities = [*(f'the same "{name}"' for name in substitution.attributes), "a similar price"]
    parts = [
        f"{share:.0%} only from those with {similarity}"
        for similarity, share in zip(similarities, substitution.nesting_diversion[1:], strict=False)
        if share > 0
    ]
    if parts:
        sentences.append(f"That includes {', and '.join(parts)}.")
    sentences.append(
        "A category's own elasticity rests on the periods and stores in which its price level "
        f"differed ({substitution.data_weight:.0%} on the data, the rest on a prior), and assumes "
        "that no unrecorded demand moved with it."
    )
    return [" ".join(sentences)]


def describe_competitors(model: SeparableDemandRegressor, treatment: str | None) -> list[str]:
    """Describe each competitor's effect and reaction, and end with the reaction's `treatment`.

    None means that the reaction is not counted.
    """
    sentences = []
    for competitor in model.competitors_:
        reaction, (lower, upper) = competitor.reaction, competitor.compute_interval()
        sentence = (
            f'The elasticity to "{competitor.name}" is {competitor.elasticity:.2f} '
            f"[{lower:.2f}, {upper:.2f}]. It follows {reaction.share:.0%} "
            f"[{reaction.share_lower:.0%}, {reaction.share_upper:.0%}] of a lasting "
            "change of your price"
        )
        if reaction.share:
            sentence += (
                f", and closes {reaction.speed:.0%} of the remaining gap in each later period. "
                + (treatment or "That reaction is not counted").removesuffix(".")
            )
        sentences.append(f"{sentence}.")
    return sentences


def describe_objective(objective: str, is_cost_missing: BoolArray, margin: float | None) -> str:
    """Describe the objective and the treatment of missing costs."""
    if objective == "revenue":
        return "The objective is revenue, which can rise while profit falls."
    if is_cost_missing.all():
        return (
            "Without a cost (--cost) or a margin (--margin), nothing is recommended. A cut pays "
            "if the margin is above its break-even share, and a rise if it is below."
        )
    if is_cost_missing.any():
        return (
            "The objective is profit. There is no cost for "
            f"{format_count(is_cost_missing.sum(), 'row')}, whose sales count at the others' "
            "median margin."
        )
    if margin is not None:
        return (
            f"The objective is profit, with a margin of {margin:.0%} at the usual price wherever "
            "there is no cost."
        )
    return "The objective is profit."


def list_warnings(
    model: SeparableDemandRegressor, shelf: ShelfResponse, promoted: BoolArray, conflict: np.ndarray
) -> list[str]:
    """Return warnings on product lines, absent substitutes, the dip, conflicts and `doubts_`."""
    lines = shelf.substitutes.line
    line_row_count, non_net_count = (np.bincount(lines)[lines] > 1).sum(), (~shelf.is_net).sum()
    conflicts = conflict[conflict != ""]
    warnings = [
        (
            line_row_count,
            f"Each product line moves as one; lines hold {format_count(line_row_count, 'row')}.",
        ),
        (
            non_net_count and not model.substitution_.failure_reason,
            f"For {format_count(non_net_count, 'row')}, most of the category's other items are "
            "missing. Their gains are for the item alone, which widens the total's interval.",
        ),
        (
            promoted.any() and model.dip_,
            f"Promotions hand back {model.dip_:.0%} of their price effect a period later.",
        ),
        (
            len(conflicts),
            f"No price obeys all the rules in {format_count(len(conflicts), 'row')}, so those are "
            f"held (first: {next(iter(conflicts), '')}).",
        ),
    ]
    return [*(text for condition, text in warnings if condition), *model.doubts_]


def explain_holds(
    shelf: ShelfResponse,
    limits: PriceLimits,
    is_cost_missing: BoolArray,
    price_groups: IntArray,
    linked_groups: IntArray,
) -> np.ndarray:
    """Return the reason that each row is excluded from optimization; empty if it is not.

    A price group is eligible if eligible rows have most of its revenue. A linked group is held if
    any of its price groups is ineligible or has conflicting rules.
    """
    start = limits.start
    mask_by_reason = {
        "no cost": is_cost_missing,
        "item not seen in training": ~shelf.is_known_item,
        "price outside the supported range": ~shelf.own_response.supports(start),
        "elasticity not identified": ~shelf.identified(start),
    }
    reason = np.select(list(mask_by_reason.values()), list(mask_by_reason), "").astype(object)
    revenue = start * np.maximum(shelf.own_response.units(start), 0)
    is_eligible = (np.bincount(price_groups, revenue * np.where(reason == "", 1, -1)) > 0)[
        price_groups
    ]
    has_conflict = limits.conflict != ""
    is_held = (np.bincount(linked_groups, has_conflict | ~is_eligible) > 0)[linked_groups]
    return np.select(
        [~is_held, has_conflict, reason != ""],
        ["", "no price obeys the rules: " + limits.conflict, reason],
        "tied to an item that is held",
    )


def explain_prices(
    old_price: FloatArray,
    new_price: FloatArray,
    limits: PriceLimits,
    hold_reasons: np.ndarray,
    is_uncertain: BoolArray,
    linked_groups: IntArray,
) -> np.ndarray:
    """Return each row's `reason`: what determines a changed price, or why the price is held."""
    rule, is_changed = limits.find_binding_rule(new_price), new_price != old_price
    is_bound = rule != ""
    cases: list[tuple[BoolArray, ArrayLike]] = [
        (is_changed & is_bound, rule),
        (is_changed & (new_price == limits.start), "one price for the group"),
        (
            is_changed & (np.bincount(linked_groups, is_bound) > 0)[linked_groups],
            "tied to an item at its limit",
        ),
        (is_changed, "best price"),
        (hold_reasons != "", "held: " + hold_reasons),
        (is_uncertain, "held: gain within its uncertainty"),
        (is_bound, "held: " + rule),
    ]
    return np.select([mask for mask, _ in cases], [text for _, text in cases], "held: best price")
