"""The main stage of training, which makes the human captions likely. `assignment.py` runs it too."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from captioner.course.layers import Averages
from captioner.data.batches import Examples
from captioner.errors import CaptionerError
from captioner.models.contract import Decoder
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Epoch

LIKELIHOOD = "likelihood"
ADAPTATION_VECTORS = 25_000


def adapt(decoder: Decoder, examples: Examples) -> None:
    """Start a new decoder from the training set's averages: its features' and its words'."""
    count = len(examples.captions)
    cells = math.prod(examples.read_features(np.arange(1), None).shape[1:-1])
    sample = examples.read_features(np.arange(0, count, -(-count * cells // ADAPTATION_VECTORS)), None)
    decoder.adapt(sample, np.bincount(examples.labels, minlength=decoder.vocab_size))


@contextmanager
def scheduled(optimizer: keras.optimizers.Optimizer, steps: int) -> Iterator[None]:
    """Let the learning rate of adamw or shampoo rise and fall over the next `steps`. Others keep theirs."""
    if not hasattr(optimizer, "trapezoid"):
        yield
        return
    optimizer.trapezoid.plan(first=int(optimizer.iterations), steps=steps)
    try:
        yield
    finally:
        optimizer.trapezoid.plan(first=0, steps=0)


def run_epochs(
    model: keras.Model, train_one_epoch: Callable[[int], Sequence[float]], numbers: Iterable[int]
) -> Iterator[tuple[Averages, Epoch]]:
    """Each epoch's (loss, accuracy, perplexity) and its record. Epochs are numbered from 0."""
    for number in numbers:
        started = time.perf_counter()
        try:
            result = Averages(*map(float, train_one_epoch(number)))
        except tf.errors.ResourceExhaustedError as error:
            raise CaptionerError("Training ran out of memory. Try a smaller batch or decoder.") from error
        check_finite(model, result.loss, f"epoch {number + 1}", "--lr")
        yield result, Epoch(LIKELIHOOD, time.perf_counter() - started, result.loss, result.accuracy)


def check_finite(model: keras.Model, loss: float, when: str, flag: str) -> None:
    weights_are_finite = all(np.isfinite(weight.numpy()).all() for weight in model.trainable_weights)
    if not (math.isfinite(loss) and weights_are_finite):
        raise CaptionerError(
            f"The loss became NaN or infinite in {when}. Weights saved before that are kept. "
            f"Try a smaller {flag}."
        )
