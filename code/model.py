"""The loss, and the loop that trains and tests any decoder.

A decoder reads a caption's words, and is scored on predicting each next one:

    inputs  <start>  a    dog   runs   <end>
    labels  a        dog  runs  <end>  <pad>
    mask    1        1    1     1      0

In the shapes, B is the batch, T the captions' length, F the features' width and V the vocabulary's size.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from layers import Averages, Batches, FastRunner, Meter, Tensor, cross_entropy


def loss_function(prbs: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """The cross-entropy of the logits `prbs` (B, T, V), summed over the `labels` (B, T) that `mask` keeps."""
    losses = cross_entropy(prbs, labels)  # (B, T): -log of the probability of each label
    return tf.reduce_sum(losses * tf.cast(mask, tf.float32))


def accuracy_function(prbs: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """Of the `labels` (B, T) that `mask` keeps, the share that have the highest logit in `prbs` (B, T, V)."""
    guesses = tf.argmax(prbs, axis=-1, output_type=tf.int32)
    correct = tf.cast(guesses == tf.cast(labels, tf.int32), tf.float32)
    mask = tf.cast(mask, tf.float32)
    return tf.math.divide_no_nan(tf.reduce_sum(correct * mask), tf.reduce_sum(mask))


@keras.saving.register_keras_serializable("captioner")
class ImageCaptionModel(keras.Model):
    """A decoder, with the optimizer and the loss that train it."""

    def __init__(self, decoder: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.decoder = decoder
        self.compile(optimizer=None)

    def call(self, encoded_images: Tensor, captions: Tensor, training: bool = False) -> Tensor:
        """From features (B, F) and word ids (B, T) to the decoder's logits (B, T, V)."""
        return self.decoder(encoded_images, captions, training=training)

    def compile(
        self, optimizer: Any, loss: Callable = loss_function, metrics: Sequence[Callable] = ()
    ) -> None:
        self.optimizer = optimizer and keras.optimizers.get(optimizer)
        self.loss_function = loss
        self.accuracy_function = metrics[0] if metrics else accuracy_function
        self.run_fast = FastRunner()  # turns a method into a TensorFlow graph, which holds the optimizer

    def train_batch(
        self, features: Tensor, inputs: Tensor, labels: Tensor, mask: Tensor, usual_tokens: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One optimizer step. Returns the batch's summed loss and its accuracy.

        Work out the loss under a `tf.GradientTape`, and apply its gradients to the trainable variables.
        Divide it by `usual_tokens`, the size of an average batch, so that every token counts the same.
        """
        with tf.GradientTape() as tape:
            logits = self(features, inputs, training=True)
            loss = self.loss_function(logits, labels, mask)
            penalties = sum(self.losses)  # whatever the layers gave to `add_loss`; usually nothing
            objective = (loss + penalties) / usual_tokens
        gradients = tape.gradient(objective, self.trainable_variables)
        self.optimizer.apply(gradients, self.trainable_variables)
        return loss, self.accuracy_function(logits, labels, mask)

    def test_batch(
        self, features: Tensor, inputs: Tensor, labels: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The summed loss and the accuracy for `features` (B, F) and `inputs`, `labels` and `mask` (B, T)."""
        logits = self(features, inputs)
        return self.loss_function(logits, labels, mask), self.accuracy_function(logits, labels, mask)

    def train(
        self,
        train_captions: np.ndarray,
        train_image_features: np.ndarray,
        padding_index: int,
        batch_size: int = 30,
    ) -> Averages:
        """One shuffled epoch over captions (N, T + 1) and features (N, F).

        Returns (loss, accuracy, perplexity), averaged over every label that is not padding.
        """
        if self.optimizer is None:
            raise ValueError("The model has no optimizer. Call `compile` before training.")
        batches = Batches(train_captions, train_image_features, padding_index, batch_size, shuffle=True)
        usual_tokens = np.float32(batches.token_count / len(batches))
        meter = Meter("Train", len(batches))
        for features, inputs, labels, mask in batches:
            loss, accuracy = self.run_fast(self.train_batch, features, inputs, labels, mask, usual_tokens)
            meter.add(loss, accuracy, tokens=mask.sum())
        return meter.finish()

    def test(
        self,
        test_captions: np.ndarray,
        test_image_features: np.ndarray,
        padding_index: int,
        batch_size: int = 30,
    ) -> tuple[float, float]:
        """One pass over captions (N, T + 1) and features (N, F), which changes no weight.

        Returns (perplexity, accuracy). The perplexity is exp(total loss / total tokens).
        """
        batches = Batches(test_captions, test_image_features, padding_index, batch_size)
        meter = Meter("Valid", len(batches))
        for features, inputs, labels, mask in batches:
            loss, accuracy = self.run_fast(self.test_batch, features, inputs, labels, mask)
            meter.add(loss, accuracy, tokens=mask.sum())
        averages = meter.finish()
        return averages.perplexity, averages.accuracy

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "decoder": keras.saving.serialize_keras_object(self.decoder)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "ImageCaptionModel":
        decoder = keras.saving.deserialize_keras_object(config["decoder"], custom_objects)
        return cls(**config | {"decoder": decoder})
