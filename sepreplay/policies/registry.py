"""Construction of the built-in policies by name, and loading of saved policies."""

from collections.abc import Callable
from typing import Any

from sepfit.core import files
from sepfit.core.validation import call_with_options, get_choice
from sepreplay import storage
from sepreplay.policies.adaptive.policy import Adaptive
from sepreplay.policies.base import KernelPolicy, LivePolicy
from sepreplay.policies.contextual.asmlce import Asmlce
from sepreplay.policies.contextual.asmlpe import Asmlpe, GroupedAsmlpe
from sepreplay.policies.contextual.asmnpe import Asmnpe, GroupedAsmnpe
from sepreplay.policies.contextual.linear_greedy import LinearGreedy
from sepreplay.policies.contextual.rps import RandomPriceShock
from sepreplay.policies.contextual.zooming import Zooming
from sepreplay.policies.file_schema import PolicySchema
from sepreplay.policies.growth.anytime import Anytime
from sepreplay.policies.growth.elimination import Elimination
from sepreplay.policies.growth.optimism import FixedHorizon, WithIntercept

_POLICIES: dict[str, Callable[..., KernelPolicy]] = {
    "adaptive": Adaptive,
    "asmlpe": Asmlpe,
    "asmlce": Asmlce,
    "asmnpe": Asmnpe,
    "asmlpe-sc": GroupedAsmlpe,
    "asmnpe-sc": GroupedAsmnpe,
    "linear-greedy": LinearGreedy,
    "rps": RandomPriceShock,
    "zooming": Zooming,
    "growth-anytime": Anytime,
    "growth-fixed-horizon": FixedHorizon,
    "growth-intercept": WithIntercept,
    "growth-elimination": Elimination,
}
POLICY_NAMES = tuple(_POLICIES)


def get_policy_class(name: str) -> Callable[..., KernelPolicy]:
    """Return the class of the policy `name`, or raise `InputError` if it is unknown."""
    return get_choice(_POLICIES, name, "policy")


def make_policy(
    name: str,
    *,
    price_range: tuple[float, float],
    n_features: int,
    horizon: int | None = None,
    random_state: int | None = None,
    **options: Any,
) -> KernelPolicy:
    """Create a built-in policy.

    Parameters
    ----------
    name : str
        One of `POLICY_NAMES`.
    price_range : tuple of float
        The lowest and the highest price, with `0 <= low < high`.
    n_features : int
        The number of columns of the contexts.
    horizon : int, optional
        The total number of rows to be priced. `adaptive`, `rps`, `linear-greedy` and
        `growth-anytime` do not need it.
    random_state : int, optional
        The seed of the policy's random number generator.
    **options
        The options of the policy's class, as listed in `docs/policies.md`.

    Returns
    -------
    LivePolicy
        A policy that has not learned any rows.

    Raises
    ------
    InputError
        If `name` or an option is unknown, a value is invalid, or a required `horizon` is missing.

    Examples
    --------
    >>> policy = make_policy("asmlpe", price_range=(2, 4), n_features=1, horizon=100)
    >>> decision = policy.decide([[0.2], [0.9]])
    >>> decision.price.shape
    (2,)
    >>> policy.learn(decision, [7, 12])
    """
    common_options = {
        "price_range": price_range,
        "n_features": n_features,
        "horizon": horizon,
        "random_state": random_state,
    }
    return call_with_options(get_policy_class(name), name, common_options | options)


def load_policy(path: files.FilePath) -> LivePolicy:
    """Load a policy from a file written by its `save` method.

    Parameters
    ----------
    path : str or path-like
        The policy file.

    Returns
    -------
    LivePolicy
        The policy in its saved state, including its pending decisions.

    Raises
    ------
    FileNotFoundError
        If `path` does not exist.
    InputError
        If the file is damaged, is not a policy file, or has a newer format version.
    """
    policy: LivePolicy = storage.read_file(path, "policy", PolicySchema)
    return policy
