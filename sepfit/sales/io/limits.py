"""Input size limits, checked before parsing or gap filling can exhaust memory."""

from sepfit.core.errors import InputError

LIMITS = {
    "rows": 60_000_000,
    "columns": 2_000,
    "bytes in a line": 1_000_000,
    "bytes unpacked": 8_000_000_000,
    "rows once periods without a sale are filled in": 60_000_000,
}


def check_limit(quantity: str, count: int) -> None:
    """Raise `InputError` if `count` exceeds `LIMITS[quantity]`."""
    if count > LIMITS[quantity]:
        raise InputError(
            f"The data has more than {LIMITS[quantity]:,} {quantity}, which is the limit. "
            "Split it, for example by category, or choose a longer --period."
        )
