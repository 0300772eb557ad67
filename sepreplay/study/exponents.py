"""Empirical regret exponents, compared with those of the theorems."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sepreplay.policies.growth.theory import compute_exploration_exponent
from sepreplay.study.figures import make_paper_trial
from sepreplay.study.trials import StudyScale, Trial, TrialCache, write_table


@dataclass(frozen=True)
class _ExponentCase:
    """One table row. Its regret at a horizon is the maximum mean regret over those `trials`."""

    labels: dict[str, Any]
    theoretical_exponent: float
    trials: dict[int, list[Trial]]


@dataclass(frozen=True)
class ExponentStudy:
    """A table of log-log slopes of mean regret in the horizon, with separate runs per horizon."""

    cases: Callable[[StudyScale], Iterator[_ExponentCase]]

    def list_trials(self, scale: StudyScale) -> list[Trial]:
        return [
            trial
            for case in self.cases(scale)
            for trials in case.trials.values()
            for trial in trials
        ]

    def write_results(self, cache: TrialCache, scale: StudyScale, stem: Path) -> list[Path]:
        """Write the slopes to `stem` with the suffix ".csv", and return that path in a list."""
        rows = []
        for case in self.cases(scale):
            regrets = {
                horizon: max(cache.get_trace(trial)["regret"].iloc[-1] for trial in trials)
                for horizon, trials in case.trials.items()
            }
            slope = np.polyfit(np.log(list(regrets)), np.log(list(regrets.values())), 1)[0]
            regret_columns = {f"regret_at_{horizon}": regret for horizon, regret in regrets.items()}
            rows.append(
                case.labels | {"theory": case.theoretical_exponent, "slope": slope} | regret_columns
            )
        write_table(pd.DataFrame(rows), stem.with_suffix(".csv"))
        return [stem.with_suffix(".csv")]


def _iter_separable_cases(scale: StudyScale) -> Iterator[_ExponentCase]:
    horizons = [scale.scale_horizon(length) for length in (2_500, 10_000, 40_000)]
    for market, policy, feature_count, exponent in [
        ("tent", "asmlpe", 2, 1 / 2),
        ("tent", "asmlpe", 10, 5 / 6),
        ("power", "asmlce", 2, 7 / 12),
        ("kinked", "asmnpe", 2, 3 / 4),
        ("kinked", "asmnpe", 10, 11 / 12),
    ]:
        for variant, as_printed in [("repaired", False), ("as printed", True)]:
            trials = {
                horizon: [
                    make_paper_trial(
                        market,
                        policy,
                        horizon,
                        scale.runs,
                        as_printed=as_printed,
                        n_features=feature_count,
                    )
                ]
                for horizon in horizons
            }
            labels = {
                "market": market,
                "n_features": feature_count,
                "policy": policy,
                "form": variant,
            }
            yield _ExponentCase(labels, exponent, trials)


# The bounds given to growth policies. They contain the true intercept (2.2) and slope (-1).
_PARAMETER_BOUNDS = {"intercept_bounds": (1.5, 3), "slope_bounds": (-1.5, -0.75)}
_ARM_COUNT, _NOISE = 5, 0.5  # The defaults of `GrowingArmsMarket`.


def _iter_growth_cases(scale: StudyScale) -> Iterator[_ExponentCase]:
    """Yield a case for each growth policy and each pair of exponents (gamma, alpha)."""
    horizons = [scale.scale_horizon(length) for length in (10_000, 30_000, 100_000, 300_000)]
    # The regret of fixed-horizon policies varies far less between runs, so they get fewer runs.
    reduced_runs = max(scale.runs // 5, 2)
    for gamma, alpha in [(0, 0), (1, 0), (1, 0.5), (0.5, 0.5), (1, 1), (2, 1.75)]:
        growth = {"gamma": gamma, "alpha": alpha}
        anytime_exponent = alpha + 0.5
        horizon_exponent = compute_exploration_exponent(gamma, alpha) * (gamma + 1)
        variants: list[tuple[str, str, dict[str, Any], int, float]] = [
            ("growing", "growth-anytime", {}, scale.runs, anytime_exponent),
            ("growing", "growth-fixed-horizon", {}, reduced_runs, horizon_exponent),
            ("growing", "growth-fixed-horizon", {"greedy": True}, reduced_runs, horizon_exponent),
        ]
        if gamma > 0:
            variants.append(
                (
                    "growing-intercept",
                    "growth-intercept",
                    {"base_bounds": (0, 2)},
                    reduced_runs,
                    horizon_exponent,
                )
            )
        for market, policy, options, runs, exponent in variants:
            trials = {
                horizon: [Trial(market, policy, horizon, runs, growth, _PARAMETER_BOUNDS | options)]
                for horizon in horizons
            }
            yield _ExponentCase(
                growth | {"policy": policy + ", greedy" * ("greedy" in options)}, exponent, trials
            )
        trials = {
            horizon: list(_iter_arm_trials(gamma, alpha, horizon, max(reduced_runs // 2, 2)))
            for horizon in horizons
        }
        yield _ExponentCase(growth | {"policy": "growth-elimination"}, anytime_exponent, trials)


def _iter_arm_trials(gamma: float, alpha: float, horizon: int, runs: int) -> Iterator[Trial]:
    """Yield trials whose best arm leads by a gap from barely detectable in `horizon` to large."""
    information = np.sum(np.arange(1.0, horizon + 1) ** (2 * gamma - 2 * alpha))
    for gap_factor in np.geomspace(4, 64, 7):
        gap = min(1.0, float(gap_factor * _NOISE * np.sqrt(_ARM_COUNT / information)))
        rewards = tuple(1 - gap * (arm != _ARM_COUNT // 2) for arm in range(_ARM_COUNT))
        market_options = {"gamma": gamma, "alpha": alpha, "rewards": rewards, "noise": _NOISE}
        yield Trial("growing-arms", "growth-elimination", horizon, runs, market_options)


TABLES = {
    "rates": ExponentStudy(_iter_separable_cases),
    "growth": ExponentStudy(_iter_growth_cases),
}
