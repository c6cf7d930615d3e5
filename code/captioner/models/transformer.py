"""The course's Transformer, extended: several blocks, the image's grid, word hints, and a step for each word.

In the shapes, B is the batch, K the hypotheses of an image, T a length, D the width and H the heads.
"""

from typing import Any

from captioner.course.layers import (
    Classifier,
    Dropout,
    ImageEmbedding,
    Tensor,
    alternating_signs,
    layer_norm,
    squared_relu,
)
from captioner.course.transformer import MASKED, PositionalEncoding
from captioner.models.cached_block import CachedBlock
from captioner.models.contract import KeysValues, State, StepOutput, for_each_hypothesis
from captioner.models.grid import GridDecoder
from captioner.models.hints import WordHints
from captioner.models.subjects import SubjectEmbedding
from captioner.options.decoders import TransformerOptions
from captioner.runtime.backend import keras, tf


@keras.saving.register_keras_serializable("captioner")
class GridTransformer(GridDecoder):
    """With one block and one cell, it computes what `TransformerDecoder` of `decoder.py` does."""

    options: TransformerOptions

    def __init__(self, vocab_size: int, window_size: int, options: TransformerOptions) -> None:
        super().__init__(vocab_size, window_size, options)
        size = options.hidden_size
        self.image_embedding = ImageEmbedding(size, options.feature_dropout, options.feature_mixing)
        self.encoding = PositionalEncoding(vocab_size, size, window_size)
        self.embedding = self.encoding.embedding
        self.stack = [
            CachedBlock(
                size,
                multiheaded=True,
                heads=options.heads,
                recency=1.0,
                ff_size=options.ff_size,
                activation=squared_relu,
                norm_first=True,
                dropout=options.dropout,
            )
            for _ in range(options.layers)
        ]
        self.gain = self.add_weight(name="gain", shape=(size,), initializer=alternating_signs(size))
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(options.dropout)
        self.subjects: SubjectEmbedding | None = None

    def add_subjects(self, noun_count: int) -> None:
        """Let a caption begin with a noun's id in place of <start>. Every word then knows that noun."""
        self.subjects = SubjectEmbedding(self.vocab_size, noun_count, self.hidden_size)

    @property
    def decoder(self) -> CachedBlock:
        """The course's name for its one block."""
        return self.stack[0]

    def build(self, encoded_images_shape: Any = None) -> None:
        super().build(encoded_images_shape)
        if self.options.word_hints:
            self.hints = WordHints(self.vocab_size, self.hidden_size, self.feature_shape[1])

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        cells = self.embed_cells(features, training)  # (B, cells, D)
        # A row may hold several captions, and a word sees back only to the start of its own.
        distance = tf.range(tf.shape(tokens)[1])[:, None] - tf.range(tf.shape(tokens)[1])  # (T, T)
        visible = (distance >= 0) & (distance <= positions[:, None, :, None])  # (B, 1, T, T)
        word_bias = tf.cast(tf.where(visible, 0.0, MASKED) + self._recency_bias(distance), cells.dtype)
        x = self._encode(tokens, positions)
        if self.subjects:
            first_tokens = tf.gather(tokens, tf.range(tf.shape(tokens)[1]) - positions, batch_dims=1)
            x += self.subjects(first_tokens)
        x = self.dropout(tf.cast(x, cells.dtype), training=training)
        x += cells[:, :1]  # every word starts out knowing the whole image
        for block in self.stack:
            x = block.run(x, block.project_image(cells), word_bias, training=training).x
        return self._logits(x, self._hints(features))

    def start(self, features: Tensor) -> State:
        cells = self.embed_cells(features, training=False)
        state = {"image": cells[:, 0], **self._hints(features)}
        if self.subjects:
            state["subject"] = 0 * cells[:, 0]  # the first token brings it
        for i, block in enumerate(self.stack):
            keys, values = block.project_image(cells)  # (B, H, cells, d)
            state |= {f"image_keys_{i}": keys, f"image_values_{i}": values}
            state |= {f"keys_{i}": keys[:, :, :0], f"values_{i}": values[:, :, :0]}  # no words yet
        return state

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        position = tf.shape(state["keys_0"])[2]
        x = self._encode(tokens, tf.fill(tf.shape(tokens), position))
        after: State = {}
        if self.subjects:
            after["subject"] = state["subject"] + self.subjects(tokens)
            x += after["subject"]
        x = (x + for_each_hypothesis(state["image"], tokens))[:, None]  # (B * K, 1, D)
        word_bias = self._recency_bias(position - tf.range(position + 1)[None])
        for i, block in enumerate(self.stack):
            image = KeysValues(state[f"image_keys_{i}"], state[f"image_values_{i}"])
            past = KeysValues(state[f"keys_{i}"], state[f"values_{i}"])
            x, words, word_attention, image_attention = block.run(x, image, word_bias, past=past)
            after |= {f"keys_{i}": words.keys, f"values_{i}": words.values}
        extras = {"word_attention": word_attention[:, :, 0]}  # the last block's: (B * K, H, words so far)
        if (cells := self.feature_shape[0]) > 1:
            extras["image_attention"] = tf.reshape(tf.reduce_mean(image_attention, [1]), [-1, cells])[:, 1:]
        return StepOutput(self._logits(x[:, 0], state), after, extras)

    def _encode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """`encoding` for words at any positions. Those past the window share its last one."""
        waves = tf.gather(self.encoding.pos_encoding, tf.minimum(positions, self.window_size - 1))
        words = self.subjects.as_words(tokens) if self.subjects else tokens
        return self.embedding.scaled(words, tf.float32) + waves

    def _recency_bias(self, distance: Tensor) -> Tensor:
        """Every head's, (H, Tq, Tk), from how far each key lies before each query."""
        slopes = tf.constant([head.recency for head in self.decoder.self_atten.heads])
        return -slopes[:, None, None] * tf.cast(distance, tf.float32)

    def _logits(self, x: Tensor, state: State) -> Tensor:
        x = layer_norm(x) * tf.cast(self.gain, x.dtype)
        logits = self.classifier(x)
        return logits + self.hints(x, state["image_hints"]) if self.options.word_hints else logits

    def _hints(self, features: Tensor) -> State:
        if not self.options.word_hints:
            return {}
        return {"image_hints": self.hints.of(tf.cast(features[:, 0], tf.float32) - self.image_embedding.mean)}
