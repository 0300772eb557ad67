"""The stored keys and types of a recipe, and the migrations from its earlier versions."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import ValidationError

from sepfit.core.calendar import DAYS_PER_MONTH, Calendar
from sepfit.core.errors import InputError
from sepfit.core.serialization import (
    Attribute,
    Document,
    Format,
    Schema,
    decode_value,
    encode_value,
)
from sepfit.sales.recipe import (
    AdjustmentKind,
    ColumnRoles,
    FeatureSpec,
    Notation,
    Recipe,
    Redenomination,
    RowLayout,
)

# A version 1 step within this many days of a whole number of mean months is monthly. The tolerance
# admits every month length from 29 to 31 days.
_MONTH_TOLERANCE_DAYS = 2.5


class _ColumnsSchema(Schema):
    target = ColumnRoles
    price: str
    units: str
    made: Annotated[list[str], Attribute("derived")]
    blank_is_regular: bool
    revenue: str | None
    time: str | None
    year: str | None
    month: str | None
    item: list[str]
    cost: str | None
    regular_price: str | None
    stock: str | None
    line_type: str | None
    status: str | None
    is_quarterly: bool
    price_adjustments: dict[str, AdjustmentKind]


class _NotationSchema(Schema):
    target = Notation
    sheet: str | None
    decimal: str | None
    dayfirst: bool | None


class _CalendarSchema(Schema):
    target = Calendar
    step: float
    unit: Literal["number", "day", "month", "month end"]
    open_weekdays: list[int] | None


class _RedenominationSchema(Schema):
    target = Redenomination
    start: float
    factor: float
    columns: list[str]


class _LayoutSchema(Schema):
    target = RowLayout
    receipts: Annotated[bool, Attribute("has_receipts")]
    period: str | None
    calendar: _CalendarSchema | None
    omits_zeros: bool
    cost_is_total: bool
    gap_price: Literal["last", "imputed"]
    total_items: dict[str, list[str]]
    redenomination: _RedenominationSchema | None


class _FeaturesSchema(Schema):
    target = FeatureSpec
    context: dict[str, Literal["number", "flag", "date", "text"]]
    outlook: Annotated[dict[str, Literal["carry", "reset", "advance"]], Attribute("forecast_rules")]
    own_price: Annotated[dict[str, dict[str, list[str]]], Attribute("own_price_items")]
    line_price: Annotated[dict[str, dict[str, list[str]]], Attribute("line_price_items")]
    other_prices: Annotated[list[str], Attribute("context_price_columns")]
    promotions: list[str]
    calendar: list[str]
    small_sale: Annotated[float, Attribute("log_offset")]
    segment: str | None
    instruments: list[str]
    store: str | None
    category: str | None
    holidays: str | None
    family: str | None
    competitor_prices: list[str]


class _RecipeSchema(Schema):
    target = Recipe
    columns: _ColumnsSchema
    notation: _NotationSchema
    layout: _LayoutSchema
    features: _FeaturesSchema
    products: dict[str, list[str]] | None


def _migrate_version_1(recipe: Document) -> Document:
    """Replace `step_days`, the length of the first period, by `calendar`."""
    layout = dict(recipe["layout"])
    days, calendar = layout.pop("step_days"), None
    if days is not None:
        month_count = round(days / DAYS_PER_MONTH)
        is_near_months = abs(days - month_count * DAYS_PER_MONTH) < _MONTH_TOLERANCE_DAYS
        # A step of 28 days is more often four weeks than a February.
        step = (
            {"step": month_count, "unit": "month"}
            if days > 28 and is_near_months and days % 7 != 0
            else {"step": days, "unit": "day"}
        )
        calendar = step | {"open_weekdays": None}
    return recipe | {"layout": layout | {"calendar": calendar}}


def _migrate_version_2(recipe: Document) -> Document:
    """Add the choices of version 3, with the values that read a file as version 2 did."""
    additions: dict[str, Document] = {
        "columns": {"status": None, "is_quarterly": False, "price_adjustments": {}},
        "layout": {"gap_price": "last", "total_items": {}, "redenomination": None},
        "features": {"holidays": None},
    }
    return recipe | {part: recipe[part] | values for part, values in additions.items()}


def _migrate_version_3(recipe: Document) -> Document:
    """Add the roles of version 4, unassigned."""
    return recipe | {"features": recipe["features"] | {"family": None, "competitor_prices": []}}


FORMAT = Format(
    "sepfit-recipe", migrations=[_migrate_version_1, _migrate_version_2, _migrate_version_3]
)


def encode_recipe(recipe: Recipe) -> Document:
    """Return `recipe` as JSON-serializable data with a format and version header."""
    return FORMAT.add_header(encode_value(recipe, _RecipeSchema))


def decode_recipe(document: Mapping[str, Any]) -> Recipe:
    """Validate and migrate the output of `encode_recipe`; data without a header is version 1."""
    try:
        if isinstance(document, Mapping) and not document.keys() & {"format", "version"}:
            document = {"format": FORMAT.name, "version": 1, **document}
        recipe: Recipe = decode_value(
            FORMAT.migrate_document(document, "The recipe"), _RecipeSchema
        )
    except ValidationError as error:
        raise InputError(
            f"recipe must be the `recipe` of a SalesTable, or come from `load_recipe`: {error}."
        ) from error
    return recipe
