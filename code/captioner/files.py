"""Writing that survives a crash, locks that die with their process, and the cache folder."""

import errno
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from captioner.errors import CaptionerError

PARTIAL = ".partial"
CACHE_REMEDY = "Set CAPTIONER_CACHE to a folder that you can write to."
NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}  # from network mounts


def cache_dir(*parts: str) -> Path:
    """A folder for what can be rebuilt, under `$CAPTIONER_CACHE` or else `~/.cache/captioner`."""
    folder = _cache_root().joinpath(*parts)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _cache_root() -> Path:
    if chosen := os.environ.get("CAPTIONER_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "captioner"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a message about `path`."""
    try:
        yield
    except OSError as error:
        remedy = f" {CACHE_REMEDY}" if path.is_relative_to(_cache_root()) else ""
        raise CaptionerError(f"Cannot write {path}: {error.strerror or error}.{remedy}") from error


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only once the block has finished writing it."""
    scratch = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}{PARTIAL}")  # names have a limit
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Find a full disk or a missing permission now, and not after the work."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0, prefix=".", suffix=PARTIAL) as probe:
            probe.write(b"0")
            os.fsync(probe.fileno())


@contextmanager
def locked(lock_file: Path, wait: bool = False) -> Iterator[None]:
    """Hold `lock_file`. If another process has it, either `wait` or say so."""
    from filelock import FileLock, SoftFileLock, Timeout

    timeout = -1 if wait else 0
    with ExitStack() as held:
        with writing(lock_file.parent):
            try:
                try:
                    held.enter_context(FileLock(lock_file, timeout=timeout, fallback_to_soft=False))
                except OSError as error:
                    if error.errno not in NO_LOCKS:
                        raise
                    held.enter_context(SoftFileLock(_local_marker(lock_file), timeout=timeout))
            except Timeout:
                raise CaptionerError(f"Another process is writing {lock_file.parent}. Wait for it.") from None
        yield


def _local_marker(lock_file: Path) -> Path:
    """Stands in for a lock on a mount that has none, and so guards against this machine's processes only.

    On the mount itself, the marker of a machine that has gone would block the folder for good.
    """
    name = hashlib.sha256(os.fsencode(lock_file.resolve())).hexdigest()[:32]
    return Path(tempfile.gettempdir(), f"captioner-{name}.lock")
