"""One text file a photo, one caption a line: beside the photo, or in PASCAL 1K's `sentence` folder."""

from collections.abc import Iterator
from pathlib import Path

from captioner.data.folders import files_in, is_photo
from captioner.data.readers.entries import Entry, report_skipped
from captioner.data.readers.finder import DEPTH
from captioner.data.text import read_text


def beside_photos(folder: Path, images: Path) -> Iterator[Entry]:
    """`dog.txt` or `dog.jpg.txt` describes `dog.jpg`."""
    texts = {str(path.relative_to(folder)).lower(): path for path in _text_files(folder)}
    photos = [path.relative_to(images) for path in files_in(images, DEPTH) if is_photo(path)]
    bare = []
    for photo in photos:
        text = texts.get(f"{photo}.txt".lower()) or texts.get(f"{photo.with_suffix('')}.txt".lower())
        if text:
            yield from _lines(text, photo.as_posix())
        else:
            bare.append(str(photo))
    if len(bare) < len(photos):
        report_skipped("photo(s) with no .txt file", bare)


def pascal(folder: Path) -> Iterator[Entry]:
    """`sentence/cat/2008_000116.txt` describes `cat/2008_000116.jpg`, wherever the photos are."""
    for name in ("sentence", "sentences"):
        for text in _text_files(folder / name):
            yield from _lines(text, text.relative_to(folder / name).with_suffix(".jpg").as_posix())


def _text_files(folder: Path) -> list[Path]:
    return [path for path in files_in(folder, DEPTH) if path.suffix.lower() == ".txt"]


def _lines(path: Path, name: str) -> Iterator[Entry]:
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    for number, line in lines or [(1, "")]:
        yield Entry(name, line, f"{path}, line {number}")
