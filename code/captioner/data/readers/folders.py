"""Looking through a dataset's folders, and finding the photo that a caption names."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from captioner.data.images import IMAGE_SUFFIXES, LITTER_FOLDERS
from captioner.data.readers.entries import Record, file_name
from captioner.errors import CaptionerError

DEPTH = 4  # how many folders down a search goes
USUAL_FOLDERS = ("Images", "images", "Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k_images")


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def levels(folder: Path, depth: int) -> Iterator[list[Path]]:
    """The files in `folder`, then those one folder down, and so on. Follows links and ignores litter."""
    folders, seen = [folder], set()
    for _ in range(depth + 1):
        files: list[Path] = []
        below: list[Path] = []
        for parent in folders:
            if parent.resolve() in seen or not (parent.is_dir() and os.access(parent, os.R_OK | os.X_OK)):
                continue
            seen.add(parent.resolve())
            for item in sorted(os.scandir(parent), key=lambda item: item.name):
                if not item.name.startswith((".", "~$", *LITTER_FOLDERS)):
                    (below if item.is_dir() else files).append(parent / item.name)
        yield files
        folders = below


def files_in(folder: Path, deep: bool = False) -> list[Path]:
    return [path for files in levels(folder, DEPTH if deep else 0) for path in files]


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
        for path in filter(is_photo, files_in(self.root, deep=True)):
            index[_key(path.name)].append(path)
            index[_key(path.stem)].append(path)
        return index
