"""The report's findings, as sentences for non-technical readers."""

from typing import Any

import numpy as np
import pandas as pd

from sepfit.core.errors import format_count, format_quoted_list
from sepfit.evaluation.comparison import Comparison
from sepfit.evaluation.separability import LISTED_SUSPECT_COUNT, Separability
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.review import PriceReview

_FEATURE_DESCRIPTIONS = {
    "history_price": "earlier prices",
    "history": "earlier sales",
    "calendar": "the season",
}


def describe_elasticities(elasticities: pd.DataFrame, model: SeparableDemandRegressor) -> str:
    """Describe the median and range of the identified elasticities, or why there are none."""
    identified = elasticities["elasticity"][elasticities["identified"]]
    item_count = len(elasticities)
    if identified.empty:
        cause = " ".join(model.doubts_) or "Regular prices changed too seldom or too little."
        return f"These sales cannot tell how demand answers to price. {cause}"
    finding = f"A price rise of 1% loses about {-identified.median():.1f}% of the units sold"
    if item_count == 1:
        lower, upper = elasticities[["elasticity_lower", "elasticity_upper"]].iloc[0]
        return f"{finding}; anything from {-upper:.1f}% to {-lower:.1f}% fits the data."
    upper_decile, lower_decile = -identified.quantile([0.1, 0.9])
    finding += (
        f" of a typical item, and {lower_decile:.1f}% to {upper_decile:.1f}% "
        "for four items in five."
    )
    if unidentified_count := item_count - len(identified):
        finding += (
            f" For {unidentified_count:,} of the {item_count:,} items, the sales cannot tell."
        )
    return finding


def describe_item(item: dict[Any, Any]) -> str:
    """Caption a row of `item_elasticities` that also has `price_span`, `change` and `reason`."""
    caption = "Its elasticity is not identified, so do not rely on these curves."
    if item["identified"]:
        lower, upper = item["elasticity_lower"], item["elasticity_upper"]
        caption = f"Its elasticity is {item['elasticity']:.2f} [{lower:.2f}, {upper:.2f}]."
    if not item["price_span"]:
        caption += " It was sold at one price only."
    if np.isnan(item["change"]):
        return f"{caption} It is no longer on sale."
    return f"{caption} Recommended change: {item['change']:+.1%} ({item['reason']})."


def describe_category_effect(review: PriceReview, *, min_gap: float = 0.05) -> str | None:
    """Describe the median category elasticity, or return None if substitution is negligible.

    It must be flatter than the median item elasticity by more than `min_gap`, which defaults to
    half of the last printed digit.
    """
    categories = review.categories.dropna()
    item_loss, category_loss = (
        -categories[name].median() for name in ("item_elasticity", "elasticity")
    )
    if not item_loss - category_loss > min_gap:
        return None
    return (
        "Some of that goes to your other items: if a whole category rises by 1%, it loses about "
        f"{category_loss:.1f}% of its units."
    )


def describe_prices(review: PriceReview, margin: float | None) -> str:
    """Describe the recommended price changes and their expected gain."""
    totals, change = review.totals, review.prices["change_share"]
    if "gain" not in review.prices.columns:
        return (
            "No price is recommended, as the sales have no costs. The last table gives the margin "
            "at which each move would pay; with a cost column or a margin, it gives prices."
        )
    if not change.any():
        return "Hold all prices next period: no change is likely enough to pay."
    finding = (
        f"Next period, raise {format_count((change > 0).sum(), 'price')}, "
        f"cut {(change < 0).sum():,} and hold {(change == 0).sum():,}."
    )
    if margin is not None:
        finding += f" This takes a margin of {margin:.0%} wherever the sales have no cost."
    if totals.capped_share > 0.5:  # a majority
        finding += " Most stop at the largest change allowed, so try them on a few items first."
    relative_gain = "" if np.isnan(totals.gain_share) else f" ({totals.gain_share:.1%})"
    return (
        f"{finding} The changes should add {totals.gain:,.0f}{relative_gain} to the period's "
        f"{review.objective}, net of what other items lose; anything from "
        f"{totals.gain_lower:,.0f} to {totals.gain_upper:,.0f} fits the data."
    )


def describe_forecasts(comparison: Comparison, link: str) -> str:
    """Describe the test error of the separable model with `link`, relative to CatBoost's."""
    scores = comparison.table.loc["separable_log" if link == "log" else "separable"].to_dict()
    relation = "is about the same as"
    if scores["mse_ratio_upper"] < 1 or scores["mse_ratio_lower"] > 1:
        direction = "below" if scores["mse_ratio"] < 1 else "above"
        relation = f"is {abs(scores['mse_ratio'] - 1):.0%} {direction}"
    return " ".join(
        [
            "On periods that it had not seen, the model's forecasts were off by "
            f"{scores['wape']:.0%} of the units sold. Its squared error {relation} CatBoost's.",
            *comparison.notes,
        ]
    )


def describe_limitations(separability: Separability) -> str:
    """Warn of unobserved confounding and, if separability was rejected, of interactions."""
    warning = (
        "All of this comes from past sales and not from a trial. If prices followed something that "
        "moves demand and is not in the file, such as advertising, the figures include its effect."
    )
    if not separability.rejected:
        return warning
    feature_names = " and ".join(
        dict.fromkeys(map(_describe_feature, separability.suspects.index[:LISTED_SUSPECT_COUNT]))
    )
    return (
        f"The response to price also varies with {feature_names}, which the curves average over. "
        f"{warning}"
    )


def _describe_feature(column: str) -> str:
    """Return the description of a derived feature, or else the quoted name of `column`."""
    descriptions = (
        description
        for prefix, description in _FEATURE_DESCRIPTIONS.items()
        if column.startswith(f"{prefix}_")
    )
    return next(descriptions, format_quoted_list([column]))
