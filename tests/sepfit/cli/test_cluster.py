"""Execution on a local Dask cluster with two worker processes."""

import json
import os
import signal
from contextlib import suppress
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import sepfit
import sepreplay
from sepfit.cli.app import app as sepfit_app
from sepreplay.cli.app import app as sepreplay_app


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


def test_cluster_results_match_local_results(cluster, shop, tmp_path):
    def run_fit_and_replay(*scheduler_options):
        fit_arguments = [
            "fit",
            str(tmp_path / "sales.csv"),
            "--out",
            model_path := str(tmp_path / "model"),
            *scheduler_options,
        ]
        replay_arguments = [
            "run",
            fit_arguments[1],
            "--model",
            model_path,
            "--policy",
            "asmlpe",
            "--format",
            "json",
            *scheduler_options,
        ]
        for app, arguments in [(sepfit_app, fit_arguments), (sepreplay_app, replay_arguments)]:
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.stderr
        return sepfit.load(model_path).predict(sepfit.read_sales(shop).X), json.loads(result.stdout)

    shop.to_csv(tmp_path / "sales.csv", index=False)
    local_results, cluster_results = (
        run_fit_and_replay(),
        run_fit_and_replay("--scheduler", cluster.scheduler_address),
    )
    np.testing.assert_allclose(cluster_results[0], local_results[0], rtol=1e-9)
    pd.testing.assert_frame_equal(pd.DataFrame(cluster_results[1]), pd.DataFrame(local_results[1]))
    assert cluster.scheduler.n_tasks >= 8


def test_replay_sends_inputs_once_per_worker_and_retries_after_worker_crash(cluster, tmp_path):
    def make_policy(crash_flag, **arguments):
        (tmp_path / f"copy {os.getpid()} {id(crash_flag)}").touch()
        if crash_flag:
            with suppress(FileExistsError):  # Only the worker that creates the file is killed.
                (tmp_path / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return sepreplay.make_policy("asmlpe", **arguments)

    def run_replay(crash_flag):
        policies = {"policy": partial(make_policy, crash_flag)}
        return sepreplay.replay(sepreplay.synthetic_market("tent"), policies, horizon=500, runs=12)

    with Client(cluster), joblib.parallel_config(backend="dask"):
        recovered_result = run_replay(crash_flag=["yes"])
    assert (tmp_path / "killed").exists()
    # One deserialized copy per worker, plus one for the restarted worker.
    assert len(list(tmp_path.glob("copy*"))) <= 3
    pd.testing.assert_frame_equal(recovered_result.runs, run_replay(crash_flag=[]).runs)
