"""Turning any image into upright sRGB pixels."""

import random
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from captioner.data.colours import Colours
from captioner.data.image_files import IMAGE_SUFFIXES, ImageSource, read_image

__all__ = ["IMAGE_SUFFIXES", "ImageSource", "View", "is_corrected", "load_image", "open_image", "thumbnail"]

PIXELS_IN_A_BAND = 1_000_000
OVERSAMPLING = 2  # quick shrinking stops at this multiple of the wanted size, and bicubic does the rest
SMALLEST_CROP = 0.8  # of each side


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
    if box or image.size != (size, size):
        image = image.resize((size, size), Image.Resampling.BICUBIC, box)
    return np.array(ImageOps.mirror(image) if view.number % 2 else image)


def thumbnail(source: ImageSource, size: int) -> np.ndarray:
    """As `load_image`, but the fraction of a pixel that shrinking adds at two edges is cut off again.

    So copies in different sizes line up exactly.
    """
    return np.array(_decode(source, size * OVERSAMPLING, squash=True, exact_size=size))


def open_image(source: ImageSource, longest: int) -> Image.Image:
    """An RGB image for display, in its own proportions, with no side above `longest`."""
    image = _decode(source, longest, squash=False)
    image.thumbnail((longest, longest))
    return image


def is_corrected(source: ImageSource) -> bool:
    """Whether a colour profile or a deep grey's range changes its pixels. Others are not decoded."""
    return read_image(source, lambda image: Colours(image, _bands(image)).corrected)


def _crop_box(width: int, height: int, seed: str) -> tuple[float, float, float, float]:
    rng = random.Random(seed)
    across, down = (side * rng.uniform(SMALLEST_CROP, 1) for side in (width, height))
    left, top = rng.uniform(0, width - across), rng.uniform(0, height - down)
    return left, top, left + across, top + down


def _decode(source: ImageSource, side: int, squash: bool, exact_size: int | None = None) -> Image.Image:
    """An upright sRGB copy, shrunk by whole factors: each side towards `side`, or else both as the longer."""

    def job(image: Image.Image) -> Image.Image:
        # JPEG can decode at a half, a quarter or an eighth. A caller's image is left as it is.
        drafted = None if image is source else image.draft(None, (side, side))
        image.load()
        across, down = (max(1, (own if squash else max(image.size)) // side) for own in image.size)
        small = _shrink(image, across, down)
        if exact_size:
            width, height = drafted[1][2:] if drafted else image.size
            box = (0, 0, min(width / across, small.width), min(height / down, small.height))
            small = small.resize((exact_size, exact_size), Image.Resampling.BICUBIC, box)
        with suppress(SyntaxError, ValueError, struct.error):  # viewers ignore damaged EXIF data too
            small.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
        ImageOps.exif_transpose(small, in_place=True)
        return small

    return read_image(source, job)


def _shrink(image: Image.Image, across: int, down: int) -> Image.Image:
    colours = Colours(image, _bands(image))
    small = Image.new("RGB", (-(-image.width // across), -(-image.height // down)))
    top = 0
    for band in _bands(image, down):
        small.paste(colours.to_rgb(band, (across, down)), (0, top // down))
        top += band.height
    return small


def _bands(image: Image.Image, multiple: int = 1) -> Iterator[Image.Image]:
    """Strips whose height is a `multiple` of rows, so that a huge image is never held twice."""
    image.load()
    rows = multiple * max(1, PIXELS_IN_A_BAND // (image.width * multiple))
    for top in range(0, image.height, rows):
        yield (
            image
            if rows >= image.height
            else image.crop((0, top, image.width, min(top + rows, image.height)))
        )
