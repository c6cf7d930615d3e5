"""Keeping the start-up of our commands short."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from captioner.runtime.hardware import core_count

# Keras imports these if they are installed, for features that we do not use. That is a third of its time.
KERAS_EXTRAS = ("scipy", "matplotlib", "IPython", "pandas")

in_own_process = False  # a program that imports us may want those features


@contextmanager
def without(*modules: str) -> Iterator[None]:
    """Make `modules` look absent, unless they are imported already."""
    hidden = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def environment(**defaults: str) -> Iterator[None]:
    """Set the variables that the user has not, for the length of the block."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def importing_keras() -> Iterator[None]:
    """Around the import. In our own commands, it also tunes the whole process for training."""
    if in_own_process:
        _tune_process()
    with _silenced_stderr(), without(*(KERAS_EXTRAS if in_own_process else ())):
        yield
    if in_own_process:
        gc.freeze()  # a million objects were just made, and the garbage collector need never look at them
        gc.enable()


def _tune_process() -> None:
    gc.disable()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if core_count() <= 2:  # two cores do more on two operations than on the halves of one
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step's tensors go back to the system, and the next step pays page faults for them.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """TensorFlow's C++ libraries write to the descriptor before they read any log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
