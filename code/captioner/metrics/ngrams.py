"""Every n-gram of a batch of token sequences, as flat arrays. BLEU and CIDEr are sums over these."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

ORDERS = 4
SEED = np.uint64(0x9E3779B97F4A7C15)  # of every hash
IMAGES_AT_ONCE = 64  # keeps the arrays in the processor's cache, and memory flat

Captions = Sequence[Sequence[Sequence[int]]]  # for each image, the token ids of each of its captions


def batches(images: int, size: int = IMAGES_AT_ONCE) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, images, size))


class Ngrams:
    """One entry for each occurrence of an n-gram, sorted by n-gram and then by sentence.

    The k-th occurrence of an n-gram in any sentence of one image is the same *feature*. Two sentences that
    use an n-gram `a` and `b` times thus share `min(a, b)` features: the clipping that both scores need.
    """

    def __init__(self, *parts: Captions) -> None:
        """Sentences are numbered image by image, and within an image in the order of `parts`."""
        groups = [group for image in zip(*parts, strict=True) for group in image]
        sentences = list(chain.from_iterable(groups))
        group = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        self.image, self.part = np.divmod(group, len(parts))  # (sentences,)
        self.length = np.fromiter(map(len, sentences), np.int64, len(sentences))  # (sentences,)

        hashes, sentence = _hash(np.fromiter(chain.from_iterable(sentences), np.int64), self.length)
        self.hashes, gram = np.unique(hashes, return_inverse=True)  # (distinct n-grams,)
        keys = np.sort(gram << 32 | sentence)
        self.gram, self.sentence = keys >> 32, keys & 0xFFFFFFFF  # (entries,), like all that follow
        self.order = (self.hashes % ORDERS)[self.gram]  # 0 for unigrams

        first_in_sentence, self.count = _runs(keys)
        first_in_image, _ = _runs(self.gram << 32 | self.image[self.sentence])
        entry = np.arange(len(keys))
        self.feature = first_in_image + entry - first_in_sentence  # below the number of entries
        self.new_in_image = first_in_image == entry

    def shared(self) -> tuple[np.ndarray, np.ndarray]:
        """Of two parts, the entries of the first and of the second whose feature the other part has too."""
        part = self.part[self.sentence]
        present = np.zeros((2, len(part)), bool)
        present[part, self.feature] = True
        both = (present[0] & present[1])[self.feature]
        return np.flatnonzero(both & (part == 0)), np.flatnonzero(both & (part == 1))


def scramble(state: np.ndarray) -> np.ndarray:
    """Mix the bits of each unsigned 64-bit integer. Run folders store the results: never change it."""
    state = state * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> 31) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> 29


def hash_each(grams: np.ndarray) -> np.ndarray:
    """For the n-grams (N, n), their hashes in `Ngrams`."""
    state = np.full(len(grams), SEED)
    for tokens in grams.T:
        state = scramble(state + tokens.astype(np.uint64))
    return state.view(np.int64) * ORDERS + (grams.shape[1] - 1)


def _hash(tokens: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 64-bit hash of each n-gram, whose remainder is its order, and the sentence that it is in."""
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    state = np.full(len(tokens), SEED)
    hashes, owners = [], []
    for order in range(ORDERS):
        last = tokens[order:].view(np.uint64)
        state = scramble(state[: len(last)] + last)
        inside = sentence[: len(last)] == sentence[order:]
        hashes.append(state[inside].view(np.int64) * ORDERS + order)
        owners.append(sentence[order:][inside])
    return np.concatenate(hashes), np.concatenate(owners)


def _runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the sorted `keys`, where its run of equal keys starts and how long that is."""
    edge = np.ones(len(keys) + 1, bool)
    edge[1:-1] = keys[1:] != keys[:-1]
    edges = np.flatnonzero(edge)
    sizes = np.diff(edges)
    return np.repeat(edges[:-1], sizes), np.repeat(sizes, sizes)
