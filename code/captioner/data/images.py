"""Turning any image file into upright RGB pixels."""

import io
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from captioner.errors import CaptionerError

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "HEIF": (".heic", ".heif"),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "AVIF": (".avif",),
}
IMAGE_SUFFIXES = frozenset(suffix for suffixes in FORMATS.values() for suffix in suffixes)

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
PIXELS_AT_ONCE = 100_000_000  # being decoded, over all threads; a larger image is decoded alone
PIXELS_IN_A_BAND = 1_000_000
OVERSAMPLING = 2  # quick shrinking stops at this multiple of the wanted size, and bicubic does the rest
SMALLEST_CROP = 0.8  # of each side

pillow_heif.register_heif_opener()
Image.core.set_block_size(64 << 20)  # malloc would keep smaller blocks, for each thread, once they are freed
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow warns above this, and refuses twice as much
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # about metadata that we do not use

ImageSource = Path | bytes | Image.Image


class View(NamedTuple):
    """A variant of an image for training: 0 is the image, the rest are crops, and odd ones are flipped."""

    source: ImageSource
    number: int
    seed: str


def load_image(source: ImageSource | View, size: int) -> np.ndarray:
    """The pixels that an encoder sees: uint8 (size, size, 3), squashed to a square."""
    view = source if isinstance(source, View) else View(source, 0, "")
    image = _decode(view.source, size * OVERSAMPLING, squash=True)
    box = _crop_box(*image.size, seed=f"{view.seed}:{view.number}") if view.number else None
    image = image.resize((size, size), Image.Resampling.BICUBIC, box)
    return np.array(ImageOps.mirror(image) if view.number % 2 else image)


def open_image(source: ImageSource, longest: int) -> Image.Image:
    """An RGB image for display, in its own proportions, with no side above `longest`."""
    image = _decode(source, longest, squash=False)
    image.thumbnail((longest, longest))
    return image


def _crop_box(width: int, height: int, seed: str) -> tuple[float, float, float, float]:
    rng = random.Random(seed)
    across, down = (side * rng.uniform(SMALLEST_CROP, 1) for side in (width, height))
    left, top = rng.uniform(0, width - across), rng.uniform(0, height - down)
    return left, top, left + across, top + down


def _decode(source: ImageSource, side: int, squash: bool) -> Image.Image:
    """An upright RGB copy, shrunk by whole factors: each side towards `side`, or else both as the longer."""
    name = source if isinstance(source, Path) else "The image"
    try:
        if isinstance(source, Image.Image):
            return _shrink(source, side, squash)
        if isinstance(source, Path) and source.exists() and not source.is_file():
            raise OSError("it is not a file")
        with (
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
            Image.open(file, formats=list(FORMATS)) as image,
            _budget.spend(image.width * image.height),
            closing(image),  # frees the pixels before another thread may use their share
        ):
            image.draft(None, (side, side))  # JPEG can decode at a half, a quarter or an eighth
            return _shrink(image, side, squash)
    except Image.DecompressionBombError:
        raise CaptionerError(f"{name} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise CaptionerError(f"{name} is damaged, or is not one of {', '.join(FORMATS)}.") from None
    except Exception as error:  # each decoder has its own exceptions for a damaged file
        raise unreadable(name, error) from error


def unreadable(name: object, error: Exception) -> CaptionerError:
    cause = getattr(error, "strerror", None) or str(error).strip(" .\n") or type(error).__name__
    return CaptionerError(f"{name} cannot be read: {cause}.")


def _shrink(image: Image.Image, side: int, squash: bool) -> Image.Image:
    """Works in bands, so that a huge image is never held twice."""
    if max(image.size) > MAX_SIDE:
        raise ValueError(f"it has a side of over {MAX_SIDE:,} pixels")
    image.load()
    width, height = image.size
    across, down = (max(1, (own if squash else max(image.size)) // side) for own in image.size)
    small = Image.new("RGB", (-(-width // across), -(-height // down)))
    band = down * max(1, PIXELS_IN_A_BAND // (width * down))
    for top in range(0, height, band):
        rows = _to_rgb(image.crop((0, top, width, min(top + band, height))))
        small.paste(rows.reduce((across, down)), (0, top // down))
    small.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    ImageOps.exif_transpose(small, in_place=True)
    return small


def _to_rgb(image: Image.Image) -> Image.Image:
    """Deep greys are scaled to 8 bits, where Pillow would clip them. Transparency shows white."""
    if image.mode.startswith(("I", "F")):
        white = 1 if image.mode == "F" else 65535
        image = Image.fromarray((np.asarray(image) / white * 255).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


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
