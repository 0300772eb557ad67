"""Human-readable formatting of tables for terminals, HTML pages and notebooks."""

import html
import re
from collections.abc import Iterable

import pandas as pd

_PERCENT_COLUMN_PATTERN = r"(\w*wape|\w+_share|relative_regret|chance_best)(_lower|_upper)?"


def format_table(table: pd.DataFrame, *, integer_threshold: float = 1000) -> pd.DataFrame:
    """Format cells as strings, with shares in percent and intervals appended to their estimates.

    Floats get two decimals, or none if their column's median magnitude reaches `integer_threshold`.
    """
    formatted = table.astype(str).fillna("")
    for name in table.select_dtypes(float).columns:
        magnitude = table[name].abs().median()
        template = "{:z,.0f}" if magnitude >= integer_threshold else "{:z,.2f}"
        if re.fullmatch(_PERCENT_COLUMN_PATTERN, name):
            template = "{:z.2%}" if name.startswith("relative_regret") else "{:z.1%}"
        formatted[name] = table[name].map(template.format).mask(table[name].isna(), "-")
    for name in table.select_dtypes(bool).columns:
        formatted[name] = table[name].map({True: "yes", False: "no"})
    for name in table.columns:
        if f"{name}_lower" in formatted.columns:
            interval = (
                " [" + formatted.pop(f"{name}_lower") + ", " + formatted.pop(f"{name}_upper") + "]"
            )
            formatted[name] += interval.where(table[f"{name}_lower"].notna(), "")
    return formatted


def render_notebook_html(
    messages: Iterable[object],
    table: pd.DataFrame,
    *,
    max_row_count: int = 20,
    preview_row_count: int = 10,
) -> str:
    """Render `messages` and `table` as escaped HTML that MathJax does not process.

    A table with more than `max_row_count` rows is truncated to its first `preview_row_count`.
    """
    if len(table) > max_row_count:
        messages = [*messages, f"The first {preview_row_count} of {len(table):,} rows."]
        table = table.head(preview_row_count)
    paragraphs = "".join(f"<p>{html.escape(str(message))}</p>" for message in messages)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"{paragraphs}{format_table(table).to_html(index=False)}</div>"
    )
