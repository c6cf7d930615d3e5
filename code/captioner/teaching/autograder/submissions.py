"""Finding the submissions of a class, and the code and the checkpoints in each, in folders and zip files."""

import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .parts import COURSE_MODULES

KINDS = ("rnn", "transformer")
COURSE_CLASSES = re.compile(rb"AttentionMatrix|RNNDecoder|ImageCaptionModel")
NOT_HANDED_IN = re.compile(r"\..*|__MACOSX|__pycache__|site-packages|node_modules")
MOST_BYTES, MOST_FILES = 4 << 30, 100_000  # in one archive, once unpacked


class Unreadable(Exception):
    """A submission that cannot be graded at all. The message is for the student."""


class Submission(NamedTuple):
    code: Path
    checkpoints: dict[str, Path | None]
    notes: list[str]


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def unpack(archive: Path, folder: Path) -> Path:
    """All stays inside `folder`: `ZipFile.extract` drops `..` and drives from paths, and makes no links."""
    try:
        with zipfile.ZipFile(archive) as opened_zip:
            members = opened_zip.infolist()
            if len(members) > MOST_FILES or sum(member.file_size for member in members) > MOST_BYTES:
                raise ValueError(f"it holds more than {MOST_BYTES >> 30} GB or {MOST_FILES:,} files")
            folder.mkdir(parents=True, exist_ok=True)
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as some Windows tools write it
                opened_zip.extract(member, folder)
    except Exception as error:  # a damaged archive can raise almost anything
        raise Unreadable(f"{archive.name} cannot be unpacked: {error}.") from None
    return folder


def members_of_class(folder: Path) -> list[Path]:
    """The submissions in `folder`, or none if `folder` is itself one submission."""
    children = sorted(child for child in folder.iterdir() if not NOT_HANDED_IN.fullmatch(child.name))
    has_own_layout = any(child.name in ("code", "rnn_model", "transformer_model") for child in children)
    if has_own_layout or _likeness(folder):
        return []
    members = [child for child in children if child.is_dir() or is_zip(child)]
    with_work = list(filter(_holds_work, members))
    return members if len(with_work) > 1 or any(map(is_zip, with_work)) else []


def opened(path: Path, scratch: Path) -> Submission:
    """Look for the code in `path`. Archives are unpacked into `scratch`."""
    root = unpack(path, scratch / "0") if is_zip(path) else path
    if not _code_folders(root) and (archives := _zips(root)):  # some sites wrap each upload in a folder
        root = scratch / "1"
        for archive in archives:
            unpack(archive, root / archive.stem)
    root = root.resolve()
    candidates = _code_folders(root)
    if not candidates:
        raise Unreadable("There is no transformer.py, decoder.py or model.py of this assignment in it.")
    code = candidates[0]
    others = [other for other in candidates if not other.is_relative_to(code)]
    notes = []
    if others:
        names = ", ".join(str(other.relative_to(root)) for other in others[:3])
        notes.append(f"Graded the code in {code.relative_to(root)}, and not that in {names}.")
    # Where the code's own folder was named, the checkpoints lie beside it.
    beside = [code.parent / f"{kind}_model" for kind in KINDS] if path.resolve().name == "code" else []
    folders = [folder for folder in [*_folders(root), *beside] if folder.is_dir()]
    folders.sort(key=lambda folder: len(Path(os.path.relpath(folder, code.parent)).parts))  # nearest first
    found = {kind: next((each for each in folders if each.name == f"{kind}_model"), None) for kind in KINDS}
    return Submission(code, found, notes)


def _holds_work(path: Path) -> bool:
    """Whether it may be a student's work, unlike a folder of data or an archive of a checkpoint."""
    if path.is_dir():
        return bool(_code_folders(path)) or any(map(_holds_work, _zips(path)))
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith((".py", ".zip")) for name in archive.namelist())
    except (OSError, ValueError, zipfile.BadZipFile):
        return True  # a damaged upload still gets its row in the gradebook


def _folders(root: Path) -> Iterator[Path]:
    for folder, inner, _ in os.walk(root):
        inner[:] = sorted(name for name in inner if not NOT_HANDED_IN.fullmatch(name))
        yield Path(folder)


def _zips(root: Path) -> list[Path]:
    return [file for folder in _folders(root) for file in sorted(folder.glob("[!.]*")) if is_zip(file)]


def _code_folders(root: Path) -> list[Path]:
    """The likeliest first: the most complete, then one called `code`, then the least deep."""
    likeness = {folder: _likeness(folder) for folder in _folders(root)}
    found = [folder for folder, score in likeness.items() if score]
    return sorted(found, key=lambda folder: (-likeness[folder], folder.name != "code", len(folder.parts)))


def _likeness(folder: Path) -> int:
    """How many of the three files `folder` has, or 0 if they are some other project's."""
    files = [file for name in COURSE_MODULES if os.path.isfile(file := folder / f"{name}.py")]  # noqa: PTH113
    try:
        is_ours = len(files) == 3 or any(COURSE_CLASSES.search(file.read_bytes()) for file in files)
    except OSError:
        return 0
    return len(files) * is_ours
