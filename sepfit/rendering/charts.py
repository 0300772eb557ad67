"""Chart specifications, shared by Matplotlib figures and HTML pages.

Matplotlib is imported only when a chart is plotted.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd

from sepfit.core.files import FilePath, write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Six colors of the colorblind-safe Okabe-Ito palette, followed by purple and brown.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b")
BLACK, GRAY = "#111111", "#6b6b6b"

DashStyle = Literal["solid", "dash", "dashdot", "dot"]
_LINESTYLES = {"solid": "-", "dash": "--", "dashdot": "-.", "dot": ":"}


def get_color(index: int) -> str:
    """Return the color at `index`, cycling through `PALETTE`."""
    return PALETTE[index % len(PALETTE)]


@dataclass(frozen=True, eq=False)
class Line:
    """A data series, with optional `band` (lower and upper `y`) and `marker` (an x, y point)."""

    label: str
    x: Any
    y: Any
    color: str
    dash: DashStyle = "solid"
    band: tuple[Any, Any] | None = None
    marker: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Chart:
    """A line chart. `scale` and `percent` (ticks as percentages) apply to the y-axis."""

    title: str
    xlabel: str
    ylabel: str
    lines: list[Line]
    scale: Literal["linear", "from zero", "log"] = "linear"
    percent: bool = False

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        title: str,
        xlabel: str,
        ylabel: str,
        *,
        highlighted: str | None = None,
    ) -> Self:
        """Build a chart of each column against the index, with the column `highlighted` black."""
        lines = [
            Line(str(name), table.index, column, BLACK if name == highlighted else get_color(k))
            for k, (name, column) in enumerate(table.items())
        ]
        return cls(title, xlabel, ylabel, lines)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the chart on `ax`, or on a new figure if `ax` is None, and return the axes."""
        from matplotlib import dates, ticker

        ax = prepare_axes(ax, title=self.title, xlabel=self.xlabel, ylabel=self.ylabel)
        handles = []
        for line in self.lines:
            handles += ax.plot(line.x, line.y, color=line.color, linestyle=_LINESTYLES[line.dash])
            handles[-1].set_label(line.label)
            if line.band is not None:
                ax.fill_between(line.x, *line.band, color=line.color, alpha=0.18, linewidth=0)
            if line.marker is not None:
                ax.scatter(*line.marker, color=line.color, s=20)
        if self.lines and isinstance(self.lines[0].x, pd.DatetimeIndex):
            formatter = dates.ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(formatter)
        if self.scale == "from zero":
            ax.set_ylim(bottom=0)
        elif self.scale == "log":
            ax.set_yscale("log")
            ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter("{x:g}")
            ax.yaxis.set_minor_formatter(ticker.NullFormatter())
        if self.percent:
            ax.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")

        labels = [line.label for line in self.lines]
        legend = ax.legend(handles, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        for text in legend.get_texts():
            text.set_parse_math(False)
        return ax


def prepare_axes(ax: Axes | None, *, title: str, xlabel: str, ylabel: str) -> Axes:
    """Label and style `ax`, or the axes of a new figure if `ax` is None."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]
    ax.set_title(title, loc="left", parse_math=False)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def save_figure(ax: Axes, path: FilePath) -> None:
    """Write the figure that contains `ax` to `path` atomically, and close it."""
    from matplotlib import pyplot

    figure = ax.get_figure(root=True)
    assert figure is not None
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=130, format=temporary_path.suffix[1:] or "png")
    pyplot.close(figure)
