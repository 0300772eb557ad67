"""The stored keys and types of `model.json`, in the current version of the model format."""

from typing import Annotated, Any, Literal

from sepfit.core.arrays import FloatArray
from sepfit.core.serialization import Attribute, Schema
from sepfit.model import rows
from sepfit.model.assortment import Assortment
from sepfit.model.context.encoding import ContextEncoder
from sepfit.model.context.trend import Trend
from sepfit.model.cross.competitors import Competitor, Reaction
from sepfit.model.cross.substitution import Substitution
from sepfit.model.demand import VarianceFunction
from sepfit.model.forecast.baseline import BaselineModel
from sepfit.model.forecast.launches import LaunchModel
from sepfit.model.forecast.regression import DynamicRegression
from sepfit.model.forecast.similar_items import GroupEffects, SimilarItems
from sepfit.model.forecast.terms import BaselineTerms, NumericTerm
from sepfit.model.price.curve import PriceCurve
from sepfit.model.price.identification import Identification
from sepfit.model.price.inflation import PriceIndex
from sepfit.model.price.pooling import Grouping, Level, Pooling
from sepfit.model.price.promotions import PromotionRule
from sepfit.model.price.state_space.filtering import Variances
from sepfit.model.rows import Roles

type _Column = str | int | float
type _Columns = _Column | list[_Column]


class _ParametersSchema(Schema):
    target = dict
    price: _Column | None
    item: _Columns | None
    time: _Column | None
    regular_price: _Column | None
    reference_price: _Column | None
    exposure: _Column | None
    exposure_price: _Column | None
    promotion: _Columns | None
    segment: _Column | None
    n_segments: int | str
    instruments: _Columns | None
    store: _Columns | None
    category: _Columns | None
    sibling_prices: _Columns | None
    family: _Column | None
    competitor_price: _Columns | None
    prior: None
    doubts: str | list[str] | None
    link: str
    cv: int | None
    context_model: None
    context_groups: list[_Columns] | None
    random_state: int | None
    n_jobs: int | None


class _RolesSchema(Schema):
    target = Roles
    price: str
    item: list[str]
    time: str | None
    regular_price: str | None
    reference_price: str | None
    exposure: str | None
    exposure_price: str | None
    promotion: list[str]
    segment: str | None
    instruments: list[str]
    store: list[str]
    category: list[str]
    sibling_prices: list[str]
    family: str | None
    competitor_price: list[str]


class _EncodingSchema(Schema):
    target = ContextEncoder
    numeric: list[str]
    levels: dict[str, list[str]]


class _PriceIndexSchema(Schema):
    target = PriceIndex
    times: FloatArray
    log_values: FloatArray


class _InputSchema(Schema):
    target = rows.InputSchema
    columns: list[str]
    roles: _RolesSchema
    encoding: _EncodingSchema
    items: list[str]
    usual_price: FloatArray
    usual_units: FloatArray
    price_index: _PriceIndexSchema
    anchor: Annotated[float, Attribute("origin_ratio")]
    pooled_damping: float
    least_exposure: Annotated[float, Attribute("min_exposure")]
    non_negative: Annotated[bool, Attribute("is_non_negative")]


class _CurveSchema(Schema):
    target = PriceCurve
    knots: FloatArray
    start: Annotated[float, Attribute("first_knot_value")]
    slopes: FloatArray
    free_slopes: Annotated[FloatArray, Attribute("unconstrained_slopes")]
    covariance: FloatArray
    centre: Annotated[FloatArray, Attribute("center")]
    gauge: Annotated[FloatArray, Attribute("slope_scale_gradient")]
    level_variance: float
    degrees_of_freedom: float
    relative_variance: float


class _IdentificationSchema(Schema):
    target = Identification
    doubts: Annotated[list[str], Attribute("failure_reasons")]
    capped_items: list[int]
    has_only_promotions: bool
    unexplained_share: float
    instrument_strength: float | None


class _PromotionRuleSchema(Schema):
    target = PromotionRule
    uses_stated_price: bool
    markup: float
    max_ratio: float
    lift: float


class _NoiseSchema(Schema):
    target = VarianceFunction
    constant: float
    linear: float
    quadratic: float


class _GroupingSchema(Schema):
    target = Grouping
    kind: Literal["promotion", "segment", "attribute", "item column", "item"]
    columns: list[str]
    labels: list[str]
    groups: list[int]


class _LevelSchema(Schema):
    target = Level
    grouping: _GroupingSchema
    shift: FloatArray
    variance: FloatArray
    inheritance: Annotated[FloatArray, Attribute("parent_error_loading")]


class _PoolingSchema(Schema):
    target = Pooling
    mean: FloatArray
    error_ratio: FloatArray
    levels: list[_LevelSchema]
    own_data_weight: FloatArray


class _SubstitutionSchema(Schema):
    target = Substitution
    line: list[int]
    size: FloatArray
    company: Annotated[FloatArray, Attribute("substitute_total_size")]
    doubt: Annotated[str | None, Attribute("failure_reason")]
    diversion: float
    diversion_lower: float
    diversion_upper: float
    data_weight: float
    attributes: list[str]
    price_bandwidth: float | None
    uses_recent_size: bool
    strength: FloatArray
    strength_error: FloatArray
    strength_covariance: FloatArray
    nesting_diversion: FloatArray
    lift_diversion_ratio: float
    overlap: float


class _ReactionSchema(Schema):
    target = Reaction
    share: float
    share_lower: float
    share_upper: float
    share_variance: float
    speed: float
    drift: float


class _CompetitorSchema(Schema):
    target = Competitor
    name: str
    elasticity: float
    standard_error: float
    min_ratio: float
    max_ratio: float
    reaction: _ReactionSchema


class _AssortmentSchema(Schema):
    target = Assortment
    lowest_price: Annotated[FloatArray, Attribute("min_price")]
    highest_price: Annotated[FloatArray, Attribute("max_price")]
    median_price: float
    shallowest: Annotated[dict[str, float], Attribute("max_promotion_ratio")]
    substitution: _SubstitutionSchema
    competitors: list[_CompetitorSchema]
    dip: float


class _NumericTermSchema(Schema):
    target = NumericTerm
    index: int
    knots: FloatArray
    median: float
    seasonal_coefficients: FloatArray


class _TermsSchema(Schema):
    target = BaselineTerms
    numeric: list[_NumericTermSchema]
    competitors: list[int]
    categorical: list[tuple[int, int]]
    groups: list[tuple[int, int]]
    harmonic_count: int
    age_knots: FloatArray
    time_range: tuple[float, float]


class _VariancesSchema(Schema):
    target = Variances
    dispersion: float
    count_dispersion: float
    item_drift: float
    item_decay: float
    item_trend: float
    shelf_shock: float
    shelf_drift: float
    root_shock: float
    root_drift: float
    root_trend: float
    shared_decay: float


class _RegressionSchema(Schema):
    target = DynamicRegression
    coefficients: FloatArray
    variances: _VariancesSchema


class _GroupEffectsSchema(Schema):
    target = GroupEffects
    grouping: _GroupingSchema
    mean: FloatArray
    variance: FloatArray


class _SimilarItemsSchema(Schema):
    target = SimilarItems
    intercept: float
    effects: list[_GroupEffectsSchema]
    residual_variance: float


class _LaunchesSchema(Schema):
    target = LaunchModel
    keys: list[list[str]]
    price: _SimilarItemsSchema
    competitor_gap: _SimilarItemsSchema | None
    level: _SimilarItemsSchema
    trend: _SimilarItemsSchema


class _BaselineSchema(Schema):
    target = BaselineModel
    terms: _TermsSchema
    regression: _RegressionSchema
    launch_time: FloatArray
    resolution: float
    launches: _LaunchesSchema | None


class _TrendSchema(Schema):
    target = Trend
    low: FloatArray
    centre: Annotated[FloatArray, Attribute("center")]
    high: FloatArray
    products: Annotated[list[list[int]], Attribute("column_pairs")]
    coefficients: FloatArray
    bounds: tuple[float, float]


class _ContextPartSchema(Schema):
    """One additive part of g. If part k has trees, they are the archive member `trees-k.cbm`."""

    target = dict
    columns: list[str] | None
    trend: _TrendSchema
    has_trees: bool


class ModelSchema(Schema):
    """The root of the document. `recipe` has a separate schema and version."""

    target = dict
    parameters: _ParametersSchema
    named: bool
    schema: _InputSchema
    link: Literal["identity", "log"]
    curve: _CurveSchema
    noise: _NoiseSchema
    pooling: _PoolingSchema
    promotion_rule: _PromotionRuleSchema
    identification: _IdentificationSchema
    scales_with_size: bool
    assortment: _AssortmentSchema
    baseline: _BaselineSchema | None
    context: list[_ContextPartSchema]
    importances: FloatArray
    recipe: dict[str, Any] | None
