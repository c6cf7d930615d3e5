"""ResNet-50 short of its last stage, for runs that carry a fine-tuned last stage of their own."""

from captioner.backend import tf
from captioner.encoders.layers import averaged
from captioner.encoders.resnet50 import Trunk


class Network(Trunk):
    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return averaged(super().call(pixels))
