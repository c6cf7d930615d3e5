"""Runs side by side, as tables for the terminal, for Markdown and for a page."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from captioner.console import printable
from captioner.files import atomic_file
from captioner.metrics import NAMES, paired_bootstrap
from captioner.options.declare import flag
from captioner.options.training import foreign_options
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.evaluate import NOT_COMPARABLE
from captioner.pipeline.study import Study
from captioner.views.tables import MISSING, NUMERIC, score_notes, text_table

MAIN_SCORES = ("bleu1", "bleu4", "meteor", "cider")
SAMPLED_SCORES = ("bleu1", "bleu4", "cider")
SIGNIFICANCE = 0.05

Runs = Sequence[Assessment]


class Cell(NamedTuple):
    value: str
    interval: tuple[float, float] | None = None

    @property
    def span(self) -> str:
        return "{:.1f} to {:.1f}".format(*self.interval) if self.interval else ""

    def __str__(self) -> str:
        return f"{self.value} ({self.span})" if self.interval else self.value


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]
    notes: Sequence[str] = ()

    def is_prose(self, column: int) -> bool:
        return all(isinstance(row[column], str) and not NUMERIC.fullmatch(row[column]) for row in self.rows)

    def text(self) -> str:
        return "\n".join([self.title, "", text_table(self.header, self.rows), *map(printable, self.notes)])

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        lines = "\n".join(f"| {' | '.join(map(_plain_markdown, row))} |" for row in rows)
        return "\n\n".join([f"## {self.title}", lines, *map(_plain_markdown, self.notes)])


def tables(runs: Runs, temperatures: Sequence[float] = (), retrieval: bool = False) -> list[Table]:
    """The scores of runs that have their data, and whatever else is asked for."""
    optional = [
        differences_table(runs),
        temperature_table(runs, temperatures) if temperatures else None,
        retrieval_table(runs) if retrieval else None,
    ]
    return [results_table(runs), *(table for table in optional if table and table.rows)]


def results_table(runs: Runs) -> Table:
    rows, first = [], runs[0].evaluation
    notes = [
        f"{len(first.photos):,} test images, {runs[0].search.decode} decoding. "
        "Scores are times 100, with 95% bootstrap intervals over the images."
    ]
    for one in runs:
        result, values = one.evaluation, one.evaluation.scores.values
        figures = [f"{one.run.parameters:,}", f"{one.seconds:,.0f}", f"{result.perplexity:.2f}"]
        rows.append(
            [one.name, *figures, *(Cell(_score(values[key]), one.intervals.get(key)) for key in MAIN_SCORES)]
        )
        notes += score_notes(result.scores) + ([] if result.comparable else [NOT_COMPARABLE])
        if not _same_images(one, runs[0]):
            notes.append(
                f"{one.name} was tested on other images or references, so its scores do not compare."
            )
        if one.run.vocabulary != runs[0].run.vocabulary:
            notes.append("The vocabularies differ, and perplexities compare only within one vocabulary.")
    header = ["Run", "Parameters", "Training (s)", "Perplexity", *(NAMES[key] for key in MAIN_SCORES)]
    return Table("Test scores", header, rows, list(dict.fromkeys(notes)))


def likelihood_table(runs: Runs) -> Table:
    rows = []
    for one in runs:
        result, values = one.evaluation, one.evaluation.scores.values
        fit = [f"{math.log(result.perplexity):.3f}", f"{result.accuracy:.3f}"]
        others = (
            Cell(_score(values[key]), one.intervals.get(key)) for key in NAMES if key not in MAIN_SCORES
        )
        rows.append([one.name, *fit, *others])
    header = ["Run", "Cross-entropy", "Accuracy", *(NAMES[key] for key in NAMES if key not in MAIN_SCORES)]
    return Table("Further test scores", header, rows, ["Cross-entropy and accuracy are of the next token."])


def differences_table(runs: Runs) -> Table:
    baseline, rows = runs[0], []
    for one in runs[1:]:
        keys = [key for key in ("bleu4", "cider") if key in one.intervals and _same_images(one, baseline)]
        for key in keys:
            delta, low, high, p = paired_bootstrap(one.evaluation.scores, baseline.evaluation.scores, key)
            verdict = "within noise" if p >= SIGNIFICANCE else "better" if delta > 0 else "worse"
            rows.append([one.name, NAMES[key], Cell(f"{delta:+.1f}", (low, high)), f"{p:.3f}", verdict])
    note = (
        f"Each run minus {baseline.name}, by a paired bootstrap over the test images. "
        "It does not cover the noise from one training seed to the next."
    )
    return Table("Differences", ["Run", "Metric", "Difference", "p", "Verdict"], rows, [note])


def temperature_table(runs: Runs, temperatures: Sequence[float]) -> Table:
    rows = []
    for one in runs:
        for temperature in (None, *temperatures):
            scores = one.sampled(temperature)
            values, intervals = scores.values, scores.intervals()
            cells = (Cell(_score(values[key]), intervals.get(key)) for key in SAMPLED_SCORES)
            rows.append([one.name, f"{temperature:g}" if temperature else "greedy", *cells])
    return Table("Sampling", ["Run", "Temperature", *(NAMES[key] for key in SAMPLED_SCORES)], rows)


def retrieval_table(runs: Runs) -> Table:
    rows = [[one.name, *row] for one in runs for row in one.retrieval.table()[1]]
    notes = [f"{one.name}: {note}" for one in runs for note in one.retrieval.notes()]
    return Table("Retrieval", ["Run", *runs[0].retrieval.table()[0]], rows, notes)


def option_lists(runs: Runs) -> list[tuple[str, dict[str, str]]]:
    """Under headings, the options that the runs share, and then each run's own."""
    settings = [_settings(one) for one in runs]
    if len(runs) == 1:
        return [(runs[0].name, settings[0])]
    shared = {
        name: value for name, value in settings[0].items() if all(o.get(name) == value for o in settings)
    }
    others = ({name: value for name, value in own.items() if name not in shared} for own in settings)
    return [("All runs", shared), *((one.name, own) for one, own in zip(runs, others, strict=True) if own)]


def save_tables(runs: Runs, study: Study, markdown: Path, figures: Path) -> None:
    shown = tables(runs, study.temperatures, study.retrieval)
    text = "\n\n".join([f"# {_plain_markdown(study.title)}", *(table.markdown() for table in shown)])
    records = json.dumps({"title": study.title, "runs": [_record(one, study) for one in runs]}, indent=1)
    for path, content in ((markdown, text), (figures, records)):
        with atomic_file(path) as scratch:
            scratch.write_text(content + "\n", encoding="utf-8")


def _record(one: Assessment, study: Study) -> dict[str, Any]:
    record: dict[str, Any] = dict(
        name=one.name, folder=str(one.folder), encoder=one.run.encoder, parameters=one.run.parameters
    )
    record |= dict(seconds=one.seconds, options=asdict(one.run.options), decoding=asdict(one.search))
    record |= one.evaluation.summary() | {"intervals": one.intervals}
    if study.temperatures:
        record["sampling"] = {str(t or "greedy"): one.sampled(t).values for t in (None, *study.temperatures)}
    return record | (one.retrieval.summary() if study.retrieval else {})


def _settings(one: Assessment) -> dict[str, str]:
    run = one.run
    foreign = foreign_options(run.options.type)
    options = {
        name: value for name, value in asdict(run.options).items() if name not in foreign and value != ""
    }
    if run.options.init_from:
        options["init_from"] = Path(run.options.init_from).name
    facts = {
        "encoder": (run.encoder or "unnamed").partition(":")[0],
        "parameters": f"{run.parameters:,}",
        "vocabulary": f"{run.vocab_size:,}",
        "epoch kept": f"{run.best_epoch} of {len(run.history)}",
    }
    return {flag(name): str(value) for name, value in options.items()} | facts


def _same_images(one: Assessment, other: Assessment) -> bool:
    first, second = ([(photo.id, photo.captions) for photo in own.split.photos] for own in (one, other))
    return first == second


def _score(value: float | None) -> str:
    return MISSING if value is None else f"{value:.1f}"


def _plain_markdown(text: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
