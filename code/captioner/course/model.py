"""`code/model.py`, under a name that cannot clash with a user's module."""

import sys
from typing import TYPE_CHECKING

from captioner.course import load

if TYPE_CHECKING:
    from model import *  # noqa: F403
else:
    sys.modules[__name__] = load("model")
