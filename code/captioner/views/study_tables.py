"""A study's tables as Markdown and as JSON, and how a later sweep knows them for its own."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from captioner.files import atomic_file
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.study import Study
from captioner.pipeline.sweep import SweepOutcome
from captioner.storage.shard import digest
from captioner.views import summary
from captioner.views.comparison import ResultTable, plain_markdown

SIGNATURE = "\n\n<!-- Written by captioner sweep: {} -->\n"
# Release 0.1.0 signed nothing. Its file is a title, and then sections of one table and its notes.
UNSIGNED_START = re.compile(
    r"# .*\n\n## Test scores\n\n\| Run \| Parameters \| Training \(s\) \| Perplexity \|"
)
UNSIGNED_LINE = re.compile(
    r"|\|.*\||## (Test scores|Differences|Sampling|Retrieval)|(METEOR|CIDEr): .*"
    r"|.*(bootstrap|do not compare|one vocabulary|published ones|scores every pair|chosen on the val split).*"
)


def save_markdown(path: Path, title: str, notes: Sequence[str], tables: Sequence[ResultTable]) -> None:
    """The signature is a digest of the text, so a file that someone has written in is no longer ours."""
    parts = [f"# {plain_markdown(title)}", *map(plain_markdown, notes), *(t.markdown() for t in tables)]
    _save(path, _signed("\n\n".join(parts)))


def save_json(path: Path, study: Study, outcome: SweepOutcome) -> None:
    records = [_record(one, study) for one in outcome.runs]
    _save(
        path, json.dumps({"title": study.title, "runs": records, "failed": outcome.failed}, indent=1) + "\n"
    )


def is_our_markdown(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    if UNSIGNED_START.match(text):
        return all(map(UNSIGNED_LINE.fullmatch, text.splitlines()[1:]))
    return text == _signed(text.rpartition("\n\n")[0])


def is_our_json(path: Path) -> bool:
    try:
        saved = json.loads(path.read_bytes())
        return "title" in saved and {"folder", "options", "decoding", "intervals"} <= saved["runs"][0].keys()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def _signed(text: str) -> str:
    return text + SIGNATURE.format(digest(text)[:12])


def _save(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _record(one: Assessment, study: Study) -> dict[str, Any]:
    record: dict[str, Any] = dict(
        name=one.name, folder=str(one.folder), encoder=one.run.encoder, parameters=one.run.parameters
    )
    record |= dict(data=summary.dataset_name(one), seconds=one.seconds)
    record |= dict(options=one.run.options.as_dict(), decoding=asdict(one.search))
    record |= one.evaluation.summary() | {"intervals": one.intervals}
    if study.temperatures:
        record["sampling"] = {str(t or "greedy"): one.sampled(t).values for t in (None, *study.temperatures)}
    return record | (one.retrieval.summary() if study.retrieval else {})
