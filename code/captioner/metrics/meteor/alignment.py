"""The choice, among all matches, of a set that uses each word at most once."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from captioner.metrics.meteor.matching import EXACT, Match

BEAM = 40
NO_CHUNK = -1

# Minus the coverage, closed chunks, distance | candidate words used (bits), the next free reference word,
# where the open chunk ends in the candidate, the matches. The first three rank it: lower is better.
Chain = tuple[Match, "Chain"] | None
Path = tuple[int, int, int, int, int, int, Chain]
_rank = itemgetter(0, 1, 2)


def align(matches: Sequence[Match]) -> tuple[Sequence[Match], int]:
    """The alignment and its number of chunks, by beam search along the reference.

    It prefers the most words covered, then the fewest chunks, then the shortest distance between matched
    words. A match without a rival is always taken. Rounded coverage, and a distance that grows with every
    option tried, are not in the paper: they reproduce the scores of the METEOR 1.5 program.
    """
    ours = Counter(place for match in matches for place in range(match.start, match.end))
    theirs = Counter(
        place for match in matches for place in range(match.reference_start, match.reference_end)
    )
    starting: dict[int, list[Match]] = {}
    for match in matches:
        starting.setdefault(match.reference_start, []).append(match)

    paths: list[Path] = [(0, 0, 0, 0, 0, NO_CHUNK, None)]
    for place in sorted({*starting, *(match.reference_end for match in matches)}):
        options = starting.get(place, [])
        certain = len(options) == 1 and _unrivalled(options[0], ours, theirs)
        paths = sorted(_extend(paths, place, options, certain), key=_rank)[:BEAM]
    chunks, chain = paths[0][1], paths[0][-1]
    chosen = []
    while chain:
        match, chain = chain
        chosen.append(match)
    return chosen, chunks


def _unrivalled(match: Match, ours: Counter[int], theirs: Counter[int]) -> bool:
    return all(ours[place] == 1 for place in range(match.start, match.end)) and all(
        theirs[place] == 1 for place in range(match.reference_start, match.reference_end)
    )


def _extend(paths: list[Path], place: int, options: list[Match], certain: bool) -> list[Path]:
    """Each path with each match that starts at `place` in the reference, and with none."""
    steps = [
        (m, (1 << m.end) - (1 << m.start), _coverage(m), m.start, m.end, m.reference_end) for m in options
    ]
    extended = []
    for path in paths:
        loss, chunks, distance, used, free, chunk_end, chosen = path
        if place < free:
            extended.append(path)
            continue
        closed = chunks + (chunk_end != NO_CHUNK)
        for match, words, gain, start, end, after in steps:
            if not used & words:
                now = chunks if start == chunk_end else closed
                extended.append((loss - gain, now, distance, used | words, after, end, (match, chosen)))
                distance += abs(place - start)
        if not certain:
            extended.append((loss, closed, distance, used, free, NO_CHUNK, chosen))
    return extended


def _coverage(match: Match) -> int:
    """Words covered in both sentences. An inexact match counts half on each side, rounded down."""
    ours, theirs = match.end - match.start, match.reference_end - match.reference_start
    return ours + theirs if match.stage == EXACT else ours // 2 + theirs // 2
