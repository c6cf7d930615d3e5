"""Training computes in bfloat16 where the processor has it. Weights and every score stay float32."""

from captioner.models.weights import layers_in
from captioner.runtime.backend import HAS_GPU, HAS_ONEDNN, keras, tf
from captioner.runtime.hardware import has_bfloat16

TRAINING_DTYPE = tf.bfloat16 if has_bfloat16() and HAS_ONEDNN and not HAS_GPU else tf.float32


def set_training_dtype(decoder: keras.layers.Layer, dtype: tf.DType = TRAINING_DTYPE) -> None:
    """The layers of `layers.py` follow the type of their input, so only the image's embedding is told."""
    for layer in layers_in(decoder):
        if hasattr(layer, "training_dtype"):
            layer.training_dtype = dtype
