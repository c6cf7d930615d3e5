"""Delimited text: CSV and TSV with or without a header, and lines of a name, a space and a caption."""

import re
from itertools import pairwise
from pathlib import Path

from captioner.data.cells import unescape_cell
from captioner.data.names import has_photo_suffix
from captioner.data.readers.columns import choose_columns
from captioner.data.readers.entries import NotCaptionsError, Reading, Request, most, spread
from captioner.data.readers.headers import Layout, find_layout
from captioner.data.readers.rows import Quoted, read_rows, trimmed
from captioner.data.readers.table import Columns, Table
from captioner.errors import CaptionerError

NUMBER_THEN_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)")
SENTENCE_ENDS = (".", "!", "?", "。", "]")


def read_delimited(path: Path, text: str, request: Request) -> Reading:
    layout = find_layout(path, text, request)
    try:
        table = _table(path, text, layout)
    except CaptionerError as error:
        raise (NotCaptionsError if layout.is_guess else CaptionerError)(str(error)) from None
    columns = choose_columns(table, request)
    _fit_rows(table, columns, layout.delimiter)
    return table.reading(columns)


def _table(path: Path, text: str, layout: Layout) -> Table:
    header = layout.header
    table = Table(path, header, [], [], has_header=bool(header))
    for number, cells in read_rows(path, text, layout.delimiter, layout.skip):
        is_header_again = header and cells[0].strip() == header[0] and trimmed(cells) == header
        is_comment = cells[0].startswith("# ") and not any(map(has_photo_suffix, cells))
        if "".join(cells).strip() and not is_header_again and not is_comment:
            table.rows.append(cells)
            table.numbers.append(number)
    if not header:
        table.names = [str(i + 1) for i in range(_width(table.rows, layout.delimiter))]
    return table


def _width(rows: list[list[str]], delimiter: str) -> int:
    """How many columns a table without a header has. The commas within a caption make none."""
    sample = spread(rows)
    if delimiter == "\t":
        return max(len(trimmed(row)) for row in sample)
    if all(row[1].startswith(" ") for row in sample if len(row) > 1):
        return max(2, min(len(row) for row in sample))
    filled = (row[: len(trimmed(row))] for row in sample)
    return max(len(row) - sum(_continues(*pair) for pair in pairwise(row[1:])) for row in filled)


def _continues(cell: str, following: str) -> bool:
    """Whether the comma between two cells looks like part of a sentence: `wet, happy` or `1,000 people`."""
    if isinstance(cell, Quoted) or isinstance(following, Quoted) or not following.strip():
        return False
    return following[0] == " " or (cell[-1:].isdigit() and re.match(r"\d{3} ?[^\W\d]", following) is not None)


def _fit_rows(table: Table, columns: Columns, delimiter: str) -> None:
    """Give every row one cell a column, or say which row cannot be read in one way only."""
    width = len(table.names)
    ends_in_caption = columns.captions == (width - 1,) and delimiter != "\t"
    roles = (columns.image, columns.split, columns.id, columns.folder)
    could_spill = [i for i in columns.captions if i + 1 < width and i + 1 not in roles and delimiter in ",;"]
    names_have_suffixes = most(table.sample(columns.image), has_photo_suffix)

    def refusal(number: int, problem: str) -> CaptionerError:
        return CaptionerError(f"{table.path}, line {number}: {problem}")

    remedy = f"Put quotes around a caption that contains {delimiter!r}."
    for number, row in zip(table.numbers, table.rows, strict=True):
        while len(row) > width and not row[-1].strip():
            row.pop()
        if len(row) > width:
            if not ends_in_caption or any(isinstance(cell, Quoted) for cell in row[width - 1 :]):
                raise refusal(number, f"{len(row)} fields, but the table has {width} columns. {remedy}")
            row[width - 1 :] = [delimiter.join(row[width - 1 :])]
        elif (
            len(row) == 1 and not has_photo_suffix(row[0]) and (names_have_suffixes or " " in row[0].strip())
        ):
            raise refusal(
                number, "expected a photo and a caption. Join this line to its caption, or remove it."
            )
        elif len(row) < width:
            # One row of Flickr30k lacks the pipe between the caption's number and its text.
            if (
                ends_in_caption
                and len(row) == width - 1 > 1
                and (parts := NUMBER_THEN_CAPTION.match(row[-1]))
            ):
                row[-1:] = parts.groups()
            row += [""] * (width - len(row))
        for i in could_spill:
            if _continues(row[i], row[i + 1]) and _is_cut_short(row, i):
                raise refusal(number, f"the caption seems to go on in {table.column_label(i + 1)}. {remedy}")
        for i in (columns.image, *columns.captions):
            if row[i].startswith("'"):
                row[i] = unescape_cell(row[i])


def _is_cut_short(row: list[str], column: int) -> bool:
    """A space after a comma means nothing in a row that has one after every comma."""
    is_spaced = row[column].startswith(" ") if column else all(cell.startswith(" ") for cell in row[1:])
    goes_on = re.search(r"[^\W\d_]", row[column + 1]) is not None
    return (
        goes_on and not is_spaced and bool(row[column]) and not row[column].rstrip().endswith(SENTENCE_ENDS)
    )
