"""Splits that a dataset gives by naming its files and folders after them, or by listing their photos."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from captioner.console import notice
from captioner.data.dataset import Photo
from captioner.data.folders import absolute, files_in
from captioner.data.names import COCO_PART, EVAL, folded, photo_name, splits_of_names, without_suffix
from captioner.data.readers.entries import first_few, report_skipped
from captioner.data.text_files import decode_file

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst")


class SplitNames:
    """The split that a file or folder of the dataset in `root` is named after. Each folder is listed once."""

    def __init__(self, root: Path) -> None:
        self.root = absolute(root)
        self._of_folder: dict[Path, str] = {}
        self._listings: dict[Path, tuple[dict[str, str], dict[str, str]]] = {}

    def of_file(self, path: Path) -> str:
        path = absolute(path)
        return self._listing(path.parent)[1].get(path.stem) or self.of_folder(path.parent)

    def of_folder(self, folder: Path) -> str:
        """By the outermost folder that says one, since `test/train` holds test photos of trains."""
        if folder not in self._of_folder:
            self._of_folder[folder] = self._find(folder)
        return self._of_folder[folder]

    def _find(self, folder: Path) -> str:
        if folder in self.root.parents or folder == folder.parent:
            return ""
        siblings = self._listing(folder.parent)[0]
        split = siblings.get(folder.name, "")
        if folder == self.root:  # people call any trial `test`, so this counts only beside another split
            return split if len(set(siblings.values())) > 1 else ""
        return self.of_folder(folder.parent) or split

    def _listing(self, folder: Path) -> tuple[dict[str, str], dict[str, str]]:
        """The splits among its folders, and among its files' stems."""
        if folder not in self._listings:
            _, folders, files = next(os.walk(folder), ("", [], []))
            stems = (name.rpartition(".")[0] for name in files)
            self._listings[folder] = splits_of_names(folders), splits_of_names(stems)
        return self._listings[folder]


def by_folders(photos: list[Photo], root: Path) -> list[Photo] | None:
    """The photos, each in the split of its folder. None if the folders are not splits."""
    names = SplitNames(root)
    of_folder = cache(lambda folder: names.of_folder(Path(folder)))
    splits = [of_folder(os.path.dirname(photo.path)) for photo in photos]  # noqa: PTH120 - for speed
    found = set(splits)
    is_a_class = found == {"train", ""}  # beside `car` and `bus`
    if found == {""} or is_a_class:
        return None
    if len(found) == 1 and COCO_PART.fullmatch(photos[0].path.parent.name):  # one of COCO's downloads
        return None
    return [replace(photo, split=split) for photo, split in zip(photos, splits, strict=True)]


def lists_in(folder: Path) -> dict[Path, str]:
    """Files such as `test.txt` and `Flickr_8k.testImages.txt`, which may list a split's photos."""
    files = [path for path in files_in(folder) if path.suffix.lower() in LIST_SUFFIXES]
    splits = splits_of_names(path.stem for path in files)
    return {path: splits[path.stem] for path in files if path.stem in splits}


def by_lists(photos: list[Photo], lists: Mapping[Path, str], encoding: str | None) -> list[Photo] | None:
    """The photos, each in the split whose file lists it. None if `lists` hold none of them out."""
    listed: dict[str, set[str]] = {}
    for path, split in lists.items():
        for line in decode_file(path, encoding)[0].split("\n"):
            first_cell = re.split("[,;\t]", line, maxsplit=1)[0].strip(' "')
            listed.setdefault(folded(photo_name(first_cell)), set()).add(split)
    splits = [_listed_in(photo, listed) for photo in photos] if listed else []
    found = set().union(*splits)
    if found <= {"train"}:
        return None
    placed, shared = [], []
    for photo, own in zip(photos, splits, strict=True):
        placed.append(replace(photo, split=earliest(own or {""})))
        shared += [photo.path.name] if len(own) > 1 else []
    report_shared(shared)
    if "train" not in found:
        return placed
    report_skipped("photo(s) in no split list", [photo.path.name for photo in placed if not photo.split])
    return [photo for photo in placed if photo.split]


def _listed_in(photo: Photo, listed: dict[str, set[str]]) -> set[str]:
    parts = folded(photo.path.as_posix()).split("/")
    names = ["/".join(parts[start:]) for start in range(len(parts))]
    for name in (*names, *map(without_suffix, names), folded(str(photo.id))):
        if name in listed:
            return listed[name]
    return set()


def earliest(splits: Iterable[str]) -> str:
    """Where a photo stays that these splits share. It must not be scored if it was trained on."""
    return min(splits, key=("train", "val", EVAL, "test", "").index)


def report_shared(names: Sequence[str]) -> None:
    if names:
        notice(
            f"{len(names):,} photo(s) are in two splits: {first_few(names)}. "
            "Each stays in the first of train, val and test, and is left out of the other's scores."
        )


def with_eval_placed(photos: list[Photo]) -> list[Photo]:
    """`eval` is the test split, unless there is one."""
    found = {photo.split for photo in photos}
    if EVAL not in found:
        return photos
    split = "val" if "test" in found else "test"
    return [replace(photo, split=split) if photo.split == EVAL else photo for photo in photos]
