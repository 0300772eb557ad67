"""Progress reporting through a context-local callback, which is unset by default."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

ProgressCallback = Callable[[Iterable[Any], str, int], Iterable[Any]]

_CALLBACK: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def track_progress[Step](
    steps: Iterable[Step], description: str, step_count: int
) -> Iterable[Step]:
    """Wrap `steps` with the current progress callback, if one is set."""
    callback = _CALLBACK.get()
    return steps if callback is None else callback(steps, description, step_count)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Make `track_progress` return `callback(steps, description, step_count)` in the block."""
    token = _CALLBACK.set(callback)
    try:
        yield
    finally:
        _CALLBACK.reset(token)
