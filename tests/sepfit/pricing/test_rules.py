"""Constraint satisfaction and optimality of `recommend_prices` for random inputs."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sepfit

ENDINGS = st.sampled_from([(), (0.09,), (0.49, 0.99), (0.25, 0.5, 0.75, 0)])
TOLERANCE = 1e-9


def has_price_ending(price, endings):
    cents = np.round(100 * np.asarray(price), 6) % (10 if endings == (0.09,) else 100)
    return np.isin(cents, np.round(100 * np.array(endings)))


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    max_change=st.floats(0.02, 0.5),
    min_margin=st.none() | st.floats(0, 0.5),
    endings=ENDINGS,
    price_by=st.sampled_from([(), "zone", "sku"]),
)
def test_recommended_prices_satisfy_all_constraints(
    substitutes_fit, seed, max_change, min_margin, endings, price_by
):
    model, sales = substitutes_fit
    rng = np.random.default_rng(seed)
    X = sales.X[sales.X["week"] == 80].assign(display=rng.random(24) < 0.1)
    regular_price = X["price"].to_numpy()
    is_promoted = X["display"].to_numpy() & (not price_by)
    X = X.assign(price=regular_price * np.where(is_promoted, 0.85, 1), display=1.0 * is_promoted)
    cost, floor, ceiling = regular_price * rng.uniform(
        [[0.05], [0.6], [0.98]], [[0.7], [0.98], [1.4]], (3, 24)
    )
    rules = {"max_change": max_change, "min_margin": min_margin, "endings": endings}
    table = sepfit.recommend_prices(
        model,
        X,
        cost=cost,
        regular_price=regular_price,
        floor=floor,
        ceiling=ceiling,
        price_by=price_by,
        max_discount=0.25,
        **rules,
    )

    recommended_price, is_changed = table["recommended_price"], table["change_share"] != 0
    observed_prices = sales.X.groupby(["store", "sku"])["price"]
    constraint_masks = [
        (floor - TOLERANCE <= recommended_price) & (recommended_price <= ceiling + TOLERANCE),
        np.where(
            is_promoted,
            recommended_price.between(0.75 * regular_price - TOLERANCE, regular_price + TOLERANCE),
            np.abs(recommended_price / regular_price - 1) <= max_change + TOLERANCE,
        ),
        (min_margin is None) | (1 - cost / recommended_price >= (min_margin or 0) - TOLERANCE),
        recommended_price.between(
            *(observed_prices.transform(statistic)[X.index] for statistic in ("min", "max"))
        )
        | ~is_changed,
        model.price_response(X).supports(recommended_price) | ~is_changed,
        has_price_ending(recommended_price, endings) | ~is_changed | (not endings),
    ]
    if price_by:
        constraint_masks.append(
            recommended_price.groupby([X[price_by], X["sku"]]).transform("nunique") == 1
        )
    is_infeasible = table["reason"].str.contains("no price obeys")
    assert (np.all(constraint_masks, axis=0) | is_infeasible).all()
    assert not (is_infeasible & is_changed).any()
    assert not (is_infeasible & np.all(constraint_masks, axis=0)).any()


@pytest.fixture(scope="module")
def single_item_rows(phone_model, phone_sales):
    """Rows of one item in different periods, so that there is no substitution among them."""
    X = phone_sales.X.query("promotion == 0")
    return X[X["sku"] == X["sku"].mode()[0]][::8]


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), endings=st.sampled_from([(), (9,), (4.99, 9.99)]))
def test_single_item_optimum_is_at_least_as_profitable_as_grid_search(
    phone_model, single_item_rows, seed, endings
):
    rng, model, X = np.random.default_rng(seed), copy(phone_model), single_item_rows
    curve = model.demand_.price_effect.curve
    random_slopes = -0.5 - rng.exponential(6, len(curve.slopes)) * rng.integers(
        2, size=len(curve.slopes)
    )
    zero_variance_curve = replace(
        curve,
        slopes=random_slopes,
        unconstrained_slopes=random_slopes,
        covariance=0 * curve.covariance,
    )
    model.demand_ = replace(
        model.demand_, price_effect=replace(model.demand_.price_effect, curve=zero_variance_curve)
    )
    cost = X["price"].to_numpy() * rng.uniform(0.2, 0.9, len(X))
    table = sepfit.recommend_prices(
        model, X, cost=cost, max_change=0.2, endings=endings, confidence=0.5
    )

    shelf = model.shelf_response(X)
    grid = np.linspace(0.8 * shelf.price, 1.2 * shelf.price, 1000, axis=1)
    if endings:
        grid = np.hstack([grid // 10 * 10 + ending for ending in endings])
    lower_bound = np.maximum(shelf.min_price, 0.8 * shelf.price)
    feasible_mask = (lower_bound <= grid.T) & (
        np.minimum(shelf.max_price, 1.2 * shelf.price) >= grid.T
    )
    profits = (grid.T - cost) * shelf.condition_on_prices(shelf.price).units(grid).T
    max_grid_profit = np.where(feasible_mask, profits, -np.inf).max(axis=0)
    is_identified = shelf.identified(shelf.price)
    assert is_identified.any()
    assert (table["expected_profit"] >= max_grid_profit - TOLERANCE)[is_identified].all()


def test_zone_price_maximizes_total_profit_of_its_stores(independent_fit):
    model, sales = independent_fit
    X = sales.next_period()
    cost = X["price"] * np.linspace(0.45, 0.7, len(X))
    table = sepfit.recommend_prices(
        model, X, cost=cost, max_change=0.3, price_by="zone", confidence=0.5
    )
    assert table["recommended_price"].nunique() == 8
    for factor in (0.999, 1.001):
        price = factor * table["recommended_price"]
        loss = table["expected_profit"] - (price - cost) * model.predict(X.assign(price=price))
        assert (loss.groupby([X["zone"], X["sku"]]).sum() > 0).all()
