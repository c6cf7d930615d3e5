"""One shard of a store, as it lies on disk. A store that was written in one go has a single shard.

features-I-of-N/
  encoder.json              the format version, the encoder's identity, the features' shapes, the generation
  pooled.f16, pooled.keys   a table, keyed by the image's content and the view
  grid.f16, grid.keys       likewise
  photos.json               written last and atomically: the shard is whole once this exists
  checked.jsonl             the files' versions that an unfinished `prepare` has found so far

Tables only grow. To shrink, they are copied into the next generation: pooled-1.f16, and so on.
Format 1 lacks every field that has a default here.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from captioner.errors import CaptionerError
from captioner.files import PARTIAL, atomic_file, locked, writing
from captioner.storage.table import FeatureTable

FORMAT = 2
HEADER, MANIFEST, JOURNAL = "encoder.json", "photos.json", "checked.jsonl"


class Version(NamedTuple):
    """An image file's content, with the size and times by which an unchanged file is recognised."""

    digest: str
    size: int
    changed: int  # the status-change time, which no tool can set back; on Windows, a checksum
    modified: int = 0
    fingerprint: str = ""
    corrected: bool = False  # by a colour profile or a deep grey's range, both of which format 1 ignored


class Entry(NamedTuple):
    position: int  # in the whole dataset
    path: str
    split: str  # as it was given or drawn, before copies are brought together
    captions: Sequence[str]
    id: int | str
    version: Version
    split_given: bool = True


class Manifest(NamedTuple):
    dataset: str  # a digest that all shards of one dataset share
    tables: Sequence[str]
    views: int
    entries: Sequence[Entry]
    limit: int | None = None  # the --limit that chose the photos
    skipped: int = 0  # photos that could not be read


class Shard(NamedTuple):
    store: Path
    number: int  # from 1
    total: int

    @property
    def folder(self) -> Path:
        return self.store / f"features-{self.number}-of-{self.total}"

    def encoder(self) -> str:
        return self._header()["encoder"]

    def table(self, name: str) -> FeatureTable:
        return self._table(name, self._header())

    def manifest(self) -> Manifest:
        fields = self._read(MANIFEST, ["dataset", "tables", "views", "entries"], Manifest._field_defaults)
        fields["entries"] = [
            e._replace(version=Version(*e.version)) for e in starmap(Entry, fields["entries"])
        ]
        return Manifest(**fields)

    def revision(self) -> list[bytes]:
        """Changes whenever a writer commits or reclaims."""
        paths = (self.folder / HEADER, self.folder / MANIFEST)
        return [hashlib.sha256(path.read_bytes()).digest() for path in paths if path.exists()]

    def commit(self, manifest: Manifest) -> None:
        self._write(MANIFEST, manifest._asdict())
        (self.folder / JOURNAL).unlink(missing_ok=True)

    def known_versions(self) -> dict[str, Version]:
        """By path: those of the manifest, and those that were recorded since."""
        known = {}
        with suppress(CaptionerError):  # without a manifest, every file is read again
            known = {entry.path: entry.version for entry in self.manifest().entries}
        journal = self.folder / JOURNAL
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            with suppress(ValueError, TypeError):  # a crash may have cut a line off
                path, version = json.loads(line)
                known[path] = Version(*version)
        return known

    def record_versions(self, versions: Mapping[str, Version]) -> None:
        """So that an interrupted `prepare` need not decode these files again."""
        with writing(self.folder / JOURNAL), (self.folder / JOURNAL).open("a", encoding="ascii") as journal:
            journal.writelines(f"\n{json.dumps(item)}" for item in versions.items())

    def reclaim(self, versions: Collection[Version]) -> None:
        """Drop the rows of all other images. The shard must be `claimed`, and its manifest committed.

        One atomic write of the header switches to the copies, so a crash leaves one whole generation.
        A reader that has mapped the earlier one keeps it.
        """
        header = self._header()
        images = {_image_key(version) for version in versions}
        tables = {name: self._table(name, header) for name in header["shapes"]}
        kept = {name: [k for k in tables[name].rows if k.partition(":")[0] in images] for name in tables}
        if all(len(kept[name]) == len(table.rows) for name, table in tables.items()):
            return
        following = header | {"generation": header["generation"] + 1}
        try:
            for name, table in tables.items():
                table.copy_rows(kept[name], self._table(name, following))
            self._write(HEADER, {"format": FORMAT, **following})
        finally:
            self._remove_other_generations()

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
            generation = 0
            if (self.folder / HEADER).exists():
                generation = self._header()["generation"]
            else:  # then nothing says whose features these are
                stale += self.folder.glob("*.keys")
            for path in stale:
                path.unlink()
            self._write(HEADER, dict(format=FORMAT, encoder=encoder, shapes=shapes, generation=generation))
            self._remove_other_generations()
            yield

    def _table(self, name: str, header: Mapping[str, Any]) -> FeatureTable:
        stem = f"{name}-{header['generation']}" if header["generation"] else name
        return FeatureTable(self.folder / stem, header["shapes"][name])

    def _remove_other_generations(self) -> None:
        header = self._header()
        table_file = re.compile(rf"(?:{'|'.join(header['shapes'])})(?:-(\d+))?\.(?:f16|keys)")
        for path in self.folder.iterdir():
            match = table_file.fullmatch(path.name)
            if match and int(match[1] or 0) != header["generation"]:
                with suppress(PermissionError):  # Windows keeps a mapped file; the next `prepare` removes it
                    path.unlink()

    def _header(self) -> dict[str, Any]:
        header = self._read(HEADER, ["format"])
        if header["format"] not in range(1, FORMAT + 1):
            raise CaptionerError(
                f"{self.store} has store format {header['format']}, and this version reads up to {FORMAT}. "
                "Upgrade captioner."
            )
        return self._read(HEADER, ["encoder", "shapes"], {"generation": 0})

    def _read(self, name: str, keys: Sequence[str], defaults: Mapping[str, Any] = {}) -> dict[str, Any]:
        path = self.folder / name
        try:
            fields = {**defaults, **json.loads(path.read_bytes())}
            return {key: fields[key] for key in (*keys, *defaults)}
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
    return [f"{_image_key(version)}:{view}" for view in range(views if split == "train" else 1)]


def _image_key(version: Version) -> str:
    """A corrected image has a key of its own, so that it never meets its row from format 1."""
    return f"{version.digest}+sRGB" if version.corrected else version.digest


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]
