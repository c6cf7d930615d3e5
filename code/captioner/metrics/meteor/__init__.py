"""METEOR 1.5 for English (Denkowski and Lavie, 2014)."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from captioner.metrics.meteor.alignment import align
from captioner.metrics.meteor.english import EnglishLexicon, normalize
from captioner.metrics.meteor.matching import Match, Matcher, Words
from captioner.metrics.ngrams import batches

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
STAGE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)  # exact, stem, synonym, paraphrase
IMAGES_AT_ONCE = 5000  # bounds the memory that their phrases take


def meteor_statistics(candidates: Sequence[Words], references: Sequence[Sequence[Words]]) -> np.ndarray:
    """For each image, the statistics of its candidate against the reference that scores best: (images, 6)."""
    english = EnglishLexicon()
    parts = batches(len(candidates), IMAGES_AT_ONCE)
    return np.concatenate([_best_statistics(candidates[part], references[part], english) for part in parts])


def _best_statistics(
    candidates: Sequence[Words], references: Sequence[Sequence[Words]], english: EnglishLexicon
) -> np.ndarray:
    candidates = [normalize(candidate) for candidate in candidates]
    references = [[normalize(reference) for reference in group] for group in references]
    matcher = Matcher([*candidates, *chain.from_iterable(references)], english)

    def weights(words: Words) -> list[float]:
        return [1 - DELTA if word in english.function_words else DELTA for word in words]

    best = []
    for candidate, group in zip(candidates, references, strict=True):
        ours = weights(candidate)
        pairs = zip(group, matcher.matches(candidate, group), strict=True)
        rows = np.array([_statistics(ours, weights(reference), matches) for reference, matches in pairs])
        best.append(rows[meteor(rows).argmax()])
    return np.array(best)


def _statistics(ours: list[float], theirs: list[float], matches: list[Match]) -> tuple[float, ...]:
    """Matched and total weight of the candidate, then of the reference; chunks; mean matched words."""
    chosen, chunks = align(matches)
    precise = recalled = words = 0.0
    for stage, start, end, reference_start, reference_end in chosen:
        precise += STAGE_WEIGHTS[stage] * sum(ours[start:end])
        recalled += STAGE_WEIGHTS[stage] * sum(theirs[reference_start:reference_end])
        words += end - start + reference_end - reference_start
    if chunks == 1 and words == len(ours) + len(theirs):
        chunks = 0  # a whole sentence in the right order is not fragmented
    return precise, sum(ours), recalled, sum(theirs), chunks, words / 2


def meteor(totals: np.ndarray) -> np.ndarray:
    """The score, from 0 to 1, of statistics summed over images: (..., 6) -> (...)."""
    precise, proposed, recalled, wanted, chunks, words = totals.T
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = 1 / (ALPHA * wanted / recalled + (1 - ALPHA) * proposed / precise)
        return np.where(words > 0, mean * (1 - GAMMA * (chunks / words) ** BETA), 0)
