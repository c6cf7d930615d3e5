"""One shard of a store, as it lies on disk. A store that was written in one go has a single shard.

features-I-of-N/
  encoder.json              the format version, the encoder's identity and the features' shapes
  pooled.f16, pooled.keys   a table, keyed by the image's content and the view
  grid.f16, grid.keys       likewise
  photos.json               written last and atomically: the shard is whole once this exists
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from captioner.errors import CaptionerError
from captioner.files import PARTIAL, atomic_file, locked, writing
from captioner.storage.table import Table

FORMAT = 1
HEADER, MANIFEST = "encoder.json", "photos.json"


class Version(NamedTuple):
    """An image file's content, with the size and time by which an unchanged file is recognised."""

    digest: str
    size: int
    changed: int  # the status-change time, which no copying tool can set back


class Entry(NamedTuple):
    position: int  # in the whole dataset
    path: str
    split: str
    captions: Sequence[str]
    id: int | str
    version: Version


class Manifest(NamedTuple):
    dataset: str  # a digest that all shards of one dataset share
    tables: Sequence[str]
    views: int
    entries: Sequence[Entry]


class Shard(NamedTuple):
    store: Path
    number: int  # from 1
    total: int

    @property
    def folder(self) -> Path:
        return self.store / f"features-{self.number}-of-{self.total}"

    def encoder(self) -> str:
        return self._header()["encoder"]

    def table(self, name: str) -> Table:
        return Table(self.folder / name, self._header()["shapes"][name])

    def manifest(self) -> Manifest:
        fields = self._read(MANIFEST, Manifest._fields)
        entries = [Entry._make([*entry[:-1], Version(*entry[-1])]) for entry in fields["entries"]]
        return Manifest(fields["dataset"], fields["tables"], fields["views"], entries)

    def commit(self, manifest: Manifest) -> None:
        self._write(MANIFEST, manifest._asdict())

    @contextmanager
    def claimed(self, encoder: str, shapes: Mapping[str, Sequence[int]]) -> Iterator[None]:
        """Create or reopen the shard for this process alone to write, unless something else lies there."""
        others = find_shards(self.store)
        if self.store.is_file() or (not others and any(self.store.glob("[!.]*"))):
            raise CaptionerError(f"{self.store} exists and is not a store. Give a new or empty folder.")
        for other in others:
            if other.total != self.total:
                raise CaptionerError(
                    f"{self.store} is written in {other.total} shard(s). "
                    f"Use --shard I/{other.total}, or give another folder."
                )
        with writing(self.store):
            self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / ".lock"):
            for other in find_shards(self.store):
                if (other.folder / HEADER).exists() and other.encoder() != encoder:
                    raise CaptionerError(
                        f"{self.store} holds features from {other.encoder()}, not {encoder}. "
                        "Use that --encoder, or give another folder."
                    )
            stale = list(self.folder.glob(f".*{PARTIAL}"))
            if not (self.folder / HEADER).exists():  # then nothing says whose features these are
                stale += self.folder.glob("*.keys")
            for path in stale:
                path.unlink()
            self._write(HEADER, {"format": FORMAT, "encoder": encoder, "shapes": shapes})
            yield

    def _header(self) -> dict[str, Any]:
        header = self._read(HEADER, ["format"])
        if header["format"] != FORMAT:
            raise CaptionerError(
                f"{self.store} has store format {header['format']}, and this version reads {FORMAT}. "
                "Upgrade captioner."
            )
        return self._read(HEADER, ["encoder", "shapes"])

    def _read(self, name: str, keys: Sequence[str]) -> dict[str, Any]:
        path = self.folder / name
        try:
            fields = json.loads(path.read_bytes())
            return {key: fields[key] for key in keys}
        except FileNotFoundError:
            raise CaptionerError(f"{self.folder} is unfinished. Run `captioner prepare` again.") from None
        except (ValueError, KeyError, TypeError):
            raise CaptionerError(f"{path} is damaged. Delete it and run `captioner prepare` again.") from None

    def _write(self, name: str, fields: Mapping[str, Any]) -> None:
        with atomic_file(self.folder / name) as scratch:
            scratch.write_text(json.dumps(fields))


def find_shards(store: Path) -> list[Shard]:
    """The shards that have been begun in `store`, in order."""
    names = (re.fullmatch(r"features-(\d+)-of-(\d+)", path.name) for path in store.glob("features-*"))
    return sorted(Shard(store, int(name[1]), int(name[2])) for name in names if name)


def row_keys(version: Version, split: str, views: int) -> list[str]:
    """The key of each view of a photo. Only training photos have more than one."""
    return [f"{version.digest}:{view}" for view in range(views if split == "train" else 1)]


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]
