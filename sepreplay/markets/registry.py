"""The registry of synthetic markets."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from sepfit.core.validation import call_with_options, get_choice
from sepreplay.markets import growing, lower_bounds, paper
from sepreplay.markets.synthetic import CustomMarket, SyntheticMarket

_MARKETS: dict[str, Callable[..., SyntheticMarket]] = {
    "hyperbolic": paper.HyperbolicMarket,
    "tent": paper.TentMarket,
    "power": paper.PowerMarket,
    "kinked": paper.KinkedMarket,
    "interacting": paper.InteractingMarket,
    "additive": paper.AdditiveMarket,
    "hard-linear-price": lower_bounds.HardLinearPriceMarket,
    "hard-linear-context": lower_bounds.HardLinearContextMarket,
    "hard-nonparametric": lower_bounds.HardNonparametricMarket,
    "growing": growing.GrowingLinearMarket,
    "growing-intercept": growing.GrowingInterceptMarket,
    "growing-arms": growing.GrowingArmsMarket,
}
MARKET_NAMES = tuple(_MARKETS)


def synthetic_market(demand: str | Callable[..., ArrayLike], **options: Any) -> SyntheticMarket:
    """Build a synthetic market from a registered name or from a demand function.

    Parameters
    ----------
    demand : str or callable
        One of `MARKET_NAMES`, or a function `demand(price, contexts)` that returns the expected
        units of each row from arrays of shapes (rows,) and (rows, n_features). If the function has
        a parameter `period`, that receives 1, 2, ...
    **options
        Options of the market, which docs/replay.md lists. Most markets accept `n_features`,
        `price_range` and `noise`. An option that is omitted or None has its default, which is the
        paper's value where the paper gives one. A function requires `price_range`, and also accepts
        `cost`, `noise="poisson"` and a sampler `contexts(rng, row_count)`.

    Returns
    -------
    SyntheticMarket
        A market with one item and one row per period.

    Raises
    ------
    InputError
        If the name is unknown, an option is unknown or invalid, or a function has no `price_range`.

    Examples
    --------
    >>> synthetic_market("tent", n_features=10).price_range
    (0.1, 1.0)
    >>> market = synthetic_market(lambda price, x: 9 + x[:, 0] - price, price_range=(1, 8), cost=2)
    >>> market.objective
    'profit'
    """
    options = {name: value for name, value in options.items() if value is not None}
    if callable(demand):
        return call_with_options(partial(CustomMarket, demand), "Your own market", options)
    return call_with_options(get_choice(_MARKETS, demand, "market"), demand, options)
