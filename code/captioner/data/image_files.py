"""Opening an image in any format that we read, within limits, and with errors that name it."""

import io
import os
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

from PIL import Image, UnidentifiedImageError

from captioner.data.repairs import repairs
from captioner.errors import CaptionerError
from captioner.runtime import startup

T = TypeVar("T")

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".jfi", ".jif", ".pjpeg", ".pjp", ".mpo"),
    "PNG": (".png", ".apng"),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "DIB": (".dib",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "AVIF": (".avif", ".avifs"),
    "HEIF": (".heic", ".heics", ".heif", ".heifs", ".hif"),
    "JPEG2000": (".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    "QOI": (".qoi",),
    "TGA": (".tga", ".icb", ".vda", ".vst"),  # last, since its files have no signature
}
IMAGE_SUFFIXES = frozenset(suffix for suffixes in FORMATS.values() for suffix in suffixes)

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
PIXELS_AT_ONCE = 100_000_000  # being decoded, over all threads; a larger image is decoded alone

ImageSource = Path | str | bytes | BinaryIO | Image.Image


def read_image(source: ImageSource, job: Callable[[Image.Image], T]) -> T:
    """`job` of the opened image. Whatever goes wrong ends in an error that names it."""
    if startup.in_own_process:
        _configure_pillow()
    is_path = isinstance(source, str | os.PathLike)
    name = source if is_path else getattr(source, "name", None)
    try:
        if isinstance(source, Image.Image):
            _check_size(source)
            return job(source)
        return _read_file(source, job)
    except Exception as error:  # each decoder has its own exceptions for a damaged file
        raise unreadable(name if isinstance(name, str | os.PathLike) else "The image", error) from error


def unreadable(name: object, error: Exception) -> CaptionerError:
    """Gives the system's reason or ours. A decoder's own words would mean little to a user."""
    if isinstance(error, UnidentifiedImageError):
        return CaptionerError(f"{name} is damaged, or is not one of {', '.join(FORMATS)}.")
    if isinstance(error, Image.DecompressionBombError):  # Pillow's own limit, which a host program sets
        return CaptionerError(f"{name} has too many pixels. Scale it down.")
    if isinstance(error, RefusedError):
        return CaptionerError(f"{name} {error}.")
    cause = "there is too little memory" if isinstance(error, MemoryError) else "it is damaged or incomplete"
    return CaptionerError(f"{name} cannot be read: {getattr(error, 'strerror', None) or cause}.")


class RefusedError(OSError):
    """Its message completes a sentence that begins with the image's name."""


def check_is_file(path: Path) -> None:
    """Opening a pipe would wait for ever."""
    if path.exists() and not path.is_file():
        raise RefusedError("cannot be read: it is not a file")


def _read_file(source: Path | str | bytes | BinaryIO, job: Callable[[Image.Image], T]) -> T:
    origin = Path(source) if isinstance(source, str | os.PathLike) else _content(source)

    def reopen() -> BinaryIO:
        if isinstance(origin, Path):
            check_is_file(origin)
            return origin.open("rb")
        return io.BytesIO(origin)

    try:
        return _attempt(reopen(), job)
    except (RefusedError, MemoryError):
        raise
    except Exception:
        with suppress(Exception), reopen() as file:  # the file's own error is the one to report
            for content in repairs(file.read()):
                with suppress(Exception):
                    return _attempt(io.BytesIO(content), job)
        raise


def _content(source: bytes | BinaryIO) -> bytes:
    """An open file is read from its start, as Pillow does, and stays open."""
    if isinstance(source, bytes | bytearray | memoryview):
        return source
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise RefusedError("is not a path, bytes, a Pillow image or a file opened with 'rb'")
    if getattr(source, "closed", False):
        raise RefusedError("cannot be read: the file has been closed")
    with _shared_file_lock:
        with suppress(AttributeError, OSError):  # a download or a pipe cannot go back
            source.seek(0)
        return source.read()


def _attempt(file: BinaryIO, job: Callable[[Image.Image], T]) -> T:
    with file:
        image = _identify(file)
        _check_size(image)
        # `closing` frees the pixels before another thread may use their share of the budget.
        with _budget.spend(image.width * image.height), closing(image):
            return job(image)


def _identify(file: BinaryIO) -> Image.Image:
    """As `Image.open`, which would need global settings to read HEIF or a 200-megapixel photo."""
    prefix = file.read(16)
    for name in FORMATS:
        plugin, accepts = _plugin(name)
        with suppress(SyntaxError, IndexError, TypeError, struct.error):  # Pillow's ways to say "not mine"
            if accepts is None or accepts(prefix) is True:
                file.seek(0)
                return plugin(file, "")
    raise UnidentifiedImageError


@cache
def _plugin(name: str) -> tuple[Callable, Callable | None]:
    """A format's image class, and the test of a file's first bytes. Rare formats are imported late."""
    if name == "HEIF":
        from pillow_heif import HeifImageFile

        return HeifImageFile, lambda prefix: prefix[4:8] == b"ftyp"
    Image.preinit()
    if name not in Image.OPEN:
        Image.init()
    return Image.OPEN[name]


@cache
def _configure_pillow() -> None:
    """For our commands alone: a program that imports us keeps its own settings."""
    Image.core.set_block_size(64 << 20)  # malloc keeps smaller blocks, for each thread, once they are freed
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # some decoders check this for themselves
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # about unused metadata


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise RefusedError(f"has over {MAX_PIXELS // 10**6} megapixels. Scale it down")
    if max(image.size) > MAX_SIDE:
        raise RefusedError(f"has a side of over {MAX_SIDE:,} pixels. Scale it down")


class _PixelBudget:
    """Makes threads wait while too many pixels are being decoded."""

    def __init__(self) -> None:
        self._spent = 0
        self._changed = threading.Condition()

    @contextmanager
    def spend(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._spent or self._spent + pixels <= PIXELS_AT_ONCE)
            self._spent += pixels
        try:
            yield
        finally:
            with self._changed:
                self._spent -= pixels
                self._changed.notify_all()


_budget = _PixelBudget()
_shared_file_lock = threading.Lock()  # one open file may be given twice
