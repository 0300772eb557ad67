"""Thread limits in worker processes, and mutual exclusion of CatBoost fits."""

import threading
import time

import joblib
import pytest
from catboost import CatBoostRegressor

from sepfit import SeparableDemandRegressor
from sepfit.core.parallel import count_threads, map_tasks

SILENT_OPTIONS = {"verbose": False, "allow_writing_files": False}


def test_count_threads_divides_cores_among_workers(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    thread_counts = map_tasks(lambda _: count_threads(-1), range(2), "Tasks", n_jobs=2)
    assert thread_counts == [max(joblib.cpu_count() // 2, 1)] * 2


@pytest.mark.parametrize("context_model", [None, CatBoostRegressor(5, **SILENT_OPTIONS)])
def test_catboost_fits_do_not_overlap_under_threading_backend(monkeypatch, shop, context_model):
    original_fit, active_threads, overlap_counts = CatBoostRegressor.fit, set(), []

    def record_fit(self, X, y=None, sample_weight=None, **options):
        active_threads.add(threading.get_ident())
        time.sleep(0.02)
        overlap_counts.append(len(active_threads))
        original_fit(self, X, y, sample_weight=sample_weight, **options)
        active_threads.remove(threading.get_ident())
        return self

    monkeypatch.setattr(CatBoostRegressor, "fit", record_fit)
    model = SeparableDemandRegressor(item=["store", "sku"], link="log", context_model=context_model)
    with joblib.parallel_config(backend="threading", n_jobs=3):
        model.fit(shop.drop(columns="units"), shop["units"])
    assert set(overlap_counts) == {1}
