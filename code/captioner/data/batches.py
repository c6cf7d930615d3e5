"""Batches with next to no padding, in which each image is embedded once.

An image's captions lie end to end in one row, and `positions` says where each begins:

    tokens     <start> a   dog  runs  <start> two  dogs
    labels     a       dog runs <end> two     dogs <end>
    positions  0       1   2    3     0       1    2

Rows of similar length then share a batch.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

CAPTIONS_IN_A_ROW = 5
LONGEST_SHARING_A_ROW = 100  # tokens
MOST_TOKEN_PAIRS = 4_000_000  # in a batch, since attention's memory grows with them
BATCHES_SORTED_TOGETHER = 16
LENGTH_STEP = 4  # oneDNN compiles and keeps a kernel for every shape that it meets

Caption = Sequence[int]  # token ids, from <start> to <end>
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
        captions: Sequence[Sequence[Caption]],
        read_features: FeatureReader,
        weights: np.ndarray | None = None,
        width: int | None = None,
    ) -> None:
        """`weights` has one entry a caption. With a `width`, each caption gets a row of that length."""
        self.captions, self.read_features, self.width = captions, read_features, width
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
        opens_row = np.flatnonzero(
            (nth % (1 if width else CAPTIONS_IN_A_ROW) == 0) | alone | np.roll(alone, 1)
        )
        self.row_images = np.arange(len(captions)).repeat(counts)[opens_row]
        self.row_starts = starts[opens_row]
        self.row_lengths = np.diff(self.row_starts, append=starts[-1])

    @classmethod
    def from_padded(
        cls, captions: np.ndarray, features: np.ndarray, pad: int, pack: bool = True
    ) -> "Examples":
        """From the course's arrays: padded rows, and features with one row a caption or one an image."""
        captions, features = np.asarray(captions).astype(np.int32), np.asarray(features)
        if not len(features) or len(captions) % len(features):
            raise ValueError(f"{len(captions)} captions do not fit {len(features)} rows of features.")
        lengths = captions.shape[1] - (captions[:, ::-1] != pad).argmax(axis=1)
        rows = [row[:length] for row, length in zip(captions.tolist(), lengths, strict=True)]
        fresh = [
            i for i in range(len(features)) if i == 0 or not np.array_equal(features[i], features[i - 1])
        ]
        edges = np.append(fresh, len(features)) * (len(captions) // len(features))
        examples = cls(
            [rows[begin:end] for begin, end in pairwise(edges)],
            lambda images, _: features[np.take(fresh, images)].astype(np.float32, copy=False),
            width=None if pack else captions.shape[1] - 1,
        )
        examples.weights[examples.labels == pad] = 0
        return examples

    def batch_count(self, batch_size: int) -> int:
        return sum(1 for _ in self._groups(batch_size))

    def batches(self, batch_size: int, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        """One pass over every caption, about `batch_size` captions at a time."""
        return (self.batch(rows, shuffle) for rows in self._groups(batch_size, shuffle))

    def batch(self, rows: np.ndarray, augment: np.random.Generator | None = None) -> Batch:
        lengths = self.row_lengths[rows, None]
        columns = np.arange(self.width or -(-lengths.max() // LENGTH_STEP) * LENGTH_STEP)
        real = columns < lengths
        source = np.where(real, self.row_starts[rows, None] + columns, 0)
        return Batch(
            self.read_features(self.row_images[rows], augment),
            *(values[source] * real for values in (self.tokens, self.positions, self.labels, self.weights)),
        )

    def _groups(self, batch_size: int, shuffle: np.random.Generator | None = None) -> Iterator[np.ndarray]:
        """The rows of each batch."""
        size = max(1, round(batch_size * len(self.row_images) / self.caption_count))
        order = shuffle.permutation(len(self.row_images)) if shuffle else np.arange(len(self.row_images))
        stretch = np.arange(len(order)) // (size * BATCHES_SORTED_TOGETHER)
        order = order[np.lexsort((self.row_lengths[order], stretch))]
        begins = np.arange(0, len(order), size)
        for begin in shuffle.permutation(begins) if shuffle else begins:
            rows = order[begin : begin + size]
            while len(rows):  # more than once only if a very long caption would fill the memory
                fitting = max(1, MOST_TOKEN_PAIRS // max(1, self.row_lengths[rows[-1]]) ** 2)
                yield rows[-fitting:]
                rows = rows[:-fitting]
