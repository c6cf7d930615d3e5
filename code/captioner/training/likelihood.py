"""The main stage of training: make the human captions likely."""

import math
import time
from collections.abc import Iterator

import numpy as np

from captioner.data.batches import Examples
from captioner.errors import CaptionerError
from captioner.models.model import ImageCaptionModel, Result
from captioner.options.training import Options
from captioner.training.optimizers import Trapezoid, make_optimizer

ADAPTATION_VECTORS = 25_000


def adapt(model: ImageCaptionModel, examples: Examples) -> None:
    """Start a new decoder from the training set's averages: its features' and its words'."""
    count = len(examples.captions)
    cells = math.prod(examples.read_features(np.arange(1), None).shape[1:-1])
    sample = examples.read_features(np.arange(0, count, -(-count * cells // ADAPTATION_VECTORS)), None)
    model.build(sample.shape)
    model.decoder.adapt(sample, np.bincount(examples.labels, minlength=model.decoder.vocab_size))


def schedule(model: ImageCaptionModel, options: Options, steps: int) -> None:
    """Give `model` a fresh optimizer whose learning rate runs its course in `steps`."""
    optimizer = make_optimizer(options.optimizer, Trapezoid(options.lr, steps), options.weight_decay)
    if model.built:
        optimizer.build(model.trainable_variables)
    model.label_smoothing = options.label_smoothing
    model.compile(optimizer, model.loss_function, [model.accuracy_function])


def train_epochs(
    model: ImageCaptionModel, examples: Examples, options: Options, done: int = 0
) -> Iterator[tuple[Result, float]]:
    """Each epoch's result and seconds, after the first `done`. Its batches depend on its number alone."""
    for epoch in range(done, options.epochs):
        started = time.perf_counter()
        result = model.train_epoch(examples, options.batch_size, np.random.default_rng([options.seed, epoch]))
        check_finite(model, result.loss, f"epoch {epoch + 1}", "--lr")
        yield result, time.perf_counter() - started


def check_finite(model: ImageCaptionModel, loss: float, when: str, flag: str) -> None:
    if not (
        math.isfinite(loss) and all(np.isfinite(weight.numpy()).all() for weight in model.trainable_weights)
    ):
        raise CaptionerError(
            f"The loss became NaN or infinite in {when}. Weights saved before that are kept. "
            f"Try a smaller {flag}."
        )
