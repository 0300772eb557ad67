"""Figures 3 to 11 of Bu, Simchi-Levi and Wang, with each policy as printed and as repaired."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sepfit.rendering import charts
from sepreplay.study.trials import StudyScale, Trial, TrialCache, write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The paper's slope bounds. It gives none for `power` and `kinked`, which use the true ranges.
_SLOPE_BOUNDS = {
    "hyperbolic": (-1.2, -0.5),
    "tent": (-1.5, -0.5),
    "interacting": (-2, -0.3),
    "power": (-16.4, -7),
    "kinked": (-1, -0.44),
}
# The reward scale of `zooming` as printed. The paper gives none, so it is the maximum revenue.
_MAX_REVENUE = {"hyperbolic": 87, "tent": 1, "power": 53, "kinked": 1}
_DASH_BY_VARIANT: dict[str, charts.DashStyle] = {"repaired": "solid", "as printed": "dash"}


def make_paper_trial(
    market: str,
    policy: str,
    horizon: int,
    runs: int,
    *,
    as_printed: bool = False,
    **market_options: Any,
) -> Trial:
    """Return a trial whose policy has the paper's settings, such as slope bounds and smoothness."""
    options: dict[str, Any] = {"as_printed": as_printed}
    if policy in ("asmlpe", "rps", "linear-greedy"):
        options["slope_bounds"] = _SLOPE_BOUNDS[market]
    if policy in ("asmlpe", "asmnpe"):
        options["smoothness"] = market_options.get("smoothness", 1)
    if policy == "asmlce":
        options |= {"smoothness": 2.5, "lipschitz": market_options.get("lipschitz", 3.75)}
        options |= {"noise": 0.1, "coefficient_bound": 30} if as_printed else {}
    if policy == "zooming" and as_printed:
        options["scale"] = _MAX_REVENUE[market]
    return Trial(market, policy, horizon, runs, market_options, options)


@dataclass(frozen=True)
class _CurveSpec:
    """One curve of a figure. With an `exponent`, it plots regret divided by t^exponent."""

    label: str
    market: str
    policy: str
    market_options: dict[str, Any]
    exponent: float | None = None


@dataclass(frozen=True)
class FigureStudy:
    """A figure of regret curves. `panels` maps each panel title to its curves."""

    panels: dict[str, list[_CurveSpec]]
    horizon: int = 10_000

    def list_trials(self, scale: StudyScale) -> list[Trial]:
        return [trial for *_, trial in self._iter_curves(scale)]

    def write_results(self, cache: TrialCache, scale: StudyScale, stem: Path) -> list[Path]:
        """Write the curves to `stem` with the suffixes ".csv" and ".png", and return both paths."""
        traces = []
        for panel, curve, variant, trial in self._iter_curves(scale):
            trace = cache.get_trace(trial)
            if curve.exponent is not None:
                scaled_regret = trace.filter(regex="^regret").div(
                    trace["step"] ** curve.exponent, axis=0
                )
                trace = trace.join(scaled_regret.add_prefix("scaled_"))
            traces.append(
                pd.DataFrame({"panel": panel, "curve": curve.label, "form": variant, **trace})
            )
        write_table(table := pd.concat(traces), stem.with_suffix(".csv"))
        charts.save_figure(_plot_panels(table), stem.with_suffix(".png"))
        return [stem.with_suffix(".csv"), stem.with_suffix(".png")]

    def _iter_curves(self, scale: StudyScale) -> Iterator[tuple[str, _CurveSpec, str, Trial]]:
        for panel, curves in self.panels.items():
            for curve in curves:
                for variant in _DASH_BY_VARIANT:
                    trial = make_paper_trial(
                        curve.market,
                        curve.policy,
                        scale.scale_horizon(self.horizon),
                        scale.runs,
                        as_printed=variant != "repaired",
                        **curve.market_options,
                    )
                    yield panel, curve, variant, trial


def _plot_panels(table: pd.DataFrame) -> Axes:
    """Plot each panel of `table` in one figure, and return the last axes."""
    from matplotlib import pyplot

    panels, is_scaled = table.groupby("panel", sort=False), "scaled_regret" in table
    _, axes = pyplot.subplots(
        len(panels), figsize=(9, 3.8 * len(panels)), layout="constrained", squeeze=False
    )
    measure = "scaled_regret" if is_scaled else "relative_regret"
    ylabel = "Regret over the theorem's rate" if is_scaled else "Relative regret"
    for ax, (title, panel) in zip(axes.flat, panels, strict=True):
        lines = [
            charts.Line(
                f"{label}, {variant}",
                trace["step"],
                trace[measure],
                charts.get_color(k // len(_DASH_BY_VARIANT)),
                _DASH_BY_VARIANT[str(variant)],
                band=(trace[f"{measure}_lower"], trace[f"{measure}_upper"]),
            )
            for k, ((label, variant), trace) in enumerate(
                panel.groupby(["curve", "form"], sort=False)
            )
        ]
        chart = charts.Chart(str(title), "Period", ylabel, lines, "log", percent=not is_scaled)
        last_ax = chart.plot(ax)
    return last_ax


def _compare_policies(market: str, *policies: str) -> list[_CurveSpec]:
    return [_CurveSpec(policy, market, policy, {}) for policy in policies]


def _compare_dimensions(market: str, policy: str) -> list[_CurveSpec]:
    return [_CurveSpec(f"d = {d}", market, policy, {"n_features": d}) for d in (2, 4, 10)]


def _compare_smoothness(market: str, policy: str) -> list[_CurveSpec]:
    return [
        _CurveSpec(f"k_g = {k}", market, policy, {"n_features": 1, "smoothness": k})
        for k in (0.2, 0.6, 1)
    ]


def _make_scaled_panels(
    market: str, policy: str, exponents: tuple[float, float]
) -> dict[str, list[_CurveSpec]]:
    return {
        f"{policy} on {market}, d = {d}, k_g = {k}: regret over t^{exponent:.3f}": [
            _CurveSpec(policy, market, policy, {"n_features": d, "smoothness": k}, exponent)
        ]
        for (d, k), exponent in zip([(2, 0.8), (10, 1)], exponents, strict=True)
    }


FIGURES = {
    "figure3": FigureStudy(
        {
            "Equation 19: hyperbolic": _compare_policies("hyperbolic", "asmlpe", "rps", "zooming"),
            "Equation 20: tent": _compare_policies("tent", "asmlpe", "rps", "zooming"),
        }
    ),
    "figure4": FigureStudy(
        {
            "asmlpe on tent, k_g = 1": _compare_dimensions("tent", "asmlpe"),
            "asmlpe on tent, d = 1": _compare_smoothness("tent", "asmlpe"),
        }
    ),
    "figure5": FigureStudy(_make_scaled_panels("tent", "asmlpe", (5 / 9, 5 / 6))),
    "figure6": FigureStudy(
        {
            "Section 6.2: power": _compare_policies("power", "asmlce", "linear-greedy", "zooming"),
            "asmlce on power": [
                _CurveSpec(f"delta = {delta}", "power", "asmlce", {"lipschitz": delta})
                for delta in (3.75, 2.5, 1)
            ],
        }
    ),
    "figure7": FigureStudy(
        {
            "asmlce on power: regret over t^0.583": [
                _CurveSpec("asmlce", "power", "asmlce", {}, 7 / 12)
            ]
        }
    ),
    "figure8": FigureStudy(
        {"Equation 21: kinked": _compare_policies("kinked", "asmnpe", "linear-greedy", "zooming")}
    ),
    "figure9": FigureStudy(_make_scaled_panels("kinked", "asmnpe", (7 / 9, 11 / 12))),
    "figure10": FigureStudy(
        {
            "asmnpe on kinked, k_g = 1": _compare_dimensions("kinked", "asmnpe"),
            "asmnpe on kinked, d = 1": _compare_smoothness("kinked", "asmnpe"),
        }
    ),
    "figure11": FigureStudy(
        {"Equation 22: interacting": _compare_policies("interacting", "asmlpe")}, 50_000
    ),
}
