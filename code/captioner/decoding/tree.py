"""The prefixes being extended, and the decoder's state for them. Equal prefixes share one row."""

from typing import Any

import numpy as np

from captioner.decoding.stepper import Extras, Stepper, image_entries


class Tree:
    """R distinct prefixes of one length, sorted by image.

    The decoder wants the same number of rows for every image, so it sees them padded to (B, K).
    """

    def __init__(self, stepper: Stepper, features: Any, start: int) -> None:
        self._stepper = stepper
        state = stepper.start(features)
        self._image_state = image_entries(state)
        self._state = {key: value for key, value in state.items() if key not in self._image_state}
        count = len(next(iter(state.values())))
        self._batch = np.arange(count)  # (B,) the images that still have a prefix
        self._tokens = np.full(count, start, np.int32)  # (B*K,)
        self._slots = np.arange(count)  # (R,) where each prefix lies among the B*K
        self.images = np.arange(count)  # (R,)
        self.words = np.zeros((count, 0), np.int32)  # (R, T)

    def predict(self) -> tuple[np.ndarray, Extras]:
        """Run the decoder one step. Gives each prefix's extras and a copy of its log-probabilities (R, V)."""
        log_probs, self._state, extras = self._stepper.step(self._image_state | self._state, self._tokens)
        return log_probs[self._slots], {name: value[self._slots] for name, value in extras.items()}

    def grow(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Replace the prefixes by those of `parents` (N,) followed by `tokens` (N,). Gives their rows."""
        pairs = parents.astype(np.int64) << 32 | tokens
        _, distinct, rows = np.unique(pairs, return_index=True, return_inverse=True)
        parents, tokens = parents[distinct], tokens[distinct].astype(np.int32)  # (R,)
        self.images = self.images[parents]
        self.words = np.column_stack([self.words[parents], tokens])

        batch, firsts, counts = np.unique(self.images, return_index=True, return_counts=True)
        if len(batch) < len(self._batch):
            kept = np.searchsorted(self._batch, batch)
            self._image_state = {key: value[kept] for key, value in self._image_state.items()}
            self._batch = batch

        columns = np.arange(counts.max())
        real = columns < counts[:, None]  # (B, K)
        padded = (firsts[:, None] + columns * real).ravel()  # padding repeats an image's first prefix
        sources = self._slots[parents[padded]]
        if not np.array_equal(sources, np.arange(len(self._tokens))):
            self._state = {key: value[sources] for key, value in self._state.items()}
        self._tokens = tokens[padded]
        self._slots = np.flatnonzero(real)
        return rows
