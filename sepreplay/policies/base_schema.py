"""The stored keys and types that several policies share."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.serialization import Attribute, Schema
from sepreplay.policies.base import RowBatch, make_accumulators
from sepreplay.policies.contextual.bins import BinnedRegression
from sepreplay.policies.contextual.grid import ContextGrid
from sepreplay.policies.decisions import Decision, PendingDecision, PendingDecisions
from sepreplay.policies.ridge import RecursiveRidge
from sepreplay.policies.slope import SlopePrior

type Label = int | float | str


class ObjectSchema(Schema):
    """A schema for a plain class. It bypasses the constructor, which computes an initial state."""

    @classmethod
    def get_attributes(cls, value: Any) -> Mapping[str, Any]:
        return dict(vars(value))

    @classmethod
    def build_target(cls, attributes: dict[str, Any]) -> Any:
        instance: Any = object.__new__(cls.target)
        vars(instance).update(attributes)
        return instance


class AccumulatorSchema(Schema):
    """A schema for an array from `make_accumulators`, with its fields in the same order."""

    target = np.ndarray

    @classmethod
    def get_attributes(cls, value: Any) -> Mapping[str, Any]:
        return {name: value[name].tolist() for name in value.dtype.names}

    @classmethod
    def build_target(cls, attributes: dict[str, Any]) -> Any:
        dtype = make_accumulators(*attributes).dtype
        return np.array(list(zip(*attributes.values(), strict=True)), dtype)


class LabelMapSchema(Schema):
    """A schema for a dict with keys of mixed types, which a JSON object would convert to text."""

    target = dict
    keys: list[Label]
    values: list[int | float]

    @classmethod
    def get_attributes(cls, value: Any) -> Mapping[str, Any]:
        return {"keys": list(value), "values": list(value.values())}

    @classmethod
    def build_target(cls, attributes: dict[str, Any]) -> Any:
        return dict(zip(attributes["keys"], attributes["values"], strict=True))


class _GeneratorSchema(Schema):
    """A schema for a `Generator`, stored as the state of its PCG64 bit generator."""

    target = np.random.Generator
    state: int
    inc: int
    has_uint32: int
    uinteger: int

    @classmethod
    def get_attributes(cls, value: Any) -> Mapping[str, Any]:
        attributes: dict[str, Any] = value.bit_generator.state
        if (name := attributes.pop("bit_generator")) != "PCG64":
            raise InputError(f"A {name} generator cannot be stored. Pass an int as random_state.")
        attributes.update(attributes.pop("state"))
        return attributes

    @classmethod
    def build_target(cls, attributes: dict[str, Any]) -> Any:
        state = {key: attributes.pop(key) for key in ("state", "inc")}
        rng = np.random.Generator(np.random.PCG64())
        rng.bit_generator.state = attributes | {"bit_generator": "PCG64", "state": state}
        return rng


class _DecisionSchema(Schema):
    target = Decision
    id: int
    price: FloatArray
    candidates: FloatArray
    probabilities: FloatArray


class _RowBatchSchema(Schema):
    target = RowBatch
    features: FloatArray
    cost: FloatArray
    low: FloatArray
    high: FloatArray
    draw: FloatArray
    price: FloatArray
    memo: Annotated[FloatArray, Attribute("records")]
    demand: FloatArray


class _PendingDecisionSchema(Schema):
    target = PendingDecision
    decision: _DecisionSchema
    posted: Annotated[FloatArray, Attribute("posted_price")]
    pending_mask: BoolArray | None


class _KernelEntrySchema(_PendingDecisionSchema):
    learning_input: _RowBatchSchema


class _WrapperEntrySchema(_PendingDecisionSchema):
    learning_input: _DecisionSchema


class _KernelPendingSchema(Schema):
    target = PendingDecisions
    count: Annotated[int, Attribute("decision_count")]
    entries: dict[int, _KernelEntrySchema]


class WrapperPendingSchema(Schema):
    """The pending decisions of a wrapper, whose learning input is the wrapped policy's decision."""

    target = PendingDecisions
    count: Annotated[int, Attribute("decision_count")]
    entries: dict[int, _WrapperEntrySchema]


class LivePolicySchema(ObjectSchema, tag_field="kind"):
    price_range: tuple[float, float]
    rng: Annotated[_GeneratorSchema, Attribute("_rng")]


class KernelPolicySchema(LivePolicySchema):
    ledger: Annotated[_KernelPendingSchema, Attribute("_pending")]
    n_features: int


class RecursiveRidgeSchema(Schema):
    target = RecursiveRidge
    inverse: FloatArray
    sums: FloatArray
    gain: FloatArray


class _SlopeTotalsSchema(AccumulatorSchema):
    rows: Annotated[list[float], Attribute("row_count")]
    demand: Annotated[list[float], Attribute("demand_sum")]
    cost: Annotated[list[float], Attribute("cost_sum")]


class SlopePriorSchema(Schema):
    target = SlopePrior
    min_slope: float
    max_slope: float
    floor: Annotated[float, Attribute("min_price")]
    ceiling: Annotated[float, Attribute("max_price")]
    totals: _SlopeTotalsSchema


class _BinTotalsSchema(AccumulatorSchema):
    rows: Annotated[list[float], Attribute("row_count")]
    demand: Annotated[list[float], Attribute("demand_sum")]
    price: Annotated[list[float], Attribute("price_sum")]


class _GroupTotalsSchema(AccumulatorSchema):
    squares: Annotated[list[float], Attribute("squared_deviation")]
    agreement: Annotated[list[float], Attribute("cross_product")]
    comparisons: Annotated[list[float], Attribute("total_weight")]
    part: Annotated[list[float], Attribute("contribution")]
    fit: Annotated[list[float], Attribute("fitted")]
    variance: Annotated[list[float], Attribute("leverage")]


class BinnedRegressionSchema(Schema):
    target = BinnedRegression
    ridges: RecursiveRidgeSchema
    totals: _BinTotalsSchema
    groups: _GroupTotalsSchema
    centred: Annotated[bool, Attribute("is_centered")]
    repaired: Annotated[bool, Attribute("is_shrunk")]


class ContextGridSchema(ObjectSchema):
    target = ContextGrid
    shape: tuple[int, int]
    group: Annotated[IntArray, Attribute("_group_by_feature")]
    per_side: Annotated[IntArray, Attribute("_bins_per_side")]
    factors: Annotated[IntArray, Attribute("_factors")]
    slots: Annotated[dict[int, int], Attribute("_index_by_key")]
