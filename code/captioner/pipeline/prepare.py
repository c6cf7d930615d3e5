"""From photos to a store, computing only the features that it does not hold yet."""

import hashlib
import json
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from captioner.console import notice, progress
from captioner.data.dataset import Photo
from captioner.data.fingerprints import fingerprint
from captioner.data.image_files import check_is_file, unreadable
from captioner.data.images import View, is_corrected
from captioner.encoders import Spec, find_spec, load_encoder
from captioner.errors import CaptionerError
from captioner.files import atomic_file, cache_dir, locked
from captioner.options.training import DEFAULT_ENCODER
from captioner.runtime.parallel import parallel_map
from captioner.runtime.source import source_digest
from captioner.storage.shard import HEADER, Entry, Manifest, Shard, Version, digest, find_shards, row_keys
from captioner.storage.store import Features, Store, is_in_place
from captioner.storage.table import FeatureTable

IMAGES_BETWEEN_SAVES = 64
HAS_CHANGE_TIME = sys.platform != "win32"  # there, st_ctime is the time of creation
HEAD_BYTES = 16 << 10  # a file's start holds its orientation and its profile


def prepare(
    photos: list[Photo],
    output: Path,
    encoder: str | None = None,
    grid: bool = True,
    augment: int = 0,
    shard: tuple[int, int] | None = None,
    limit: int | None = None,
) -> Store:
    """Bring the store at `output` up to date, with `augment` extra views of each training photo.

    `shard=(i, n)` does every n-th photo from the i-th, counting from 1, and returns that part alone.
    Images that cannot be read are reported and left out. The rows that no photo uses any more are
    dropped, unless `limit` says that `photos` are only so many of the dataset's.
    """
    spec = find_spec(encoder or _encoder_of(output))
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
        skipped = len(photos[part.number - 1 :: part.total]) - len(whole)
        part.commit(Manifest(dataset, list(tables), views, whole, limit, skipped))
        if limit is None:
            try:
                part.reclaim([entry.version for entry in whole])
            except CaptionerError as error:  # such as a full disk; the store itself is whole
                notice(f"{output} keeps its unused rows for now. {error}")
        return Store([part])


def _encoder_of(store: Path) -> str:
    """The name of the one that the store was begun with."""
    begun = [shard for shard in find_shards(store) if (shard.folder / HEADER).exists()]
    return begun[0].encoder().partition(":")[0] if begun else DEFAULT_ENCODER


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


def open_store(path: Path) -> Store:
    """The store, unchanged on disk. What format 1 holds of misread pixels is encoded anew, into the cache."""
    store = Store.open(path)
    if store.has_fingerprints:
        return store
    if misread := _misread([entry for entry in store.entries if not entry.version.fingerprint]):
        photos = [Photo(Path(entry.path), entry.split, (), entry.position) for entry in misread]
        encoder = store.encoder.partition(":")[0]
        mended = prepare_in_cache(photos, store.fingerprint, encoder, store.has_grid, store.views - 1)
        indices = {entry.position: index for index, entry in enumerate(store.entries)}
        store.replace_features([indices[int(photo.id)] for photo in mended.photos], mended)
    return store


def _misread(entries: Sequence[Entry]) -> list[Entry]:
    """Those of format 1 whose colours are read differently now. Finding them opens every file, once."""
    present = list(filter(is_in_place, entries))
    if not present:
        return []

    def is_misread(entry: Entry) -> bool:
        try:
            return is_corrected(entry.path) and _file_digest(Path(entry.path)) == entry.version.digest
        except CaptionerError:
            return False

    key = digest([source_digest("data/colours.py"), [entry.version.digest for entry in present]])
    record = cache_dir("stores") / f"misread-{key}.json"
    try:
        indices = json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        indices = [i for i, entry in enumerate(progress(present, "Checking images")) if is_misread(entry)]
        with atomic_file(record) as scratch:
            scratch.write_text(json.dumps(indices))
    return [present[i] for i in indices]


def _entries(photos: list[Photo], part: Shard) -> Iterator[Entry]:
    """The readable photos in the shard's share, each with the present version of its file."""
    known = part.known_versions()
    positions = range(part.number - 1, len(photos), part.total)
    paths = [photos[position].path.absolute() for position in positions]
    versions: dict[Path, Version | CaptionerError] = {
        path: known[str(path)] for path in paths if _is_unchanged(path, known.get(str(path)))
    }
    others = [path for path in paths if path not in versions]
    found = progress(parallel_map(_version, others), "Checking images", len(others))
    results = zip(others, found, strict=True)
    while chunk := dict(islice(results, IMAGES_BETWEEN_SAVES)):
        part.record_versions({str(path): own for path, own in chunk.items() if isinstance(own, Version)})
        versions.update(chunk)
    for position, path in zip(positions, paths, strict=True):
        photo, version = photos[position], versions[path]
        if isinstance(version, CaptionerError):
            _skip(version)
        else:
            yield Entry(
                position, str(path), photo.split, photo.captions, photo.id, version, photo.split_given
            )


def _is_unchanged(path: Path, known: Version | None) -> bool:
    try:
        status = _status(path)
    except OSError:
        return False
    return bool(known and known.fingerprint and status == (known.size, known.changed, known.modified))


def _version(path: Path) -> Version | CaptionerError:
    try:
        check_is_file(path)
        size, changed, modified = _status(path)  # first, so that an edit from now on is noticed later
        return Version(_file_digest(path), size, changed, modified, fingerprint(path), is_corrected(path))
    except OSError as error:
        return unreadable(path, error)
    except CaptionerError as error:
        return CaptionerError(*error.args)  # without the traceback, which holds on to the pixels


def _status(path: Path) -> tuple[int, int, int]:
    """A file's size, and two numbers that an edit changes, even if a tool then sets its time back."""
    status = path.stat()
    if HAS_CHANGE_TIME:
        return status.st_size, status.st_ctime_ns, status.st_mtime_ns
    with path.open("rb") as file:
        return status.st_size, zlib.crc32(file.read(HEAD_BYTES)), status.st_mtime_ns


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _extract(wanted: list[tuple[str, View]], spec: Spec, tables: dict[str, FeatureTable]) -> None:
    """Encode the `wanted` views, and save them under their keys as they come."""
    if not wanted:
        return
    encoded = load_encoder(spec.name).encode_images([view for _, view in wanted])
    results = zip(wanted, progress(encoded, "Encoding", len(wanted)), strict=True)
    while chunk := list(islice(results, IMAGES_BETWEEN_SAVES)):
        for (_, view), result in chunk:
            if isinstance(result, CaptionerError) and not view.number:
                _skip(result)
        for name, table in tables.items():
            table.append({key: getattr(f, name) for (key, _), f in chunk if isinstance(f, Features)})


def _skip(error: CaptionerError) -> None:
    notice(f"Skipped: {error}")
