"""Sidecars: a small file beside each photo that holds its caption, as plain text or as XMP."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from captioner.data import xmp
from captioner.data.folders import files_in, is_photo
from captioner.data.text_files import read_text
from captioner.errors import CaptionerError
from captioner.files import atomic_file


def content(caption: str, kind: str, existing: bytes = b"") -> bytes:
    """A sidecar of `kind`, "txt" or "xmp". The other fields of an `existing` XMP file stay."""
    return xmp.with_caption(caption, existing) if kind == "xmp" else f"{caption}\n".encode()


def names_for(photos: Iterable[str], kind: str, existing: Iterable[str] = ()) -> dict[str, str]:
    """The name of the sidecar of each of a folder's photos. `existing` names the files already there.

    `dog.jpg` gets `dog.txt`. It gets `dog.jpg.txt` if that exists, or if `dog.txt` would fit another photo.
    Case is ignored, as Windows and macOS ignore it.
    """
    stems = {photo: Path(photo).stem for photo in photos}
    claims = Counter(name.lower() for photo, stem in stems.items() for name in {photo, stem})
    spellings = {name.lower(): name for name in existing}
    names = {}
    for photo, stem in stems.items():
        short, full = f"{stem}.{kind}", f"{photo}.{kind}"
        name = full if claims[stem.lower()] > 1 or full.lower() in spellings else short
        case_matters = claims[photo.lower()] > 1  # dog.jpg beside dog.JPG
        names[photo] = name if case_matters else spellings.get(name.lower(), name)
    return names


def names_beside(photos: Iterable[Path], kind: str) -> dict[Path, str]:
    """Each photo's sidecar, by its name in the photo's folder. The folder's other photos count too."""
    folders = defaultdict(list)
    for photo in photos:
        folders[photo.parent].append(photo)
    found: dict[Path, str] = {}
    for folder, own in folders.items():
        files = files_in(folder)
        neighbours = [path.name for path in (*own, *filter(is_photo, files))]
        names = names_for(neighbours, kind, existing=[path.name for path in files])
        found |= {photo: names[photo.name] for photo in own}
    return found


def read(path: Path) -> str:
    """The caption in a sidecar, or "" if it has none."""
    try:
        return xmp.caption_in(path.read_bytes()) if _kind(path) == "xmp" else read_text(path)
    except (CaptionerError, OSError):
        return ""


def write(path: Path, caption: str) -> None:
    with atomic_file(path) as scratch:
        try:
            scratch.write_bytes(content(caption, _kind(path), path.read_bytes() if path.exists() else b""))
        except CaptionerError as error:
            raise CaptionerError(f"{path} was left alone: {error}. Move it away to get a new one.") from None
        if path.exists():
            shutil.copymode(path, scratch)


def _kind(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
