"""Keras layers that start out with weights saved by PyTorch."""

from collections.abc import Callable, Sequence

import numpy as np

from captioner.encoders.weights import Weights
from captioner.runtime.backend import keras, tf

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # mean and deviation of each colour
SYMMETRIC = ((0.5,), (0.5,))


def scale_pixels(pixels: tf.Tensor, mean: Sequence[float], deviation: Sequence[float]) -> tf.Tensor:
    return (tf.cast(pixels, tf.float32) / 255 - mean) / deviation


def cells(grid: tf.Tensor) -> tf.Tensor:
    _, height, width, channels = grid.shape
    return tf.reshape(grid, (-1, height * width, channels))


def averaged(grid: tf.Tensor) -> dict[str, tf.Tensor]:
    """A network's outputs, where the pooled vector is the mean of the grid (B, H, W, C)."""
    return {"pooled": tf.reduce_mean(grid, axis=[1, 2]), "grid": cells(grid)}


def given(value: np.ndarray) -> Callable[..., tf.Tensor]:
    """An initializer."""
    return lambda shape, dtype=None: tf.constant(value.reshape(shape), dtype)


def dense(weight: np.ndarray, bias: np.ndarray) -> keras.layers.Dense:
    """From `weight` (out, in)."""
    layer = keras.layers.Dense(len(bias), kernel_initializer=given(weight.T), bias_initializer=given(bias))
    layer.build((None, weight.shape[1]))
    return layer


def conv(
    weight: np.ndarray,
    bias: np.ndarray,
    stride: int = 1,
    padding: str = "same",
    activation: str | None = "relu",
) -> keras.layers.Conv2D:
    """From `weight` (out, in, height, width)."""
    layer = keras.layers.Conv2D(
        len(bias),
        weight.shape[2:],
        stride,
        padding,
        activation=activation,
        kernel_initializer=given(weight.transpose(2, 3, 1, 0)),
        bias_initializer=given(bias),
    )
    layer.build((None, None, None, weight.shape[1]))
    return layer


def plain(weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    return weights["weight"], weights["bias"]


def folded(convolution: Weights, norm: Weights, epsilon: float = 1e-5) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias of one convolution that does the work of `convolution` and its batch norm."""
    scale = norm["weight"] / np.sqrt(norm["running_var"] + epsilon)
    return convolution["weight"] * scale[:, None, None, None], norm["bias"] - norm["running_mean"] * scale


class Chain(keras.layers.Layer):
    """Layers applied one after another."""

    def __init__(self, *steps: keras.layers.Layer) -> None:
        super().__init__()
        self.steps = list(steps)
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for step in self.steps:
            x = step(x)
        return x
