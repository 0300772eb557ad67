"""Trials, which are the units of work that a study caches so that it can resume."""

import hashlib
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from sepfit.core import files
from sepreplay.engine import named_policy, replay
from sepreplay.markets.registry import synthetic_market


@dataclass(frozen=True)
class Trial:
    """A replay of one policy on one synthetic market. `options` are those of the policy.

    Its `repr` is part of the cache key, so renaming the class or a field invalidates the cache.
    """

    market: str
    policy: str
    horizon: int
    runs: int
    market_options: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class StudyScale:
    """The size of a study: the runs per trial, and the divisor of the papers' horizons."""

    runs: int
    horizon_divisor: int = 1

    def scale_horizon(self, full_horizon: int) -> int:
        return full_horizon // self.horizon_divisor


@dataclass(frozen=True)
class TrialCache:
    """A cache of regret traces, with one CSV file per trial in `cache_directory`."""

    cache_directory: Path
    random_state: int
    n_jobs: int | None

    def get_trace(self, trial: Trial) -> pd.DataFrame:
        """Return the `step` and regret columns of the trace, running `trial` on a cache miss."""
        key = repr((trial, self.random_state, version("sepfit"))).encode()
        path = self.cache_directory / f"{trial.policy}-{hashlib.sha256(key).hexdigest()[:16]}.csv"
        if not path.exists():
            write_table(self._run_trial(trial), path)
        return pd.read_csv(path)

    def _run_trial(self, trial: Trial) -> pd.DataFrame:
        market = synthetic_market(trial.market, **trial.market_options)
        trace = replay(
            market,
            {trial.policy: named_policy(trial.policy, market, **trial.options)},
            horizon=trial.horizon,
            runs=trial.runs,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        ).trace()
        return trace[trace["policy"] == trial.policy].filter(regex="step|regret")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path` atomically, as CSV without the index."""
    with files.write_atomically(path) as temporary_path:
        table.to_csv(temporary_path, index=False)
