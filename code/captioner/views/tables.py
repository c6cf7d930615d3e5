"""Plain aligned tables for the terminal."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from captioner.console import printable
from captioner.metrics import NAMES, Scores

MISSING = "-"
GAP = "  "
NUMERIC = re.compile(r"[-+]?\d[\d.,]*%?|-?")


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of numbers are aligned to the right, and all others to the left."""
    columns = []
    for title, *cells in zip(header, *rows, strict=True):
        texts = [printable(cell) for cell in (title, *cells)]
        width = max(map(_width, texts))
        pad = str.rjust if all(NUMERIC.fullmatch(text) for text in texts[1:]) else str.ljust
        padded = [pad(text, width + len(text) - _width(text)) for text in texts]
        columns.append([padded[0], "-" * width, *padded[1:]])
    return "\n".join(GAP.join(line).rstrip() for line in zip(*columns, strict=True))


def scores_table(scores: Scores) -> str:
    """Each score with its interval. The reasons for missing ones follow."""
    intervals = {key: f"{low:.1f} to {high:.1f}" for key, (low, high) in scores.intervals().items()}
    rows = [
        (NAMES[key], MISSING if value is None else f"{value:.1f}", intervals.get(key, MISSING))
        for key, value in scores.values.items()
    ]
    return "\n".join([text_table(("Metric", "Score", "95% interval"), rows), *score_notes(scores)])


def score_notes(scores: Scores) -> list[str]:
    return [f"{NAMES[key]}: {note}" for key, note in scores.notes.items()]


def _width(text: str) -> int:
    """Terminal cells: two for a wide character, and none for a combining one."""
    shown = [character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf")]
    return len(shown) + sum(unicodedata.east_asian_width(character) in "WF" for character in shown)
