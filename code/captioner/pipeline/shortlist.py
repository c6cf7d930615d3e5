"""Likelihoods for retrieval with any decoder: a cheap guess for every pair, and the truth for the best."""

from collections.abc import Sequence

import numpy as np

from captioner.console import progress
from captioner.data.batches import Caption
from captioner.decoding.forcing import force
from captioner.decoding.stepper import image_entries
from captioner.pipeline.evaluate import Split

SAMPLES = 16  # captions drawn for an image, to learn which words the decoder expects of it
SAMPLE_LENGTH = 14
SENTENCES_IN_A_ROW = 64
ROWS_IN_A_BATCH = 12


def word_evidence(split: Split, sentences: Sequence[Caption]) -> np.ndarray:
    """(sentences, images): the log-likelihood of each sentence as a bag of words."""
    rng = np.random.default_rng(0)
    expected = [_expected_words(split, chunk, rng) for chunk in split.chunks("Shortlisting")]
    log_shares = np.log(np.concatenate(expected).T + np.finfo(np.float32).tiny, order="C")  # (V, images)
    return np.array([log_shares[list(sentence[1:-1])].sum(axis=0, dtype=float) for sentence in sentences])


def shortlisted(scores: np.ndarray, size: int) -> np.ndarray:
    """Marks the `size` best of every row and of every column."""
    marked = np.zeros(scores.shape, bool)
    for axis in 0, 1:
        best = np.argpartition(-scores, min(size, scores.shape[axis]) - 1, axis)
        np.put_along_axis(marked, best[:, :size] if axis else best[:size], True, axis)
    return marked


def log_likelihoods(split: Split, sentences: Sequence[Caption], wanted: np.ndarray) -> np.ndarray:
    """(sentences, images): log P(sentence | image) where `wanted`, and 0 elsewhere."""
    captioner, result = split.captioner, np.zeros(wanted.shape)
    longest_first = np.argsort([-len(sentence) for sentence in sentences], kind="stable")
    rows = []
    for image in range(wanted.shape[1]):
        own = longest_first[wanted[longest_first, image]]
        rows += [(image, own[i : i + SENTENCES_IN_A_ROW]) for i in range(0, len(own), SENTENCES_IN_A_ROW)]
    rows.sort(key=lambda row: sum(len(sentences[i]) for i in row[1]))  # alike rows need little padding
    for begin in progress(range(0, len(rows), ROWS_IN_A_BATCH), "Ranking"):
        images, chosen = zip(*rows[begin : begin + ROWS_IN_A_BATCH], strict=True)
        features = captioner.stepper_input(split.inputs(np.array(images)))
        forced = force(captioner.stepper, features, [[sentences[i] for i in own] for own in chosen])
        for image, own, log_probs in zip(images, chosen, forced.log_probs, strict=True):
            result[own, image] = log_probs[: len(own)]
    return result


def _expected_words(split: Split, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(images, V): the decoder's predictions, averaged over every step of captions that it draws itself."""
    stepper, language = split.captioner.stepper, split.captioner.language
    state = stepper.start(split.captioner.stepper_input(split.inputs(images)))
    shared = image_entries(state)
    state = {name: value.repeat(SAMPLES, axis=0) for name, value in state.items() if name not in shared}
    tokens = np.full(len(images) * SAMPLES, language.start, np.int32)
    going, steps = np.ones((len(images), 1, SAMPLES), np.float32), []
    for _ in range(SAMPLE_LENGTH):
        log_probs, state, _ = stepper.step(shared | state, tokens)
        probabilities = np.exp(log_probs)  # (images * SAMPLES, V)
        steps.append((going @ probabilities.reshape(len(images), SAMPLES, -1))[:, 0])
        passed = probabilities.cumsum(axis=1) > rng.random((len(tokens), 1), np.float32)
        tokens = passed.argmax(axis=1).astype(np.int32)
        going *= (tokens != language.end).reshape(going.shape)
    expected = np.sum(steps, axis=0)
    return expected / expected.sum(axis=1, keepdims=True)
