"""The block types of a page, and their rendering as self-contained HTML."""

import html
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from sepfit.core.arrays import FloatArray
from sepfit.core.files import FilePath, write_atomically
from sepfit.rendering.charts import Chart
from sepfit.rendering.tables import format_table

_INITIAL_ROW_COUNT = 15  # Longer tables are paginated, searchable and sortable.
_SIGNIFICANT_DIGITS = 5  # Chart data is rounded to this precision to reduce the file size.


@dataclass(frozen=True)
class Paragraph:
    """A block of plain text."""

    text: str


@dataclass(frozen=True)
class BulletList:
    """An unordered list, which is initially collapsed if it has a `heading`."""

    entries: list[str]
    heading: str | None = None


@dataclass(frozen=True, eq=False)
class CurveViewer:
    """An interactive view of the demand and profit curves of one selected item.

    Attributes
    ----------
    names, remarks : list of str
        Each item's name and caption.
    prices, units, lower, upper : ndarray of shape (n_items, n_points)
        The price grid, and the expected units on it with their interval.
    cost, price, recommended : ndarray of shape (n_items,)
        The unit cost, current price and recommended price; NaN if unavailable.
    """

    names: list[str]
    remarks: list[str]
    prices: FloatArray
    units: FloatArray
    lower: FloatArray
    upper: FloatArray
    cost: FloatArray
    price: FloatArray
    recommended: FloatArray


Block = Paragraph | BulletList | pd.DataFrame | Chart | CurveViewer


@dataclass(frozen=True, eq=False)
class Section:
    """A titled sequence of blocks, with a link in the page's navigation bar."""

    title: str
    blocks: list[Block]


@dataclass(frozen=True, eq=False)
class Page:
    """A self-contained HTML report. A notebook displays only its `findings`.

    Attributes
    ----------
    title : str
        The main heading and the document title.
    subtitle : str
        The line below the main heading.
    findings : list of str
        The main results, which are listed before the sections.
    sections : list of Section
        The body of the page.
    """

    title: str
    subtitle: str
    findings: list[str]
    sections: list[Section]

    def to_html(self) -> str:
        """Render the page as an HTML document.

        Returns
        -------
        str
            The document, with styles, scripts and data inlined so that it opens offline.
        """
        from plotly.offline import get_plotlyjs

        assets = files(__package__) / "assets"
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        environment.filters["serialize_block"] = _serialize_block
        return environment.from_string((assets / "page.html").read_text("utf-8")).render(
            page=self,
            initial_row_count=_INITIAL_ROW_COUNT,
            style=(assets / "page.css").read_text("utf-8"),
            scripts=[get_plotlyjs(), (assets / "page.js").read_text("utf-8")],
        )

    def save(self, path: FilePath) -> None:
        """Write the page to an HTML file atomically.

        Parameters
        ----------
        path : str or path-like
            The output file. Missing parent directories are created, and an existing file is
            replaced.

        Raises
        ------
        InputError
            If `path` exists and is not a regular file.
        OSError
            If the file cannot be written.
        """
        document = self.to_html()
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(document, "utf-8")

    def _repr_html_(self) -> str:
        list_items = "".join(f"<li>{html.escape(finding)}</li>" for finding in self.findings)
        return f'<ul class="tex2jax_ignore mathjax_ignore">{list_items}</ul>'


def _serialize_block(block: Block) -> tuple[str, dict[str, Any]]:
    """Return the type name of `block`, and its data for page.html and page.js."""
    match block:
        case pd.DataFrame():
            return "table", _serialize_table(block)
        case Chart():
            lines = [
                vars(line)
                | {
                    "x": _serialize_values(line.x),
                    "y": _serialize_values(line.y),
                    "band": line.band and _serialize_values(line.band),
                }
                for line in block.lines
            ]
            return "chart", vars(block) | {"lines": lines}
        case CurveViewer():
            return "curves", {
                name: _serialize_values(value) if isinstance(value, np.ndarray) else value
                for name, value in vars(block).items()
            }
    return type(block).__name__.lower(), vars(block)


def _serialize_table(table: pd.DataFrame) -> dict[str, Any]:
    formatted = format_table(table)
    is_numeric = [
        is_numeric_dtype(table[name]) and not is_bool_dtype(table[name]) for name in formatted
    ]
    return {
        "headings": [str(name).removesuffix("_share").replace("_", " ") for name in formatted],
        "numeric": is_numeric,
        "rows": formatted.to_numpy().tolist(),
    }


def _serialize_values(values: Any) -> Any:
    """Convert `values` to JSON lists, rounded to `_SIGNIFICANT_DIGITS`; None if not finite."""
    if isinstance(values, pd.Index) and not is_numeric_dtype(values):
        return values.astype(str).tolist()
    numbers = np.asarray(values, float)
    is_finite = np.isfinite(numbers)
    magnitudes = np.abs(np.where(is_finite & (numbers != 0), numbers, 1))
    # Integer digits are never rounded, which preserves periods such as 202401.
    decimal_count = np.maximum(_SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(magnitudes)), 0)
    scale = 10.0 ** decimal_count.clip(max=22)  # 1e22 is the largest exact power of ten in float64.
    rounded = (np.round(numbers * scale) / scale).astype(object)
    rounded[~is_finite] = None
    return rounded.tolist()
