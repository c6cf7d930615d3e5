"""What the search knows about the vocabulary and the training captions."""

from dataclasses import dataclass

import numpy as np

from captioner.decoding.english import EnglishTokens
from captioner.metrics.cider import DocumentFrequencies


@dataclass(frozen=True)
class Language:
    start: int
    end: int
    pad: int
    unk: int
    frequencies: DocumentFrequencies  # of the training captions' n-grams
    lengths: np.ndarray  # lengths[n] training captions have n tokens, start and end not counted
    bad_endings: np.ndarray  # ids that should not close a caption: "a", "in", "and"
    blank: np.ndarray  # ids that print as nothing
    english: EnglishTokens | None = None  # None for captions in another language
