"""The results of a replay: per-run totals, summary tables, charts and the HTML page."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import stats

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.validation import check_open_fraction
from sepfit.rendering import pages, tables
from sepfit.rendering.charts import BLACK, GRAY, Chart, DashStyle, Line, get_color
from sepreplay.markets.base import Market

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLAIRVOYANT, _BEST_FIXED_PRICE, _LOGGED_PRICES = "clairvoyant", "best-fixed-price", "logged-prices"
_DASH_STYLES: tuple[DashStyle, ...] = "dash", "dashdot", "dot"
# `notes` calls a market trivial if its `bound_share` is above the first value, or its
# `context_value` is below the second. Both are heuristics that affect only that note.
_MAX_BOUND_SHARE, _MIN_CONTEXT_VALUE = 0.5, 0.001


@dataclass(frozen=True)
class RunTotals:
    """The outcome of one run.

    Attributes
    ----------
    totals : dict of str to ndarray of shape (3, checkpoints)
        By policy or baseline: cumulative revenue, cumulative profit, and the mean price since the
        previous checkpoint.
    bound_share : float
        The fraction of the clairvoyant prices that lie on a bound of the price range.
    """

    totals: dict[str, FloatArray]
    bound_share: float


@dataclass(frozen=True, eq=False)
class ReplayResult:
    """The revenue, profit and regret of each policy and baseline in a replay.

    Revenue and profit are expectations at the posted prices, so they exclude demand noise.

    Attributes
    ----------
    runs : DataFrame
        One row for each run, policy and checkpoint.
    policies : list of str
        The labels of the policies. The other labels in `runs` are baselines ("yardsticks").
    objective : {"profit", "revenue"}
        The quantity that policies maximize and in which regret is measured.
    bound_share : float
        The fraction of the clairvoyant prices that lie on a bound of the price range.
    uncertain : bool
        Whether each run used a separate posterior draw of the fitted demand curve.
    assumptions : tuple of str
        The market's notes on its assumptions and limits.
    """

    runs: pd.DataFrame
    policies: list[str]
    objective: str
    bound_share: float
    uncertain: bool
    assumptions: tuple[str, ...]

    @classmethod
    def from_runs(
        cls,
        runs: Sequence[RunTotals],
        policies: list[str],
        checkpoints: IntArray,
        market: Market,
    ) -> Self:
        """Build a result from the totals of each run.

        Parameters
        ----------
        runs : sequence of RunTotals
            The totals of each run, all with the same labels in the same order.
        policies : list of str
            The labels that are policies rather than baselines.
        checkpoints : ndarray of shape (checkpoints,)
            The number of priced rows at each checkpoint.
        market : Market
            The market that was replayed.

        Returns
        -------
        ReplayResult
            The result, with regret measured against the clairvoyant baseline.
        """
        labels = list(runs[0].totals)
        totals = np.array([list(run.totals.values()) for run in runs])
        revenue, profit, price = totals.transpose(2, 0, 1, 3)
        max_profit = profit[:, [labels.index(_CLAIRVOYANT)]]
        measures = {
            "relative_regret": (max_profit - profit) / np.where(max_profit > 0, max_profit, np.nan),
            "regret": max_profit - profit,
            "revenue": revenue,
            **({"profit": profit} if market.objective == "profit" else {}),
            "price": price,
        }
        index = pd.MultiIndex.from_product(
            [range(len(runs)), labels, checkpoints.tolist()], names=["run", "policy", "step"]
        )
        table = pd.DataFrame({name: values.ravel() for name, values in measures.items()}, index)
        return cls(
            runs=table.reset_index(),
            policies=policies,
            objective=market.objective,
            bound_share=float(np.mean([run.bound_share for run in runs])),
            uncertain=market.uncertain,
            assumptions=market.notes,
        )

    def trace(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the means over runs, with Student's t intervals, at each checkpoint.

        With n runs whose standard deviation is s, the half-width is ``t * s * sqrt(1 / n)``, a
        confidence interval for the mean. If `uncertain`, it is ``t * s * sqrt(1 + 1 / n)``, a
        prediction interval for one run: only one demand curve is true, and more runs do not
        identify it.

        Parameters
        ----------
        level : float, default 0.95
            The coverage probability of the intervals.

        Returns
        -------
        DataFrame
            One row for each `policy` and `step` (the number of priced rows). `relative_regret`,
            `regret`, `revenue` and, if it is the objective, `profit` are cumulative. `price` is the
            mean since the previous step. Each has a `_lower` and an `_upper` column.

        Raises
        ------
        InputError
            If `level` is not strictly between 0 and 1.
        """
        check_open_fraction(level, "level")
        grouped = self.runs.drop(columns="run").groupby(["policy", "step"], sort=False)
        run_count = self.runs["run"].nunique()
        t_quantile = stats.t.ppf((1 + level) / 2, run_count - 1)
        half_widths = grouped.std() * (t_quantile * np.sqrt(self.uncertain + 1 / run_count))
        columns: dict[Hashable, pd.Series] = {}
        for name, mean in grouped.mean().items():
            lower_limit = 0 if "regret" in str(name) else None
            columns |= {
                name: mean,
                f"{name}_lower": (mean - half_widths[name]).clip(lower=lower_limit),
                f"{name}_upper": mean + half_widths[name],
            }
        return pd.DataFrame(columns).reset_index()

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the last checkpoint of `trace` for each policy and baseline.

        Parameters
        ----------
        level : float, default 0.95
            The coverage probability of the intervals.

        Returns
        -------
        DataFrame
            Indexed by policy, with the baselines last and without the price columns. `kind` is
            "policy" or "yardstick". `chance_best` is the fraction of runs in which the policy had
            the lowest regret, with ties split equally.

        Raises
        ------
        InputError
            If `level` is not strictly between 0 and 1.
        """
        final = self.trace(level=level).drop_duplicates("policy", keep="last").set_index("policy")
        final.insert(0, "kind", np.where(final.index.isin(self.policies), "policy", "yardstick"))
        final_rows = self.runs[self.runs["step"] == self.runs["step"].max()]
        regret = final_rows.pivot(index="run", columns="policy", values="regret")[self.policies]
        is_best = regret.eq(regret.min(axis=1), axis=0)
        return final.drop(columns=["step", "price", "price_lower", "price_upper"]).assign(
            chance_best=is_best.div(is_best.sum(axis=1), axis=0).mean()
        )

    @property
    def context_value(self) -> float:
        """The relative regret of each item's best fixed price: the gain from pricing by context."""
        return float(self.summary()["relative_regret"][_BEST_FIXED_PRICE])

    @property
    def notes(self) -> list[str]:
        """Messages that give the objective, `context_value`, `bound_share` and `assumptions`."""
        is_trivial = self.bound_share > _MAX_BOUND_SHARE or self.context_value < _MIN_CONTEXT_VALUE
        return [
            f"The objective is {self.objective}. Pricing by context is worth "
            f"{self.context_value:.1%} over each item's best fixed price, and "
            f"{self.bound_share:.0%} of the best prices sit on a bound."
            + " There is little here for a contextual policy to learn."
            * is_trivial,
            *self.assumptions,
        ]

    def ranking(self) -> pd.DataFrame:
        """Return the main columns of `summary`, sorted by regret.

        Returns
        -------
        DataFrame
            `policy`, `kind`, `chance_best`, and the relative regret and the objective with their
            95% intervals. Policies precede baselines, and the lowest regret comes first.
        """
        ranked = self.summary().sort_values(["kind", "regret"]).reset_index()
        return ranked.filter(regex=f"^(policy|kind|relative_regret|{self.objective}|chance_best)")

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot relative regret against the number of priced rows.

        Policies have 95% bands, and baselines are gray.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that contain the plot.
        """
        return self.build_regret_chart().plot(ax)

    def plot_prices(self, *, ax: Axes | None = None) -> Axes:
        """Plot the mean price of each policy and of the clairvoyant against the priced rows.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that contain the plot.
        """
        return self.build_price_chart().plot(ax)

    def page(self, *, title: str = "Replay of pricing policies") -> pages.Page:
        """Build an HTML page with the ranking, the regret chart and the price chart.

        Parameters
        ----------
        title : str, default "Replay of pricing policies"
            The heading of the page.

        Returns
        -------
        Page
            The page. Its `save(path)` writes one HTML file.
        """
        run_count, horizon = self.runs["run"].nunique(), self.runs["step"].max()
        interval_note = (
            "Each run plays another draw from the fitted curve, and an interval says where 95% of "
            "runs end."
            if self.uncertain
            else "Intervals are for the mean over runs."
        )
        ranking_note = pages.Paragraph(
            f"Relative regret is the share of the best possible {self.objective} that is lost. "
            f"Yardsticks are not policies: the fixed ones are chosen in hindsight. {interval_note}"
        )
        sections = [
            pages.Section("Ranking", [ranking_note, self.ranking()]),
            pages.Section("Regret", [self.build_regret_chart()]),
            pages.Section("Price paths", [self.build_price_chart()]),
        ]
        subtitle = f"{horizon:,} rows priced, in each of {run_count:,} runs."
        return pages.Page(title, subtitle, [*_describe_best_policy(self), *self.notes], sections)

    def build_regret_chart(self) -> Chart:
        """Build the chart that `plot` draws.

        Returns
        -------
        Chart
            The relative regret of each policy and baseline, except the clairvoyant.
        """
        lines = [
            line for line in self._build_lines("relative_regret") if line.label != _CLAIRVOYANT
        ]
        title = f"Share of the best possible {self.objective} lost so far"
        return Chart(title, "Rows priced", "Relative regret", lines, "from zero", percent=True)

    def build_price_chart(self) -> Chart:
        """Build the chart that `plot_prices` draws.

        Returns
        -------
        Chart
            The mean price of each policy, of the clairvoyant and, if any, of the logged prices.
        """
        labels = [*self.policies, _LOGGED_PRICES, _CLAIRVOYANT]
        lines = [
            replace(line, band=None) for line in self._build_lines("price") if line.label in labels
        ]
        ylabel = (
            "Price over the usual one" if _LOGGED_PRICES in set(self.runs["policy"]) else "Price"
        )
        return Chart("Mean price posted", "Rows priced", ylabel, lines)

    def _build_lines(self, measure: str) -> list[Line]:
        lines, dash_styles = [], cycle(_DASH_STYLES)
        for k, (label, trace) in enumerate(self.trace().groupby("policy", sort=False)):
            line = Line(str(label), trace["step"], trace[measure], BLACK)
            if label in self.policies:
                band = trace[f"{measure}_lower"], trace[f"{measure}_upper"]
                line = replace(line, color=get_color(k), band=band)
            elif label != _CLAIRVOYANT:
                line = replace(line, color=GRAY, dash=next(dash_styles))
            lines.append(line)
        return lines

    def _repr_html_(self) -> str:
        return tables.render_notebook_html(self.notes, self.ranking())


def _describe_best_policy(result: ReplayResult) -> list[str]:
    if not result.policies:
        return []
    summary, objective = result.summary(), result.objective
    name = str(summary["regret"][result.policies].idxmin())
    best_row = summary.loc[name].to_dict()
    sentences = [
        f"{name} earned most, losing {best_row['relative_regret']:.1%} of the best possible "
        f"{objective}. It was the best policy in {best_row['chance_best']:.0%} of the runs."
    ]
    if (logged_total := summary[objective].get(_LOGGED_PRICES, 0)) > 0:
        relative_change = best_row[objective] / logged_total - 1
        sentences.append(
            f"That is {abs(relative_change):.1%} {'more' if relative_change >= 0 else 'less'} "
            f"{objective} than the prices really charged would have earned in this market."
        )
    return sentences
