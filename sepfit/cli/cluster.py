"""The `--scheduler` option, which runs a command's parallel tasks on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from sepfit.cli.program import wrap_command
from sepfit.core.errors import InputError

_CONNECT_TIMEOUT_SECONDS = 10  # applies to the scheduler, and again to its first worker
_SchedulerOption = Annotated[
    str | None,
    typer.Option(help="Run on this Dask cluster, with the same results.", metavar="ADDRESS"),
]


@contextmanager
def _use_cluster(address: str) -> Iterator[None]:
    """Make the Dask scheduler at `address` joblib's backend within the block."""
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask: install sepfit with its extra "dask".') from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)  # type: ignore[no-untyped-call]
        client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f'No Dask scheduler with workers responds at --scheduler "{address}": {error}'
        ) from error
    with client, joblib.parallel_config(backend="dask"):
        yield


def add_scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add the `--scheduler` option to `command`."""

    def run_command(scheduler: str | None, **arguments: Any) -> None:
        with nullcontext() if scheduler is None else _use_cluster(scheduler):
            command(**arguments)

    option = Parameter(
        "scheduler", Parameter.KEYWORD_ONLY, default=None, annotation=_SchedulerOption
    )
    return wrap_command(command, [*signature(command).parameters.values(), option], run_command)
