"""Which photos a run has seen, as arrays among its statistics.

photos.train, photos.val               the photos' fingerprints
photos.train.names, photos.val.names   their name hashes, to be matched with data that has no fingerprints
photos                                 the name hashes of training photos without a fingerprint: those of
                                       a 0.1.0 run, or of a data.p or a store whose photos are gone
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from captioner.data.dataset import Photo
from captioner.data.fingerprints import as_rows, has_copy
from captioner.data.text import WORD_MARKERS, split_words
from captioner.storage.corpus import Corpus

Statistics = Mapping[str, np.ndarray]


def record_seen(corpus: Corpus, parent: Statistics) -> dict[str, np.ndarray]:
    """The arrays for a run on `corpus`. `parent` are the statistics of the run that it starts from."""
    seen = {}
    for split in ("train", "val"):
        images = corpus.members(split)
        fingerprints = corpus.photo_fingerprints(images)
        names = _name_hashes([corpus.photos[image] for image in images])
        known = np.array([bool(own) for own in fingerprints], bool)
        seen[f"photos.{split}"] = as_rows(fingerprints)
        seen[f"photos.{split}.names"] = names[known]
        if split == "train":
            seen["photos"] = names[~known]
    return {
        key: np.unique(np.concatenate([own, parent.get(key, own)]), axis=0)
        for key, own in seen.items()
        if len(own) or key in parent
    }


def has_seen(statistics: Statistics, split: str, corpus: Corpus, images: np.ndarray) -> np.ndarray:
    """For each of `corpus.photos[images]`, whether the run had it in its own `split`, train or val."""
    photos = [corpus.photos[image] for image in images]
    seen = np.zeros(len(images), bool)
    if split == "train" and "photos" in statistics:
        seen |= np.isin(_possible_name_hashes(photos), statistics["photos"]).any(axis=0)
    if f"photos.{split}" in statistics:
        fingerprints = corpus.photo_fingerprints(images)
        seen |= has_copy(fingerprints, statistics[f"photos.{split}"])
        unknown = [i for i, own in enumerate(fingerprints) if not own]
        names = _name_hashes([photos[i] for i in unknown])
        seen[unknown] |= np.isin(names, statistics[f"photos.{split}.names"])
    return seen


def knows_only_names(statistics: Statistics) -> bool:
    """Whether some training photos would go unrecognised under other captions."""
    return "photos" in statistics


def holds_most_names(statistics: Statistics, corpus: Corpus) -> bool:
    """Whether `corpus` has at least half of the photos that the run knows only by name."""
    return bool(np.isin(statistics["photos"], _possible_name_hashes(corpus.photos)).mean() >= 0.5)


def _possible_name_hashes(photos: Sequence[Photo]) -> np.ndarray:
    """(readings, photos). Release 0.1.0 kept the markers around a caption, and read a list as one caption."""
    readings = [photos, [replace(photo, captions=(" ".join(photo.captions),)) for photo in photos]]
    for start, end in (("startseq", "endseq"), *WORD_MARKERS):
        marked = [tuple(f"{start} {caption} {end}" for caption in photo.captions) for photo in photos]
        readings.append([replace(photo, captions=own) for photo, own in zip(photos, marked, strict=True)])
    return np.array([_name_hashes(reading) for reading in readings])


def _name_hashes(photos: Sequence[Photo]) -> np.ndarray:
    """Of each photo's file name and one caption, which survive another split of the same dataset."""
    texts = (
        f"{photo.path.name} {min(' '.join(split_words(caption)) for caption in photo.captions)}"
        for photo in photos
    )
    digests = (hashlib.sha256(text.encode(errors="replace")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<i8")
