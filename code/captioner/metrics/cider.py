"""CIDEr-D (Vedantam et al., 2015), for corpus scores, the self-critical reward and consensus decoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from captioner.metrics.ngrams import ORDERS, Captions, Ngrams, batches

LENGTH_SIGMA = 6
SCALE = 10
DECIMALS = 11  # hides the order of summation, so that a tie is a tie in any batch


@dataclass(frozen=True, eq=False)
class DocumentFrequencies:
    """In how many images each n-gram occurs. One seen in a single image weighs the same as an unseen one."""

    hashes: np.ndarray  # (n-grams seen in several images,), sorted
    counts: np.ndarray  # the same shape
    images: int

    @classmethod
    def count(cls, references: Captions) -> Self:
        seen = [np.empty(0, np.int64)]
        for batch in batches(len(references)):
            ngrams = Ngrams(references[batch])
            seen.append(ngrams.hashes[ngrams.gram[ngrams.new_in_image]])
        every = np.concatenate(seen)
        seen.clear()  # at COCO's size, each copy is 100 MB
        every.sort()
        hashes, repeats = np.unique(every[1:][every[1:] == every[:-1]], return_counts=True)
        return cls(hashes, (repeats + 1).astype(np.min_scalar_type(len(references))), len(references))

    def __add__(self, other: Self) -> Self:
        """Of both sets of images. A single sighting in either has been forgotten, and is not counted."""
        hashes, places = np.unique(np.concatenate([self.hashes, other.hashes]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts]))
        images = self.images + other.images
        return type(self)(hashes, counts.astype(np.min_scalar_type(images)), images)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"hashes": self.hashes, "counts": self.counts, "images": np.array([self.images])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["hashes"], arrays["counts"], arrays["images"].item())

    def images_with(self, hashes: np.ndarray) -> np.ndarray:
        """How many images have each n-gram. A count of 1 has been forgotten, and comes out as 0."""
        if not len(self.hashes):
            return np.zeros(len(hashes))
        place = np.searchsorted(self.hashes[:-1], hashes)
        return np.where(self.hashes[place] == hashes, self.counts[place], 0).astype(float)

    def idf(self, hashes: np.ndarray) -> np.ndarray:
        return np.log(max(self.images, 1) / np.maximum(self.images_with(hashes), 1))


def cider_d(candidates: Captions, references: Captions, frequencies: DocumentFrequencies) -> list[np.ndarray]:
    """For each image, the score of each of its candidates against its references, from 0 to 10."""
    if len(candidates) != len(references):
        raise ValueError(f"Candidates for {len(candidates)} images, but references for {len(references)}.")
    per_image = []
    for batch in batches(len(candidates)):
        scores = _scores(Ngrams(candidates[batch], references[batch]), frequencies)
        per_image += np.split(scores, np.cumsum([len(group) for group in candidates[batch]])[:-1])
    return per_image


def tf_idf(ngrams: Ngrams, frequencies: DocumentFrequencies) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's weight, and the norms (sentences, ORDERS) of the vectors. A zero vector's is 1."""
    idf = frequencies.idf(ngrams.hashes)[ngrams.gram]  # (entries,)
    vector = ngrams.sentence * ORDERS + ngrams.order  # (entries,)
    norms = np.sqrt(np.bincount(vector, ngrams.count * idf**2, len(ngrams.length) * ORDERS))
    return idf, np.where(norms > 0, norms, 1).reshape(-1, ORDERS)


def length_penalty(differences: np.ndarray) -> np.ndarray:
    return np.exp(-(differences**2) / (2 * LENGTH_SIGMA**2))


def _scores(ngrams: Ngrams, frequencies: DocumentFrequencies) -> np.ndarray:
    """The clipped cosine of TF-IDF vectors, times a length penalty, averaged over orders and references.

    The penalty depends on a reference only through its length. So references of one length are summed first,
    and no pair of sentences is ever formed.
    """
    sentences, is_candidate = len(ngrams.length), ngrams.part == 0
    idf, norms = tf_idf(ngrams, frequencies)
    weight = idf / norms[ngrams.sentence, ngrams.order]  # (entries,)

    ours, theirs = ngrams.shared()
    features, row = np.unique(ngrams.feature[ours], return_inverse=True)
    row_of = np.empty(len(idf), np.int64)
    row_of[features] = np.arange(len(features))
    lengths, column = np.unique(ngrams.length, return_inverse=True)
    cell = row_of[ngrams.feature[theirs]] * len(lengths) + column[ngrams.sentence[theirs]]
    by_length = np.bincount(cell, weight[theirs] * ngrams.count[theirs], len(features) * len(lengths))

    penalty = length_penalty(lengths[:, None] - lengths)  # (lengths, lengths)
    # einsum stays on this thread: a BLAS pool would go on spinning beside the model's own threads.
    offered = np.einsum("fr,cr->fc", by_length.reshape(len(features), len(lengths)), penalty)
    candidate = ngrams.sentence[ours]
    total = np.bincount(candidate, weight[ours] * offered[row, column[candidate]], sentences)
    references = np.bincount(ngrams.image, ~is_candidate)[ngrams.image]  # (sentences,)
    return (SCALE / ORDERS * total / np.maximum(references, 1))[is_candidate].round(DECIMALS)
