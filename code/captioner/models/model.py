"""The course's model and its `GradientTape` step, on the toolkit's packed batches."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from captioner.console import progress
from captioner.course.layers import Averages, Tensor, cross_entropy
from captioner.course.model import ImageCaptionModel, loss_function
from captioner.data.batches import Batch, Examples
from captioner.data.mixture import Mixture
from captioner.models.contract import Decoder
from captioner.runtime.backend import tf


class PackedModel(ImageCaptionModel):
    """Where the course's model takes captions, this one may also take `(tokens, positions)`."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder, autocast=False)  # the features arrive as float16, and stay so
        self.built = True

    def call(self, encoded_images: Tensor, captions: Any, training: bool = False) -> Tensor:
        tokens, positions = captions if isinstance(captions, tuple) else (captions, None)
        return self.decoder(encoded_images, tokens, positions=positions, training=training)

    def compile(self, optimizer: Any, label_smoothing: float = 0.0) -> None:  # type: ignore[override]
        def smoothed_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
            return tf.reduce_sum(cross_entropy(logits, labels, label_smoothing) * weights)

        super().compile(optimizer, smoothed_loss if label_smoothing else loss_function)
        self._graphs: dict[tuple, Callable] = {}

    def train_epoch(self, examples: Mixture, batch_size: int, shuffle: np.random.Generator) -> Averages:
        count = examples.batch_count(batch_size)
        batches = progress(examples.batches(batch_size, shuffle), "Training", count)
        usual_tokens = np.float32(examples.token_count / count)
        return _averages(self.run(self.train_packed, batch, usual_tokens) for batch in batches)

    def test_epoch(self, examples: Examples, batch_size: int) -> Averages:
        return _averages(self.run(self.test_packed, batch) for batch in examples.batches(batch_size))

    def train_packed(self, batch: Batch, usual_tokens: Tensor) -> Tensor:
        """One optimizer step. Returns the batch's summed loss, its correct predictions and its tokens."""
        return _totals(batch, *self.train_batch(*_unpacked(batch), usual_tokens))

    def test_packed(self, batch: Batch) -> Tensor:
        return _totals(batch, *self.test_batch(*_unpacked(batch)))

    def run(self, step: Callable, batch: Batch, *constants: np.generic) -> Tensor:
        """Run `step` as a graph, traced once for batches of any size, and again for any without a grid."""
        key = step, batch.features.shape[1:]
        if key not in self._graphs:
            spec = Batch(
                tf.TensorSpec([None, *batch.features.shape[1:]], batch.features.dtype),
                *(tf.TensorSpec([None, None], part.dtype) for part in batch[1:]),
            )
            signature = [spec, *(tf.TensorSpec((), constant.dtype) for constant in constants)]
            self._graphs[key] = tf.function(step, input_signature=signature, autograph=False)
        return self._graphs[key](batch, *constants)


def _unpacked(batch: Batch) -> tuple[Tensor, tuple[Tensor, Tensor], Tensor, Tensor]:
    return batch.features, (batch.tokens, batch.positions), batch.labels, batch.weights


def _totals(batch: Batch, loss: Tensor, accuracy: Tensor) -> Tensor:
    """Sums, unlike averages, can be added up over batches and over replicas."""
    tokens = tf.reduce_sum(batch.weights)
    return tf.stack([loss, accuracy * tokens, tokens])


def _averages(totals: Iterable[Tensor]) -> Averages:
    return Averages.of(*np.sum([np.asarray(total, np.float64) for total in totals], axis=0).tolist())
