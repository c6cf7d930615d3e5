"""What this machine's processor can do, found without importing TensorFlow or OpenVINO."""

import os
import platform
from functools import cache
from pathlib import Path

from captioner.errors import CaptionerError

ISA_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")  # these make the kernels imitate an older processor


@cache
def cpu_flags() -> frozenset[str]:
    """The processor's instruction sets, where the system lists them and the kernels may use them all."""
    listing = Path("/proc/cpuinfo")
    if not listing.exists() or any(map(os.environ.get, ISA_LIMITS)):
        return frozenset()
    with listing.open() as lines:
        return frozenset(next((line for line in lines if line.startswith("flags")), "").split())


def has_bfloat16() -> bool:
    """Whether to compute in bfloat16: the CPU has it natively, and the user has not asked for float32."""
    return not _wants_float32() and bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})


def has_eight_bit() -> bool:
    """The same for eight-bit integers, which are faster than float32 on x86 processors."""
    return not _wants_float32() and is_x86()


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def has_vnni() -> bool:
    """Whether the CPU is known to add eight-bit products in 32 bits."""
    return bool(cpu_flags() & {"avx512_vnni", "avx_vnni"})


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _wants_float32() -> bool:
    wanted = os.environ.get("CAPTIONER_PRECISION") or "auto"
    if wanted not in ("auto", "float32"):
        raise CaptionerError(f"CAPTIONER_PRECISION is {wanted!r}. Set it to float32 or auto.")
    return wanted == "float32"
