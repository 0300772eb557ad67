"""The evidence of a header for each column role, and the words that mark special rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import pandas as pd

from sepfit.core.headers import UNKNOWN, Concepts, normalize_header, parse_header

TOTAL_PATTERN = (
    r"((grand|sub|eind|zwischen|sous[- ]) ?)?(totals?|sum|summe|gesamt(summe|ergebnis)?"
    r"|totale|totaal|razem|celkem|summa|yhteensä|toplam"
    r"|итого|всего|[合小总總][计計]|[합소총]계)( g.n.ral)?"
)

# Scores are in points, for the concepts of `core/lexicon.toml`. A header that names a role exactly
# has `EXACT_SCORE`, and a column is a candidate for each role in which its score is positive.
EXACT_SCORE = 6


@dataclass(frozen=True)
class _HeaderRule:
    """The score of a header for one role.

    It is the largest weight of a key of `heads` whose concepts the header has, plus a weight for
    each concept: as given in `modifiers`, else 0 in `neutral` and `heads`, else a veto of
    `-EXACT_SCORE`. Without a head it is at most 0. Spaces separate the concepts in a string.
    """

    heads: Mapping[str, int]
    neutral: str = ""
    modifiers: Mapping[str, int] = field(default_factory=dict)

    def score_concepts(self, concepts: Concepts) -> int:
        """Return the score of a header with `concepts`."""
        neutral_concepts = " ".join([*self.heads, self.neutral, "filler"]).split()
        weights = dict.fromkeys(neutral_concepts, 0) | dict(self.modifiers)
        head_weights = [
            weight for head, weight in self.heads.items() if set(head.split()) <= concepts
        ]
        modifier = sum(weights.get(concept, -EXACT_SCORE) for concept in concepts)
        return max(head_weights) + modifier if head_weights else min(modifier, 0)


_PER_UNIT = "unit units per_unit currency measure average product line"
_PER_PERIOD = "day week month period product line actual sales"
_ID = {"id": 1, "name": 0}
_RULES = {
    "price": _HeaderRule(
        {"price": 6, "per_unit": 3, "rate": 2},
        f"{_PER_UNIT} sales sold revenue amount store customer",
        {"actual": 1, "net": 1, "gross": -1, "measure": -1, "total": -1, "receipt": -1}
        | {"list": -2, "regular": -3, "promotion": -3, "discount": -5, UNKNOWN: -2},
    ),
    "units": _HeaderRule(
        {
            "units": 6,
            "unit sales": 6,
            "sales volume": 5,
            "sold": 4,
            "ordered": 4,
            "volume": 4,
            "count": 3,
            "sales": 2,
        },
        f"{_PER_PERIOD} total measure payment",
        {"net": 2, "sold": 1, "gross": -1, "id": -2, "receipt": -3, UNKNOWN: -2},
    ),
    "revenue": _HeaderRule(
        {"revenue": 6, "sales amount": 6, "sales": 4, "amount": 3, "total": 2, "currency": 2},
        f"{_PER_PERIOD} sold ordered purchase payment customer",
        {"net": 3, "actual": 2, "currency": 1, "line": 1, "gross": -1, "receipt": -1, UNKNOWN: -2},
    ),
    "cost": _HeaderRule(
        {"cost": 6, "purchase price": 6}, f"{_PER_UNIT} net amount sold actual", {"total": -1}
    ),
    "regular_price": _HeaderRule(
        {"regular price": 6, "list price": 4}, f"{_PER_UNIT} sales gross net"
    ),
    "discount": _HeaderRule(
        {"discount": 6},
        f"{_PER_UNIT} amount percent rate total promotion",
        {"line": 1, "product": 1},
    ),
    "stock": _HeaderRule({"stockout": 6, "stock": 4}, "stock_level units"),
    "time": _HeaderRule(
        {"date": 6, "week": 5, "period": 5, "day": 4, "month": 3, "quarter": 2, "year": 1},
        "boundary id",
        {
            "receipt": 1,
            "sales": 1,
            "sold": 1,
            "purchase": 1,
            "shipping": -5,
            "event": -13,
            "canceled": -13,
            UNKNOWN: -3,
        },
    ),
    "year": _HeaderRule({"year": 6}, "boundary sales receipt"),
    "month": _HeaderRule({"month": 6}, "boundary sales receipt id name"),
    "product": _HeaderRule(
        {"sku": 7, "product": 5, "name": 3}, "", _ID | {"line": -1, "variant": -1, UNKNOWN: -2}
    ),
    "variant": _HeaderRule({"variant": 6}, "product line name id"),
    "store": _HeaderRule({"store": 6, "site": 5}, "count", _ID),
    "region": _HeaderRule({"region": 6}, "competitor store sales", _ID),
    "status": _HeaderRule({"status": 6}, "receipt product line payment shipping sales return"),
    "receipt": _HeaderRule({"receipt": 6, "receipt id": 8}, "sales"),
}

# Platforms whose published headers mean something else elsewhere. If a file has all the headers of
# a key, each header of the value is read as the plain header that it maps to.
_PLATFORM_HEADERS = {
    # Shopify's orders. The totals and the discount amount are those of the whole order.
    ("lineitem quantity", "lineitem price"): {"name": "order number"}
    | dict.fromkeys(["total", "subtotal", "discount amount"], "fee"),
    # WooCommerce's orders.
    ("order number", "item name", "item cost"): {
        "item cost": "unit price",
        "quantity refund": "net quantity",
        "order total amount": "fee",
        "order subtotal amount": "fee",
    },
    # Amazon's orders.
    ("amazon order id", "item price"): {"item price": "line total"},
}


def score_headers(columns: Iterable[str]) -> pd.DataFrame:
    """Return the header scores of all the `columns` of a file, by column (rows) and role."""
    headers = {name: normalize_header(name) for name in columns}
    meanings: dict[str, str] = {}
    for signature, platform_meanings in _PLATFORM_HEADERS.items():
        if set(signature) <= set(headers.values()):
            meanings |= platform_meanings
    scores = [score_header(meanings.get(header, name)) for name, header in headers.items()]
    return pd.DataFrame(scores, list(headers), list(_RULES))


@lru_cache(maxsize=10_000)
def score_header(name: str) -> dict[str, int]:
    """Return the score of the header `name` for each role."""
    concepts = parse_header(name)
    return {role: rule.score_concepts(concepts) for role, rule in _RULES.items()}


def find_role_candidates(role: str, columns: Iterable[str]) -> list[str]:
    """Return the `columns` whose headers make them candidates for `role`, best first."""
    scores = score_headers(columns)[role]
    return scores[scores > 0].sort_values(ascending=False, kind="stable").index.tolist()


def count_roles(cells: Iterable[str]) -> int:
    """Return the number of roles that have a candidate among `cells` without unknown words."""
    known_cells = [cell for cell in cells if UNKNOWN not in parse_header(cell)]
    return len(
        {role for cell in known_cells for role, score in score_header(cell).items() if score > 0}
    )
