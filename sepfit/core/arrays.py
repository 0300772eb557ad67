"""Array type aliases, and row selection for dataclasses of arrays."""

from dataclasses import fields, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]


def select_rows[Record](record: Record, rows: slice | np.ndarray, **overrides: Any) -> Record:
    """Copy the dataclass `record`, indexing array fields by `rows` and applying `overrides`."""
    instance: Any = record
    values = {field.name: getattr(record, field.name) for field in fields(instance)}
    arrays = {name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)}
    return cast(Record, replace(instance, **arrays, **overrides))
