"""Word hints: what SigLIP already knows about which words suit a photo.

A few thousand photos teach little about a word that occurs ten times. SigLIP's text tower puts every word in
the space of its image vectors, so one product says how well each word fits. The decoder learns only when to
listen: for a noun, say, and not for an article.
"""

import numpy as np

from captioner.course.layers import Module, Tensor, layer_norm, project
from captioner.data.vectors import Vectors
from captioner.runtime.backend import keras, tf

STRIKING = 1.5  # standard deviations above the average word
FIRST_TRUST = (0.3, 0.0)
LR_SCALE = 0.1  # a gate moves every logit at once, so it learns slowly


class WordHints(Module):
    def __init__(self, vocab_size: int, hidden_size: int, feature_size: int) -> None:
        super().__init__()
        self.meanings = self.add_weight(
            name="meanings",
            shape=(vocab_size, feature_size),
            initializer=keras.initializers.RandomNormal(),
            trainable=False,
        )
        self.gate = self.add_weight(name="gate", shape=(hidden_size, 2), initializer="zeros")
        self.bias = self.add_weight(
            name="bias", shape=(2,), initializer=keras.initializers.Constant(FIRST_TRUST)
        )

    def learn(self, meanings: Vectors) -> None:
        table = np.array(self.meanings.numpy())
        table[list(meanings)] = list(meanings.values())
        self.meanings.assign(table)

    def of(self, image: Tensor) -> Tensor:
        """For centred pooled vectors (B, F), each word's fit and the striking part of it: (B, 2, V)."""
        fit = layer_norm(project(image, self.meanings, transpose=True))
        return tf.stack([fit, tf.nn.relu(fit - STRIKING)], axis=1)

    def call(self, x: Tensor, hints: Tensor) -> Tensor:
        """What to add to the logits of `x` (..., D), in which each image's rows are adjacent."""
        trust = project(x, LR_SCALE * self.gate, self.bias)  # (..., 2)
        added = tf.reshape(trust, [tf.shape(hints)[0], -1, 2]) @ tf.cast(hints, x.dtype)  # (B, rows, V)
        return added if x.shape.rank == 3 else tf.reshape(added, [-1, hints.shape[-1]])
