"""The one path from image files to features, for training and for captioning alike."""

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from captioner.data.images import ImageSource, View, load_image
from captioner.encoders.runner import Network, Runner
from captioner.encoders.weights import HubFile, Weights
from captioner.errors import CaptionerError
from captioner.storage.store import Features


class TextSpec(NamedTuple):
    """How a text tower reads a sentence."""

    pieces: HubFile  # a SentencePiece model
    padding: int  # the id that fills a sentence up


@dataclass(frozen=True)
class Spec:
    name: str  # also the module that defines its `Network`
    size: int  # of the square input
    pooled: int
    grid: tuple[int, int]  # cells, channels
    file: HubFile
    text: TextSpec | None = None  # if it puts sentences in the space of its pooled vectors too

    @property
    def identity(self) -> str:
        return f"{self.name}:{self.file.repository}"

    def weights(self) -> Weights:
        return Weights(self.file.fetch())

    def network(self) -> Any:
        """The Keras layer: uint8 pixels (1, size, size, 3) to {"pooled": (1, D), "grid": (1, cells, C)}."""
        weights = self.weights()
        return importlib.import_module(f"captioner.encoders.{self.name}").Network(weights)


class Encoder:
    """Images pass through the network one by one, so their features cannot depend on their neighbours.

    The network is loaded at first use.
    """

    def __init__(self, spec: Spec) -> None:
        self.identity = spec.identity
        self.size = spec.size
        shape = (spec.size, spec.size, 3)
        ranges = spec.name.removesuffix("_trunk")  # a trunk's layers are among the whole network's
        self.runner = Runner(spec.identity, spec.network, shape, "uint8", ranges)

    def encode_images(self, images: Iterable[ImageSource | View]) -> Iterator[Features | CaptionerError]:
        """For each image in turn, its float16 features or the reason why it has none."""
        return self.runner.map(self._encode_image, images)

    def _encode_image(self, network: Network, image: ImageSource | View) -> Features | CaptionerError:
        try:
            return _features(network, load_image(image, self.size))
        except CaptionerError as error:
            return CaptionerError(*error.args)  # without the traceback, which holds on to the pixels


def _features(network: Network, pixels: np.ndarray) -> Features:
    outputs = network(pixels)
    return Features(outputs["pooled"].astype(np.float16), outputs["grid"].astype(np.float16))
