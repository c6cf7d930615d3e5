"""The arithmetic of retrieval. Scores are arrays (texts, images), in which higher is better.

`owners` gives the image of each sentence, and an image's sentences are adjacent.
"""

from collections.abc import Callable

import numpy as np

from captioner.metrics.ranks import RECALL_AT, rank_summary, ranks

PROTOCOLS = ("single", "joined")  # a text is one sentence, or all the sentences of an image
WEIGHTS = (0, 0.25, 0.5, 1, 2, 4, 8, 16)  # that `best_weight` tries
UNLISTED = -1e6  # puts a pair behind all those on the shortlist

ProtocolScores = dict[str, np.ndarray]
Figures = dict[str, dict[str, float]]  # for each direction, the recalls and ranks


def log_softmax(log_scores: np.ndarray) -> np.ndarray:
    """Each row as log-probabilities. Near-certain ones stay distinct, since columns are ranked too."""
    shifted = log_scores - log_scores.max(axis=1, keepdims=True)
    others = np.exp(shifted)
    others[np.arange(len(shifted)), shifted.argmax(axis=1)] = 0
    return shifted - np.log1p(others.sum(axis=1, keepdims=True))


def joined(by_sentence: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The sum of the rows of each image's sentences."""
    return np.add.reduceat(by_sentence, np.flatnonzero(np.diff(owners, prepend=-1)))


def by_protocol(log_scores: np.ndarray, owners: np.ndarray) -> ProtocolScores:
    """Normalised over the images, so that short and common texts gain nothing."""
    return {"single": log_softmax(log_scores), "joined": log_softmax(joined(log_scores, owners))}


def shortlisted(scores: np.ndarray, size: int) -> np.ndarray:
    """Marks the `size` best of every row and of every column."""
    marked = np.zeros(scores.shape, bool)
    for axis in 0, 1:
        best = np.argpartition(-scores, min(size, scores.shape[axis]) - 1, axis)
        np.put_along_axis(marked, best[:, :size] if axis else best[:size], True, axis)
    return marked


def reranked(
    estimates: np.ndarray, owners: np.ndarray, size: int, score: Callable[[np.ndarray], np.ndarray]
) -> ProtocolScores:
    """Order a shortlist by the exact `score` of the pairs that it marks, and the rest by `estimates`."""
    guesses = by_protocol(estimates, owners)
    listed = {protocol: shortlisted(guess, size) for protocol, guess in guesses.items()}
    exact = score(listed["single"] | listed["joined"][owners])
    scores = {}
    for protocol, values in zip(PROTOCOLS, (exact, joined(exact, owners)), strict=True):
        among_listed = log_softmax(np.where(listed[protocol], values, -np.inf))
        scores[protocol] = np.where(listed[protocol], among_listed, UNLISTED + guesses[protocol])
    return scores


def combined(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    return log_softmax(first + weight * second)


def best_weight(first: np.ndarray, second: np.ndarray, protocol: str, owners: np.ndarray) -> float:
    """The weight for `combined` with the highest sum of recalls."""

    def recall(weight: float) -> float:
        directions = figures(combined(first, second, weight), protocol, owners).values()
        return sum(values[f"r{k}"] for values in directions for k in RECALL_AT)

    return max(WEIGHTS, key=recall)


def figures(scores: np.ndarray, protocol: str, owners: np.ndarray) -> Figures:
    images = np.arange(scores.shape[1])
    relevant = (owners if protocol == "single" else images)[:, None] == images
    return {
        "image_to_text": rank_summary(ranks(scores.T, relevant.T)),
        "text_to_image": rank_summary(ranks(scores, relevant)),
    }
