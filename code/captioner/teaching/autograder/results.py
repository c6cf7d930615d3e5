"""From verdicts to points and feedback, and to the file that Gradescope reads."""

from typing import Any, NamedTuple

from .parts import PARTS, Verdict
from .scheme import Scheme


class Result(NamedTuple):
    name: str
    verdicts: dict[str, Verdict]
    notes: list[str]
    scheme: Scheme

    def points(self, part: str) -> float:
        return self.scheme.points[part] if self.verdicts[part].passed else 0

    @property
    def score(self) -> float:
        return round(sum(map(self.points, PARTS)), 6)

    @property
    def max_score(self) -> float:
        return round(sum(self.scheme.points.values()), 6)

    def has(self, outcome: str) -> bool:
        return any(verdict.outcome == outcome for verdict in self.verdicts.values())

    def feedback(self) -> list[str]:
        """A line for each cause of lost points, however many parts it hit, and then the advice."""
        failures: dict[str, list[str]] = {}
        for part, verdict in self.verdicts.items():
            if not verdict.passed:
                failures.setdefault(verdict.message, []).append(part)
        lines = list(self.notes)
        for message, parts in failures.items():
            titles = "Every part" if len(parts) == len(PARTS) else ", ".join(PARTS[p].title for p in parts)
            lost = sum(self.scheme.points[part] for part in parts)
            lines.append(f"{titles} ({f'-{lost:g}' if lost else 'no points'}): {message}")
        for part, verdict in self.verdicts.items():
            if verdict.passed and verdict.message:
                lines.append(f"{PARTS[part].title}: {verdict.message}")
            lines += [f"Advice on {PARTS[part].title}: {advice}" for advice in verdict.advice]
        return lines

    def record(self) -> dict[str, Any]:
        tests = [
            {
                "name": PARTS[part].title,
                "score": self.points(part),
                "max_score": self.scheme.points[part],
                "status": "passed" if verdict.passed else "failed",
                "output": "\n".join([verdict.message, *(f"Advice: {a}" for a in verdict.advice)]).strip(),
            }
            for part, verdict in self.verdicts.items()
        ]
        return {"submission": self.name, "score": self.score, "max_score": self.max_score, "tests": tests}

    def for_gradescope(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "output": "\n".join([f"{self.score:g} of {self.max_score:g} points.", *self.notes]),
            "output_format": "text",  # the default is HTML, and messages quote students' files
            "test_output_format": "text",
            "extra_data": {"grader": "captioner"},
            "tests": self.record()["tests"],
        }
