"""A decoder with its loss, and the hand-written loop that trains and tests it."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from captioner.console import progress
from captioner.data.batches import Batch, Examples
from captioner.models.contract import Decoder
from captioner.models.layers import Tensor, cross_entropy
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Epoch, Run

Measure = Callable[[Tensor, Tensor, Tensor], Tensor]  # of logits, labels and mask


def loss_function(prbs: Tensor, labels: Tensor, mask: Tensor, smoothing: float = 0.0) -> Tensor:
    """Cross-entropy of the logits `prbs` (B, T, V), summed over the `labels` (B, T) that `mask` keeps."""
    labels, mask = tf.reshape(tf.cast(labels, tf.int32), [-1]), tf.reshape(tf.cast(mask, tf.float32), [-1])
    return cross_entropy(tf.reshape(prbs, [tf.size(labels), -1]), labels, mask, smoothing)


def accuracy_function(prbs: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """The share of the kept labels that have the highest logit."""
    correct = tf.argmax(prbs, axis=-1, output_type=tf.int32) == tf.cast(labels, tf.int32)
    mask = tf.cast(mask, tf.float32)
    return tf.math.divide_no_nan(tf.reduce_sum(tf.cast(correct, tf.float32) * mask), tf.reduce_sum(mask))


class Result(NamedTuple):
    """Averages over every real token of an epoch."""

    loss: float
    accuracy: float
    perplexity: float

    @classmethod
    def of(cls, totals: Iterable[Tensor]) -> "Result":
        loss, correct, tokens = np.sum([np.asarray(total, np.float64) for total in totals], axis=0).tolist()
        return cls(loss / tokens, correct / tokens, math.exp(min(loss / tokens, 700)))

    def line(self, title: str, batches: int) -> str:
        figures = f"loss={self.loss:.3f}\t acc: {self.accuracy:.3f}\t perp: {self.perplexity:.3f}"
        return f"[{title} {batches}/{batches}]\t {figures}"


@keras.saving.register_keras_serializable("captioner")
class ImageCaptionModel(keras.Model):
    """Trains any decoder that maps `(encoded_images, captions)` to logits."""

    def __init__(self, decoder: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False} | kwargs)
        self.decoder = decoder
        self.packs_rows = isinstance(decoder, Decoder)  # any other takes one padded caption a row
        self.label_smoothing = 0.0
        self.epochs: list[Epoch] = []  # its history, and the run it came from, for whoever saves it
        self.source: Run | None = None
        self.compile(None, loss_function, [accuracy_function])

    def build(self, encoded_images_shape: Any = None) -> None:
        if self.packs_rows and not self.decoder.built:
            self.decoder.build(encoded_images_shape)

    def call(
        self, encoded_images: Tensor, captions: Tensor, training: bool = False, **layout: Tensor
    ) -> Tensor:
        return self.decoder(encoded_images, captions, training=training, **layout)

    def compile(self, optimizer: Any, loss: Measure = loss_function, metrics: Sequence[Measure] = ()) -> None:
        self.optimizer = optimizer and keras.optimizers.get(optimizer)
        self.loss_function = loss
        self.accuracy_function = metrics[0] if metrics else accuracy_function
        self._graphs: dict[Callable, Callable] = {}

    def train(
        self,
        train_captions: np.ndarray,
        train_image_features: np.ndarray,
        padding_index: int,
        batch_size: int = 30,
    ) -> Result:
        """One shuffled epoch over padded captions. Returns (loss, accuracy, perplexity)."""
        examples = self.examples(train_captions, train_image_features, padding_index)
        return self.train_epoch(examples, batch_size, np.random.default_rng(np.random.randint(2**31)))

    def test(
        self,
        test_captions: np.ndarray,
        test_image_features: np.ndarray,
        padding_index: int,
        batch_size: int = 30,
    ) -> tuple[float, float]:
        """Prints the course's summary line. Returns (perplexity, accuracy)."""
        examples = self.examples(test_captions, test_image_features, padding_index)
        result = self.test_epoch(examples, batch_size)
        print(result.line("Valid", examples.batch_count(batch_size)))
        return result.perplexity, result.accuracy

    def train_epoch(self, examples: Examples, batch_size: int, shuffle: np.random.Generator) -> Result:
        if self.optimizer is None:
            raise ValueError("The model has no optimizer. Call `compile` before training.")
        count = examples.batch_count(batch_size)
        batches = progress(examples.batches(batch_size, shuffle), "Training", count)
        usual_tokens = np.float32(len(examples.labels) / count)
        return Result.of(self.run(self.train_batch, batch, usual_tokens) for batch in batches)

    def test_epoch(self, examples: Examples, batch_size: int) -> Result:
        return Result.of(self.run(self.test_batch, batch) for batch in examples.batches(batch_size))

    def train_batch(self, batch: Batch, usual_tokens: Tensor) -> Tensor:
        """One step downhill. Dividing by a constant makes a token count the same in every batch."""
        with tf.GradientTape() as tape:
            totals = self.test_batch(batch, training=True)
            loss = (totals[0] + sum(self.losses)) / usual_tokens
        gradients = tape.gradient(loss, self.trainable_variables)
        self.optimizer.apply(gradients, self.trainable_variables)
        return totals

    def test_batch(self, batch: Batch, training: bool = False) -> Tensor:
        """The batch's summed loss, its correct predictions and its tokens."""
        layout = {"positions": batch.positions} if self.packs_rows else {}
        logits = self(batch.features, batch.tokens, training=training, **layout)
        if self.loss_function is loss_function:
            loss = loss_function(logits, batch.labels, batch.weights, self.label_smoothing)
        else:  # the user's own, which knows neither bfloat16 nor smoothing
            logits = tf.cast(logits, tf.float32)
            loss = self.loss_function(logits, batch.labels, batch.weights)
        accuracy = self.accuracy_function(logits, batch.labels, batch.weights)
        tokens = tf.reduce_sum(batch.weights)
        return tf.stack([tf.cast(loss, tf.float32), accuracy * tokens, tokens])

    def run(self, step: Callable, batch: Batch, *constants: np.generic) -> Tensor:
        """Run `step` as a graph, which is traced once for batches of every size."""
        if step not in self._graphs:
            length = None if self.packs_rows else batch.tokens.shape[1]
            spec = Batch(
                tf.TensorSpec([None, *batch.features.shape[1:]], batch.features.dtype),
                *(tf.TensorSpec([None, length], part.dtype) for part in batch[1:]),
            )
            signature = [spec, *(tf.TensorSpec((), constant.dtype) for constant in constants)]
            self._graphs[step] = tf.function(step, input_signature=signature, autograph=False)
        return self._graphs[step](batch, *constants)

    def examples(self, captions: np.ndarray, features: np.ndarray, pad: int) -> Examples:
        return Examples.from_padded(captions, features, pad, pack=self.packs_rows)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "decoder": keras.saving.serialize_keras_object(self.decoder)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "ImageCaptionModel":
        return cls(
            **config | {"decoder": keras.saving.deserialize_keras_object(config["decoder"], custom_objects)}
        )
