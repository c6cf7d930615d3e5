"""Image captioning that trains in minutes on a laptop CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from captioner.errors import CaptionerError

if TYPE_CHECKING:
    from captioner.pipeline.caption import Captioner
    from captioner.pipeline.evaluate import evaluate
    from captioner.pipeline.train import train

__all__ = ["Captioner", "CaptionerError", "evaluate", "train"]


def __getattr__(name: str) -> Any:
    """The jobs are imported at first use, so that the command starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'captioner' has no attribute {name!r}")
    job = "caption" if name == "Captioner" else name
    return getattr(importlib.import_module(f"captioner.pipeline.{job}"), name)
