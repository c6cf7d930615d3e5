"""Knowing a photo by its content, so that a renamed, resized or re-saved copy is the same photo.

A fingerprint is a perceptual hash of 32 bytes. The first 26 hold a bit for each of the 208 coarsest cosine
waves in the photo's brightness. The last 6 hold the mean and the standard deviation of red, green and blue.
Stores and runs keep fingerprints, so their definition is part of those formats.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from captioner.data.images import ImageSource, thumbnail

SIZE = 64  # of the thumbnail that is hashed
PATTERN_BYTES, BYTES = 26, 32
LUMA = np.array([0.299, 0.587, 0.114])

# Copies differ in at most a tenth of the bits that they have set. docs/photos.md measures both errors.
MOST_DIFFERENT_BITS = 20
DIFFERENT_SHARE = 0.1
COLOUR_TOLERANCE = 40  # levels of 255: a copy may have lost its colour profile
PLAIN_COLOUR_TOLERANCE = 3  # for pictures that have no pattern to tell them apart
QUERIES_AT_ONCE = 32

_WAVES = np.cos(np.pi * (np.arange(SIZE) + 0.5) * np.arange(16)[:, None] / SIZE) / SIZE  # (16, SIZE)
_FREQUENCY = np.sqrt(np.add.outer(np.arange(16) ** 2, np.arange(16) ** 2)).ravel()
_COARSEST = np.argsort(_FREQUENCY, kind="stable")[1 : 1 + 8 * PATTERN_BYTES]  # without the constant wave
_CELL_MEANS = np.eye(16).repeat(SIZE // 16, axis=1) / (SIZE // 16)  # (16, SIZE); far quicker than `mean`


def fingerprint(source: ImageSource) -> str:
    """64 hexadecimal digits."""
    pixels = thumbnail(source, SIZE).astype(float)
    transform = _WAVES @ (pixels @ LUMA) @ _WAVES.T
    strengths = (transform.ravel() * _FREQUENCY)[_COARSEST]  # in photos, waves weaken as 1 / frequency
    # The threshold is a little above zero, or noise would decide the bits of plain and symmetric pictures.
    pattern = np.packbits(strengths > 0.1 * np.abs(strengths).mean() + 0.3)
    rows = (_CELL_MEANS @ pixels.reshape(SIZE, -1)).reshape(16, SIZE, 3)
    cells = (_CELL_MEANS @ rows).reshape(-1, 3)  # the mean colours of 16 x 16 cells
    colour = np.concatenate([cells.mean(axis=0), cells.std(axis=0)]).round().astype(np.uint8)
    return (pattern.tobytes() + colour.tobytes()).hex()


def as_rows(fingerprints: Sequence[str]) -> np.ndarray:
    """uint8 (N, 32). Unknown fingerprints, which are empty, are left out."""
    return np.frombuffer(bytes.fromhex("".join(fingerprints)), np.uint8).reshape(-1, BYTES)


def has_copy(fingerprints: Sequence[str], among: np.ndarray) -> np.ndarray:
    """For each photo, whether one of the rows `among` is the same photo. An unknown one has no copy."""
    known = np.flatnonzero([bool(own) for own in fingerprints])
    found = np.zeros(len(fingerprints), bool)
    for queries, _ in _matches(as_rows(fingerprints), np.unique(among, axis=0)):
        found[known[queries]] = True
    return found


def copy_groups(fingerprints: Sequence[str]) -> list[list[int]]:
    """The indices of the photos that have copies, in groups. A copy of a copy joins the group too."""
    holders: dict[str, list[int]] = {}
    for index, own in enumerate(fingerprints):
        if own:
            holders.setdefault(own, []).append(index)
    rows = as_rows(list(holders))
    parent = np.arange(len(rows))  # a union-find forest

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for first, second in _matches(rows, rows):
        apart = parent[first] != parent[second]
        for one, other in zip(first[apart], second[apart], strict=True):
            parent[root(other)] = root(one)
    groups: dict[int, list[int]] = {}
    for node, indices in enumerate(holders.values()):
        groups.setdefault(root(node), []).extend(indices)
    return [sorted(group) for group in groups.values() if len(group) > 1]


def _matches(queries: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices of every query and row that are the same photo, some pairs at a time.

    Two cheap tests, which no match can fail, spare nearly all comparisons: only rows of like mean red
    are tried, and those only by their first 64 bits.
    """
    query_order, row_order = (np.argsort(own[:, PATTERN_BYTES]) for own in (queries, rows))
    reds = rows[row_order, PATTERN_BYTES].astype(int)
    words = np.ascontiguousarray(rows[row_order, :8]).view(np.uint64).ravel()
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        chosen = query_order[start : start + QUERIES_AT_ONCE]
        darkest, brightest = queries[chosen[[0, -1]], PATTERN_BYTES].tolist()
        low, high = np.searchsorted(reds, [darkest - COLOUR_TOLERANCE, brightest + COLOUR_TOLERANCE + 1])
        if queries is rows:
            low = start  # earlier rows have met these as queries
        different = np.bitwise_count(queries[chosen, :8].view(np.uint64) ^ words[low:high])
        query, row = np.divmod(np.flatnonzero(different <= MOST_DIFFERENT_BITS), max(high - low, 1))
        query, row = chosen[query], row_order[low + row]
        same = same_photo(queries.take(query, axis=0), rows.take(row, axis=0))
        yield query[same], row[same]


def same_photo(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For two arrays of N rows, whether each pair is one photo."""
    same = different_bits(first, second) <= MOST_DIFFERENT_BITS
    first, second = first[same], second[same]
    set_bits = _pattern_bits(first) + _pattern_bits(second)
    tolerance = np.minimum(PLAIN_COLOUR_TOLERANCE + set_bits // 5, COLOUR_TOLERANCE)
    colour_change = np.abs(first[:, PATTERN_BYTES:].astype(int) - second[:, PATTERN_BYTES:]).max(axis=1)
    like_pattern = different_bits(first, second) <= 2 + DIFFERENT_SHARE * set_bits
    same[same] = like_pattern & (colour_change <= tolerance)
    return same


def different_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _pattern_bits(first ^ second)


def _pattern_bits(rows: np.ndarray) -> np.ndarray:
    return np.bitwise_count(rows[:, :PATTERN_BYTES]).sum(axis=1, dtype=int)
