"""Table 1 of the paper: the separable model against CatBoost and a linear model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from sepfit.core.errors import InputError
from sepfit.core.validation import check_open_fraction
from sepfit.evaluation import metrics
from sepfit.evaluation.baselines import (
    BaselineFeatures,
    CatBoostBaseline,
    LinearBaseline,
    Predictor,
)
from sepfit.evaluation.items import format_item_names, select_typical_rows
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.rendering.charts import Chart
from sepfit.rendering.tables import render_notebook_html
from sepfit.sales.table import SalesTable, compute_item_codes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From this share of test rows with unseen items, a note warns of their effect on CatBoost's score.
_NEW_ITEM_WARNING_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Comparison:
    """The fitted models and test-set predictions from `compare_models`.

    Attributes
    ----------
    predictions : DataFrame
        The predicted units for the test rows, with one column for each model.
    perturbed_predictions : tuple of (DataFrame, DataFrame)
        `predictions` at prices 5% lower and 5% higher, a step wide enough to cross a tree's splits.
    identified : DataFrame
        Whether each test row's elasticity is identified, with one column for each separable model.
    models : dict of str to Predictor
        The models by name, fitted to the training rows.
    test : SalesTable
        The test rows.
    new_item_share : float
        The fraction of the test rows whose item has no training row.
    random_state : int
        The seed of the bootstrap intervals in `table`.
    """

    predictions: pd.DataFrame
    perturbed_predictions: tuple[pd.DataFrame, pd.DataFrame]
    identified: pd.DataFrame
    models: dict[str, Predictor]
    test: SalesTable
    new_item_share: float
    random_state: int

    @cached_property
    def table(self) -> pd.DataFrame:
        """Table 1, with one row for each model."""
        return self._compute_scores(self.predictions.index)

    @property
    def notes(self) -> list[str]:
        """Warnings about the interpretation of `table`."""
        if self.new_item_share < _NEW_ITEM_WARNING_SHARE:
            return []
        return [
            f"{self.new_item_share:.0%} of the test rows are of items unseen in training. "
            "CatBoost's encoding of item ids can mislead it on those, which flatters the other "
            "models."
        ]

    def by_segment(self) -> pd.DataFrame:
        """Compute Table 1 for each segment of the `separable` model.

        Returns
        -------
        DataFrame
            The columns of `table`, indexed by segment and model. Rows whose segment was not seen in
            training form the segment "new". The paper's table is for a single segment.
        """
        segments = self._separable.segments(self.test.X).astype(str).fillna("new")
        tables = {
            segment: self._compute_scores(rows.index)
            for segment, rows in segments.groupby(segments)
        }
        return pd.concat(tables, names=["segment"])

    def plot_curves(self, *, ax: Axes | None = None) -> Axes:
        """Plot Figure 1: each model's demand curve for the best seller of the test periods.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. Default: those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return self.build_curves_chart().plot(ax)

    def plot_forecasts(self, *, ax: Axes | None = None) -> Axes:
        """Plot Figure 2: the mean predicted and actual units in each test period.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. Default: those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return self.build_forecasts_chart().plot(ax)

    def build_curves_chart(self) -> Chart:
        """Build the chart specification of Figure 1.

        Returns
        -------
        Chart
            One line for each model, over the best seller's supported price range, with the context
            fixed at one test row.
        """
        row = select_typical_rows(self.test, best_seller_count=1)
        response = self._separable.price_response(row)
        prices = np.linspace(response.min_price[0], response.max_price[0], 100)
        grid = row.iloc[np.zeros(len(prices), int)]
        grid = grid.assign(**dict.fromkeys(self.test.price_columns, prices))
        curves = pd.DataFrame(
            {name: model.predict(grid) for name, model in self.models.items()}, prices
        )
        title = f"Figure 1. Demand for {format_item_names(self.test, row)[0]} in one test period"
        return Chart.from_table(curves, title, "Price", "Expected units")

    def build_forecasts_chart(self) -> Chart:
        """Build the chart specification of Figure 2.

        Returns
        -------
        Chart
            The mean units in each test period: one line for each model, and one for the actual.
        """
        time = self.test.roles["time"]
        periods = self.test.X[time] if time else self.test.X.index
        means = self.predictions.assign(actual=self.test.y).groupby(periods).mean()
        title = "Figure 2. Predicted and actual sales in the test periods"
        return Chart.from_table(means, title, "Period", "Mean units per item", highlighted="actual")

    def _repr_html_(self) -> str:
        return render_notebook_html(self.notes, self.table.reset_index())

    @property
    def _separable(self) -> SeparableDemandRegressor:
        return cast(SeparableDemandRegressor, self.models["separable"])

    def _compute_scores(self, row_labels: pd.Index[Any]) -> pd.DataFrame:
        """Compute Table 1 on the test rows with the index labels `row_labels`."""
        actual, time = self.test.y[row_labels].to_numpy(float), self.test.roles["time"]
        periods = (
            pd.factorize(self.test.X[time][row_labels])[0]
            if time
            else np.zeros(len(row_labels), int)
        )
        predictions, at_lower_price, at_higher_price = (
            table.reindex(row_labels) for table in (self.predictions, *self.perturbed_predictions)
        )
        errors = {
            name: metrics.compute_forecast_errors(actual, predictions[name].to_numpy(), periods)
            for name in self.models
        }
        table = pd.DataFrame(errors).T.join(
            metrics.compute_price_sensitivity(at_lower_price, predictions, at_higher_price)
        )
        table["identified_share"] = self.identified.reindex(row_labels).mean()
        squared_errors = predictions.sub(actual, axis=0) ** 2
        clusters = periods if time else np.arange(len(row_labels))
        return table.join(
            metrics.compute_error_ratios(squared_errors, "catboost", clusters, self.random_state)
        ).rename_axis("model")


def compare_models(
    sales: SalesTable,
    *,
    train_share: float = 0.8,
    n_segments: int | str = "auto",
    random_state: int = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Fit four models on the earlier periods and score them on the later ones.

    All get the same rows and features. `separable` is the paper's additive model, `separable_log`
    is the multiplicative one, `catboost` is CatBoost with default hyperparameters, and `linear` is
    least squares.

    Parameters
    ----------
    sales : SalesTable
        The sales, from `read_sales`.
    train_share : float, default=0.8
        The fraction of the periods to train on. Without a time column, each row is a period.
    n_segments : int or "auto", default="auto"
        The number of item clusters in the separable models.
    random_state : int, default=0
        The seed of the models and of the bootstrap intervals.
    n_jobs : int or None, default=-1
        The number of threads for each fit; -1 uses all cores.

    Returns
    -------
    Comparison
        The fitted models and their test predictions. Its `table` is Table 1.

    Raises
    ------
    InputError
        If `train_share` is not between 0 and 1, `sales` has only one period, the units are constant
        in the training periods, or a separable model cannot be fitted to them.
    """
    train, test = sales.split(check_open_fraction(train_share, "train_share"))
    if train.y.nunique() < 2:
        raise InputError(
            f'The units column "{train.y.name}" never varies in the training periods '
            f"(train_share={train_share}), so no model can be fitted. Check --units."
        )
    models: dict[str, Predictor] = {
        name: SeparableDemandRegressor(
            **sales.roles,
            link=link,
            n_segments=n_segments,
            random_state=random_state,
            n_jobs=n_jobs,
        ).fit(train.X, train.y)
        for name, link in [("separable", "identity"), ("separable_log", "log")]
    }
    features = BaselineFeatures.from_sales(train)
    models["catboost"] = CatBoostBaseline.fit(features, train, random_state, n_jobs)
    models["linear"] = LinearBaseline.fit(features, train)

    def predict_all(relative_change: float) -> pd.DataFrame:
        X = test.X.assign(**test.X[test.price_columns] * (1 + relative_change))
        return pd.DataFrame({name: model.predict(X) for name, model in models.items()}, X.index)

    is_identified = {
        name: model.elasticity(test.X)["identified"]
        for name, model in models.items()
        if isinstance(model, SeparableDemandRegressor)
    }
    item_codes = compute_item_codes(sales)
    new_item_share = float(np.mean(~np.isin(item_codes[len(train) :], item_codes[: len(train)])))
    return Comparison(
        predictions=predict_all(0),
        perturbed_predictions=(predict_all(-metrics.PRICE_STEP), predict_all(metrics.PRICE_STEP)),
        identified=pd.DataFrame(is_identified),
        models=models,
        test=test,
        new_item_share=new_item_share,
        random_state=random_state,
    )
