"""TensorFlow and Keras, set up for speed and imported without their start-up chatter."""

import ctypes
import os
import platform
import sys

from captioner.runtime.hardware import core_count
from captioner.runtime.startup import importing_keras

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on AMD, where it helps as much
if core_count() <= 2:  # two cores do more on two operations than on the halves of one
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

if platform.libc_ver()[0] == "glibc":
    # Otherwise each step's tensors go back to the system, and the next step pays page faults for them.
    _TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
    ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 256 << 20)
    ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 << 20)

# The C++ libraries write to the descriptor before they read any log level.
sys.stderr.flush()
_stderr = os.dup(2)
try:
    with open(os.devnull, "w") as _nowhere:  # noqa: PTH123
        os.dup2(_nowhere.fileno(), 2)
    with importing_keras():
        import keras
        import tensorflow as tf

    HAS_GPU = bool(tf.config.list_physical_devices("GPU"))
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)

tf.get_logger().setLevel("ERROR")

__all__ = ["HAS_GPU", "keras", "tf"]
