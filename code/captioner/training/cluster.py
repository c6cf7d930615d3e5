"""This process's place in a cluster, which `TF_CONFIG` describes."""

import json
import os

from captioner.errors import CaptionerError


def in_cluster() -> bool:
    return _place() is not None


def is_chief() -> bool:
    """Whether this is the one process that writes the run. Without a `chief`, that is worker 0."""
    if (place := _place()) is None:
        return True
    jobs, job, index = place
    return (job, index) == ("chief" if "chief" in jobs else "worker", 0)


def _place() -> tuple[dict, str, int] | None:
    """The cluster's jobs, and this process's job and index, read as TensorFlow reads them."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        if not (jobs := config.get("cluster")):
            return None
        job, index = config["task"]["type"], int(config["task"]["index"])
        if job not in ("chief", "worker") or not 0 <= index < len(jobs[job]):
            raise ValueError(f"the cluster trains on no {job} {index}")
        return jobs, job, index
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CaptionerError(
            f"TF_CONFIG is not JSON with a `cluster` and a `task` in it ({error!r}). Correct it, or unset it."
        ) from error
