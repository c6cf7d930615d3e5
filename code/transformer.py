"""The Transformer's parts, by hand (Vaswani et al., "Attention Is All You Need", 2017).

In the shapes, B is the batch, T a length (Tq of the queries, Tk of the keys), D the model's width and d
the width of one head. B and T vary from batch to batch, so read them with `tf.shape`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from layers import (
    Dropout,
    Embedding,
    Linear,
    Module,
    Tensor,
    as_float,
    distinct_queries,
    layer_norm,
    project,
    recency_bias,
)

MASKED = -1e9  # a score so low that the softmax gives it no weight


class AttentionMatrix(Module):
    """How much each query attends to each key (section 3.2.1)."""

    def __init__(self, use_mask: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_mask = use_mask

    def call(self, inputs: tuple[Tensor, Tensor], bias: Tensor | None = None) -> Tensor:
        """From keys K (B, Tk, d) and queries Q (B, Tq, d) to the weights softmax(Q K^T / sqrt(d)).

        The result is (B, Tq, Tk), and each row sums to 1. With `use_mask`, a query gives no weight to the
        keys after its own position. A `bias`, if there is one, is added to the scores before the softmax.
        """
        K, Q = map(as_float, inputs)
        scores = tf.matmul(Q, K, transpose_b=True) / math.sqrt(K.shape[-1])  # (B, Tq, Tk)
        if bias is not None:
            scores += tf.cast(bias, scores.dtype)
        if self.use_mask:
            query_positions = tf.range(tf.shape(Q)[-2])[:, None]
            key_positions = tf.range(tf.shape(K)[-2])
            in_the_future = key_positions > query_positions  # (Tq, Tk)
            scores += MASKED * tf.cast(in_the_future, scores.dtype)
        return tf.nn.softmax(scores, axis=-1)


class AttentionHead(Module):
    """One head of attention. With `recency`, it prefers the keys that lie just before the query."""

    def __init__(
        self, input_size: int, output_size: int, is_self_attention: bool, recency: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.use_mask = is_self_attention
        self.recency = recency
        self.K = self.add_weight(name="K", shape=(input_size, output_size))
        self.V = self.add_weight(name="V", shape=(input_size, output_size))
        self.Q = self.add_weight(name="Q", shape=(input_size, output_size))
        self.attn_mtx = AttentionMatrix(use_mask=self.use_mask)

    def call(self, inputs_for_keys: Tensor, inputs_for_values: Tensor, inputs_for_queries: Tensor) -> Tensor:
        """Multiply each input by its matrix, and average the values by the attention of each query.

        The inputs are (B, Tk, D), (B, Tk, D) and (B, Tq, D), and the result is (B, Tq, d).
        """
        keys = project(inputs_for_keys, self.K)  # (B, Tk, d)
        values = project(inputs_for_values, self.V)  # (B, Tk, d)
        queries = project(inputs_for_queries, self.Q)  # (B, Tq, d)
        bias = recency_bias(self.recency, keys, queries) if self.recency else None
        weights = self.attn_mtx((keys, queries), bias=bias)  # (B, Tq, Tk)
        return weights @ values


class MultiHeadedAttention(Module):
    """Several narrow heads, each free to look for something else (section 3.2.2).

    Each head has half the `recency` of the one before, so it looks further back.
    """

    def __init__(
        self, emb_sz: int, use_mask: bool, heads: int = 3, recency: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        head_size = emb_sz // heads
        self.heads = [AttentionHead(emb_sz, head_size, use_mask, recency / 2**i) for i in range(heads)]
        self.mix = Linear(heads * head_size, emb_sz, gain=0.5)

    def call(self, inputs_for_keys: Tensor, inputs_for_values: Tensor, inputs_for_queries: Tensor) -> Tensor:
        """Give every head the three inputs, join their results, and `mix` them into (B, Tq, D)."""
        results = [head(inputs_for_keys, inputs_for_values, inputs_for_queries) for head in self.heads]
        return self.mix(tf.concat(results, axis=-1))


class FeedForward(Module):
    """A small network that works on each position alone (section 3.3)."""

    def __init__(self, size: int, inner_size: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.expand = Linear(size, inner_size)
        self.activation = activation
        self.contract = Linear(inner_size, size, gain=0.5)

    def call(self, x: Tensor) -> Tensor:
        """Expand `x` (B, T, D), apply the activation, and contract it to (B, T, D) again."""
        return self.contract(self.activation(self.expand(x)))


class TransformerBlock(Module):
    """A decoder block (section 3.1). The defaults are the handout's, and `decoder.py` improves on them."""

    def __init__(
        self,
        emb_sz: int,
        multiheaded: bool = False,
        heads: int = 3,
        recency: float = 0.0,
        ff_size: int | None = None,
        activation: Callable[[Tensor], Tensor] = tf.nn.relu,
        norm_first: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if multiheaded:
            self.self_atten: Module = MultiHeadedAttention(emb_sz, True, heads, recency)
            self.self_context_atten: Module = MultiHeadedAttention(emb_sz, False, heads)
        else:
            self.self_atten = AttentionHead(emb_sz, emb_sz, True, recency)
            self.self_context_atten = AttentionHead(emb_sz, emb_sz, False)
        self.ff_layer = FeedForward(emb_sz, ff_size or emb_sz, activation)
        self.layer_norm = layer_norm
        self.norm_first = norm_first
        self.dropout = Dropout(dropout)

    def call(self, inputs: Tensor, context_sequence: Tensor, training: bool = False) -> Tensor:
        """From the words `inputs` (B, T, D) and the image `context_sequence` (B, Tk, D) to (B, T, D).

        There are three `residual` steps: the words attend to the earlier words, they attend to the image,
        and they pass through `ff_layer`. A ReLU ends the block, unless `norm_first`.
        """
        x, image = as_float(inputs), context_sequence

        def attend_to_words(words: Tensor) -> Tensor:
            return self.self_atten(words, words, words)

        def attend_to_image(words: Tensor) -> Tensor:
            return self.self_context_atten(image, image, distinct_queries(words, image))

        x = self.residual(x, attend_to_words, training)
        x = self.residual(x, attend_to_image, training)
        x = self.residual(x, self.ff_layer, training)
        return x if self.norm_first else tf.nn.relu(x)

    def residual(self, x: Tensor, step: Callable[[Tensor], Tensor], training: bool = False) -> Tensor:
        """norm(x + dropout(step(x))), all (B, T, D).

        With `norm_first` it is x + dropout(step(norm(x))), which trains faster (Xiong et al., 2020).
        """
        if self.norm_first:
            return x + self.dropout(step(self.layer_norm(x)), training=training)
        return self.layer_norm(x + self.dropout(step(x), training=training))


def positional_encoding(length: int, depth: int) -> Tensor:
    """A (length, depth) table of waves that tell positions apart (section 3.5).

    A row holds the sines of its position times 10000 ** (-i / (depth / 2)), and then the cosines.
    """
    frequencies = 10000.0 ** (-np.arange(depth / 2) / (depth / 2))
    angles = np.arange(length)[:, None] * frequencies  # (length, depth / 2)
    table = np.hstack([np.sin(angles), np.cos(angles)])
    return tf.constant(table[:, :depth], tf.float32)  # an odd depth has one column too many


class PositionalEncoding(Module):
    """Attention cannot tell the order of words, so each word's vector carries its position."""

    def __init__(self, vocab_size: int, embed_size: int, window_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embed_size = embed_size
        self.embedding = Embedding(vocab_size, embed_size)
        self.pos_encoding = positional_encoding(window_size, embed_size)

    def call(self, x: Tensor) -> Tensor:
        """Embed the ids `x` (B, T), scale by sqrt(embed_size), and add the first T rows of `pos_encoding`."""
        length = tf.shape(x)[1]
        return self.embedding(x) * math.sqrt(self.embed_size) + self.pos_encoding[:length]  # (B, T, D)
