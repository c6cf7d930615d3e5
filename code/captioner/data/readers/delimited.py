"""Delimited text: CSV and TSV with or without a header, and lines of a name, a space and a caption."""

import re
from itertools import pairwise
from pathlib import Path

from captioner.data.cells import unescape_cell
from captioner.data.names import SPLIT_WORDS, has_photo_suffix
from captioner.data.readers.columns import choose_columns
from captioner.data.readers.entries import NotCaptionsError, Reading, Request, most, spread
from captioner.data.readers.headers import Layout, find_layout
from captioner.data.readers.rows import UNCLOSED, Quoted, read_rows, trimmed
from captioner.data.readers.table import Columns, Row, Table
from captioner.errors import CaptionerError

NUMBER_THEN_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)")
WRAPPED = "expected a photo and a caption. Join this line to its caption, or remove it."
SENTENCE_ENDS = (".", "!", "?", "。", "]")


def read_delimited(path: Path, text: str, request: Request) -> Reading:
    layout = find_layout(path, text, request)
    try:
        table = _table(path, text, layout)
    except CaptionerError as error:
        raise (NotCaptionsError if layout.is_guess else CaptionerError)(str(error)) from None
    columns = choose_columns(table, request)
    _fit_rows(table, columns, layout.delimiter, request)
    return table.reading(columns)


def _table(path: Path, text: str, layout: Layout) -> Table:
    header = layout.header
    table = Table(path, header, [], [], has_header=bool(header))
    for number, cells in read_rows(path, text, layout.delimiter, layout.skip):
        is_header_again = header and cells[0].strip() == header[0] and trimmed(cells) == header
        is_comment = cells[0].startswith(("# ", "```")) and not any(map(has_photo_suffix, cells))
        if "".join(cells).strip() and not is_header_again and not is_comment:
            table.rows.append(tuple(cells))
            table.numbers.append(number)
    if not header:
        table.names = [str(i + 1) for i in range(_width(table.rows, layout.delimiter))]
    return table


def _width(rows: list[Row], delimiter: str) -> int:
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


def _fit_rows(table: Table, columns: Columns, delimiter: str, request: Request) -> None:
    """Give every row one cell a column, or say which row cannot be read in one way only."""
    width = len(table.names)
    roles = (columns.image, columns.split, columns.id, columns.folder)
    could_spill = [i for i in columns.captions if i + 1 < width and i + 1 not in roles and delimiter in ",;"]
    has_short_rows = any(len(row) < width for row in spread(table.rows))
    has_suffixes = most(table.sample(columns.image), has_photo_suffix)
    for index, row in enumerate(table.rows):
        try:
            if len(row) != width:
                row = table.rows[index] = _fitted(list(row), width, columns, delimiter, has_suffixes)
            for i in could_spill:
                if _spills(row, i, has_short_rows):
                    label = table.column_label(i + 1)
                    raise ValueError(f"the caption seems to go on in {label}. {_use_quotes(delimiter)}")
            if has_suffixes and "." not in row[0] and index and columns.image == 0:
                _check_not_wrapped(table.rows[index - 1][-1], row[0], request)
            if "\n" in (text := "".join(row)):
                _check_no_rows_within(row, delimiter, request)
        except ValueError as error:
            raise CaptionerError(f"{table.path}, line {table.numbers[index]}: {error}") from None
        if "'" in text:
            table.rows[index] = tuple(map(unescape_cell, row))


def _fitted(cells: list[str], width: int, columns: Columns, delimiter: str, has_suffixes: bool) -> Row:
    ends_in_caption = columns.captions == (width - 1,) and delimiter != "\t"
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    if len(cells) > width:
        pieces = cells[width - 1 :]
        if not ends_in_caption or isinstance(pieces[0], Quoted) or any(map(_stands_alone, pieces[1:])):
            raise ValueError(
                f"{len(cells)} fields, but the table has {width} columns. {_use_quotes(delimiter)}"
            )
        return (*cells[: width - 1], delimiter.join(pieces))
    if len(cells) == 1 and not has_photo_suffix(cells[0]) and (has_suffixes or " " in cells[0].strip()):
        raise ValueError(WRAPPED)
    # One row of Flickr30k lacks the pipe between the caption's number and its text.
    if ends_in_caption and len(cells) == width - 1 > 1 and (parts := NUMBER_THEN_CAPTION.match(cells[-1])):
        return (*cells[:-1], *parts.groups())
    return (*cells, *[""] * (width - len(cells)))


def _stands_alone(cell: str) -> bool:
    """Whether a cell too many is more like another caption, or a split, than the rest of a sentence."""
    return isinstance(cell, Quoted) or cell[:1].isupper() or cell in SPLIT_WORDS


def _spills(row: Row, column: int, has_short_rows: bool) -> bool:
    """Whether an unquoted comma has pushed the caption's end into the next column."""
    caption, following = row[column], row[column + 1]
    if not caption or caption.rstrip().endswith(SENTENCE_ENDS) or Quoted in (type(caption), type(following)):
        return False
    if caption[-1].isdigit() and re.fullmatch(r"000\.?", following):
        return True
    if has_short_rows:  # it was typed by hand, so a full row proves nothing
        ends_sentence = following.lstrip()[:1].islower() and following.rstrip().endswith(SENTENCE_ENDS)
        if ends_sentence or (caption[-1].isdigit() and re.fullmatch(r"\d{3}\.?", following)):
            return True
    has_space_after_every_comma = all(
        cell.startswith(" ") for cell in row[1 : column + 1 if column else None]
    )
    has_letters = re.search(r"[^\W\d_]", following) is not None
    return has_letters and not has_space_after_every_comma and _continues(caption, following)


def _check_not_wrapped(previous_caption: str, name: str, request: Request) -> None:
    is_unfinished = not previous_caption.rstrip().endswith(SENTENCE_ENDS)
    if (
        is_unfinished
        and re.fullmatch(r"[^\d_/]+", name)
        and name[0].islower()
        and not request.is_photo_name(name)
    ):
        raise ValueError(WRAPPED)


def _check_no_rows_within(row: Row, delimiter: str, request: Request) -> None:
    """A caption may have line breaks, but its lines do not name photos."""
    lines = [line for cell in row if "\n" in cell for line in cell.split("\n") if delimiter in line]
    if any(request.is_photo_name(piece.strip()) for line in lines for piece in line.split(delimiter)):
        raise ValueError(UNCLOSED)


def _use_quotes(delimiter: str) -> str:
    return f"Put quotes around a caption that contains {delimiter!r}."
