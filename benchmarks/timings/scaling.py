"""The part of `speed.py` that measures how time and memory grow with the input size."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from support.generators import generate_cross_section, generate_sales_export

import sepfit
import sepreplay
from timings.measurement import measure_call, run_in_new_process

WARMUP_HORIZON = 600


def prepare_fit(row_count):
    dataset = generate_cross_section(9004, "kinked", "strong", "counts", row_count)
    return lambda: sepfit.SeparableDemandRegressor().fit(dataset.X, dataset.y).elasticity(dataset.X)


def prepare_price_review(store_count, product_count, week_count):
    frame = generate_sales_export(store_count, product_count, week_count, seed=1)

    def review_prices():
        sales = sepfit.read_sales(frame)
        model = sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
        sepfit.review_next_period(model, sales, margin=0.4)

    return review_prices


def prepare_replay(policy_name, horizon, run_count):
    replay = partial(sepreplay.replay, sepreplay.synthetic_market("interacting"), [policy_name])
    replay(horizon=WARMUP_HORIZON, runs=1)  # Loads the compiled kernels before the measurement.
    return partial(replay, horizon=horizon, runs=run_count)


def measure_task(prepare_task, sizes):
    # The result is dropped, so that it is not pickled for the parent process.
    return measure_call(prepare_task(**sizes))._replace(result=None)


def main(
    row_count=50_000,
    store_count=10,
    product_count=50,
    week_count=104,
    adaptive_horizon=10_000,
    adaptive_run_count=10,
    asmlpe_horizon=100_000,
    asmlpe_run_count=20,
    scale_factor=10,
):
    """Measure each task at the given sizes, and with one size multiplied by `scale_factor`."""
    fit_task = prepare_fit, {"row_count": row_count}
    review_task = (
        prepare_price_review,
        {"store_count": store_count, "product_count": product_count, "week_count": week_count},
    )
    adaptive_task = (
        partial(prepare_replay, "adaptive"),
        {"horizon": adaptive_horizon, "run_count": adaptive_run_count},
    )
    asmlpe_task = (
        partial(prepare_replay, "asmlpe"),
        {"horizon": asmlpe_horizon, "run_count": asmlpe_run_count},
    )
    cases = {
        "fit and elasticities, by rows": (*fit_task, "row_count"),
        "read, fit and recommend, by stores": (*review_task, "store_count"),
        "read, fit and recommend, by weeks": (*review_task, "week_count"),
        "replay of adaptive, by periods": (*adaptive_task, "horizon"),
        "replay of asmlpe, by periods": (*asmlpe_task, "horizon"),
        "replay of asmlpe, by runs": (*asmlpe_task, "run_count"),
    }
    records = {}
    for label, (prepare_task, sizes, scaled_parameter) in cases.items():
        size = sizes[scaled_parameter]
        base = run_in_new_process(measure_task, prepare_task, sizes)
        scaled = run_in_new_process(
            measure_task, prepare_task, sizes | {scaled_parameter: scale_factor * size}
        )
        records[label] = {
            "size": size,
            "seconds": base.seconds,
            "scaled seconds": scaled.seconds,
            "added MB": base.added_megabytes,
            "scaled added MB": scaled.added_megabytes,
        }
    table = pd.DataFrame.from_dict(records, orient="index")
    table["time ratio"] = table["scaled seconds"] / table["seconds"]
    table["memory ratio"] = table["scaled added MB"] / table["added MB"]
    print(table.round(1).to_string(), flush=True)
    return table


def measure_largest_file(store_count=1166, product_count=55, week_count=156):
    """Read and fit a generated file, of ten million rows by default."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sales.csv")
        generate_sales_export(store_count, product_count, week_count).to_csv(path, index=False)
        return run_in_new_process(measure_read_and_fit, path)


def measure_read_and_fit(path):
    record = {}

    def time_step(step, function):
        result, seconds, peak_megabytes, _ = measure_call(function)
        print(f"{step}: {seconds:.0f} s, peak {peak_megabytes:.0f} MB", flush=True)
        record.update({f"{step} seconds": seconds, f"{step} peak MB": peak_megabytes})
        return result

    sales = time_step("read", lambda: sepfit.read_sales(path))
    model = time_step(
        "fit", lambda: sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    )
    elasticity = sepfit.item_elasticities(model, sales)["elasticity"].median()
    print(f"{len(sales):,} rows, median elasticity {elasticity:.2f} (true value -2)", flush=True)
    return pd.Series(record | {"rows": len(sales), "median elasticity": elasticity})
