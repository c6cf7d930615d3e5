"""From a file's own pixel values to the 8-bit sRGB that a viewer shows."""

import io
import itertools
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

PROFILE_MODES = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}  # ICC's names for colour spaces, and Pillow's
SRGB_TOLERANCE = 2  # levels of 255 by which the many sRGB profiles differ from one another
FULL_SCALES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))  # the depths that sensors record


class Colours:
    """How to read one image's values. `bands` are its strips, and are read only if it is a deep grey."""

    def __init__(self, image: Image.Image, bands: Iterable[Image.Image]) -> None:
        self._is_float = image.mode == "F"
        is_deep = image.mode.startswith(("I", "F"))
        self._range = _grey_range(bands) if is_deep else None
        is_grey = is_deep or image.mode in ("1", "L", "LA")
        self._mode = "L" if is_grey else "CMYK" if image.mode == "CMYK" else "RGB"
        profile = image.info.get("icc_profile")
        self._transform = _transform(profile, self._mode) if isinstance(profile, bytes) else None

    @property
    def corrected(self) -> bool:
        """Whether the values differ from their face value: sRGB, over the whole range of their type."""
        whole_range = (0, 1 if self._is_float else 65535)
        return self._transform is not None or self._range not in (None, whole_range)

    def to_rgb(self, band: Image.Image, factors: tuple[int, int]) -> Image.Image:
        """A strip of the image in sRGB, shrunk by whole `factors`. Transparency shows white."""
        if self._range:
            black, white = self._range
            values = np.nan_to_num(np.asarray(band), nan=black, posinf=white, neginf=black)
            share = (values - black) / (white - black)
            band = Image.fromarray((share * 255).round().clip(0, 255).astype(np.uint8))
        if band.has_transparency_data:
            band = Image.alpha_composite(Image.new("RGBA", band.size, "white"), band.convert("RGBA"))
        mode = self._mode if self._transform else "RGB"
        band = band if band.mode == mode else band.convert(mode)
        small = band if factors == (1, 1) else band.reduce(factors)
        return self._transform.apply(small) if self._transform else small


def _grey_range(bands: Iterable[Image.Image]) -> tuple[float, float]:
    """The values of black and white. A file seldom says that its 16 bits hold 12, so the values decide."""
    lowest = highest = 0.0
    for band in bands:
        values = np.asarray(band)
        values = values[np.isfinite(values)]
        lowest = min(lowest, float(values.min(initial=0)))
        highest = max(highest, float(values.max(initial=0)))
    if lowest < 0:
        return lowest, highest
    if highest <= 1:
        return 0, 1
    return 0, next((scale for scale in FULL_SCALES if scale / 4 < highest <= scale), highest)


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or of another mode, which viewers ignore."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if PROFILE_MODES.get(source.profile.xcolor_space) != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    samples = list(itertools.product(range(0, 256, 51), repeat=Image.getmodebands(mode)))
    chart = Image.frombytes(mode, (len(samples), 1), np.array(samples, np.uint8).tobytes())
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > SRGB_TOLERANCE else None
