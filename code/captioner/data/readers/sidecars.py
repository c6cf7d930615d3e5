"""One text file a photo, one caption a line: beside the photo, or in PASCAL 1K's `sentence` folder."""

import re
from collections.abc import Mapping
from pathlib import Path

from captioner.data.dataset import Choices
from captioner.data.folders import files_in, is_photo
from captioner.data.names import folded
from captioner.data.readers.entries import CaptionEntry, Reading, ReadingPart, most
from captioner.data.readers.finder import DEPTH
from captioner.data.text_files import decode_files

SUFFIXES = (".txt", ".caption")
ONLY_NUMBERS = re.compile(r"[\d\s.,e-]+")  # as in the label files of object detectors


def beside_photos(
    folder: Path, files: list[Path], photo_folder: Path, choices: Choices
) -> tuple[list[Reading], set[Path]]:
    """The readings, and every file that belongs to one photo, as `dog.txt` and `dog.jpg.txt` do to `dog.jpg`.

    `.txt` and `.caption` files are one reading, unless a photo has both.
    """
    texts = {
        folded(path.relative_to(folder).as_posix()): path for path in files if path.suffix.lower() in SUFFIXES
    }
    paths = filter(is_photo, files_in(photo_folder, DEPTH) if texts else ())
    photos = [path.relative_to(photo_folder).as_posix() for path in paths]
    kinds: dict[str, dict[str, Path]] = {}  # for each suffix, the file of each photo
    for suffix in [choices.caption_column] if choices.caption_column in SUFFIXES else SUFFIXES:
        for photo in photos:
            stem = photo.rpartition(".")[0]
            if text := texts.get(folded(photo + suffix)) or texts.get(folded(stem + suffix)):
                kinds.setdefault(suffix, {})[photo] = text
    used = {text for kind in kinds.values() for text in kind.values()}
    together = {photo: text for kind in kinds.values() for photo, text in kind.items()}
    if together and len(together) == sum(map(len, kinds.values())):
        kinds = {" and ".join(kinds): together}
    readings = []
    for suffix, kind in kinds.items():
        reading = _reading(f"the {suffix} files beside the photos", folder, kind, choices)
        reading.uncaptioned = [photo for photo in photos if photo not in kind]
        captions = [entry.caption for entry in reading.parts[0].entries if entry.caption]
        if captions and not most(captions, ONLY_NUMBERS.fullmatch):
            readings.append(reading)
    return readings, used


def pascal(folder: Path, choices: Choices) -> Reading | None:
    """`sentence/cat/2008_000116.txt` describes `cat/2008_000116.jpg`, wherever the photos are."""
    texts = {
        text.relative_to(folder / name).with_suffix(".jpg").as_posix(): text
        for name in ("sentence", "sentences")
        for text in files_in(folder / name, DEPTH)
        if text.suffix.lower() == ".txt"
    }
    return _reading("the .txt files in sentence/", folder, texts, choices) if texts else None


def _reading(label: str, folder: Path, files: Mapping[str, Path], choices: Choices) -> Reading:
    texts, guess = decode_files(list(files.values()), choices.encoding)
    entries = []
    for (photo, path), text in zip(files.items(), texts, strict=True):
        lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
        entries += [
            CaptionEntry(photo, line, f"{path}, line {number}") for number, line in lines or [(1, "")]
        ]
    details = [guess] if guess else []
    return Reading(label, list(files.values()), [ReadingPart(entries, folder)], details, is_sidecars=True)
