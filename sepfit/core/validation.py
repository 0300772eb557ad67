"""Argument validation. Each check raises an `InputError` that gives the argument's `name`."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError


def check_integer(value: object, name: str, *, minimum: int = 1) -> int:
    """Return `value` as an int, if it is integral and at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_positive(value: object, name: str) -> float:
    """Return `value` as a float, if it is finite and greater than 0."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a finite number greater than 0, not {value!r}.")
    return float(value)


def check_non_negative(value: object, name: str) -> float:
    """Return `value` as a float, if it is finite and at least 0."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)


def check_open_fraction(value: object, name: str) -> float:
    """Return `value` as a float, if it is in the open interval (0, 1)."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must be a fraction between 0 and 1, not {value!r}.")
    return float(value)


def check_row_values(values: ArrayLike, row_count: int, name: str) -> FloatArray:
    """Return `values` as a finite array of shape (row_count,), broadcasting a scalar."""
    return check_array(
        np.full(row_count, values) if np.ndim(values) == 0 else values, (row_count,), name
    )


def check_matrix(values: Any, name: str) -> FloatArray:
    """Return `values` as a finite two-dimensional array of any size."""
    if np.ndim(values) != 2:
        raise InputError(f"{name} must have two dimensions (rows, columns), not {np.ndim(values)}.")
    return check_array(values, np.shape(values), name)


def check_array(values: ArrayLike, shape: tuple[int, ...], name: str) -> FloatArray:
    """Return a finite float array of `shape`, copied so that it does not alias `values`."""
    try:
        array = np.array(values, float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric: {error}") from error
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}.")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise InputError(f"{name} has missing or infinite values. Remove or replace them.")
    return array


def check_price_range(price_range: ArrayLike) -> tuple[float, float]:
    """Return `price_range` as finite bounds with `0 <= low < high`."""
    low, high = check_array(price_range, (2,), "price_range").tolist()
    if not 0 <= low < high:
        raise InputError(f"price_range must have 0 <= low < high, not {price_range!r}.")
    return low, high


def get_choice[Value](choices: Mapping[str, Value], name: str, noun: str) -> Value:
    """Return `choices[name]`, or raise an `InputError` that calls the choices `noun`."""
    if name not in choices:
        raise InputError(f'There is no {noun} "{name}". Choose from {", ".join(choices)}.')
    return choices[name]


def list_options(factory: Callable[..., object]) -> list[str]:
    """List the parameters of `factory`, including those a class forwards to its base class."""
    parameters = inspect.signature(factory).parameters.values()
    names = [
        parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD
    ]
    if isinstance(factory, type) and len(names) < len(parameters):
        return list(dict.fromkeys(names + list_options(factory.__mro__[1])))
    return names


def call_with_options[Result](
    factory: Callable[..., Result], name: str, options: Mapping[str, Any]
) -> Result:
    """Return `factory(**options)`, or raise `InputError` for an option that it does not take."""
    valid_options = list_options(factory)
    if unknown_options := [option for option in options if option not in valid_options]:
        raise InputError(
            f'"{name}" has no option "{unknown_options[0]}". It takes {", ".join(valid_options)}.'
        )
    return factory(**options)
