"""Cutting delimited text into cells.

Python's `csv` takes a whole file as either quoted or not, and drops what it cannot explain. Caption files mix
the two: `"A cat, sitting"` is a quoted cell, while in `"Stop" it says` the quotes belong to the caption.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from captioner.data.names import SUFFIX
from captioner.errors import CaptionerError

SPACE = " "  # as a delimiter, it parts only the name from the caption
SPACED_ROW = re.compile(rf"\s*(.+?{SUFFIX}(?:#\w+)*|\S+?)(?::?\s+(?:[-:] +)?|$)(.*)", re.IGNORECASE)
UNCLOSED = 'a quote (") is never closed. Close or remove it.'
ALWAYS_QUOTED = ",;"  # scripts write tabs and pipes with no quoting, so there a lone quote is a character


class Quoted(str):
    """The text of a cell that stood in quotes."""

    __slots__ = ()


def read_rows(path: Path, text: str, delimiter: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """The number of each row's first line, and its cells, after the first `skip` lines."""
    start, row_end = 0, -1  # positions in `text`. A quoted cell may take a row over several lines.
    for number, line in enumerate(text.split("\n"), start=1):
        if number > skip and start > row_end:
            if delimiter == SPACE:
                yield number, cells_of(line, SPACE)
            elif '"' not in line:
                yield number, line.split(delimiter)
            else:
                cells, row_end = _quoted_row(text, start, delimiter)
                if cells is None:
                    raise CaptionerError(f"{path}, line {number}: {UNCLOSED}")
                yield number, cells
        start += len(line) + 1


def cells_of(line: str, delimiter: str) -> list[str]:
    """Those of one line on its own."""
    if delimiter != SPACE:
        return _quoted_row(line, 0, delimiter)[0] or line.split(delimiter)
    if not (match := SPACED_ROW.match(line)):
        return [line]
    unquoted = cells_of(match[2], "\t")
    return [match[1], unquoted[0] if len(unquoted) == 1 else match[2]]


def trimmed(cells: Sequence[str]) -> list[str]:
    """Without the spaces around each, and without empty ones at the end."""
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _quoted_row(text: str, position: int, delimiter: str) -> tuple[list[str] | None, int]:
    """The cells from `position` on, and where the row ends. The cells are None if a quote is left open."""
    cell_pattern, another_row = _patterns(delimiter)
    cells: list[str] = []
    while match := cell_pattern.match(text, position):
        doubled, loose, plain = match.groups()
        position = match.end()
        if doubled and "\n" in doubled and another_row.search(doubled):  # a later row's quote closed it
            plain = re.split(f"[\n{delimiter}]", match[0], maxsplit=1)[0]
            position = match.start() + len(plain)
        if plain is None:
            cells.append(Quoted(loose.replace('\\"', '"') if doubled is None else doubled.replace('""', '"')))
        elif delimiter in ALWAYS_QUOTED and _leaves_quote_open(plain, text, match.start()):
            return None, position
        else:
            cells.append(plain)
        if not text.startswith(delimiter, position):
            break
        position += 1
    return cells, position


def _leaves_quote_open(cell: str, text: str, start: int) -> bool:
    if not cell.lstrip().startswith('"'):
        return False
    end = text.find("\n", start)
    return text.count('"', start, len(text) if end < 0 else end) % 2 == 1


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One cell; and the sign that what seems one cell has swallowed other rows."""
    cell = rf"""
        [ ]*"((?:[^"]++|"")*+)"[ ]*(?![^\n{delimiter}])                          # "a ""b"" c"
      | [ ]*"((?:[^"\\\n]++|\\.|(?<=[ ])"[^"\n]*+")*+)"[ ]*(?![^\n{delimiter}])  # "a \"b\" c" or "a "b" c"
      | ([^\n{delimiter}]*+)
    """
    another_row = rf"{SUFFIX} *(?:[\n{delimiter}]|$)|\n[^\s{delimiter}]+[{delimiter}]\S|\n.*\t"
    return re.compile(cell, re.VERBOSE), re.compile(another_row, re.IGNORECASE)
