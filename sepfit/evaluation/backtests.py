"""Backtests of forecasts, and of the predicted lift of observed price changes."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.differences import ConsecutiveRowPairs
from sepfit.core.errors import InputError, format_count
from sepfit.core.grouping import compute_group_codes, find_last_matches
from sepfit.evaluation.metrics import compute_forecast_errors
from sepfit.model.estimator import SeparableDemandRegressor
from sepfit.pricing.scenario import what_if
from sepfit.sales.panel.regular_prices import is_discounted
from sepfit.sales.table import SalesTable

# Only absolute log price changes of at least 2% are scored, since noise dominates a smaller lift.
# With fewer than 3 of them, only their count is reported.
_MIN_PRICE_CHANGE, _MIN_CHANGE_COUNT = 0.02, 3
_UNITS_OFFSET = 0.5  # A pseudocount, which keeps the log lift finite at zero units.


def backtest(
    sales: SalesTable,
    *,
    model: SeparableDemandRegressor | None = None,
    n_origins: int = 4,
    horizon: int | None = None,
) -> pd.DataFrame:
    """Evaluate forecasts by rolling-origin cross-validation over the second half of the periods.

    At each origin, the model is fitted to all earlier periods and tested up to the next origin.

    Parameters
    ----------
    sales : SalesTable
        The sales, from `read_sales`.
    model : SeparableDemandRegressor, optional
        The estimator to clone and fit. Default: one with `sales.roles` and default parameters.
    n_origins : int, default=4
        The number of evenly spaced origins, and so of fits.
    horizon : int, optional
        The number of periods to forecast from each origin with `what_if`, given their prices and
        context but none of their sales. Items without earlier sales are not scored. Default: each
        period up to the next origin is predicted from the sales just before it.

    Returns
    -------
    DataFrame
        One row for each `origin` (its first test period), with `training_rows`, `test_rows`, the
        errors `mse`, `squared_error_std`, `mean_r2` and `wape`, and the test rows'
        `median_elasticity` and `identified_share`. A `horizon` adds `last_period_wape`, the
        relative error of the total units `total_error_share`, and the `covered_share` of the rows
        whose 95% prediction interval holds their sales.

    Raises
    ------
    InputError
        If `n_origins` or `horizon` is less than 1, `sales` has no time column or too few periods
        for them, or the model cannot be fitted to a training window.
    """
    time = sales.roles["time"]
    periods = pd.factorize(sales.X[time])[0] if time else np.zeros(1, int)
    origins = np.linspace((periods[-1] + 1) / 2, periods[-1] + 1, max(n_origins, 0) + 1).astype(int)
    if n_origins < 1 or len(set(origins)) <= n_origins or origins[0] < 2:
        raise InputError(
            f"n_origins (--origins) is {n_origins}. It must be at least 1, and requires a time "
            f"column with at least {max(2 * n_origins, 4)} periods."
        )
    origins, stops = origins[:-1], origins[1:]
    if horizon is not None:
        last_origin = periods[-1] + 1 - horizon
        max_horizon = periods[-1] + 2 - origins[0] - n_origins
        if not 1 <= horizon <= max_horizon:
            raise InputError(
                f"horizon (--horizon) must be from 1 to {max_horizon} for "
                f"{format_count(n_origins, 'origin')} in these sales, not {horizon}."
            )
        origins = np.linspace(last_origin, origins[0], n_origins).astype(int)[::-1]
        stops = origins + horizon
    records = []
    for origin, (start, stop) in zip(
        origins, np.searchsorted(periods, np.transpose([origins, stops])), strict=True
    ):
        train, _ = sales.split(origin / (periods[-1] + 1))
        fitted_model = clone(model or SeparableDemandRegressor(**sales.roles)).fit(train.X, train.y)
        X, actual = sales.X[start:stop], sales.y.iloc[start:stop].to_numpy(float)
        record = {"origin": X[time].iloc[0], "training_rows": start}
        if horizon is None:
            record["test_rows"] = len(X)
            record |= compute_forecast_errors(
                actual, fitted_model.predict(X), periods[start:stop] - origin
            )
        else:
            record |= _score_forecasts(
                forecast_rows(fitted_model, train, sales.frame[start:stop]),
                actual,
                periods[start:stop],
            )
        elasticities = fitted_model.elasticity(X)
        records.append(
            record
            | {
                "median_elasticity": elasticities["elasticity"].median(),
                "identified_share": elasticities["identified"].mean(),
            }
        )
    return pd.DataFrame(records)


def forecast_rows(
    model: SeparableDemandRegressor, sales: SalesTable, rows: pd.DataFrame
) -> pd.DataFrame:
    """Return the `what_if` row of each of the later `rows`, planned at its price and context.

    It is missing for an item that `sales` lacks.
    """
    roles = model.schema_.roles
    keys, is_known = (
        [str(roles.time), *roles.item],
        find_last_matches(rows, sales.X, roles.item) >= 0,
    )
    plan = rows.loc[is_known, rows.columns.intersection(sales.X.columns)]
    forecasts = what_if(model, sales, plan=plan).rows
    return forecasts.reindex(find_last_matches(rows, forecasts, keys)).set_axis(rows.index)


def _score_forecasts(
    forecasts: pd.DataFrame, actual: FloatArray, periods: IntArray
) -> dict[str, float]:
    """Score the rows that have `forecasts`; the coverage is NaN if those have no intervals."""
    is_scored = forecasts["expected_units"].notna().to_numpy()
    forecasts, actual, periods = (
        forecasts[is_scored],
        actual[is_scored],
        pd.factorize(periods[is_scored])[0],
    )
    predicted, is_last = forecasts["expected_units"].to_numpy(float), periods == periods.max()
    lower, upper = forecasts.reindex(columns=["units_lower", "units_upper"]).to_numpy(float).T
    return {
        "test_rows": len(actual),
        **compute_forecast_errors(actual, predicted, periods),
        "last_period_wape": compute_forecast_errors(
            actual[is_last], predicted[is_last], 0 * periods[is_last]
        )["wape"],
        "total_error_share": predicted.sum() / (actual.sum() or np.nan) - 1,
        "covered_share": float(
            np.mean(np.where(np.isnan(lower), np.nan, (lower <= actual) & (actual <= upper)))
        ),
    }


def backtest_lift(
    sales: SalesTable, *, model: SeparableDemandRegressor | None = None, share: float = 0.8
) -> pd.DataFrame:
    """Compare predicted with realized lift, for held-out price changes of at least 2%.

    Lift is the log ratio of sales to those one period earlier. It is predicted as a
    counterfactual: from the earlier period's context, with only the prices and the promotion
    columns changed.

    Parameters
    ----------
    sales : SalesTable
        The sales, from `read_sales`.
    model : SeparableDemandRegressor, optional
        The estimator to clone and fit. Default: one with `sales.roles` and default parameters.
    share : float, default=0.8
        The fraction of the periods to train on. The later periods are the test set.

    Returns
    -------
    DataFrame
        One row for each `level` and `basis`. The levels are "item", "item, price only" (no
        promotion column changed) and "category" (within a store, with units valued at the earlier
        prices). The basis is "net" of substitution, or "item alone".

        `changes` counts the price changes; the scores are missing with fewer than 3, or no lift.
        `predicted_lift` and `realised_lift` are means, with the sign reversed for price increases.
        `slope` regresses realized on predicted lift through the origin, and is 1 if they are
        calibrated. `explained_share` is the relative reduction in squared error from predicting
        zero lift.

    Raises
    ------
    InputError
        If `share` is not between 0 and 1, `sales` has no time column, no item has two consecutive
        test periods, or the model cannot be fitted to the training periods.
    """
    if sales.roles["time"] is None:
        raise InputError("A backtest needs a time column. Name one with --time.")
    train, test = sales.split(share)
    fitted_model = clone(model or SeparableDemandRegressor(**sales.roles)).fit(train.X, train.y)
    roles = fitted_model.schema_.roles
    pairs = ConsecutiveRowPairs.from_periods(
        compute_group_codes(test.X, roles.item), pd.factorize(test.X[roles.time])[0]
    )
    if not len(pairs.later):
        raise InputError(
            f"No item has two consecutive periods in the test set (share={share}). Provide sales "
            "with more periods."
        )
    pair_indices = pairs.earlier, pairs.later
    X_before, X_after = (test.X.iloc[rows].reset_index(drop=True) for rows in pair_indices)
    units_before, units_after = (test.y.to_numpy(float)[rows] for rows in pair_indices)

    price_before, price_after = (X[roles.price].to_numpy(float) for X in (X_before, X_after))
    regular_before, regular_after = (
        test.regular_price.to_numpy(float)[rows] for rows in pair_indices
    )
    response_before = fitted_model.price_response(
        X_before, promoted=is_discounted(price_before, regular_before), regular_price=regular_before
    )
    shelf_after = fitted_model.shelf_response(
        X_before.assign(**X_after[roles.promotion]),
        promoted=is_discounted(price_after, regular_after),
        regular_price=regular_after,
    )
    shelf_after = shelf_after.hold_competitor_prices()
    lift = shelf_after.own_response.compute_total_effect() - response_before.compute_total_effect()
    baseline_units = response_before.units(price_before)
    forecasts = {
        "net": shelf_after.divert_lift(lift).units(price_after),
        "item alone": shelf_after.own_response.units(price_after),
    }
    log_price_change = np.log(price_after / price_before)
    is_promotion_unchanged = np.equal(
        *np.split(compute_group_codes(pd.concat([X_before, X_after]), roles.promotion), 2)
    )
    levels = {
        "item": (np.arange(len(price_before)), log_price_change),
        "item, price only": (
            np.arange(len(price_before)),
            log_price_change * is_promotion_unchanged,
        ),
        "category": (shelf_after.substitutes.shelf, log_price_change),
    }

    def compute_volume(units: FloatArray) -> FloatArray:
        """Value `units` at the earlier prices, so that different items can be summed."""
        return np.asarray(price_before * (np.maximum(units, 0) + _UNITS_OFFSET))

    records = []
    for level, (groups, price_changes) in levels.items():
        sum_by_group = partial(np.bincount, groups)
        baseline_volume = sum_by_group(compute_volume(baseline_units))
        mean_change = sum_by_group(compute_volume(baseline_units) * price_changes) / baseline_volume
        realized_lift = np.log(
            sum_by_group(compute_volume(units_after)) / sum_by_group(compute_volume(units_before))
        )
        for basis, units in forecasts.items():
            predicted_lift = np.log(sum_by_group(compute_volume(units)) / baseline_volume)
            records.append(
                {"level": level, "basis": basis}
                | _score_lift(mean_change, predicted_lift, realized_lift)
            )
    return pd.DataFrame(records)


def _score_lift(
    price_change: FloatArray, predicted: FloatArray, realized: FloatArray
) -> dict[str, float]:
    """Score `predicted` against `realized` lift, with the sign reversed for price increases."""
    is_changed = np.abs(price_change) >= _MIN_PRICE_CHANGE
    predicted, realized = (
        -np.sign(price_change[is_changed]) * lift[is_changed] for lift in (predicted, realized)
    )
    if is_changed.sum() < _MIN_CHANGE_COUNT or not predicted.any() or not realized.any():
        return {"changes": int(is_changed.sum())}
    return {
        "changes": int(is_changed.sum()),
        "predicted_lift": predicted.mean(),
        "realised_lift": realized.mean(),
        "slope": float(predicted @ realized / (predicted @ predicted)),
        "explained_share": float(1 - np.sum((realized - predicted) ** 2) / (realized @ realized)),
    }
