"""From a run folder's description to a model, and from a model's weights to named arrays and back."""

import importlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from captioner.errors import CaptionerError
from captioner.models.contract import Decoder
from captioner.models.finetuned import FineTuned
from captioner.models.model import ImageCaptionModel
from captioner.options.training import DECODERS
from captioner.runtime.backend import keras
from captioner.storage.run import Arrays, Run


def decoder_class(kind: str) -> type[Decoder]:
    module, name = DECODERS[kind].implementation.split(".")
    return getattr(importlib.import_module(f"captioner.models.{module}"), name)


def build_model(run: Run) -> ImageCaptionModel:
    """The model that `run` describes, with its weights if it has any."""
    sizes: dict[str, Any] = dict(vocab_size=run.vocab_size, window_size=run.window_size)
    decoder = decoder_class(run.options.type)(**sizes, **run.options.architecture)
    if run.options.freeze_vectors:
        decoder.freeze_embedding()
    model = ImageCaptionModel(FineTuned(decoder, run.options.grid) if run.options.finetune else decoder)
    model.build((None, *run.feature_shape))
    if run.weights:
        set_weights(model.decoder, run.weights)
    return model


def parameter_count(model: ImageCaptionModel) -> int:
    return sum(math.prod(weight.shape) for weight in model.trainable_weights)


def get_weights(decoder: Decoder) -> Arrays:
    return {name: np.array(variable.numpy()) for name, variable in _named(decoder, set())}


def set_weights(decoder: Decoder, weights: Arrays, grow: bool = False) -> None:
    """With `grow`, the decoder may know more words than `weights` do. Their entries stay as they are."""
    for name, variable in _named(decoder, set()):
        value = weights.get(name)
        if value is not None and grow and value.ndim == len(variable.shape):
            value, known = np.array(variable.numpy()), value
            if name.endswith("ranks"):  # new words rank after the known ones
                value[len(known) :] = len(known) + value[len(known) :].argsort().argsort()
            value[tuple(map(slice, known.shape))] = known
        if value is None or value.shape != tuple(variable.shape):
            raise CaptionerError(f"The saved weights do not fit the run's options, at {name}. Train again.")
        variable.assign(value.astype(variable.dtype))


def _named(part: Any, seen: set[int], path: str = "") -> Iterator[tuple[str, keras.Variable]]:
    """Each weight once, under the attributes that lead to it, as in `stack.0.ff_layer.expand.kernel`."""
    if id(part) in seen:
        return
    if isinstance(part, keras.Variable):
        seen.add(id(part))
        yield path[:-1], part
    elif isinstance(part, keras.layers.Layer):
        seen.add(id(part))
        for name, child in sorted(vars(part).items()):
            if name in ("_embeddings", "_kernel") or not name.startswith("_"):
                yield from _named(child, seen, f"{path}{name.lstrip('_')}.")
    elif isinstance(part, list):
        for index, child in enumerate(part):
            yield from _named(child, seen, f"{path}{index}.")
