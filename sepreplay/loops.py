"""The compiled and the pure Python loop over an episode, which post identical prices."""

from itertools import pairwise
from typing import Any

import numpy as np

from sepfit import InputError
from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.jit import compile_inline, compile_row_kernel
from sepreplay.markets.base import Episode
from sepreplay.markets.demand import TabulatedDemand
from sepreplay.markets.noise import NoiseDraws, simulate_sales
from sepreplay.policies.adaptive import pricing
from sepreplay.policies.base import Kernel, KernelPolicy, Policy, RowBatch
from sepreplay.policies.contextual import asmlce, asmlpe, asmnpe, linear_greedy, zooming
from sepreplay.policies.growth import anytime, elimination, optimism


def run_policy(policy: Policy, episode: Episode, noise: NoiseDraws) -> FloatArray:
    """Run `policy` through `episode`, compiled if possible, and return its posted prices."""
    # A user's subclass may override `decide` or `learn`, which the compiled loop does not call.
    if not (isinstance(policy, KernelPolicy) and type(policy).__module__.startswith("sepreplay.")):
        return run_policy_in_python(policy, episode, noise)
    rows = policy.prepare_rows(episode.contexts, episode.build_terms())
    starts = episode.period_starts
    loop = _LOOP_BY_STATE_TYPE[type(policy.state)]
    while (period_count := loop(policy.state, rows, starts, episode.demand, noise)) > 0:
        policy.refit()
        starts = starts[period_count:]
    return rows.price


def run_policy_in_python(policy: Policy, episode: Episode, noise: NoiseDraws) -> FloatArray:
    """Run the reference loop, which calls `decide` and `learn`, and return the posted prices."""
    contexts, terms, demand = episode.contexts.copy(), episode.build_terms(), episode.demand
    price, observed_demand = np.zeros((2, len(contexts)))
    tolerance = 1e-9 * demand.high
    for start, stop in pairwise(episode.period_starts.tolist()):
        decision = policy.decide(contexts[start:stop], terms[start:stop])
        posted_price = np.asarray(decision.price, float)
        if (
            posted_price.shape != (stop - start,)
            or not (
                (demand.low - tolerance <= posted_price) & (posted_price <= demand.high + tolerance)
            ).all()
        ):
            raise InputError(
                f"{type(policy).__name__} must post one price for each of the {stop - start} rows, "
                f"between {demand.low:g} and {demand.high:g}, but posted {posted_price}."
            )
        price[start:stop] = posted_price
        simulate_sales(demand, noise, price, observed_demand, start, stop)
        policy.learn(decision, observed_demand[start:stop].copy())
    return price


@compile_inline
def _run_periods(
    decide: Kernel,
    learn: Kernel,
    state: Any,
    rows: RowBatch,
    starts: IntArray,
    demand: TabulatedDemand,
    noise: NoiseDraws,
) -> int:
    """Run until `learn` requests a refit and return the period count, or 0 if it never does."""
    for period in range(len(starts) - 1):
        start, stop = starts[period], starts[period + 1]
        decide(state, rows, start, stop)
        simulate_sales(demand, noise, rows.price, rows.demand, start, stop)
        if learn(state, rows, start, stop):
            return period + 1
    return 0


# Numba does not cache a function that takes kernels as arguments, so each policy has a wrapper.


@compile_row_kernel
def _run_asmlpe(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        asmlpe.decide_prices, asmlpe.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_asmlce(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        asmlce.decide_prices, asmlce.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_asmnpe(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        asmnpe.decide_prices, asmnpe.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_linear_greedy(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        linear_greedy.decide_prices, linear_greedy.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_zooming(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        zooming.decide_prices, zooming.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_anytime(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        anytime.decide_prices, anytime.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_optimism(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        optimism.decide_prices, optimism.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_elimination(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        elimination.decide_prices, elimination.learn_demand, state, rows, starts, demand, noise
    )


@compile_row_kernel
def _run_adaptive(
    state: Any, rows: RowBatch, starts: IntArray, demand: TabulatedDemand, noise: NoiseDraws
) -> int:
    return _run_periods(
        pricing.decide_prices, pricing.learn_demand, state, rows, starts, demand, noise
    )


_LOOP_BY_STATE_TYPE = {
    pricing.PolicyState: _run_adaptive,
    asmlpe.PolicyState: _run_asmlpe,
    asmlce.PolicyState: _run_asmlce,
    asmnpe.PolicyState: _run_asmnpe,
    linear_greedy.PolicyState: _run_linear_greedy,
    zooming.PolicyState: _run_zooming,
    anytime.PolicyState: _run_anytime,
    optimism.PolicyState: _run_optimism,
    elimination.PolicyState: _run_elimination,
}
