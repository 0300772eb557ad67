"""Cross effects, competitors, a quarter's forecast and launches, against generated truths.

Each model is fitted on all but the last quarter. The peer is a Poisson regression with item
effects, the mean log prices of the true nest and of the shelf, the season and, for phones, the
competitor's price, a trend and a launch term.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from support.retailers import MARKET_GENERATORS, average_others

import sepfit

QUARTER = pd.Timedelta(days=91)
CUT_FACTOR = 0.9


def measure_cross_effects(market, model, train, regression):
    """Compare the losses to a cut of each item, and the cross elasticities, in the next period."""
    frame, X = market.frame, train.next_period()
    keys = [train.roles["time"], *train.roles["item"]]
    rows = X[keys].merge(frame[keys].reset_index(), how="left")["index"]
    is_listed, shelf = rows.notna().to_numpy(), model.shelf_response(X, promoted=False)
    rows, price = rows.dropna().to_numpy(int), frame["price"].to_numpy(float).copy()
    price[rows] = shelf.price[is_listed]

    def compute_true_ratios(factor):
        prices = (np.where(frame.index == row, factor, 1) * price for row in rows)
        changed_demand = np.array([market.compute_demand(new_price)[rows] for new_price in prices])
        return changed_demand / market.compute_demand(price)[rows]

    def match_pairs(values):
        return np.equal.outer(*[np.asarray(values)[is_listed]] * 2)

    factors = np.where(np.eye(len(X))[is_listed], CUT_FACTOR, 1)
    ratios = np.array([shelf.units(factor * shelf.price) for factor in factors]) / shelf.units(
        shelf.price
    )
    losses, true_losses = 1 - ratios[:, is_listed], 1 - compute_true_ratios(CUT_FACTOR)
    is_pair = match_pairs(X.get("store", np.zeros(len(X)))) & ~np.eye(len(rows), dtype=bool)
    is_near = is_pair & match_pairs(X[market.nest])
    near_weight, far_weight = (1 / np.maximum(mask.sum(axis=0), 1) for mask in (is_near, is_pair))
    peer_losses = 1 - CUT_FACTOR ** (
        is_near * near_weight * regression["nest_price"] + far_weight * regression["shelf_price"]
    )

    names = X[train.roles["item"]].agg(" / ".join, axis=1)[is_listed]
    table = sepfit.estimate_cross_elasticities(model, train).set_index(
        ["changed_item", "affected_item"]
    )
    table = table.reindex(pd.MultiIndex.from_product([names, names]), fill_value=0)
    lower, upper = (
        table[f"elasticity_{bound}"].to_numpy().reshape(is_pair.shape)
        for bound in ("lower", "upper")
    )
    true_elasticity = (np.log(compute_true_ratios(1 + 1e-6)) / 1e-6).round(6)
    record = {"diversion": model.substitution_.diversion, "claims_substitution": (lower > 0).any()}
    for name, mask in {"near": is_near, "far": is_pair & ~is_near}.items():
        record |= {
            f"{name}_true_loss": true_losses[mask].mean(),
            f"{name}_loss": losses[mask].mean(),
            f"{name}_error": np.abs(losses - true_losses)[mask].mean(),
            f"{name}_peer_error": np.abs(peer_losses - true_losses)[mask].mean(),
            f"{name}_coverage": ((lower <= true_elasticity) & (true_elasticity <= upper))[
                mask
            ].mean(),
        }
    own = shelf.own_response.elasticity(shelf.price)[is_listed]
    true_own = true_elasticity.diagonal()
    return record | {
        "own_bias": np.mean(own["elasticity"] - true_own),
        "own_coverage": np.mean(
            (own["elasticity_lower"] <= true_own) & (true_own <= own["elasticity_upper"])
        ),
    }


def measure_competitor(market, model, regression):
    if not model.competitors_:
        return {}
    [competitor] = model.competitors_
    reaction, (lower, upper) = competitor.reaction, competitor.compute_interval()
    return {
        "competitor_error": abs(competitor.elasticity - market.competitor_elasticity),
        "competitor_peer_error": abs(
            regression["log_competitor_price"] - market.competitor_elasticity
        ),
        "competitor_coverage": lower <= market.competitor_elasticity <= upper,
        "reaction_error": abs(reaction.share - market.reaction),
        "reaction_coverage": reaction.share_lower <= market.reaction <= reaction.share_upper,
        "reaction_speed": reaction.speed,
    }


def measure_forecasts(market, model, train, peer_units):
    """Score the quarter's total for the items on sale, given only own prices or all the prices."""
    keys = [train.roles["time"], *train.roles["item"]]
    test = market.frame.assign(mean=market.compute_demand(market.frame["price"].to_numpy()))[
        len(train) :
    ]
    is_known = test["sku"].isin(train.X["sku"])
    known = test[is_known]
    record = {"quarter_peer_error": abs(peer_units[known.index].sum() / known["mean"].sum() - 1)}
    own_columns = [*keys, *train.price_columns]
    for name, columns in {
        "own_prices": own_columns,
        "quarter": [*own_columns, *train.roles.get("competitor_price", [])],
    }.items():
        rows = known.merge(sepfit.what_if(model, train, plan=known[columns]).rows, on=keys)
        bias = rows["expected_units"].sum() / rows["mean"].sum() - 1
        record |= {f"{name}_bias": bias, f"{name}_error": abs(bias)}
    record["forecast_coverage"] = (
        rows["units"].between(rows["units_lower"], rows["units_upper"]).mean()
    )
    if is_known.all():
        total = sepfit.what_if(model, train, plan=known[columns]).totals.iloc[0]
        return record | {
            "total_coverage": total["planned_lower"]
            <= known["units"].sum()
            <= total["planned_upper"]
        }

    new = test[~is_known]
    rows = new.merge(
        sepfit.what_if(model, train, plan=new.drop(columns=["units", "mean"])).rows,
        on=keys,
        suffixes=("", "_planned"),
    )
    totals, first_rows = (
        rows.groupby("sku")[["expected_units", "mean"]].sum(),
        rows.drop_duplicates("sku"),
    )
    return record | {
        "launch_bias": totals["expected_units"].sum() / totals["mean"].sum() - 1,
        "launch_log_error": np.abs(np.log(totals["expected_units"] / totals["mean"])).mean(),
        "launch_coverage": rows["units"].between(rows["units_lower"], rows["units_upper"]).mean(),
        "launch_price_coverage": first_rows["price"]
        .between(first_rows["launch_price_lower"], first_rows["launch_price_upper"])
        .mean(),
    }


def fit_regression(market, train):
    """Return the peer's coefficients, and its prediction for each row of a known item."""
    import pyfixest

    frame, time = market.frame, train.roles["time"]
    item = frame.groupby(train.roles["item"]).ngroup()
    shelves = frame.groupby([time, *frame.columns.intersection(["store"])]).ngroup()
    log_price = np.log(frame["price"] / frame["price"].groupby(item).transform("first")).to_numpy()
    years = (frame[time] - frame[time].min()).dt.days / 365.25
    first_years = years.groupby(item).transform("min")
    terms = {
        "log_price": log_price,
        "nest_price": average_others(
            log_price, frame.groupby([shelves, market.nest]).ngroup().to_numpy()
        ),
        "shelf_price": average_others(log_price, shelves.to_numpy()),
        "sine": np.sin(2 * np.pi * years),
        "cosine": np.cos(2 * np.pi * years),
    }
    if "competitor_price" in frame:
        launch_term = (first_years > 0) * np.exp(-20 * (years - first_years))
        terms |= {
            "log_competitor_price": np.log(frame["competitor_price"]),
            "years": years,
            "launch": launch_term,
        }
    rows = pd.DataFrame(terms).assign(item=item, units=frame["units"])
    with warnings.catch_warnings(action="ignore"):
        coefficients = pyfixest.fepois(
            f"units ~ {' + '.join(terms)} | item", rows[: len(train)]
        ).coef()
    factor = np.exp(rows[coefficients.index] @ coefficients)
    totals = rows.assign(factor=factor)[: len(train)].groupby("item")[["units", "factor"]].sum()
    return coefficients, factor * item.map(totals["units"] / totals["factor"])


def measure_market(market):
    time = market.frame.iloc[:, 0]
    train = sepfit.read_sales(market.frame[time <= time.max() - QUARTER])
    model = sepfit.SeparableDemandRegressor(**train.roles).fit(train.X, train.y)
    regression, peer_units = fit_regression(market, train)
    return (
        measure_cross_effects(market, model, train, regression)
        | measure_competitor(market, model, regression)
        | measure_forecasts(market, model, train, peer_units)
    )


def main(first_seed=8001, run_count=20, generators=MARKET_GENERATORS):
    records = pd.DataFrame(
        {"market": name} | measure_market(generate(first_seed + run))
        for name, generate in generators.items()
        for run in range(run_count)
    )
    table = records.set_index("market").astype(float).groupby("market", sort=False).mean()
    print(table.T.round(3).to_string())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--runs", type=int, dest="run_count")
    main(**vars(parser.parse_args()))
