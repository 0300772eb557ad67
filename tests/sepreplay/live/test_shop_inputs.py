"""`Shop` with invalid, restated and changed input."""

import subprocess
import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import sepfit
from sepfit import InputError
from sepreplay import POLICY_NAMES, Shop
from sepreplay.live import journal

REGULAR_PRICES = {"007": 2.49, "012": 3.38, "030": 4.59, "145": 5.99}
WEEKS = pd.date_range("2024-01-01", periods=40, freq="7D", unit="us")


def simulate_sales(prices, seed=0):
    regular_price = prices["sku"].map(REGULAR_PRICES)
    units = np.random.default_rng(seed).poisson(40 * (prices["price"] / regular_price) ** -2)
    return prices[["date", "store", "sku", "price"]].assign(units=units, cost=0.45 * regular_price)


def generate_history(dates):
    index_levels = [dates, ["north", "south"], list(REGULAR_PRICES)]
    rows = pd.MultiIndex.from_product(index_levels, names=["date", "store", "sku"]).to_frame(
        index=False
    )
    price_ratio = np.random.default_rng(0).uniform(0.75, 1.2, len(rows))
    return simulate_sales(
        rows.assign(price=(rows["sku"].map(REGULAR_PRICES) * price_ratio).round(2))
    )


class Simulation:
    """A `Shop` and the generated sales history that it reads."""

    def __init__(self, history, **options):
        sales = sepfit.read_sales(history)
        model = sepfit.SeparableDemandRegressor(**sales.roles, link="log", context_model=Ridge())
        self.shop, self.history = Shop.start(model.fit(sales.X, sales.y), sales, **options), history

    def read_sales(self, history=None):
        source = self.history if history is None else history
        return sepfit.read_sales(source, recipe=self.shop.recipe)

    def decide_prices(self, history=None, **options):
        return self.shop.decide(self.read_sales(history), **options)

    def learn_sales(self, history=None):
        return self.shop.learn(self.read_sales(history))

    def append_sales(self, prices):
        period_sales = simulate_sales(prices, len(self.history))
        self.history = pd.concat([self.history, period_sales], ignore_index=True)

    def run_periods(self, period_count):
        for _ in range(period_count):
            self.append_sales(self.decide_prices())
            self.learn_sales()

    def replace_cells(self, column, value, rows=-3):
        """Copy `history` and set `column` to `value` in `rows`. Row -3 is south / 012."""
        history = self.history.copy()
        history.loc[history.index[rows], column] = value
        return history


@pytest.fixture(scope="module")
def initial_simulation():
    return Simulation(generate_history(WEEKS))


@pytest.fixture
def simulation(initial_simulation):
    """A `Simulation` with two learned periods, and a third in `history` that is not yet learned."""
    simulation = deepcopy(initial_simulation)
    simulation.run_periods(2)
    simulation.append_sales(simulation.decide_prices())
    return simulation


@pytest.mark.parametrize("mistyped_price", [0.03, 0.34, 8.38, 342])
def test_mistyped_price_is_reported_and_step_limit_uses_decided_price(simulation, mistyped_price):
    control, decided_prices = deepcopy(simulation), simulation.history["price"].tail(8)
    mistyped_history = simulation.replace_cells("price", mistyped_price)
    assert f'"south / 012" at {mistyped_price}' in str(simulation.learn_sales(mistyped_history))
    prices = simulation.decide_prices(mistyped_history)
    assert f'"south / 012" at {mistyped_price}' in prices.attrs["notes"][0]
    np.testing.assert_array_equal(prices["previous_price"], decided_prices)
    np.testing.assert_allclose(prices["price"], decided_prices, rtol=0.1 + 1e-9)

    assert simulation.learn_sales().restated == 1
    control.learn_sales()
    pd.testing.assert_frame_equal(simulation.decide_prices(), control.decide_prices())


def test_mistyped_price_before_first_decision_is_not_posted(initial_simulation):
    simulation = deepcopy(initial_simulation)
    prices = simulation.decide_prices(simulation.replace_cells("price", 342))
    assert prices["price"].iloc[-3] == pytest.approx(3.38, rel=0.3)


def test_manual_price_within_range_becomes_previous_price(simulation):
    history = simulation.replace_cells("price", 3.95)
    assert simulation.decide_prices(history)["previous_price"].iloc[-3] == 3.95


def test_out_of_range_price_is_held_if_planned_or_persistent(simulation):
    plan = pd.DataFrame({"store": ["south"], "sku": ["012"], "price": [7.0]})
    planned_prices = simulation.decide_prices(simulation.replace_cells("price", 7.0), plan=plan)
    persistent_prices = simulation.decide_prices(
        simulation.replace_cells("price", 7.0, [-3, -11, -19])
    )
    for prices in (planned_prices, persistent_prices):
        assert prices.query("held")["price"].tolist() == [7.0]


def test_repeated_decimal_error_is_not_posted(simulation):
    prices = simulation.decide_prices(simulation.replace_cells("price", 0.03, [-3, -11, -19]))
    assert prices["previous_price"].iloc[-3] == simulation.history["price"].iloc[-3]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("cost", 15.2, "Costs above"), ("units", np.nan, "Not priced"), ("sku", "999", "new to")],
)
def test_decide_reports_anomalous_rows(simulation, column, value, message):
    notes = simulation.decide_prices(simulation.replace_cells(column, value)).attrs["notes"]
    assert [note for note in notes if message in note and '"south / ' in note]


def test_outlying_units_are_reported_and_clipped(simulation):
    feedback = simulation.learn_sales(simulation.replace_cells("units", 4000))
    assert '"south / 012" sold 4,000' in str(feedback)
    assert 4 < simulation.shop.log.demand.max() < 8


def test_persistent_demand_increase_is_not_clipped(simulation):
    for _ in range(5):
        simulation.history = simulation.replace_cells("units", 800)
        feedback = simulation.learn_sales()
        simulation.append_sales(simulation.decide_prices())
    assert not feedback.notes
    assert simulation.shop.log.demand.max() > 15


def test_learn_reports_partial_period(simulation):
    assert not deepcopy(simulation).learn_sales().notes
    partial_history = simulation.replace_cells("units", 12, slice(-8, None))
    assert "partial" in str(simulation.learn_sales(partial_history))


@pytest.mark.parametrize("policy_name", POLICY_NAMES)
def test_restatement_replaces_learned_demand(tmp_path, policy_name):
    control = Simulation(generate_history(WEEKS), policy=policy_name)
    control.run_periods(2)
    control.append_sales(control.decide_prices())
    simulation = deepcopy(control)
    erroneous_history = control.replace_cells("units", [4000, 1, 2, 3], slice(-4, None))
    simulation.learn_sales(erroneous_history)
    simulation.decide_prices(erroneous_history)
    simulation.shop.save(tmp_path / "shop")
    simulation.shop = Shop.load(tmp_path / "shop")

    assert simulation.learn_sales().restated == 4
    control.learn_sales()
    for variant in (control, simulation):
        variant.run_periods(2)
    pd.testing.assert_frame_equal(simulation.history, control.history)
    np.testing.assert_array_equal(simulation.shop.log.demand, control.shop.log.demand)


@pytest.mark.parametrize("policy_name", ["adaptive", "zooming"])
def test_late_restatement_keeps_posted_prices(policy_name):
    simulation = Simulation(generate_history(WEEKS), policy=policy_name)
    simulation.run_periods(6)
    original_log, pending_prices = simulation.shop.log, simulation.decide_prices()
    simulation.append_sales(pending_prices)
    simulation.history = simulation.replace_cells("units", 1, slice(-56, -48))

    feedback = simulation.learn_sales()
    assert (feedback.restated, feedback.learned) == (8, 8)
    revised_log = simulation.shop.log
    np.testing.assert_array_equal(revised_log.price[:48], original_log.price)
    np.testing.assert_array_equal(revised_log.demand[8:48], original_log.demand[8:])
    assert revised_log.demand[:8].max() < 0.05


def test_checkpoint_limits_restatements_without_changing_prices(initial_simulation, monkeypatch):
    control, simulation = deepcopy(initial_simulation), deepcopy(initial_simulation)
    control.run_periods(6)
    monkeypatch.setattr(journal, "MAX_JOURNAL_PERIODS", 2)
    simulation.run_periods(6)
    erroneous_history = simulation.replace_cells("units", 1, [-1, -9, -17])
    assert (
        simulation.learn_sales(erroneous_history).restated == simulation.learn_sales().restated == 2
    )
    np.testing.assert_array_equal(simulation.shop.log.demand, control.shop.log.demand)
    pd.testing.assert_frame_equal(simulation.decide_prices(), control.decide_prices())


def test_export_that_starts_within_a_period_does_not_restate_it(initial_simulation):
    simulation = deepcopy(initial_simulation)
    simulation.shop.recipe["layout"]["period"] = "week"
    simulation.run_periods(2)
    restated_history = simulation.replace_cells("units", 5, slice(-16, -8))
    feedback = simulation.learn_sales(restated_history.tail(16))
    assert feedback.restated == 0
    assert "starts earlier" in str(feedback)
    assert simulation.learn_sales(restated_history.tail(24)).restated == 8


@pytest.mark.parametrize("is_planned", [False, True])
def test_changed_cost_triggers_repricing(simulation, is_planned):
    simulation.learn_sales()
    control, original_prices = deepcopy(simulation), simulation.decide_prices()
    decide_options = {"history": simulation.replace_cells("cost", 3.0)}
    if is_planned:
        decide_options = {"plan": pd.DataFrame({"store": ["south"], "sku": ["012"], "cost": [3.0]})}

    prices = simulation.decide_prices(**decide_options)
    assert "1 of 8 prices differ" in prices.attrs["notes"][0]
    assert prices["price"].iloc[-3] > original_prices["price"].iloc[-3]
    pd.testing.assert_frame_equal(prices, control.decide_prices(**decide_options))
    assert simulation.decide_prices(**decide_options).attrs["notes"] == []
    pd.testing.assert_frame_equal(simulation.decide_prices(), original_prices)


def test_repricing_without_an_item_requires_withdraw(simulation):
    simulation.decide_prices()
    south_history = simulation.replace_cells("cost", 3.0).query("store == 'south'")
    with pytest.raises(InputError, match=r'"north / 007".*--withdraw'):
        simulation.decide_prices(south_history)
    assert len(simulation.decide_prices(south_history, withdraw=True)) == 4


def test_decide_accepts_latest_period_only(simulation):
    prices = simulation.decide_prices(simulation.history.tail(8))
    assert set(prices["date"]) == {WEEKS[-1] + pd.Timedelta(weeks=4)}


def test_decide_rejects_stale_export(initial_simulation, simulation):
    with pytest.raises(InputError, match="Give the latest sales"):
        initial_simulation.decide_prices(initial_simulation.history.head(-8))
    simulation.decide_prices()
    for period_count in (1, 2, 10):
        with pytest.raises(InputError, match="Give the latest sales"):
            simulation.decide_prices(simulation.history.head(-8 * period_count))


def test_withdraw_discards_prices_for_mistyped_date(simulation):
    control = deepcopy(simulation)
    simulation.decide_prices(simulation.replace_cells("date", pd.Timestamp("2024-11-18")))
    prices = simulation.decide_prices(withdraw=True)
    pd.testing.assert_frame_equal(prices, control.decide_prices())


@pytest.mark.parametrize("time_zone", ["Europe/Berlin", "Europe/London", "America/Chicago"])
def test_periods_match_across_daylight_saving(time_zone):
    weeks = pd.date_range("2024-01-15", periods=44, freq="W-MON", tz=time_zone).tz_convert("UTC")
    dates = weeks.strftime("%Y-%m-%dT%H:%M:%SZ")
    simulation = Simulation(generate_history(dates[:40]))
    for date in dates[40:]:
        simulation.append_sales(simulation.decide_prices().assign(date=date))
        assert simulation.learn_sales() == (8, 0, 0)


@pytest.mark.parametrize("first_row", [0, -8], ids=["all rows", "new rows"])
def test_ids_without_leading_zeros_are_matched(simulation, first_row):
    control, rows = deepcopy(simulation), slice(first_row, None)
    unpadded_ids = simulation.history["sku"][rows].str.lstrip("0")
    history = simulation.replace_cells("sku", unpadded_ids, rows)
    assert simulation.learn_sales(history) == control.learn_sales() == (8, 0, 0)
    actual_prices, expected_prices = (
        decided_prices.set_index(["store", decided_prices["sku"].astype(int)])["price"].sort_index()
        for decided_prices in (simulation.decide_prices(history), control.decide_prices())
    )
    pd.testing.assert_series_equal(actual_prices, expected_prices)


def test_concurrent_learn_commands_are_serialized(tmp_path, simulation):
    simulation.shop.save(path := tmp_path / "shop.policy")
    simulation.history.tail(4).to_csv(tmp_path / "south.csv", index=False)
    script = (
        "from sepreplay.cli.app import app; import sepreplay.live.shop; print(flush=True); app()"
    )
    command = [sys.executable, "-c", script, "learn", path, tmp_path / "south.csv"]
    with Shop.edit(path) as shop:
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=3)
        shop.learn(simulation.read_sales(simulation.history.tail(8).head(4)))
    process.communicate()
    assert len(Shop.load(path).log) == 24
