"""The part of `speed.py` that times each feature in Python and on the command line."""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from support.generators import generate_sales_export

import sepfit
import sepreplay
from timings.measurement import measure_call, run_in_new_process

COMMANDS = {
    "help": "sepfit --help",
    "read": "sepfit inspect sales.csv",
    "fit": "sepfit fit sales.csv --out model",
    "compare": "sepfit compare sales.csv",
    "predict": "sepfit predict model sales.csv",
    "elasticity": "sepfit elasticity model sales.csv",
    "curves": "sepfit elasticity model sales.csv --curves curves.png",
    "recommend": "sepfit recommend model sales.csv --margin 0.4",
    "report": "sepfit report sales.csv --margin 0.4",
    "replay": "sepreplay run sales.csv --model model --margin 0.4 --runs {run_count}",
    "start a shop": "sepreplay start sales.csv --model model --margin 0.4 --out shop",
    "decide": "sepreplay decide shop sales.csv",
    "learn": "sepreplay learn shop extended_sales.csv",
}
# The default policies of `sepreplay run`.
REPLAY_POLICIES = ["adaptive", "asmlpe", "asmlce", "asmnpe", "linear-greedy"]
# A child process inherits its parent's `ru_maxrss`, so a small process launches each command.
LAUNCHER_SOURCE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_command(command):
    """Return the wall time in seconds and the peak resident memory in MB of `command`."""
    program, *arguments = command.split()
    launcher = [sys.executable, "-c", LAUNCHER_SOURCE, Path(sys.executable).with_name(program)]
    start_time = time.perf_counter()
    process = subprocess.run([*launcher, *arguments], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f'Command "{command}" failed:\n{process.stderr}')
    return time.perf_counter() - start_time, int(process.stdout) / 1e3


def measure_commands(run_count):
    measurements = {}
    for feature, command in COMMANDS.items():
        measurements[feature] = measure_command(command.format(run_count=run_count))
        if feature == "decide":
            prices = sepreplay.Shop.load("shop").decide(sepfit.read_sales("sales.csv"))
            append_next_week(prices).to_csv("extended_sales.csv", index=False)
    return measurements


def append_next_week(prices):
    """Return the rows of sales.csv and one more week, at `prices` with the last week's units."""
    history = pd.read_csv("sales.csv", parse_dates=["week_end_date"])
    is_last_week = history["week_end_date"] == history["week_end_date"].max()
    last_week = history[is_last_week].drop(columns=["week_end_date", "price"])
    next_week = prices.drop(columns=["previous_price", "held"]).merge(last_week)
    return pd.concat([history, next_week])


def measure_python_calls(run_count):
    measurements = {}

    def time_feature(feature, function):
        measurement = measure_call(function)
        measurements[feature] = measurement.seconds, measurement.peak_megabytes
        return measurement.result

    def replay_policies():
        market = sepreplay.FittedMarket(model, sales, margin=0.4)
        return sepreplay.replay(market, REPLAY_POLICIES, runs=run_count, n_jobs=-1)

    sales = time_feature("read", lambda: sepfit.read_sales("sales.csv"))
    model = time_feature(
        "fit", lambda: sepfit.SeparableDemandRegressor(**sales.roles).fit(sales.X, sales.y)
    )
    time_feature("save and load", lambda: (model.save("copy"), sepfit.load("copy")))
    time_feature("compare", lambda: sepfit.compare_models(sales).table)
    time_feature("predict", lambda: sepfit.what_if(model, sales))
    time_feature("elasticity", lambda: sepfit.item_elasticities(model, sales))
    time_feature("curves", lambda: model.demand_curve(sales.next_period(), np.linspace(2, 7, 50)))
    time_feature("recommend", lambda: sepfit.review_next_period(model, sales, margin=0.4))
    time_feature("report", lambda: sepfit.make_report(sales, margin=0.4).save("report.html"))
    time_feature("replay", replay_policies)
    shop = time_feature("start a shop", lambda: sepreplay.Shop.start(model, sales, margin=0.4))
    prices = time_feature("decide", lambda: shop.decide(sales))
    extended_sales = sepfit.read_sales(append_next_week(prices), recipe=shop.recipe)
    time_feature("learn", lambda: shop.learn(extended_sales))
    return measurements


def main(store_counts=(2, 20), product_count=20, week_count=104, run_count=4):
    tables = {}
    for store_count in store_counts:
        frame = generate_sales_export(store_count, product_count, week_count)
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            frame.to_csv("sales.csv", index=False)
            measurements_by_interface = {
                "command": measure_commands(run_count),
                "python": run_in_new_process(measure_python_calls, run_count),
            }
        for interface, measurements in measurements_by_interface.items():
            tables[interface, len(frame)] = pd.DataFrame(measurements, ["seconds", "peak MB"]).T
    table = pd.concat(dict(sorted(tables.items())), axis=1)
    print(table.round(2).to_string(), flush=True)
    return table
