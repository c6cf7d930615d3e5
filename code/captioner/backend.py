"""TensorFlow and Keras, set up for speed and imported without their start-up chatter."""

import os
import sys

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on AMD, where it helps as much

# The C++ libraries write to the descriptor before they read any log level.
sys.stderr.flush()
_stderr = os.dup(2)
try:
    with open(os.devnull, "w") as _nowhere:  # noqa: PTH123
        os.dup2(_nowhere.fileno(), 2)
    import keras
    import tensorflow as tf

    HAS_GPU = bool(tf.config.list_physical_devices("GPU"))
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)

tf.get_logger().setLevel("ERROR")

__all__ = ["HAS_GPU", "keras", "tf"]
