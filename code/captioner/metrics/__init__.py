"""Caption scores that agree with the COCO benchmark's, their intervals, and retrieval ranks."""

from captioner.metrics.scores import NAMES, Difference, Scores, paired_bootstrap, score

__all__ = ["NAMES", "Difference", "Scores", "paired_bootstrap", "score"]
