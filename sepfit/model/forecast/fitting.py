"""The estimation of the baseline, of the competitors' effects and of the model of new products."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.model.cross.competitors import Competitor, estimate_reaction
from sepfit.model.forecast.baseline import BaselineModel, find_launch_times
from sepfit.model.forecast.launches import LaunchModel, average_log_prices
from sepfit.model.forecast.offsets import PriceOffset
from sepfit.model.forecast.regression import (
    DynamicRegression,
    JointPosterior,
    build_observations,
    filter_columns,
)
from sepfit.model.forecast.terms import BaselineTerms, TermInputs
from sepfit.model.price.curve import PriceCurve
from sepfit.model.price.problem import Problem
from sepfit.model.price.solver import NEGLIGIBLE_WEIGHT
from sepfit.model.price.state_space.filtering import TREND, Observations

_CURVE_ERROR = 0.1  # The relative bias that shrinkage may leave in f, beyond its variance.
_TAIL_QUANTILE = 0.001
_MAX_ROW_COUNT = 50_000  # The regression has few coefficients, so a sample of the series suffices.


def fit_baseline(
    problem: Problem,
    price_offset: PriceOffset,
    is_outlier: BoolArray,
) -> tuple[BaselineModel | None, list[Competitor]]:
    """Fit the baseline, and return it with the estimates for each competitor.

    There is no baseline without dates or period numbers, and neither result if units are negative
    or all zero.
    """
    frame, roles, data, panel = problem.frame, problem.roles, problem.data, problem.panel
    time = roles.get_times(frame)
    has_time = panel.is_dynamic and not np.isnan(time).any()
    if not problem.resolution or not (has_time or roles.competitor_price):
        return None, []
    time = time if has_time else np.zeros(len(frame))
    items = problem.items[panel.inverse_order]
    launch_time = np.append(find_launch_times(time, items), np.nan)
    inputs = TermInputs(data.rows.context, time, time - launch_time[items])
    terms = BaselineTerms.fit(
        frame, roles, inputs, items, [*roles.category, *problem.hierarchy.attributes]
    )
    offset, _ = price_offset.compute_effect(frame, data.rows)
    observations = build_observations(data.units, offset, problem.resolution)._replace(
        weight=np.where(is_outlier, NEGLIGIBLE_WEIGHT, data.weight)
    )

    sample, _ = panel.sample_series(_MAX_ROW_COUNT)
    regression, posterior = DynamicRegression.fit(
        sample, observations.select_rows(sample.order), terms.build_blocks(inputs[sample.order])
    )
    competitors = _estimate_competitors(problem, price_offset.demand.price_effect.curve, posterior)
    if not has_time:
        return None, competitors
    baseline = BaselineModel(terms, regression, launch_time, problem.resolution, None)
    if roles.item and roles.exposure and roles.exposure_price and not roles.reference_price:
        observations = observations._replace(offset=offset + baseline.compute_effect(inputs))
        launches = _fit_launches(problem, baseline, observations.select_rows(panel.order), offset)
        baseline = replace(baseline, launches=launches)
    return baseline, competitors


def _estimate_competitors(
    problem: Problem, curve: PriceCurve, posterior: JointPosterior
) -> list[Competitor]:
    """Combine the first coefficients of `posterior` with the competitors' reactions.

    Our prices follow the competitors', so an error in f would bias their elasticities.
    """
    roles, panel = problem.roles, problem.panel
    curve_variance = (
        float(curve.compute_variance(curve.slope_scale_gradient)) + curve.relative_variance
    )
    elasticity, variance = posterior.compute_marginals(
        curve_variance + _CURVE_ERROR**2, is_exogenous=not roles.instruments
    )
    prices = roles.get_competitor_prices(problem.frame)[panel.order].T
    own_prices = problem.data.rows.price[panel.order], problem.promotions.regular_price
    return [
        Competitor(
            name,
            float(elasticity[index]),
            float(np.sqrt(variance[index])),
            *_compute_range(prices[index] / problem.data.rows.reference_price[panel.order]),
            reaction=estimate_reaction(prices[index], *own_prices, panel.series, panel.period),
        )
        for index, name in enumerate(roles.competitor_price)
    ]


def _compute_range(ratio: FloatArray) -> tuple[float, float]:
    """Return the range of `ratio` without NaN and its extreme tails, which may be typing errors."""
    low, high = pd.Series(ratio).quantile([_TAIL_QUANTILE, 1 - _TAIL_QUANTILE]).fillna(1)
    return low, high


def _fit_launches(
    problem: Problem, baseline: BaselineModel, observations: Observations, price_offset: FloatArray
) -> LaunchModel | None:
    """Fit each series' first price, and its level at that price. `observations` are sorted."""
    roles, panel, rows = problem.roles, problem.panel, problem.data.rows
    sorted_first_rows = np.unique(panel.series, return_index=True)[1]
    first_rows, price = panel.order[sorted_first_rows], rows.price[panel.order[sorted_first_rows]]
    if price.min() <= 0:
        return None
    items, log_price = problem.frame.iloc[first_rows], np.log(price)
    # A new product's competitor prices are relative to its launch price, not to its median price.
    competitor_elasticity = baseline.regression.coefficients[: len(roles.competitor_price)].sum()
    level = observations.compute_levels(panel.series) + price_offset[first_rows]
    states = filter_columns(panel, observations, baseline.regression.variances).nodes.state
    targets = {
        "price": log_price - np.log(rows.price_index[first_rows]),
        "competitor_gap": log_price - average_log_prices(roles.get_competitor_prices(items)),
        "level": level + competitor_elasticity * np.log(rows.ratio[first_rows]),
        "trend": 100 * states[: len(first_rows), TREND, 0],
    }
    names = [
        *roles.category,
        *problem.hierarchy.attributes,
        roles.family,
        roles.segment,
        *roles.store,
    ]
    keys = [*([name] for name in dict.fromkeys(names) if name), *filter(None, [roles.product])]
    is_launch = ~np.isnan(baseline.launch_time[rows.items[first_rows]])
    return LaunchModel.fit(items, keys, is_launch, pd.DataFrame(targets))
