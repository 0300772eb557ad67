"""Assembly of the HTML report from findings, tables and charts."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from sepfit.core.errors import InputError, format_count
from sepfit.evaluation.comparison import Comparison, compare_models
from sepfit.evaluation.diagnosis import tabulate_checks
from sepfit.evaluation.items import format_item_names, item_elasticities, segment_elasticities
from sepfit.evaluation.separability import check_separability
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.next_period import review_next_period
from sepfit.pricing.review import PriceReview
from sepfit.rendering.pages import Block, BulletList, CurveViewer, Page, Paragraph, Section
from sepfit.report import findings
from sepfit.report.curves import ItemCurves
from sepfit.sales.table import SalesTable

_COMPARISON_HEADINGS = {
    "mse": "mean squared error",
    "squared_error_std": "std. of squared errors",
    "mean_r2": "mean R²",
    "median_elasticity": "median_elasticity",
    "flat_or_rising_share": "flat_or_rising_share",
}


def make_report(
    sales: SalesTable,
    *,
    model: SeparableDemandRegressor | None = None,
    title: str = "Prices and demand",
    margin: float | None = None,
    random_state: int = 0,
    **options: Any,
) -> Page:
    """Build a report of the model's forecasts, elasticities, diagnostics and recommended prices.

    Parameters
    ----------
    sales : SalesTable
        The sales, from `read_sales`.
    model : SeparableDemandRegressor, optional
        The fitted model to report on. Default: one with `sales.roles` and default parameters,
        fitted to all the sales.
    title : str, default="Prices and demand"
        The heading of the page.
    margin : float, optional
        The margin at the usual price, as a fraction, from which missing costs are derived.
    random_state : int, default=0
        The seed of the default model and of the model comparison.
    **options
        Passed to `review_next_period`, such as `plan` and the pricing rules.

    Returns
    -------
    Page
        The report. Its `save(path)` writes one self-contained HTML file.

    Raises
    ------
    InputError
        If the model cannot be fitted to `sales`, or `review_next_period` rejects `margin` or
        `options`. If only the model comparison fails, the report states the reason instead.
    """
    default_model = SeparableDemandRegressor(**sales.roles, random_state=random_state)
    separability = check_separability(model or default_model, sales.X, sales.y)
    model = model or separability.model
    review = review_next_period(model, sales, margin=margin, **options)
    elasticities, comparison = item_elasticities(model, sales), _try_comparison(sales, random_state)
    finding_texts = [
        findings.describe_elasticities(elasticities, model),
        findings.describe_category_effect(review) if elasticities["identified"].any() else None,
        findings.describe_prices(review, margin),
        findings.describe_forecasts(comparison, model.link_)
        if isinstance(comparison, Comparison)
        else None,
        findings.describe_limitations(separability),
    ]
    curves = ItemCurves.from_model(model, sales, margin=margin, elasticities=elasticities)
    sections = [
        Section("How the file was read", _build_reading_section(sales)),
        Section("Forecasts", _build_forecast_section(comparison)),
        Section("Demand and profit curves", _build_curve_section(curves, review, sales)),
        Section("Elasticities", _build_elasticity_section(elasticities)),
        Section("Diagnostics", _build_diagnostics_section(tabulate_checks(separability, sales))),
        Section("Recommended prices", _build_price_section(review, sales)),
    ]
    subtitle = (
        f"{sales.summary()[1].reason.replace('They', 'The sales')} Made by sepfit "
        f"{version('sepfit')}."
    )
    return Page(title, subtitle, list(filter(None, finding_texts)), sections)


def _try_comparison(sales: SalesTable, random_state: int) -> Comparison | InputError:
    """Return the result of `compare_models`, or the `InputError` that it raised."""
    try:
        return compare_models(sales, random_state=random_state)
    except InputError as error:
        return error


def _build_reading_section(sales: SalesTable) -> list[Block]:
    inference_notes = [note.reason for note in sales.notes if note.kind == "guess"]
    other_notes = [note.reason for note in sales.notes if note.kind != "guess"]
    blocks: list[Block] = [BulletList([note.reason for note in sales.summary()[::2]] + other_notes)]
    if inference_notes:
        blocks.append(BulletList(inference_notes, f"What was guessed ({len(inference_notes)})"))
    return blocks


def _build_forecast_section(comparison: Comparison | InputError) -> list[Block]:
    if isinstance(comparison, InputError):
        return [Paragraph(f"The models could not be compared. {comparison}")]
    return [
        Paragraph(
            "Table 1. Four models were fitted to the first 80% of the periods and scored on the "
            "rest. In the separable ones, price and context add or (log) multiply. Flat or rising "
            "is the share of rows in which a model says that a higher price sells no less."
        ),
        comparison.table[list(_COMPARISON_HEADINGS)]
        .rename(columns=_COMPARISON_HEADINGS)
        .reset_index(),
        comparison.build_curves_chart(),
        comparison.build_forecasts_chart(),
    ]


def _build_curve_section(curves: ItemCurves, review: PriceReview, sales: SalesTable) -> list[Block]:
    prices = review.prices.set_axis(format_item_names(sales, review.prices)).reindex(curves.names)
    recommended = prices["recommended_price"].where(prices["change_share"] != 0)
    item_table = curves.at_regular_price.assign(
        price_span=np.ptp(curves.prices, axis=1),
        change=prices["change_share"].to_numpy(),
        reason=prices["reason"].to_numpy(),
    )
    captions = [findings.describe_item(item) for item in item_table.to_dict("records")]
    return [
        Paragraph(
            "Each curve gives next period's demand at a lasting price, over the prices at which "
            "the item was sold. Bands are 95% intervals. A recommendation also counts what other "
            "items lose, and may lie off this curve's peak."
        ),
        CurveViewer(
            curves.names,
            captions,
            curves.prices,
            curves.units,
            curves.lower,
            curves.upper,
            curves.cost,
            prices["price"].to_numpy(float),
            recommended.to_numpy(float),
        ),
    ]


def _build_elasticity_section(by_item: pd.DataFrame) -> list[Block]:
    introduction = Paragraph(
        "The percentage change in units for a lasting 1% rise in the regular price, with its 95% "
        "interval. The promotion elasticity is that to the depth of a temporary cut. "
        "Use it only where it is identified. A segment is a group of items that are alike."
    )
    return [introduction, *([segment_elasticities(by_item)] if len(by_item) > 1 else []), by_item]


def _build_diagnostics_section(checks: pd.DataFrame) -> list[Block]:
    is_importance = checks["check"] == "importance"
    importances = checks[is_importance][["meaning", "value"]].set_axis(
        ["column", "importance_share"], axis=1
    )
    formatted_values = [
        "-" if np.isnan(value) else f"{value:.0%}" if name.endswith("share") else f"{value:.2g}"
        for name, value in zip(checks["check"], checks["value"], strict=True)
    ]
    formatted_checks = checks.assign(
        check=checks["check"].str.replace("_", " "), value=formatted_values
    )
    blocks: list[Block] = [formatted_checks[~is_importance]]
    if len(importances):
        blocks += [
            Paragraph(
                f"The {format_count(len(importances), 'column')} that move demand most, apart from "
                "price:"
            ),
            importances,
        ]
    return blocks


def _build_price_section(review: PriceReview, sales: SalesTable) -> list[Block]:
    table = review.prices
    sort_key = table["gain"].fillna(0) if "gain" in table.columns else table["expected_revenue"]
    hidden_columns = [sales.roles["time"], "expected_revenue", "expected_profit"]
    if "gain" not in table.columns:
        hidden_columns += ["recommended_price", "change_share", "reason"]
    if table["gain_basis"].nunique() == 1:
        hidden_columns.append("gain_basis")
    sorted_table = table.iloc[np.argsort(-sort_key.to_numpy(), kind="stable")]
    return [
        BulletList(review.summary()),
        sorted_table.drop(columns=table.columns.intersection(hidden_columns)),
    ]
