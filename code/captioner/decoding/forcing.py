"""How likely a decoder, or an ensemble, finds captions that are given to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from captioner.decoding.stepper import Stepper, image_entries


class Forced(NamedTuple):
    """Each is (images, most captions of an image), and 0 where an image has fewer."""

    log_probs: np.ndarray
    correct: np.ndarray  # tokens that the decoder ranked first
    tokens: np.ndarray


def force(stepper: Stepper, features: Any, captions: Sequence[Sequence[Sequence[int]]]) -> Forced:
    """Teacher-force each image's captions, which run from <start> to <end>."""
    count, width = max(map(len, captions)), max(len(caption) for own in captions for caption in own)
    ids, lengths = np.zeros((len(captions), count, width), np.int32), np.zeros((len(captions), count), int)
    for image, own in enumerate(captions):
        for k, caption in enumerate(own):
            ids[image, k, : len(caption)], lengths[image, k] = caption, len(caption) - 1
    totals, correct = np.zeros(lengths.shape), np.zeros(lengths.shape, int)

    # With each image's longest captions first, those still going are always its first few.
    images, ranked = np.arange(len(captions))[:, None], np.argsort(-lengths, axis=1, kind="stable")
    state = stepper.start(features)
    shared, rows = image_entries(state), images.repeat(count, axis=1)
    for t in range(width - 1):
        going = lengths[images, ranked] > t
        alive, kept = going[:, 0], going.sum(axis=1).max()
        images, going = images[alive], going[alive, :kept]
        ranked, rows = ranked[alive, :kept], rows[alive, :kept]
        shared = shared if alive.all() else {name: value[alive] for name, value in shared.items()}
        per_caption = {name: value[rows.ravel()] for name, value in state.items() if name not in shared}
        log_probs, state, _ = stepper.step(shared | per_caption, ids[images, ranked, t].ravel())
        labels, rows = ids[images, ranked, t + 1], np.arange(going.size).reshape(going.shape)
        totals[images, ranked] += np.where(going, log_probs[rows, labels], 0)
        correct[images, ranked] += going & (log_probs.argmax(axis=1)[rows] == labels)
    return Forced(totals, correct, lengths)
