"""HTML reports in a browser: layout, escaping, search and sorting."""

import numpy as np
import pandas as pd
import pytest

import sepfit
import sepreplay
from sepfit.rendering.pages import CurveViewer, Page, Section

SCRIPT, FORMULA = "</script><script>alert(1)</script><b>$x$</b>", "=SUM(A1)"


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    frame = sepfit.datasets.make_phone_sales(n_items=24, n_periods=70).frame
    top_sku, second_sku = frame.groupby("sku")["units"].sum().nlargest(2).index
    frame = frame.replace({top_sku: SCRIPT, second_sku: FORMULA}).rename(
        columns={"age_days": "<i>age</i>"}
    )
    path = tmp_path_factory.mktemp("pages") / "report.html"
    sepfit.make_report(sepfit.read_sales(frame), title=SCRIPT).save(path)
    return path


@pytest.fixture(scope="module")
def replay_path(tmp_path_factory):
    market = sepreplay.synthetic_market("tent")
    policies = {SCRIPT: sepreplay.named_policy("asmlpe", market)}
    path = tmp_path_factory.mktemp("pages") / "replay.html"
    sepreplay.replay(market, policies, horizon=500, runs=3).page().save(path)
    return path


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize(("fixture_name", "plot_count"), [("report_path", 4), ("replay_path", 2)])
def test_charts_render_within_viewport_width(page_loader, request, fixture_name, plot_count, width):
    page = page_loader(request.getfixturevalue(fixture_name), width)
    assert page.locator(".plot:has(path.js-line)").count() == plot_count
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("h2").first.inner_text() == "Findings"


def test_user_text_is_escaped(page_loader, report_path, replay_path):
    page = page_loader(report_path)
    assert page.locator("h1").inner_text() == SCRIPT
    assert page.locator("option").all_inner_texts()[:2] == [SCRIPT, FORMULA]
    table = page.locator(".long", has_text="identified")
    table.locator("input").fill("alert")
    assert table.locator("tbody td").first.inner_text() == SCRIPT
    assert page.locator("main b, main i").count() == 0
    assert page_loader(replay_path).locator(".legendtext").first.text_content() == SCRIPT


def test_item_search_filters_options_and_updates_plot(page_loader, report_path):
    curves = page_loader(report_path).locator(".curves")
    initial_prices = curves.locator(".plot").first.evaluate("plot => plot.data[0].x")
    curves.locator("input").fill("sum(a1")
    assert curves.locator("option").all_inner_texts() == [FORMULA]
    assert curves.locator(".plot").first.evaluate("plot => plot.data[0].x") != initial_prices
    curves.locator("input").fill("no such phone")
    assert curves.locator("output").inner_text() == "No item matches."


def test_page_with_5000_items_has_bounded_dom_and_supports_search_and_sort(page_loader, tmp_path):
    names, size = [f"item {k}" for k in range(5000)], np.arange(5000.0)
    prices = np.tile(np.linspace(1, 2, 25), (5000, 1))
    curves = CurveViewer(names, names, prices, *[size[:, None] / prices] * 3, *[np.ones(5000)] * 3)
    table = pd.DataFrame({"item": names, "gain": size - 2500})
    Page("", "", [], [Section("", [curves, table])]).save(tmp_path / "page.html")

    page = page_loader(tmp_path / "page.html")
    assert page.locator("*").count() < 1000
    page.locator(".curves input").fill("4999")
    assert page.locator(".curves output").inner_text() == "item 4999"
    for expected_first_cell in ["-2,500", "2,499"]:
        page.get_by_role("button", name="gain").click()
        assert page.locator("td.number").first.inner_text() == expected_first_cell
