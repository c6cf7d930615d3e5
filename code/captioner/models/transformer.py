"""The Transformer's parts, by hand (Vaswani et al., "Attention Is All You Need", 2017).

In the shapes, B is the batch, T a length (Tq of queries, Tk of keys), D the model's width,
H the number of heads and d the width of one head.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from captioner.models.layers import Dropout, Embedding, Linear, Module, Tensor, as_float, normalize, project
from captioner.runtime.backend import keras, tf

HIDDEN = -1e9  # added to a score, it leaves that key no weight


class Memory(NamedTuple):
    """What attention looks things up in. Decoding keeps it from word to word."""

    keys: Tensor
    values: Tensor


class AttentionMatrix(Module):
    """How much each query attends to each key: softmax(Q K^T / sqrt(d)) (section 3.2.1)."""

    def __init__(self, use_mask: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_mask = use_mask

    def call(self, inputs: tuple[Tensor, Tensor], bias: Tensor | None = None) -> Tensor:
        """With `use_mask`, a query sees no key after its own position. A `bias` replaces that rule."""
        K, Q = map(as_float, inputs)  # (..., Tk, d), (..., Tq, d)
        scores = tf.matmul(Q / math.sqrt(K.shape[-1]), K, transpose_b=True)  # (..., Tq, Tk)
        if self.use_mask and bias is None:
            visible = tf.range(tf.shape(K)[-2]) <= tf.range(tf.shape(Q)[-2])[:, None]  # (Tq, Tk)
            bias = tf.where(visible, 0.0, HIDDEN)
        return tf.nn.softmax(scores if bias is None else scores + tf.cast(bias, scores.dtype))


def recency_bias(distance: Tensor, heads: int) -> Tensor:
    """Favours recent words, half as strongly in each next head (Press et al., 2022)."""
    slopes = tf.constant([0.5**head for head in range(heads)])
    return -slopes[:, None, None] * tf.cast(distance, tf.float32)  # (Tq, Tk) -> (H, Tq, Tk)


class AttentionHead(Module):
    """Projects its inputs to keys, values and queries, and averages the values by attention."""

    def __init__(self, input_size: int, output_size: int, is_self_attention: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_mask = is_self_attention
        self.K = self.add_weight(name="K", shape=(input_size, output_size))
        self.V = self.add_weight(name="V", shape=(input_size, output_size))
        self.Q = self.add_weight(name="Q", shape=(input_size, output_size))
        self.attn_mtx = AttentionMatrix(use_mask=self.use_mask)

    def call(self, inputs_for_keys: Tensor, inputs_for_values: Tensor, inputs_for_queries: Tensor) -> Tensor:
        return self.attend(self.remember(inputs_for_keys, inputs_for_values), inputs_for_queries)[0]

    def remember(self, inputs_for_keys: Tensor, inputs_for_values: Tensor) -> Memory:
        return Memory(project(inputs_for_keys, self.K), project(inputs_for_values, self.V))  # (B, Tk, d)

    def attend(self, memory: Memory, inputs: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        weights = self.attn_mtx((memory.keys, project(inputs, self.Q)), bias=bias)  # (B, Tq, Tk)
        return weights @ memory.values, weights  # (B, Tq, d)


class MultiHeadedAttention(Module):
    """Several heads, joined and mixed by a linear layer (section 3.2.2).

    The heads' matrices are laid side by side, so that one product serves them all.
    """

    def __init__(self, emb_sz: int, use_mask: bool, heads: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.head_size = emb_sz // heads
        self.heads = [AttentionHead(emb_sz, self.head_size, use_mask) for _ in range(heads)]
        self.attn_mtx = AttentionMatrix(use_mask=use_mask)
        self.mix = Linear(heads * self.head_size, emb_sz, gain=0.5)

    def call(self, inputs_for_keys: Tensor, inputs_for_values: Tensor, inputs_for_queries: Tensor) -> Tensor:
        return self.attend(self.remember(inputs_for_keys, inputs_for_values), inputs_for_queries)[0]

    def remember(self, inputs_for_keys: Tensor, inputs_for_values: Tensor) -> Memory:
        return Memory(
            self._by_head(inputs_for_keys, [head.K for head in self.heads]),  # (B, H, Tk, d)
            self._by_head(inputs_for_values, [head.V for head in self.heads]),
        )

    def attend(self, memory: Memory, inputs: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        queries = self._by_head(inputs, [head.Q for head in self.heads])  # (B, H, Tq, d)
        weights = self.attn_mtx((memory.keys, queries), bias=bias)  # (B, H, Tq, Tk)
        joined = tf.transpose(weights @ memory.values, [0, 2, 1, 3])  # (B, Tq, H, d)
        return self.mix(tf.reshape(joined, [tf.shape(inputs)[0], -1, self.mix.kernel.shape[0]])), weights

    def _by_head(self, x: Tensor, matrices: list[Tensor]) -> Tensor:
        joined = project(x, tf.concat(matrices, axis=1))  # (B, T, H * d)
        return tf.transpose(
            tf.reshape(joined, [tf.shape(x)[0], -1, len(matrices), self.head_size]), [0, 2, 1, 3]
        )


class FeedForward(Module):
    """Two linear layers around a ReLU, applied to each position alone (section 3.3)."""

    def __init__(self, size: int, inner_size: int, squared: bool = False) -> None:
        super().__init__()
        self.squared = squared  # a squared ReLU learns faster (So et al., 2021)
        self.expand = Linear(size, inner_size)
        self.contract = Linear(inner_size, size, gain=0.5)

    def call(self, x: Tensor) -> Tensor:
        x = tf.nn.relu(self.expand(x))
        return self.contract(tf.square(x) if self.squared else x)


class BlockOutput(NamedTuple):
    x: Tensor  # (B, T, D)
    words: Memory  # of every word so far
    word_attention: Tensor  # (B, H, T, words so far)
    context_attention: Tensor  # (B, H, T, context length)


class TransformerBlock(Module):
    """A decoder block: attend to the earlier words, attend to the image, then think (section 3.1).

    By default it is the course's block, with a norm after each step and a ReLU at the end. With
    `norm_first`, each step reads a normalised copy instead, which trains faster (Xiong et al., 2020).
    """

    def __init__(
        self,
        emb_sz: int,
        multiheaded: bool = False,
        heads: int = 3,
        ff_size: int | None = None,
        norm_first: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.norm_first = norm_first
        self.self_atten, self.self_context_atten = (
            MultiHeadedAttention(emb_sz, masked, heads)
            if multiheaded
            else AttentionHead(emb_sz, emb_sz, masked)
            for masked in (True, False)
        )
        self.ff_layer = FeedForward(emb_sz, ff_size or emb_sz, squared=norm_first)
        self.layer_norm = normalize if norm_first else keras.layers.LayerNormalization()
        self.dropout = Dropout(dropout)

    def call(self, inputs: Tensor, context_sequence: Tensor, training: bool = False) -> Tensor:
        inputs, context = tf.cast(inputs, tf.float32), tf.cast(context_sequence, tf.float32)
        return self.advance(inputs, self.self_context_atten.remember(context, context), training=training).x

    def advance(
        self,
        x: Tensor,
        context: Memory,
        past: Memory | None = None,
        bias: Tensor | None = None,
        training: bool = False,
    ) -> BlockOutput:
        """Run the words `x`, which follow those in `past`. Adjacent rows may share a row of `context`."""
        rows, images, width = tf.shape(x)[0], tf.shape(context.keys)[0], x.shape[-1]

        y = self._read(x)
        words = self.self_atten.remember(y, y)
        if past is not None:
            words = Memory(*(tf.concat(both, axis=-2) for both in zip(past, words, strict=True)))
        y, word_attention = self.self_atten.attend(words, y, bias)
        x = self._add(x, y, training)

        x = tf.reshape(x, [images, -1, width])
        asking = x[:, :1] if context.keys.shape[-2] == 1 else x  # one key gives every query the same answer
        y, context_attention = self.self_context_atten.attend(context, self._read(asking))
        x = tf.reshape(self._add(x, y, training), [rows, -1, width])

        x = self._add(x, self.ff_layer(self._read(x)), training)
        return BlockOutput(x if self.norm_first else tf.nn.relu(x), words, word_attention, context_attention)

    def _read(self, x: Tensor) -> Tensor:
        return self.layer_norm(x) if self.norm_first else x

    def _add(self, x: Tensor, y: Tensor, training: bool) -> Tensor:
        x += self.dropout(y, training=training)
        return x if self.norm_first else self.layer_norm(x)


def positional_encoding(length: int, depth: int) -> Tensor:
    """A (length, depth) table of waves that tell positions apart: sines, then cosines (section 3.5)."""
    frequencies = 10000.0 ** (-np.arange(depth / 2) / (depth / 2))
    angles = np.arange(length)[:, None] * frequencies  # (length, depth / 2)
    return tf.constant(np.hstack([np.sin(angles), np.cos(angles)])[:, :depth], tf.float32)


class PositionalEncoding(Module):
    """A word's embedding plus the encoding of its position."""

    def __init__(self, vocab_size: int, embed_size: int, window_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embed_size = embed_size
        self.embedding = Embedding(vocab_size, embed_size)
        self.pos_encoding = positional_encoding(window_size, embed_size)

    def call(self, x: Tensor, positions: Tensor | None = None) -> Tensor:
        """`positions` default to 0, 1, 2 and so on. Those past the window share its last one."""
        positions = tf.range(tf.shape(x)[-1]) if positions is None else positions
        waves = tf.gather(self.pos_encoding, tf.minimum(positions, len(self.pos_encoding) - 1))
        return self.embedding(x) * math.sqrt(self.embed_size) + waves  # (B, T, D)
