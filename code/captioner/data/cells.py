"""Keeping text as text in a CSV file, which a spreadsheet would otherwise run as a formula."""

import re

# Text that has apostrophes before the sign already gets one more, so that unescaping is exact.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape_cell(text: str) -> str:
    """`=1+1` becomes `'=1+1`."""
    return f"'{text}" if FORMULA.match(text) else text


def unescape_cell(cell: str) -> str:
    """The inverse of `escape_cell`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
