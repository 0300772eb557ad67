"""Factories for the policies that `sepreplay run` compares."""

from collections.abc import Sequence
from typing import Any

from sepfit.core.validation import list_options
from sepreplay.adapters.smoothness import Smoothness
from sepreplay.engine import PolicyFactory, named_policy
from sepreplay.markets.base import Market
from sepreplay.policies.adaptive.warm_start import WarmStart
from sepreplay.policies.registry import POLICY_NAMES, get_policy_class

_DEFAULT_POLICY_NAMES = ("adaptive", "asmlpe", "asmlce", "asmnpe", "linear-greedy")
_GROWTH_POLICY_NAMES = tuple(name for name in POLICY_NAMES if name.startswith("growth-"))


def check_policy_names(names: Sequence[str] | None) -> None:
    """Raise `InputError` if any of `names` is not a built-in policy."""
    for name in names or ():
        get_policy_class(name)


def build_policy_factories(
    market: Market,
    names: Sequence[str] | None = None,
    *,
    smoothness: Smoothness | None = None,
    warm_start: WarmStart | None = None,
) -> dict[str, PolicyFactory]:
    """Return factories by label, for `names` or else the default policies.

    The defaults include the growth policies if `market` grows. `warm_start` adds "adaptive-warm".
    """
    factories = {}
    if warm_start is not None:
        factories["adaptive-warm"] = named_policy("adaptive", market, warm_start=warm_start)
    default_names = _DEFAULT_POLICY_NAMES + (_GROWTH_POLICY_NAMES if market.growth_options else ())
    for name in names or default_names:
        options: dict[str, Any] = {}
        if smoothness is not None and "smoothness" in list_options(get_policy_class(name)):
            options["smoothness"] = smoothness.price if name == "asmlce" else smoothness.context
        factories[name] = named_policy(name, market, **options)
    return factories
