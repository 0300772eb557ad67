"""The lines, bands and legends of `ReplayResult.plot` and `ReplayResult.plot_prices`."""

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.linear_model import Ridge

import sepfit
from sepreplay import FittedMarket, replay, synthetic_market

POLICY_NAMES = ["asmlpe", "rps"]


@pytest.fixture(autouse=True)
def figure_cleanup():
    yield
    pyplot.close("all")


@pytest.fixture
def synthetic_result():
    # The horizon exceeds the 100 checkpoints, so `step` differs from the checkpoint number.
    return replay(synthetic_market("tent"), POLICY_NAMES, horizon=250, runs=3)


@pytest.fixture
def fitted_result(shop):
    sales = sepfit.read_sales(shop)
    model = sepfit.SeparableDemandRegressor(**sales.roles, link="log", context_model=Ridge())
    market = FittedMarket(model.fit(sales.X, sales.y), sales, margin=0.6)
    return replay(market, POLICY_NAMES, horizon=250, runs=3)


def assert_lines_match_trace(axes, trace, column, expected_labels):
    assert [line.get_label() for line in axes.lines] == expected_labels
    assert [text.get_text() for text in axes.get_legend().get_texts()] == expected_labels
    for line in axes.lines:
        policy_trace = trace[trace["policy"] == line.get_label()]
        np.testing.assert_array_equal(line.get_xydata(), policy_trace[["step", column]])


@pytest.mark.parametrize(
    ("fixture_name", "baseline_labels"),
    [
        ("synthetic_result", ["best-fixed-price"]),
        ("fitted_result", ["logged-prices", "best-single-ratio", "best-fixed-price"]),
    ],
    ids=["synthetic", "fitted"],
)
def test_plot_draws_relative_regret_except_for_clairvoyant(request, fixture_name, baseline_labels):
    result = request.getfixturevalue(fixture_name)
    expected_labels = [*POLICY_NAMES, *baseline_labels]
    assert_lines_match_trace(result.plot(), result.trace(), "relative_regret", expected_labels)


@pytest.mark.parametrize("fixture_name", ["synthetic_result", "fitted_result"])
def test_plot_draws_95_percent_bands_for_policies_only(request, fixture_name):
    result = request.getfixturevalue(fixture_name)
    axes, trace = result.plot(), result.trace(level=0.95)
    for policy_name, band in zip(POLICY_NAMES, axes.collections, strict=True):
        policy_trace = trace[trace["policy"] == policy_name]
        expected_vertices = np.vstack(
            [policy_trace[["step", f"relative_regret_{bound}"]] for bound in ("lower", "upper")]
        )
        [polygon] = band.get_paths()
        # `fill_between` repeats vertices to close the polygon.
        np.testing.assert_array_equal(
            np.unique(polygon.vertices, axis=0), np.unique(expected_vertices, axis=0)
        )


@pytest.mark.parametrize(
    ("fixture_name", "baseline_labels"),
    [("synthetic_result", ["clairvoyant"]), ("fitted_result", ["logged-prices", "clairvoyant"])],
    ids=["synthetic", "fitted"],
)
def test_plot_prices_draws_mean_prices_without_bands(request, fixture_name, baseline_labels):
    result = request.getfixturevalue(fixture_name)
    axes = result.plot_prices()
    assert_lines_match_trace(axes, result.trace(), "price", [*POLICY_NAMES, *baseline_labels])
    assert len(axes.collections) == 0


def test_plot_and_plot_prices_use_given_axes(synthetic_result):
    _, (regret_axes, price_axes) = pyplot.subplots(2)
    assert synthetic_result.plot(ax=regret_axes) is regret_axes
    assert synthetic_result.plot_prices(ax=price_axes) is price_axes
    assert len(regret_axes.lines) == len(price_axes.lines) == 3
