"""Compiled graphs on disk. A folder keeps only those that were used last."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from captioner.files import PARTIAL, atomic_file, locked

CHECKSUM_BYTES = 4
MOST_GRAPHS = 32  # in a folder; a decoder has two
MOST_BYTES = 2 << 30


def cached(path: Path, build: Callable[[], memoryview]) -> np.ndarray:
    """The bytes at `path`, mapped into memory. They are built first if they are missing or damaged."""
    while (compiled := _read(path)) is None:
        with locked(path.with_suffix(".lock"), wait=True):
            if _read(path) is None:
                _write(path, build())
                _evict(keep=path)
    with suppress(OSError):  # a read-only cache still serves
        path.touch()
    return compiled


def _read(path: Path) -> np.ndarray | None:
    try:
        compiled, checksum = np.split(np.memmap(path, np.uint8, "c"), [-CHECKSUM_BYTES])
    except (FileNotFoundError, ValueError):  # an empty file cannot be mapped
        return None
    return compiled if compiled.size and _checksum(compiled.data) == checksum.tobytes() else None


def _write(path: Path, compiled: memoryview) -> None:
    for abandoned in path.parent.glob(f".{path.name}.*{PARTIAL}"):
        abandoned.unlink()
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        file.write(compiled)
        file.write(_checksum(compiled))


def _checksum(data: memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES)


def _evict(keep: Path) -> None:
    """Delete the least recently used graphs beside `keep`, until the folder is within its bounds."""
    others = []
    for path in set(keep.parent.glob("*.blob")) - {keep}:
        with suppress(FileNotFoundError):  # another process is evicting too
            others.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    total = keep.stat().st_size
    for count, (_, size, path) in enumerate(sorted(others, reverse=True), start=2):
        total += size
        if count > MOST_GRAPHS or total > MOST_BYTES:
            with suppress(OSError):  # Windows refuses while a process has the file mapped
                path.unlink()
                path.with_suffix(".lock").unlink()
