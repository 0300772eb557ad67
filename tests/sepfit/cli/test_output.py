"""Output files: overwrite protection, atomic writes and escaping."""

import csv
import io
import os
import re
import stat
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepfit
from sepfit.core.files import write_atomically
from sepfit.rendering.formulas import ESCAPED_PATTERN, UNESCAPED_TEMPLATE, escape_formulas
from tests.commands import run_command

FORMULA_SKU = "x;=2+2;y"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    shop.replace({"ale": FORMULA_SKU}).to_csv("sales.csv", index=False)


@pytest.fixture
def model_file():
    run_command("sepfit fit sales.csv --link log --out model")


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("sepfit generate --items 3 --periods 5 --out old.csv", "old.csv"),
        ("sepfit generate --items 3 --periods 5 --out old.json", "old.json"),
        ("sepfit inspect sales.csv --out old.csv", "old.csv"),
        ("sepfit fit sales.csv --link log --out old.policy", "old.policy"),
        ("sepfit compare sales.csv --out old.csv", "old.csv"),
        ("sepfit diagnose sales.csv --out old.csv", "old.csv"),
        ("sepfit backtest sales.csv --origins 1 --out old.csv", "old.csv"),
        ("sepfit backtest sales.csv --lift --out old.csv", "old.csv"),
        ("sepfit elasticity model sales.csv --out old.json", "old.json"),
        ("sepfit elasticity model sales.csv --format table --out old.txt", "old.txt"),
        ("sepfit elasticity model sales.csv --curves old.pdf", "old.pdf"),
        ("sepfit elasticity model sales.csv --curves old.svg", "old.svg"),
        ("sepfit predict model sales.csv --out old.tsv", "old.tsv"),
        ("sepfit predict model sales.csv --totals --out old.csv", "old.csv"),
        ("sepfit recommend model sales.csv --out old.csv", "old.csv"),
        ("sepfit recommend model sales.csv --totals --out old.csv", "old.csv"),
        ("sepfit recommend model sales.csv --margin 0.5 --out old.csv", "old.csv"),
        ("sepfit report sales.csv --model model --out old.html", "old.html"),
        ("sepreplay run sales.csv --model model --runs 1 --policy rps --out .", "summary.csv"),
        ("sepreplay study figure3 --quick --out .", "figure3.csv"),
    ],
)
def test_overwriting_unrecognized_file_requires_force(request, command, path):
    if " model " in command:
        request.getfixturevalue("model_file")
    content = b"date,sku,price,units,elasticity\n2023-01-02,P1,3.38,7,-2\n"
    Path(path).write_bytes(content)
    assert "--force" in run_command(command, status=2).stderr
    assert Path(path).read_bytes() == content
    run_command(f"{command} --force")
    assert Path(path).read_bytes() != content
    run_command(command)


@pytest.mark.usefixtures("model_file")
def test_overwriting_output_of_another_command_requires_force():
    run_command("sepreplay start sales.csv --model model --margin 0.5 --out shop.policy")
    run_command("sepfit predict model sales.csv --out forecast.csv")
    content = Path("shop.policy").read_bytes()
    for command in [
        "sepfit fit sales.csv --out shop.policy",
        "sepfit elasticity model sales.csv --out forecast.csv",
        "sepreplay decide shop.policy sales.csv --out forecast.csv",
    ]:
        assert "--force" in run_command(command, status=2).stderr
    assert Path("shop.policy").read_bytes() == content
    for _ in range(2):
        run_command("sepreplay decide shop.policy sales.csv --out prices.csv")


@pytest.mark.usefixtures("model_file")
@pytest.mark.parametrize("command", ["predict", "recommend --margin 0.5"])
def test_overwriting_own_output_requires_force_only_after_edit(command):
    Path("plan.csv").write_text("sku,price_change,display\nstout,-20%,1\n")
    command = f"sepfit {command} model sales.csv --out table.csv"
    run_command(f"{command} --plan plan.csv")
    run_command(command)
    pd.read_csv("table.csv").assign(approved="yes").to_csv("table.csv", index=False)
    assert "--force" in run_command(command, status=2).stderr


def test_generate_does_not_overwrite_user_data_with_same_header():
    frame = sepfit.datasets.make_phone_sales(n_items=3, n_periods=5).frame
    frame.assign(brand="Other").to_csv("real.csv", index=False)
    assert "--force" in run_command("sepfit generate --out real.csv", status=2).stderr


def test_force_does_not_replace_input():
    assert "overwrite" in run_command("sepfit fit sales.csv --out sales.csv --force", 2).stderr


def test_atomic_path_keeps_mode_and_syncs_before_rename(monkeypatch):
    (path := Path("private")).write_text("old")
    path.chmod(0o600)
    states_at_sync = []

    def record_state(file):
        states_at_sync.append((file.read(), path.read_text()))

    monkeypatch.setattr(os, "fsync", record_state)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert states_at_sync == [(b"new", "old")]
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


@pytest.mark.usefixtures("model_file")
@pytest.mark.parametrize(("path", "separator"), [("next.csv", ","), ("next.tsv", "\t")])
def test_output_table_escapes_formulas_for_any_delimiter(path, separator):
    run_command(f"sepfit predict model sales.csv --out {path}")
    assert list(pd.read_csv(path, sep=separator))[:4] == ["date", "store", "sku", "price"]
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(Path(path).read_text()), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if cell.startswith("=")]
    assert FORMULA_SKU in set(sepfit.read_sales(path, units="expected_units").X["sku"])


@given(st.text(alphabet="a;\t\n=-'\" ", max_size=8))
def test_formula_escaping_round_trips(text):
    escaped = escape_formulas(text)
    assert not re.search(r'(^|[;\t\n])[ "]*[=-]', escaped)
    assert re.sub(ESCAPED_PATTERN, UNESCAPED_TEMPLATE, escaped) == text


def test_control_characters_in_headers_are_not_printed(shop):
    shop.rename(columns={"sku": "sku\x1b]0;title\x07"}).to_csv("sales.csv", index=False)
    run_command("sepfit fit sales.csv --link log --out model")
    for command in ["sepfit inspect sales.csv", "sepfit elasticity model sales.csv"]:
        output = run_command(command).stdout
        assert "sku ]0;title" in output
        assert "\x1b" not in output
