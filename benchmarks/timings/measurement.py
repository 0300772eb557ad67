"""Wall time and peak memory measurements for the speed benchmarks. They need Linux."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd


class Measurement(NamedTuple):
    """`added_megabytes` is the peak resident memory minus the resident memory before the call."""

    result: Any
    seconds: float
    peak_megabytes: float
    added_megabytes: float


def measure_call(function):
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM to the current resident size.
    initial_megabytes, start_time = _read_peak_megabytes(), time.perf_counter()
    result = function()
    seconds, peak_megabytes = time.perf_counter() - start_time, _read_peak_megabytes()
    return Measurement(result, seconds, peak_megabytes, peak_megabytes - initial_megabytes)


def measure_min_seconds(functions, repeat_count):
    """Return the minimum time of each function in the mapping `functions`, as a Series.

    The repeats are interleaved, so that a temporary slowdown of the machine affects all functions.
    """
    return pd.DataFrame(
        {name: measure_call(function).seconds for name, function in functions.items()}
        for _ in range(repeat_count)
    ).min()


def run_in_new_process(function, *arguments):
    """Call `function` in a new process, where reuse of freed memory cannot lower its peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _read_peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
