"""ResNet-50 short of its last stage, for runs that carry a fine-tuned last stage of their own."""

from captioner.encoders.layers import averaged
from captioner.encoders.resnet50 import Trunk
from captioner.runtime.backend import tf


class Network(Trunk):
    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return averaged(super().call(pixels))
