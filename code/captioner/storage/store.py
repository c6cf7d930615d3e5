"""A store: a dataset's photos and captions, with their features mapped into memory."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from captioner.data.copies import with_copies_together
from captioner.data.dataset import Photo
from captioner.data.fingerprints import fingerprint
from captioner.errors import CaptionerError
from captioner.runtime.parallel import parallel_map
from captioner.storage.shard import Entry, Shard, digest, find_shards, row_keys


class Features(NamedTuple):
    pooled: np.ndarray  # (..., D)
    grid: np.ndarray | None  # (..., cells, C)


def is_store(path: Path) -> bool:
    """Whether `prepare` has written here. It may not have finished; `Store.open` says so."""
    return bool(find_shards(path))


class Store:
    def __init__(self, shards: Sequence[Shard]) -> None:
        self.path = shards[0].store
        self.encoder = shards[0].encoder()
        manifests = [shard.manifest() for shard in shards]
        self.views = manifests[0].views
        self.has_grid = "grid" in manifests[0].tables
        self.limit = manifests[0].limit
        self.skipped = sum(manifest.skipped for manifest in manifests)
        kinds = {(s.encoder(), m.dataset, m.views, *m.tables) for s, m in zip(shards, manifests, strict=True)}
        if len(kinds) > 1:
            raise CaptionerError(
                f"The shards in {self.path} come from different data or flags. Prepare them all alike."
            )

        placed = sorted((entry, s) for s, manifest in enumerate(manifests) for entry in manifest.entries)
        self.entries = [entry for entry, _ in placed]
        self.has_fingerprints = all(entry.version.fingerprint for entry in self.entries)  # not in format 1
        self.photos = with_copies_together(
            [Photo(Path(e.path), e.split, tuple(e.captions), e.id, e.split_given) for e in self.entries],
            [entry.version.fingerprint for entry in self.entries],
        )
        self._computed_fingerprints: dict[int, str] = {}
        self._shard_of = np.array([s for _, s in placed], np.intp)  # (photos,)
        self._arrays: dict[str, list[np.ndarray]] = {}  # for each table, an array a shard
        self._rows: dict[str, np.ndarray] = {}  # for each table, (photos, views)
        keys = [row_keys(entry.version, entry.split, self.views) for entry in self.entries]
        for name in manifests[0].tables:
            tables = [shard.table(name) for shard in shards]
            try:
                rows = [
                    [tables[s].rows[own[view % len(own)]] for view in range(self.views)]
                    for own, (_, s) in zip(keys, placed, strict=True)
                ]
            except KeyError:
                raise CaptionerError(
                    f"{self.path} has lost some of its features. Run `captioner prepare` again."
                ) from None
            self._arrays[name] = [table.array() for table in tables]
            self._rows[name] = np.array(rows, np.intp).reshape(-1, self.views)

    @classmethod
    def open(cls, path: Path) -> "Store":
        shards = find_shards(path)
        if not shards:
            raise CaptionerError(f"{path} is not a store. Make one with `captioner prepare`.")
        total = shards[0].total
        if any(shard.total != total for shard in shards):
            raise CaptionerError(f"{path} mixes shards of different counts. Keep one set of features-I-of-N.")
        if missing := [f"{n}/{total}" for n in range(1, total + 1) if Shard(path, n, total) not in shards]:
            raise CaptionerError(
                f"{path} lacks shard {', '.join(missing)}. "
                f"Run `captioner prepare --shard {missing[0]}`, or copy its folder here."
            )
        while True:  # a writer may replace the tables between our reading of the manifest and of them
            revisions = [shard.revision() for shard in shards]
            try:
                return cls(shards)
            except (CaptionerError, FileNotFoundError):
                if revisions == [shard.revision() for shard in shards]:
                    raise

    @cached_property
    def fingerprint(self) -> str:
        """Of the encoder, the images' content, the splits and the captions, wherever they all lie."""
        return digest([self.encoder, [(e.id, e.split, e.captions, e.version.digest) for e in self.entries]])

    def photo_fingerprints(self, indices: Sequence[int] | np.ndarray) -> list[str]:
        """Format 1 has none, so they come from the photos themselves, and are empty where those are gone."""
        computed = self._computed_fingerprints
        lacking = [i for i in indices if not self.entries[i].version.fingerprint and i not in computed]
        found = parallel_map(_fingerprint_of_file, (self.entries[i] for i in lacking))
        computed.update(zip(lacking, found, strict=True))
        return [self.entries[i].version.fingerprint or computed[i] for i in indices]

    def replace_features(self, indices: Sequence[int], other: "Store") -> None:
        """From now on, read those of `photos[indices]` from `other`, a single shard of these photos."""
        self._shard_of[indices] = len(self._arrays["pooled"])
        for name, arrays in self._arrays.items():
            arrays += other._arrays[name]
            self._rows[name][indices] = other._rows[name]

    def read(self, indices: np.ndarray, grid: bool = False, views: np.ndarray | None = None) -> Features:
        """Float16 features of `photos[indices]`. A photo without extra views gives its plain one."""
        if grid and not self.has_grid:
            raise CaptionerError(f"{self.path} has no feature grid. Prepare it again without --no-grid.")
        where = (np.asarray(indices, np.intp), 0 if views is None else views)
        return Features(self._gather("pooled", *where), self._gather("grid", *where) if grid else None)

    def _gather(self, name: str, indices: np.ndarray, views: np.ndarray | int) -> np.ndarray:
        arrays, rows = self._arrays[name], self._rows[name][indices, views]
        if len(arrays) == 1:
            return arrays[0].take(rows, axis=0)
        gathered = np.empty(rows.shape + arrays[0].shape[1:], np.float16)
        for shard, array in enumerate(arrays):
            here = self._shard_of[indices] == shard
            gathered[here] = array[rows[here]]
        return gathered


def is_in_place(entry: Entry) -> bool:
    """Whether its file is still there. Times change when a folder is copied, so only the size is asked."""
    try:
        return Path(entry.path).stat().st_size == entry.version.size
    except OSError:
        return False


def _fingerprint_of_file(entry: Entry) -> str:
    with suppress(CaptionerError):
        if is_in_place(entry):
            return fingerprint(Path(entry.path))
    return ""
