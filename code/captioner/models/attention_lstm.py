"""An LSTM that looks at the image's grid anew for each word (Xu et al., "Show, Attend and Tell", 2015).

In the shapes, B is the batch, G the grid's cells, Q the queries of one image and A the width of a key.
"""

from collections.abc import Callable
from typing import Any

from captioner.course.layers import (
    CellState,
    Classifier,
    Dropout,
    Embedding,
    ImageEmbedding,
    Linear,
    Module,
    Tensor,
    layer_norm,
)
from captioner.errors import CaptionerError
from captioner.models.contract import KeysValues, State, StepOutput, for_each_hypothesis
from captioner.models.grid import GridDecoder
from captioner.models.recurrent import PackedRecurrent, Timeline, gather
from captioner.options.decoders import AttentionOptions
from captioner.runtime.backend import keras, tf


class GridAttention(Module):
    """Averages an image's cells by how well each suits a hidden state."""

    def __init__(self, score: str, hidden_size: int, image_size: int, size: int) -> None:
        super().__init__()
        self.query = Linear(hidden_size, size)
        self.key = Linear(image_size, size, use_bias=False)
        self.energy = Linear(size, 1, use_bias=False) if score == "bahdanau" else None

    def project_kv(self, cells: Tensor) -> KeysValues:
        return KeysValues(self.key(cells), cells)  # (B, G, A), (B, G, image_size)

    def attend(self, grid_kv: KeysValues, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The contexts (N, image_size) and weights (N, G) for N = B * Q states, an image's Q adjacent."""
        keys, values = grid_kv
        cells, size = keys.shape[1:]
        queries = tf.reshape(self.query(tf.cast(hidden, keys.dtype)), [tf.shape(keys)[0], -1, size])
        if self.energy:
            scores = self.energy(tf.tanh(queries[:, :, None] + keys[:, None]))  # (B, Q, G, 1)
        else:
            scores = tf.matmul(queries * size**-0.5, keys, transpose_b=True)  # (B, Q, G)
        weights = tf.nn.softmax(tf.reshape(scores, [-1, cells]))
        contexts = tf.reshape(weights, [tf.shape(keys)[0], -1, cells]) @ values
        return tf.reshape(contexts, [-1, values.shape[-1]]), weights


@keras.saving.register_keras_serializable("captioner")
class AttentionLSTM(GridDecoder):
    """LSTM layers that start from the whole image and read it with each word. They attend to its grid by:

    bahdanau  before the step, additively, from the first layer's last output; that layer reads the context
    luong     after the step, by a product with the top layer's new output
    """

    def __init__(self, vocab_size: int, window_size: int, options: AttentionOptions) -> None:
        super().__init__(vocab_size, window_size, options)
        hidden_size, embed_size, image_size = options.hidden_size, options.embed_size, options.image_size
        self.image_embedding = ImageEmbedding(image_size, options.feature_dropout, options.feature_mixing)
        self.embedding = Embedding(vocab_size, embed_size)
        self.injection = Linear(image_size, hidden_size)
        self.stack = [
            PackedRecurrent("lstm", hidden_size if i else embed_size, hidden_size)
            for i in range(options.layers)
        ]
        self.image_gates = Linear(image_size, self.stack[0].width, use_bias=False, gain=0.7)
        self.attention = GridAttention(options.score, hidden_size, image_size, options.attention_size)
        self.context_gates = (
            Linear(image_size, self.stack[0].width, use_bias=False) if options.score == "bahdanau" else None
        )
        self.combine = Linear(hidden_size + image_size, embed_size)
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(options.dropout)

    def build(self, encoded_images_shape: Any = None) -> None:
        super().build(encoded_images_shape)
        if self.feature_shape[0] == 1:
            raise CaptionerError(
                "--type attention needs the feature grid. Prepare a store and train without --no-grid."
            )

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        timeline, (initial, image, grid_kv) = Timeline(positions), self._image(features, training)
        x = self.embedding.scaled(timeline.by_time(tokens), initial.dtype)  # (N, E)
        for depth, layer in enumerate(self.stack):
            gates, state = layer.gates(self.dropout(x, training=training)), layer.initial_state(initial)
            if depth == 0:
                gates += gather(image, timeline.rows)
            if self.context_gates and depth == 0:
                x, contexts = self._run_attending(timeline.by_row(gates), state, positions, grid_kv)
                x = gather(tf.reshape(x, [-1, self.hidden_size]), timeline.order)
            else:
                x = layer.run(gates, state, timeline)
        x = timeline.by_row(x)  # (B, L, hidden)
        if not self.context_gates:
            contexts, _ = self.attention.attend(grid_kv, x)
            contexts = tf.reshape(contexts, [*tf.unstack(timeline.shape), contexts.shape[-1]])
        return self._logits(x, contexts, training)

    def start(self, features: Tensor) -> State:
        initial, image, (keys, values) = self._image(features, training=False)
        states = [tf.stack(layer.initial_state(initial), axis=1) for layer in self.stack]
        return dict(image=image, image_keys=keys, image_values=values, recurrent=tf.stack(states, axis=1))

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        grid_kv = KeysValues(state["image_keys"], state["image_values"])
        x, states = self.embedding.scaled(tokens, tf.float32), []
        for depth, layer in enumerate(self.stack):
            gates, before = layer.gates(x), tuple(tf.unstack(state["recurrent"][:, depth], axis=1))
            if depth == 0:
                gates += for_each_hypothesis(state["image"], tokens)
            if self.context_gates and depth == 0:
                after, context, weights = self._attending_step(grid_kv)(gates, before)
            else:
                after = layer.step(gates, before)
            x = after[0]
            states.append(tf.stack(after, axis=1))
        if not self.context_gates:
            context, weights = self.attention.attend(grid_kv, x)
        logits = self._logits(x, context, training=False)
        return StepOutput(logits, {"recurrent": tf.stack(states, axis=1)}, {"image_attention": weights})

    def _image(self, features: Tensor, training: bool) -> tuple[Tensor, Tensor, KeysValues]:
        """The layers' initial state, what the whole image adds to the first one's gates, and the grid."""
        cells = self.embed_cells(features, training)
        whole, grid = cells[:, 0], cells[:, 1:]
        return tf.tanh(self.injection(whole)), self.image_gates(whole), self.attention.project_kv(grid)

    def _attending_step(self, grid_kv: KeysValues) -> Callable:
        """Bahdanau's step of the first layer: from gates and a state to a state, a context and weights."""
        assert self.context_gates
        layer, dtype = self.stack[0], grid_kv.keys.dtype
        kernel = tf.cast(tf.concat([layer.recurrent.kernel, self.context_gates.kernel], axis=0), dtype)

        def step(gates: Tensor, state: CellState) -> tuple[CellState, Tensor, Tensor]:
            hidden = tf.cast(state[0], dtype)
            context, weights = self.attention.attend(grid_kv, hidden)
            recurrent = tf.cast(tf.concat([hidden, context], axis=1) @ kernel, tf.float32)
            return layer.cell(tf.cast(gates, tf.float32), recurrent, state), context, weights

        return step

    def _run_attending(
        self, gates: Tensor, initial: CellState, positions: Tensor, grid_kv: KeysValues
    ) -> tuple[Tensor, Tensor]:
        """Outputs and contexts (B, L, ...). Walking along the rows keeps each query beside its own grid."""
        step = self._attending_step(grid_kv)

        def body(before: tuple[CellState, Tensor], inputs: tuple[Tensor, Tensor]) -> tuple[CellState, Tensor]:
            gates, begins = inputs
            state = tuple(old + begins * (new - old) for new, old in zip(initial, before[0], strict=True))
            return step(gates, state)[:2]

        begins = tf.cast(tf.transpose(positions == 0), tf.float32)[:, :, None]  # (L, B, 1)
        inputs = tf.transpose(gates, [1, 0, 2]), begins
        (outputs, _), contexts = tf.scan(body, inputs, (initial, tf.zeros_like(grid_kv.values[:, 0])))
        return tf.transpose(tf.cast(outputs, gates.dtype), [1, 0, 2]), tf.transpose(contexts, [1, 0, 2])

    def _logits(self, hidden: Tensor, context: Tensor, training: bool) -> Tensor:
        x = tf.tanh(self.combine(tf.concat([layer_norm(hidden), context], axis=-1)))
        return self.classifier(self.dropout(layer_norm(x), training=training))
