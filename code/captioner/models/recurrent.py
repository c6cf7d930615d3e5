"""The course's recurrent layer, run on packed rows so that it spends no time on padding."""

from collections.abc import Callable

import numpy as np

from captioner.course.layers import CellState, Recurrent, Tensor
from captioner.runtime.backend import tf

ROW_STEP = 8  # oneDNN compiles a kernel for every shape that it meets, and keeps megabytes for each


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


class PackedRecurrent(Recurrent):
    """Its callers apply `gates` to the inputs beforehand, for all steps at once."""

    def forget_bias(self, bias: np.ndarray) -> np.ndarray:
        """A bias for all gates: `bias` (size,) on the second, which keeps the old state, and 0 elsewhere."""
        return np.outer(np.arange(self.width // self.size) == 1, bias).ravel().astype(np.float32)

    def step(self, gates: Tensor, state: CellState) -> CellState:
        h = self.recurrent(tf.cast(state[0], gates.dtype))
        return self.cell(tf.cast(gates, tf.float32), tf.cast(h, tf.float32), state)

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
            state = self.cell(tf.cast(inputs.read(t), tf.float32), tf.cast(h, tf.float32), state)
            return t + 1, state, outputs.write(t, tf.cast(state[0], gates.dtype))

        inputs = by_step(gates.shape[-1]).split(gates, tf.cast(sizes, tf.int64))
        state = tuple(gather(part, timeline.rows[: sizes[0]]) for part in state)
        return tf.while_loop(lambda t, *_: t < steps, body, (0, state, by_step(self.size)))[2].concat()
