"""Measure the ranges that eight-bit encoders need: `python -m captioner.encoders.calibrate PHOTOS CAPTIONS`.

It rewrites the files of `ranges/`. That is needed only for a new network, or for new weights.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image, ImageDraw

from captioner.console import progress
from captioner.data.folders import find_images
from captioner.data.images import ImageSource, load_image
from captioner.encoders import ENCODERS, load_encoder
from captioner.encoders.runner import Runner
from captioner.encoders.siglip_text import PROMPT, TextTower
from captioner.runtime.conversion import convert, traced
from captioner.runtime.eight_bit import Layer, Range, layers_of
from captioner.runtime.engine import core, ops, ov

# Layers that stay in floating point, counted in the order in which they run.
SENSITIVE = {
    "siglip": {0, 6, *range(73, 78)},  # the patches, the first block's last layer, and the attention pool
    "siglip_text": {0, 1, 2, 5, 72},  # most of the first block, and the head
    "siglip2": {0, 6, 36, *range(73, 78)},  # likewise, and a layer with a few huge inputs
    "siglip2_text": {0, 1, 2, 5, 72},
    "resnet50": {0, 1, 2, 3, 4},  # large terms cancel in the stem and the first block
    "inception_v3": {0},  # the pixels
    "vgg16": {0},
}
SMOOTHING = 0.5  # at 1 each channel keeps its own range, and at 0 all take the widest
NARROWEST = 0.1  # of the median range, for a channel that hardly ever fired
FEW_POSITIONS = 64
SPARSE_MARGIN = 2  # a ReLU at few positions fires so seldom that its largest value has not been seen


def calibrate(runner: Runner, examples: Iterable[np.ndarray]) -> None:
    function, _variables = traced(runner.trace)
    model = convert(function)
    sensitive = SENSITIVE[runner.ranges.stem]
    layers = [layer for index, layer in enumerate(layers_of(model)) if index not in sensitive]
    probe = ov.Model([ops.result(layer.input) for layer in layers], model.get_parameters())
    compiled = core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    seen: list[list[Range]] = [[] for _ in layers]
    for example in progress(examples, runner.ranges.stem):
        for layer, x, own in zip(layers, compiled(example[None]).to_tuple(), seen, strict=True):
            x = np.moveaxis(x, layer.channel_axis, -1).reshape(-1, x.shape[layer.channel_axis])
            own.append(Range(x.min(0), x.max(0), x.mean(0)))
    ranges = {
        layer.key: np.array(_range(layer, own), np.float16) for layer, own in zip(layers, seen, strict=True)
    }
    runner.ranges.write_bytes(safetensors.numpy.save(ranges))


def _range(layer: Layer, seen: list[Range]) -> Range:
    """One that holds zero and all that was `seen`, with narrow channels widened towards the widest."""
    lows, highs, means = map(np.array, zip(*seen, strict=True))
    low, high = lows.min(0, initial=0), highs.max(0, initial=0)
    high = np.maximum(high, low + NARROWEST * np.median((high - low)[high > low]))
    widening = ((high - low).max() / (high - low)) ** (1 - SMOOTHING)
    positions = np.prod(list(layer.input.shape)) // len(low)
    if positions <= FEW_POSITIONS and not low.any():
        widening *= SPARSE_MARGIN
    return Range(low * widening, high * widening, means.mean(0))


def drawings() -> Iterator[Image.Image]:
    """People caption screenshots and diagrams too, which drive some channels further than photos do."""
    for paper, ink in ("white", "black"), ("black", "white"), ("skyblue", "red"), ("yellow", "blue"):
        yield (page := Image.new("RGB", (256, 256), paper)).copy()
        ImageDraw.Draw(page).ellipse((130, 130, 230, 230), ink)
        yield page.copy()
        ImageDraw.Draw(page).text((8, 8), "The quick brown fox, 1234\n" * 5, ink, font_size=18)
        yield page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of about 200 varied photos")
    parser.add_argument("captions", type=Path, help="a file of about 200 sentences, one a line")
    parser.add_argument("--networks", nargs="+", choices=list(SENSITIVE), default=list(SENSITIVE))
    args = parser.parse_args()
    for name in args.networks:
        if name in ENCODERS:
            encoder = load_encoder(name)
            images: list[ImageSource] = [*find_images([args.photos]), *drawings()]
            calibrate(encoder.runner, [load_image(image, encoder.size) for image in images])
        else:
            sentences = args.captions.read_text(encoding="utf-8").splitlines()
            words = [max(sentence.split(), key=len) for sentence in sentences]
            texts = [*sentences, *words[::4], *map(PROMPT.format, words)]
            tower = TextTower(ENCODERS[name.removesuffix("_text")])
            calibrate(tower.runner, list(map(tower.embed, texts)))


if __name__ == "__main__":
    main()
