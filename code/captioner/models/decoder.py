"""The course's two decoders: a recurrent network and a Transformer."""

from typing import Any

import numpy as np

from captioner.models.contract import Decoder, State, Step, for_each_hypothesis
from captioner.models.grid import GridDecoder
from captioner.models.hints import WordHints
from captioner.models.layers import Classifier, Dropout, Embedding, ImageEmbedding, Linear, Tensor, normalize
from captioner.models.recurrent import CellState, Recurrent, Timeline, gather
from captioner.models.transformer import HIDDEN, Memory, PositionalEncoding, TransformerBlock, recency_bias
from captioner.runtime.backend import keras, tf

PLACES: dict[str, tuple[str, ...]] = {"none": (), "all": ("init", "every", "merge")}
KEEP_BIASES = (-1, 4)  # from units that forget at once to units that hold on for fifty words


@keras.saving.register_keras_serializable("captioner")
class RNNDecoder(Decoder):
    """A GRU, LSTM or plain RNN. `inject` says where it is given the image (Tanti et al., 2018):

    init    as its initial state
    first   as the input before the first word
    every   joined to every word
    merge   joined to its output, so the RNN itself reads words alone
    none    nowhere: a blind language model
    all     as its initial state, joined to every word, and added to its output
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
        feature_mixing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        embed_size, image_size = embed_size or hidden_size, image_size or hidden_size
        options: dict[str, Any] = dict(
            cell=cell, inject=inject, layers=layers, embed_size=embed_size, image_size=image_size
        )
        options |= dict(dropout=dropout, feature_dropout=feature_dropout, feature_mixing=feature_mixing)
        super().__init__(vocab_size, hidden_size, window_size, options, **kwargs)
        self.image_embedding = ImageEmbedding(image_size, feature_dropout, feature_mixing)
        self.embedding = Embedding(vocab_size, embed_size)
        self.stack = [Recurrent(cell, hidden_size if i else embed_size, hidden_size) for i in range(layers)]
        # Joining the image to a layer's input is adding a projection of it to that layer's result.
        widths = dict(init=hidden_size, first=embed_size, every=self.stack[0].width, merge=hidden_size)
        self.entrances = PLACES.get(inject, (inject,))
        self.widths = tuple(widths[place] for place in self.entrances)
        self.entrance = Linear(image_size, sum(self.widths) or 1, gain=0.7)
        self.spans = np.linspace(*KEEP_BIASES, hidden_size)
        if inject in ("init", "first"):  # seen only once, the image has to outlast the caption
            for layer in self.stack:
                layer.gates.bias.assign(layer.keeping(self.spans))
        self.merged = Linear(hidden_size, hidden_size) if inject == "merge" else None
        self.to_embedding = (
            Linear(hidden_size, embed_size) if self.merged or embed_size != hidden_size else None
        )
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(dropout)

    @property
    def decoder(self) -> Recurrent:
        """The course's name for its one layer."""
        return self.stack[0]

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        timeline, image = Timeline(positions), self._image(features, training)  # (B, width)
        x = self.embedding.scaled(timeline.by_time(tokens), image.dtype)  # (N, E)
        for depth, (layer, state) in enumerate(zip(self.stack, self._initial_states(image), strict=True)):
            gates = layer.gates(self.dropout(x, training=training))
            if depth == 0 and "every" in self.entrances:
                gates += gather(self._at("every", image), timeline.rows)
            x = layer.run(gates, state, timeline)
        return self._logits(timeline.by_row(x), image[:, None], training)

    def start(self, features: Tensor) -> State:
        image = self._image(features, training=False)
        states = [tf.stack(state, axis=1) for state in self._initial_states(image)]
        return {"image": image, "recurrent": tf.stack(states, axis=1)}  # (B, layers, 1 or 2, hidden)

    def step(self, state: State, tokens: Tensor) -> Step:
        image = for_each_hypothesis(state["image"], tokens)
        x, states = self.embedding.scaled(tokens, image.dtype), []
        for depth, layer in enumerate(self.stack):
            gates = layer.gates(x)
            if depth == 0 and "every" in self.entrances:
                gates += self._at("every", image)
            after = layer.step(gates, tf.unstack(state["recurrent"][:, depth], axis=1))
            x = after[0]
            states.append(tf.stack(after, axis=1))
        return Step(self._logits(x, image), {"recurrent": tf.stack(states, axis=1)}, {"activations": x})

    def _image(self, features: Tensor, training: bool) -> Tensor:
        """The image's projections for all its entrances, side by side."""
        return self.entrance(self.image_embedding(features[:, 0], training=training))

    def _at(self, place: str, image: Tensor) -> Tensor:
        return tf.split(image, list(self.widths), axis=-1)[self.entrances.index(place)]

    def _initial_states(self, image: Tensor) -> list[CellState]:
        blank = tf.zeros([tf.shape(image)[0], self.hidden_size])
        output = self._at("init", image) if "init" in self.entrances else blank
        states = [layer.initial_state(output) for layer in self.stack]
        if "first" in self.entrances:
            x = normalize(self._at("first", image))  # at the scale of a word
            for depth, layer in enumerate(self.stack):
                overwrite = tf.cast(layer.keeping(-2 - self.spans), x.dtype)  # there is nothing to keep yet
                states[depth] = layer.step(layer.gates(x) + overwrite, states[depth])
                x = tf.cast(states[depth][0], x.dtype)
        return states

    def _logits(self, x: Tensor, image: Tensor, training: bool = False) -> Tensor:
        if self.merged:
            x = normalize(tf.nn.relu(self.merged(x) + self._at("merge", image)))
        else:
            x = normalize(x) + self._at("merge", image) if "merge" in self.entrances else normalize(x)
        x = self.dropout(x, training=training)
        return self.classifier(self.to_embedding(x) if self.to_embedding else x)


@keras.saving.register_keras_serializable("captioner")
class TransformerDecoder(GridDecoder):
    """Transformer blocks that attend to the earlier words and to the image's cells."""

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        layers: int = 1,
        heads: int = 1,
        ff_size: int | None = None,
        word_hints: bool = False,
        dropout: float = 0.0,
        feature_dropout: float = 0.0,
        feature_mixing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        options: dict[str, Any] = dict(
            layers=layers, heads=heads, ff_size=ff_size or hidden_size, word_hints=word_hints
        )
        options |= dict(dropout=dropout, feature_dropout=feature_dropout, feature_mixing=feature_mixing)
        super().__init__(vocab_size, hidden_size, window_size, options, **kwargs)
        self.image_embedding = ImageEmbedding(hidden_size, feature_dropout, feature_mixing)
        self.encoding = PositionalEncoding(vocab_size, hidden_size, window_size)
        self.embedding = self.encoding.embedding
        self.stack = [
            TransformerBlock(hidden_size, True, heads, ff_size, norm_first=True, dropout=dropout)
            for _ in range(layers)
        ]
        # With tied weights, each word would at first predict itself. Mixed signs undo that.
        signs = keras.initializers.Constant((-1.0) ** np.arange(hidden_size))
        self.gain = self.add_weight(name="gain", shape=(hidden_size,), initializer=signs)
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(dropout)
        self.heads, self.word_hints = heads, word_hints

    @property
    def decoder(self) -> TransformerBlock:
        """The course's name for its one block."""
        return self.stack[0]

    def build(self, encoded_images_shape: Any = None) -> None:
        super().build(encoded_images_shape)
        if self.word_hints:
            self.hints = WordHints(self.vocab_size, self.hidden_size, self.feature_shape[1])

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        # A word sees back as far as the start of its own caption.
        distance = tf.range(tf.shape(tokens)[1])[:, None] - tf.range(tf.shape(tokens)[1])  # (T, T)
        visible = (distance >= 0) & (distance <= positions[:, None, :, None])  # (B, 1, T, T)
        cells = self.embed_cells(features, training)
        bias = tf.cast(tf.where(visible, 0.0, HIDDEN) + recency_bias(distance, self.heads), cells.dtype)
        x = self.dropout(tf.cast(self.encoding(tokens, positions=positions), cells.dtype), training=training)
        x += cells[:, :1]  # every word begins with the gist of the image
        for block in self.stack:
            context = block.self_context_atten.remember(cells, cells)
            x = block.advance(x, context, bias=bias, training=training).x
        return self._logits(x, self._hints(features))

    def start(self, features: Tensor) -> State:
        cells = self.embed_cells(features, training=False)
        state = {"image": cells[:, 0], **self._hints(features)}
        for i, block in enumerate(self.stack):
            keys, values = block.self_context_atten.remember(cells, cells)  # (B, H, cells, d)
            state |= {f"image_keys_{i}": keys, f"image_values_{i}": values}
            state |= {f"keys_{i}": keys[:, :, :0], f"values_{i}": values[:, :, :0]}  # no words yet
        return state

    def step(self, state: State, tokens: Tensor) -> Step:
        position = tf.shape(state["keys_0"])[2]
        x = self.encoding(tokens, positions=tf.fill(tf.shape(tokens), position))
        x = (x + for_each_hypothesis(state["image"], tokens))[:, None]  # (B * K, 1, D)
        bias = recency_bias(position - tf.range(position + 1)[None], self.heads)
        after: State = {}
        for i, block in enumerate(self.stack):
            context = Memory(state[f"image_keys_{i}"], state[f"image_values_{i}"])
            past = Memory(state[f"keys_{i}"], state[f"values_{i}"])
            x, words, word_attention, looks = block.advance(x, context, past, bias)
            after |= {f"keys_{i}": words.keys, f"values_{i}": words.values}
        extras = {"word_attention": word_attention[:, :, 0]}  # the last block's: (B * K, H, words so far)
        if (cells := self.feature_shape[0]) > 1:
            extras["image_attention"] = tf.reshape(tf.reduce_mean(looks, [1]), [-1, cells])[:, 1:]
        return Step(self._logits(x[:, 0], state), after, extras)

    def _logits(self, x: Tensor, state: State) -> Tensor:
        x = normalize(x) * tf.cast(self.gain, x.dtype)
        logits = self.classifier(x)
        return logits + self.hints(x, state["image_hints"]) if self.word_hints else logits

    def _hints(self, features: Tensor) -> State:
        if not self.word_hints:
            return {}
        return {"image_hints": self.hints.of(tf.cast(features[:, 0], tf.float32) - self.image_embedding.mean)}
