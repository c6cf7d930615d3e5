"""Minimum Bayes risk: prefer the caption that agrees best with what else the model might have said."""

from collections.abc import Sequence

import numpy as np

from captioner.decoding.sampling import Chances
from captioner.metrics.cider import SCALE, DocumentFrequencies, length_penalty, tf_idf
from captioner.metrics.ngrams import ORDERS, Captions, Ngrams, hash_each

Caption = tuple[int, ...]


def agreement(
    candidates: Captions, samples: Captions, chances: Sequence[Chances], frequencies: DocumentFrequencies
) -> list[np.ndarray]:
    """For each image, an estimate of every candidate's mean CIDEr-D against all that the model might say.

    An n-gram counts by the chances that the samples had of drawing it, whether they did or not. That takes
    most of the luck out of a few samples. The samples themselves give only the usual length and norm.
    """
    ngrams = Ngrams(candidates, samples)
    idf, norms = tf_idf(ngrams, frequencies)  # (entries,) and (sentences, ORDERS)
    products = idf**2 * _expected_counts(ngrams, chances) / ngrams.count  # a repeat earns nothing more
    overlaps = np.zeros(norms.shape)
    np.add.at(overlaps, (ngrams.sentence, ngrams.order), products)

    scores = []
    for image in range(len(candidates)):
        ours, drawn = ((ngrams.image == image) & (ngrams.part == part) for part in (0, 1))
        cosines = overlaps[ours] / norms[ours] / norms[drawn].mean(axis=0)  # (candidates, ORDERS)
        penalties = length_penalty(ngrams.length[ours, None] - ngrams.length[drawn])  # (candidates, samples)
        scores.append(SCALE * cosines.mean(axis=1) * penalties.mean(axis=1))
    return scores


def _expected_counts(ngrams: Ngrams, chances: Sequence[Chances]) -> np.ndarray:
    """For each entry, how often a sample of its image holds that n-gram on average."""
    images, windows, shares = map(np.concatenate, zip(*chances, strict=True))
    own_keys = _keys(ngrams.hashes[ngrams.gram], ngrams.image[ngrams.sentence])
    wanted, entries = np.unique(own_keys, return_inverse=True)
    counts = np.zeros(len(wanted))
    for length in range(1, ORDERS + 1):
        keys = _keys(hash_each(windows[:, -length:]), images)
        places = np.searchsorted(wanted[:-1], keys)
        found = wanted[places] == keys
        counts += np.bincount(places[found], shares[found], len(wanted))
        images, windows, shares = images[found], windows[found], shares[found]  # no longer one can be wanted
    return counts[entries]


def _keys(hashes: np.ndarray, images: np.ndarray) -> np.ndarray:
    """One number for an n-gram of an image. Hashes lie so far apart that no two sums meet."""
    return hashes + ORDERS * images
