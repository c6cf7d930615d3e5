"""A run folder of format 1, read as one of today's. The folder itself is left as it is."""

import re
from typing import Any

from captioner.options.training import foreign_options

UNLISTED = dict(word_hints=False, feature_mixing=0.0, label_smoothing=0.0)  # off, where a run omits them
TRAIN_WINDOW = 256  # of every run that `captioner train` saved in that format


def command_of_version_1(saved: dict[str, Any]) -> str:
    return "train" if saved.get("window_size", TRAIN_WINDOW) == TRAIN_WINDOW else "assignment"


def from_version_1(saved: dict[str, Any], arrays: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Such a run lists the options of every decoder, and always holds one of the toolkit's decoders."""
    foreign = foreign_options(saved["options"]["type"])
    saved = saved | {
        "options": {
            name: value for name, value in (UNLISTED | saved["options"]).items() if name not in foreign
        },
        "course_decoder": None,
        "command": command_of_version_1(saved),
    }
    weights = {
        re.sub(r"\bentrance\.", "injection.", name): value
        for name, value in arrays.get("weights", {}).items()
    }
    return saved, arrays | {"weights": weights}
