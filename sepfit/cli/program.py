"""Construction of Typer applications that report invalid input with exit status 2."""

import atexit
import functools
import gc
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperGroup

from sepfit.cli.output import print_to_stderr
from sepfit.core.errors import InputError


class _ErrorHandlingGroup(TyperGroup):
    """A command group that prints `InputError` and `OSError` without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        # Skip the garbage collection at exit, which adds 20% to the run time of a short command.
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            print_to_stderr(f"Error: {error}")
            raise typer.Exit(2) from error


def make_program(summary: str) -> typer.Typer:
    """Create a Typer application with `summary` as its help text."""
    return typer.Typer(
        cls=_ErrorHandlingGroup,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def wrap_command(
    command: Callable[..., None], parameters: list[Parameter], wrapper: Callable[..., None]
) -> Callable[..., None]:
    """Return `wrapper` with the name and help of `command`, and `parameters` as its signature."""
    wrapper = functools.wraps(command)(wrapper)
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
