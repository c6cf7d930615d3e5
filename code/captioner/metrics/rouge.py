"""ROUGE-L (Lin, 2004): an F-measure of the longest common subsequence."""

from collections.abc import Sequence

BETA = 1.2


def rouge_l(candidate: Sequence[int], references: Sequence[Sequence[int]]) -> float:
    """From 0 to 1. Precision and recall are each the best over the references, as in the COCO benchmark."""
    common = [common_length(candidate, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(candidate)
    recall = max(size / len(reference) for size, reference in zip(common, references, strict=True) if size)
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """The length of the longest common subsequence, with a whole row of its table in one integer.

    A zero bit of `row` marks a place in `first` where the table steps up (Crochemore et al., 2001).
    """
    places: dict[int, int] = {}
    for place, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << place
    row = everywhere = (1 << len(first)) - 1
    for token in second:
        if hits := row & places.get(token, 0):
            row = ((row + hits) | (row - hits)) & everywhere
    return len(first) - row.bit_count()
