"""AttentionMatrix, AttentionHead and MultiHeadedAttention."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from ..course import Course
from ..explain import version_problem
from ..formulas import attention
from ..parts import CheckFailed
from .tools import Mistakes, close, expect, layers_in, normal, require, require_shape, run, shake

INPUTS = ("inputs_for_keys", "inputs_for_values", "inputs_for_queries")
WIDTH, HEAD_WIDTH = 12, 5


def attention_matrix(course: Course) -> None:
    kind = course.get("transformer", "AttentionMatrix")
    _check_matrix(kind, masked=False, queries=5, keys=5)
    _check_matrix(kind, masked=False, queries=5, keys=3)
    _check_matrix(kind, masked=True, queries=5, keys=5)
    try:
        _check_matrix(kind, masked=True, queries=3, keys=5)
    except Exception:
        course.advice.append(
            "The mask is wrong where queries and keys differ in number. No decoder needs that."
        )


def _check_matrix(kind: Any, masked: bool, queries: int, keys: int) -> None:
    depth = 8
    k, q = normal(2, keys, depth), normal(2, queries, depth, seed=1)
    mistakes: Mistakes = {
        "The scale is missing: divide the scores by sqrt(d_k).": {"scale": 1},
        "The scale is d_k, and should be sqrt(d_k).": {"scale": depth},
        "The scale multiplies by sqrt(d_k), and should divide.": {"scale": depth**-0.5},
        "The scale is sqrt(number of keys), and should be sqrt(d_k), a key's width.": {"scale": keys**0.5},
        "The softmax axis is the queries', and should be the keys' (the last).": {"axis": 1},
        "The softmax axis is the batch's, and should be the keys' (the last).": {"axis": 0},
        "The softmax is missing.": {"raw": True},
        "Keys and queries are swapped: the input is (K, Q), and the scores are Q K^T.": {"swap": True},
        "The mask is not applied." if masked else "The mask is applied unasked.": {"masked": not masked},
        "The mask hides earlier keys, and should hide later ones.": {"hide": np.less},
        "The mask hides the query's own position too.": {"hide": np.greater_equal},
        "The mask comes after the softmax, so rows do not sum to 1: mask the scores.": {"mask_last": True},
    }
    expect(
        run(kind(use_mask=masked), (k, q)),
        lambda masked=masked, **mistake: attention(k, q, masked, **mistake),
        mistakes,
        "With use_mask, hide every key after the query's position before the softmax."
        if masked
        else "It should be softmax(Q K^T / sqrt(d_k)), of shape (batch, queries, keys).",
    )


def attention_head(course: Course) -> None:
    kind = course.get("transformer", "AttentionHead")
    _check_head(kind(WIDTH, HEAD_WIDTH, False), masked=False, keys=4)
    _check_head(kind(WIDTH, HEAD_WIDTH, True), masked=True, keys=4)
    _check_head(kind(WIDTH, HEAD_WIDTH, False), masked=False, keys=3)


def _check_head(head: Any, masked: bool, keys: int) -> None:
    inputs = [normal(2, length, WIDTH, seed=seed) for seed, length in enumerate((keys, keys, 4))]
    require_shape(run(head, *inputs), (2, 4, HEAD_WIDTH), "(batch, queries, output_size)")
    matrices = _set_matrices(head)
    actual = run(head, *inputs)

    def fits(sources: Any = (0, 1, 2), masked: bool = masked, reuse: bool = False) -> bool:
        """Whether some assignment of the matrices to keys, values and queries gives the head's result."""
        choices = itertools.product(matrices, repeat=3) if reuse else itertools.permutations(matrices, 3)
        for choice in choices:
            k, v, q = (inputs[source] @ matrix for source, matrix in zip(sources, choice, strict=True))
            if k.shape == v.shape and close(actual, attention(k, q, masked) @ v):
                return True
        return False

    if fits():
        return
    require(not fits(masked=not masked), "The mask does not follow is_self_attention: pass it as use_mask.")
    require(not fits(reuse=True), "One matrix is used twice: keys, values and queries each need their own.")
    require(not fits((2, 1, 0)), "Keys and queries are swapped: AttentionMatrix takes (K, Q).")
    for sources in itertools.product(range(3), repeat=3):
        used = ", ".join(INPUTS[source] for source in sources)
        require(not fits(sources), f"Keys, values and queries come from {used}. Each has its own input.")
    raise CheckFailed("Project each input with its own matrix, and weight the values by AttentionMatrix.")


def _set_matrices(head: Any) -> list[np.ndarray]:
    """Give the head known weights and no biases. Its matrices may be transposed, or lie side by side."""
    matrices = []
    for seed, weight in enumerate(head.trainable_weights):
        values = 0.3 * normal(*weight.shape, seed=seed)
        matrix = values.squeeze()
        if matrix.ndim == 2 and WIDTH in matrix.shape and matrix.size % (WIDTH * HEAD_WIDTH) == 0:
            matrix = matrix if len(matrix) == WIDTH else matrix.T
            matrices += np.hsplit(matrix, matrix.shape[1] // HEAD_WIDTH)
            weight.assign(values)
        else:
            weight.assign(np.zeros_like(values))
    if not matrices and any(isinstance(each, tf.Variable) and each.trainable for each in vars(head).values()):
        raise version_problem("Keras 3 does not train a plain tf.Variable. Use add_weight.")
    found = f"The head has {len(matrices)} trainable (input_size, output_size) matrices"
    require(len(matrices) >= 3, f"{found}, and needs one each for keys, values and queries.")
    return matrices


def multi_headed_attention(course: Course) -> None:
    kind = course.get("transformer", "MultiHeadedAttention")
    for masked in (False, True):
        _check_heads(course, kind(WIDTH, masked), masked)
    if run(kind(10, False), *[normal(2, 4, 10)] * 3).shape[-1] != 10:
        course.advice.append("End in a linear layer of emb_sz, or it fits no block whose width is 256.")


def _check_heads(course: Course, layer: Any, masked: bool) -> None:
    inputs = [normal(16, 5, WIDTH, seed=seed) for seed in range(3)]
    require_shape(run(layer, *inputs), (16, 5, WIDTH), "(batch, queries, emb_sz)")
    heads = layers_in(layer, course.get("transformer", "AttentionHead"))
    require(len(heads) == 3, f"It should hold three separate AttentionHeads, and has {len(heads)}.")
    for inner in layers_in(layer):
        if getattr(getattr(inner, "activation", None), "__name__", "linear") != "linear":
            course.advice.append("The layer after the heads usually has no activation.")
            inner.activation = tf.identity
    shake(layer.trainable_weights)
    sizes = "Each head should take emb_sz values and give emb_sz // 3."
    try:
        results = [run(head, *inputs) for head in heads]
    except (ValueError, tf.errors.InvalidArgumentError):
        raise CheckFailed(sizes) from None
    require(all(result.shape[-1] == WIDTH // 3 for result in results), sizes)
    require(all(is_masked(head) == masked for head in heads), "The heads' masks do not follow use_mask.")

    # A least-squares fit, so that neither the heads' order nor the last layer's form matters.
    actual = run(layer, *inputs).reshape(-1, WIDTH)
    joined = np.column_stack([np.concatenate(results, -1).reshape(-1, WIDTH), np.ones(len(actual))])
    mixing = np.linalg.lstsq(joined, actual, rcond=None)[0]
    require(
        close(actual, joined @ mixing),
        "Give every head the keys, values and queries in that order, and concatenate the results.",
    )
    used = [np.abs(rows).max() > 1e-3 for rows in np.split(mixing[:-1], 3)]
    require(all(used), f"Only {sum(used)} of the three heads reach the result.")
    require(
        np.linalg.matrix_rank(mixing[:-1], tol=1e-4) > WIDTH // 3, "Concatenate the heads: do not add them."
    )


def is_masked(layer: Any) -> bool:
    """Whether the first query of an attention layer is blind to the later keys."""
    x = normal(2, 4, WIDTH)
    changed = np.concatenate([x[:, :1], -x[:, 1:]], axis=1)
    return close(run(layer, x, x, x)[:, 0], run(layer, changed, changed, x)[:, 0], 1e-5)
