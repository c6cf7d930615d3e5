"""A class's results as a CSV file for the gradebook, and as a file of feedback for each student."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from captioner.console import printable
from captioner.data.cells import escape_cell
from captioner.files import atomic_file
from captioner.teaching.autograder.parts import PARTS
from captioner.teaching.autograder.results import Result

HEADER = ("submission", "score", "max_score", *PARTS, "version_problem", "feedback")
HEADING = re.compile(r".*: [\d.e+]+ of [\d.e+]+ points")


def write_gradebook(results: Sequence[Result], path: Path) -> None:
    # With the byte order mark, Excel reads students' names as UTF-8.
    with atomic_file(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(HEADER)
        for result in results:
            points = [result.score, result.max_score, *map(result.points, PARTS)]
            writer.writerow(
                [
                    escape_cell(printable(result.name)),
                    *(f"{each:g}" for each in points),
                    "yes" if result.has("version") else "no",
                    escape_cell("\n".join(map(printable, result.feedback()))),
                ]
            )


def is_gradebook(path: Path) -> bool:
    """One that we wrote. With a column more, it holds the teacher's own work."""
    return _first_line(path) == ",".join(HEADER)


def feedback_text(result: Result) -> str:
    heading = f"{printable(result.name)}: {result.score:g} of {result.max_score:g} points"
    return "\n".join([heading, *(f"  {printable(line)}" for line in result.feedback())])


def feedback_files(names: Iterable[str], folder: Path) -> dict[str, Path]:
    """Where two submissions share a name, their paths stand for it, and those hold slashes."""
    return {name: folder / (re.sub(r"[/\\:]", "_", name) + ".txt") for name in names}


def write_feedback(result: Result, path: Path) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(feedback_text(result) + "\n", encoding="utf-8")


def is_feedback(path: Path) -> bool:
    return bool(HEADING.fullmatch(_first_line(path)))


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(10_000).rstrip("\n")
