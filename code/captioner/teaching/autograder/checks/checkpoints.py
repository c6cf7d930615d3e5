"""The perplexity of a trained model, worked out from its logits on the teacher's test set."""

import importlib
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..course import Course, without_solution
from ..formulas import cross_entropy
from ..parts import CheckFailed
from .decoders import are_probabilities, holds
from .tools import HIDDEN, VOCABULARY, WINDOW, close, require, run

DECODERS = {"rnn": "RNNDecoder", "transformer": "TransformerDecoder"}
# captioner's own assignment.py trains these for flags such as --layers. They count only in its own folder.
TOOLKIT_DECODERS = {"rnn": "InjectionRNN", "transformer": "GridTransformer"}
BATCH_SIZE = 100


class Checkpoint(NamedTuple):
    kind: str  # rnn or transformer
    folder: Path | None
    data: Path | None
    limit: float


def perplexity(course: Course, checkpoint: Checkpoint) -> str:
    kind, folder, data_path, limit = checkpoint
    if folder is None:
        how = f"python assignment.py --type {kind} --task both --chkpt_path ../{kind}_model"
        raise CheckFailed(f"There is no {kind}_model folder. Train and save one with `{how}`.", "missing")
    if data_path is None:
        raise CheckFailed("The grader was given no data.p to test the model on.", "missing")
    model = _load(course, checkpoint)

    data = pickle.loads(data_path.read_bytes())
    rows, words = np.asarray(data["test_captions"], np.int64), data["word2idx"]
    images = np.asarray(data["test_image_features"], np.float32)
    images = np.repeat(images.reshape(len(images), -1), len(rows) // len(images), axis=0)
    _check_fair(model, images[:BATCH_SIZE], rows[:BATCH_SIZE, :-1], len(words))
    is_toolkits = (course.folder / "captioner").is_dir() and holds(model, TOOLKIT_DECODERS[kind])
    is_right_kind = is_toolkits or holds(model, DECODERS[kind])
    require(is_right_kind, f"{folder.name} holds no {DECODERS[kind]}. Train it with --type {kind}.")

    losses = []
    for first in range(0, len(rows), BATCH_SIZE):
        batch = slice(first, first + BATCH_SIZE)
        labels = rows[batch, 1:]
        real = labels != words["<pad>"]
        logits = run(model, images[batch], rows[batch, :-1])[real]
        if are_probabilities(logits):  # that mistake has cost the decoder's points already
            logits = np.log(logits.clip(1e-30))
        losses.append(cross_entropy(logits, labels[real]))
    with np.errstate(over="ignore"):
        result = np.exp(np.concatenate(losses).mean(dtype=float))
    require(result <= limit, f"The test perplexity is {result:.2f}, over the limit of {limit:g}.")
    return f"The test perplexity is {result:.2f}, within the limit of {limit:g}."


def _load(course: Course, checkpoint: Checkpoint) -> Any:
    """By the submission's own `load_model`, since the handout lets a student change how models are saved."""
    with without_solution():  # a checkpoint counts only where its decoder is the student's own work
        course.get("decoder", DECODERS[checkpoint.kind])(VOCABULARY, HIDDEN, WINDOW)
        if checkpoint.kind == "transformer":
            course.get("transformer", "TransformerBlock")
    require((course.folder / "assignment.py").is_file(), "There is no assignment.py to load the model with.")
    assignment = importlib.import_module("assignment")
    flags = ["--type", checkpoint.kind, "--task", "test", "--data", checkpoint.data]
    flags += ["--chkpt_path", checkpoint.folder]
    return assignment.load_model(assignment.parse_args([str(flag) for flag in flags]))


def _check_fair(model: Any, images: np.ndarray, inputs: np.ndarray, vocabulary: int) -> None:
    """A perplexity means nothing over another vocabulary, or from a model that reads the answer."""
    try:
        known = run(model, images, np.zeros_like(inputs)).shape[-1]
    except (ValueError, tf.errors.InvalidArgumentError):
        shapes = f"{images.shape[1]} features and {inputs.shape[1]} words"
        message = f"The model cannot read rows of {shapes}. Train it on the class's data.p, with that window."
        raise CheckFailed(message, "foreign") from None
    if known not in (vocabulary, vocabulary + 1):  # some keep a spare id
        message = (
            f"The model knows {known} words, and the class's data.p has {vocabulary}. Train on that file."
        )
        raise CheckFailed(message, "foreign")
    changed = inputs.copy()
    changed[:, 3:] = (inputs[:, 3:] + 1) % vocabulary
    logits, others = (run(model, images, words)[:, :3] for words in (inputs, changed))
    require(np.isfinite(logits).all(), "The model's logits hold NaN or infinity.")
    require(close(logits, others, 1e-2), "The model sees the words that it should predict. Check the mask.")
