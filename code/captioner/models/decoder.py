"""The course's two decoders: a recurrent network and a Transformer."""

from typing import Any

from captioner.backend import keras, tf
from captioner.errors import CaptionerError
from captioner.models.contract import Decoder, State, Step, for_each_hypothesis
from captioner.models.layers import Classifier, Dropout, Embedding, ImageEmbedding, Linear, Tensor, normalize
from captioner.models.recurrent import CellState, Recurrent, Timeline, gather
from captioner.models.transformer import Memory, PositionalEncoding, TransformerBlock


@keras.saving.register_keras_serializable("captioner")
class RNNDecoder(Decoder):
    """A GRU, LSTM or plain RNN. `inject` says where it is given the image (Tanti et al., 2018):

    init    as its initial state
    first   as the input before the first word
    every   joined to every word
    merge   joined to its output, so the RNN itself reads words alone
    none    nowhere: a blind language model
    """

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        cell: str = "gru",
        inject: str = "init",
        layers: int = 1,
        embed_size: int | None = None,
        image_size: int | None = None,
        dropout: float = 0.0,
        feature_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        embed_size, image_size = embed_size or hidden_size, image_size or hidden_size
        options: dict[str, Any] = dict(
            cell=cell, inject=inject, layers=layers, embed_size=embed_size, image_size=image_size
        )
        options |= dict(dropout=dropout, feature_dropout=feature_dropout)
        super().__init__(vocab_size, hidden_size, window_size, options, **kwargs)
        self.inject = inject
        self.image_embedding = ImageEmbedding(image_size, feature_dropout)
        self.embedding = Embedding(vocab_size, embed_size)
        self.decoder = [Recurrent(cell, hidden_size if i else embed_size, hidden_size) for i in range(layers)]
        # Joining the image to a layer's input is adding its own projection to that layer's result.
        fitted = dict(init=hidden_size, first=embed_size, every=self.decoder[0].width, merge=hidden_size)
        self.entrance = Linear(image_size, fitted[inject], use_bias=False) if inject in fitted else None
        self.merged = Linear(hidden_size, hidden_size) if inject == "merge" else None
        self.to_embedding = (
            Linear(hidden_size, embed_size) if self.merged or embed_size != hidden_size else None
        )
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(dropout)

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        timeline = Timeline(positions)
        image = self._image(features, training)  # (B, width)
        beside_words = gather(image, timeline.rows)  # (N, width)
        x = self._embed(timeline.by_time(tokens), image.dtype)  # (N, E)
        for depth, (layer, state) in enumerate(zip(self.decoder, self._initial_states(image), strict=True)):
            x = layer.run(
                self._gates(depth, self.dropout(x, training=training), beside_words), state, timeline
            )
        return self.classifier(timeline.by_row(self._output(x, beside_words, training)))

    def start(self, features: Tensor) -> State:
        image = self._image(features, training=False)
        states = [tf.stack(state, axis=1) for state in self._initial_states(image)]
        return {"image": image, "recurrent": tf.stack(states, axis=1)}  # (B, layers, 1 or 2, hidden)

    def step(self, state: State, tokens: Tensor) -> Step:
        image = for_each_hypothesis(state["image"], tokens)
        x, states = self._embed(tokens, image.dtype), []
        for depth, layer in enumerate(self.decoder):
            after = layer.step(self._gates(depth, x, image), tf.unstack(state["recurrent"][:, depth], axis=1))
            x = after[0]
            states.append(tf.stack(after, axis=1))
        logits = self.classifier(self._output(x, image, training=False))
        return Step(logits, {"recurrent": tf.stack(states, axis=1)}, {"activations": x})

    def _image(self, features: Tensor, training: bool) -> Tensor:
        image = self.image_embedding(features[:, 0], training=training)
        return self.entrance(image) if self.entrance else 0 * image

    def _embed(self, tokens: Tensor, dtype: tf.DType) -> Tensor:
        return tf.cast(self.embedding(tokens) * self.embedding.output_dim**0.5, dtype)

    def _initial_states(self, image: Tensor) -> list[CellState]:
        blank = tf.zeros([tf.shape(image)[0], self.hidden_size])
        states = [layer.initial_state(image if self.inject == "init" else blank) for layer in self.decoder]
        if self.inject == "first":
            for depth, layer in enumerate(self.decoder):
                states[depth] = layer.step(layer.gates(image), states[depth])
                image = tf.cast(states[depth][0], image.dtype)
        return states

    def _gates(self, depth: int, x: Tensor, image: Tensor) -> Tensor:
        gates = self.decoder[depth].gates(x)
        return gates + image if self.inject == "every" and depth == 0 else gates

    def _output(self, x: Tensor, image: Tensor, training: bool) -> Tensor:
        if self.merged:
            x = tf.nn.relu(self.merged(x) + image)
        x = self.dropout(normalize(x), training=training)
        return self.to_embedding(x) if self.to_embedding else x


@keras.saving.register_keras_serializable("captioner")
class TransformerDecoder(Decoder):
    """Transformer blocks that attend to the earlier words and to the image's cells."""

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        layers: int = 1,
        heads: int = 1,
        ff_size: int | None = None,
        dropout: float = 0.0,
        feature_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if heads > hidden_size:
            raise CaptionerError(f"{heads} heads do not fit a hidden size of {hidden_size}. Use fewer heads.")
        options: dict[str, Any] = dict(layers=layers, heads=heads, ff_size=ff_size or hidden_size)
        options |= dict(dropout=dropout, feature_dropout=feature_dropout)
        super().__init__(vocab_size, hidden_size, window_size, options, **kwargs)
        self.image_embedding = ImageEmbedding(hidden_size, feature_dropout)
        self.encoding = PositionalEncoding(vocab_size, hidden_size, window_size)
        self.embedding = self.encoding.embedding
        self.decoder = [
            TransformerBlock(hidden_size, True, heads, ff_size, norm_first=True, dropout=dropout)
            for _ in range(layers)
        ]
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(dropout)

    def build(self, encoded_images_shape: Any = None) -> None:
        super().build(encoded_images_shape)
        shape = (self.feature_shape[0], self.hidden_size)
        self.places = self.add_weight(name="places", shape=shape, initializer="zeros")  # where each cell lies

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        # A word sees back as far as the start of its own caption.
        distance = tf.range(tf.shape(tokens)[1])[:, None] - tf.range(tf.shape(tokens)[1])  # (T, T)
        visible = (distance >= 0) & (distance <= positions[:, None, :, None])  # (B, 1, T, T)
        cells = self._cells(features, training)
        x = self.dropout(tf.cast(self.encoding(tokens, positions=positions), cells.dtype), training=training)
        for block in self.decoder:
            context = block.self_context_atten.remember(cells, cells)
            x = block.advance(x, context, visible=visible, training=training).x
        return self.classifier(normalize(x))

    def start(self, features: Tensor) -> State:
        cells, state = self._cells(features, training=False), {}
        for i, block in enumerate(self.decoder):
            keys, values = block.self_context_atten.remember(cells, cells)  # (B, H, cells, d)
            state |= {f"image_keys_{i}": keys, f"image_values_{i}": values}
            state |= {f"keys_{i}": keys[:, :, :0], f"values_{i}": values[:, :, :0]}  # no words yet
        return state

    def step(self, state: State, tokens: Tensor) -> Step:
        x = self.encoding(tokens[:, None], positions=tf.shape(state["keys_0"])[2:3])  # (B * K, 1, D)
        after = {}
        for i, block in enumerate(self.decoder):
            context = Memory(state[f"image_keys_{i}"], state[f"image_values_{i}"])
            past = Memory(state[f"keys_{i}"], state[f"values_{i}"])
            x, words, word_attention, looks = block.advance(x, context, past, visible=tf.constant(True))
            after |= {f"keys_{i}": words.keys, f"values_{i}": words.values}
        extras = {"word_attention": word_attention[:, :, 0]}  # the last block's: (B * K, H, words so far)
        if (cells := self.feature_shape[0]) > 1:
            extras["image_attention"] = tf.reshape(tf.reduce_mean(looks, [1]), [-1, cells])[:, 1:]
        return Step(self.classifier(normalize(x[:, 0])), after, extras)

    def _cells(self, features: Tensor, training: bool) -> Tensor:
        cells = self.image_embedding(features, training=training)  # (B, cells, D)
        return cells + tf.cast(self.places, cells.dtype)
