"""What the checks share: inputs, comparisons, and ways to look inside a layer."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..parts import CheckFailed

# The window and the features have the handout's sizes, which a student may have written into the code.
VOCABULARY, HIDDEN, WINDOW, FEATURES, START, PAD = 23, 24, 20, 2048, 0, 16

Mistakes = Mapping[str, Mapping[str, Any]]  # a diagnosis, and the arguments of a formula that imitate it


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def captions(count: int) -> np.ndarray:
    """Rows of WINDOW + 1 ids, padded after various lengths."""
    rows = np.random.default_rng(0).integers(1, PAD, (count, WINDOW + 1))
    rows[:, 0] = START
    lengths = WINDOW + 1 - 4 * (np.arange(count) % 4)
    return np.where(np.arange(WINDOW + 1) < lengths[:, None], rows, PAD).astype(np.int64)


def run(function: Callable, *arrays: Any) -> np.ndarray:
    """Call a layer or a function with tensors, and give its answer as an array."""
    answer = function(*tf.nest.map_structure(tf.constant, arrays))
    require(answer is not None, "It returns None, so it is not written yet or lacks its `return`.")
    require(not isinstance(answer, tuple | list | dict), "It should return one tensor, and returns several.")
    return np.asarray(answer, np.float32)


def require(condition: Any, message: str) -> None:
    if not condition:
        raise CheckFailed(message)


def require_shape(actual: np.ndarray, shape: tuple[int, ...], meaning: str) -> None:
    require(actual.shape == shape, f"The result's shape is {actual.shape}, and should be {shape}: {meaning}.")


def close(actual: Any, expected: Any, tolerance: float = 1e-3) -> bool:
    return np.shape(actual) == np.shape(expected) and np.allclose(actual, expected, tolerance, tolerance)


def expect(
    actual: np.ndarray, formula: Callable, mistakes: Mistakes, otherwise: str, tolerance: float = 1e-3
) -> None:
    """Require `actual` to be `formula()`. If one or two of the `mistakes` explain it, name them."""
    expected = formula()
    if close(actual, expected, tolerance):
        return
    for suspects in itertools.chain(*(itertools.combinations(mistakes, count) for count in (1, 2))):
        changes = {key: value for suspect in suspects for key, value in mistakes[suspect].items()}
        with np.errstate(all="ignore"):
            require(not close(actual, formula(**changes), tolerance), " ".join(suspects))
    require(actual.shape == expected.shape, f"The shape is {actual.shape}, not {expected.shape}. {otherwise}")
    require(np.isfinite(actual).all(), f"The result holds NaN or infinity. {otherwise}")
    raise CheckFailed(f"The result is off by up to {np.abs(actual - expected).max():.3g}. {otherwise}")


def shake(weights: Iterable[Any]) -> None:
    """Move weights away from their start, where zeros may hide what a layer does."""
    for seed, weight in enumerate(weights):
        shape = tuple(weight.shape)
        weight.assign(weight.numpy() + 0.5 * normal(*shape, seed=seed) / np.sqrt(max(shape, default=1)))


def layers_in(layer: Any, kind: Any = keras.layers.Layer) -> list[Any]:
    """The layers of that `kind` that `layer` holds, at any depth and under any name."""
    found: dict[int, Any] = {}
    waiting = list(vars(layer).values())
    while waiting:
        value = waiting.pop(0)
        if isinstance(value, keras.layers.Layer) and id(value) not in found:
            found[id(value)] = value
            waiting += vars(value).values()
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
    return [each for each in found.values() if isinstance(each, kind)]


class Call(NamedTuple):
    layer: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


def watch(layers: Iterable[Any]) -> list[Call]:
    """A list that grows by an entry each time that one of the `layers` is called."""
    calls: list[Call] = []

    def recorded(layer: Any, call: Callable) -> Callable:
        def record(*args: Any, **kwargs: Any) -> Any:
            result = call(*args, **kwargs)
            calls.append(Call(layer, args, kwargs, result))
            return result

        return record

    for layer in layers:
        layer.call = recorded(layer, layer.call)
    return calls
