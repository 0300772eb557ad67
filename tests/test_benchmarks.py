"""Every script in benchmarks/ runs at a small size and returns plausible results."""

import ast
import inspect
import os
import pickle
import re
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor

import sepreplay
from sepfit.evaluation import baselines
from tests.commands import run_command
from tests.paths import ROOT

BENCHMARK_DIRECTORY = ROOT / "benchmarks"
IMPORT_PATHS = {
    path.stem: ".".join(path.relative_to(BENCHMARK_DIRECTORY).with_suffix("").parts)
    for path in sorted(BENCHMARK_DIRECTORY.rglob("[!_]*.py"))
}
DOCUMENTED_COMMANDS = [
    command
    for page_name in ("benchmarks.md", "prices.md")
    for command in re.findall(r"`python (\w+\.py[^`]*)`", (ROOT / "docs" / page_name).read_text())
]
OPTION_COMMANDS = [
    "curves.py --seeds 1 2",
    "elasticities.py --first-seed 1 --runs 2",
    "instruments.py --seeds 1 2",
    "intervals.py --first-seed 1 --runs 2",
    "prices.py --first-seed 1 --runs 2 --catboost-runs 1",
    "real_prices.py DIRECTORY --runs 2",
    "regrets.py 1",
    "separability.py --first-seed 1 --runs 2",
    "speed.py --only scaling",
    "surroundings.py --first-seed 1 --runs 2",
]
CATEGORIES = ["cereal", "mouthwash", "pizza", "pretzels"]

# The scripts import from their own directory.
with mock.patch.object(sys, "path", [str(BENCHMARK_DIRECTORY), *sys.path]):
    benchmarks = SimpleNamespace(
        **{name: import_module(import_path) for name, import_path in IMPORT_PATHS.items()}
    )

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="Memory is read from /proc.")
# The peers' own warnings are outside this project's control.
ignore_peer_warnings = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def small_catboost_baselines(monkeypatch):
    """Limit the CatBoost baselines to 20 trees. The default of 1,000 takes seconds per fit."""

    def build_regressor(iterations=None, **options):
        return CatBoostRegressor(20, **{"learning_rate": 0.3} | options)

    for module in (baselines, benchmarks.curves, benchmarks.peers):
        monkeypatch.setattr(module, "CatBoostRegressor", build_regressor)


@pytest.fixture
def single_process(monkeypatch):
    """Run the speed benchmarks' child processes in this one, as each start takes seconds."""

    def run_with_pickling(*call):
        function, *arguments = pickle.loads(pickle.dumps(call))
        return pickle.loads(pickle.dumps(function(*arguments)))

    def measure_command(command):
        measurement = benchmarks.measurement.measure_call(partial(run_command, command))
        return measurement.seconds, measurement.peak_megabytes

    for module in (benchmarks.interfaces, benchmarks.peers, benchmarks.scaling):
        monkeypatch.setattr(module, "run_in_new_process", run_with_pickling)
    monkeypatch.setattr(benchmarks.interfaces, "measure_command", measure_command)


@pytest.fixture(scope="module")
def sales_directory(tmp_path_factory):
    """Generated files with the names and role columns of the real ones, and an elasticity of -2."""
    directory = tmp_path_factory.mktemp("sales")
    export = benchmarks.generators.generate_sales_export(2, product_count=4, week_count=60)
    export = export.rename(columns={"store_num": "store_id", "upc": "upc_id"})
    products = pd.DataFrame({"upc_id": export["upc_id"].unique(), "category": CATEGORIES})
    products.to_csv(directory / "breakfast_products.csv", index=False)
    for file_name, options in benchmarks.real_files.READ_OPTIONS.items():
        frame = build_role_columns(export, options) if options else export
        if file_name == "orange_juice.csv.gz":
            frame = frame.assign(unit_cost=(0.5 * frame["base_price"]).round(2))
        write_file = frame.to_excel if file_name.endswith(".xlsx") else frame.to_csv
        write_file(directory / file_name, index=False)
    return directory


def build_role_columns(export, options):
    """Return `export` with the units and instruments that `options` names."""
    rng = np.random.default_rng(0)
    instruments = {
        name: export["price"] * rng.lognormal(0, 0.1, len(export))
        for name in np.atleast_1d(options["instruments"]).tolist()
    }
    return export.assign(**instruments).rename(columns={"units": options.get("units", "units")})


def assert_between(values, lower, upper):
    """Fail if `values` is empty, or has a value that is NaN or outside [`lower`, `upper`]."""
    array = np.asarray(values, dtype=float)
    assert array.size
    assert ((lower <= array) & (array <= upper)).all(), values


def assert_finite(values):
    assert_between(values, -sys.float_info.max, sys.float_info.max)


def shrink_generator(generators, name, **sizes):
    return {name: partial(generators[name], **sizes)}


@pytest.mark.parametrize("module_name", IMPORT_PATHS)
def test_every_benchmark_module_has_a_test(module_name):
    test_source = "".join(
        inspect.getsource(function)
        for name, function in globals().items()
        if name.startswith(f"test_{module_name}_")
    )
    has_main = hasattr(getattr(benchmarks, module_name), "main")
    expected_reference = f"benchmarks.{module_name}." + ("main(" if has_main else "")
    assert expected_reference in test_source


@pytest.mark.parametrize("command", DOCUMENTED_COMMANDS + OPTION_COMMANDS)
def test_command_line_matches_main_signature(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", command.split())
    module = getattr(benchmarks, Path(sys.argv[0]).stem)
    main_guard = ast.parse(inspect.getsource(module)).body[-1]
    main = mock.create_autospec(module.main)
    exec(ast.unparse(main_guard), vars(module) | {"__name__": "__main__", "main": main})
    main.assert_called_once()


def test_generators_draw_units_around_true_demand():
    datasets = [generate(0) for generate in benchmarks.intervals.GENERATORS.values()]
    datasets += [
        benchmarks.generators.generate_grocery_panel(0, demand_form)
        for demand_form in ("power", "linear", "logit", "index")
    ]
    for dataset in [*datasets, benchmarks.generators.generate_endogenous_prices(0)]:
        expected_units = dataset.compute_demand(dataset.X, dataset.X["price"].to_numpy())
        assert dataset.y.mean() == pytest.approx(expected_units.mean(), rel=0.05)
        assert_between(np.median(dataset.compute_elasticities(dataset.X)), -4, -0.2)


def test_panels_have_negative_elasticities():
    for generate_panel in benchmarks.panels.PANEL_GENERATORS.values():
        panel = generate_panel(0)
        item_columns = list(panel.items.columns)
        prices = panel.frame.groupby(item_columns, as_index=False)["price"].last()
        price = panel.items.merge(prices, how="left")["price"].fillna(1).to_numpy()
        assert_between(np.median(panel.compute_elasticities(price)), -5, -0.3)


def test_real_files_options_are_accepted_by_read_sales(sales_directory):
    for file_name, options in benchmarks.real_files.READ_OPTIONS.items():
        if options:
            sales = benchmarks.real_files.read_real_file(sales_directory, file_name)
            assert sales.roles["instruments"] == np.atleast_1d(options["instruments"]).tolist()
            assert len(sales) >= 60


def test_curves_reports_error_per_method():
    generators = shrink_generator(
        benchmarks.generators.CURVE_GENERATORS, "straight, weak, gaussian, 3,000", row_count=400
    )
    table = benchmarks.curves.main([1], generators, ["sepfit", "catboost"], context_count=50)
    assert list(table.index) == list(generators)
    assert list(table["error"].columns) == ["sepfit", "catboost"]
    assert_between(table["error", "sepfit"], 0, 0.5)
    assert_between(table["error", "catboost"], 0, 1.5)


@ignore_peer_warnings
def test_curves_runs_econml():
    pytest.importorskip("econml")
    generators = shrink_generator(
        benchmarks.generators.CURVE_GENERATORS, "chain-wide prices, 9,000", store_count=8
    )
    assert_between(benchmarks.curves.main([1], generators, ["econml"])["error"], 0, 1)


def test_intervals_reports_coverage_and_bias():
    generators = shrink_generator(
        benchmarks.intervals.GENERATORS, "heterogeneous items, 12,000", item_count=12
    )
    table = benchmarks.intervals.main(run_count=1, generators=generators, sample_size=100)
    assert list(table.index) == list(generators)
    assert_between(table[["coverage", "identified"]], 0.3, 1)
    assert_between(table["relative width"], 0.05, 3)
    assert_between(table["relative bias"], -0.5, 0.5)


def test_instruments_removes_endogeneity_bias():
    table = benchmarks.instruments.main(seeds=[1], row_count=1500)
    assert list(table.index) == [1]
    assert_between(table["instrumented"], -2.7, -1.3)
    assert_between(table["uninstrumented"], -1, 2)
    assert_between(table["first-stage F"], 10, 1e5)


def test_separability_counts_rejections():
    case_names = ["separable", "separable, chain-wide prices"]
    counts = benchmarks.separability.main(
        run_count=1, row_count=200, store_count=4, week_count=40, case_names=case_names
    )
    assert counts.to_dict() == dict.fromkeys(case_names, 0)


def test_elasticities_reports_error_and_gain():
    generators = shrink_generator(
        benchmarks.panels.PANEL_GENERATORS, "Plain", product_count=5, store_count=2
    )
    table = benchmarks.elasticities.main(
        run_count=1, generators=generators, with_pyfixest=False, n_jobs=1
    )
    assert list(table.index) == ["Plain"]
    assert_finite(table)
    assert_between(table["error"], 0, 1)
    assert_between(table["coverage"], 0.5, 1)
    assert_between(table["gain"], -0.05, 0.2)


def test_regressions_detects_unmarked_discounts():
    panel = benchmarks.panels.generate_chain(0, "unmarked promotions")
    rows = benchmarks.regressions.add_regressors(panel.frame, ["sku", "store"], "week")
    assert_between(rows["on_promotion"].mean(), 0.05, 0.2)
    np.testing.assert_allclose(rows["log_regular"] + rows["discount"], rows["log_price"])


@ignore_peer_warnings
@pytest.mark.parametrize("kind", ["Promotions, unmarked", "Hidden demand, an instrument"])
def test_elasticities_runs_pyfixest(kind):
    pytest.importorskip("pyfixest")
    generators = shrink_generator(
        benchmarks.panels.PANEL_GENERATORS, kind, product_count=5, store_count=2
    )
    table = benchmarks.elasticities.main(run_count=1, generators=generators, n_jobs=1)
    assert_between(table["peer_error"], 0, 1.5)
    assert_between(table["ratio"], 0.1, 10)


def test_prices_reports_captured_gain():
    builders = benchmarks.prices.CASE_BUILDERS
    case_builders = shrink_generator(builders, "power", store_count=2, product_count=4)
    case_builders |= shrink_generator(builders, "phones", item_count=12, period_count=50)
    table = benchmarks.prices.main(run_count=1, case_builders=case_builders)
    assert list(table.index) == ["power", "phones"]
    assert_between(table.loc["power", "sepfit"], 0.3, 1.01)
    assert_between(table[["sepfit", "at_97.5%", "catboost"]], -50, 1.01)
    assert_between(table[["changed_share", "diversion"]], 0, 1)
    assert_finite(table["uncaptured_ratio"])


def test_forecasts_reports_errors_per_method(sales_directory):
    table = benchmarks.forecasts.main(sales_directory, ["avocado.csv"], with_lightgbm=False)
    table = table.loc["avocado.csv"]
    assert list(table.index) == ["sepfit", "catboost"]
    assert_between(table["mse_ratio"], 0.1, 3)
    assert_between(table["wape"], 0.1, 0.7)
    assert_between(table.loc["sepfit", "median_elasticity"], -4, -0.5)


@ignore_peer_warnings
def test_forecasts_runs_lightgbm(sales_directory):
    pytest.importorskip("lightgbm")
    table = benchmarks.forecasts.main(sales_directory, ["avocado.csv", "cigarettes.csv"])
    assert_between(table.xs("lightgbm", level=1)["wape"], 0.1, 0.7)


def test_horizons_scores_sepfit_against_peers(sales_directory):
    sales = benchmarks.real_files.read_real_file(sales_directory, "avocado.csv")
    periods, origin = pd.factorize(sales.X[sales.roles["time"]])[0], 50
    assert list(benchmarks.horizons.choose_origins(60)) == [48, 49, 50, 51, 52]
    lagged_units = benchmarks.horizons.forecast_recursively(
        lambda X: X["history_units_last"], sales, periods, origin
    )
    np.testing.assert_allclose(lagged_units, np.tile(sales.y[periods == origin - 1], 8))


@ignore_peer_warnings
def test_horizons_runs_peers(sales_directory):
    pytest.importorskip("lightgbm")
    pytest.importorskip("pyfixest")
    table = benchmarks.horizons.main(sales_directory, ["avocado.csv"])
    assert_between(table.filter(like="_over_"), 0.1, 3)
    assert_between(table["coverage"], 0.8, 1)


def test_retailers_draw_units_around_true_demand():
    for generate in benchmarks.retailers.MARKET_GENERATORS.values():
        frame = (market := generate(0)).frame
        expected_units = market.compute_demand(frame["price"].to_numpy())
        assert frame["units"].sum() == pytest.approx(expected_units.sum(), rel=0.02)


@ignore_peer_warnings
def test_surroundings_reports_errors_against_truth():
    pytest.importorskip("pyfixest")
    generators = shrink_generator(
        benchmarks.retailers.MARKET_GENERATORS, "Phones, nested logit", family_count=20
    )
    table = benchmarks.surroundings.main(1, 1, generators)
    assert_between(table[["near_error", "reaction_error", "quarter_error"]], 0, 0.2)


def test_stability_reports_widths_and_shifts(sales_directory):
    table = benchmarks.stability.main(sales_directory, ["breakfast.csv.gz"])
    assert list(table["file"]) == ["breakfast.csv.gz"]
    assert_between(table[["elasticity", "promotion"]], -4, -0.5)
    assert_between(table[["width", "regression_width"]], 0.1, 50)
    assert_between(table[["seed_shift", "fold_shift"]], 0, 1)


def test_stability_regression_accepts_instruments(sales_directory):
    sales = benchmarks.real_files.read_real_file(sales_directory, "fish.csv")
    width = benchmarks.stability.compute_regression_width(sales.X.assign(y=sales.y), sales.roles)
    assert_between(width, 0.1, 5)


def test_lift_reports_predicted_and_realized_lift(sales_directory, capsys):
    table = benchmarks.lift.main(sales_directory)
    item_rows = table.query("level == 'item' and basis == 'net'")
    assert list(item_rows.index.get_level_values(0)) == ["orange juice", "breakfast"]
    assert_between(item_rows["slope"], 0.5, 1.5)
    assert "profit" in capsys.readouterr().out


def test_real_prices_reports_bias_per_category(sales_directory):
    table = benchmarks.real_prices.main(sales_directory, run_count=1, store_count=2)
    assert list(table.index) == CATEGORIES
    assert_between(table["bias"], -2, 2)
    assert_between(table["coverage"], 0, 1)


def test_algorithms_reports_regret_per_variant():
    table = benchmarks.algorithms.main(run_count=1, horizon=200, n_jobs=1)
    assert len(table) == len(benchmarks.algorithms.CASES)
    assert set(table.columns) == {"default", "paper's parameters", "as printed"}
    assert_between(table["default"], 0, 2)
    assert_between(table[~table.index.str.contains("additive")], 0, 2)


def test_markets_have_bounded_fixed_price_regret():
    for build_market in benchmarks.markets.CUSTOM_MARKET_FACTORIES.values():
        summary = sepreplay.replay(build_market(), ["rps"], horizon=50, runs=1).summary()
        assert_between(summary.loc["best-fixed-price", "relative_regret"], 0, 0.5)


def test_regrets_reports_regret_per_market():
    table = benchmarks.regrets.main(run_count=1, horizon=100, with_vowpal=False, n_jobs=1)
    assert list(table.loc["paper"].index) == list(benchmarks.markets.PAPER_MARKETS)
    assert list(table.loc["custom"].index) == list(benchmarks.markets.CUSTOM_MARKET_FACTORIES)
    assert_between(table[["adaptive", "worst run", "linear-greedy", "repaired"]], 0, 2)
    assert_between(table.loc["paper", "as printed"], 0, 2)


def test_vowpal_policies_implement_policy_protocol(monkeypatch):
    def predict_uniform(example):
        is_discrete = isinstance(example, list)
        return np.full(len(example) - 1, 1 / (len(example) - 1)) if is_discrete else (0.5, 1.0)

    workspace = mock.Mock(predict=predict_uniform)
    monkeypatch.setitem(sys.modules, "vowpalwabbit", SimpleNamespace(Workspace=lambda _: workspace))
    market = benchmarks.markets.CUSTOM_MARKET_FACTORIES["Poisson counts"]()
    record = benchmarks.regrets.measure_vowpal(market, 1, 1, horizon=20)
    assert_between(record["Vowpal Wabbit"], 0, 1)
    assert workspace.learn.call_count == 20 * (len(benchmarks.vowpal.POLICY_GRID) + 1)


@ignore_peer_warnings
def test_regrets_runs_vowpal_wabbit():
    pytest.importorskip("vowpalwabbit")
    table = benchmarks.regrets.main(
        run_count=1, horizon=100, vowpal_tuning_run_count=1, vowpal_run_count=1, n_jobs=1
    )
    assert_between(table["Vowpal Wabbit"], 0, 2)


def test_fitted_reports_cold_and_warm_regret(sales_directory):
    path = sales_directory / "orange_juice.csv.gz"
    table = benchmarks.fitted.main([path], links=["log"], run_count=1, n_jobs=1)
    assert list(table.index) == [(path.name, "log", "point estimate"), (path.name, "log", "draws")]
    assert {"adaptive", "first tenth, cold", "first tenth, warm"} <= set(table.columns)
    assert_between(table, 0, 1)


def test_rules_reports_coverage_per_estimator(capsys):
    table = benchmarks.rules.main(run_count=2, period_count=10)
    assert list(table.index.unique(0)) == list(benchmarks.rules.CASES)
    assert_between(table.loc[("ladder", "doubly_robust"), "coverage"], 0.5, 1)
    assert_between(table["half_width"], 0.01, 0.5)
    assert "A price of 3.4:" in capsys.readouterr().out


@requires_linux
def test_measurement_measures_added_memory():
    measurement = benchmarks.measurement.measure_call(lambda: np.ones(10_000_000).sum())
    assert measurement.result == 10_000_000
    assert_between(measurement.added_megabytes, 60, measurement.peak_megabytes)


def test_measurement_runs_function_in_new_process():
    assert benchmarks.measurement.run_in_new_process(os.getpid) != os.getpid()


@requires_linux
@pytest.mark.usefixtures("single_process")
@pytest.mark.parametrize(
    "with_peers",
    [False, pytest.param(True, marks=ignore_peer_warnings)],
    ids=["without_peers", "with_peers"],
)
def test_peers_reports_every_task(with_peers, sales_directory):
    if with_peers:
        pytest.importorskip("econml")
        pytest.importorskip("vowpalwabbit")
    policy_names = list(benchmarks.peers.RUN_COUNT_BY_POLICY)
    table = benchmarks.peers.main(
        [sales_directory / "breakfast.csv.gz"],
        dict.fromkeys(policy_names, 1),
        horizon=50,
        row_count=300,
        curve_count=10,
        store_count=1,
        repeat_count=1,
        with_vowpal=with_peers,
        with_econml=with_peers,
    )
    expected_counts = {"SquareCB": 2 * len(policy_names), "EconML": 1, "CatBoost": 5, "read_csv": 2}
    assert table["peer"].value_counts().to_dict() == expected_counts
    assert_finite(table["time"])
    is_skipped = table["peer"].isin([] if with_peers else ["SquareCB", "EconML"])
    assert table["peer_time"].isna().equals(is_skipped)


@requires_linux
@pytest.mark.usefixtures("single_process")
def test_interfaces_reports_every_feature():
    table = benchmarks.interfaces.main([1], product_count=4, week_count=40, run_count=1)
    features = set(benchmarks.interfaces.COMMANDS)
    assert set(table["command", 160].dropna().index) == features
    assert set(table["python", 160].dropna().index) == features - {"help"} | {"save and load"}


@requires_linux
def test_interfaces_measures_command_memory():
    _, peak_megabytes = benchmarks.interfaces.measure_command("sepfit --help")
    assert_between(peak_megabytes, 5, 500)


@requires_linux
def test_interfaces_reports_stderr_of_failed_command():
    with pytest.raises(RuntimeError, match="No such command"):
        benchmarks.interfaces.measure_command("sepfit unknown")


@requires_linux
@pytest.mark.usefixtures("single_process")
def test_scaling_reports_every_case():
    table = benchmarks.scaling.main(
        row_count=100,
        store_count=1,
        product_count=3,
        week_count=20,
        adaptive_horizon=50,
        adaptive_run_count=1,
        asmlpe_horizon=60,
        asmlpe_run_count=2,
        scale_factor=2,
    )
    assert list(table["size"]) == [100, 1, 20, 50, 60, 2]
    # A task this small may add no memory, which makes the ratio undefined.
    assert_finite(table.drop(columns="memory ratio"))


@requires_linux
@pytest.mark.usefixtures("single_process")
def test_speed_runs_selected_part():
    options_by_part = {"largest": {"store_count": 2, "product_count": 4, "week_count": 60}}
    results = benchmarks.speed.main(only_part="largest", options_by_part=options_by_part)
    assert list(results) == ["largest"]
    assert results["largest"]["rows"] == 480
    assert_between(results["largest"]["median elasticity"], -4, -0.5)


def test_speed_runs_all_parts_by_default(monkeypatch):
    parts = [
        (benchmarks.peers, "main"),
        (benchmarks.interfaces, "main"),
        (benchmarks.scaling, "main"),
        (benchmarks.scaling, "measure_largest_file"),
    ]
    for module, name in parts:
        monkeypatch.setattr(module, name, mock.create_autospec(getattr(module, name)))
    sales_paths = [Path("sales.csv")]
    assert tuple(benchmarks.speed.main(sales_paths)) == benchmarks.speed.PART_NAMES
    benchmarks.peers.main.assert_called_once_with(sales_paths)
    for module, name in parts:
        getattr(module, name).assert_called_once()
