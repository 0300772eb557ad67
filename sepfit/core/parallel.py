"""Parallel map functions over threads, processes or a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise
from threading import RLock
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend

from sepfit.core.progress import track_progress

_FIT_LOCK = RLock()


def map_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    description: str,
    *,
    n_jobs: int | None = None,
    prefer: str | None = None,
) -> list[Result]:
    """Apply `function` to `tasks` with joblib, and return the results in order.

    Bind data that all tasks share into `function`. Workers without shared memory get one batch
    each, so that data is serialized once per worker. It is sent with the batch, not scattered in
    advance, so a cluster can retry the batch if its worker dies. `description` labels the progress.
    """
    batch_count = min(_count_processes(n_jobs, prefer) or len(tasks), len(tasks))
    boundaries = [len(tasks) * k // batch_count for k in range(batch_count + 1)] if tasks else []
    batches = [tasks[start:stop] for start, stop in pairwise(boundaries)]
    parallel = Parallel(n_jobs, prefer=prefer, return_as="generator", batch_size=1)
    # Without `partial`, the batch's arrays would be scattered, and lost if their worker died.
    batch_results = parallel(delayed(partial(_run_batch, function, batch))() for batch in batches)
    return list(chain.from_iterable(track_progress(batch_results, description, batch_count)))


def map_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None = -1
) -> list[Result]:
    """Apply `function` to `tasks` in threads, for large arrays that are too costly to serialize."""
    with ThreadPoolExecutor(count_threads(n_jobs)) as pool:
        return list(pool.map(function, tasks))


def fit_serially(estimator: Any, *args: Any, **kwargs: Any) -> Any:
    """Call `estimator.fit` while holding a process-wide lock.

    CatBoost is not thread-safe: two concurrent fits can crash the process. Pickled tasks refer to
    this function by name, so the threads of a worker process also share one lock.
    """
    with _FIT_LOCK:
        return estimator.fit(*args, **kwargs)


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` to a thread count; -1 means all cores allotted to this process."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    # joblib and Dask both set OMP_NUM_THREADS in their worker processes.
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    return max((int(thread_limit) if thread_limit.isdigit() else cpu_count()) + 1 + n_jobs, 1)


def _count_processes(n_jobs: int | None, prefer: str | None) -> int:
    """Return joblib's worker count, or 0 if there is one worker or the workers share memory."""
    backend, configured_n_jobs = get_active_backend(prefer=prefer)
    worker_count: int = backend.effective_n_jobs(n_jobs or configured_n_jobs)
    return 0 if worker_count == 1 or getattr(backend, "supports_sharedmem", False) else worker_count


def _run_batch[Task, Result](
    function: Callable[[Task], Result], batch: Sequence[Task]
) -> list[Result]:
    return [function(task) for task in batch]
