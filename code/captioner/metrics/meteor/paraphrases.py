"""METEOR's paraphrase table: five million pairs of phrases, kept in the cache as pairs of hashes."""

import zipfile
import zlib
from collections.abc import Collection
from itertools import compress
from pathlib import Path

import numpy as np

from captioner.console import notice
from captioner.files import atomic_file, cache_dir, locked
from captioner.metrics.ngrams import scramble
from captioner.runtime.source import source_digest

LONGEST_PHRASE = 7
BYTES_AT_ONCE = 1 << 20
LINES_AN_ENTRY = 3  # a probability, a phrase and its paraphrase
SIEVE = (1 << 24) - 1
LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def paraphrases_among(phrases: Collection[str], table: Path) -> dict[str, list[str]]:
    """Each phrase's paraphrases, in the table's order, where both are among `phrases`."""
    text = "\n".join([*phrases, ""]).encode()
    hashes = _hash(text, *_lines(text))
    sources, targets = _index(table)
    likely = np.flatnonzero(_perhaps_in(sources, hashes))
    likely = likely[_perhaps_in(targets[likely], hashes)]
    sources, targets = sources[likely], targets[likely]
    listed = _perhaps_in(hashes, np.concatenate([sources, targets]))
    phrase_of = dict(zip(hashes[listed].tolist(), compress(phrases, listed.tolist()), strict=True))
    found: dict[str, list[str]] = {}
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        if source in phrase_of and target in phrase_of:
            found.setdefault(phrase_of[source], []).append(phrase_of[target])
    return found


def _perhaps_in(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A quick `np.isin` that looks at the low bits only, and so lets a few strangers through."""
    sieve = np.zeros(SIEVE + 1, bool)
    sieve[others & SIEVE] = True
    return sieve[hashes & SIEVE]


def _index(table: Path) -> np.ndarray:
    """The hashes of both sides of the table, (2, entries). The archive's checksum reveals any damage."""
    source = source_digest(__file__, "metrics/ngrams.py")
    path = cache_dir("meteor") / f"{table.stem}-{table.stat().st_size}-{source}.npz"
    with locked(path.with_suffix(".lock"), wait=True):
        try:
            with path.open("rb") as file:
                return np.load(file)["pairs"]
        except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error):
            notice("Indexing METEOR's paraphrases. Later runs skip this step.")
        pairs = _read(table)
        for outdated in path.parent.glob("*.npz"):
            outdated.unlink(missing_ok=True)
        with atomic_file(path) as scratch, scratch.open("wb") as written:
            np.savez(written, pairs=pairs)
        return pairs


def _read(table: Path) -> np.ndarray:
    from isal import igzip_threaded  # inflates faster than zlib, and while this thread hashes

    pairs, text = [], b""
    with igzip_threaded.open(table, "rb") as file:
        while block := file.read(BYTES_AT_ONCE):
            text += block
            starts, ends = _lines(text)
            whole = len(ends) - len(ends) % LINES_AN_ENTRY
            sides = (slice(line, whole, LINES_AN_ENTRY) for line in (1, 2))
            pairs.append(np.stack([_hash(text, starts[side], ends[side]) for side in sides]))
            text = text[ends[whole - 1] + 1 :] if whole else text
    return np.concatenate(pairs, axis=1)


def _lines(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Where each complete line starts and ends."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    return np.concatenate([[0], ends + 1])[:-1], ends


def _hash(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each line, taking eight bytes of all lines at a time."""
    eight_bytes = np.ndarray(len(text) + 1, "<u8", text + bytes(8), strides=(1,))  # one at every offset
    hashes = np.zeros(len(starts), np.uint64)
    lines, left = np.arange(len(starts)), ends - starts
    while len(lines):
        hashes[lines] = scramble(hashes[lines] + (eight_bytes[starts] & LOW_BYTES[np.minimum(left, 8)]))
        longer = np.flatnonzero(left > 8)
        lines, starts, left = lines[longer], starts[longer] + 8, left[longer] - 8
    return hashes.view(np.int64)
