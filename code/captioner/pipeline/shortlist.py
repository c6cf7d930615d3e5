"""Likelihoods for retrieval with any decoder: a cheap guess for every pair, and the truth for the best."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from captioner.console import progress
from captioner.data.batches import TokenIds
from captioner.decoding.forcing import force
from captioner.decoding.rules import Rules
from captioner.decoding.sampling import Sampler
from captioner.decoding.search import NONE, Step, search
from captioner.pipeline.evaluate import Split

SAMPLES = 16  # captions drawn for an image, to learn which words the decoder expects of it
SAMPLE_LENGTH = 14
SENTENCES_IN_A_ROW = 64
ROWS_IN_A_BATCH = 6


def word_evidence(split: Split, sentences: Sequence[TokenIds]) -> np.ndarray:
    """(sentences, images): the log-likelihood of each sentence as a bag of words."""
    expected = split.map_chunks(partial(_expected_words, split), "Shortlisting")
    log_shares = np.log(np.concatenate(expected).T + np.finfo(np.float32).tiny, order="C")  # (V, images)
    return np.array([log_shares[list(sentence[1:-1])].sum(axis=0, dtype=float) for sentence in sentences])


def log_likelihoods(split: Split, sentences: Sequence[TokenIds], wanted: np.ndarray) -> np.ndarray:
    """(sentences, images): log P(sentence | image) where `wanted`, and 0 elsewhere."""
    captioner, result = split.captioner, np.zeros(wanted.shape)
    longest_first = np.argsort([-len(sentence) for sentence in sentences], kind="stable")
    rows = []
    for image in range(wanted.shape[1]):
        own = longest_first[wanted[longest_first, image]]
        rows += [(image, own[i : i + SENTENCES_IN_A_ROW]) for i in range(0, len(own), SENTENCES_IN_A_ROW)]
    rows.sort(key=lambda row: sum(len(sentences[i]) for i in row[1]))  # alike rows need little padding

    def fill(begin: int) -> None:
        images, chosen = zip(*rows[begin : begin + ROWS_IN_A_BATCH], strict=True)
        features = captioner.stepper_input(split.inputs(np.array(images)))
        forced = force(captioner.stepper, features, [[sentences[i] for i in own] for own in chosen])
        for image, own, log_probs in zip(images, chosen, forced.log_probs, strict=True):
            result[own, image] = log_probs[: len(own)]

    begins = range(0, len(rows), ROWS_IN_A_BATCH)
    list(progress(captioner.on_all_cores(fill, begins), "Ranking", len(begins)))
    return result


class _Expectations(Sampler):
    """Draws captions, and on the way adds up what the decoder predicts for each image: (images, V)."""

    totals: np.ndarray | float = 0.0

    def choose(self, step: Step, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.totals += np.exp(step.log_probs)[rows].sum(axis=1, where=(rows != NONE)[:, :, None])
        return super().choose(step, rows)


def _expected_words(split: Split, images: np.ndarray) -> np.ndarray:
    """(images, V): the decoder's predictions, averaged over every step of captions that it draws itself."""
    captioner = split.captioner
    drawing = _Expectations([np.random.default_rng(image) for image in images], SAMPLES, temperature=1)
    rules = Rules(captioner.language, SAMPLE_LENGTH)
    search(captioner.stepper, captioner.stepper_input(split.inputs(images)), rules, [drawing])
    return drawing.totals / np.sum(drawing.totals, axis=1, keepdims=True)
