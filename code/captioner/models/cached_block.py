"""The course's Transformer block, run so that keys and values can be kept from word to word.

The weights, the attention and the residual steps are those of `transformer.py`. Here the heads' matrices
are laid side by side, so that one product serves all heads.

In the shapes, B is the batch, T a length, D the model's width, H the number of heads and d one head's width.
"""

from typing import Any, NamedTuple

from captioner.course.layers import Tensor, distinct_queries, project
from captioner.course.transformer import AttentionMatrix, MultiHeadedAttention, TransformerBlock
from captioner.models.contract import KeysValues
from captioner.runtime.backend import tf


class BlockOutput(NamedTuple):
    x: Tensor  # (B, T, D)
    words: KeysValues  # of every word so far
    word_attention: Tensor  # (B, H, T, words so far)
    image_attention: Tensor  # (B, H, T, cells)


class CachedBlock(TransformerBlock):
    """Build it with `multiheaded=True` and `norm_first=True`."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__(*arguments, **keywords)  # type: ignore[arg-type]
        self.attention_matrix = AttentionMatrix()  # the callers' biases do the masking

    def project_image(self, cells: Tensor) -> KeysValues:
        return _project_kv(self.self_context_atten, cells)

    def run(
        self,
        x: Tensor,
        image: KeysValues,
        word_bias: Tensor,
        image_bias: Tensor | None = None,
        past: KeysValues | None = None,
        training: bool = False,
    ) -> BlockOutput:
        """Run the words `x`, which follow those in `past`. Adjacent rows may share a row of `image`.

        The biases are added to the attention scores, and `MASKED` in one hides that word or cell.
        """
        rows, images, width = tf.shape(x)[0], tf.shape(image.keys)[0], x.shape[-1]
        length = x.shape[1] or -1  # a step's is 1, and its graph is faster for knowing that
        kept: dict[str, Any] = {}

        def attend_to_words(y: Tensor) -> Tensor:
            words = _project_kv(self.self_atten, y)
            if past is not None:
                words = KeysValues(*(tf.concat(both, axis=-2) for both in zip(past, words, strict=True)))
            y, weights = self._attend(self.self_atten, words, y, word_bias)
            kept.update(words=words, word_attention=weights)
            return y

        def attend_to_image(y: Tensor) -> Tensor:
            y = distinct_queries(y, image.keys)
            y, kept["image_attention"] = self._attend(self.self_context_atten, image, y, image_bias)
            return y

        x = self.residual(x, attend_to_words, training)
        x = self.residual(tf.reshape(x, [images, -1, width]), attend_to_image, training)
        x = self.residual(tf.reshape(x, [rows, length, width]), self.ff_layer, training)
        return BlockOutput(x, **kept)

    def _attend(
        self, attention: MultiHeadedAttention, source: KeysValues, x: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        queries = _by_head(x, [head.Q for head in attention.heads])  # (B, H, Tq, d)
        weights = self.attention_matrix((source.keys, queries), bias=bias)  # (B, H, Tq, Tk)
        joined = tf.transpose(weights @ source.values, [0, 2, 1, 3])  # (B, Tq, H, d)
        return attention.mix(tf.reshape(joined, [tf.shape(x)[0], -1, attention.mix.kernel.shape[0]])), weights


def _project_kv(attention: MultiHeadedAttention, x: Tensor) -> KeysValues:
    keys = _by_head(x, [head.K for head in attention.heads])
    return KeysValues(keys, _by_head(x, [head.V for head in attention.heads]))


def _by_head(x: Tensor, matrices: list[Tensor]) -> Tensor:
    """(B, T, D) times each head's matrix: (B, H, T, d)."""
    joined = project(x, tf.concat(matrices, axis=1))
    heads, width = len(matrices), matrices[0].shape[1]
    if x.shape[1] == 1:  # a step's one word needs no transposing, which OpenVINO would do to the whole cache
        return tf.reshape(joined, [-1, heads, 1, width])
    return tf.transpose(tf.reshape(joined, [tf.shape(x)[0], -1, heads, width]), [0, 2, 1, 3])
