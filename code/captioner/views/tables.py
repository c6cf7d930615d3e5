"""Plain aligned tables for the terminal."""

import io
import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from captioner.console import printable
from captioner.metrics import NAMES, Scores

MISSING = "-"
GAP = 2  # spaces between columns
UNLIMITED_WIDTH = 100_000  # so that no cell is cut or wrapped, and a row stays one line in a pipe
NUMERIC = re.compile(r"[-+]?\d[\d.,]*%?|-?")


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of numbers are aligned to the right, and all others to the left."""
    texts = [[printable(cell) for cell in row] for row in rows]
    table = Table(box=None, padding=(0, GAP, 0, 0), pad_edge=False)
    for column, title in enumerate(header):
        is_numeric = all(NUMERIC.fullmatch(row[column]) for row in texts)
        table.add_column(Text(printable(title)), justify="right" if is_numeric else "left")
    table.add_row(*(Rule(characters="-") for _ in header))
    for row in texts:
        table.add_row(*map(Text, row))  # as Text, a name such as [bold] is no markup
    output = io.StringIO()
    Console(file=output, width=UNLIMITED_WIDTH, height=1, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def scores_table(scores: Scores) -> str:
    """Each score with its interval. The reasons for missing ones follow."""
    intervals = {key: interval_text(interval) for key, interval in scores.intervals().items()}
    rows = [
        (NAMES[key], score_text(value), intervals.get(key, MISSING)) for key, value in scores.values.items()
    ]
    return "\n".join([text_table(("Metric", "Score", "95% interval"), rows), *score_notes(scores)])


def score_notes(scores: Scores) -> list[str]:
    return [f"{NAMES[key]}: {note}" for key, note in scores.notes.items()]


def score_text(value: float | None) -> str:
    return MISSING if value is None else f"{value:.1f}"


def interval_text(interval: tuple[float, float]) -> str:
    return "{:z.1f} to {:z.1f}".format(*interval)  # z: never -0.0
