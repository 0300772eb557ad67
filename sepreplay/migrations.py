"""Format migrations of policy and shop files. The strings are stored keys, not identifiers."""

from typing import Any

import numpy as np

from sepfit.core.serialization import Document

# Version 1 stored each object as its class name and its attributes.
_POLICY_KINDS = {
    "policy.Adaptive": "adaptive",
    "asmlpe.Asmlpe": "asmlpe",
    "asmlpe.GroupedAsmlpe": "asmlpe-sc",
    "asmlce.Asmlce": "asmlce",
    "asmnpe.Asmnpe": "asmnpe",
    "asmnpe.GroupedAsmnpe": "asmnpe-sc",
    "linear_greedy.LinearGreedy": "linear-greedy",
    "rps.RandomPriceShock": "rps",
    "zooming.Zooming": "zooming",
    "anytime.Anytime": "growth-anytime",
    "optimism.FixedHorizon": "growth-fixed-horizon",
    "optimism.WithIntercept": "growth-intercept",
    "elimination.Elimination": "growth-elimination",
    "guarded.Guarded": "guarded",
}
# By class, the version 2 keys that differ by more than a leading underscore. The columns of a
# structured array are listed under the class that contains it.
_RENAMED_KEYS = {
    "decisions._Entry": {"notes": "learning_input", "waiting": "pending_mask"},
    "guarded.Guarded": {"latest": "last_prices"},
    "slope.SlopePrior": {"steepest": "min_slope", "flattest": "max_slope"},
    "asmlpe.State": {"squared_surprise": "squared_residual"},
    "zooming.State": {"owner": "min_radius", "near": "covering_balls"},
    "elimination.State": {"doubt": "interval_half_width"},
    "optimism.State": {"largest": "max_norm"},
    "policy.Adaptive": {"warm": "warm_start", "contest": "link_selector"},
    "pricing.State": {"belief": "posterior", "fresh": "unfitted", "surprise": "residual_sum"},
    "belief.Belief": {"spread": "variance_model", "least_level": "min_level"},
    "links.Contest": {
        "leader": "active",
        "rival": "inactive",
        "warm": "warm_start",
        "rested_until": "next_refit_row_count",
        "rival_rows": "inactive_row_count",
    },
    "orders.Order": {"decision": "decision_id", "waiting": "pending_mask"},
    "shop.Shop": {"latest": "last_prices"},
}
# The (class, key) pairs whose values map item labels to numbers, and are copied unconverted.
_LABEL_MAPS = {
    ("guarded.Guarded", "last_prices"),
    ("policy.Adaptive", "items"),
    ("warm.WarmStart", "items"),
}


def migrate_version_1(document: Document) -> Document:
    """Replace class and attribute names by schema keys, and add an empty journal to a shop."""
    body = dict(document)
    content, arrays = body.pop("content"), body["arrays"]
    converted = _convert_node(content, arrays, {})
    if content["class"] == "shop.Shop":
        return body | {"shop": _add_journal(converted, arrays)}
    return body | {"policy": converted}


def _convert_node(node: Any, arrays: dict[str, Any], renamed_keys: dict[str, str]) -> Any:
    """Convert a version 1 node recursively. `renamed_keys` is that of the enclosing class."""
    match node:
        case {"class": class_name, "fields": fields}:
            renamed_keys = _RENAMED_KEYS.get(class_name, {})
            record: Document = {"kind": kind} if (kind := _POLICY_KINDS.get(class_name)) else {}
            for attribute, value in fields.items():
                key = renamed_keys.get(name := attribute.removeprefix("_"), name)
                is_label_map = (class_name, key) in _LABEL_MAPS
                record[key] = value if is_label_map else _convert_node(value, arrays, renamed_keys)
            return record
        case {"array": name} if columns := arrays[name].dtype.names:
            return {renamed_keys.get(key, key): arrays[name][key].tolist() for key in columns}
        case {"array": name}:
            return name
        case {"generator": {"bit_generator": "PCG64", "state": state} as generator}:
            return state | {key: generator[key] for key in ("has_uint32", "uinteger")}
        case {"keys": keys, "values": values}:
            return dict(zip(keys, _convert_node(values, arrays, {}), strict=True))
        case {"tuple": entries} | [*entries]:
            return [_convert_node(entry, arrays, {}) for entry in entries]
    return node


def _add_journal(shop: Document, arrays: dict[str, Any]) -> Document:
    """Make the version 1 policy the checkpoint, so the sales it learned cannot be restated."""
    policy, log = shop.pop("policy"), shop.pop("log")
    pricings, last_prices = shop.pop("orders"), shop.pop("last_prices")
    open_pricings = {}
    for period, pricing in pricings.items():
        if pricing["reported"] and not pricing["items"]:
            continue
        previous_prices = zip(
            pricing["items"], arrays[pricing["previous_price"]].tolist(), strict=True
        )
        arrays[units_name := f"units of {period}"] = np.full(len(pricing["items"]), np.nan)
        open_pricings[period] = pricing | {
            "reported_units": units_name,
            "earlier_prices": {} if pricing["reported"] else last_prices | dict(previous_prices),
            "new_items": [],
            "is_stale": False,
        }
    reported_periods = [period for period, pricing in pricings.items() if pricing["reported"]]
    # Periods are ISO dates or numbers, so they sort by length and then lexicographically.
    last_period = max(reported_periods, key=lambda text: (len(text), text), default=None)
    return shop | {
        "journal": {"policy": policy, "checkpoint": policy, "steps": []},
        "checkpoint_log": log,
        "order_book": {
            "last_sales_period": last_period,
            "orders": open_pricings,
            "last_prices": last_prices,
        },
    }
