"""Detection and application of the bundle sizes and discounts that the stated price omits."""

import numpy as np
import pandas as pd

from sepfit.core.headers import parse_header
from sepfit.sales.recipe import AdjustmentKind
from sepfit.sales.schema.sample import MIN_Z_SCORE, ColumnSample, is_whole
from sepfit.sales.schema.scores import RoleScores

_USUAL_DISCOUNT = 0.15  # Wrong readings of a discount are off by a large factor, so this is rough.


def adjust_price(
    price: pd.Series, units: pd.Series, values: pd.Series, kind: AdjustmentKind
) -> pd.Series:
    """Return the price paid for one unit, given the `values` of a column of that `kind`."""
    values = values.abs().fillna(0)
    match kind:
        case "bundle size":
            return price / values.clip(lower=1)
        case "fraction" | "percentage":
            return price * (1 - values / (1 if kind == "fraction" else 100))
        case _:
            divisor = 1 if kind == "amount per unit" else units.abs().mask(units == 0, np.inf)
            return price - values.where(price > 0, -values) / divisor


def find_price_adjustments(scores: RoleScores) -> dict[str, AdjustmentKind]:
    """Return the bundle size and the discount column, if the stated price does not reflect them."""
    sample, roles, adjustments = scores.sample, scores.roles, dict[str, AdjustmentKind]()
    price = sample.get_amounts(roles.get("price") or roles["revenue"])
    units = sample.get_amounts(roles["units"]) if "units" in roles else pd.Series(1.0, price.index)
    if "price" not in roles:
        price = price / units
    for name in scores.table.index if "price" in roles else []:
        if scores.table["units"][name] <= 0 and "bundle" not in parse_header(name):
            continue
        sizes = sample.get_amounts(name)
        if sizes.min() == 1 and is_whole(sizes) and sample.is_multiplied_by(price, sizes):
            adjustments[name] = "bundle size"
    for name in scores.list_candidates("discount")[:1]:
        values = sample.get_amounts(name)
        ratios = {
            kind: adjust_price(price, units, values, kind) / price
            for kind in _list_discount_kinds(sample, name)
        }
        # The right reading gives rates near the usual one, whatever the price and units.
        errors = {
            kind: (np.log((1 - ratio[ratio < 1]) / _USUAL_DISCOUNT) ** 2).mean()
            for kind, ratio in ratios.items()
            if not (ratio < 0).any()
        }
        kind = min(errors, key=errors.__getitem__, default=None)
        if kind and _is_before_discount(sample, price, ratios[kind]):
            adjustments[name] = kind
    return adjustments


def _list_discount_kinds(sample: ColumnSample, name: str) -> list[AdjustmentKind]:
    """Return the readings of the discount column `name` that its header and values allow."""
    largest, concepts, kinds = (
        sample.get_amounts(name).max(),
        parse_header(name),
        list[AdjustmentKind](),
    )
    if not concepts & {"amount", "currency", "total"}:
        kinds.append("fraction" if largest < 1 else "percentage")
    if not (concepts & {"percent", "rate"} or sample.get_values(name).match_rows(".*%").any()):
        kinds += ["amount per row", "amount per unit"]
    # A column that reaches exactly 1 is a flag, or the fraction paid.
    return kinds if largest > 0 and largest != 1 else []


def _is_before_discount(sample: ColumnSample, price: pd.Series, ratio: pd.Series) -> bool:
    """Return whether `price` does not fall with `ratio`, the fraction that a discount leaves of it.

    Within items, the slope of the log price on the log ratio is 0 before the discount, and near 1
    after it. It must be nearer to 0, and significantly below 1.
    """
    x, y = (sample.compute_deviations(values.where(ratio > 0), "mean") for values in (ratio, price))
    variation, covariation = (x**2).sum(), (x * y).sum()
    return bool(
        covariation < min(variation / 2, variation - MIN_Z_SCORE * np.sqrt(variation) * y.std())
    )
