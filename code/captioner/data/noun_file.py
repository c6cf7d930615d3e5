"""The file of `--nouns`: a table with the column `noun`, and perhaps `plural`, `broader` and `frequency`."""

import re
from pathlib import Path

from captioner.data.nouns import Noun
from captioner.data.readers.rows import read_rows
from captioner.data.text_files import read_text
from captioner.errors import CaptionerError

COLUMNS = ("noun", "plural", "broader", "frequency")


def read_nouns(path: Path) -> list[Noun]:
    text = read_text(path).lstrip("\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = read_rows(path, text, delimiter)
    header = [name.strip().lower() for name in next(rows, (0, []))[1]]
    if "noun" not in header:
        raise CaptionerError(f"{path} has no column `noun`. Begin it with the line: {','.join(COLUMNS)}")
    nouns: dict[str, Noun] = {}
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        name, plural, broader, frequency = (" ".join(row.get(column, "").split()) for column in COLUMNS)
        if "".join(cells[len(header) :]).strip():
            raise CaptionerError(f"{path}, line {line} has more cells than the first line has columns.")
        if not re.fullmatch(r"(\d([.,]\d*)?)?", frequency):
            raise CaptionerError(f"{path}, line {line}: give a frequency from 0 to 9, not {frequency!r}.")
        if name in nouns:
            raise CaptionerError(f"{path}, line {line}: {name!r} is listed twice. Keep one.")
        if name:
            nouns[name] = Noun(name, plural or name, broader, float(frequency.replace(",", ".") or 0))
    if not nouns:
        raise CaptionerError(f"{path} lists no noun. Add one a line.")
    for noun in nouns.values():
        _check_broader(noun, nouns, path)
    return list(nouns.values())


def _check_broader(noun: Noun, nouns: dict[str, Noun], path: Path) -> None:
    met = {noun.name}
    while noun.broader:
        if noun.broader not in nouns:
            raise CaptionerError(f"{path}: {noun.broader!r} is broader than {noun.name!r}. List it too.")
        if noun.broader in met:
            raise CaptionerError(f"{path}: {noun.broader!r} is broader than itself. Break that circle.")
        noun = nouns[noun.broader]
        met.add(noun.name)
