"""The stored keys and types of a policy. `PolicySchema` lists every kind that a file can hold.

The column order in `adaptive/columns.py` is part of the stored format too.
"""

from typing import Annotated

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.serialization import Attribute, Schema
from sepreplay.policies.adaptive import pricing
from sepreplay.policies.adaptive.additive_function import AdditiveFunction, Int32Array
from sepreplay.policies.adaptive.curve import CurvePosterior
from sepreplay.policies.adaptive.link_selection import LinkSelector
from sepreplay.policies.adaptive.policy import Adaptive
from sepreplay.policies.adaptive.posterior import DemandPosterior
from sepreplay.policies.adaptive.variance_model import VarianceModel
from sepreplay.policies.adaptive.warm_start import WarmStart
from sepreplay.policies.base_schema import (
    AccumulatorSchema,
    BinnedRegressionSchema,
    ContextGridSchema,
    KernelPolicySchema,
    Label,
    LabelMapSchema,
    LivePolicySchema,
    RecursiveRidgeSchema,
    SlopePriorSchema,
    WrapperPendingSchema,
)
from sepreplay.policies.contextual import asmlce, asmlpe, asmnpe, linear_greedy, rps, zooming
from sepreplay.policies.growth import anytime, elimination, optimism
from sepreplay.policies.guarded import Guarded


class _AdditiveFunctionSchema(Schema):
    target = AdditiveFunction
    constant: float
    by_bin: Annotated[FloatArray, Attribute("bin_effects")]
    pairs: Int32Array
    by_cell: Annotated[FloatArray, Attribute("pair_effects")]
    by_item: Annotated[FloatArray, Attribute("item_effects")]
    bin_variance: FloatArray
    item_variance: FloatArray


class _CurvePosteriorSchema(Schema):
    target = CurvePosterior
    knots: FloatArray
    heights: FloatArray
    covariance: FloatArray
    first_root: float
    root_step: float


class _VarianceModelSchema(Schema):
    target = VarianceModel
    by_band: Annotated[FloatArray, Attribute("band_variances")]
    usual_volume: Annotated[float, Attribute("reference_volume")]
    power: Annotated[float, Attribute("volume_exponent")]
    rises: Annotated[bool, Attribute("increases_with_mean")]


class _DemandPosteriorSchema(Schema):
    target = DemandPosterior
    exponential: Annotated[bool, Attribute("is_log")]
    warm: Annotated[bool, Attribute("is_warm")]
    edges: FloatArray
    level: _AdditiveFunctionSchema
    steepness: _AdditiveFunctionSchema
    coupling: float
    coupling_variance: float
    min_level: float
    ceiling: Annotated[float, Attribute("choke_price")]
    curve: _CurvePosteriorSchema
    variance_model: _VarianceModelSchema
    unit: Annotated[float, Attribute("demand_unit")]
    size: Annotated[FloatArray, Attribute("item_scales")]


class _WarmStartSchema(Schema):
    target = WarmStart
    prices: FloatArray
    draws: FloatArray
    edges: FloatArray
    level: _AdditiveFunctionSchema
    steepness: _AdditiveFunctionSchema
    items: LabelMapSchema
    steepness_variance: float
    exponential: Annotated[bool, Attribute("is_log")]
    relative: Annotated[bool, Attribute("is_relative")]


class _LinkSelectorSchema(Schema):
    target = LinkSelector
    active: _DemandPosteriorSchema
    inactive: _DemandPosteriorSchema
    warm_start: _WarmStartSchema | None
    next_refit_row_count: float
    inactive_row_count: float


class _AdaptiveTotalsSchema(AccumulatorSchema):
    learned: Annotated[list[float], Attribute("learned_count")]
    unfitted: Annotated[list[float], Attribute("unfitted_count")]
    residual_sum: list[float]


class _AdaptiveStateSchema(Schema):
    target = pricing.PolicyState
    posterior: _DemandPosteriorSchema
    features: FloatArray
    memo: Annotated[FloatArray, Attribute("records")]
    bins: Int32Array
    totals: _AdaptiveTotalsSchema
    exploration: Annotated[float, Attribute("exploration_rate")]


class _AdaptiveSchema(KernelPolicySchema, tag="adaptive"):
    target = Adaptive
    warm_start: Annotated[_WarmStartSchema | None, Attribute("_warm_start")]
    n_rows: Annotated[int, Attribute("_row_count")]
    items: Annotated[LabelMapSchema, Attribute("_items")]
    relative: Annotated[bool | None, Attribute("_is_relative")]
    link_selector: Annotated[_LinkSelectorSchema, Attribute("_link_selector")]
    state: _AdaptiveStateSchema


class _BinningPolicySchema(KernelPolicySchema):
    grid: Annotated[ContextGridSchema, Attribute("_grid")]
    penalty: Annotated[float, Attribute("_penalty")]


class _ShockTotalsSchema(AccumulatorSchema):
    decided: Annotated[list[float], Attribute("decided_count")]
    learned: Annotated[list[float], Attribute("learned_count")]
    margin: Annotated[list[float], Attribute("margin_sum")]
    response: Annotated[list[float], Attribute("cross_product")]
    squared_shock: list[float]
    squared_residual: list[float]


class _ShockStateSchema(Schema):
    target = asmlpe.PolicyState
    bins: BinnedRegressionSchema
    prior: SlopePriorSchema
    totals: _ShockTotalsSchema
    shock: Annotated[float, Attribute("shock_factor")]
    as_printed: bool


class _AsmlpeSchema(_BinningPolicySchema, tag="asmlpe"):
    target = asmlpe.Asmlpe
    state: _ShockStateSchema


class _GroupedAsmlpeSchema(_BinningPolicySchema, tag="asmlpe-sc"):
    target = asmlpe.GroupedAsmlpe
    state: _ShockStateSchema


class _RandomPriceShockSchema(KernelPolicySchema, tag="rps"):
    target = rps.RandomPriceShock
    state: _ShockStateSchema


class _AsmlceTotalsSchema(AccumulatorSchema):
    rows: Annotated[list[float], Attribute("row_count")]
    mean: Annotated[list[float], Attribute("mean_demand")]
    squared_deviation: list[float]
    squared_error: list[float]
    error_weight: list[float]


class _AsmlceStateSchema(Schema):
    target = asmlce.PolicyState
    ridges: RecursiveRidgeSchema
    edges: FloatArray
    counts: Annotated[FloatArray, Attribute("row_counts")]
    features: FloatArray
    totals: _AsmlceTotalsSchema
    n_powers: Annotated[int, Attribute("power_count")]
    log_horizon: float
    noise: Annotated[float, Attribute("noise_std")]
    prior_radius: float
    bias: Annotated[float, Attribute("bias_bound")]
    as_printed: bool


class _AsmlceSchema(KernelPolicySchema, tag="asmlce"):
    target = asmlce.Asmlce
    state: _AsmlceStateSchema


class _AsmnpeTotalsSchema(AccumulatorSchema):
    decided: Annotated[list[float], Attribute("decided_count")]


class _AsmnpeStateSchema(Schema):
    target = asmnpe.PolicyState
    bins: BinnedRegressionSchema
    ladder: Annotated[FloatArray, Attribute("price_grid")]
    order: Annotated[IntArray, Attribute("permutation")]
    counts: Annotated[FloatArray, Attribute("trial_counts")]
    means: Annotated[FloatArray, Attribute("price_effects")]
    totals: _AsmnpeTotalsSchema
    n_exploring: Annotated[int, Attribute("exploration_row_count")]
    as_printed: bool


class _AsmnpeSchema(_BinningPolicySchema, tag="asmnpe"):
    target = asmnpe.Asmnpe
    state: _AsmnpeStateSchema


class _GroupedAsmnpeSchema(_BinningPolicySchema, tag="asmnpe-sc"):
    target = asmnpe.GroupedAsmnpe
    state: _AsmnpeStateSchema


class _LinearGreedyTotalsSchema(AccumulatorSchema):
    variation: Annotated[list[float], Attribute("squared_deviation")]
    covariation: Annotated[list[float], Attribute("cross_product")]


class _LinearGreedyStateSchema(Schema):
    target = linear_greedy.PolicyState
    ridges: RecursiveRidgeSchema
    prior: SlopePriorSchema
    totals: _LinearGreedyTotalsSchema
    as_printed: bool


class _LinearGreedySchema(KernelPolicySchema, tag="linear-greedy"):
    target = linear_greedy.LinearGreedy
    state: _LinearGreedyStateSchema


class _BallsSchema(AccumulatorSchema):
    radius: list[float]
    step: Annotated[list[float], Attribute("price_index")]
    count: Annotated[list[float], Attribute("pull_count")]
    mean: Annotated[list[float], Attribute("mean_payoff")]
    optimism: Annotated[list[float], Attribute("bonus")]


class _ZoomingTotalsSchema(AccumulatorSchema):
    balls: Annotated[list[float], Attribute("ball_count")]
    awaited: Annotated[list[float], Attribute("pending_count")]
    least: Annotated[list[float], Attribute("min_payoff")]
    most: Annotated[list[float], Attribute("max_payoff")]


class _ZoomingStateSchema(Schema):
    target = zooming.PolicyState
    balls: _BallsSchema
    centres: Annotated[FloatArray, Attribute("centers")]
    prices: Annotated[FloatArray, Attribute("price_grid")]
    min_radius: FloatArray
    covering_balls: IntArray
    totals: _ZoomingTotalsSchema
    confidence: Annotated[float, Attribute("confidence_scale")]
    lipschitz: float
    scale: Annotated[float, Attribute("payoff_scale")]


class _ZoomingSchema(KernelPolicySchema, tag="zooming"):
    target = zooming.Zooming
    state: _ZoomingStateSchema


class _GrowthPolicySchema(KernelPolicySchema):
    gamma: float
    alpha: float
    horizon: Annotated[int | float | None, Attribute("_horizon")]
    age: Annotated[float, Attribute("_age")]
    n_periods: Annotated[int, Attribute("_period_count")]
    last_period: Annotated[Label | None, Attribute("_last_period")]


class _PriceTotalsSchema(AccumulatorSchema):
    rows: Annotated[list[float], Attribute("row_count")]
    weight: Annotated[list[float], Attribute("total_weight")]
    price: Annotated[list[float], Attribute("mean_price")]


class _FitTotalsSchema(AccumulatorSchema):
    weight: Annotated[list[float], Attribute("total_weight")]
    price: Annotated[list[float], Attribute("mean_price")]
    demand: Annotated[list[float], Attribute("mean_demand")]
    variation: Annotated[list[float], Attribute("squared_deviation")]
    covariation: Annotated[list[float], Attribute("cross_product")]


class _AnytimeStateSchema(Schema):
    target = anytime.PolicyState
    prior: SlopePriorSchema
    posted: Annotated[_PriceTotalsSchema, Attribute("price_totals")]
    fit: Annotated[_FitTotalsSchema, Attribute("fit_totals")]
    intercept_bounds: tuple[float, float]
    dispersion: float


class _AnytimeSchema(_GrowthPolicySchema, tag="growth-anytime"):
    target = anytime.Anytime
    state: _AnytimeStateSchema


class _OptimismTotalsSchema(AccumulatorSchema):
    decided: Annotated[list[float], Attribute("decided_count")]
    learned: Annotated[list[float], Attribute("learned_count")]
    squared_error: list[float]
    log_determinant: list[float]


class _OptimismStateSchema(Schema):
    target = optimism.PolicyState
    ridges: RecursiveRidgeSchema
    prior: SlopePriorSchema
    totals: _OptimismTotalsSchema
    features: FloatArray
    theta: Annotated[FloatArray, Attribute("coefficients")]
    intercept_bounds: tuple[float, float]
    base_bounds: tuple[float, float]
    has_base: bool
    middle: Annotated[float, Attribute("price_scale")]
    n_exploring: Annotated[int, Attribute("exploration_row_count")]
    penalty: float
    log_size: Annotated[float, Attribute("log_market_size")]
    noise: Annotated[float, Attribute("noise_std")]
    max_norm: float
    greedy: Annotated[bool, Attribute("is_greedy")]


class _FixedHorizonSchema(_GrowthPolicySchema, tag="growth-fixed-horizon"):
    target = optimism.FixedHorizon
    state: _OptimismStateSchema


class _WithInterceptSchema(_GrowthPolicySchema, tag="growth-intercept"):
    target = optimism.WithIntercept
    state: _OptimismStateSchema


class _ArmsSchema(AccumulatorSchema):
    weight: Annotated[list[float], Attribute("total_weight")]
    mean: Annotated[list[float], Attribute("mean_payoff")]
    interval_half_width: list[float]
    dropped: Annotated[list[float], Attribute("is_eliminated")]


class _EliminationTotalsSchema(AccumulatorSchema):
    decided: Annotated[list[float], Attribute("decided_count")]
    next: Annotated[list[float], Attribute("next_arm")]
    squared_error: list[float]
    errors: Annotated[list[float], Attribute("error_count")]


class _EliminationStateSchema(Schema):
    target = elimination.PolicyState
    ladder: Annotated[FloatArray, Attribute("price_grid")]
    arms: _ArmsSchema
    totals: _EliminationTotalsSchema
    beta: Annotated[float, Attribute("confidence_exponent")]
    warm_up: Annotated[float, Attribute("warm_up_count")]
    noise: Annotated[float, Attribute("noise_std")]


class _EliminationSchema(_GrowthPolicySchema, tag="growth-elimination"):
    target = elimination.Elimination
    state: _EliminationStateSchema


class _GuardedSchema(LivePolicySchema, tag="guarded"):
    target = Guarded
    ledger: Annotated[WrapperPendingSchema, Attribute("_pending")]
    policy: PolicySchema
    max_step: float | None
    endings: Annotated[list[float], Attribute("_endings")]
    step: Annotated[float | None, Attribute("_step")]
    ladder: Annotated[FloatArray | None, Attribute("_ladder")]
    last_prices: Annotated[LabelMapSchema, Attribute("_last_prices")]


PolicySchema = (
    _AdaptiveSchema
    | _AsmlpeSchema
    | _GroupedAsmlpeSchema
    | _AsmlceSchema
    | _AsmnpeSchema
    | _GroupedAsmnpeSchema
    | _LinearGreedySchema
    | _RandomPriceShockSchema
    | _ZoomingSchema
    | _AnytimeSchema
    | _FixedHorizonSchema
    | _WithInterceptSchema
    | _EliminationSchema
    | _GuardedSchema
)
