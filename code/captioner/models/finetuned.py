"""A decoder with ResNet-50's last stage in front of it, so that the caption loss reaches the encoder."""

from typing import Any

from captioner.course.layers import Tensor
from captioner.encoders import TRUNK
from captioner.encoders.layers import averaged
from captioner.encoders.resnet50 import last_stage
from captioner.models.contract import Decoder, State, StepOutput
from captioner.models.weights import layers_in
from captioner.runtime.backend import tf

SIDE = 14  # of the trunk's grid


class FineTuned(Decoder):
    """Reads the trunk's features, which are fixed and so can be stored like any encoder's."""

    def __init__(self, inner: Decoder, grid: bool) -> None:
        super().__init__(inner.vocab_size, inner.window_size, inner.options)
        self.training_dtype = tf.float32
        self.inner, self.grid = inner, grid
        self.last_stage = last_stage(TRUNK.weights())

    def build(self, encoded_images_shape: Any = None) -> None:
        self.feature_shape = tuple(encoded_images_shape[1:])
        example = tf.zeros([2, *self.feature_shape])  # with AVX2, oneDNN convolves a batch of one very slowly
        self.inner.build(self._encode(example, tf.float32).shape)

    def adapt(self, *_: Any) -> None:
        """The inner decoder has been trained already."""

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        features = self._encode(features, self.training_dtype if training else tf.float32)
        return self.inner(features, tokens, positions=positions, training=training)

    def start(self, features: Tensor) -> State:
        return self.inner.start(self._encode(features, tf.float32))

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        return self.inner.step(state, tokens)

    def _encode(self, features: Tensor, dtype: tf.DType) -> Tensor:
        for layer in layers_in(self.last_stage):
            layer.dtype_policy = "mixed_bfloat16" if dtype == tf.bfloat16 else "float32"
        trunk = tf.reshape(tf.cast(features[:, 1:], dtype), [-1, SIDE, SIDE, features.shape[-1]])
        encoded = averaged(self.last_stage(trunk))
        whole = encoded["pooled"][:, None]
        return tf.concat([whole, encoded["grid"]], axis=1) if self.grid else whole
