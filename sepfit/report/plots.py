"""Matplotlib plots of a fitted model's demand curves, profit curves and elasticities."""

import numpy as np
from matplotlib.axes import Axes

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError
from sepfit.core.validation import check_integer
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.rendering.charts import GRAY, Chart, Line, get_color, prepare_axes
from sepfit.report.curves import ItemCurves
from sepfit.sales.table import SalesTable


def plot_demand_curves(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    n_items: int = 4,
    ax: Axes | None = None,
) -> Axes:
    """Plot the best sellers' demand curves over their observed prices, with 95% bands.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The fitted model.
    sales : SalesTable
        The sales, from `read_sales`.
    n_items : int, default=4
        The number of items to plot, in descending order of units sold.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `n_items` is below 1, or `sales` lacks a column that `model` was fitted with.
    NotFittedError
        If `model` is not fitted.
    """
    curves = ItemCurves.from_model(model, sales, n_items=check_integer(n_items, "n_items"))
    lines = _build_lines(curves, np.ones_like(curves.prices), np.ones(len(curves.names)), sales)
    title = "Demand curves, with the elasticity at the regular price"
    return Chart(title, "Price", "Expected units", lines, "from zero").plot(ax)


def plot_profit_curves(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    n_items: int = 4,
    margin: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the best sellers' profit curves at their latest cost, with 95% bands.

    Each curve is the item's own profit, and excludes substitution.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The fitted model.
    sales : SalesTable
        The sales, from `read_sales`.
    n_items : int, default=4
        The number of items to plot, in descending order of units sold.
    margin : float, optional
        The margin at the usual price, as a fraction, from which missing costs are derived.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If no plotted item has a cost and `margin` is None, `n_items` or `margin` is invalid, or
        `sales` lacks a column that `model` was fitted with.
    NotFittedError
        If `model` is not fitted.
    """
    curves = ItemCurves.from_model(
        model, sales, n_items=check_integer(n_items, "n_items"), margin=margin
    )
    if np.isnan(curves.cost).all():
        raise InputError(
            "The plotted items have no cost and margin is None. Read the sales with a cost column, "
            "or pass margin."
        )
    regular_unit_profit = curves.rows[sales.roles["price"]].to_numpy(float) - curves.cost
    lines = _build_lines(curves, curves.prices - curves.cost[:, None], regular_unit_profit, sales)
    title = "Profit of each item alone, with the elasticity at the regular price"
    return Chart(title, "Price", "Expected profit", lines).plot(ax)


def plot_elasticities(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    *,
    n_items: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot the best sellers' regular-price elasticities, with 95% intervals.

    Elasticities that are not identified are gray.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The fitted model.
    sales : SalesTable
        The sales, from `read_sales`.
    n_items : int, default=20
        The number of items to plot, in descending order of units sold.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `n_items` is below 1, or `sales` lacks a column that `model` was fitted with.
    NotFittedError
        If `model` is not fitted.
    """
    curves = ItemCurves.from_model(model, sales, n_items=check_integer(n_items, "n_items"))
    table = curves.at_regular_price.assign(name=curves.names).sort_values("elasticity")
    ax = prepare_axes(ax, title="Regular-price elasticities", xlabel="Elasticity", ylabel="")
    y, colors = range(len(table)), np.where(table["identified"], get_color(0), GRAY)
    ax.hlines(y, table["elasticity_lower"], table["elasticity_upper"], list(colors))
    ax.scatter(table["elasticity"], y, c=colors, s=20)
    ax.set_yticks(y, table["name"], parse_math=False)
    return ax


def _build_lines(
    curves: ItemCurves, unit_value: FloatArray, regular_unit_value: FloatArray, sales: SalesTable
) -> list[Line]:
    """Return one line for each item, of its expected units times the value of one unit.

    That value is `unit_value` on the price grid, and `regular_unit_value` at the regular price,
    where the line has its marker.
    """
    lines = []
    for k, item in enumerate(curves.at_regular_price.to_dict("records")):
        elasticity_text = f"{item['elasticity']:.1f}" if item["identified"] else "not identified"
        band = unit_value[k] * curves.lower[k], unit_value[k] * curves.upper[k]
        marker = curves.rows[sales.roles["price"]].iloc[k], regular_unit_value[k] * item["units"]
        label, y = f"{curves.names[k]}: {elasticity_text}", unit_value[k] * curves.units[k]
        lines.append(Line(label, curves.prices[k], y, get_color(k), band=band, marker=marker))
    return lines
