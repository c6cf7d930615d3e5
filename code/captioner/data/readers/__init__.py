"""Datasets, recognised from a folder or a caption file. `docs/your-data.md` describes the formats."""

from dataclasses import replace
from pathlib import Path

from captioner.data.dataset import Photo
from captioner.data.readers import flickr, layouts, splits
from captioner.data.readers.entries import Record, gather, report_skipped
from captioner.data.readers.finder import PhotoFinder
from captioner.errors import CaptionerError

CAPTION_FOLDERS = ("annotations", "flickr8k_text")  # these lie beside the photos' folder, not above it


def read_dataset(
    source: Path, images: Path | None = None, limit: int | None = None, **choices: str | None
) -> list[Photo]:
    """The photos of a dataset, each in one split. `images` is their folder, if they lie elsewhere."""
    if limit is not None and limit < 1:
        raise CaptionerError(f"--limit must be at least 1, not {limit}.")
    photos, home = _photos(source, images)
    if listed := flickr.listed_splits(source if source.is_dir() else home) or flickr.listed_splits(home):
        photos = _listed(photos, listed, source)
    photos = splits.completed(photos)
    return photos if limit is None else splits.limited(photos, limit)


def read_photos(source: Path, images: Path | None = None, **choices: str | None) -> list[Photo]:
    """Every captioned photo in file order, for a caller that has a split rule of its own."""
    return _photos(source, images)[0]


def read_references(path: Path) -> dict[int | str, list[str]]:
    """The captions of each image id. The photos need not be there."""
    return {record.id: record.captions for record in _records(path, None)[0]}


def _records(source: Path, images: Path | None) -> tuple[list[Record], Path]:
    """What the captions say, and the folder that holds them."""
    if not source.exists():
        raise CaptionerError(f"{source} does not exist. Give a dataset's folder or its caption file.")
    entries, home = (
        layouts.read_folder(source, images) if source.is_dir() else (layouts.read_file(source), source.parent)
    )
    records = gather(entries)
    if not records:
        raise CaptionerError(f"{source} holds no captions.")
    return records, home


def _photos(source: Path, images: Path | None) -> tuple[list[Photo], Path]:
    if images is not None and not images.is_dir():
        raise CaptionerError(f"--images: {images} is not a folder.")
    records, home = _records(source, images)
    finder = (
        PhotoFinder(_absolute(images), records, usual=()) if images else PhotoFinder(_root(source), records)
    )
    photos: dict[Path, Photo] = {}
    missing = []
    for record in records:
        path = finder.find(record)
        if path is None:
            missing.append(f"{record.name} ({record.place})")
        elif path in photos:
            photos[path] = _merged(photos[path], record)
        else:
            photos[path] = Photo(path, record.split, tuple(record.captions), record.id)
    if not photos:
        raise CaptionerError(
            f"None of the {len(records)} captioned photos, such as {records[0].name}, is in {finder.root}. "
            "Put them there, or name their folder with --images."
        )
    report_skipped("missing photo(s)", missing)
    return list(photos.values()), home


def _merged(photo: Photo, record: Record) -> Photo:
    """One photo whose name is spelt in two ways."""
    if photo.split and record.split and photo.split != record.split:
        raise CaptionerError(f"{record.place}: {record.name} is also in {photo.split}. Keep it in one split.")
    return replace(photo, split=photo.split or record.split, captions=(*photo.captions, *record.captions))


def _listed(photos: list[Photo], listed: dict[str, str], source: Path) -> list[Photo]:
    names = [str(photo.id) if photo.id in listed else photo.path.name for photo in photos]
    kept = [
        replace(photo, split=listed[name])
        for photo, name in zip(photos, names, strict=True)
        if name in listed
    ]
    if not kept:
        raise CaptionerError(
            f"The Flickr8k split lists name none of the photos of {source}. Remove the lists."
        )
    report_skipped("photo(s) in no split list", [name for name in names if name not in listed])
    return kept


def _root(source: Path) -> Path:
    folder = _absolute(source if source.is_dir() else source.parent)
    return folder.parent if folder.name.lower() in CAPTION_FOLDERS else folder


def _absolute(path: Path) -> Path:
    """Links stay as they are, because what lies beside a link does not lie beside its target."""
    return path.resolve() if ".." in path.parts else path.absolute()
