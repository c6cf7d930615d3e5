"""Beam search. A beam of one is greedy search."""

import numpy as np

from captioner.decoding.search import NONE, Step


class Beam:
    """Keeps each image's likeliest prefixes. One that ends keeps its place, so the beam narrows."""

    def __init__(self, images: int, size: int, end: int) -> None:
        self.shape = (images, size)
        self._end = end
        self._room = np.full(images, size)  # (B,) places not taken by a finished caption

    def choose(self, step: Step, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Merge the rows' offers: take an image's best, have that row offer its next best, and repeat.

        That reads each row about twice and sorts nothing.
        """
        if not step.words.size:
            rows = rows[:, :1]  # they are all the same empty prefix
        offers = step.best[rows]  # (B, K)
        scores = np.where(rows == NONE, -np.inf, step.totals[rows] + step.log_probs[rows, offers])
        parents, tokens = np.full((2, *self.shape), NONE)

        for place in range(self._room.max()):
            images = np.flatnonzero((place < self._room) & np.isfinite(scores.max(1)))
            columns = scores[images].argmax(1)
            winners = rows[images, columns]
            parents[images, place], tokens[images, place] = winners, offers[images, columns]
            if place + 1 == self.shape[1]:
                break
            rest = step.log_probs[winners]  # (images, V)
            taken, places = np.nonzero(parents[images] == winners[:, None])
            rest[taken, tokens[images[taken], places]] = -np.inf
            offers[images, columns] = runners_up = rest.argmax(1)
            scores[images, columns] = step.totals[winners] + rest[np.arange(len(rest)), runners_up]

        self._room -= (tokens == self._end).sum(1)
        return parents, tokens
