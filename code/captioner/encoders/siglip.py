"""SigLIP (Zhai et al., 2023), base size: a vision tower and a text tower made of the same blocks."""

import numpy as np

from captioner.encoders.layers import SYMMETRIC, Chain, cells, conv, dense, given, plain, scale_pixels
from captioner.encoders.weights import Weights
from captioner.runtime.backend import keras, tf

WIDTH, HEADS, BLOCKS, PATCH = 768, 12, 12, 16
HEAD_WIDTH = WIDTH // HEADS


class Norm(keras.layers.Layer):
    """Layer norm, spelled the way that OpenVINO fuses into one operation."""

    def __init__(self, w: Weights) -> None:
        super().__init__()
        self.scale = self.add_weight(shape=(WIDTH,), initializer=given(w["weight"]))
        self.shift = self.add_weight(shape=(WIDTH,), initializer=given(w["bias"]))
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, axis=[2], keepdims=True)
        variance = tf.reduce_mean(centred**2, axis=[2], keepdims=True)
        return centred / tf.sqrt(variance + 1e-6) * self.scale + self.shift


class Attention(keras.layers.Layer):
    def __init__(self, *projections: tuple[np.ndarray, np.ndarray]) -> None:
        """From the weight and bias of the query, key, value and output projections."""
        super().__init__()
        (weight, bias), *others = projections
        self.query = dense(weight * HEAD_WIDTH**-0.5, bias * HEAD_WIDTH**-0.5)
        self.key, self.value, self.out = (dense(*projection) for projection in others)
        self.built = True

    def call(self, x: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        query, key, value = (
            tf.transpose(tf.reshape(y, (-1, y.shape[1], HEADS, HEAD_WIDTH)), (0, 2, 1, 3))  # (B, H, T, 64)
            for y in (self.query(x), self.key(context), self.value(context))
        )
        mixed = tf.nn.softmax(tf.matmul(query, key, transpose_b=True)) @ value
        return self.out(tf.reshape(tf.transpose(mixed, (0, 2, 1, 3)), (-1, x.shape[1], WIDTH)))


def feed_forward(norm: Weights, mlp: Weights) -> Chain:
    gelu = keras.layers.Activation(lambda x: tf.nn.gelu(x, approximate=True))
    return Chain(Norm(norm), dense(*plain(mlp / "fc1")), gelu, dense(*plain(mlp / "fc2")))


class Block(keras.layers.Layer):
    def __init__(self, w: Weights) -> None:
        super().__init__()
        self.norm = Norm(w / "layer_norm1")
        self.attention = Attention(*(plain(w / f"self_attn.{name}_proj") for name in ("q", "k", "v", "out")))
        self.feed_forward = feed_forward(w / "layer_norm2", w / "mlp")
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        normed = self.norm(x)
        x += self.attention(normed, normed)
        return x + self.feed_forward(x)


class Tower(keras.layers.Layer):
    """Learned positions, the blocks and a last norm, over (B, T, 768)."""

    def __init__(self, w: Weights, last_norm: str) -> None:
        super().__init__()
        positions = w["embeddings.position_embedding.weight"]
        self.positions = self.add_weight(shape=positions.shape, initializer=given(positions))
        self.blocks = Chain(*(Block(w / "encoder.layers" / i) for i in range(BLOCKS)), Norm(w / last_norm))
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.blocks(x + self.positions)


class AttentionPool(keras.layers.Layer):
    """One learned query reads all patches: (B, T, 768) to (B, 768).

    No patch need be projected. The query is fixed, so it is multiplied into the keys' weights, and each head
    projects only its weighted mean of the patches.
    """

    def __init__(self, w: Weights) -> None:
        super().__init__()
        to_query, to_key, to_value = np.split(w["attention.in_proj_weight"], 3)
        query_bias, _, value_bias = np.split(w["attention.in_proj_bias"], 3)  # softmax ignores the keys' bias
        query = (to_query @ w["probe"].ravel() + query_bias).reshape(HEADS, HEAD_WIDTH) * HEAD_WIDTH**-0.5
        scoring = np.einsum("hd,hdw->hw", query, to_key.reshape(HEADS, HEAD_WIDTH, WIDTH))
        self.score = dense(scoring, np.zeros(HEADS, np.float32))
        self.value = dense(to_value, value_bias)
        self.out = dense(*plain(w / "attention.out_proj"))
        self.feed_forward = feed_forward(w / "layernorm", w / "mlp")
        self.built = True

    def call(self, patches: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pooled vector, and the attention weights (B, H, T)."""
        weights = tf.nn.softmax(tf.transpose(self.score(patches), (0, 2, 1)))
        own_columns = np.eye(HEADS, dtype=np.float32).repeat(HEAD_WIDTH, axis=1)  # (H, 768)
        x = self.out(tf.reduce_sum(self.value(weights @ patches) * own_columns, axis=[1], keepdims=True))
        return (x + self.feed_forward(x))[:, 0], weights


class Network(keras.layers.Layer):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        w = weights / "vision_model"
        self.patches = conv(*plain(w / "embeddings.patch_embedding"), PATCH, "valid", activation=None)
        self.tower = Tower(w, "post_layernorm")
        self.pool = AttentionPool(w / "head")
        self.built = True

    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        x = self.tower(cells(self.patches(scale_pixels(pixels, *SYMMETRIC))))  # (B, 196, 768)
        pooled, attention = self.pool(x)
        return {"pooled": pooled, "grid": self.grid(x, attention)}

    def grid(self, patches: tf.Tensor, attention: tf.Tensor) -> tf.Tensor:
        return means_of_four(patches)


def means_of_four(patches: tf.Tensor) -> tf.Tensor:
    """From 14x14 patches (B, 196, C) to 7x7 cells (B, 49, C)."""
    return cells(tf.nn.avg_pool2d(tf.reshape(patches, (-1, 14, 14, patches.shape[-1])), 2, 2, "VALID"))


class TextNetwork(keras.layers.Layer):
    """Embedded tokens (B, 64, 768) to vectors (B, 768) in the space of the pooled image vectors."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        w = weights / "text_model"
        self.tower = Tower(w, "final_layer_norm")
        self.head = dense(*plain(w / "head"))
        self.built = True

    def call(self, tokens: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"pooled": self.head(self.tower(tokens)[:, -1])}
