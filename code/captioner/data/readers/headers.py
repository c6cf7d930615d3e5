"""Finding where a delimited table begins, its delimiter, and its header if it has one."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from captioner.data.names import SUFFIX, has_photo_suffix
from captioner.data.readers.columns import is_caption_name, is_image_name, key_of
from captioner.data.readers.entries import NotCaptionsError, Request, most
from captioner.data.readers.rows import SPACE, cells_of, trimmed

DELIMITERS = "\t|;,"
TITLE_LINES = 30  # how far down the table may begin
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\s,;]*', re.IGNORECASE)  # Excel's
PHOTO_FIRST = rf'\s*"?[^{DELIMITERS}]+?{SUFFIX}(?:#\w+)*"?'
FIRST_DELIMITER = re.compile(rf"{PHOTO_FIRST} *([{DELIMITERS}])|{PHOTO_FIRST}:? +\S", re.IGNORECASE)


class Layout(NamedTuple):
    skip: int  # lines above the first row of data
    delimiter: str
    header: list[str]  # empty if there is none
    is_guess: bool = False  # nothing shows that the text is a table of photos


def find_layout(path: Path, text: str, request: Request) -> Layout:
    """The first line that is a header with known names, or a row that names a photo, decides."""
    lines = [line[:5000] for line in text[:500_000].split("\n", TITLE_LINES)[:TITLE_LINES]]
    declared = SEPARATOR_LINE.fullmatch(lines[0])
    if declared and declared[1] in DELIMITERS:
        delimiters, lines = declared[1], ["", *lines[1:]]
    else:
        delimiters = DELIMITERS
    flagged = request.choices
    headers: list[Layout] = []  # lines that could be a header, though their names are unknown
    for index, line in enumerate(lines):
        first = FIRST_DELIMITER.match(line)
        cuts = {d: trimmed(cells_of(line, d)) for d in ([first[1]] if first and first[1] else delimiters)}
        cuts = {delimiter: cells for delimiter, cells in cuts.items() if len(cells) > 1}
        for delimiter, cells in cuts.items():
            if any(map(has_photo_suffix, cells)):
                above = [header for header in headers if header.delimiter == delimiter]
                return _likeliest(above) if above else Layout(index, delimiter, [])
            has_image = _has(cells, flagged.image_column, is_image_name)
            if has_image and _has(cells, flagged.caption_column, is_caption_name):
                return Layout(index + 1, delimiter, cells)
        is_spaced = first and not first[1] and most(filter(str.strip, lines[index:]), FIRST_DELIMITER.match)
        if is_spaced and not any(map(_known_names, headers)):
            return Layout(index, SPACE, [])
        headers += [Layout(index + 1, d, cells) for d, cells in cuts.items() if _could_be_header(cells)]
    return _layout_of_ids(path, lines, delimiters, headers, request)


def _layout_of_ids(
    path: Path, lines: list[str], delimiters: str, headers: list[Layout], request: Request
) -> Layout:
    """Photos that are named without their suffix can be told from other words only by existing."""
    filled = [(index, line) for index, line in enumerate(lines) if line.strip(f" {DELIMITERS}")]
    for delimiter in (*delimiters, SPACE):
        names = {
            index: cells_of(line, delimiter)[0].strip() for index, line in filled if delimiter in line.strip()
        }
        known = [index for index, name in names.items() if request.is_photo_name(name)]
        # A text that begins "A dog" is not about a.jpg.
        is_one_word = len({names[index] for index in known}) == 1 and names[known[0]].isalpha()
        if known and 2 * len(known) >= len(filled) and not (delimiter == SPACE and is_one_word):
            above = [own for own in headers if own.delimiter == delimiter and own.skip <= known[0]]
            named = [own for own in above if _known_names(own) or request.choices.caption_column]
            return _likeliest(named) if named else Layout(filled[0][0], delimiter, [])
    if headers:
        return _likeliest(headers[::-1])._replace(is_guess=True)
    raise NotCaptionsError(
        f"{path}, line 1: found no header, and no line that begins with a photo's name. "
        "Begin the file with a line such as 'image,caption', or name the photos' folder with --images."
    )


def _has(cells: list[str], flagged: str | None, is_usual_name: Callable[[str], bool]) -> bool:
    if flagged and not flagged.replace(",", "").isdigit():
        return any(key_of(name) in map(key_of, cells) for name in (flagged, *flagged.split(",")))
    return any(map(is_usual_name, cells))


def _could_be_header(cells: list[str]) -> bool:
    """Unlike a title such as `My photos, 2024`."""
    return not any(cell.isdigit() for cell in cells) and most(cells, lambda cell: len(cell.split()) <= 3)


def _known_names(layout: Layout) -> int:
    return sum(is_image_name(name) or is_caption_name(name) for name in layout.header)


def _likeliest(headers: list[Layout]) -> Layout:
    """The one with the most known names, and of those the last."""
    return max(reversed(headers), key=_known_names)
