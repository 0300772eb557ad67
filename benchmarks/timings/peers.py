"""The part of `speed.py` that times the same task in sepfit or sepreplay and in a peer library."""

import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from curves import CATBOOST_OPTIONS, PRICE_COUNT, estimate_econml_curve
from support import vowpal
from support.generators import generate_cross_section, generate_sales_export

import sepfit
import sepreplay
from sepfit.evaluation.baselines import BaselineFeatures, CatBoostBaseline
from sepfit.sales import reading
from timings.measurement import measure_call, measure_min_seconds, run_in_new_process

RUN_COUNT_BY_POLICY = {
    **dict.fromkeys(["asmlpe", "asmnpe", "rps", "linear-greedy", "growth-anytime"], 100),
    **dict.fromkeys(["asmlce", "zooming", "adaptive"], 10),
}
SQUARE_CB_FACTORY = vowpal.POLICY_GRID["SquareCB 100, raw"]
MAX_FIT_REPEAT_COUNT, MAX_READ_REPEAT_COUNT = 2, 3


def report_times(task, own_time, peer, peer_time):
    """Print one result and return it as a record. `peer_time` is NaN if the peer did not run."""
    speedup = peer_time / own_time
    print(
        f"{task:52} {own_time:9.4g}  {peer:9} {peer_time:9.4g}  {speedup:7.2f} times as fast",
        flush=True,
    )
    return {"task": task, "time": own_time, "peer": peer, "peer_time": peer_time}


def time_replays(run_count_by_policy, horizon, repeat_count, with_vowpal):
    replay = partial(sepreplay.replay, sepreplay.synthetic_market("tent"), horizon=horizon)
    functions = {
        name: partial(replay, [name], runs=run_count)
        for name, run_count in run_count_by_policy.items()
    }
    if with_vowpal:
        functions["SquareCB"] = partial(replay, {"SquareCB": SQUARE_CB_FACTORY}, runs=1)
    microseconds = measure_min_seconds(functions, repeat_count) * 1e6 / horizon
    peer_time = microseconds.get("SquareCB", np.nan)
    for name, run_count in run_count_by_policy.items():
        task = f"replay of {name} (us per period)"
        yield report_times(task, microseconds[name] / run_count, "SquareCB", peer_time)


def time_online_decisions(policy_names, horizon, repeat_count, with_vowpal):
    rng, market = np.random.default_rng(1), sepreplay.synthetic_market("tent")

    def run_policy(factory):
        policy = factory(price_range=(0.1, 1), n_features=2, horizon=horizon, random_state=0)
        contexts, noises = rng.random((horizon, 1, 2)), rng.normal(0, 0.1, horizon)
        for context, noise in zip(contexts, noises, strict=True):
            decision = policy.decide(context)
            policy.learn(decision, 1.1 + noise - decision.price)

    factories = {"SquareCB": SQUARE_CB_FACTORY} if with_vowpal else {}
    factories |= {name: sepreplay.named_policy(name, market) for name in policy_names}
    functions = {name: partial(run_policy, factory) for name, factory in factories.items()}
    microseconds = measure_min_seconds(functions, repeat_count) * 1e6 / horizon
    peer_time = microseconds.get("SquareCB", np.nan)
    for name in policy_names:
        task = f"decide and learn, {name} (us)"
        yield report_times(task, microseconds[name], "SquareCB", peer_time)


def time_cross_section(row_count, curve_count, repeat_count, with_econml):
    dataset = generate_cross_section(9003, "curved", "weak", "gaussian", row_count)
    model, prices = sepfit.SeparableDemandRegressor(), np.linspace(4, 11, PRICE_COUNT)
    functions = {"sepfit": partial(model.fit, dataset.X, dataset.y)}
    if with_econml:
        functions["EconML"] = partial(estimate_econml_curve, dataset, dataset.X[:1], prices[:1])
    seconds = measure_min_seconds(functions, min(repeat_count, MAX_FIT_REPEAT_COUNT))
    task = f"fit, {row_count:,} generated rows (s)"
    yield report_times(task, seconds["sepfit"], "EconML", seconds.get("EconML", np.nan))

    booster = CatBoostRegressor(**CATBOOST_OPTIONS).fit(dataset.X, dataset.y)
    rows = dataset.X[:curve_count]
    grid = rows.loc[rows.index.repeat(PRICE_COUNT)].assign(price=np.tile(prices, len(rows)))
    predict_grid = partial(booster.predict, grid)
    yield from time_curves("generated", model, rows, prices[None], predict_grid, repeat_count)


def time_sales_file(path, curve_count, repeat_count):
    sales = sepfit.read_sales(path)
    model = sepfit.SeparableDemandRegressor(**sales.roles)
    sepfit_fit = measure_call(lambda: model.fit(sales.X, sales.y))
    catboost_fit = measure_call(
        lambda: CatBoostBaseline.fit(BaselineFeatures.from_sales(sales), sales, 0, -1)
    )
    task = f"fit, {path.name} (s)"
    yield report_times(task, sepfit_fit.seconds, "CatBoost", catboost_fit.seconds)

    rows, price_column, baseline = sales.X[-curve_count:], sales.roles["price"], catboost_fit.result
    prices = np.outer(rows[price_column], np.linspace(0.7, 1.3, PRICE_COUNT))
    grid = rows.loc[rows.index.repeat(PRICE_COUNT)].assign(**{price_column: prices.ravel()})
    predict_grid = partial(baseline.booster.predict, baseline.features(grid))
    yield from time_curves(path.name, model, rows, prices, predict_grid, repeat_count)


def time_curves(label, model, rows, prices, predict_grid, repeat_count):
    functions = {
        "curves": lambda: model.price_response(rows).units(prices),
        "curves with intervals": lambda: model.demand_curve(rows, prices),
        "CatBoost": predict_grid,
    }
    seconds = measure_min_seconds(functions, repeat_count)
    for task, own_seconds in seconds.drop("CatBoost").items():
        yield report_times(f"{task}, {label} (s)", own_seconds, "CatBoost", seconds["CatBoost"])


def time_reading(path, row_count, repeat_count):
    """Time `read_sales`, in total and up to its call of `choose_features`."""
    parsing_seconds, choose_features = [], reading.choose_features

    def read_sales_file():
        """Return the size of `X` in MB."""
        start_time = time.perf_counter()

        def record_parsing_time(*arguments, **options):
            parsing_seconds.append(time.perf_counter() - start_time)
            return choose_features(*arguments, **options)

        with mock.patch.object(reading, "choose_features", record_parsing_time):
            return sepfit.read_sales(path).X.memory_usage(deep=True).sum() / 1e6

    first_read = measure_call(read_sales_file)
    functions = {"read_sales": read_sales_file, "read_csv": partial(pd.read_csv, path)}
    seconds = measure_min_seconds(functions, min(repeat_count, MAX_READ_REPEAT_COUNT))
    seconds_by_task = {
        f"read_sales, {row_count:,} generated rows (s)": seconds["read_sales"],
        "read_sales, parsing and cleaning only (s)": min(parsing_seconds),
    }
    records = [
        report_times(task, own_seconds, "read_csv", seconds["read_csv"])
        for task, own_seconds in seconds_by_task.items()
    ]
    peak_megabytes = first_read.peak_megabytes
    size_ratio = peak_megabytes / first_read.result
    print(f"read_sales peak: {peak_megabytes:.0f} MB, {size_ratio:.1f} times X", flush=True)
    return records


def main(
    sales_paths=(),
    run_count_by_policy=RUN_COUNT_BY_POLICY,
    horizon=10_000,
    row_count=30_000,
    curve_count=10_000,
    store_count=583,
    repeat_count=5,
    with_vowpal=True,
    with_econml=True,
):
    """`row_count` sizes the generated fit, and `store_count` the generated file that is read."""
    records = [
        *time_replays(run_count_by_policy, horizon, repeat_count, with_vowpal),
        *time_online_decisions(list(run_count_by_policy), horizon, repeat_count, with_vowpal),
        *time_cross_section(row_count, curve_count, repeat_count, with_econml),
    ]
    for path in sales_paths:
        records += time_sales_file(path, curve_count, repeat_count)
    with tempfile.TemporaryDirectory() as directory:
        path, frame = Path(directory, "sales.csv"), generate_sales_export(store_count)
        frame.to_csv(path, index=False)
        records += run_in_new_process(time_reading, path, len(frame), repeat_count)
    return pd.DataFrame(records).set_index("task")
