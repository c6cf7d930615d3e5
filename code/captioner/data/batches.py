"""Batches with next to no padding, in which each image is embedded once.

An image's captions lie end to end in one row, and `positions` says where each begins:

    tokens     <start> a   dog  runs  <start> two  dogs
    labels     a       dog runs <end> two     dogs <end>
    positions  0       1   2    3     0       1    2

Rows of similar length then share a batch.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

CAPTIONS_IN_A_ROW = 5
LONGEST_SHARING_A_ROW = 100  # tokens
MOST_TOKEN_PAIRS = 4_000_000  # in a batch, since attention's memory grows with them
BATCHES_SORTED_TOGETHER = 16
IMAGES_READ_TOGETHER = 500
LENGTH_STEP = 4  # oneDNN compiles and keeps a kernel for every shape that it meets
SIGNIFICANT_BITS = 3  # of a batch's number of rows, for the same reason: 32, 40, 48, 56, 64, 80 and so on

TokenIds = Sequence[int]  # a caption, from <start> to <end>
FeatureReader = Callable[[np.ndarray, np.random.Generator | None], np.ndarray]
"""Gives the features of some images. With a generator, it may draw an augmented view of each."""


class Batch(NamedTuple):
    features: np.ndarray  # (B, cells, D)
    tokens: np.ndarray  # (B, L)
    positions: np.ndarray  # (B, L)
    labels: np.ndarray  # (B, L)
    weights: np.ndarray  # (B, L): what each label counts for; 0 for padding


class Examples:
    """Tokenised captions, image by image, and the way to those images' features."""

    def __init__(
        self,
        captions: Sequence[Sequence[TokenIds]],
        read_features: FeatureReader,
        weights: np.ndarray | None = None,
    ) -> None:
        """`weights` has one entry a caption."""
        self.captions, self.read_features = captions, read_features
        flat = list(chain.from_iterable(captions))
        lengths = np.array([len(caption) - 1 for caption in flat], np.int64)
        starts = np.append(0, lengths.cumsum())
        self.tokens = np.fromiter(chain.from_iterable(caption[:-1] for caption in flat), np.int32)
        self.labels = np.fromiter(chain.from_iterable(caption[1:] for caption in flat), np.int32)
        self.positions = (np.arange(starts[-1]) - starts[:-1].repeat(lengths)).astype(np.int32)
        self.weights = (np.ones(len(flat)) if weights is None else weights).astype(np.float32).repeat(lengths)
        self.caption_count = len(flat)

        counts = np.array([len(own) for own in captions], np.int64)
        nth = np.arange(len(flat)) - (counts.cumsum() - counts).repeat(counts)
        alone = lengths > LONGEST_SHARING_A_ROW
        opens_row = np.flatnonzero((nth % CAPTIONS_IN_A_ROW == 0) | alone | np.roll(alone, 1))
        self.row_images = np.arange(len(captions)).repeat(counts)[opens_row]
        self.row_captions = np.diff(opens_row, append=len(flat))
        self.row_starts = starts[opens_row]
        self.row_lengths = np.diff(self.row_starts, append=starts[-1])

    def subset(self, images: np.ndarray) -> "Examples":
        captions = [self.captions[image] for image in images]
        return Examples(captions, lambda chosen, rng: self.read_features(images[chosen], rng))

    def pooled_vectors(self, chosen: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The whole-image vectors (n, D) of all the images or the `chosen` ones, a few hundred at a time."""
        images = np.arange(len(self.captions)) if chosen is None else chosen
        for begin in range(0, len(images), IMAGES_READ_TOGETHER):
            yield self.read_features(images[begin : begin + IMAGES_READ_TOGETHER], None)[:, 0].copy()

    def batch_count(self, batch_size: int) -> int:
        return sum(1 for _ in self._groups(batch_size))

    def batches(self, batch_size: int, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        """One pass over every caption, about `batch_size` captions at a time."""
        return (self.batch(rows, shuffle) for rows in self._groups(batch_size, shuffle))

    def batch(self, rows: np.ndarray, augment: np.random.Generator | None = None) -> Batch:
        lengths = self.row_lengths[rows, None]
        columns = np.arange(-(-lengths.max() // LENGTH_STEP) * LENGTH_STEP)
        real = columns < lengths
        source = np.where(real, self.row_starts[rows, None] + columns, 0)
        return Batch(
            self.read_features(self.row_images[rows], augment),
            *(values[source] * real for values in (self.tokens, self.positions, self.labels, self.weights)),
        )

    def _groups(self, batch_size: int, shuffle: np.random.Generator | None = None) -> Iterator[np.ndarray]:
        """The rows of each batch. It counts captions, so a photo with five weighs five times one with one."""
        order = shuffle.permutation(len(self.row_images)) if shuffle else np.arange(len(self.row_images))

        captions_before = self.row_captions[order].cumsum() - self.row_captions[order]
        stretches = captions_before // (batch_size * BATCHES_SORTED_TOGETHER)
        order = order[np.lexsort((self.row_lengths[order], stretches))]
        groups = np.split(order, _cuts(self.row_captions[order], batch_size))
        for index in shuffle.permutation(len(groups)) if shuffle else range(len(groups)):
            rows = groups[index][self.row_lengths[groups[index]].argsort(kind="stable")]
            while len(rows):  # more than once only if a very long caption would fill the memory
                fitting = max(1, MOST_TOKEN_PAIRS // max(1, self.row_lengths[rows[-1]]) ** 2)
                yield rows[-fitting:]
                rows = rows[:-fitting]


def _cuts(row_captions: np.ndarray, batch_size: int) -> list[int]:
    """Where to cut a sequence of rows into batches of about `batch_size` captions, and of few shapes."""
    totals, cuts = np.append(0, row_captions.cumsum()), [0]
    while True:
        rows = int(np.searchsorted(totals, totals[cuts[-1]] + batch_size)) - cuts[-1]
        step = 2 ** max(0, rows.bit_length() - SIGNIFICANT_BITS)
        cut = cuts[-1] + step * round(rows / step)
        if max(cut, cuts[-1] + rows) >= len(row_captions):
            return cuts[1:]
        cuts.append(cut)
