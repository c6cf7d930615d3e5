"""Looking through users' folders, without the litter that their systems leave there."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from captioner.console import notice_once
from captioner.data.images import IMAGE_SUFFIXES
from captioner.errors import CaptionerError

LITTER = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN")  # how its names begin


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def absolute(path: Path) -> Path:
    """Links stay as they are, because what lies beside a link does not lie beside its target."""
    return path.resolve() if ".." in path.parts else path.absolute()


def find_images(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths`, and the images anywhere under its folders, each folder's in sorted order."""
    found: list[Path] = []
    seen: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise CaptionerError(f"{path} does not exist. Give an image or a folder of images.")
        found += sorted(filter(is_photo, chain(*levels(path, seen)))) if path.is_dir() else [path]
    return list(dict.fromkeys(found))


def files_in(folder: Path, depth: int = 0) -> list[Path]:
    """Those at most `depth` folders down, the least nested first."""
    return list(chain(*islice(levels(folder), depth + 1)))


def levels(folder: Path, seen: set[Path] | None = None) -> Iterator[list[Path]]:
    """The files in `folder`, then those one folder down, and so on. Links lead to each folder only once."""
    folders, seen = [folder] if folder.is_dir() else [], set() if seen is None else seen
    while folders:
        files: list[Path] = []
        below: list[Path] = []
        for parent in folders:
            if parent.resolve() not in seen:
                seen.add(parent.resolve())
                own_folders, own_files = _listing(parent)
                below += own_folders
                files += own_files
        yield files
        folders = below


def _listing(folder: Path) -> list[list[Path]]:
    """Its folders, and its files."""
    _, *kinds = next(os.walk(folder, onerror=_report), (folder, [], []))
    return [[folder / name for name in sorted(names) if not name.startswith(LITTER)] for names in kinds]


def _report(error: OSError) -> None:
    notice_once(f"Skipped the folder {error.filename}: {error.strerror}.")
