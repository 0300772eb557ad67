"""The data drawn by `plot_demand_curves`, `plot_profit_curves` and `plot_elasticities`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose

import sepfit

ITEM_COUNT, POINT_COUNT = 6, 25
BLUE, GRAY = "#0072b2", "#6b6b6b"
CURVE_PLOT_FUNCTIONS = [sepfit.plot_demand_curves, sepfit.plot_profit_curves]


@pytest.fixture(autouse=True)
def figure_cleanup():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def top_rows(phone_sales):
    """The next-period rows of the `ITEM_COUNT` items with the most units, in descending order."""
    top_skus = phone_sales.frame.groupby("sku")["units"].sum().nlargest(ITEM_COUNT).index
    return phone_sales.current_rows.set_index("sku").loc[top_skus].reset_index()


@pytest.fixture(scope="module")
def response(phone_model, top_rows):
    return phone_model.price_response(top_rows, promoted=False)


@pytest.fixture(scope="module")
def expected_prices(phone_sales, top_rows, response):
    """For each item, a uniform grid over the intersection of observed and supported prices."""
    observed = phone_sales.frame.groupby("sku")["price"].agg(["min", "max"]).loc[top_rows["sku"]]
    lower_bound = np.maximum(observed["min"].to_numpy(), response.min_price)
    upper_bound = np.minimum(observed["max"].to_numpy(), response.max_price)
    return np.linspace(lower_bound, upper_bound, POINT_COUNT, axis=1)


@pytest.fixture(scope="module")
def latest_costs(phone_sales, top_rows):
    return phone_sales.frame.groupby("sku")["cost"].last()[top_rows["sku"]].to_numpy()


@pytest.fixture(scope="module")
def sales_without_cost(phones):
    return sepfit.read_sales(phones.frame.drop(columns="cost"))


@pytest.fixture(scope="module")
def partially_identified_fit(market_factory):
    """A model and sales of 24 items. Demand for "ale" increases with price: it is unidentified."""
    market, rng = market_factory(), np.random.default_rng(0)
    frame = market.generate_frame()
    increasing_units = rng.poisson(300 * frame["price"] ** 0.5)
    frame["units"] = frame["units"].mask(frame["sku"] == "ale", increasing_units)
    return market.fit_model(frame)


def get_collections(ax, collection_type):
    return [collection for collection in ax.collections if isinstance(collection, collection_type)]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_tick_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def get_marker_positions(ax):
    return np.vstack([markers.get_offsets() for markers in get_collections(ax, PathCollection)])


def get_band_bounds(ax):
    """Return the x, minimum y and maximum y of the bands, each of shape (items, points)."""
    bounds = []
    for band in get_collections(ax, PolyCollection):
        [path] = band.get_paths()
        vertices = pd.DataFrame(path.vertices, columns=["x", "y"])
        bounds.append(vertices.groupby("x")["y"].agg(["min", "max"]).reset_index().to_numpy())
    return np.moveaxis(bounds, 2, 0)


def compute_ranked_elasticities(model, sales):
    """Return `item_elasticities` indexed by item name, in descending order of total units."""
    item_columns = sales.roles["item"]
    total_units = sales.frame.groupby(item_columns, as_index=False)["units"].sum()
    table = sepfit.item_elasticities(model, sales).merge(total_units, on=item_columns)
    table.index = table[item_columns].agg(" / ".join, axis=1)
    return table.sort_values("units", ascending=False, kind="stable")


def assert_profit_curves_match(ax, response, prices, costs):
    unit_margins = prices - costs[:, None]
    assert_allclose([line.get_xdata() for line in ax.lines], prices)
    assert_allclose([line.get_ydata() for line in ax.lines], unit_margins * response.units(prices))
    # A negative unit margin swaps the bounds of the interval.
    expected_bounds = np.sort(unit_margins * np.array(response.units_interval(prices)), axis=0)
    assert_allclose(get_band_bounds(ax), [prices, *expected_bounds])
    regular_profit = (response.price - costs) * response.units(response.price)
    assert_allclose(get_marker_positions(ax), np.column_stack([response.price, regular_profit]))


def test_demand_lines_match_price_response(phone_model, phone_sales, response, expected_prices):
    ax = sepfit.plot_demand_curves(phone_model, phone_sales, n_items=ITEM_COUNT)
    assert_allclose([line.get_xdata() for line in ax.lines], expected_prices)
    assert_allclose([line.get_ydata() for line in ax.lines], response.units(expected_prices))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_ylim()[0]) == ("Price", "Expected units", 0)


def test_demand_bands_match_95_percent_intervals(
    phone_model, phone_sales, response, expected_prices
):
    ax = sepfit.plot_demand_curves(phone_model, phone_sales, n_items=ITEM_COUNT)
    lower, upper = response.units_interval(expected_prices, level=0.95)
    assert_allclose(get_band_bounds(ax), [expected_prices, lower, upper])


def test_demand_markers_are_at_regular_price_after_promotion(phones, phone_model, phone_sales):
    frame = phones.frame.copy()
    top_sku = frame.groupby("sku")["units"].sum().idxmax()
    item_index = frame.index[frame["sku"] == top_sku]
    regular_price = frame["price"][item_index].median()
    frame.loc[item_index[-20:], ["price", "promotion"]] = regular_price, 0
    frame.loc[item_index[-1], ["price", "promotion"]] = round(0.8 * regular_price), 1
    sales = sepfit.read_sales(frame, recipe=phone_sales.recipe)

    ax = sepfit.plot_demand_curves(phone_model, sales, n_items=1)
    row = sales.current_rows.query("sku == @top_sku")
    [expected_units] = phone_model.price_response(row, promoted=False).units(regular_price)
    assert_allclose(get_marker_positions(ax), [[regular_price, expected_units]])


def test_demand_markers_match_price_response(phone_model, phone_sales, top_rows, response):
    ax = sepfit.plot_demand_curves(phone_model, phone_sales, n_items=ITEM_COUNT)
    expected = np.column_stack([top_rows["price"], response.units(top_rows["price"])])
    assert_allclose(get_marker_positions(ax), expected)


@pytest.mark.parametrize("plot_curves", CURVE_PLOT_FUNCTIONS)
def test_legend_lists_four_best_sellers_by_default(phone_model, phone_sales, plot_curves):
    elasticities = compute_ranked_elasticities(phone_model, phone_sales)["elasticity"].head(4)
    expected = [f"{name}: {elasticity:.1f}" for name, elasticity in elasticities.items()]
    ax = plot_curves(phone_model, phone_sales)
    assert get_legend_labels(ax) == [line.get_label() for line in ax.lines] == expected


@pytest.mark.parametrize("plot_curves", CURVE_PLOT_FUNCTIONS)
def test_legend_marks_unidentified_items(partially_identified_fit, plot_curves):
    table = compute_ranked_elasticities(*partially_identified_fit)
    assert table["identified"].equals(table["sku"] != "ale")
    suffixes = table["elasticity"].map("{:.1f}".format).where(table["identified"], "not identified")
    # `n_items` exceeds the 24 items of the sales.
    ax = plot_curves(*partially_identified_fit, n_items=100)
    assert get_legend_labels(ax) == [f"{name}: {suffix}" for name, suffix in suffixes.items()]


@pytest.mark.parametrize("plot_curves", CURVE_PLOT_FUNCTIONS)
def test_line_band_and_marker_share_distinct_item_color(partially_identified_fit, plot_curves):
    ax = plot_curves(*partially_identified_fit, n_items=ITEM_COUNT)
    line_colors = [to_hex(line.get_color()) for line in ax.lines]
    assert len(set(line_colors)) == ITEM_COUNT
    for collection_type in (PolyCollection, PathCollection):
        collections = get_collections(ax, collection_type)
        assert [to_hex(collection.get_facecolor()[0]) for collection in collections] == line_colors


@pytest.mark.parametrize("margin", [None, 0.9])
def test_profit_curves_use_latest_cost_regardless_of_margin(
    phone_model, phone_sales, response, expected_prices, latest_costs, margin
):
    ax = sepfit.plot_profit_curves(phone_model, phone_sales, n_items=ITEM_COUNT, margin=margin)
    assert_profit_curves_match(ax, response, expected_prices, latest_costs)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Price", "Expected profit")


@pytest.mark.parametrize("margin", [0.0, 0.3])
def test_profit_curves_derive_cost_from_margin_at_reference_price(
    phone_model, sales_without_cost, response, expected_prices, margin
):
    ax = sepfit.plot_profit_curves(
        phone_model, sales_without_cost, n_items=ITEM_COUNT, margin=margin
    )
    costs = (1 - margin) * response.reference_price
    assert_profit_curves_match(ax, response, expected_prices, costs)


def test_profit_curves_use_margin_only_for_items_without_cost(
    phones, phone_model, phone_sales, top_rows, response, expected_prices, latest_costs
):
    frame = phones.frame
    frame = frame.assign(cost=frame["cost"].mask(frame["sku"] == top_rows["sku"][0]))
    sales = sepfit.read_sales(frame, recipe=phone_sales.recipe)
    ax = sepfit.plot_profit_curves(phone_model, sales, n_items=ITEM_COUNT, margin=0.4)
    costs = np.array([0.6 * response.reference_price[0], *latest_costs[1:]])
    assert_profit_curves_match(ax, response, expected_prices, costs)


@pytest.mark.parametrize(("margin", "message"), [(None, "cost column.*margin"), (30, "fraction")])
def test_profit_curves_without_cost_require_valid_margin(
    phone_model, sales_without_cost, margin, message
):
    with pytest.raises(sepfit.InputError, match=message):
        sepfit.plot_profit_curves(phone_model, sales_without_cost, margin=margin)


@pytest.mark.parametrize(("options", "expected_count"), [({}, 20), ({"n_items": 3}, 3)])
def test_elasticity_plot_shows_best_sellers_sorted_by_elasticity(
    phone_model, phone_sales, options, expected_count
):
    table = compute_ranked_elasticities(phone_model, phone_sales)
    expected = table.head(expected_count).sort_values("elasticity")
    positions = np.arange(expected_count)
    ax = sepfit.plot_elasticities(phone_model, phone_sales, **options)

    assert get_tick_labels(ax) == expected.index.tolist()
    assert_allclose(ax.get_yticks(), positions)
    assert_allclose(get_marker_positions(ax), np.column_stack([expected["elasticity"], positions]))
    [intervals] = get_collections(ax, LineCollection)
    endpoints = np.array(intervals.get_segments())
    assert_allclose(endpoints[..., 0], expected[["elasticity_lower", "elasticity_upper"]])
    assert_allclose(endpoints[..., 1], np.column_stack([positions, positions]))


def test_elasticity_plot_draws_unidentified_items_in_gray(partially_identified_fit):
    table = compute_ranked_elasticities(*partially_identified_fit)
    ax = sepfit.plot_elasticities(*partially_identified_fit, n_items=len(table))
    is_identified = table["identified"][get_tick_labels(ax)]
    expected_colors = np.where(is_identified, BLUE, GRAY).tolist()
    assert set(expected_colors) == {BLUE, GRAY}

    [markers] = get_collections(ax, PathCollection)
    [intervals] = get_collections(ax, LineCollection)
    assert [to_hex(color) for color in markers.get_facecolor()] == expected_colors
    assert [to_hex(color) for color in intervals.get_color()] == expected_colors


@pytest.mark.parametrize("plot_items", [*CURVE_PLOT_FUNCTIONS, sepfit.plot_elasticities])
def test_plot_draws_on_given_axes(partially_identified_fit, plot_items):
    figure, (other_ax, ax) = pyplot.subplots(1, 2)
    assert plot_items(*partially_identified_fit, n_items=2, ax=ax) is ax
    assert len(get_marker_positions(ax)) == 2
    assert not other_ax.has_data()
    assert pyplot.get_fignums() == [figure.number]
