"""ResNet-50 (He et al., 2016) as timm builds it, with the stride in each block's 3x3 convolution.

Batch norm is folded into the convolutions, so its statistics stay frozen if a part is trained.
"""

from captioner.encoders.layers import IMAGENET, Chain, averaged, conv, folded, scale_pixels
from captioner.encoders.weights import Weights
from captioner.runtime.backend import keras, tf


class Bottleneck(keras.layers.Layer):
    def __init__(self, w: Weights, stride: int, project: bool) -> None:
        super().__init__()
        self.residual = Chain(
            conv(*folded(w / "conv1", w / "bn1")),
            keras.layers.ZeroPadding2D(1),  # Keras's "same" pads one side only when it strides
            conv(*folded(w / "conv2", w / "bn2"), stride, "valid"),
            conv(*folded(w / "conv3", w / "bn3"), activation=None),
        )
        self.shortcut = Chain()
        if project:
            self.shortcut = conv(*folded(w / "downsample.0", w / "downsample.1"), stride, "valid", None)
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self.residual(x) + self.shortcut(x))


def stage(w: Weights, blocks: int, stride: int) -> Chain:
    rest = (Bottleneck(w / i, stride=1, project=False) for i in range(1, blocks))
    return Chain(Bottleneck(w / 0, stride, project=True), *rest)


class Trunk(keras.layers.Layer):
    """All but the last stage: uint8 pixels (B, 224, 224, 3) to (B, 14, 14, 1024)."""

    def __init__(self, w: Weights) -> None:
        super().__init__()
        self.stages = Chain(
            keras.layers.ZeroPadding2D(3),
            conv(*folded(w / "conv1", w / "bn1"), 2, "valid"),
            keras.layers.Lambda(lambda x: tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 1], [0, 0]])),
            stage(w / "layer1", blocks=3, stride=1),
            stage(w / "layer2", blocks=4, stride=2),
            stage(w / "layer3", blocks=6, stride=2),
        )
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        return self.stages(scale_pixels(pixels, *IMAGENET))


def last_stage(w: Weights) -> Chain:
    """The part to fine-tune: (B, 14, 14, 1024) to (B, 7, 7, 2048)."""
    return stage(w / "layer4", blocks=3, stride=2)


class Network(keras.layers.Layer):
    def __init__(self, w: Weights) -> None:
        super().__init__()
        self.trunk = Trunk(w)
        self.last_stage = last_stage(w)
        self.built = True

    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return averaged(self.last_stage(self.trunk(pixels)))
