"""Monte Carlo replay of pricing policies against a market."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sepfit import InputError
from sepfit.core import parallel
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_integer, list_options
from sepreplay.loops import run_policy
from sepreplay.markets.base import Episode, Market
from sepreplay.markets.demand import compute_expected_demand
from sepreplay.policies.base import Policy
from sepreplay.policies.registry import get_policy_class, make_policy
from sepreplay.results import ReplayResult, RunTotals

PolicyFactory = Callable[..., Policy]

_CHECKPOINT_COUNT = 100  # The resolution of `ReplayResult.trace`.
_BOUND_TOLERANCE = 1e-6  # A price this close to a bound, relative to the upper one, is on it.


class _AllFeaturesFactory(partial[Policy]):
    """A factory whose policies receive all context columns, since they do not bin them jointly."""


def replay(
    market: Market,
    policies: Sequence[str] | Mapping[str, PolicyFactory],
    *,
    horizon: int | None = None,
    runs: int = 20,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> ReplayResult:
    """Simulate each policy on `market` in independent runs, each from its initial state.

    Within a run, all policies receive the same contexts and noise (common random numbers).

    Parameters
    ----------
    market : Market
        A `FittedMarket`, or the result of `synthetic_market`.
    policies : sequence of str, or mapping of str to callable
        Names of built-in policies, or factories by label. Each run calls a factory with the
        keywords `price_range`, `n_features`, `horizon` and `random_state`.
    horizon : int, optional
        The number of rows to price in each run. By default, all rows of a market in "calendar"
        mode, or else 10,000.
    runs : int, default 20
        The number of runs.
    random_state : int or None, default 0
        The seed from which the seed of each run is derived.
    n_jobs : int, optional
        The number of parallel workers, as in joblib. The result depends neither on it nor on the
        backend.

    Returns
    -------
    ReplayResult
        The revenue, profit and regret of each policy and baseline.

    Raises
    ------
    InputError
        If `horizon` or `runs` is not a positive integer or `market` does not support `horizon`, a
        policy name is unknown, a label is that of a baseline, or a policy does not post one price
        within the price range for each row.

    Examples
    --------
    >>> from sepreplay import synthetic_market
    >>> result = replay(synthetic_market("tent"), ["asmlpe"], horizon=2000, runs=3)
    >>> list(result.summary().index)
    ['asmlpe', 'best-fixed-price', 'clairvoyant']
    """
    if isinstance(policies, Mapping):
        factories = dict(policies)
    else:
        names = [policies] if isinstance(policies, str) else policies
        factories = {name: named_policy(name, market) for name in names}
    horizon = market.default_horizon if horizon is None else check_integer(horizon, "horizon")
    checkpoints = np.unique(
        np.ceil(np.linspace(0, horizon, _CHECKPOINT_COUNT + 1)[1:]).astype(np.int64)
    )
    seeds = np.random.SeedSequence(random_state).spawn(check_integer(runs, "runs"))

    # Compiled loops release the GIL, so threads suffice and the market is not copied.
    is_compiled = all(
        getattr(factory, "func", None) is make_policy for factory in factories.values()
    )
    simulate = partial(_simulate_run, market, factories, checkpoints)
    with threadpool_limits(1):  # Parallelize over runs, not within their small BLAS calls.
        run_totals = parallel.map_tasks(
            simulate, seeds, "Runs", n_jobs=n_jobs, prefer="threads" if is_compiled else None
        )
    return ReplayResult.from_runs(run_totals, list(factories), checkpoints, market)


def named_policy(name: str, market: Market, **options: Any) -> PolicyFactory:
    """Return the factory that `replay` uses for a policy name, with additional options.

    A growth policy receives the growth parameters of `market`. `adaptive` receives all context
    columns of `market`, not only the first `n_features`.

    Parameters
    ----------
    name : str
        One of `POLICY_NAMES`.
    market : Market
        The market that the policy will be replayed on.
    **options
        Options of the policy, as in `make_policy`. They override those from `market`, and are
        validated when the factory is called.

    Returns
    -------
    callable
        A factory for the `policies` mapping of `replay`.

    Raises
    ------
    InputError
        If `name` is not a built-in policy.
    """
    accepted_options = list_options(get_policy_class(name))
    growth_options: dict[str, Any] = {
        key: value
        for key, value in market.growth_options.items()
        if "gamma" in accepted_options and key in accepted_options
    }
    factory_type = _AllFeaturesFactory if name == "adaptive" else partial
    return factory_type(make_policy, name, **growth_options | options)


def _simulate_run(
    market: Market,
    factories: Mapping[str, PolicyFactory],
    checkpoints: IntArray,
    seed: np.random.SeedSequence,
) -> RunTotals:
    """Draw one episode and its noise, and return the totals of each policy and baseline on it."""
    rng, horizon = np.random.default_rng(seed), int(checkpoints[-1])
    policy_seed = int(rng.integers(2**31))
    episode = market.draw_episode(horizon, rng)
    noise = market.draw_noise(episode, rng)
    if reserved_labels := factories.keys() & episode.baseline_prices.keys():
        raise InputError(
            f'policies has the label "{reserved_labels.pop()}", which is reserved for a baseline. '
            "Give the policy another label."
        )

    totals = {}
    for label, factory in factories.items():
        feature_count = (
            market.total_feature_count or market.n_features
            if isinstance(factory, _AllFeaturesFactory)
            else market.n_features
        )
        policy_episode = replace(episode, contexts=episode.contexts[:, :feature_count])
        policy = factory(
            price_range=market.price_range,
            n_features=policy_episode.contexts.shape[1],
            horizon=horizon,
            random_state=policy_seed,
        )
        totals[label] = _compute_totals(
            episode, run_policy(policy, policy_episode, noise), checkpoints
        )
    totals |= {
        label: _compute_totals(episode, price, checkpoints)
        for label, price in episode.baseline_prices.items()
    }
    low, high = market.price_range
    bound_distance = np.minimum(episode.best_price - low, high - episode.best_price)
    return RunTotals(totals, float(np.mean(bound_distance < _BOUND_TOLERANCE * high)))


def _compute_totals(episode: Episode, price: FloatArray, checkpoints: IntArray) -> FloatArray:
    """Return cumulative expected revenue and profit, in money, and mean price, by checkpoint."""
    scaled_demand = episode.revenue_scale * compute_expected_demand(episode.demand, price)
    starts = np.concatenate([[0], checkpoints[:-1]])
    revenue, total_cost = (
        np.add.reduceat(amount * scaled_demand, starts) for amount in (price, episode.cost)
    )
    mean_price = np.add.reduceat(price, starts) / (checkpoints - starts)
    return np.array([revenue.cumsum(), (revenue - total_cost).cumsum(), mean_price])
