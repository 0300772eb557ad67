"""Fixed-effects regression baselines for item elasticities, in pyfixest."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd


def add_regressors(frame, item_columns, time_column):
    """Add the regressors and fixed-effect codes, and drop the rows with outlying units.

    Without a `regular_price` column, a rolling median of the price identifies the discounts.
    """
    by_item = frame.groupby(item_columns)
    regular_price = frame.get("regular_price")
    if regular_price is None:
        rolling_median = by_item["price"].transform(
            lambda price: price.rolling(9, 1, center=True).median()
        )
        regular_price = rolling_median.where(frame["price"] < 0.92 * rolling_median, frame["price"])
    discount = np.log(frame["price"] / regular_price)
    lagged_units = by_item["units"].transform(
        lambda units: np.log(units + 0.5).ewm(halflife=2).mean().shift()
    )
    is_outlier = frame["units"] > 50 * (by_item["units"].transform("median") + 1)
    return frame.assign(
        log_price=np.log(frame["price"]),
        log_regular=np.log(regular_price),
        discount=discount,
        on_promotion=1.0 * (discount < -0.02),
        lagged_units=lagged_units,
        log_units=np.log(frame["units"] + 0.5),
        item=by_item.ngroup(),
        period=pd.factorize(frame[time_column])[0],
        store_period=frame.groupby([time_column, *frame.columns.intersection(["store"])]).ngroup(),
    )[~is_outlier]


def estimate_elasticities(panel, price):
    """Return each specification's elasticity for each of `panel.items`, at `price`.

    Each has item effects, period effects if there are several items, and the true controls. Slopes
    are pooled, or by product (by brand if there is one).
    """
    import pyfixest

    item_columns = list(panel.items.columns)
    rows = add_regressors(panel.frame, item_columns, panel.frame.columns[0])
    rows["group"] = rows["brand" if "brand" in rows else "sku"]
    last_rows = panel.items.merge(rows.groupby(item_columns).tail(1), how="left")
    has_one_item = len(panel.items) == 1
    controls = [name for name in panel.controls if has_one_item or name != "temperature"]
    fixed_effects = "item" if has_one_item else "item + period"
    specifications = {"Poisson": ("log_price", [], fixed_effects)}
    if "store" in rows and not has_one_item:
        specifications["store-week effects"] = ("log_price", [], "item + store_period")
    if rows["period"].max() > 10:
        specifications["lagged units"] = ("log_price", ["lagged_units"], fixed_effects)
    if rows["on_promotion"].mean() > 0.02:
        specifications["discount terms"] = (
            "log_regular",
            ["discount", "on_promotion"],
            fixed_effects,
        )

    estimates = {}
    for by_group in [False] if has_one_item else [False, True]:
        suffix = ", by group" * by_group

        def fit_slopes(fit_model, target, slope, extra_terms, fixed_effects, by_group=by_group):
            terms = [f"i(group, {slope})" if by_group else slope, *extra_terms, *controls]
            model = fit_model(f"{target} ~ {' + '.join(terms)} | {fixed_effects}", rows)
            slopes = model.coef().filter(like=slope)
            if not by_group:
                return np.full(len(last_rows), slopes.iloc[0])
            labels = slopes.index.str.extract(r"group::(\w+)", expand=False)
            return (
                last_rows["group"].map(slopes.set_axis(labels)).fillna(slopes.median()).to_numpy()
            )

        with warnings.catch_warnings(action="ignore"):
            for name, terms in specifications.items():
                with suppress(ValueError):
                    estimates[name + suffix] = fit_slopes(pyfixest.fepois, "units", *terms)
            # Linear demand in units and prices relative to each item's means. The elasticity is
            # evaluated at the demand level of the item's last eight periods.
            item_means = rows.groupby("item")[["units", "price"]].transform("mean")
            rows[["relative_units", "relative_price"]] = rows[["units", "price"]] / item_means
            slope = fit_slopes(
                pyfixest.feols, "relative_units", "relative_price", [], fixed_effects
            )
            recent_means = (
                rows.groupby("item")
                .tail(8)
                .groupby("item")[["relative_units", "relative_price"]]
                .mean()
            )
            recent_units, recent_price = recent_means.reindex(last_rows["item"]).to_numpy().T
            relative_price = (
                price / rows.groupby("item")["price"].mean().reindex(last_rows["item"]).to_numpy()
            )
            estimates["linear" + suffix] = (
                slope * relative_price / (recent_units + slope * (relative_price - recent_price))
            )
    if "wholesale" in rows:
        formula = "log_units ~ 1 | item + period | log_price ~ np.log(wholesale)"
        estimates["instrumented"] = np.full(
            len(last_rows), pyfixest.feols(formula, rows).coef().iloc[0]
        )
        formula = "log_units ~ 1 | item | log_price ~ np.log(wholesale)"
        slopes = {
            group: pyfixest.feols(formula, group_rows).coef().iloc[0]
            for group, group_rows in rows.groupby("group")
        }
        estimates["instrumented, by group"] = last_rows["group"].map(slopes).to_numpy()
    return estimates
