"""Corpus BLEU (Papineni et al., 2002), with the brevity penalty against the closest reference length."""

import numpy as np

from captioner.metrics.ngrams import ORDERS, Captions, Ngrams, batches

TINY, SMALL = 1e-15, 1e-9  # the COCO benchmark's; they rank even captions that get no 4-gram right


def bleu_statistics(candidates: Captions, references: Captions) -> np.ndarray:
    """For each image's one candidate: matched n-grams and all n-grams by order, and the reference length."""
    matched = []
    for batch in batches(len(candidates)):
        ngrams = Ngrams(candidates[batch], references[batch])
        found, _ = ngrams.shared()
        cell = ngrams.image[ngrams.sentence[found]] * ORDERS + ngrams.order[found]
        matched.append(np.bincount(cell, minlength=len(candidates[batch]) * ORDERS).reshape(-1, ORDERS))
    lengths = [len(candidate) for (candidate,) in candidates]
    proposed = np.maximum(np.array(lengths)[:, None] - np.arange(ORDERS), 0)
    closest = [
        min((abs(len(reference) - length), len(reference)) for reference in group)[1]
        for length, group in zip(lengths, references, strict=True)
    ]
    return np.column_stack([np.concatenate(matched), proposed, closest])  # (images, 2 * ORDERS + 1)


def bleu(totals: np.ndarray, order: int) -> np.ndarray:
    """BLEU-`order`, from 0 to 1, of statistics summed over images: (..., 2 * ORDERS + 1) -> (...)."""
    matched, proposed = totals[..., :order] + TINY, totals[..., ORDERS : ORDERS + order] + SMALL
    brevity = np.exp(np.minimum(1 - (totals[..., -1] + SMALL) / (totals[..., ORDERS] + TINY), 0))
    return brevity * (matched / proposed).prod(axis=-1) ** (1 / order)
