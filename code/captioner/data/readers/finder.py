"""Finding the photo that a caption names, and never one in another folder than the one written."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from os.path import isfile, join
from pathlib import Path
from typing import NamedTuple

from captioner.data.folders import files_in, is_photo
from captioner.data.names import COCO_PART, WEB_ADDRESS, file_name, folded, split_of_name
from captioner.data.readers.entries import Record
from captioner.errors import CaptionerError

DEPTH = 4  # how many folders down a search goes
USUAL_FOLDERS = re.compile(
    r"images|imgs?|photos|pictures|flicke?r8k_dataset|flickr30k[_-]images", re.IGNORECASE
)
ABSOLUTE = re.compile(r"/|~/|[a-z]:/", re.IGNORECASE)
UPLOADED = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")  # what Label Studio puts before a file's name


class Written(NamedTuple):
    """What a dataset's paths say, all together."""

    names: Counter[str]  # how many paths end in each
    folders: set[str]
    any_folder_exists: bool


class PhotoFinder:
    """Finds the photos of `records` under `root`. With `root_given`, the user said that they are there."""

    def __init__(self, root: Path, records: Sequence[Record] = (), root_given: bool = False) -> None:
        self.root, self.records, self.root_given = root, records, root_given
        self.may_be_flat = root_given  # whether photos of several written folders may lie in one
        self._bases: dict[Path, list[Path]] = {}

    def knows(self, name: str) -> bool:
        """Whether any photo has this name, in whatever folder."""
        is_there = is_photo(Path(name)) and isfile(self.root / name)  # noqa: PTH113
        return is_there or folded(file_name(UPLOADED.sub("", name))) in self._by_name

    def find(self, record: Record) -> Path | None:
        home = self.root if self.root_given or record.home is None else record.home
        for start in (home,) if home == self.root else (home, self.root):
            # Plain strings first, because making a Path for every try is slow.
            holders = [base for base in self.bases(start) if isfile(join(base, record.name))]  # noqa: PTH113, PTH118
            if found := [base / record.name for base in holders]:
                path = _the_one(record, found, _have_same_content)
                return Path(os.path.normpath(path)) if ".." in record.name else path
        return self._search(record, home) or self._search_upload(record, home)

    def bases(self, start: Path) -> list[Path]:
        """The folders from which a written path may start."""
        if start not in self._bases:
            inner = [] if self.root_given else next(os.walk(start), ("", [], []))[1]
            self._bases[start] = [
                *(start / name for name in sorted(inner) if USUAL_FOLDERS.fullmatch(name)),
                start,
            ]
        return self._bases[start]

    @cached_property
    def _photos(self) -> list[Path]:
        """The least nested first."""
        return list(filter(is_photo, files_in(self.root, DEPTH)))

    def _search(self, record: Record, home: Path) -> Path | None:
        """For a name in another case or without its suffix, or a path that starts somewhere else."""
        *folders, name = folded(record.name).split("/")
        if name not in self._by_name:
            return None
        folders = [folder for folder in folders if folder not in (".", "..")]
        found = self._by_folder.get((folders[-1], name), []) if folders else self._by_name[name]
        found = [path for path in found if self._lies_as_written(path, folders, home)]
        if not found and folders and self._folder_says_nothing(record):
            found = self._by_name[name]
            if not record.name.startswith(WEB_ADDRESS):
                found = [path for path in found if path.parent in self.bases(home)]
        if home != self.root and home in self._folders:
            found = [path for path in found if path.is_relative_to(home)]
        elif record.split and record.split in self._split_folders:
            found = [path for path in found if not self._is_in_other_split(path, record.split)]
        found = [path for path in found if path.is_file()]
        # Folders below the nearest photo's own hold thumbnails or backups.
        rivals = [
            path for path in found if path.parent == found[0].parent or found[0].parent not in path.parents
        ]
        return _the_one(record, rivals, Path.samefile) if found else None

    def _search_upload(self, record: Record, home: Path) -> Path | None:
        if not UPLOADED.match(record.name):
            return None
        return self._search(replace(record, name=UPLOADED.sub("", record.name)), home)

    def _lies_as_written(self, path: Path, folders: list[str], home: Path) -> bool:
        """Whether one of the two paths ends in the other, counting `path` from a base."""
        if not folders:  # among paths that have folders, a bare name is of a photo at the top
            return not self._written.any_folder_exists or path.parent in self.bases(home)
        actual = [folded(part) for part in path.parent.parts]
        bases = [*self.bases(home), *self.bases(self.root)]
        below = [actual[len(base.parts) :] for base in bases if path.is_relative_to(base)]
        if any((base, folders[0]) in self._inner_names for base in bases):
            return folders in below  # the written path does start here
        return actual[-len(folders) :] == folders or any(
            folders[len(folders) - len(own) :] == own for own in below
        )

    def _folder_says_nothing(self, record: Record) -> bool:
        """Whether the photos have left their written folders for one folder, as on another computer."""
        names, folders, any_folder_exists = self._written
        if names[file_name(record.name)] > 1:
            return False
        if record.name.startswith(WEB_ADDRESS):
            return True
        return not any_folder_exists and bool(
            self.may_be_flat or len(folders) == 1 or ABSOLUTE.match(record.name)
        )

    def _is_in_other_split(self, path: Path, split: str) -> bool:
        folders = self._split_folders
        return not any(map(path.is_relative_to, folders[split])) and any(
            path.is_relative_to(folder) for own in folders.values() for folder in own
        )

    @cached_property
    def _written(self) -> Written:
        paths = {record.name for record in self.records}
        folders = {path.rpartition("/")[0] for path in paths}
        here = {folded(folder.name) for folder in self._folders}
        exists = any(folded(file_name(folder)) in here for folder in folders)
        return Written(Counter(map(file_name, paths)), folders, exists)

    @cached_property
    def _folders(self) -> set[Path]:
        """Those below the root with photos somewhere in them."""
        own = {path.parent for path in self._photos}
        return {folder for inner in own for folder in (inner, *inner.parents) if self.root in folder.parents}

    @cached_property
    def _inner_names(self) -> set[tuple[Path, str]]:
        return {(folder.parent, folded(folder.name)) for folder in self._folders}

    @cached_property
    def _split_folders(self) -> dict[str, list[Path]]:
        folders = defaultdict(list)
        for folder in self._folders:
            if (split := split_of_name(folder.name)) and not COCO_PART.fullmatch(folder.name):
                folders[split].append(folder)
        return dict(folders)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """Photos by name, with and without the suffix."""
        index = defaultdict(list)
        for path in self._photos:
            index[name := folded(path.name)].append(path)
            index[name.rpartition(".")[0]].append(path)
        return dict(index)

    @cached_property
    def _by_folder(self) -> dict[tuple[str, str], list[Path]]:
        """Also by their folder's name, since thousands of folders may each hold a `1.jpg`."""
        index = defaultdict(list)
        for name, paths in self._by_name.items():
            for path in paths:
                index[folded(path.parts[-2]), name].append(path)
        return dict(index)


def _have_same_content(one: Path, other: Path) -> bool:
    return filecmp.cmp(one, other, shallow=False)


def _the_one(record: Record, found: list[Path], is_same: Callable[[Path, Path], bool]) -> Path:
    for other in found[1:]:
        if not is_same(found[0], other):
            raise CaptionerError(
                f"{record.place}: {record.name} could be {found[0]} or {other}. "
                "Write its path, or name the photos' folder with --images."
            )
    return found[0]
