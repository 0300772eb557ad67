"""Migrations between versions of the model file format."""

import numpy as np

from sepfit.core.serialization import Document
from sepfit.model.cross.substitution import PRIOR_VARIANCE
from sepfit.model.price.identification import list_failure_reasons


def split_promotion_response(document: Document) -> Document:
    """Migrate from version 1 to 2, copying the single steepness to regular and promotion prices.

    Version 1 has no price index, and its f scales with the moving exposure under both links.
    """
    curve, schema = dict(document["curve"]), document["schema"]
    curve["relative_variance"] = curve.pop("model_variance")
    row_count, unexplained_share, instrument_strength = map(
        curve.pop, ("n_rows", "unexplained_share", "instrument_strength")
    )
    # Version 1 applied an item's own weight to all levels except the promotion level. Inheritance
    # applies to the preceding levels, so the promotion level is sorted last.
    levels = sorted(
        document["pooling"]["levels"], key=lambda level: level["grouping"]["kind"] == "promotion"
    )
    item_weights = [level["own_weight"] for level in levels if level["grouping"]["kind"] == "item"]
    return document | {
        "parameters": document["parameters"] | dict.fromkeys(["regular_price", "prior", "doubts"]),
        "schema": schema
        | {
            "roles": schema["roles"] | {"regular_price": None},
            "price_index": {"times": [0.0], "log_values": [0.0]},
            "anchor": 1.0,
        },
        "curve": curve,
        "pooling": {
            "mean": [1.0, 1.0],
            "error_ratio": [1.0, 1.0],
            "levels": list(map(_convert_level, levels)),
            "own_data_weight": item_weights[0] if item_weights else [1.0, 0.0],
        },
        "promotion_rule": {
            "uses_stated_price": False,
            "markup": 1.0,
            "max_ratio": 0.0,
            "lift": 0.0,
        },
        "identification": {
            "doubts": list_failure_reasons(row_count, unexplained_share, instrument_strength),
            "capped_items": [],
            "has_only_promotions": False,
            "unexplained_share": unexplained_share,
            "instrument_strength": instrument_strength,
        },
        "scales_with_size": False,
        "context": [
            part | {"trend": part["trend"] | {"bounds": [-np.inf, np.inf]}}
            for part in document["context"]
        ],
    }


def _convert_level(level: Document) -> Document:
    """Convert a pooling level to version 2, with equal regular and promotion columns."""
    inheritance = 1 - np.array(level["own_weight"]) * (level["grouping"]["kind"] == "item")
    arrays = {"shift": level["shift"], "variance": level["variance"], "inheritance": inheritance}
    columns = {name: np.column_stack([values, values]).tolist() for name, values in arrays.items()}
    return {"grouping": level["grouping"]} | columns


def add_surroundings(document: Document) -> Document:
    """Migrate from version 2 to 3, with the shelf as the only nest, and no baseline."""
    schema, assortment = document["schema"], document["assortment"]
    substitution = dict(assortment["substitution"])
    diversion, variance = substitution["diversion"], substitution.pop("variance")
    substitution |= {
        "data_weight": 0.0 if substitution["doubt"] else max(1 - variance / PRIOR_VARIANCE, 0.0),
        "attributes": [],
        "price_bandwidth": None,
        "uses_recent_size": False,
        "strength": [diversion / (1 - substitution["overlap"] * diversion)],
        "strength_error": [0.0],
        "strength_covariance": [[variance]],
        "nesting_diversion": [diversion],
        "lift_diversion_ratio": 0.0,
    }
    return document | {
        "parameters": document["parameters"] | dict.fromkeys(["family", "competitor_price"]),
        "schema": schema | {"roles": schema["roles"] | {"family": None, "competitor_price": []}},
        "assortment": assortment | {"substitution": substitution, "competitors": []},
        "baseline": None,
    }
