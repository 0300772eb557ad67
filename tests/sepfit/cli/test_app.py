"""The `sepfit` commands and `sepreplay run`, invoked in process."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sepfit
from tests.commands import run_command

FORMULA = "=SUM(A1) $x^$ [/b]"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    shop.replace({"ale": FORMULA}).rename(columns={"price": "tariff"}).to_csv(
        "sales.csv", index=False
    )
    return tmp_path


@pytest.fixture
def fitted_model():
    run_command("sepfit fit sales.csv --price tariff --out shop.sepfit")
    return sepfit.load("shop.sepfit")


def test_inspect_reports_inferred_roles_and_row_count():
    assert "Read 320 rows" in run_command("sepfit inspect sales.csv --price tariff").stdout
    notes = json.loads(run_command("sepfit inspect sales.csv --price tariff --format json").stdout)
    assert {"units", "time", "item"} <= {
        note["subject"] for note in notes if note["kind"] == "guess"
    }


def test_compare_prints_table_and_writes_figures(working_directory):
    result = run_command("sepfit compare sales.csv --price tariff --format csv --figures out")
    table = pd.read_csv(io.StringIO(result.stdout), index_col="model")
    assert table["mse_ratio"]["catboost"] == 1
    assert "units column" in result.stderr
    assert sorted(path.name for path in (working_directory / "out").iterdir()) == [
        "figure1.png",
        "figure2.png",
    ]


def test_elasticity_aggregates_and_fit_reads_a_prior(working_directory):
    (working_directory / "prior.csv").write_text(
        "SKU;Elasticity;Standard error\ncider;-3,5;0,01\n;;\n"
    )
    run_command("sepfit fit sales.csv --price tariff --prior prior.csv --out shop.sepfit")
    for _ in range(2):  # The second run overwrites the output of the first.
        run_command("sepfit elasticity shop.sepfit sales.csv --by sku --out by.csv")
    table = pd.read_csv("by.csv", index_col="sku")
    assert table["item_count"].tolist() == [2] * 4
    assert table["elasticity"].idxmin() == "cider"


def test_elasticity_reuses_column_roles_from_model_file(fitted_model, working_directory):
    items = json.loads(
        run_command("sepfit elasticity shop.sepfit sales.csv --format json --curves c.png").stdout
    )
    assert [item["unidentified_cause"][:21] for item in items] == ["Regular prices hardly"] * 8
    assert np.median([item["promotion_elasticity"] for item in items]) == pytest.approx(-2, abs=0.4)
    assert (working_directory / "c.png").stat().st_size > 10_000
    assert FORMULA in run_command("sepfit elasticity shop.sepfit sales.csv").stdout


def test_predict_output_escapes_formulas_and_is_valid_plan(fitted_model):
    run_command("sepfit predict shop.sepfit sales.csv --out next.csv")
    baseline = pd.read_csv("next.csv")
    assert baseline["sku"][0] == f"'{FORMULA}"
    baseline[["store", "sku"]].assign(tariff=0.9 * baseline["tariff"]).to_csv(
        "plan.csv", index=False
    )
    planned = pd.DataFrame(
        json.loads(
            run_command("sepfit predict shop.sepfit sales.csv --plan plan.csv --format json").stdout
        )
    )
    np.testing.assert_allclose(
        planned["expected_units"] / baseline["expected_units"], 0.9**-2, rtol=0.1
    )


def test_predict_applies_change_over_multiple_periods(fitted_model):
    command = "sepfit predict shop.sepfit sales.csv --change +5% --only sku=stout --periods 2"
    rows = pd.read_csv(io.StringIO(run_command(f"{command} --format csv").stdout))
    assert len(rows) == 16
    assert (rows["expected_units"] < rows["baseline_units"]).equals(rows["sku"] == "stout")
    totals = json.loads(run_command(f"{command} --margin 40% --totals --format json").stdout)
    assert [total["measure"] for total in totals] == ["units", "revenue", "profit"]


def test_recommend_requires_margin_and_satisfies_constraints(working_directory):
    (working_directory / "prior.csv").write_text("elasticity,standard_error\n-2,0.1\n")
    run_command("sepfit fit sales.csv --price tariff --prior prior.csv --out shop.sepfit")
    command = "sepfit recommend shop.sepfit sales.csv --format csv"
    result_without_margin = run_command(command)
    assert "nothing is recommended" in result_without_margin.stderr
    assert "cut_break_even_share" in result_without_margin.stdout
    command += " --confidence 60%"
    result = run_command(f"{command} --margin 0.8 --max-change 20% --ending 0.09 --floor 2.25")
    rows = pd.read_csv(io.StringIO(result.stdout))
    assert rows["sku"][0] == f"'{FORMULA}"
    assert rows["reason"][0] == "floor"
    assert rows["change_share"].between(-0.2, -0.01).all()
    assert ((100 * rows["recommended_price"]).round() % 10 == 9).all()
    assert "above the ceiling" in run_command(f"{command} --floor 3 --ceiling 2", status=2).stderr


def test_diagnose_and_backtest_print_tables():
    findings = json.loads(
        run_command("sepfit diagnose sales.csv --price tariff --segment sku --format json").stdout
    )
    assert "separability_p_value" in [finding["check"] for finding in findings]
    assert (
        len(
            json.loads(
                run_command(
                    "sepfit backtest sales.csv --price tariff --origins 2 --format json"
                ).stdout
            )
        )
        == 2
    )


def test_weak_instrument_is_reported_and_stored_in_model(shop):
    shop.assign(dice=np.random.default_rng(0).random(len(shop))).to_csv("sales.csv")
    assert (
        "instruments are weak"
        in run_command("sepfit fit sales.csv --instrument dice --out m").stderr
    )
    items = json.loads(run_command("sepfit elasticity m sales.csv --format json").stdout)
    assert [item["identified"] for item in items] == [False] * 8


def test_replay_writes_tables_and_figure(fitted_model, working_directory):
    result = run_command(
        "sepreplay run sales.csv --model shop.sepfit --policy asmlpe --runs 2 --margin 0.5 --out r"
    )
    summary = pd.read_csv("r/summary.csv", index_col="policy")
    assert summary["profit"].idxmax() == "clairvoyant"
    assert "asmlpe" in result.stdout
    assert "each item alone" in result.stderr
    assert sorted(path.name for path in (working_directory / "r").iterdir()) == [
        "regret.png",
        "replay.html",
        "summary.csv",
        "trace.csv",
    ]


def test_replay_runs_on_generated_sales_without_model():
    run_command("sepfit generate --items 10 --periods 40 --out phones.csv")
    assert (
        len(json.loads(run_command("sepreplay run phones.csv --runs 2 --format json").stdout)) == 9
    )


@pytest.mark.parametrize("command", ["sepfit fit", "sepfit compare", "sepreplay run"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("week,units\n1,2\n2,3\n", "No column looks like the price"),
        ("week,price,units\n1,2,5\n2,n.v.,6\n", '"n.v." in row 3'),
        ("week,price,units\n1,2,5\n2,2,6\n3,2,7\n4,2,8\n", "never varies"),
    ],
)
def test_invalid_input_prints_one_error_and_writes_no_file(
    working_directory, command, content, message
):
    (working_directory / "sales.csv").write_text(content)
    result = run_command(f"{command} sales.csv --out result", status=2)
    [error] = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    assert message in error
    assert result.stdout == ""
    assert [path.name for path in working_directory.iterdir()] == ["sales.csv"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sepfit fit sales.csv --out sales.csv", "would overwrite"),
        ("sepfit inspect absent.csv", "no file"),
        ("sepfit inspect sales.csv --out notes.xlsx", ".csv or .json"),
        ("sepfit predict sales.csv sales.csv", "not a sepfit model"),
        ("sepfit predict absent.sepfit sales.csv", "absent.sepfit"),
        ("sepfit predict absent.sepfit sales.csv --only sku=ale", "requires --change"),
        ("sepreplay run sales.csv --policy best", 'no policy "best"'),
    ],
)
def test_invalid_arguments_exit_with_error_message(command, message):
    assert message in run_command(command, status=2).stderr


@pytest.mark.parametrize(("package", "command"), [("sepfit", "fit"), ("sepreplay", "run")])
def test_help_does_not_import_numerical_libraries(package, command):
    script = (
        f"import sys; from {package}.cli.app import app; app(['{command}', '--help'], "
        "standalone_mode=False); "
        "print(sorted({'numpy', 'pandas', 'sklearn', 'catboost', 'numba'} & set(sys.modules)))"
    )
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "--price" in output.replace("\x1b", "")
    assert output.endswith("[]\n")


@pytest.mark.parametrize(
    ("select_subset", "expected_text"),
    [
        (lambda sales: sales, "No price is recommended"),
        (lambda sales: sales.query("sku == 'stout' and store == 'north'").head(12), "cannot tell"),
        (lambda sales: sales.query("sku == 'ale'")[["price", "display", "units"]], "fits the data"),
    ],
    ids=["no cost", "twelve rows", "no time or item"],
)
def test_report_states_data_limitations(working_directory, shop, select_subset, expected_text):
    select_subset(shop).to_csv("sales.csv", index=False)
    assert expected_text in run_command("sepfit report sales.csv").stderr
    assert expected_text in (working_directory / "report.html").read_text()


def test_replay_estimates_warm_start_and_smoothness_from_sales(fitted_model):
    options = "--warm-start --smoothness bic --policy asmlpe --runs 2 --margin 50% --format json"
    result = run_command(f"sepreplay run sales.csv --model shop.sepfit {options}")
    assert [row["policy"] for row in json.loads(result.stdout)][:2] == ["adaptive-warm", "asmlpe"]
    assert "The smoothness is" in result.stderr


def test_html_repr_escapes_item_names(shop):
    sales = sepfit.read_sales(shop.replace({"ale": "<script>"}))
    fitted_model = sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    results = [
        sales,
        sepfit.what_if(fitted_model, sales),
        sepfit.review_next_period(fitted_model, sales, margin=0.5),
    ]
    for html in (result._repr_html_() for result in results):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html
