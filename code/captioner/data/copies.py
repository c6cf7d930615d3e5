"""Keeping the copies of a photo in one split, wherever the splits are ours to choose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from captioner.data.dataset import Photo
from captioner.data.fingerprints import copy_groups


def with_copies_together(photos: Sequence[Photo], fingerprints: Sequence[str]) -> list[Photo]:
    """Only copies move, and never a photo whose split the dataset gives.

    A group joins a copy that the dataset trains on. Any other follows its member with the lowest id, so
    that each split keeps its share, unless that would take the last photo from a split.
    """
    placed = list(photos)
    if all(photo.split_given for photo in photos):
        return placed
    sizes = Counter(photo.split for photo in photos)
    groups = [sorted(group, key=lambda i: str(photos[i].id)) for group in copy_groups(fingerprints)]
    for group in sorted(groups, key=lambda group: str(photos[group[0]].id)):
        movable = [i for i in group if not photos[i].split_given]
        if not movable:
            continue
        leaving = Counter(photos[i].split for i in movable)
        emptied = [split for split, count in leaving.items() if count == sizes[split]]
        if any(photos[i].split_given and photos[i].split == "train" for i in group):
            split = "train"
        else:
            split = emptied[0] if emptied else photos[movable[0]].split
        sizes.subtract(leaving)
        sizes[split] += len(movable)
        for i in movable:
            placed[i] = replace(photos[i], split=split)
    return placed
