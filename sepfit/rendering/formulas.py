"""Escaping against spreadsheet formula injection in CSV and TSV output.

A spreadsheet that splits lines at semicolons or tabs ignores quotes that open in the middle of a
cell. So a cell can begin after any semicolon, tab or line break, as well as at the start of a text.
"""

import re

_CELL_START_PATTERN = r"(^|[;\t\r\n])"
# A formula that already has leading apostrophes is escaped too, so that unescaping is lossless.
_FORMULA_PATTERN = r"""([ "']*[=+@-])"""
_UNESCAPED_PATTERN = re.compile(f"{_CELL_START_PATTERN}(?={_FORMULA_PATTERN})")

# Substituting UNESCAPED_TEMPLATE for ESCAPED_PATTERN undoes `escape_formulas`.
ESCAPED_PATTERN, UNESCAPED_TEMPLATE = f"{_CELL_START_PATTERN}'{_FORMULA_PATTERN}", r"\1\2"


def escape_formulas(text: str) -> str:
    """Insert an apostrophe wherever a cell could begin with a formula.

    >>> escape_formulas("=1"), escape_formulas("x;=2+2;y"), escape_formulas("a-b")
    ("'=1", "x;'=2+2;y", 'a-b')
    """
    return _UNESCAPED_PATTERN.sub(r"\1'", text)
