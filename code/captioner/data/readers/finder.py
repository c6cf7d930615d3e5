"""Finding the photo that a caption names."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from captioner.data.folders import files_in, is_photo
from captioner.data.readers.entries import Record, file_name
from captioner.errors import CaptionerError

DEPTH = 4  # how many folders down a search goes
USUAL_FOLDERS = ("Images", "images", "Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k_images")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class PhotoFinder:
    """Finds photos under `root`: by their path as written, or else by their name in any case."""

    def __init__(self, root: Path, records: Sequence[Record], usual: Sequence[str] = USUAL_FOLDERS) -> None:
        self.root = root
        self.folders = [folder for folder in (*(root / name for name in usual), root) if folder.is_dir()]
        self.uses = Counter(file_name(record.name) for record in records)

    def find(self, record: Record) -> Path | None:
        for folder in self.folders:
            if os.path.isfile(path := folder / record.name):  # noqa: PTH113 - Path.is_file raises on long names
                return Path(os.path.normpath(path)) if ".." in record.name else path
        name = file_name(record.name)
        found = self._by_name.get(_key(name), [])
        in_its_folder = [path for path in found if _key(path.as_posix()).endswith(_key(f"/{record.name}"))]
        if in_its_folder or self.uses[name] > 1:
            found = in_its_folder
        nearest = [path for path in found if len(path.parts) == len(found[0].parts)]
        if len({path.resolve() for path in nearest}) > 1:
            raise CaptionerError(
                f"{record.place}: {record.name} could be {nearest[0]} or {nearest[1]}. "
                "Write its path, or name the photos' folder with --images."
            )
        return nearest[0] if nearest and nearest[0].is_file() else None

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """Photos by name, with and without the extension, the least nested first."""
        index = defaultdict(list)
        for path in filter(is_photo, files_in(self.root, DEPTH)):
            index[_key(path.name)].append(path)
            index[_key(path.stem)].append(path)
        return index
