"""All the caption scores of a corpus, with their uncertainty."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from captioner.data.text import is_turkish
from captioner.errors import CaptionerError
from captioner.metrics.bleu import bleu, bleu_statistics
from captioner.metrics.cider import DocumentFrequencies, cider_d
from captioner.metrics.meteor import english, meteor_statistics
from captioner.metrics.meteor import meteor as meteor_formula
from captioner.metrics.ngrams import ORDERS
from captioner.metrics.rouge import rouge_l
from captioner.metrics.treebank import tokenize

NAMES = {f"bleu{order}": f"BLEU-{order}" for order in range(1, ORDERS + 1)}
NAMES |= {"meteor": "METEOR", "rouge_l": "ROUGE-L", "cider": "CIDEr"}
RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50
PERCENTILES = (2.5, 97.5)
TIE = 0.05  # a smaller difference rounds to 0.0, and may be no more than BLEU's smoothing


class Metric(NamedTuple):
    """A corpus score is a formula of statistics summed over images, so resampling never scores text again."""

    statistics: np.ndarray  # (images, columns)
    formula: Callable[[np.ndarray], np.ndarray]  # (..., columns) -> (...)

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """The score, times 100, when each image counts `weights` times: (..., images) -> (...)."""
        return 100 * self.formula(weights @ self.statistics)


@dataclass(frozen=True, eq=False)
class Scores:
    images: int
    metrics: dict[str, Metric]
    notes: dict[str, str]  # why a score is missing

    @property
    def values(self) -> dict[str, float | None]:
        """Every score, times 100 as in papers, or None where `notes` says why not."""
        once = np.ones(self.images)
        return dict.fromkeys(NAMES) | {
            key: float(metric.weighted(once)) for key, metric in self.metrics.items()
        }

    def per_image(self, metric: str) -> np.ndarray:
        statistics, formula = self._metric(metric)
        return 100 * formula(statistics)  # (images,)

    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% bootstrap interval of each available score. A single image has none."""
        if self.images == 1:
            return {}
        resampled = _resample(list(self.metrics.values()), self.images)
        return {key: _interval(values) for key, values in zip(self.metrics, resampled, strict=True)}

    def _metric(self, key: str) -> Metric:
        if key in self.notes:
            raise CaptionerError(f"There is no {NAMES[key]} score: {self.notes[key]}")
        return self.metrics[key]


class Difference(NamedTuple):
    delta: float  # the first system's score minus the second's
    low: float
    high: float
    p: float  # two-sided


def score(candidates: Sequence[str], references: Sequence[Sequence[str]], meteor: bool = True) -> Scores:
    """Score one raw caption an image against that image's raw references."""
    _check(candidates, references)
    if is_turkish([reference for group in references for reference in group]):
        candidates = [text.replace("I", "ı") for text in candidates]
        references = [[text.replace("I", "ı") for text in group] for group in references]
    words = [tokenize(candidate) for candidate in candidates]
    reference_words = [[tokenize(reference) for reference in group] for group in references]
    token_id = defaultdict[str, int](count().__next__).__getitem__
    ours = [[list(map(token_id, sentence))] for sentence in words]
    theirs = [[list(map(token_id, sentence)) for sentence in group] for group in reference_words]

    counts = bleu_statistics(ours, theirs)
    metrics = {f"bleu{order}": Metric(counts, partial(bleu, order=order)) for order in range(1, ORDERS + 1)}
    notes = {}
    if not meteor:
        notes["meteor"] = "not asked for."
    elif not english.installed():
        notes["meteor"] = 'needs its language files: run pip install ".[meteor]" in the captioner clone.'
    else:
        metrics["meteor"] = Metric(meteor_statistics(words, reference_words), meteor_formula)
    metrics["rouge_l"] = _mean([rouge_l(one, group) for (one,), group in zip(ours, theirs, strict=True)])
    if len(candidates) == 1:
        notes["cider"] = "meaningless for one image: it weighs words by how rare they are across images."
    else:
        frequencies = DocumentFrequencies.count(theirs)
        metrics["cider"] = _mean(np.concatenate(cider_d(ours, theirs, frequencies)).tolist())
    return Scores(len(candidates), metrics, notes)


def paired_bootstrap(a: Scores, b: Scores, metric: str) -> Difference:
    """How far `a` is above `b`, resampling both alike. They must score the same images in the same order."""
    if a.images != b.images:
        raise CaptionerError(f"Cannot compare {a.images} images with {b.images}: score the same images.")
    pair = [a._metric(metric), b._metric(metric)]
    first, second = (float(one.weighted(np.ones(a.images))) for one in pair)
    deltas = _with_ties(np.subtract(*_resample(pair, a.images)))
    against = min(np.count_nonzero(deltas <= 0), np.count_nonzero(deltas >= 0))
    p = min(2 * (int(against) + 1) / (RESAMPLES + 1), 1.0) if a.images > 1 else 1.0
    delta, low, high = _with_ties(np.array([first - second, *_interval(deltas)])).tolist()
    return Difference(delta, low, high, p)


def _with_ties(differences: np.ndarray) -> np.ndarray:
    return np.where(np.abs(differences) < TIE, 0.0, differences)


def _check(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    if isinstance(candidates, str) or any(isinstance(group, str) for group in references):
        raise CaptionerError("Give a list of captions, and for each of them a list of references.")
    if len(candidates) != len(references):
        raise CaptionerError(f"Got {len(candidates)} captions, but references for {len(references)} images.")
    if len(candidates) == 0:
        raise CaptionerError("There are no captions to score.")
    for number, group in enumerate(references, start=1):
        if len(group) == 0:
            raise CaptionerError(
                f"Image {number} has no reference captions. Add one, or leave the image out."
            )


def _mean(per_image: list[float]) -> Metric:
    statistics = np.column_stack([per_image, np.ones(len(per_image))])
    return Metric(statistics, lambda totals: totals[..., 0] / totals[..., 1])


def _resample(metrics: list[Metric], images: int) -> np.ndarray:
    """Each metric on the same seeded draws of images: (metrics, RESAMPLES)."""
    return np.hstack([[metric.weighted(weights) for metric in metrics] for weights in _draws(images)])


def _draws(images: int) -> Iterator[np.ndarray]:
    """How often each image is drawn, in blocks of (RESAMPLES_AT_ONCE, images)."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        drawn = random.integers(images, size=(RESAMPLES_AT_ONCE, images))
        yield np.array([np.bincount(row, minlength=images) for row in drawn], float)


def _interval(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, PERCENTILES)
    return float(low), float(high)
