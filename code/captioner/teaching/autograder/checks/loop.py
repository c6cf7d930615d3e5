"""model.py: the loss, the accuracy, and the loops that train and test."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..course import Course
from ..formulas import cross_entropy, softmax
from .tools import FEATURES, PAD, VOCABULARY, WINDOW, Mistakes, captions, close, expect, normal, require, run

ROWS, IMAGES, BATCH_SIZE = captions(12), normal(12, FEATURES), 4
INPUTS, LABELS = ROWS[:, :-1], ROWS[:, 1:]
REAL = LABELS != PAD


def _logits() -> np.ndarray:
    """Right about every other label, and about all the padding of one row."""
    logits, right = 2 * normal(*LABELS.shape, VOCABULARY), 9 * np.eye(VOCABULARY, dtype=np.float32)[LABELS]
    logits[:, ::2] += right[:, ::2]
    logits[3] += right[3]
    return logits


def loss(course: Course) -> None:
    logits = _logits()

    def formula(logits: np.ndarray = logits, mask: Any = REAL, divisor: int = 1) -> np.ndarray:
        return (cross_entropy(logits, LABELS) * mask).sum() / divisor

    clipped = np.log(logits.clip(1e-7, 1 - 1e-7))  # what Keras makes of logits taken for probabilities
    mistakes: Mistakes = {
        "It is the mean over the tokens, and should be their sum.": {"divisor": REAL.sum()},
        "It is the mean over all positions, and should be the tokens' sum.": {"divisor": REAL.size},
        "It is the mean over the batch, and should be the sum.": {"divisor": len(REAL)},
        "The mask is ignored, so padding counts.": {"mask": 1},
        "The mask is inverted: it is true for the tokens that count.": {"mask": ~REAL},
        "The logits are taken for probabilities: use from_logits=True.": {"logits": clipped},
        "The softmax is applied twice.": {"logits": softmax(logits)},
    }
    actual = run(course.get("model", "loss_function"), logits, LABELS, REAL)
    expect(actual, formula, mistakes, "Sum the cross-entropy where the mask is true.")


def accuracy(course: Course) -> None:
    logits = _logits()

    def formula(mask: np.ndarray = REAL, divisor: int | None = None, unit: int = 1) -> np.ndarray:
        return unit * ((logits.argmax(-1) == LABELS) * mask).sum() / (divisor or mask.sum())

    mistakes: Mistakes = {
        "The mask is ignored, so padding counts.": {"mask": np.ones_like(REAL)},
        "It divides by all positions, and should divide by those in the mask.": {"divisor": REAL.size},
        "It is a sum, and should be a mean.": {"divisor": 1},
        "It is a percentage, and should lie between 0 and 1.": {"unit": 100},
    }
    actual = run(course.get("model", "accuracy_function"), logits, LABELS, REAL)
    expect(actual, formula, mistakes, "It is the share of the mask's labels that have the largest logit.")


class SeenBatch(NamedTuple):
    """What the decoder was given for one batch, and what came back to it."""

    rows: np.ndarray  # which of the IMAGES
    words: np.ndarray
    gradient: np.ndarray  # of the loss by the logits: negative at a label, and zero where the mask hides
    weights: np.ndarray


class ProbeDecoder(keras.layers.Layer):
    """Looks its logits up by the word. It lets the loops be graded without the student's decoders."""

    def __init__(self, on_step: Any) -> None:
        super().__init__()
        self.vocab_size, self.hidden_size, self.window_size = VOCABULARY, VOCABULARY, WINDOW
        self.on_step = on_step
        self.table = self.add_weight(name="table", shape=(VOCABULARY, VOCABULARY))
        self.table.assign(normal(VOCABULARY, VOCABULARY))
        self.built = True

    def call(self, encoded_images: Any, captions: Any, training: Any = None) -> tf.Tensor:
        @tf.custom_gradient
        def watched(logits: tf.Tensor) -> Any:
            def backward(gradient: tf.Tensor) -> tf.Tensor:
                firsts = np.reshape(encoded_images, (-1, FEATURES))[:, :1]
                rows = np.abs(firsts - IMAGES[:, 0]).argmin(axis=1)
                dense = tf.convert_to_tensor(gradient).numpy()
                self.on_step(SeenBatch(rows, np.asarray(captions, np.int64), dense, self.table.numpy()))
                return gradient

            return tf.identity(logits), backward

        return watched(tf.one_hot(tf.cast(captions, tf.int32), VOCABULARY) @ tf.convert_to_tensor(self.table))


def _compiled(course: Course, decoder: ProbeDecoder) -> Any:
    model = course.get("model", "ImageCaptionModel")(decoder)
    model.compile(
        optimizer=keras.optimizers.Adam(0.05),
        loss=course.get("model", "loss_function"),
        metrics=[course.get("model", "accuracy_function")],
    )
    return model


def testing(course: Course) -> None:
    decoder = ProbeDecoder(on_step=None)
    model = _compiled(course, decoder)
    logits = decoder.table.numpy()[INPUTS]
    losses, hits = cross_entropy(logits, LABELS), logits.argmax(-1) == LABELS

    def formula(mask: np.ndarray = REAL, power: Any = np.exp, order: int = 1) -> np.ndarray:
        return np.array([power(losses[mask].mean()), hits[mask].mean()])[::order]

    mistakes: Mistakes = {
        "Padding counts: mask the labels that equal padding_index, which is not 0.": {"mask": LABELS >= 0},
        "The mask comes from the inputs, and should come from the labels.": {"mask": INPUTS != PAD},
        "It gives the mean loss, and the perplexity is exp of that.": {"power": float},
        "It gives (accuracy, perplexity), and should give them the other way round.": {"order": -1},
    }
    actual = np.array([float(score) for score in model.test(ROWS, IMAGES, PAD, batch_size=BATCH_SIZE)])
    otherwise = "The perplexity is exp(total loss / total tokens), and the accuracy is over the same tokens."
    expect(actual, formula, mistakes, otherwise)


def training(course: Course) -> None:
    steps: list[SeenBatch] = []
    decoder = ProbeDecoder(steps.append)
    model = _compiled(course, decoder)
    before = cross_entropy(decoder.table.numpy()[INPUTS], LABELS)[REAL].mean()
    model.train(ROWS.copy(), IMAGES.copy(), PAD, batch_size=BATCH_SIZE)
    require(
        steps, "No gradient reaches the decoder. Compute the logits and the loss under a tf.GradientTape."
    )
    for step in steps:
        _check_step(step)

    visited = np.concatenate([step.rows for step in steps])
    require(len(visited) <= len(ROWS), "One call should be one epoch, which takes each caption once.")
    require(len(set(visited)) == len(visited), "Some captions come twice in an epoch, and others never.")
    require(len(visited) >= len(ROWS) - BATCH_SIZE, "It stops early. Is the `return` inside the loop?")
    require(max(len(step.rows) for step in steps) <= BATCH_SIZE, "The batches are larger than batch_size.")
    after = cross_entropy(decoder.table.numpy()[INPUTS], LABELS)[REAL].mean()
    require(after != before, "The weights never change. Apply the gradients with self.optimizer.")
    require(after < before, "The loss goes up. Give the optimizer the gradients of the loss as they are.")
    require(not close(steps[0].weights, steps[-1].weights), "Apply the gradients after every batch.")
    if len(visited) < len(ROWS):
        course.advice.append("The last batch of each epoch is left out.")
    if (np.diff(visited) > 0).all():
        course.advice.append(
            "Shuffle the examples in each epoch: the five captions of an image are adjacent."
        )


def _check_step(step: SeenBatch) -> None:
    length = step.words.shape[1]  # a loop may cut the padding off
    require(length <= WINDOW, "The decoder should read the captions without their last column.")
    inputs, labels, real = (whole[step.rows, :length] for whole in (INPUTS, LABELS, REAL))
    require(not close(step.words, labels), "The decoder reads the labels. Give it captions[:, :-1].")
    require(
        close(step.words, inputs),
        "Captions are paired with the wrong images. Shuffle both in one order, and use both shuffled arrays.",
    )
    counted = np.abs(step.gradient).max(-1) > 0
    require(counted[real].any(), "The mask is inverted: it should be true for the labels that count.")
    require(
        not close(counted, inputs != PAD) or close(counted, real),
        "The mask comes from the inputs, and should come from the labels.",
    )
    require(
        not counted[~real].any(), "Padding counts: mask the labels that equal padding_index, which is not 0."
    )
    require(counted[real].all(), "The mask hides real words. It should hide only padding_index.")
    targets = np.abs(step.gradient).argmax(-1)
    require(close(targets[real], labels[real]), "The labels should be the next words, captions[:, 1:].")
