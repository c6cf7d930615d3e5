"""How a decoder of `decoder.py`, ours or a student's, enters the toolkit's search.

It has only `call`. If it is still the decoder that we ship, the toolkit has one that computes the same and
can `step`, and that one takes over its weights. Any other is run on the whole caption for every word.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from captioner.course.layers import Tensor
from captioner.errors import CaptionerError
from captioner.models.contract import Decoder, State, StepOutput, for_each_hypothesis
from captioner.models.weights import layers_in
from captioner.options.decoders import DecoderOptions
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Arrays

IMAGE_PROJECTIONS = ("image_to_state", "image_to_gates", "image_to_output")

_recorded = threading.local()  # the attention weights of the step that this thread is taking


def find_class(name: str, modules: Sequence[ModuleType]) -> type[keras.layers.Layer]:
    """A run folder only names its class. The code is the user's own, and never one of Keras's loaders."""
    for module in modules:
        found = getattr(module, name, None)
        is_layer = isinstance(found, type) and issubclass(found, keras.layers.Layer)
        if is_layer and found.__module__.partition(".")[0] != "keras":
            return found  # type: ignore[return-value]
    raise CaptionerError(
        f"This run was trained with the class {name}, which {modules[0].__file__} does not have. "
        "Put it there, or set CAPTIONER_COURSE to the folder of the decoder.py that has it."
    )


def constructor_arguments(decoder: keras.layers.Layer, sizes: Sequence[int]) -> dict[str, Any]:
    """The plain values that build `decoder` again. `sizes` are the handout's three, should it not tell."""
    try:
        config: Mapping[str, Any] = decoder.get_config()
    except NotImplementedError:  # Keras records only plain arguments
        config = {}
    parameters = inspect.signature(type(decoder).__init__).parameters.values()
    _, *named = (each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    guesses = {
        each.name: size for each, size in zip(named, sizes, strict=False) if each.default is each.empty
    }
    arguments = {}
    for each in named:
        value = config.get(
            each.name, getattr(decoder, each.name, None) if each.name in guesses else each.default
        )
        value = guesses.get(each.name) if value is None else value
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, bool | int | float | str):
            arguments[each.name] = value
    return arguments


def toolkit_weights(weights: Arrays) -> Arrays:
    """The weights of one of our two course decoders, as its counterpart in the toolkit names them."""
    renamed = {name.replace("decoder.", "stack.0.", 1): value for name, value in weights.items()}
    for part in ("kernel", "bias"):
        names = [f"{projection}.{part}" for projection in IMAGE_PROJECTIONS]
        if all(name in renamed for name in names):
            renamed[f"injection.{part}"] = np.concatenate([renamed.pop(name) for name in names], axis=-1)
    return renamed


def _record_attention(decoder: keras.layers.Layer) -> None:
    """Let `FullPassDecoder` show the weights of each masked `AttentionMatrix`, wherever a student put it."""

    def recording(call: Callable) -> Callable:
        @functools.wraps(call)
        def record(*arguments: Any, **keywords: Any) -> Tensor:
            weights = call(*arguments, **keywords)
            if weights.shape.rank == 3:  # (B, Tq, Tk), as the handout has it
                getattr(_recorded, "matrices", []).append(weights)
            return weights

        return record

    for layer in layers_in(decoder):
        if (
            type(layer).__name__ == "AttentionMatrix"
            and getattr(layer, "use_mask", False)
            and not hasattr(layer, "is_recorded")
        ):
            layer.call, layer.is_recorded = recording(layer.call), True


class FullPassDecoder(Decoder):
    """Gives `start` and `step` to any layer that maps `(features, captions)` to logits."""

    def __init__(
        self, inner: keras.layers.Layer, vocab_size: int, window_size: int, feature_size: int
    ) -> None:
        super().__init__(vocab_size, window_size, DecoderOptions(hidden_size=0))
        self.inner, self.feature_shape, self.built = inner, (1, feature_size), True
        _record_attention(inner)
        try:
            self.needs_whole_rows = (
                inner(tf.zeros([1, feature_size]), tf.zeros([1, 2], tf.int32)).shape[1] != 2
            )
        except Exception:  # the handout promises a decoder rows of `window_size` words
            self.needs_whole_rows = True

    def start(self, features: Tensor) -> State:
        return {"image": features[:, 0], "words": tf.zeros([len(features), 0], tf.int32)}

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        words = tf.concat([state["words"], tokens[:, None]], axis=1)[:, -self.window_size :]
        length = words.shape[1]
        rows = tf.pad(words, [[0, 0], [0, self.window_size - length]]) if self.needs_whole_rows else words
        matrices: list[Tensor] = []
        _recorded.matrices = matrices
        logits = self.inner(for_each_hypothesis(state["image"], tokens), rows)
        del _recorded.matrices
        extras = {}
        if matrices and length == state["words"].shape[1] + 1:
            extras["word_attention"] = tf.stack([each[:, length - 1, :length] for each in matrices], axis=1)
        return StepOutput(tf.cast(logits[:, length - 1], tf.float32), {"words": words}, extras)
