"""A captioner without networks, for tests of what happens to captions. A photo's red sets its caption."""

import numpy as np
from PIL import Image

from captioner import Captioner, CaptionerError
from captioner.data.images import open_image
from captioner.options.decoding import DecodeOptions
from captioner.pipeline.caption import Caption, Word


def write_photo(path, red=0):
    """Its caption is `caption_of(red)`, with a confidence of `red / 255`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (48, 32), (red, 120, 160)).save(path, "png")
    return path


def caption_of(red, method="consensus", animal="dog"):
    return f"A {animal} with {red} spots runs by {method}."


class StandIn(Captioner):
    def __init__(self, animal="dog"):
        self.animal = animal

    def decode_options(self, **given):
        return DecodeOptions(**given)

    def describe(self, images, **options):
        for inputs in self.encode(images):
            failed = isinstance(inputs, CaptionerError)
            yield inputs if failed else self.search(inputs, self.decode_options(**options))[0]

    def encode(self, images):
        for image in images:
            try:
                yield open_image(image, 48).getpixel((0, 0))[0]
            except CaptionerError as error:
                yield error

    def search(self, red, options):
        texts = [caption_of(red, options.decode, animal) for animal in (self.animal, "fox", "owl")]
        return [[Caption(text, (), 0.0, red / 255) for text in texts]]

    def explain(self, red, caption):
        words = caption.text.removesuffix(".").split()
        return [Word(word, {"image_attention": np.eye(49)[4 * index]}) for index, word in enumerate(words)]
