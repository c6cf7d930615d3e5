"""Recurrent layers that spend no time on padding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from captioner.models.layers import Linear, Module, Tensor
from captioner.runtime.backend import tf

ROW_STEP = 8  # oneDNN compiles a kernel for every shape that it meets, and keeps megabytes for each

CellState = tuple[Tensor, ...]  # the output comes first; an LSTM's memory follows it


def gru(x: Tensor, h: Tensor, state: CellState) -> CellState:
    """Cho et al., 2014. In every cell, `x` and `h` are the projected input and last output."""
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = tf.split(x, 3, -1), tf.split(h, 3, -1)
    new = tf.tanh(x_new + tf.sigmoid(x_reset + h_reset) * h_new)
    return (new + tf.sigmoid(x_keep + h_keep) * (state[0] - new),)


def lstm(x: Tensor, h: Tensor, state: CellState) -> CellState:
    """Hochreiter and Schmidhuber, 1997, with a forget gate that starts open."""
    write, forget, read, new = tf.split(x + h, 4, -1)
    memory = tf.sigmoid(forget + 1) * state[1] + tf.sigmoid(write) * tf.tanh(new)
    return tf.sigmoid(read) * tf.tanh(memory), memory


class Cell(NamedTuple):
    advance: Callable[[Tensor, Tensor, CellState], CellState]
    gates: int
    states: int


CELLS = {
    "gru": Cell(gru, gates=3, states=1),
    "lstm": Cell(lstm, gates=4, states=2),
    "rnn": Cell(lambda x, h, _: (tf.tanh(x + h),), gates=1, states=1),
}


class Timeline:
    """Reorders a batch's tokens by time: all first words, then all second words, and so on.

    Longer captions come first, so each step works on a prefix of the step before.
    """

    def __init__(self, positions: Tensor) -> None:
        self.shape = tf.shape(positions)
        positions = tf.reshape(positions, [-1])
        caption = tf.cumsum(tf.cast(positions == 0, tf.int32)) - 1
        rank = tf.math.invert_permutation(tf.argsort(-tf.math.bincount(caption), stable=True))
        self.sizes = tf.math.bincount(positions)  # captions still going at each step
        self.slots = tf.gather(tf.cumsum(self.sizes, exclusive=True), positions) + tf.gather(rank, caption)
        self.order = tf.math.invert_permutation(self.slots)
        self.rows = self.order // self.shape[1]  # the batch row of each token

    def by_time(self, tokens: Tensor) -> Tensor:
        return tf.gather(tf.reshape(tokens, [-1]), self.order)  # (B, L) -> (N,)

    def by_row(self, x: Tensor) -> Tensor:
        return tf.reshape(gather(x, self.slots), [self.shape[0], self.shape[1], x.shape[-1]])  # (B, L, D)


@tf.custom_gradient
def gather(x: Tensor, rows: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, None]]]:
    """`tf.gather` with a dense gradient, summed in float32."""

    def gradient(dy: Tensor) -> tuple[Tensor, None]:
        summed = tf.math.unsorted_segment_sum(tf.cast(dy, tf.float32), rows, tf.shape(x)[0])
        return tf.cast(summed, x.dtype), None

    return tf.gather(x, rows), gradient


class Recurrent(Module):
    """One recurrent layer. `gates` projects its inputs beforehand, for all steps at once."""

    def __init__(self, cell: str, input_size: int, size: int) -> None:
        super().__init__()
        self.advance, gates, self.states = CELLS[cell]
        self.size = size
        self.width = gates * size
        self.gates = Linear(input_size, self.width)
        self.recurrent = Linear(size, self.width, use_bias=False, gain=0.5)

    def initial_state(self, output: Tensor) -> CellState:
        return (tf.cast(output, tf.float32),) * self.states

    def keeping(self, bias: np.ndarray) -> np.ndarray:
        """`bias` (size,) laid on the gate that keeps the old state: the second, in cells that have gates."""
        return np.outer(np.arange(self.width // self.size) == 1, bias).ravel().astype(np.float32)

    def step(self, gates: Tensor, state: CellState) -> CellState:
        h = self.recurrent(tf.cast(state[0], gates.dtype))
        return self.advance(tf.cast(gates, tf.float32), tf.cast(h, tf.float32), state)

    def run(self, gates: Tensor, state: CellState, timeline: Timeline) -> Tensor:
        """The outputs (N, size) for projected inputs in time order, from a `state` for each batch row."""
        sizes, steps = timeline.sizes, tf.size(timeline.sizes)
        kernel = tf.cast(self.recurrent.kernel, gates.dtype)

        def by_step(width: int) -> tf.TensorArray:
            return tf.TensorArray(gates.dtype, steps, infer_shape=False, element_shape=[None, width])

        def body(t: Tensor, state: CellState, outputs: tf.TensorArray) -> tuple:
            rows = sizes[t]
            state = tuple(tf.slice(part, [0, 0], [rows, self.size]) for part in state)
            padded = tf.pad(tf.cast(state[0], gates.dtype), [[0, -rows % ROW_STEP], [0, 0]])
            h = tf.slice(padded @ kernel, [0, 0], [rows, self.width])
            state = self.advance(tf.cast(inputs.read(t), tf.float32), tf.cast(h, tf.float32), state)
            return t + 1, state, outputs.write(t, tf.cast(state[0], gates.dtype))

        inputs = by_step(gates.shape[-1]).split(gates, tf.cast(sizes, tf.int64))
        state = tuple(gather(part, timeline.rows[: sizes[0]]) for part in state)
        return tf.while_loop(lambda t, *_: t < steps, body, (0, state, by_step(self.size)))[2].concat()
