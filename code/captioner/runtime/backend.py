"""TensorFlow and Keras, imported without their start-up chatter.

Only our own commands tune the process for them. A program that imports `captioner` keeps its environment,
its allocator, its threads and its log levels.
"""

import os
import sys

from captioner.errors import CaptionerError
from captioner.runtime import startup

# oneDNN's kernels are off by default on AMD, where they help as much. Without them bfloat16 is very slow.
# TensorFlow reads the setting once, as it is imported.
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
HAS_ONEDNN = os.environ.get(_ONEDNN, "0" if "tensorflow" in sys.modules else "1") == "1"
_SETTINGS = {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3", _ONEDNN: "1"}

with startup.environment(**_SETTINGS), startup.importing_keras():
    import keras
    import tensorflow as tf

    HAS_GPU = bool(tf.config.list_physical_devices("GPU"))

if keras.backend.backend() != "tensorflow":
    raise CaptionerError(f"Keras runs on {keras.backend.backend()} here. Set KERAS_BACKEND=tensorflow.")
if startup.in_own_process:
    tf.get_logger().setLevel("ERROR")

__all__ = ["HAS_GPU", "HAS_ONEDNN", "keras", "tf"]
