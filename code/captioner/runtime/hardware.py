"""What this machine can do, found without importing TensorFlow or OpenVINO."""

import os
import shutil
from functools import cache
from pathlib import Path

from captioner.errors import CaptionerError


@cache
def cpu_flags() -> frozenset[str]:
    """The processor's instruction sets, where the system lists them."""
    listing = Path("/proc/cpuinfo")
    if listing.exists():
        with listing.open() as lines:
            return frozenset(next((line for line in lines if line.startswith("flags")), "").split())
    return frozenset()


def has_bfloat16() -> bool:
    """Whether to compute in bfloat16: the CPU has it natively, and the user has not asked for float32."""
    return _may_use("avx512_bf16", "amx_bf16")


def has_vnni() -> bool:
    """The same for the instructions that sum eight-bit products in 32 bits."""
    return _may_use("avx512_vnni", "avx_vnni")


def _may_use(*flags: str) -> bool:
    wanted = os.environ.get("CAPTIONER_PRECISION") or "auto"
    if wanted not in ("auto", "float32"):
        raise CaptionerError(f"CAPTIONER_PRECISION is {wanted!r}. Set it to float32 or auto.")
    return wanted == "auto" and not cpu_flags().isdisjoint(flags)


def has_gpu_driver() -> bool:
    """Whether it is worth importing TensorFlow to ask for a GPU."""
    return shutil.which("nvidia-smi") is not None


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
