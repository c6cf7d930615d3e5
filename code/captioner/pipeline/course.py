"""What `assignment.py` leaves to the toolkit: its data, a good start for the weights, and the search.

The model and the decoder may be a student's own, so nothing here asks more of them than the handout does.
"""

import inspect
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from captioner.console import notice, printable
from captioner.data.course import WINDOW
from captioner.data.text import sentence
from captioner.data.tokenizers import CourseTokenizer, Tokenizer
from captioner.decoding import Language, decode
from captioner.decoding.statistics import count_statistics, language_of
from captioner.models.build import new_decoder
from captioner.models.contract import Decoder
from captioner.models.course_decoders import FullPassDecoder
from captioner.models.precision import TRAINING_DTYPE, set_training_dtype
from captioner.models.stepping import tensorflow_stepper
from captioner.models.weights import layers_in
from captioner.options.decoding import DecodeOptions
from captioner.options.training import ALL_OPTIONS, Options
from captioner.pipeline.preprocessing import DEMO_NOTICE, course_data_path, read_current_pickle
from captioner.runtime.backend import keras, tf
from captioner.storage.corpus import CourseCorpus
from captioner.storage.run import Epoch, ModelSpec, Run
from captioner.training.likelihood import ADAPTATION_VECTORS
from captioner.training.recipes import course_options

CLASS_NAMES = {"rnn": "RNNDecoder", "transformer": "TransformerDecoder"}
SHOWN_IMAGES = 5


class Data:
    """A `data.p`: the one that is named, or else the default one or the demo set."""

    def __init__(self, path: str | Path | None) -> None:
        self.path, self.is_demo = course_data_path(path)
        self.file = read_current_pickle(self.path, renew=path is None)
        self.tokenizer = CourseTokenizer(self.file.word2idx)
        self.vocab_size, self.pad = len(self.tokenizer), self.tokenizer.pad
        self.window_size = self.file.train_captions.shape[1] - 1
        self.feature_size = self.file.train_image_features.shape[-1]

    @cached_property
    def corpus(self) -> CourseCorpus:
        """Made on first use, which is after training, since it holds a second copy of the data."""
        return CourseCorpus(self.file, self.path, validate=False)

    def arrays(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Captions (N, 21) and features (N, F), with one row a caption as the handout has them."""
        captions = getattr(self.file, f"{split}_captions")
        features = getattr(self.file, f"{split}_image_features")[:, 0]
        return captions, features.repeat(len(captions) // len(features), axis=0)

    def say_if_demo(self) -> None:
        if self.is_demo:
            print(DEMO_NOTICE, flush=True)


@dataclass
class Provenance:
    """What is known of a model beyond its weights, for whoever saves it."""

    window_size: int | None = None
    features: np.ndarray | None = None  # the first row that it was trained on
    history: list[Epoch] = field(default_factory=list)
    run: Run | None = None  # that it was loaded from


def provenance(model: keras.Model) -> Provenance:
    if not hasattr(model, "provenance"):
        model.provenance = Provenance(window_size=getattr(model.decoder, "window_size", None))
    return model.provenance


def options_of(args: Namespace, **changes: Any) -> Options:
    return course_options(_given(args) | changes)


def decoder_keywords(args: Namespace) -> dict[str, Any]:
    """The flags that the user typed for the decoder's constructor, beyond the handout's sizes."""
    own = options_of(args).architecture.keys() - {"hidden_size"}
    return {name: value for name, value in _given(args).items() if name in own}


def takes(decoder_class: type, keywords: dict[str, Any]) -> bool:
    return keywords.keys() <= inspect.signature(decoder_class.__init__).parameters.keys()  # type: ignore[misc]


def toolkit_decoder(args: Namespace, data: Data, decoder_module: ModuleType) -> Decoder:
    """The toolkit's decoder for `args`, which starts from the defaults of its namesake in `decoder.py`."""
    defaults = {}
    if name := CLASS_NAMES.get(args.type):
        parameters = inspect.signature(getattr(decoder_module, name).__init__).parameters
        defaults = {each.name: each.default for each in parameters.values()}
        lacking = ", ".join(f"--{flag}" for flag in decoder_keywords(args) if flag not in parameters)
        notice(
            f"{name} of decoder.py does not take {lacking}, so the toolkit's {args.type} is trained instead."
        )
    options = course_options(_given(args), defaults)
    window_size = min(args.window_size, data.window_size)
    return new_decoder(ModelSpec(options, data.vocab_size, window_size, (1, data.feature_size)))


def start_from_averages(model: keras.Model, data: Data, window_size: int) -> None:
    """Create the weights. The given layers then start from the statistics of the features and the words."""
    provenance(model).window_size = window_size
    features, captions = data.file.train_image_features[:, 0], data.file.train_captions[:, : window_size + 1]
    model(tf.constant(features[:1]), tf.constant(captions[:1, :-1], tf.int32))
    labels = captions[:, 1:][captions[:, 1:] != data.pad]
    word_counts = np.bincount(labels, minlength=data.vocab_size)
    if isinstance(model.decoder, Decoder):
        model.decoder.adapt(features, word_counts)
        return
    _standardize_by(features, model.decoder)
    with suppress(AttributeError):  # a stock Dense starts from zeros
        model.decoder.classifier.adapt(word_counts)


def prepare_training(model: keras.Model, captions: np.ndarray, features: np.ndarray) -> list[Epoch]:
    """Ready any model for `model.train`. Returns the list in which to note its epochs."""
    features, known = np.asarray(features), provenance(model)
    known.window_size = known.window_size or captions.shape[1] - 1
    known.features = features[0].astype(np.float32).ravel()
    sample = tf.constant(features[:1], tf.float32)
    inputs, labels = tf.constant(captions[:1, :-1], tf.int32), tf.constant(captions[:1, 1:], tf.int32)
    model(sample, inputs)
    if not known.run and not int(model.optimizer.iterations):
        _standardize_by(features, model.decoder)

    set_training_dtype(model.decoder, TRAINING_DTYPE)
    try:
        loss = model.loss_function(model(sample, inputs, training=True), labels, labels >= 0)
        suits_the_code = loss.dtype == tf.float32
    except Exception:  # such as `inputs @ self.K`, which multiplies bfloat16 by float32
        suits_the_code = False
    if not suits_the_code:
        set_training_dtype(model.decoder, tf.float32)
    return known.history


def fit_window(captions: np.ndarray, pad: int, model: keras.Model, args: Namespace) -> np.ndarray:
    """Rows that are no wider than the model's window, with the words past `--window_size` blanked."""
    rows = np.array(captions)[:, : (provenance(model).window_size or args.window_size) + 1]
    rows[:, args.window_size + 1 :] = pad
    return rows


def sample_caption(
    model: keras.Model, features: np.ndarray, word2idx: dict[str, int], pad: int, temp: float, window: int
) -> str:
    tokenizer = CourseTokenizer(word2idx)
    language = replace(_language(model, tokenizer), pad=pad)
    options = DecodeOptions("sample", temperature=max(float(temp), 0.001), max_length=window - 1)
    batch, seeds = np.reshape(features, (1, 1, -1)), [np.random.randint(2**31)]
    return tokenizer.decode(next(_search(model, batch, len(word2idx), window, language, options, seeds)))


def show_captions(model: keras.Model, data: Data) -> None:
    images, language = data.corpus.split("test")[:SHOWN_IMAGES], _language(model, data.tokenizer)
    window = min(provenance(model).window_size or WINDOW, WINDOW)
    options = DecodeOptions("beam", beam_size=3, max_length=window)
    features = data.corpus.features(images, grid=False)
    found = _search(model, features, data.vocab_size, window, language, options, images.tolist())
    for image, tokens in zip(images, found, strict=True):
        photo = data.corpus.photos[image]
        print(f"\n{printable(photo.id)}\n  model:     {printable(sentence(data.tokenizer.decode(tokens)))}")
        print(f"  reference: {printable(photo.captions[0])}")


def _given(args: Namespace) -> dict[str, Any]:
    return {"type": "rnn"} | {name: v for name in ALL_OPTIONS if (v := getattr(args, name, None)) is not None}


def _standardize_by(features: np.ndarray, decoder: keras.layers.Layer) -> None:
    """Adapt each `ImageEmbedding` that has not been adapted yet."""
    for layer in layers_in(decoder):
        if hasattr(layer, "standardize") and layer.built and not layer.mean.numpy().any():
            layer.adapt(features[:: -(-len(features) // ADAPTATION_VECTORS)])


def _language(model: keras.Model, tokenizer: Tokenizer) -> Language:
    run = provenance(model).run
    return language_of(
        tokenizer, run.statistics if run and run.statistics else count_statistics([], tokenizer)
    )


def _search(
    model: keras.Model,
    features: np.ndarray,
    vocab_size: int,
    window: int,
    language: Language,
    options: DecodeOptions,
    seeds: list[int],
) -> Iterator[tuple[int, ...]]:
    decoder = model.decoder
    if not isinstance(decoder, Decoder):
        window = provenance(model).window_size or window
        decoder = FullPassDecoder(decoder, vocab_size, window, features.shape[-1])
    found = decode(tensorflow_stepper(decoder, traced=False), features, language, options, seeds)
    return (candidates[0].tokens for candidates in found)
