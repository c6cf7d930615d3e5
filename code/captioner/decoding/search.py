"""The one decoding loop. Strategies choose the tokens, and all of them share each step of the decoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from captioner.decoding.rules import Rules
from captioner.decoding.stepper import Stepper
from captioner.decoding.tree import Tree
from captioner.errors import CaptionerError

NONE = -1  # in place of a row: this hypothesis is over, or has not begun
LAST_RESORT = -1e4  # the log-probability of ending where the rules leave no token at all


class NotANumberError(CaptionerError):
    """The decoder's training has diverged."""


class Path(NamedTuple):
    """A hypothesis that is over."""

    tokens: tuple[int, ...]  # with the end token, unless it was cut off
    log_prob: float
    error: float  # the decoder's reconstruction error, summed over the steps


class Step(NamedTuple):
    """What may follow each of the R prefixes."""

    images: np.ndarray  # (R,)
    words: np.ndarray  # (R, T) the prefixes
    log_probs: np.ndarray  # (R, V), minus infinity where the rules forbid
    best: np.ndarray  # (R,) the likeliest token
    totals: np.ndarray  # (R,) the log-probability of the prefix itself


class Strategy(Protocol):
    shape: tuple[int, int]  # (B, N): it follows N hypotheses for each image

    def choose(self, step: Step, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the hypotheses' rows (B, N), the rows to extend and the tokens to add, both (B, N)."""


def search(
    stepper: Stepper, features: Any, rules: Rules, strategies: Sequence[Strategy]
) -> list[list[list[Path]]]:
    """Follow the first strategy's hypotheses to their ends. Gives paths[strategy][image][hypothesis].

    When an image has none of those left, its other hypotheses are cut off.
    """
    end = rules.language.end
    tree = Tree(stepper, features, rules.language.start)
    count = len(tree.images)
    if any(strategy.shape[0] != count for strategy in strategies):
        raise ValueError(f"{count} images need {count} seeds")
    owners = np.repeat(np.arange(len(strategies)), [strategy.shape[1] for strategy in strategies])  # (N,)
    rows = np.repeat(tree.images[:, None], len(owners), axis=1)  # (B, N)
    totals, errors = np.zeros(count), np.zeros(count)  # (R,)
    paths: list[list[list[Path]]] = [[[] for _ in range(count)] for _ in strategies]

    for position in range(rules.max_length):
        log_probs, extras = tree.predict()
        rules.apply(log_probs, tree.words, tree.images)
        step = Step(tree.images, tree.words, log_probs, _likeliest(log_probs, end), totals)
        choices = [strategy.choose(step, rows[:, owners == i]) for i, strategy in enumerate(strategies)]
        parents, tokens = np.concatenate(choices, axis=2)  # (B, N)

        images, columns = np.nonzero(parents != NONE)
        parents, tokens = parents[images, columns], tokens[images, columns]  # (H,) the live hypotheses
        total = totals[parents] + log_probs[parents, tokens]
        error = (errors + extras.get("reconstruction_error", 0.0))[parents]
        going = (tokens != end) & (position + 1 < rules.max_length)
        going &= np.isin(images, images[going & (owners[columns] == 0)])
        for i in np.flatnonzero(~going):
            path = Path((*tree.words[parents[i]].tolist(), int(tokens[i])), float(total[i]), float(error[i]))
            paths[owners[columns[i]]][images[i]].append(path)
        if not going.any():
            break

        grown = tree.grow(parents[going], tokens[going])
        rows.fill(NONE)
        rows[images[going], columns[going]] = grown
        totals, errors = np.empty((2, len(tree.images)))
        totals[grown], errors[grown] = total[going], error[going]
    return paths


def _likeliest(log_probs: np.ndarray, end: int) -> np.ndarray:
    """Each row's best token. A row with no token left is given `end`."""
    best = log_probs.argmax(1)
    peaks = log_probs[np.arange(len(best)), best]
    if np.isnan(peaks).any():
        raise NotANumberError("the model's predictions are not numbers: train it again with a lower --lr")
    stuck = np.isneginf(peaks)
    log_probs[stuck, end], best[stuck] = LAST_RESORT, end
    return best
