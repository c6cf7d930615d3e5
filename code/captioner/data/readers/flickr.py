"""The Flickr authors' files: `name.jpg#0<tab>caption` lines, and Flickr8k's three split lists."""

import re
from collections.abc import Iterator
from pathlib import Path

from captioner.data.folders import files_in
from captioner.data.readers.entries import Entry
from captioner.data.text import read_text
from captioner.errors import CaptionerError

TOKEN_LINE = re.compile(r'\s*"?([^\t,;|#"]+\.[\w.]+)#\d+"?(?: *[\t,;|]| |$)(.*)')
QUOTED = re.compile(r'"((?:[^"]|"")*)"')  # as a spreadsheet saves a cell
SPLIT_LISTS = {
    "flickr_8k.trainimages.txt": "train",
    "flickr_8k.devimages.txt": "val",
    "flickr_8k.testimages.txt": "test",
}


def is_token_file(text: str) -> bool:
    return any(TOKEN_LINE.match(line) for line in text[:2000].split("\n"))


def read_tokens(path: Path, text: str) -> Iterator[Entry]:
    begun = False
    for number, line in enumerate(text.split("\n"), start=1):
        if match := TOKEN_LINE.match(line):
            begun = True
            place = f"{path}, line {number}"
            yield Entry(match[1], _caption(match[2].strip(), place), place)
        elif begun and line.strip(" \t,;"):
            raise CaptionerError(f"{path}, line {number}: expected 'photo.jpg#0', a tab and a caption.")


def _caption(text: str, place: str) -> str:
    if quoted := QUOTED.fullmatch(text):
        return quoted[1].replace('""', '"')
    if "\t" in text:
        raise CaptionerError(f"{place}: the caption is followed by another column. Remove it.")
    return text


def listed_splits(folder: Path) -> dict[str, str]:
    """The split of each file name, by the lists in `folder`. Empty if there are none."""
    splits: dict[str, str] = {}
    lists = {
        SPLIT_LISTS[path.name.lower()]: path for path in files_in(folder) if path.name.lower() in SPLIT_LISTS
    }
    if lists and "train" not in lists:
        raise CaptionerError(
            f"{folder} has split lists but no Flickr_8k.trainImages.txt. Add it, or remove them."
        )
    for split, path in lists.items():
        for number, line in enumerate(read_text(path).split("\n"), start=1):
            name = line.strip(' \t",;')
            if name and splits.setdefault(name, split) != split:
                raise CaptionerError(
                    f"{path}, line {number}: {name} is also in the {splits[name]} list. Keep it in one."
                )
    return splits
