"""Seeded splits by photo.

Each photo draws a number from a hash of its id. Low numbers go to the test set and high ones to the
validation set, so a photo's split depends neither on the order of the rows nor on photos added later.
Only the bounds on a split's size can move a photo.
"""

import hashlib
from collections.abc import Iterable, Sequence

from captioner.data.dataset import SPLITS, Photo

SHARE = 0.1
MOST = 2000


def draw(photo_id: int | str) -> float:
    """A number in [0, 1) that is the same on every machine."""
    digest = hashlib.sha256(f"captioner:{photo_id}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def set_aside(ids: Iterable[int | str], split: str = "val") -> set[int | str]:
    """About a tenth of `ids`: at least one of two or more, and at most a fifth or `MOST`."""
    draws = {i: draw(i) if split == "test" else 1 - draw(i) for i in ids}
    if len(draws) < 2:
        return set()
    count = min(sum(number < SHARE for number in draws.values()), len(draws) // 5, MOST)
    return set(sorted(draws, key=draws.__getitem__)[: max(count, 1)])


def completed(photos: Sequence[Photo]) -> list[Photo]:
    """Give every photo a split, keeping those that the dataset gives."""
    given = {photo.split for photo in photos} - {""}
    splits = {photo.id: photo.split or "train" for photo in photos}
    for split in ("val",) if given else ("val", "test"):
        if split not in given:
            training = [photo_id for photo_id, its_split in splits.items() if its_split == "train"]
            splits.update(dict.fromkeys(set_aside(training, split), split))
    return [
        Photo(photo.path, splits[photo.id], photo.captions, photo.id, splits[photo.id] == photo.split)
        for photo in photos
    ]


def limited(photos: Sequence[Photo], limit: int) -> list[Photo]:
    """A seeded choice of `limit` photos in which the splits keep their shares and none vanishes."""
    turns = {}
    for split in SPLITS:
        ids = sorted((photo.id for photo in photos if photo.split == split), key=draw)
        turns.update({photo_id: rank / len(ids) for rank, photo_id in enumerate(ids)})
    chosen = set(sorted(turns, key=turns.__getitem__)[:limit])
    return [photo for photo in photos if photo.id in chosen]
