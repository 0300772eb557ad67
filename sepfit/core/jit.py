"""Decorators that compile inner loops with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` by `numba.njit(**options)`, with a disk cache and the GIL released."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba raises if neither the source directory nor the user's cache directory is writable.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def compile_row_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `compile_kernel` but without reference counting; `function` must not allocate.

    Reference counting of the array arguments takes longer than pricing one row.
    """
    return compile_kernel(function, _nrt=False)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` inline into each caller, so that its arguments may be kernels."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
