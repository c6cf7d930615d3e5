"""The small layers that every decoder is made of.

Weights are float32. Each layer computes in the type of its input, so a decoder trains in bfloat16,
where the processor has it, just by embedding the image in that type.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from captioner.runtime.backend import HAS_GPU, keras, tf
from captioner.runtime.hardware import has_bfloat16

Tensor: TypeAlias = tf.Tensor

TRAINING_DTYPE = tf.bfloat16 if has_bfloat16() and not HAS_GPU else tf.float32


class Module(keras.layers.Layer):
    """A Keras layer whose weights exist once it is constructed, and which leaves its inputs' types alone."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False} | kwargs)

    def build(self, input_shape: Any = None) -> None:
        pass


def as_float(x: Tensor) -> Tensor:
    """Arrays of any type as float32, while training's bfloat16 stays as it is."""
    x = tf.convert_to_tensor(x)
    return x if x.dtype == tf.bfloat16 else tf.cast(x, tf.float32)


def project(x: Tensor, matrix: Tensor, bias: Tensor | None = None, transpose: bool = False) -> Tensor:
    """`x @ matrix + bias` as one flat product, whose gradient is far cheaper than a batched one's."""
    x = as_float(x)
    y = tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), tf.cast(matrix, x.dtype), transpose_b=transpose)
    if bias is not None:
        y = tf.nn.bias_add(y, tf.cast(bias, x.dtype))
    leading = tf.shape(x)
    return tf.reshape(y, [*(leading[axis] for axis in range(x.shape.rank - 1)), y.shape[-1]])


class Linear(Module):
    def __init__(self, input_size: int, output_size: int, use_bias: bool = True, gain: float = 1.0) -> None:
        super().__init__()
        spread = keras.initializers.RandomNormal(stddev=gain * input_size**-0.5)
        self.kernel = self.add_weight(name="kernel", shape=(input_size, output_size), initializer=spread)
        self.bias: Any = (
            self.add_weight(name="bias", shape=(output_size,), initializer="zeros") if use_bias else None
        )

    def call(self, x: Tensor) -> Tensor:
        return project(x, self.kernel, self.bias)


class Embedding(keras.layers.Embedding):
    def __init__(self, vocab_size: int, size: int) -> None:
        spread = keras.initializers.RandomNormal(stddev=size**-0.5)
        super().__init__(vocab_size, size, embeddings_initializer=spread)
        self.build()

    def call(self, tokens: Tensor) -> Tensor:
        return tf.gather(self.embeddings, tf.cast(tokens, tf.int32))

    def scaled(self, tokens: Tensor, dtype: tf.DType) -> Tensor:
        """As a layer's input, each unit has a spread of about 1."""
        return tf.cast(self(tokens) * self.output_dim**0.5, dtype)


class Classifier(Module):
    """Logits over the vocabulary: a word's output weights are its embedding (Press and Wolf, 2017)."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.embedding = embedding
        self.bias = self.add_weight(name="bias", shape=(embedding.input_dim,), initializer="zeros")

    def call(self, x: Tensor) -> Tensor:
        return project(x, self.embedding.embeddings, self.bias, transpose=True)


@tf.custom_gradient
def normalize(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Zero mean and unit variance along the last axis. The closed-form gradient saves half the passes."""
    centred = tf.cast(x, tf.float32)
    centred -= tf.reduce_mean(centred, [-1], keepdims=True)
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), [-1], keepdims=True) + 1e-3)
    y = centred * scale

    def gradient(dy: Tensor) -> Tensor:
        dy = tf.cast(dy, tf.float32)
        along_y = y * tf.reduce_mean(dy * y, [-1], keepdims=True)
        return tf.cast((dy - along_y - tf.reduce_mean(dy, [-1], keepdims=True)) * scale, x.dtype)

    return tf.cast(y, x.dtype), gradient


class Dropout(Module):
    """Dropout that gives each vector one of many ready-made masks.

    On a CPU, a fresh random number for every unit costs more than the layer that it regularises.
    """

    MASKS = 2048

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.seeds = keras.random.SeedGenerator()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate):
            return x
        drawn = keras.random.randint(tf.shape(x)[:-1], 0, self.MASKS, seed=self.seeds)
        return x * tf.gather(self._masks(self.rate, x.shape[-1], x.dtype), drawn)

    @staticmethod
    @functools.cache
    def _masks(rate: float, width: int, dtype: tf.DType) -> Tensor:
        kept = np.random.default_rng(width).random((Dropout.MASKS, width), np.float32) >= rate
        with tf.init_scope():
            return tf.cast(kept / np.float32(1 - rate), dtype)


class ImageEmbedding(Module):
    """Standardises an encoder's features and projects them to the decoder's width.

    Thousands of inputs would move the output far at each step, so it is scaled by `pace / width`. For Adam,
    that is the same as a smaller learning rate for this one matrix.

    A decoder soon tells the training images apart and recites their captions. In training, `mixing` blurs
    each image with another of the batch, which hides its identity better than dropout does.
    """

    def __init__(self, size: int, dropout: float = 0.0, mixing: float = 0.0, pace: float = 60) -> None:
        super().__init__()
        self.size, self.mixing, self.pace = size, mixing, pace
        self.dropout = Dropout(dropout)

    def build(self, input_shape: Any = None) -> None:
        width = input_shape[-1]
        self.gain = min(1, self.pace / width)
        self.mean = self.add_weight(name="mean", shape=(width,), initializer="zeros", trainable=False)
        self.scale = self.add_weight(name="scale", shape=(width,), initializer="ones", trainable=False)
        spread = keras.initializers.RandomNormal(stddev=0.1 / self.gain / width**0.5)
        self.projection = self.add_weight(name="projection", shape=(width, self.size), initializer=spread)

    def adapt(self, features: np.ndarray) -> None:
        """Learn the statistics of training features."""
        features = features.reshape(-1, features.shape[-1]).astype(np.float32)
        mean = features.mean(axis=0)
        features -= mean  # in place, since this copy may hold 400 MB
        spread = np.sqrt(np.square(features, out=features).mean(axis=0))
        self.mean.assign(mean)
        self.scale.assign(2 / (spread + spread.mean()) if spread.any() else np.ones_like(spread))

    def standardize(self, features: Tensor) -> Tensor:
        return (tf.cast(features, tf.float32) - self.mean) * self.scale

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        x = tf.cast(self.standardize(features), TRAINING_DTYPE if training else tf.float32)
        if training and self.mixing:
            x += self.mixing * tf.concat([x[-1:], x[:-1]], axis=0)
        return project(self.dropout(x, training=training), self.projection) * self.gain


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
    """The weighted sum of -log softmax(logits)[label], for logits (N, V).

    TensorFlow's own is five times slower than its softmax, from which all of this follows. `smoothing`
    changes the gradient alone, which then aims at labels with that share spread over all words.
    """

    @tf.custom_gradient
    def of(logits: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        probabilities = tf.nn.softmax(logits)
        at_labels = tf.stack([tf.range(tf.size(labels)), labels], axis=1)
        chosen = tf.cast(tf.gather_nd(probabilities, at_labels), tf.float32)

        def exactly() -> Tensor:
            return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, tf.cast(logits, tf.float32))

        def gradient(upstream: Tensor) -> Tensor:
            shortfall = tf.cast(chosen - 1 + smoothing, logits.dtype)
            errors = tf.tensor_scatter_nd_update(probabilities, at_labels, shortfall)
            if smoothing:
                errors -= smoothing / tf.cast(tf.shape(logits)[1], logits.dtype)
            return errors * tf.cast(upstream * weights, logits.dtype)[:, None]

        losses = tf.cond(tf.reduce_min(chosen) > 1e-30, lambda: -tf.math.log(chosen), exactly)
        return tf.reduce_sum(losses * weights), gradient

    return of(logits)
