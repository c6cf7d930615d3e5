"""Rows of float16 under text keys, in two files that only ever grow."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from captioner.files import writing

BYTES_COPIED_AT_ONCE = 32 << 20


class FeatureTable:
    """`NAME.f16` holds the rows and `NAME.keys` a line for each.

    A row reaches the disk before its key does, so whatever a crash leaves behind has no key and is
    written over. A row with a key never changes, so readers need no lock.
    """

    def __init__(self, path: Path, shape: Sequence[int]) -> None:
        self._shape = tuple(shape)
        self._row_bytes = 2 * math.prod(shape)
        self._values, self._keys = path.with_suffix(".f16"), path.with_suffix(".keys")
        lines = self._keys.read_bytes().split(b"\n")[:-1] if self._keys.exists() else []
        del lines[self._values.stat().st_size // self._row_bytes if self._values.exists() else 0 :]
        self._count = len(lines)
        self._key_bytes = sum(map(len, lines)) + len(lines)
        self.rows = {line.decode("latin-1"): row for row, line in enumerate(lines)}

    def array(self) -> np.ndarray:
        """All rows, mapped into memory."""
        shape = (self._count, *self._shape)
        if not self._count:
            return np.empty(shape, "<f2")
        return np.asarray(np.memmap(self._values, "<f2", "r", shape=shape))

    def append(self, rows: Mapping[str, np.ndarray]) -> None:
        """Add those of `rows` whose keys are new."""
        keys = [key for key in rows if key not in self.rows]
        values = np.array([rows[key] for key in keys], "<f2").reshape(len(keys), *self._shape)
        lines = "".join(f"{key}\n" for key in keys).encode()
        _write_at(self._keys, self._key_bytes, b"")  # keys that have lost their rows must not gain others
        _write_at(self._values, self._count * self._row_bytes, values.tobytes())
        _write_at(self._keys, self._key_bytes, lines)
        self.rows.update((key, row) for row, key in enumerate(keys, start=self._count))
        self._count += len(keys)
        self._key_bytes += len(lines)

    def copy_rows(self, keys: Sequence[str], target: "FeatureTable") -> None:
        step = max(1, BYTES_COPIED_AT_ONCE // self._row_bytes)
        for start in range(0, len(keys), step):
            array = self.array()  # mapped anew each time, so that the copied pages leave our memory
            target.append({key: array[self.rows[key]] for key in keys[start : start + step]})


def _write_at(path: Path, offset: int, data: bytes) -> None:
    with writing(path), path.open("ab") as file:
        file.truncate(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
