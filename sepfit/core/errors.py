"""The exception for invalid user input, and formatting functions for messages."""

from collections.abc import Iterable
from typing import SupportsInt


class InputError(ValueError):
    """An invalid file, table or option; the message gives the cause, location and remedy."""


def format_quoted_list(names: Iterable[object], *, max_count: int = 20) -> str:
    """Quote and join `names`, replacing those after the first `max_count` with their count.

    >>> format_quoted_list(["price", "net price", "cost"])
    '"price", "net price" and "cost"'
    """
    entries = [f'"{name}"' for name in names]
    if len(entries) > max_count:
        entries[max_count:] = [f"{len(entries) - max_count} more"]
    return " and ".join(filter(None, [", ".join(entries[:-1]), *entries[-1:]]))


def format_count(count: SupportsInt, noun: str) -> str:
    """Format `count` with thousands separators and the singular or plural of `noun`.

    >>> format_count(1, "row"), format_count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
