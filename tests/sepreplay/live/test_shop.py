"""Live pricing with `Shop`, through the CLI and the Python API."""

import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import sepfit
from sepreplay import Shop
from sepreplay.cli.app import app
from tests.paths import FIXTURE_DIRECTORY

REGULAR_PRICES = {"ale": 2.49, "cider": 3.19, "porter": 4.59, "stout": 5.99}


def run_sepreplay(command, expected_exit_code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.stderr
    return result


def simulate_sales(prices, seed=0):
    price_ratio = prices["price"] / prices["sku"].map(REGULAR_PRICES)
    units = np.random.default_rng(seed).poisson(40 * price_ratio**-2)
    return prices[["date", "store", "sku", "price"]].assign(display=0, units=units)


def run_decide_command(sales_path="sales.csv"):
    stdout = run_sepreplay(f"decide shop.policy {sales_path} --format csv").stdout
    return pd.read_csv(io.StringIO(stdout), parse_dates=["date"])


@pytest.fixture
def shop_path(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    shop.to_csv("sales.csv", index=False)
    run_sepreplay("start sales.csv --out shop.policy --margin 0.6 --ending 0.09")
    return tmp_path / "shop.policy"


def test_decide_and_learn_commands_are_idempotent(shop_path, shop):
    prices = run_decide_command()
    pd.testing.assert_frame_equal(run_decide_command(), prices)
    assert len(prices) == 8
    np.testing.assert_allclose(prices["price"] % 0.1, 0.09)
    assert (prices["price"] / prices["previous_price"]).between(0.9, 1.1).all()

    pd.concat([shop, simulate_sales(prices)]).to_csv("extended.csv", index=False)
    assert "Learned from 8 rows. 0 still" in run_sepreplay("learn shop.policy extended.csv").stderr
    assert "Learned from 0 rows" in run_sepreplay("learn shop.policy extended.csv").stderr
    assert len(Shop.load(shop_path).log) == 8
    assert run_decide_command("extended.csv")["previous_price"].tolist() == prices["price"].tolist()
    assert "Give the latest sales" in run_sepreplay("decide shop.policy sales.csv", 2).stderr


def test_learn_accepts_partial_batches_and_skips_overridden_prices(shop_path):
    period_sales = simulate_sales(run_decide_command())
    period_sales.loc[0, "price"] += 0.5
    for store, expected_message in [
        ("north", "3 rows. Set aside 1 that"),
        ("south", "4 rows. 0 still"),
    ]:
        period_sales[period_sales["store"] == store].to_csv("part.csv", index=False)
        assert expected_message in run_sepreplay("learn shop.policy part.csv").stderr


def test_invalid_commands_leave_shop_file_unchanged(shop_path):
    original_bytes = shop_path.read_bytes()
    assert "exists" in run_sepreplay("start sales.csv --out shop.policy --margin 0.6", 2).stderr
    assert "overwrite" in run_sepreplay("decide shop.policy sales.csv --out shop.policy", 2).stderr
    assert "no costs" in run_sepreplay("start sales.csv --out other.policy", 2).stderr
    assert "not a shop file" in run_sepreplay("learn sales.csv shop.policy", 2).stderr
    assert "no log" in run_sepreplay("evaluate shop.policy --change 0.02", 2).stderr
    assert shop_path.read_bytes() == original_bytes


def test_shop_converges_to_optimal_price_and_prices_new_item(shop):
    sales = sepfit.read_sales(shop)
    model = sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    live_shop, median_price_ratios = Shop.start(model, sales, margin=0.6, max_step=0.05), []
    for week in range(25):
        period_sales = simulate_sales(live_shop.decide(sales), week)
        if week == 10:
            period_sales = pd.concat([period_sales, period_sales.tail(1).assign(store="east")])
        shop = pd.concat([shop, period_sales], ignore_index=True)
        sales = sepfit.read_sales(shop, recipe=live_shop.recipe)
        assert live_shop.learn(sales).waiting == 0
        median_price_ratios.append(
            (period_sales["price"] / period_sales["sku"].map(REGULAR_PRICES)).median()
        )
    assert "east" in set(period_sales["store"])
    # At elasticity -2, the optimal price ratio is twice the cost ratio of 0.4.
    assert np.median(median_price_ratios[-8:]) == pytest.approx(0.8, abs=0.07)
    profit_estimates = live_shop.evaluate(0, kernel_width=0.002)["profit"]
    assert profit_estimates["doubly_robust"] == pytest.approx(profit_estimates["logged"], rel=0.05)


def test_omitted_zero_sales_row_is_learned_as_zero_demand(shop):
    shop["units"] = np.random.default_rng(0).binomial(shop["units"], 0.06)
    sales = sepfit.read_sales(shop := shop[shop["units"] > 0])
    model = sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    live_shop, prices = Shop.start(model, sales, margin=0.6), []
    for _ in range(2):
        prices.append(live_shop.decide(sales).set_index(["store", "sku"]))
        period_sales = simulate_sales(prices[-1].reset_index()).assign(units=3)
        shop = pd.concat([shop, period_sales.iloc[1:]], ignore_index=True)
        live_shop.learn(sales := sepfit.read_sales(shop, recipe=live_shop.recipe))
    assert (live_shop.log.demand == 0).any()
    assert prices[1]["previous_price"].to_dict() == prices[0]["price"].to_dict()


def test_version_1_shop_file_loads_and_resumes(shop):
    """The stored shop was started on the `shop` fixture and has priced the following week."""
    live_shop = Shop.load(FIXTURE_DIRECTORY / "policies" / "shop.policy")
    period_sales = simulate_sales(
        live_shop.decide(sepfit.read_sales(shop, recipe=live_shop.recipe))
    )
    assert live_shop.learn(
        sepfit.read_sales(pd.concat([shop, period_sales]), recipe=live_shop.recipe)
    ) == (8, 0, 0)


def test_decide_holds_price_far_outside_supported_range(shop_path, shop):
    shop.loc[shop.index[-1], "price"] = 12.09
    shop.to_csv("out_of_range.csv", index=False)
    assert run_decide_command("out_of_range.csv").query("held")["price"].tolist() == [12.09]
