"""The totals of a scenario, and the elasticity that they imply."""

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.pricing.planned_demand import PlannedDemand


def compute_totals(
    demand: PlannedDemand,
    cost: FloatArray,
    baseline_cost: FloatArray,
    is_included: BoolArray,
    level: float,
) -> pd.DataFrame:
    """Return each measure's total without the plan, and with its rows `is_included`."""
    shelf, price = demand.apply_plan(is_included)
    units = np.where(is_included, shelf.units(price), demand.baseline_units)
    # The values of one unit without and with the plan.
    unit_values = {"units": np.ones((2, len(price))), "revenue": np.array([shelf.price, price])}
    if not np.isnan([cost, baseline_cost]).any():
        unit_values["profit"] = unit_values["revenue"] - [
            baseline_cost,
            np.where(is_included, cost, baseline_cost),
        ]

    critical_value, records = shelf.own_response.compute_critical_value(level), []
    for measure, (baseline_value, value) in unit_values.items():
        baseline, planned = baseline_value @ demand.baseline_units, value @ units
        error = shelf.compute_gain_error(
            price, value, np.zeros(len(price), np.int64), is_total=True
        )
        record = {"measure": measure, "baseline": baseline, "planned": planned}
        if demand.forecaster:
            variance = demand.forecaster.compute_total_variance(units, value)
            [lower], [upper] = error.add_variance(variance).compute_bounds(planned, critical_value)
            record["planned_lower"] = max(lower, 0) if value.min() >= 0 else lower
            record["planned_upper"] = upper
        change = planned - baseline
        [lower], [upper] = error.compute_bounds(
            change if demand.is_price_only else np.nan, critical_value
        )
        record |= {"change": change, "change_lower": lower, "change_upper": upper}
        records.append(record | {"change_share": change / baseline if baseline > 0 else np.nan})
    return pd.DataFrame(records)


def compute_implied_elasticity(
    baseline_price: FloatArray, price: FloatArray, baseline_units: FloatArray, units: FloatArray
) -> float:
    """Return the aggregate elasticity; NaN for mixed cuts and rises, which can cancel out."""
    revenue, price_change = baseline_price @ baseline_units, price - baseline_price
    if (
        revenue <= 0
        or not price_change @ baseline_units
        or price_change.min() < 0 < price_change.max()
        or not units.any()
    ):
        return np.nan
    return float(
        np.log(baseline_price @ units / revenue) / np.log(price @ baseline_units / revenue)
    )
