"""From a decoder's next-word probabilities to captions: written once, batched, in NumPy."""

from captioner.decoding.language import Language
from captioner.decoding.methods import Candidate, decode, hypotheses, replay, sample
from captioner.decoding.stepper import Ensemble, State, Stepper

__all__ = [
    "Candidate",
    "Ensemble",
    "Language",
    "State",
    "Stepper",
    "decode",
    "hypotheses",
    "replay",
    "sample",
]
