"""This process's place in a cluster, which `TF_CONFIG` describes."""

import json
import os

from captioner.errors import CaptionerError


def in_cluster() -> bool:
    return bool(os.environ.get("TF_CONFIG"))


def is_chief() -> bool:
    """Whether this is the one process that writes the run. Without a `chief`, that is worker 0."""
    if not in_cluster():
        return True
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        chief = "chief" if "chief" in config["cluster"] else "worker"
        return (config["task"]["type"], config["task"]["index"]) == (chief, 0)
    except (ValueError, KeyError, TypeError) as error:
        raise CaptionerError(
            f"TF_CONFIG is not JSON with a `cluster` and a `task` ({error!r}). Correct it, or unset it."
        ) from error
