"""Datasets, recognised from a folder or a caption file. `docs/your-data.md` describes the formats.

`layouts` chooses the files, `delimited` and `objects` turn one into a table, `columns` chooses its columns,
and `finder` finds the photos. Each gathers the readings that fit, takes the one that is clear, and otherwise
names the rivals. `choices`, below, are the fields of `Choices`, which settle those.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from captioner.console import notice_once
from captioner.data.dataset import SPLITS, Choices, Photo
from captioner.data.readers import splits
from captioner.data.readers.source import Source
from captioner.errors import CaptionerError


def read_dataset(
    source: Path,
    images: Path | None = None,
    limit: int | None = None,
    for_scoring: bool = False,
    **choices: str | None,
) -> list[Photo]:
    """The photos of a dataset, each in one split. `images` is their folder, if they lie elsewhere.

    With `for_scoring`, the table of `captioner caption --csv` is read only if `source` is that file.
    """
    if limit is not None and limit < 1:
        raise CaptionerError(f"--limit must be at least 1, not {limit}.")
    dataset = Source(source, images, Choices(**choices), for_scoring=for_scoring)
    photos, splits_from = dataset.with_given_splits(dataset.photos())
    photos = splits.completed(photos)
    photos = photos if limit is None else splits.limited(photos, limit)
    notice_once(
        f"{dataset.summary([photo.captions for photo in photos])}; {_split_summary(photos, splits_from)}."
    )
    return photos


def read_photos(source: Path, images: Path | None = None, **choices: str | None) -> list[Photo]:
    """Every captioned photo in file order, for a caller that has a split rule of its own."""
    dataset = Source(source, images, Choices(**choices))
    photos = dataset.photos()
    notice_once(f"{dataset.summary([photo.captions for photo in photos])}.")
    return photos


def read_references(
    source: Path, ids: Iterable[int | str] = (), results: Path | None = None, **choices: str | None
) -> dict[int | str, list[str]]:
    """The captions of each image id. The photos need not be there.

    `ids` are those wanted, which helps to tell the columns apart. The file `results` is never taken.
    """
    dataset = Source(source, None, Choices(**choices), ids, results)
    references = dataset.references()
    notice_once(f"{dataset.summary(list(references.values()))}.")
    return references


def dataset_files(source: Path, images: Path | None = None, **choices: str | None) -> list[Path]:
    """The caption files and split lists that a dataset is read from, which no output may replace."""
    try:
        dataset = Source(source, images, Choices(**choices))
    except CaptionerError:  # reading it in earnest will say why
        return [source]
    return [*dataset.reading.files, *dataset.split_lists()]


def _split_summary(photos: list[Photo], splits_from: str) -> str:
    counts = Counter(photo.split for photo in photos)
    sizes = ", ".join(f"{counts[split]:,} {split}" for split in SPLITS)
    if not splits_from:
        return f"{sizes}, split by seed"
    set_aside = any(photo.split == "val" and not photo.split_given for photo in photos)
    return f"{sizes}, split by {splits_from}{', with val set aside from train' if set_aside else ''}"
