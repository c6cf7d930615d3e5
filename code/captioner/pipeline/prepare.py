"""From photos to a store, computing only the features that it does not hold yet."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from captioner.console import notice, progress
from captioner.data.dataset import Photo
from captioner.data.images import View, load_image, unreadable
from captioner.encoders import Spec, find_spec, load_encoder
from captioner.errors import CaptionerError
from captioner.files import cache_dir, locked
from captioner.storage.shard import Entry, Manifest, Shard, Version, digest, row_keys
from captioner.storage.store import Features, Store
from captioner.storage.table import Table

IMAGES_BETWEEN_SAVES = 64


def prepare(
    photos: list[Photo],
    output: Path,
    encoder: str = "siglip",
    grid: bool = True,
    augment: int = 0,
    shard: tuple[int, int] | None = None,
) -> Store:
    """Bring the store at `output` up to date, with `augment` extra views of each training photo.

    `shard=(i, n)` does every n-th photo from the i-th, counting from 1, and returns that part alone.
    Images that cannot be read are reported and left out.
    """
    spec = find_spec(encoder)
    part = Shard(output, *(shard or (1, 1)))
    views = 1 + augment
    with part.claimed(spec.identity, {"pooled": (spec.pooled,), "grid": spec.grid}):
        tables = {name: part.table(name) for name in (["pooled", "grid"] if grid else ["pooled"])}
        entries = list(_entries(photos, part))

        def lacking(entry: Entry) -> dict[str, View]:
            return {
                key: View(Path(entry.path), number, seed=entry.version.digest)
                for number, key in enumerate(row_keys(entry.version, entry.split, views))
                if any(key not in table.rows for table in tables.values())
            }

        _extract([item for entry in entries for item in lacking(entry).items()], spec, tables)
        whole = [entry for entry in entries if not lacking(entry)]
        if not whole and len(photos) >= part.number:
            raise CaptionerError("None of the images could be read. Check the files named above.")
        dataset = digest([(photo.id, photo.split, photo.captions) for photo in photos])
        part.commit(Manifest(dataset, list(tables), views, whole))
        return Store([part])


def prepare_in_cache(
    photos: list[Photo], key: object, encoder: str, grid: bool = True, augment: int = 0
) -> Store:
    """A store that nobody else owns: a damaged one is begun again, and one that is in use is waited for."""
    folder = cache_dir("stores") / f"{encoder}-{digest([key, grid])}"
    with locked(folder.with_suffix(".lock"), wait=True):
        try:
            Shard(folder, 1, 1).encoder()
        except CaptionerError:  # absent, damaged, or of another format
            shutil.rmtree(folder, ignore_errors=True)
        return prepare(photos, folder, encoder, grid, augment)


def _entries(photos: list[Photo], part: Shard) -> Iterator[Entry]:
    """The shard's share of `photos`, each with the present version of its file."""
    known = {}
    with suppress(CaptionerError):  # without a manifest, every file is read again
        known = {entry.path: entry.version for entry in part.manifest().entries}
    for position in progress(range(part.number - 1, len(photos), part.total), "Checking images"):
        photo = photos[position]
        path = photo.path.absolute()
        try:
            version = _version(path, known.get(str(path)))
        except OSError as error:
            _skip(unreadable(path, error))
        else:
            yield Entry(position, str(path), photo.split, photo.captions, photo.id, version)


def _version(path: Path, known: Version | None) -> Version:
    status = path.stat()
    if known and (known.size, known.changed) == (status.st_size, status.st_ctime_ns):
        return known
    if not path.is_file():
        raise OSError("it is not a file")
    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return Version(content, status.st_size, status.st_ctime_ns)


def _extract(wanted: list[tuple[str, View]], spec: Spec, tables: dict[str, Table]) -> None:
    """Encode the `wanted` views, and save them under their keys as they come."""
    encoded = progress(_encode([view for _, view in wanted], spec), "Encoding", len(wanted))
    results = zip(wanted, encoded, strict=True)
    while chunk := list(islice(results, IMAGES_BETWEEN_SAVES)):
        for (_, view), result in chunk:
            if isinstance(result, CaptionerError) and not view.number:
                _skip(result)
        for name, table in tables.items():
            table.append({key: getattr(f, name) for (key, _), f in chunk if isinstance(f, Features)})


def _encode(views: list[View], spec: Spec) -> Iterator[Features | CaptionerError]:
    """The encoder is loaded at the first readable image, so old damaged files alone do not load it."""
    for first, view in enumerate(views):
        try:
            load_image(view, spec.size)
        except CaptionerError as error:
            yield error
        else:
            yield from load_encoder(spec.name).encode_images(views[first:])
            return


def _skip(error: CaptionerError) -> None:
    notice(f"Skipped: {error}")
