"""Inception v3 (Szegedy et al., 2016), without its classifiers."""

from captioner.encoders.layers import SYMMETRIC, Chain, averaged, conv, folded, scale_pixels
from captioner.encoders.weights import Weights
from captioner.runtime.backend import keras, tf


class Branches(keras.layers.Layer):
    """Layers side by side on one input, with their channels joined."""

    def __init__(self, *branches: keras.layers.Layer) -> None:
        super().__init__()
        self.branches = list(branches)
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.concat([branch(x) for branch in self.branches], axis=3)


def unit(w: Weights, stride: int = 1, padding: str = "same") -> keras.layers.Layer:
    return conv(*folded(w / "conv", w / "bn", epsilon=1e-3), stride, padding)


def series(w: Weights, name: str, length: int, halve: bool = False) -> Chain:
    """The units `name_1` to `name_length`, of which the last may halve the grid."""
    *first, last = (w / f"{name}_{number}" for number in range(1, length + 1))
    return Chain(*map(unit, first), unit(last, 2, "valid") if halve else unit(last))


def mixed(w: Weights, *branches: keras.layers.Layer) -> Branches:
    """A block that keeps the grid's size: `branches` between a 1x1 unit and an averaging one."""
    # The weights were trained with the padding counted in the average, which Keras would leave out.
    average = Chain(
        keras.layers.ZeroPadding2D(1), keras.layers.AveragePooling2D(3, 1), unit(w / "branch_pool")
    )
    return Branches(unit(w / "branch1x1"), *branches, average)


def block_35(w: Weights) -> Branches:
    return mixed(w, series(w, "branch5x5", 2), series(w, "branch3x3dbl", 3))


def reduce_to_17(w: Weights) -> Branches:
    return Branches(
        unit(w / "branch3x3", 2, "valid"), series(w, "branch3x3dbl", 3, halve=True), halving_pool()
    )


def block_17(w: Weights) -> Branches:
    return mixed(w, series(w, "branch7x7", 3), series(w, "branch7x7dbl", 5))


def reduce_to_8(w: Weights) -> Branches:
    return Branches(
        series(w, "branch3x3", 2, halve=True), series(w, "branch7x7x3", 4, halve=True), halving_pool()
    )


def block_8(w: Weights) -> Branches:
    def forked(name: str, length: int) -> Chain:
        ends = (unit(w / f"{name}_{length}{end}") for end in "ab")
        return Chain(series(w, name, length - 1), Branches(*ends))

    return mixed(w, forked("branch3x3", 2), forked("branch3x3dbl", 3))


def halving_pool() -> keras.layers.Layer:
    return keras.layers.MaxPooling2D(3, 2)


class Network(keras.layers.Layer):
    def __init__(self, w: Weights) -> None:
        super().__init__()
        self.stages = Chain(
            unit(w / "Conv2d_1a_3x3", 2, "valid"),
            unit(w / "Conv2d_2a_3x3", 1, "valid"),
            unit(w / "Conv2d_2b_3x3"),
            halving_pool(),
            unit(w / "Conv2d_3b_1x1"),
            unit(w / "Conv2d_4a_3x3", 1, "valid"),
            halving_pool(),  # (B, 35, 35, 192)
            *(block_35(w / f"Mixed_5{letter}") for letter in "bcd"),
            reduce_to_17(w / "Mixed_6a"),  # (B, 17, 17, 768)
            *(block_17(w / f"Mixed_6{letter}") for letter in "bcde"),
            reduce_to_8(w / "Mixed_7a"),  # (B, 8, 8, 1280)
            *(block_8(w / f"Mixed_7{letter}") for letter in "bc"),
        )
        self.built = True

    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return averaged(self.stages(scale_pixels(pixels, *SYMMETRIC)))
