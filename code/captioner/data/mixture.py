"""Several sets of examples that train together, each with a weight."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captioner.data.batches import Batch, Examples


class Weighted(NamedTuple):
    examples: Examples
    weight: float = 1.0  # passes over them in one epoch: 0.5 draws a random half


class Mixture:
    """The parts take turns at random. A batch comes from one part, so only some need have a grid."""

    def __init__(self, parts: Sequence[Weighted]) -> None:
        self.parts = parts

    @property
    def token_count(self) -> float:
        """Of one epoch."""
        return sum(weight * len(examples.labels) for examples, weight in self.parts)

    def batch_count(self, batch_size: int) -> int:
        return sum(self._batch_counts(batch_size))

    def batches(self, batch_size: int, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        """One epoch."""

        def endless(examples: Examples) -> Iterator[Batch]:
            while True:
                yield from examples.batches(batch_size, shuffle)

        sources = [endless(examples) for examples, _ in self.parts]
        turns = np.repeat(np.arange(len(sources)), self._batch_counts(batch_size))
        if shuffle and len(sources) > 1:
            shuffle.shuffle(turns)
        return (next(sources[turn]) for turn in turns)

    def _batch_counts(self, batch_size: int) -> list[int]:
        return [max(1, round(weight * examples.batch_count(batch_size))) for examples, weight in self.parts]
