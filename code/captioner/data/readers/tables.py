"""Delimited text: CSV, TSV, Kaggle's `captions.txt` and Flickr30k's `results.csv`."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from captioner.data.images import IMAGE_SUFFIXES
from captioner.data.readers.columns import Columns, find_columns
from captioner.data.readers.entries import MAX_WORDS, Entry, NotCaptionsError
from captioner.errors import CaptionerError

DELIMITERS = "\t|;,"
TITLE_LINES = 30  # how far down the header may stand
SUFFIX = "(?:" + "|".join(map(re.escape, sorted(IMAGE_SUFFIXES))) + ")"
NAMES_A_PHOTO = re.compile(rf'{SUFFIX}"? *(?:[{DELIMITERS}]|$)', re.IGNORECASE | re.MULTILINE)
BARE_ROW = re.compile(rf'[^{DELIMITERS}]+{SUFFIX}"? *([{DELIMITERS}])', re.IGNORECASE)
NUMBER_THEN_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)")

Row = tuple[int, list[str]]  # its first line's number, and its cells


def read_table(path: Path, text: str) -> Iterator[Entry]:
    lines = text.split("\n")
    start, delimiter, header, columns = _layout(path, lines)
    for number, cells in _rows(path, lines, start, delimiter):
        if not "".join(cells).strip() or cells == header:
            continue
        place = f"{path}, line {number}"
        cells = _fitted(cells, len(header), columns, delimiter, place)
        split = "" if columns.split is None else cells[columns.split]
        given_id = "" if columns.id is None else cells[columns.id].strip()
        photo_id = int(given_id) if re.fullmatch("[0-9]{1,18}", given_id) else given_id or None
        for caption in [cells[i] for i in columns.captions if cells[i].strip()] or [""]:
            yield Entry(cells[columns.image], caption, place, split, photo_id)


def _layout(path: Path, lines: list[str]) -> tuple[int, str, list[str], Columns]:
    """The index of the first row of data, the delimiter, the header and what its columns hold."""
    for index, line in enumerate(line[:5000] for line in lines[:TITLE_LINES]):
        if bare := BARE_ROW.match(line):
            cells = next(csv.reader([line], delimiter=bare[1], skipinitialspace=True))
            has_other_header = index > 0 and bare[1] in lines[index - 1]
            if len(cells) == 2 and not cells[1].strip().isdigit() and not has_other_header:
                return index, bare[1], cells[:1] * 2, Columns(image=0, captions=(1,))
            break
        for delimiter in DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            while header and not header[-1].strip():
                header.pop()
            if columns := find_columns(header):
                return index + 1, delimiter, header, columns
    raise NotCaptionsError(
        f"{path}, line 1: found no header with an image and a caption column. "
        "Begin the file with a line such as 'image,caption'."
    )


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> list[Row]:
    if delimiter in ",;":
        return list(_quoted_rows(path, lines, start, delimiter, strict=False))
    try:
        return list(_quoted_rows(path, lines, start, delimiter, strict=True))
    except CaptionerError:  # scripts write tabs and pipes with no quoting, so a quote is just a character
        return [(number, line.split(delimiter)) for number, line in enumerate(lines[start:], start + 1)]


def _quoted_rows(path: Path, lines: list[str], start: int, delimiter: str, strict: bool) -> Iterator[Row]:
    ended = (line.rstrip(" ") + "\n" for line in lines[start:])
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = start + 1
    try:
        for cells in reader:
            following = start + reader.line_num + 1
            if following > number + 1 and any(_swallowed_rows(cell) for cell in cells):
                raise CaptionerError(
                    f'{path}, line {number}: a quote (") is never closed. Close or remove it.'
                )
            yield number, cells
            number = following
    except csv.Error as error:
        raise CaptionerError(
            f'{path}, line {number}: a quote (") is never closed, or a caption is over {MAX_WORDS:,} words.'
        ) from error


def _swallowed_rows(cell: str) -> bool:
    return "\n" in cell.strip() and NAMES_A_PHOTO.search(cell) is not None


def _fitted(cells: list[str], width: int, columns: Columns, delimiter: str, place: str) -> list[str]:
    """The row with exactly `width` cells."""
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    ends_in_caption = columns.captions == (width - 1,)
    if len(cells) > width:
        if not ends_in_caption:
            raise CaptionerError(
                f"{place}: {len(cells)} fields, but the header has {width}. "
                f"Put quotes around a caption that contains {delimiter!r}."
            )
        return [*cells[: width - 1], f"{delimiter} ".join(cells[width - 1 :])]
    # One row of Flickr30k lacks the pipe between the caption's number and its text.
    if ends_in_caption and len(cells) == width - 1 > 1 and (parts := NUMBER_THEN_CAPTION.match(cells[-1])):
        return [*cells[:-1], *parts.groups()]
    return cells + [""] * (width - len(cells))
