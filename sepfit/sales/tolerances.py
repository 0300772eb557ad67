"""The tolerances within which the reader takes amounts as equal and relations as holding."""

import numpy as np

from sepfit.core.arrays import BoolArray, FloatArray

PRICE_RTOL = 1e-4  # Prices within this relative tolerance are equal.
ROUNDING_RTOL = 0.02  # Computed amounts within this relative tolerance are equal up to rounding.
OUTLIER_FRACTION = 0.02  # A relation that fails in this fraction of rows holds up to data errors.
_MAX_SAMPLE_SIZE = 5000  # Longer arrays are subsampled at a fixed stride, to bound the run time.


def compute_true_fraction(mask: BoolArray, *, min_count: int = 5) -> float:
    """Return the fraction of `mask` that is true, or 0 if it has fewer than `min_count` values."""
    return float(mask.mean()) if len(mask) >= min_count else 0.0


def infer_resolution(values: FloatArray, *, max_decimals: int = 6) -> float:
    """Return the power of ten, at most 1, to which `values` are rounded; 0 past `max_decimals`."""
    sample = values[np.isfinite(values)][:: 1 + len(values) // _MAX_SAMPLE_SIZE]
    for decimals in range(max_decimals + 1):
        if np.allclose(sample, sample.round(decimals), rtol=0, atol=1e-9):
            return 10.0**-decimals
    return 0.0
