"""Photos for display, and the light that shows where a word looked."""

import base64
import io
import math
from functools import cached_property

import numpy as np
from PIL import Image

from captioner.data.course import read_course_pickle
from captioner.data.images import open_image
from captioner.errors import CaptionerError
from captioner.pipeline.evaluate import Split
from captioner.storage.corpus import CourseCorpus

SHOWN_SIDE = 480
SHADE_SIDE = 56
DARKEST = 0.72  # the opacity of the shade where a word did not look at all
GLOW = (255, 214, 20)  # where it looked most; shade alone would not show on a dark photo
GLOW_OPACITY = 0.5
LEAST_BRIGHTNESS = 0.4  # of a photo under the shade, from 0 to 1
LIGHT_MEANS = (
    "Bright yellow marks where the decoder looked most to choose the word, and dark where it did not."
)


class Album:
    """The test photos, from their files or else from the first few that a `data.p` holds."""

    def __init__(self, split: Split) -> None:
        self._split = split

    def has(self, index: int) -> bool:
        return self._has_file(index) or index < len(self._embedded)

    def photo(self, index: int) -> Image.Image | None:
        try:
            if self._has_file(index):
                return open_image(self._split.photos[index].path, SHOWN_SIDE)
        except CaptionerError:
            return None
        return Image.fromarray(self._embedded[index].astype(np.uint8)) if self.has(index) else None

    def _has_file(self, index: int) -> bool:
        return self._split.photos[index].path.is_file()

    @cached_property
    def _embedded(self) -> np.ndarray:
        corpus = self._split.corpus
        if not isinstance(corpus, CourseCorpus):
            return np.empty(0)
        pixels = read_course_pickle(corpus.path).test_images
        return pixels[np.isin(corpus.split("test")[: len(pixels)], self._split.images)]


def shade(attention: np.ndarray) -> Image.Image:
    """Black, with a glow where `attention` (cells,) is high. It is square: stretch it over the photo."""
    side = math.isqrt(len(attention))
    relative = attention.reshape(side, side).astype(np.float32) / max(float(attention.max()), 1e-12)
    smooth = Image.fromarray(relative).resize((SHADE_SIDE, SHADE_SIDE), Image.Resampling.BICUBIC)
    light = np.asarray(smooth).clip(0, 1)[..., None]
    dark, glow = DARKEST * (1 - light), GLOW_OPACITY * light  # the opacity of each
    colour = np.array(GLOW) * glow / (dark + glow)
    return Image.fromarray(np.dstack([colour, 255 * (dark + glow)]).astype(np.uint8))


def spotlit(photo: Image.Image, attention: np.ndarray) -> Image.Image:
    over = shade(attention).resize(photo.size, Image.Resampling.BILINEAR)
    return Image.alpha_composite(_backdrop(photo).convert("RGBA"), over).convert("RGB")


def _backdrop(photo: Image.Image) -> Image.Image:
    """The photo in grey, so that only the glow has colour, and brightened if it is dark."""
    pixels = np.asarray(photo.convert("L")) / 255
    gamma = math.log(LEAST_BRIGHTNESS) / math.log(np.clip(pixels.mean(), 0.01, LEAST_BRIGHTNESS))
    return Image.fromarray((255 * pixels**gamma).round().astype(np.uint8))


def data_url(picture: Image.Image | bytes, format: str) -> str:
    if isinstance(picture, Image.Image):
        file = io.BytesIO()
        picture.save(file, format, quality=85)
        picture = file.getvalue()
    return f"data:image/{format};base64,{base64.b64encode(picture).decode()}"
