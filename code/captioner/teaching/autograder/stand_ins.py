"""What takes the place of a part that failed, so that the parts which call it can still earn their points.

None is a solution. Each has the right shapes and masks, and either does something simpler or has no gradient.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .formulas import attention, sinusoids


class StandIn(keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.built = True  # else Keras 3 tries `call` on symbolic tensors first


class AttentionMatrix(StandIn):
    def __init__(self, use_mask: bool = False, **_: Any) -> None:
        super().__init__()
        self.use_mask = bool(use_mask)

    def call(self, inputs: Any, *_: Any, **__: Any) -> tf.Tensor:
        keys, queries = (np.asarray(each, np.float32) for each in inputs)
        return tf.constant(attention(keys, queries, self.use_mask), tf.float32)


class AttentionHead(StandIn):
    """A running or an overall mean of the values, gated by the queries."""

    def __init__(
        self, input_size: int, output_size: int, is_self_attention: bool, *_: Any, **__: Any
    ) -> None:
        super().__init__()
        self.use_mask = is_self_attention
        self.matrix = self.add_weight(name="matrix", shape=(input_size, output_size))

    def call(self, inputs_for_keys: Any, inputs_for_values: Any, inputs_for_queries: Any, **_: Any) -> Any:
        values = tf.sin(inputs_for_keys) + inputs_for_values
        mean = tf.reduce_mean(values, axis=1, keepdims=True)
        seen = tf.cumsum(values, axis=1) / values.shape[1] if self.use_mask else mean
        return tf.matmul(seen * tf.cos(inputs_for_queries), self.matrix)


class MultiHeadedAttention(AttentionHead):
    def __init__(self, emb_sz: int, use_mask: bool, *_: Any, **__: Any) -> None:
        super().__init__(emb_sz, emb_sz, use_mask)


class TransformerBlock(StandIn):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def call(self, inputs: Any, context_sequence: Any, *_: Any, **__: Any) -> tf.Tensor:
        return tf.sin(tf.cumsum(inputs, axis=1) + tf.reduce_mean(context_sequence, axis=1, keepdims=True))


class PositionalEncoding(StandIn):
    def __init__(self, vocab_size: int, embed_size: int, *_: Any, **__: Any) -> None:
        super().__init__()
        self.embedding = keras.layers.Embedding(vocab_size, embed_size)
        self.embedding.build((None, None))  # a classifier may share its weights

    def call(self, x: Any, *_: Any, **__: Any) -> tf.Tensor:
        return self.embedding(x)


def positional_encoding(length: int, depth: int) -> tf.Tensor:
    return tf.constant(sinusoids(length, depth), tf.float32)


def loss_function(prbs: Any, labels: Any, mask: Any, *_: Any) -> tf.Tensor:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels, tf.int32), prbs)
    return tf.reduce_sum(losses * tf.cast(mask, tf.float32))


def accuracy_function(prbs: Any, labels: Any, mask: Any) -> tf.Tensor:
    hits = np.argmax(prbs, -1) == np.asarray(labels)
    return tf.constant(hits[np.asarray(mask, bool)].mean(), tf.float32)


# For each part, the names to replace if it fails.
STAND_INS: dict[str, dict[str, Any]] = {
    "loss": {"loss_function": loss_function},
    "accuracy": {"accuracy_function": accuracy_function},
    "attention_matrix": {"AttentionMatrix": AttentionMatrix},
    "attention_head": {"AttentionHead": AttentionHead},
    "multi_headed_attention": {"MultiHeadedAttention": MultiHeadedAttention},
    "block_attention": {"TransformerBlock": TransformerBlock},
    "block_residuals": {"TransformerBlock": TransformerBlock},
    "positional_table": {"positional_encoding": positional_encoding},
    "positional_encoding": {"PositionalEncoding": PositionalEncoding},
}
