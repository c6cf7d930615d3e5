"""Keeping the start-up of our commands short."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
def importing_keras() -> Iterator[None]:
    """A million objects are about to be made, and the garbage collector need never look at them."""
    if not in_own_process:
        yield
        return
    gc.disable()
    with without(*KERAS_EXTRAS):
        yield
    gc.freeze()
    gc.enable()
