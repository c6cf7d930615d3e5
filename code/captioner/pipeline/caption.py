"""Captions for photos, from one run or an ensemble, on cached graphs that need no TensorFlow."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from PIL import Image

from captioner.data.images import ImageSource
from captioner.data.text import sentence
from captioner.decoding import Candidate, Ensemble, Stepper, decode, hypotheses, replay
from captioner.decoding.statistics import language_of, usual_max_length
from captioner.decoding.stepper import FunctionStepper
from captioner.decoding.subjects import Naming
from captioner.encoders import Encoder, encoder_for
from captioner.errors import CaptionerError
from captioner.options.decoding import DecodeOptions, chosen_search
from captioner.runtime.graphs import Precision, cached_graph
from captioner.runtime.hardware import has_eight_bit, has_vnni
from captioner.runtime.parallel import Item, Result, parallel_map
from captioner.storage.corpus import decoder_input
from captioner.storage.run import Run
from captioner.storage.store import Features

HYPOTHESES_TOGETHER = 360  # more take memory, and fewer leave the cores waiting on Python
MOST_IMAGES_TOGETHER = 32

ImageLike = ImageSource | np.ndarray
RunLike = Run | Path | str
Inputs = list[np.ndarray]  # for each run of an ensemble, the features (B, cells, D) that it reads


class Caption(NamedTuple):
    text: str  # a proper sentence
    tokens: tuple[int, ...]
    score: float  # higher is better; its scale depends on the search
    confidence: float  # from 0 to 1, on one scale for every search


class Word(NamedTuple):
    text: str
    extras: dict[str, np.ndarray]  # attention weights or activations, as its first token was chosen


class Captioner:
    """`Captioner.load().caption("photo.jpg")`. Any number of threads may share one."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.tokenizer = runs[0].tokenizer
        if any(run.tokenizer != self.tokenizer for run in runs):
            raise CaptionerError(
                "The runs of an ensemble need one vocabulary. Train them on the same captions."
            )
        self.language = language_of(self.tokenizer, runs[0].statistics)
        self._naming = Naming(self.tokenizer, runs[0].statistics)

    @classmethod
    def load(cls, run: RunLike | Sequence[RunLike] | None = None) -> "Captioner":
        """A run folder, several as an ensemble, or by default the model inside the package."""
        runs = [run] if isinstance(run, Run | str | os.PathLike) else run or ["shipped"]
        return cls([run if isinstance(run, Run) else Run.open_for_use(run) for run in runs])

    @overload
    def caption(self, images: ImageLike, **options: Any) -> str: ...
    @overload
    def caption(self, images: Iterable[ImageLike], **options: Any) -> list[str]: ...
    def caption(self, images: Any, **options: Any) -> str | list[str]:
        """A sentence for an image (a path, bytes, open file, PIL image or array), or a list for several.

        `options` are fields of `DecodeOptions`. An unreadable image raises `CaptionerError`.
        """
        sentences = []
        for result in self.describe(images, **options):
            if isinstance(result, CaptionerError):
                raise result
            sentences.append(result[0].text)
        return sentences[0] if _is_single(images) else sentences

    def describe(
        self, images: ImageLike | Iterable[ImageLike], **options: Any
    ) -> Iterator[list[Caption] | CaptionerError]:
        """For each image in turn, its candidate captions, best first, or the reason why it has none."""
        search = self.decode_options(**options)
        several: Any = [images] if _is_single(images) else images
        return self.search_each(self.encode(map(_source, several)), search)

    def encode(self, images: Iterable[ImageSource]) -> Iterator[Inputs | CaptionerError]:
        """For each image in turn, a batch of one."""
        images = list(images) if len(self._encoders) > 1 else images
        for results in zip(
            *(encoder.encode_images(images) for encoder in self._encoders.values()), strict=True
        ):
            if isinstance(results[0], CaptionerError):
                yield results[0]
                continue
            batches = {
                identity: Features(*(part[None] for part in features))
                for identity, features in zip(self._encoders, results, strict=True)
            }
            yield [decoder_input(batches[str(run.encoder)], run.options.reads_grid) for run in self.runs]

    def search(self, inputs: Inputs, options: DecodeOptions) -> list[list[Caption]]:
        """Each image's candidates, best first. Its random draws are seeded by its own features."""
        seeds = [zlib.crc32(features[0].astype(np.float16).tobytes()) for features in inputs[0]]
        subjects = self._naming.pick(inputs[0][:, 0])
        stepper = self._naming.prompted(self.stepper, subjects)
        found = decode(stepper, self.stepper_input(inputs), self.language, options, seeds)
        return [
            [self._caption(candidate, subject) for candidate in self._naming.obedient(own)]
            for own, subject in zip(found, subjects.tolist(), strict=True)
        ]

    def _caption(self, candidate: Candidate, subject: int) -> Caption:
        tokens = self._naming.filled(candidate.tokens, subject)
        return Caption(sentence(self.tokenizer.decode(tokens)), tokens, candidate.score, candidate.confidence)

    def search_each(
        self, encoded: Iterable[Inputs | CaptionerError], options: DecodeOptions
    ) -> Iterator[list[Caption] | CaptionerError]:
        """`search` for batches of one, which it gathers for every core. An error keeps its place."""
        size = min(MOST_IMAGES_TOGETHER, max(1, HYPOTHESES_TOGETHER // hypotheses(options)))

        def search(batch: list[Inputs | CaptionerError]) -> list[list[Caption] | CaptionerError]:
            good = [inputs for inputs in batch if not isinstance(inputs, CaptionerError)]
            joined = list(map(np.concatenate, zip(*good, strict=True)))
            found = iter(self.search(joined, options) if good else ())
            return [inputs if isinstance(inputs, CaptionerError) else next(found) for inputs in batch]

        encoded = iter(encoded)
        return chain.from_iterable(self.on_all_cores(search, iter(lambda: list(islice(encoded, size)), [])))

    def on_all_cores(self, job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """For jobs that use `stepper`. Loading it may import TensorFlow, so no worker does that."""
        return parallel_map(lambda pair: job(pair[1]), ((self.stepper, item) for item in items))

    def explain(self, inputs: Inputs, caption: Caption) -> list[Word]:
        """What the decoder looked at for each word of one image's caption."""
        tokens, subject = self._naming.unfilled(caption.tokens)
        stepper = self._naming.prompted(self.stepper, np.array([subject]))
        extras = replay(stepper, self.stepper_input(inputs), tokens, self.language)
        return [Word(text, extras[positions[0]]) for text, positions in self.tokenizer.words(caption.tokens)]

    def decode_options(self, **given: Any) -> DecodeOptions:
        return chosen_search({"max_length": usual_max_length(self.language), **given})

    def stepper_input(self, inputs: Inputs) -> Inputs | np.ndarray:
        return inputs if len(self.runs) > 1 else inputs[0]

    @cached_property
    def stepper(self) -> Stepper:
        steppers = [graph_stepper(run) for run in self.runs]
        return Ensemble(steppers) if len(steppers) > 1 else steppers[0]

    @cached_property
    def _encoders(self) -> dict[str, Encoder]:
        if any(run.encoder is None for run in self.runs):
            raise CaptionerError(
                "This model was trained on a data.p that does not name its encoder, so our features of a new "
                "photo would mean nothing to it. Train on a data.p from our preprocessing.py."
            )
        return {str(run.encoder): encoder_for(str(run.encoder)) for run in self.runs}


def graph_stepper(run: Run) -> FunctionStepper:
    """The run's decoder on OpenVINO. TensorFlow is imported only if the cache lacks its two graphs."""

    @cache
    def decoder() -> Any:
        from captioner.models.build import load_decoder

        return load_decoder(run)

    def trace(name: str) -> Any:
        from captioner.models import stepping

        return getattr(stepping, f"trace_{name}")(decoder())

    if not run.has_steps:  # a student's own decoder may hold anything, so it stays on TensorFlow
        from captioner.models.stepping import tensorflow_stepper

        return tensorflow_stepper(decoder(), traced=False)
    key = run.decoder_identity
    return FunctionStepper(
        cached_graph(f"start {key}", lambda: trace("start")),
        cached_graph(f"step {key}", lambda: trace("step"), Precision(dynamic=has_eight_bit() and has_vnni())),
    )


def _is_single(images: Any) -> bool:
    """Strings, bytes, open files and an image's array are iterable too."""
    if isinstance(images, np.ndarray):
        return images.ndim < 4 and images.dtype.kind not in "OU"  # an array of paths holds several
    return (
        isinstance(images, str | bytes | bytearray | memoryview)
        or hasattr(images, "read")
        or not isinstance(images, Iterable)
    )


def _source(image: Any) -> ImageSource:
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or not (image.ndim == 2 or image.shape[2:] in [(3,), (4,)]):
            raise CaptionerError(
                f"An image array must be uint8 of shape (height, width, 3), not {image.dtype} {image.shape}."
            )
        return Image.fromarray(image)
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    if isinstance(image, str | os.PathLike):
        return Path(image)
    if not (isinstance(image, bytes | Image.Image) or hasattr(image, "read")):
        raise CaptionerError(
            f"{type(image).__name__} is no image. Give a path, bytes, an open file or an array."
        )
    return image
