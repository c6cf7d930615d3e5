"""Random sampling with temperature, top-k and top-p."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from captioner.decoding.search import NONE, Step
from captioner.metrics.ngrams import ORDERS

BLOCK = 64  # a draw picks a block of this many tokens, then a token in it: no running sum over them all
UNLIKELY = 0.01  # of the likeliest token's probability, after temperature


class Chances(NamedTuple):
    """The N ways in which the samples might have gone on at one step."""

    images: np.ndarray  # (N,)
    windows: np.ndarray  # (N, ORDERS): the token, after those before it. `NONE` stands before a caption
    shares: np.ndarray  # (N,) of the image's samples, how many would go this way on average


class Sampler:
    """Draws `count` captions an image, each image from its own generator."""

    def __init__(
        self,
        generators: Sequence[np.random.Generator],
        count: int,
        temperature: float,
        top_k: int = 0,
        top_p: float = 1.0,
    ) -> None:
        self.shape = (len(generators), count)
        self._generators = generators
        self._sharpness = 1 / temperature
        self._top_k = top_k
        self._top_p = top_p

    def choose(self, step: Step, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        live = rows != NONE
        tokens = np.full(self.shape, NONE)
        if live.any():
            uniforms = np.stack([rng.random((self.shape[1], 2)) for rng in self._generators])  # (B, N, 2)
            tokens[live] = self._draw(step, rows[live], uniforms[live])
        return rows, tokens

    def _draw(self, step: Step, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """A token for each of the hypotheses at `rows` (H,)."""
        distinct, shared = np.unique(rows, return_inverse=True)
        gaps = step.log_probs[distinct]
        gaps -= step.log_probs[distinct, step.best[distinct], None]
        return _pick_by_blocks(self._weights(gaps), shared, uniforms)

    def _weights(self, gaps: np.ndarray) -> np.ndarray:
        """Turn log-probabilities, less their row's largest, into unnormalised probabilities, in place."""
        if self._sharpness != 1:
            gaps *= self._sharpness
        weights = np.exp(gaps, out=gaps)
        if 0 < self._top_k < weights.shape[1]:
            weights *= weights >= _largest(weights, self._top_k)[:, -1:]
        if self._top_p < 1:
            weights *= weights >= _nucleus_floor(weights, self._top_p)
        return weights


class StratifiedSampler(Sampler):
    """Draws that together mirror the distribution, so that a consensus needs fewer of them.

    The hypotheses at one prefix take evenly spaced quantiles (systematic sampling). Unlikely tokens are left
    out (min-p sampling): no two captions would agree on one, and the work then hardly grows with V.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.chances: list[Chances] = []  # of each step so far

    def _draw(self, step: Step, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        # Quantiles rise with a hypothesis's place, so those that share a prefix stay adjacent.
        distinct, first, shared, counts = np.unique(
            rows, return_index=True, return_inverse=True, return_counts=True
        )
        quantiles = (np.arange(len(rows)) - first[shared] + uniforms[first[shared], 0]) / counts[shared]
        tokens, gaps = _likely_tokens(step, distinct, np.log(UNLIKELY) / self._sharpness)
        weights = self._weights(gaps)
        shares = weights / weights.sum(1, keepdims=True) * counts[:, None] / self.shape[1]
        self.chances.append(_chances(step, distinct, tokens, shares))
        return tokens[shared, _pick(weights[shared], quantiles)]


def _chances(step: Step, rows: np.ndarray, tokens: np.ndarray, shares: np.ndarray) -> Chances:
    """`tokens` and `shares` have a line for each of `rows`."""
    lines, columns = np.nonzero(shares)
    prefixes = np.column_stack([np.full((len(rows), ORDERS), NONE), step.words[rows]])
    windows = np.column_stack([prefixes[lines, 1 - ORDERS :], tokens[lines, columns]])
    return Chances(step.images[rows[lines]], windows, shares[lines, columns])


def _likely_tokens(step: Step, rows: np.ndarray, widest_gap: float) -> tuple[np.ndarray, np.ndarray]:
    """For the sorted `rows`, the tokens near the best one and their gaps to it, padded to (rows, most)."""
    peaks = step.log_probs[rows, step.best[rows]]
    floors = np.full(len(step.log_probs), np.inf, step.log_probs.dtype)
    floors[rows] = peaks + widest_gap
    owners, found = np.divmod(np.flatnonzero(step.log_probs >= floors[:, None]), step.log_probs.shape[1])
    lines = np.searchsorted(rows, owners)
    columns = np.arange(len(owners)) - np.searchsorted(owners, owners)
    tokens = np.zeros((len(rows), columns.max() + 1), int)
    gaps = np.full(tokens.shape, -np.inf)
    tokens[lines, columns], gaps[lines, columns] = found, step.log_probs[owners, found] - peaks[lines]
    return tokens, gaps


def _largest(weights: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` largest weights, in falling order."""
    return np.sort(np.partition(weights, -count, axis=1)[:, -count:], axis=1)[:, ::-1]


def _nucleus_floor(weights: np.ndarray, share: float) -> np.ndarray:
    """The smallest weight (R, 1) among the fewest tokens that together hold `share` of a row."""
    total = weights.sum(1, keepdims=True)
    negligible = (1 - share) * total / weights.shape[1]  # all tokens below this cannot make up the rest
    top = _largest(weights, max(1, (weights >= negligible).sum(1).max()))
    short = (top[:, :-1].cumsum(1, dtype=float) < share * total).sum(1, keepdims=True)
    return np.take_along_axis(top, short, axis=1)


def _pick_by_blocks(weights: np.ndarray, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """One token from each of `rows` (H,) of `weights` (R, V), given `uniforms` (H, 2)."""
    size = weights.shape[1]
    starts = np.arange(0, size, BLOCK)
    first = starts[_pick(np.add.reduceat(weights, starts, axis=1)[rows], uniforms[:, 0])]  # (H,)
    block = first[:, None] + np.arange(BLOCK)  # (H, BLOCK)
    inside = weights.take(rows[:, None] * size + block, mode="clip") * (block < size)
    return first + _pick(inside, uniforms[:, 1])


def _pick(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    running = weights.cumsum(1, dtype=float)
    return (running > uniforms[:, None] * running[:, -1:]).argmax(1)
