"""Model diagnostics: price variation, identification, separability, outliers and importances."""

import numpy as np
import pandas as pd

from sepfit.core.errors import format_count, format_quoted_list
from sepfit.evaluation.separability import LISTED_SUSPECT_COUNT, Separability, check_separability
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.rendering.tables import format_table
from sepfit.sales.table import SalesTable

# The numbers of features and of outlier rows that are listed, to keep the table readable.
_MAX_IMPORTANCE_COUNT, _MAX_LISTED_OUTLIER_COUNT = 8, 3


def diagnose(sales: SalesTable, *, model: SeparableDemandRegressor | None = None) -> pd.DataFrame:
    """Fit a clone of the model to all the sales, and tabulate its diagnostics.

    Parameters
    ----------
    sales : SalesTable
        The sales, from `read_sales`.
    model : SeparableDemandRegressor, optional
        The estimator to clone and fit. Default: one with `sales.roles` and default parameters.

    Returns
    -------
    DataFrame
        The columns `check`, `value` and `meaning`. The checks are "unexplained_share",
        "identified_share", "separability_p_value", "instrument_strength" (with instruments),
        "outlier_share" (with outliers), and "importance" for each of up to 8 features, whose name
        is in `meaning`.

    Raises
    ------
    InputError
        If the model cannot be fitted to `sales`.
    """
    model = model or SeparableDemandRegressor(**sales.roles)
    return tabulate_checks(check_separability(model, sales.X, sales.y), sales)


def describe_outliers(model: SeparableDemandRegressor, sales: SalesTable) -> list[str]:
    """Return a message on the rows that `model`, fitted to `sales`, gave zero weight, if any."""
    if not len(model.outliers_):
        return []
    roles = sales.roles
    columns = [*filter(None, [roles["time"]]), *(roles["item"] or []), roles["price"], sales.y.name]
    rows = format_table(sales.frame.loc[model.outliers_[:_MAX_LISTED_OUTLIER_COUNT], columns])
    descriptions = (
        ", ".join(f"{name} {value}" for name, value in row.items())
        for row in rows.to_dict("records")
    )
    return [
        f"Left {format_count(len(model.outliers_), 'row')} out of the fit, for units or a price "
        f"far from the item's usual ones. Check for typing errors: {'; '.join(descriptions)}."
    ]


def tabulate_checks(separability: Separability, sales: SalesTable) -> pd.DataFrame:
    """Build the table of `diagnose` from `separability`, a test result for `sales`."""
    model = separability.model
    verdict = "No sign that the price effect depends on the context."
    if separability.rejected:
        feature_names = format_quoted_list(separability.suspects.index[:LISTED_SUSPECT_COUNT])
        verdict = f"The price effect depends on the context, most on {feature_names}."
    elif np.isnan(separability.p_value):
        verdict = "Too little data to test."
    checks = [
        (
            "unexplained_share",
            model.unexplained_share_,
            "The share of the price variance that the context does not explain.",
        ),
        (
            "identified_share",
            model.elasticity(sales.X)["identified"].mean(),
            " ".join(["Rows with an identified elasticity.", *model.doubts_]),
        ),
        ("separability_p_value", separability.p_value, verdict),
    ]
    if model.instrument_strength_ is not None:
        checks.append(
            (
                "instrument_strength",
                model.instrument_strength_,
                "The F statistic; below 10 is weak.",
            )
        )
    checks += [
        ("outlier_share", len(model.outliers_) / len(sales), message)
        for message in describe_outliers(model, sales)
    ]
    importances = pd.Series(model.feature_importances_, sales.X.columns).nlargest(
        _MAX_IMPORTANCE_COUNT
    )
    checks += [("importance", share, str(name)) for name, share in importances.items() if share]
    return pd.DataFrame(checks, columns=["check", "value", "meaning"])
