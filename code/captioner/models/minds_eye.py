"""Chen and Zitnick, "Mind's Eye: A Recurrent Visual Representation for Image Caption Generation", 2015.

A sigmoid unit's value y is kept as 2y - 1, which is the tanh of half its input. That is the same network
with other weights, and it trains several times faster for being centred.
"""

from typing import Any

import numpy as np

from captioner.course.layers import (
    Classifier,
    Dropout,
    Embedding,
    ImageEmbedding,
    Linear,
    Module,
    Tensor,
    project,
)
from captioner.models.contract import Decoder, State, StepOutput, for_each_hypothesis
from captioner.models.recurrent import PackedRecurrent, Timeline, gather
from captioner.models.word_classes import HISTORY, ClassOutput, MaxEntropy, histories
from captioner.options.decoders import MindsEyeOptions
from captioner.runtime.backend import keras, tf


class Reconstruction(Module):
    """Rebuilds an image's features v, scaled to length 1, as u R.

    The error |u R - v|^2 is u R R' u' - 2 u R v' + 1, so the thousands of features are never spelled out.
    """

    def __init__(self, size: int, feature_size: int) -> None:
        super().__init__()
        self.lr_scale = feature_size**-0.5  # R is the kernel times this, which suits Adam's steps
        self.rebuild = Linear(size, feature_size, use_bias=False, gain=0.1)

    def target(self, features: Tensor) -> Tensor:
        """v R' (B, size), which is all that the error needs of an image."""
        return (
            project(tf.math.l2_normalize(features, axis=1), self.rebuild.kernel, transpose=True)
            * self.lr_scale
        )

    def error(self, u: Tensor, target: Tensor) -> Tensor:
        gram = project(tf.convert_to_tensor(self.rebuild.kernel), self.rebuild.kernel, transpose=True)
        return tf.reduce_sum(u * (u @ (gram * self.lr_scale**2) - 2 * target), [1]) + 1  # (N,)


@keras.saving.register_keras_serializable("captioner")
class MindsEyeDecoder(Decoder):
    """Two plain recurrent layers predict the next word together.

    s  reads the words, and half of its units read the image too
    u  reads the words alone, and learns to rebuild the image's features at every step
    """

    def __init__(self, vocab_size: int, window_size: int, options: MindsEyeOptions) -> None:
        super().__init__(vocab_size, window_size, options)
        hidden_size, embed_size = options.hidden_size, options.embed_size
        self.image_input, self.reconstruction_weight = options.image_input, options.reconstruction_weight
        self.image_embedding = ImageEmbedding(hidden_size // 2, options.feature_dropout, lr_scale=100)
        self.embedding = Embedding(vocab_size, embed_size)
        self.s = PackedRecurrent("rnn", embed_size, hidden_size)
        self.u = PackedRecurrent("rnn", embed_size, hidden_size) if options.visual_layer else None
        self.to_embedding = Linear(hidden_size * (1 + options.visual_layer), embed_size)
        self.next_word = ClassOutput(vocab_size, embed_size, options.class_size, options.word_classes)
        self.classifier = Classifier(self.embedding)
        self.shortcut_width = options.class_size + self.next_word.class_count
        self.max_entropy = MaxEntropy(self.shortcut_width) if options.max_entropy else None
        self.dropout = Dropout(options.dropout)

    def build(self, encoded_images_shape: Any = None) -> None:
        super().build(encoded_images_shape)
        if self.u:
            self.reconstruction = Reconstruction(self.hidden_size, self.feature_shape[1])

    def adapt(self, features: np.ndarray, word_counts: np.ndarray) -> None:
        self.image_embedding.adapt(features)
        self.next_word.adapt(self.classifier, word_counts)

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        timeline, image = Timeline(positions), self.image_gates(features, training)
        x = self.dropout(self.embed(timeline.by_time(tokens), image.dtype), training=training)  # (N, E)
        blank = (tf.zeros_like(image, tf.float32),)
        layers = [self.s.run(self.s.gates(x) + gather(image, timeline.rows), blank, timeline)]
        if self.u:
            layers.append(self.u.run(self.u.gates(x), blank, timeline))
            if training:  # padding has position 0, as has <start>, which says nothing of the image
                errors = self._error(layers[1], gather(self.target(features), timeline.rows))
                self.add_loss(tf.reduce_sum(tf.where(timeline.by_time(positions) > 0, errors, 0.0)))
        history = tf.reshape(histories(tokens, positions), [-1, HISTORY])
        log_probs = self._log_probs(gather(tf.concat(layers, axis=1), timeline.slots), history, training)
        return tf.reshape(log_probs, [*tf.unstack(timeline.shape), self.vocab_size])

    def start(self, features: Tensor) -> State:
        image = self.image_gates(features)
        blank = tf.zeros_like(image)
        state = {"image": image, "s": blank, "history": tf.fill([tf.shape(image)[0], HISTORY], -1)}
        return state | ({"image_target": self.target(features), "u": blank} if self.u else {})

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        x, image = self.embed(tokens), for_each_hypothesis(state["image"], tokens)
        layers, extras = {"s": self.s.step(self.s.gates(x) + image, (state["s"],))[0]}, {}
        if self.u:
            (layers["u"],) = self.u.step(self.u.gates(x), (state["u"],))
            target = for_each_hypothesis(state["image_target"], tokens)
            extras["reconstruction_error"] = self._error(layers["u"], target)
        history = tf.concat([tokens[:, None], state["history"][:, :-1]], axis=1)
        hidden = tf.concat(list(layers.values()), axis=1)
        extras["activations"] = (hidden + 1) / 2
        return StepOutput(
            self._log_probs(hidden, history, training=False), layers | {"history": history}, extras
        )

    def embed(self, tokens: Tensor, dtype: tf.DType = tf.float32) -> Tensor:
        return tf.cast(self.embedding(tokens), dtype)

    def image_gates(self, features: Tensor, training: bool = False) -> Tensor:
        """What the image adds to the input of s, (B, hidden)."""
        half = self.image_embedding(features[:, 0], training=training) * float(self.image_input)
        return tf.pad(half, [[0, 0], [0, self.hidden_size - half.shape[-1]]])

    def target(self, features: Tensor) -> Tensor:
        return self.reconstruction.target(self.image_embedding.standardize(features[:, 0]))

    def shortcuts(self, history: Tensor, training: bool = False) -> Tensor:
        if self.max_entropy:
            return self.max_entropy(history, training=training)
        return tf.zeros([tf.shape(history)[0], self.shortcut_width])

    def _error(self, u: Tensor, target: Tensor) -> Tensor:
        return self.reconstruction_weight * self.reconstruction.error(tf.cast(u, tf.float32), target)

    def _log_probs(self, hidden: Tensor, history: Tensor, training: bool) -> Tensor:
        x = self.to_embedding(self.dropout(hidden, training=training))
        return self.next_word.log_probs(self.classifier, x, self.shortcuts(history, training))
