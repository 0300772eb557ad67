"""The launch prices of a plan's new products."""

import numpy as np
import pandas as pd
from scipy import stats

from sepfit.core.arrays import BoolArray, FloatArray, select_rows
from sepfit.core.differences import compute_log
from sepfit.core.grouping import compute_group_codes
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.model.forecast.launches import LaunchPrices
from sepfit.model.forecast.similar_items import SimilarItems
from sepfit.sales.table import SalesTable, compute_item_codes


def anchor_launches(
    model: SeparableDemandRegressor,
    sales: SalesTable,
    X: pd.DataFrame,
    is_new: BoolArray,
    cost: FloatArray,
) -> tuple[pd.DataFrame, LaunchPrices | None]:
    """Predict each new item's price in its first row of `X`, and make that its reference price.

    Return `X` with those reference prices, and the prediction for each row that `is_new`. It is
    None if there are no such rows, or the model cannot forecast launches.
    """
    if not (is_new.any() and model.baseline_ and model.baseline_.launches):
        return X, None
    roles, X = model.schema_.roles, X.copy()
    items = compute_group_codes(X[is_new], roles.item)
    first_rows = np.flatnonzero(is_new)[~pd.Index(items).duplicated()]
    prices = _predict_launch_prices(model, sales, X.iloc[first_rows], cost[first_rows])
    reference_price = prices.compute_reference_price(roles.get_prices(X)[first_rows])
    X.loc[is_new, str(roles.exposure_price)] = reference_price[items]
    return X, select_rows(prices, items)


def _predict_launch_prices(
    model: SeparableDemandRegressor, sales: SalesTable, rows: pd.DataFrame, cost: FloatArray
) -> LaunchPrices:
    """Predict the prices of the new products `rows` from similar items' first prices.

    The model has no costs, so the markup over `cost` is estimated here, from `sales`.
    """
    assert model.baseline_ is not None
    assert model.baseline_.launches is not None
    prices = model.baseline_.predict_launch_prices(rows, model.schema_)
    if sales.cost is None:
        return prices
    is_first = ~pd.Index(compute_item_codes(sales)).duplicated()
    markup = compute_log(sales.regular_price.to_numpy(float)) - compute_log(
        sales.cost.to_numpy(float)
    )
    if np.isnan(markup[is_first]).all():
        return prices
    similar_items = SimilarItems.fit(
        sales.X[is_first], model.baseline_.launches.keys, markup[is_first]
    )
    mean, variance = similar_items.predict(rows)
    return prices.choose_more_precise(LaunchPrices(mean + compute_log(cost), variance))


def tabulate_launch_prices(
    model: SeparableDemandRegressor, prices: LaunchPrices, level: float
) -> pd.DataFrame:
    """Return the typical `launch_price`, and the range that holds `level` of similar launches.

    The range is limited to the prices that `model` supports.
    """
    effect = model.demand_.price_effect
    log_bounds = np.nan_to_num(
        compute_log(effect.link.to_ratio(effect.curve.knots[[0, -1]])), nan=-np.inf
    )
    deviations = np.outer([-1, 0, 1], stats.norm.ppf((1 + level) / 2) * np.sqrt(prices.variance))
    lower, typical, upper = np.exp(
        prices.mean + deviations.clip(*np.outer(log_bounds, 1 / prices.damping))
    )
    return pd.DataFrame(
        {"launch_price": typical, "launch_price_lower": lower, "launch_price_upper": upper}
    )
