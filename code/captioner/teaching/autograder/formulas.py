"""The handout's formulas, on NumPy arrays. A keyword argument imitates a common mistake."""

from collections.abc import Callable, Sequence

import numpy as np


def softmax(scores: np.ndarray, axis: int = -1) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def attention(
    keys: np.ndarray,
    queries: np.ndarray,
    masked: bool,
    scale: float | None = None,
    axis: int = -1,
    hide: Callable = np.greater,
    mask_last: bool = False,
    swap: bool = False,
    raw: bool = False,
) -> np.ndarray:
    if swap:
        keys, queries = queries, keys
    scores = queries @ keys.swapaxes(-1, -2) / (scale or np.sqrt(keys.shape[-1]))
    hidden = masked & hide(np.arange(keys.shape[-2]), np.arange(queries.shape[-2])[:, None])
    if mask_last:
        return softmax(scores, axis) * ~hidden
    return scores if raw else softmax(np.where(hidden, -1e9, scores), axis)


def layer_norm(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-4)


def sinusoids(
    length: int,
    depth: int,
    interleave: bool = False,
    waves: Sequence[Callable] = (np.sin, np.cos),
    span: float = 0.5,
) -> np.ndarray:
    angles = np.arange(length)[:, None] * 10000.0 ** (-np.arange(depth // 2) / (depth * span))
    return np.stack([wave(angles) for wave in waves], axis=2 if interleave else 1).reshape(length, depth)


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The loss of each label."""
    shifted = logits - logits.max(-1, keepdims=True)
    return np.log(np.exp(shifted).sum(-1)) - np.take_along_axis(shifted, labels[..., None], -1)[..., 0]
