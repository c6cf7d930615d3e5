"""The given parts that `transformer.py`, `decoder.py` and `model.py` share. They are tuned for a CPU.

You need not read this file: each part does what its stock Keras namesake does, only faster.

Weights are float32, and each layer computes in the type of its input. So a decoder trains in bfloat16 just
by embedding the image in that type, which `assignment.py` arranges where the processor has it.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf

Tensor: TypeAlias = tf.Tensor


# Layers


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
    """A dense layer with no activation. `gain` scales its first weights."""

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
        """The words' vectors as a layer's input, in which each unit has a spread of about 1."""
        return tf.cast(self(tokens) * self.output_dim**0.5, dtype)


class Classifier(Module):
    """Logits over the vocabulary: a word's output weights are its embedding (Press and Wolf, 2017)."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.embedding = embedding
        self.bias = self.add_weight(name="bias", shape=(embedding.input_dim,), initializer="zeros")

    def adapt(self, word_counts: np.ndarray) -> None:
        """Begin by predicting how common each word is."""
        self.bias.assign(np.log((word_counts + 1) / (word_counts + 1).mean()))

    def call(self, x: Tensor) -> Tensor:
        return project(x, self.embedding.embeddings, self.bias, transpose=True)


def alternating_signs(size: int) -> keras.initializers.Initializer:
    """+1 and -1 in turn, as the first gain of a Transformer's outputs.

    With +1 throughout, a `Classifier` that shares the embedding would begin by predicting the word just read.
    """
    return keras.initializers.Constant((-1.0) ** np.arange(size))


def squared_relu(x: Tensor) -> Tensor:
    """A Transformer learns faster with this than with a ReLU (So et al., 2021)."""
    return tf.square(tf.nn.relu(x))


def recency_bias(slope: float, keys: Tensor, queries: Tensor) -> Tensor:
    """(Tq, Tk): minus `slope` for each position that a key lies before the query (Press et al., 2022)."""
    distance = tf.range(tf.shape(queries)[-2])[:, None] - tf.range(tf.shape(keys)[-2])
    return -slope * tf.cast(distance, tf.float32)


def distinct_queries(queries: Tensor, keys: Tensor) -> Tensor:
    """`queries` as they are, or just the first where there is one key, which gives them all the same answer.

    Adding that one answer to a sequence broadcasts it.
    """
    return queries[:, :1] if keys.shape[-2] == 1 else queries


@tf.custom_gradient
def layer_norm(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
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

    Thousands of inputs would move the output far at each step, so it is multiplied by `lr_scale / width`.
    For Adam, that is the same as a smaller learning rate for this one matrix.

    A decoder soon tells the training images apart and recites their captions. In training, `mixing` blurs
    each image with another of the batch, which hides its identity better than dropout does.
    """

    def __init__(self, size: int, dropout: float = 0.0, mixing: float = 0.0, lr_scale: float = 60) -> None:
        super().__init__()
        self.size, self.mixing, self.lr_scale = size, mixing, lr_scale
        self.dropout = Dropout(dropout)
        self.training_dtype = tf.float32

    def build(self, input_shape: Any = None) -> None:
        width = input_shape[-1]
        self.gain = min(1, self.lr_scale / width)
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
        x = tf.cast(self.standardize(features), self.training_dtype if training else tf.float32)
        if training and self.mixing:
            x += self.mixing * tf.concat([x[-1:], x[:-1]], axis=0)
        return project(self.dropout(x, training=training), self.projection) * self.gain

    def pooled(self, features: Tensor, training: bool = False) -> Tensor:
        """(B, size), for one vector an image: (B, F), or (B, 1, F) as in `data.p`."""
        return self(tf.reshape(features, [-1, features.shape[-1]]), training=training)


# Recurrent layers. In every cell, `x` and `h` are the projections of the input and of the last output.

CellState = tuple[Tensor, ...]  # the output comes first; an LSTM's memory follows it


def gru(x: Tensor, h: Tensor, state: CellState) -> CellState:
    """Cho et al., 2014."""
    x_reset, x_update, x_new = tf.split(x, 3, -1)
    h_reset, h_update, h_new = tf.split(h, 3, -1)
    new = tf.tanh(x_new + tf.sigmoid(x_reset + h_reset) * h_new)
    return (new + tf.sigmoid(x_update + h_update) * (state[0] - new),)


def lstm(x: Tensor, h: Tensor, state: CellState) -> CellState:
    """Hochreiter and Schmidhuber, 1997, with a forget gate that starts open."""
    write, forget, read, new = tf.split(x + h, 4, -1)
    memory = tf.sigmoid(forget + 1) * state[1] + tf.sigmoid(write) * tf.tanh(new)
    return tf.sigmoid(read) * tf.tanh(memory), memory


def simple_rnn(x: Tensor, h: Tensor, state: CellState) -> CellState:
    """Elman, 1990."""
    return (tf.tanh(x + h),)


CELLS = {"gru": (gru, 3, 1), "lstm": (lstm, 4, 2), "rnn": (simple_rnn, 1, 1)}  # function, gates, states


class Recurrent(Module):
    """One recurrent layer of `size` units. Its gates together are `width` wide."""

    def __init__(self, cell: str, input_size: int, size: int) -> None:
        super().__init__()
        self.cell, gate_count, self.state_count = CELLS[cell]
        self.size = size
        self.width = gate_count * size
        self.gates = Linear(input_size, self.width)
        self.recurrent = Linear(size, self.width, use_bias=False, gain=0.5)

    def initial_state(self, output: Tensor) -> CellState:
        return (tf.cast(output, tf.float32),) * self.state_count

    def call(self, inputs: Tensor, initial_state: Tensor, gate_bias: Tensor | None = None) -> Tensor:
        """The outputs (B, T, size) for `inputs` (B, T, input_size), from an `initial_state` (B, size).

        A `gate_bias` (B, width) feeds the gates at every step, as if its source were joined to each input.
        """
        gates = self.gates(tf.transpose(inputs, [1, 0, 2]))  # (T, B, width), for all steps at once
        if gate_bias is not None:
            gates += gate_bias
        kernel = tf.cast(self.recurrent.kernel, gates.dtype)

        def step(state: CellState, x: Tensor) -> CellState:
            h = tf.cast(state[0], gates.dtype) @ kernel
            return self.cell(tf.cast(x, tf.float32), tf.cast(h, tf.float32), state)

        outputs = tf.scan(step, gates, self.initial_state(initial_state))[0]
        return tf.transpose(tf.cast(outputs, gates.dtype), [1, 0, 2])


# The loss


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """-log softmax(logits)[label], for logits (..., V) and labels (...).

    TensorFlow's own is five times slower than its softmax, from which all of this follows. `smoothing`
    changes the gradient alone, which then aims at labels with that share spread over all words.
    """
    shape = tf.shape(labels)
    labels = tf.reshape(tf.cast(labels, tf.int32), [-1])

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
            return errors * tf.cast(upstream, logits.dtype)[:, None]

        return tf.cond(tf.reduce_min(chosen) > 1e-30, lambda: -tf.math.log(chosen), exactly), gradient

    logits = as_float(logits)
    return tf.reshape(of(tf.reshape(logits, [tf.size(labels), tf.shape(logits)[-1]])), shape)


# The loop's helpers


class Batches:
    """An epoch as (features, inputs, labels, mask). Captions of like length share a batch.

    `features` has one row a caption, or one for each run of consecutive captions that share an image.
    """

    def __init__(
        self, captions: np.ndarray, features: np.ndarray, pad: int, batch_size: int, shuffle: bool = False
    ) -> None:
        self.captions, self.features = np.asarray(captions).astype(np.int32), np.asarray(features)
        if not len(self.captions) or not len(self.features) or len(self.captions) % len(self.features):
            raise ValueError(f"{len(captions)} captions do not fit {len(features)} rows of features.")
        self.mask = self.captions[:, 1:] != int(pad)
        self.token_count = int(self.mask.sum())
        order = np.random.permutation(len(captions)) if shuffle else np.arange(len(captions))
        order = order[np.argsort(self.mask.sum(axis=1)[order], kind="stable")]
        self.rows = [order[first : first + batch_size] for first in range(0, len(order), batch_size)]
        if shuffle:
            self.rows = [self.rows[i] for i in np.random.permutation(len(self.rows))]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        captions_per_image = len(self.captions) // len(self.features)
        for rows in self.rows:
            features = self.features[rows // captions_per_image].astype(np.float32, copy=False)
            yield features, self.captions[rows, :-1], self.captions[rows, 1:], self.mask[rows]


class FastRunner:
    """Runs a `step(features, inputs, labels, mask, ...)` in the fastest of three ways that its code allows.

    1. As one graph for every shape, without the columns that hold only padding: about half of them.
    2. As a graph for each shape, on whole rows, for code that expects exactly `window_size` words.
    3. Line by line, for code that calls `.numpy()`. A mistake in the code is reported from here.
    """

    def __init__(self) -> None:
        self.ways: dict[Callable, list[Callable]] = {}

    def __call__(self, step: Callable, *arrays: Any) -> Any:
        if step not in self.ways:
            self.ways[step] = [_without_padding(step, arrays), tf.function(step, autograph=False)]
        ways = self.ways[step]
        while ways:
            try:
                return ways[0](*arrays)
            except Exception:  # code that does not suit a way fails before it has changed any weight
                del ways[0]
        return step(*map(tf.constant, arrays))


def _without_padding(step: Callable, example: tuple) -> Callable:
    features, *others = example
    signature = [tf.TensorSpec([None, *features.shape[1:]], features.dtype)]
    signature += [tf.TensorSpec([None] * array.ndim, array.dtype) for array in others]
    graph = tf.function(step, input_signature=signature, autograph=False)

    def run(features: Any, inputs: Any, labels: Any, mask: Any, *scalars: Any) -> Any:
        length = 1 + np.flatnonzero(mask.any(axis=0)).max(initial=0)
        return graph(features, inputs[:, :length], labels[:, :length], mask[:, :length], *scalars)

    return run


class Averages(NamedTuple):
    """Over every label of an epoch that is not padding."""

    loss: float
    accuracy: float
    perplexity: float

    @classmethod
    def of(cls, loss: float, correct: float, tokens: float) -> "Averages":
        """From an epoch's totals."""
        return cls(loss / tokens, correct / tokens, math.exp(min(loss / tokens, 700)))  # 710 would overflow


class Meter:
    """Adds up an epoch's batches, and prints the course's line of figures."""

    def __init__(self, title: str, batches: int) -> None:
        self.title, self.batches = title, batches
        self.done = 0
        self.totals = np.zeros(3)

    def add(self, loss: Tensor, accuracy: Tensor, tokens: int) -> None:
        self.done += 1
        self.totals += [float(loss), float(accuracy) * tokens, tokens]
        if sys.stdout.isatty() and self.totals[2]:
            print(self._line(), end="\r", flush=True)

    def finish(self) -> Averages:
        print(self._line() + "   " * sys.stdout.isatty(), flush=True)  # the spaces erase a longer line
        return Averages.of(*self.totals.tolist())

    def _line(self) -> str:
        loss, accuracy, perplexity = Averages.of(*self.totals.tolist())
        figures = f"loss={loss:.3f}\t acc: {accuracy:.3f}\t perp: {perplexity:.3f}"
        return f"[{self.title} {self.done}/{self.batches}]\t {figures}"
