"""A decoder's `start` and `step` as functions of named tensors, which TensorFlow or OpenVINO can run."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from captioner.course.layers import Tensor
from captioner.decoding.stepper import EXTRA, FunctionStepper
from captioner.models.contract import Decoder, State
from captioner.runtime.backend import tf


def start(decoder: Decoder, inputs: State) -> State:
    return decoder.start(inputs["features"])


def step(decoder: Decoder, inputs: State) -> State:
    logits, state, extras = decoder.step(inputs, inputs["tokens"])
    return {"log_probs": tf.nn.log_softmax(logits), **state, **{EXTRA + k: v for k, v in extras.items()}}


def trace_start(decoder: Decoder) -> Any:
    return _trace(partial(start, decoder), {"features": tf.zeros([1, *decoder.feature_shape])})


def trace_step(decoder: Decoder) -> Any:
    # Two images, since a fine-tuned encoder convolves a batch of one very slowly with AVX2.
    state = decoder.start(tf.zeros([2, *decoder.feature_shape]))
    return _trace(partial(step, decoder), state | {"tokens": tf.zeros([2], tf.int32)})


def tensorflow_stepper(decoder: Decoder, traced: bool = True) -> FunctionStepper:
    """Follows the decoder's weights as they change. Tracing pays off beyond a handful of images."""
    functions = (
        (trace_start(decoder), trace_step(decoder))
        if traced
        else (partial(f, decoder) for f in (start, step))
    )
    return FunctionStepper(*map(_on_arrays, functions))


def _trace(function: Callable, example: State) -> Any:
    """The batch axis may have any length, and so may one that starts empty and grows."""
    spec = {
        name: tf.TensorSpec([None, *(size or None for size in value.shape[1:])], value.dtype, name)
        for name, value in example.items()
    }
    return tf.function(function, autograph=False).get_concrete_function(spec)


def _on_arrays(function: Callable) -> Callable:
    """An array that comes again, as an image's keys do at every step, is not copied again."""
    of_this_thread = threading.local()

    def call(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        known: dict[str, tuple[np.ndarray, Tensor]] = vars(of_this_thread)
        for name, array in arrays.items():
            if name not in known or known[name][0] is not array:
                known[name] = array, tf.constant(array)
        return {k: np.asarray(v) for k, v in function({name: known[name][1] for name in arrays}).items()}

    return call
