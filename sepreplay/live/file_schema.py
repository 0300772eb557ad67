"""The stored keys and types of a shop."""

from typing import Annotated, Any

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.serialization import Attribute, Schema
from sepreplay.adapters.contexts import ContextMap, RankTransform
from sepreplay.live.catalog import ItemCatalog
from sepreplay.live.journal import Journal, LearningStep, PricingStep, RefitStep
from sepreplay.live.log import DecisionLog
from sepreplay.live.period_pricing import PeriodPricing
from sepreplay.live.pricing_history import PricingHistory
from sepreplay.policies.decisions import PriceRecord
from sepreplay.policies.file_schema import PolicySchema
from sepreplay.policies.terms import Terms


class _RankTransformSchema(Schema):
    target = RankTransform
    levels: dict[str, float] | None
    values: FloatArray
    ranks: FloatArray


class _ContextMapSchema(Schema):
    target = ContextMap
    rankings: Annotated[dict[str, _RankTransformSchema], Attribute("transforms")]


class _ItemCatalogSchema(Schema):
    target = ItemCatalog
    usual: Annotated[dict[str, tuple[float, float]], Attribute("baselines")]
    contexts: Annotated[_ContextMapSchema, Attribute("context_map")]
    price_range: tuple[float, float]
    margin: float | None
    revenue: Annotated[bool, Attribute("maximizes_revenue")]
    omits_zeros: bool


class _DecisionLogSchema(Schema):
    target = DecisionLog
    price: FloatArray
    demand: FloatArray
    cost: FloatArray
    candidates: FloatArray
    probabilities: FloatArray
    contexts: FloatArray
    money: FloatArray


class _PeriodPricingSchema(Schema):
    target = PeriodPricing
    decision_id: int
    items: list[str]
    previous_price: FloatArray
    price: FloatArray
    usual_units: FloatArray
    rows: Annotated[_DecisionLogSchema, Attribute("log")]
    out_of_range: dict[str, float]
    pending_mask: BoolArray
    reported_units: FloatArray
    earlier_prices: dict[str, float]
    new_items: list[str]
    reported: Annotated[bool, Attribute("is_reported")]
    is_stale: bool


class _PricingHistorySchema(Schema):
    target = PricingHistory
    last_sales_period: str | None
    orders: Annotated[dict[str, _PeriodPricingSchema], Attribute("pricings")]
    last_prices: dict[str, float]


class _TermsSchema(Schema):
    """`Terms` with the field types that `PricingInputs.build_terms` produces."""

    target = Terms
    item: list[str]
    period: str
    cost: FloatArray
    min_price: None
    max_price: None
    reference_price: float
    volume: FloatArray
    previous_price: FloatArray
    price_unit: FloatArray


class _PriceRecordSchema(Schema):
    target = PriceRecord
    posted_price: FloatArray
    drawn_price: FloatArray
    memo: Annotated[FloatArray, Attribute("records")]


class _PricingStepSchema(Schema, tag_field="kind", tag="pricing"):
    target = PricingStep
    decision_id: int
    contexts: FloatArray
    terms: _TermsSchema
    record: _PriceRecordSchema


class _LearningStepSchema(Schema, tag_field="kind", tag="learning"):
    target = LearningStep
    decision_id: int
    row_indices: IntArray
    demand: FloatArray
    closes_decision: bool


class _RefitStepSchema(Schema, tag_field="kind", tag="refit"):
    target = RefitStep


class _JournalSchema(Schema):
    target = Journal
    policy: PolicySchema
    checkpoint: PolicySchema
    steps: list[_PricingStepSchema | _LearningStepSchema | _RefitStepSchema]


class ShopSchema(Schema):
    """The attributes of a `Shop`. `recipe` has a separate schema and version."""

    target = dict
    recipe: dict[str, Any]
    journal: Annotated[_JournalSchema, Attribute("_journal")]
    catalogue: Annotated[_ItemCatalogSchema, Attribute("_catalog")]
    order_book: Annotated[_PricingHistorySchema, Attribute("_history")]
    checkpoint_log: Annotated[_DecisionLogSchema | None, Attribute("_checkpoint_log")]
