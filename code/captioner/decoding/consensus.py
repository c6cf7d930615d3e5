"""Minimum Bayes risk: prefer the caption that agrees best with what else the model might have said."""

from collections.abc import Sequence

import numpy as np

from captioner.metrics.cider import DocumentFrequencies, cider_d

Caption = tuple[int, ...]


def agreement(
    candidates: Sequence[Sequence[Caption]],
    samples: Sequence[Sequence[Caption]],
    beams: Sequence[Sequence[Caption]],
    frequencies: DocumentFrequencies,
) -> list[np.ndarray]:
    """For each image, every candidate's mean CIDEr-D against the samples.

    A candidate that is there only because it was drawn has no vote for itself: that one draw is left
    out. Further draws of the same caption count, as do all draws of a caption from the beam.
    """
    means = cider_d(candidates, samples, frequencies)
    drawn = [
        (image, index)
        for image, captions in enumerate(candidates)
        for index, caption in enumerate(captions)
        if caption not in beams[image]
    ]
    alone = [[candidates[image][index]] for image, index in drawn]
    for (image, index), (own,) in zip(
        drawn, cider_d(alone, alone, frequencies) if drawn else [], strict=True
    ):
        count = len(samples[image])
        means[image][index] = (count * means[image][index] - own) / max(count - 1, 1)
    return means
