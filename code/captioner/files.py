"""Writing that survives a crash, locks that die with their process, and the cache folder."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from captioner.errors import CaptionerError

PARTIAL = ".partial"


def cache_dir(*parts: str) -> Path:
    """A folder for what can be rebuilt, under `$CAPTIONER_CACHE` or else `~/.cache/captioner`."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "captioner"
    folder = Path(os.environ.get("CAPTIONER_CACHE") or default, *parts)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a message about `path`."""
    try:
        yield
    except OSError as error:
        raise CaptionerError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only once the block has finished writing it."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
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
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, timeout=-1 if wait else 0)
    with writing(lock_file.parent):
        try:
            lock.acquire()
        except Timeout:
            raise CaptionerError(f"Another process is writing {lock_file.parent}. Wait for it.") from None
    try:
        yield
    finally:
        lock.release()
