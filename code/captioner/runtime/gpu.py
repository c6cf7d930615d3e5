"""Whether TensorFlow can use a GPU. Importing it takes seconds, so cheaper answers come first."""

import ctypes
import hashlib
import os
import sysconfig
from contextlib import suppress
from pathlib import Path

from captioner.files import cache_dir

DRIVER = "libcuda.so.1"  # TensorFlow supports NVIDIA's GPUs on Linux and WSL only
VARIABLES = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")


def has_usable_gpu() -> bool:
    """A driver may offer a GPU that TensorFlow lacks the libraries for. That answer is remembered."""
    if (driver_version := _driver_with_a_gpu()) is None:
        return False
    refusal = _refusal(driver_version)
    if refusal.exists():
        return False

    from captioner.runtime.backend import HAS_GPU

    if not HAS_GPU:
        with suppress(OSError):
            refusal.touch()
    return HAS_GPU


def _driver_with_a_gpu() -> int | None:
    """The version of NVIDIA's driver, if there is one and it offers this process a GPU."""
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return None
    count, version = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)) or not count.value:
        return None
    driver.cuDriverGetVersion(ctypes.pointer(version))
    return version.value


def _refusal(driver_version: int) -> Path:
    """A file named after what could change TensorFlow's answer, such as installing a package or a library."""
    folders = [Path(sysconfig.get_path("platlib")), Path("/etc/ld.so.cache")]
    installed = [(path, path.stat().st_mtime_ns) for path in folders if path.exists()]
    setup = (driver_version, installed, [os.environ.get(name) for name in VARIABLES])
    return cache_dir("no-gpu") / hashlib.sha256(repr(setup).encode()).hexdigest()[:32]
