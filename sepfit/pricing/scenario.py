"""Scenario forecasts: expected sales under a plan, compared with the baseline without it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.amounts import broadcast_amount, fill_costs_from_margin
from sepfit.pricing.launches import tabulate_launch_prices
from sepfit.pricing.planned_demand import PlannedDemand
from sepfit.pricing.planned_rows import PlannedRows
from sepfit.pricing.scenario_assumptions import describe_changes, describe_launches, list_warnings
from sepfit.pricing.scenario_totals import compute_implied_elasticity, compute_totals
from sepfit.rendering.tables import render_notebook_html
from sepfit.sales.io.sources import Source
from sepfit.sales.table import SalesTable


@dataclass(frozen=True, eq=False)
class Scenario:
    """Expected sales under a plan, compared with the baseline without it.

    Attributes
    ----------
    rows : DataFrame
        For each item and period: the price, `expected_units` with the prediction interval
        `units_lower` to `units_upper`, `expected_revenue`, `supported` and `identified`. A cost
        adds `expected_profit`, a plan adds `baseline_price` and `baseline_units`, and a new product
        adds `launch_price` with its range.
    totals : DataFrame
        For each `measure` (units, revenue, and profit if all costs are known): `baseline`,
        `planned` with its prediction interval, `change` with its confidence interval,
        `change_share`, and whether all the planned prices are in the model's `supported` range.
    elasticity : float
        The log change of total volume divided by that of the price level, both weighted by baseline
        revenue. NaN unless the plan changes only own prices, all in one direction.
    assumptions : list of str
        The assumptions and warnings, as text for display.
    supported_totals : DataFrame
        The totals if the rows with a price outside that range are left out of the plan.
    """

    rows: pd.DataFrame
    totals: pd.DataFrame
    elasticity: float
    assumptions: list[str]
    supported_totals: pd.DataFrame

    def summary(self) -> list[str]:
        """Describe the assumptions, the changes in the totals and the implied elasticity.

        Returns
        -------
        list of str
            Sentences for display. They quote `supported_totals`.
        """
        is_supported = self.totals["supported"].all()
        scope = "In all" if is_supported else "For the rest of the plan alone"
        sentences = [
            f"{scope}, {total['measure']}: {total['change']:+,.2f}"
            + (
                ""
                if np.isnan(total["change_lower"])
                else f" [{total['change_lower']:+,.2f}, {total['change_upper']:+,.2f}]"
            )
            + ("." if np.isnan(total["change_share"]) else f", or {total['change_share']:+.1%}.")
            for total in self.supported_totals.to_dict("records")
            if abs(total["change"]) > 0
        ]
        if is_supported and not np.isnan(self.elasticity):
            sentences.append(
                f"Total volume has an elasticity of {self.elasticity:.2f} to the mean price."
            )
        return [*self.assumptions, *sentences]

    def _repr_html_(self) -> str:
        return render_notebook_html(self.summary(), self.rows)


def what_if(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    plan: Source | None = None,
    n_periods: int | None = None,
    margin: float | None = None,
    competitor_reaction: bool = True,
    level: float = 0.95,
) -> Scenario:
    """Forecast each active item's sales under a plan, with substitution, reactions and the dip.

    Parameters
    ----------
    model : SeparableDemandRegressor
        A model fitted with the columns of `sales`.
    sales : SalesTable
        The sales history.
    plan : path-like or DataFrame, optional
        Planned prices, price changes or context; see `SalesTable.next_period`.
    n_periods : int, optional
        The number of future periods to forecast, in addition to those in `plan`. Default: the next
        period, if `plan` names none.
    margin : float, optional
        The margin at the item's usual price, as a fraction. It fills missing costs.
    competitor_reaction : bool, default=True
        Whether competitors follow a lasting price change. They do so period by period if
        `n_periods` or `plan` names periods. Otherwise the result is that after their full reaction.
    level : float, default=0.95
        The level of the intervals. Those of the totals' changes are NaN if `plan` changes the
        context or adds items.

    Returns
    -------
    Scenario
        The forecast of each item and period, and the totals.

    Raises
    ------
    InputError
        If `plan` is invalid, `sales` lacks a training column, or `n_periods`, `margin` or `level`
        is out of range.

    Examples
    --------
    >>> import sepfit
    >>> sales = sepfit.read_sales(sepfit.datasets.make_phone_sales(n_items=30, n_periods=60).frame)
    >>> model = SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    >>> plan = sales.blanket_plan(0.05, only=[("brand", "Arc")])
    >>> rows = what_if(model, sales, plan=plan, n_periods=3).rows
    >>> raised = rows[rows["price"] > rows["baseline_price"]]
    >>> rows["date"].nunique(), bool((raised["expected_units"] < raised["baseline_units"]).all())
    (3, True)
    """
    periods, roles = sales.coming_periods(plan, n_periods=n_periods), model.schema_.roles
    planned = PlannedRows.from_periods(periods, roles, roles.get_period_days(sales.X))
    is_settled = n_periods is None and not periods[0].is_dated
    demand = PlannedDemand.build(model, sales, planned, is_settled=is_settled)
    if not competitor_reaction:
        demand = replace(demand, shelf=demand.shelf.hold_competitor_prices())
    cost, baseline_cost = (
        fill_costs_from_margin(
            broadcast_amount(costs, planned.X, "cost"), demand.shelf.usual_price, margin
        )
        for costs in (planned.cost, planned.usual_cost)
    )
    rows, is_supported = _tabulate_rows(model, demand, cost, level), demand.is_supported
    totals = supported_totals = compute_totals(
        demand, cost, baseline_cost, np.ones(len(rows), bool), level
    )
    if not is_supported.all():
        supported_totals = compute_totals(demand, cost, baseline_cost, is_supported, level)

    elasticity = np.nan
    if demand.is_price_only and not demand.shelf.competitors.planned_change.any():
        elasticity = compute_implied_elasticity(
            demand.shelf.price,
            demand.price,
            demand.baseline_units,
            rows["expected_units"].to_numpy(),
        )
    assumptions = [
        *describe_changes(model, demand, competitor_reaction),
        *describe_launches(model, sales, demand, rows),
        *list_warnings(sales, demand, rows),
    ]
    if plan is None:
        rows = rows.drop(columns=["baseline_price", "baseline_units"])
    return Scenario(
        rows,
        totals.assign(supported=bool(is_supported.all())),
        elasticity,
        assumptions,
        supported_totals,
    )


def _tabulate_rows(
    model: SeparableDemandRegressor, demand: PlannedDemand, cost: FloatArray, level: float
) -> pd.DataFrame:
    shelf, price = demand.apply_plan(np.ones(len(cost), bool))
    is_new, units = demand.rows.is_new_item, shelf.units(price)
    rows = demand.rows.keys.assign(
        **{model.schema_.roles.price: price},
        baseline_price=np.where(is_new, np.nan, shelf.price),
        baseline_units=demand.baseline_units,
        expected_units=units,
    )
    elasticities = shelf.own_response.elasticity(price, level=level)
    if demand.forecaster:
        error = shelf.compute_gain_error(price, 1 / np.maximum(units, 1e-9), np.arange(len(price)))
        log_variance = error.standard_deviation**2
        if demand.launch_prices:
            elasticity = np.nan_to_num(elasticities["elasticity"][is_new])
            log_variance[is_new] += elasticity**2 * demand.launch_prices.reference_variance
        rows["units_lower"], rows["units_upper"] = demand.forecaster.compute_intervals(
            units, log_variance, level
        )
    rows["expected_revenue"] = price * units
    if not np.isnan(cost).all():
        rows["expected_profit"] = (price - cost) * units
    if demand.launch_prices:
        rows = rows.join(
            tabulate_launch_prices(model, demand.launch_prices, level).set_axis(rows.index[is_new])
        )
    return rows.assign(
        supported=shelf.supports(price) & demand.is_supported, identified=elasticities["identified"]
    )
