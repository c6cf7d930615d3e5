"""Runs side by side, as tables for the terminal, for Markdown and for a page."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from captioner.console import printable
from captioner.metrics import NAMES, paired_bootstrap
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.evaluate import NOT_COMPARABLE
from captioner.views.summary import Runs, data_facts, grouped, tested_on, verdict
from captioner.views.tables import NUMERIC, interval_text, score_notes, score_text, text_table

MAIN_SCORES = ("bleu1", "bleu4", "meteor", "cider")
SAMPLED_SCORES = ("bleu1", "bleu4", "cider")
RETRIEVAL_TERMS = {
    "T": "T ranks by how likely the decoder finds the sentence, given the image.",
    "I": "I ranks by how well the decoder rebuilds the image's features from the sentence.",
    "T+I": "T+I is their weighted sum.",
    "text-tower": "text-tower ranks by SigLIP's own text encoder, and the decoder plays no part.",
    "single": "With single sentences, each reference is ranked on its own.",
    "joined": "With joined ones, all the references of an image count as one text.",
}
RECALL_MEANS = "R@K is the percentage of queries with a right answer among the first K."


class Cell(NamedTuple):
    value: str
    interval: tuple[float, float] | None = None

    @property
    def span(self) -> str:
        return interval_text(self.interval) if self.interval else ""

    def __str__(self) -> str:
        return f"{self.value} ({self.span})" if self.interval else self.value


class ResultTable(NamedTuple):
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
        lines = "\n".join(f"| {' | '.join(map(plain_markdown, row))} |" for row in rows)
        return "\n\n".join([f"## {self.title}", lines, *map(plain_markdown, self.notes)])


def tables(runs: Runs, temperatures: Sequence[float] = (), retrieval: bool = False) -> list[ResultTable]:
    """The scores of runs that have their data, and whatever else is asked for."""
    optional = [
        differences_table(runs),
        temperature_table(runs, temperatures) if temperatures else None,
        retrieval_table(runs) if retrieval else None,
    ]
    return [results_table(runs), *(table for table in optional if table and table.rows)]


def results_table(runs: Runs) -> ResultTable:
    spread = ", with 95% bootstrap intervals over the images" if runs[0].intervals else ""
    notes = [f"{tested_on(runs[0])}, {runs[0].search.decode} decoding. Scores are times 100{spread}."]
    rows = []
    for one in runs:
        result = one.evaluation
        others = [f"{result.perplexity:.2f}", f"{one.run.parameters:,}", f"{one.seconds:,.0f}"]
        rows.append([one.name, *(_score_cell(one, key) for key in MAIN_SCORES), *others])
        notes += score_notes(result.scores) + ([] if result.comparable else [NOT_COMPARABLE])
        if not one.tested_like(runs[0]):
            notes.append(f"The scores of {one.name} do not compare: they are for {tested_on(one)}.")
        if one.run.vocabulary != runs[0].run.vocabulary:
            notes.append("The vocabularies differ, and perplexities compare only within one vocabulary.")
    header = ["Run", *(NAMES[key] for key in MAIN_SCORES), "Perplexity", "Parameters", "Training (s)"]
    return ResultTable("Test scores", header, rows, list(dict.fromkeys(notes)))


def likelihood_table(runs: Runs) -> ResultTable:
    keys = [key for key in NAMES if key not in MAIN_SCORES]
    rows = []
    for one in runs:
        fit = [f"{math.log(one.evaluation.perplexity):.3f}", f"{one.evaluation.accuracy:.3f}"]
        rows.append([one.name, *fit, *(_score_cell(one, key) for key in keys)])
    header = ["Run", "Cross-entropy", "Accuracy", *(NAMES[key] for key in keys)]
    return ResultTable(
        "Further test scores", header, rows, ["Cross-entropy and accuracy are of the next token."]
    )


def differences_table(runs: Runs) -> ResultTable:
    baseline, rows = runs[0], []
    for one in runs[1:]:
        keys = [key for key in ("bleu4", "cider") if key in one.intervals and one.tested_like(baseline)]
        for key in keys:
            delta, low, high, p = paired_bootstrap(one.evaluation.scores, baseline.evaluation.scores, key)
            difference = Cell(f"{delta:+.1f}" if round(delta, 1) else "0.0", (low, high))
            rows.append([one.name, NAMES[key], difference, f"{p:.3f}", verdict(one, baseline, key)])
    note = (
        f"Each run minus {baseline.name}, by a paired bootstrap over the test images. "
        "It does not cover the noise from one training seed to the next."
    )
    return ResultTable("Differences", ["Run", "Metric", "Difference", "p", "Verdict"], rows, [note])


def temperature_table(runs: Runs, temperatures: Sequence[float]) -> ResultTable:
    rows = []
    for one in runs:
        for temperature in (None, *temperatures):
            scores = one.sampled(temperature)
            values, intervals = scores.values, scores.intervals()
            cells = (Cell(score_text(values[key]), intervals.get(key)) for key in SAMPLED_SCORES)
            rows.append([one.name, f"{temperature:g}" if temperature else "greedy", *cells])
    return ResultTable("Sampling", ["Run", "Temperature", *(NAMES[key] for key in SAMPLED_SCORES)], rows)


def retrieval_table(runs: Runs) -> ResultTable:
    rows = [[one.name, *row] for one in runs for row in one.retrieval.table()[1]]
    shown = {cell for row in rows for cell in row[1:]}
    notes = [RECALL_MEANS, *(meaning for term, meaning in RETRIEVAL_TERMS.items() if term in shown)]
    for note in dict.fromkeys(note for one in runs for note in one.retrieval.notes()):
        names = [one.name for one in runs if note in one.retrieval.notes()]
        notes.append(note if len(names) == len(runs) else f"{', '.join(names)}: {note}")
    return ResultTable("Retrieval", ["Run", *runs[0].retrieval.table()[0]], rows, notes)


def data_table(runs: Runs) -> ResultTable:
    groups = grouped({one.name: data_facts(one) for one in runs})
    rows = [[heading, *fact] for heading, facts in groups for fact in facts.items()]
    return ResultTable("Data and decoding", ["Run", "What", "Value"], rows)


def plain_markdown(text: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _score_cell(one: Assessment, key: str) -> Cell:
    return Cell(score_text(one.evaluation.scores.values[key]), one.intervals.get(key))
