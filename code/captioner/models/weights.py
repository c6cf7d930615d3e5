"""A decoder's weights as named arrays, and back.

A weight is named by the attributes that lead to it, as in `stack.0.ff_layer.expand.kernel`. Unlike the
names that Keras makes up, those are the same in every process.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from captioner.runtime.backend import keras, tf
from captioner.storage.run import Arrays


class WeightMismatchError(ValueError):
    """Saved weights do not fit a decoder. The message says where."""


def parameter_count(decoder: keras.layers.Layer) -> int:
    return sum(math.prod(weight.shape) for weight in decoder.trainable_weights)


def get_weights(decoder: keras.layers.Layer) -> Arrays:
    return {name: np.array(variable.numpy()) for name, variable in _variables(decoder).items()}


def set_weights(decoder: keras.layers.Layer, weights: Arrays, grow: bool = False) -> None:
    """With `grow`, the decoder may know more words than `weights` do. Their entries stay as they are."""
    variables = _variables(decoder)
    if missing := sorted(variables.keys() - weights.keys()):
        raise WeightMismatchError(f"the weight {missing[0]} was not saved")
    if unused := sorted(weights.keys() - variables.keys()):
        raise WeightMismatchError(f"the saved weight {unused[0]} has no place")
    for name, variable in variables.items():
        value, current = weights[name], np.array(variable.numpy())
        if grow and value.ndim == current.ndim:
            value = _grown(name, value, current)
        if value.shape != current.shape:
            raise WeightMismatchError(f"the weight {name} is {current.shape}, but was saved as {value.shape}")
        variable.assign(value.astype(current.dtype))


def layers_in(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """`layer`, and every layer that its attributes lead to."""
    return [part for _, part in _parts(layer, "", set()) if isinstance(part, keras.layers.Layer)]


def _grown(name: str, known: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    if name.endswith("ranks"):  # new words rank after the known ones
        fresh[len(known) :] = len(known) + fresh[len(known) :].argsort().argsort()
    fresh[tuple(map(slice, known.shape))] = known
    return fresh


def _variables(decoder: keras.layers.Layer) -> dict[str, Any]:
    seen: set[int] = set()
    parts = dict(_parts(decoder, "", seen))
    layers = {path: part for path, part in parts.items() if isinstance(part, keras.layers.Layer)}
    variables = {path: part for path, part in parts.items() if path not in layers}
    # A stock layer may hold a weight in no public attribute. It goes by its own name, in the innermost layer.
    for path, layer in sorted(layers.items(), key=lambda item: (len(item[1].weights), -len(item[0]))):
        for weight in layer.weights:
            if id(weight) not in seen:
                seen.add(id(weight))
                name = _joined(path, re.sub(r"^variable_\d+$", "variable", weight.name))
                numbered = (f"{name}.{number}" if number else name for number in itertools.count())
                variables[next(free for free in numbered if free not in variables)] = weight
    return variables


def _parts(part: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each layer and each variable that public attributes lead to, once, with its path."""
    if isinstance(part, keras.layers.Layer | keras.Variable | tf.Variable):
        if id(part) in seen:
            return
        seen.add(id(part))
        yield path, part
    for name, child in _children(part):
        yield from _parts(child, _joined(path, name), seen)


def _children(part: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(part, list | tuple):
        yield from enumerate(part)
    elif isinstance(part, Mapping):
        yield from part.items()
    elif isinstance(part, keras.layers.Layer):
        yield from ((name, child) for name, child in sorted(vars(part).items()) if not name.startswith("_"))
        if isinstance(part, keras.Model):
            yield from enumerate(part.layers)


def _joined(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)
