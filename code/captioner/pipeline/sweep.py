"""Train the runs of a study that a folder does not hold yet.

A run is known by the content of its inputs and by all its options, not by its name. So a changed study
trains anew without losing the old runs, and studies that share a folder share their identical runs.
"""

import hashlib
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from captioner import course
from captioner.console import notice
from captioner.data.dataset import SPLITS, Origin
from captioner.encoders import ENCODERS
from captioner.errors import CaptionerError
from captioner.files import atomic_file, check_writable
from captioner.options.training import DEFAULT_ENCODER, Options
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.evaluate import Split
from captioner.pipeline.sources import files_of, open_corpus, origin_of
from captioner.pipeline.study import Study, Trial, blaming
from captioner.pipeline.train import train
from captioner.runtime.source import source_digest
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run, is_run
from captioner.storage.shard import digest
from captioner.storage.store import is_store
from captioner.training.recipes import choose_options

LONGEST_NAME = 40
COURSE_FILES = ("layers.py", "transformer.py", "model.py")  # which students edit, and our decoders build on


class Job(NamedTuple):
    trial: Trial
    origin: Origin
    folder: Path
    options: Options
    arguments: dict[str, Any]  # of `train`


class SweepOutcome(NamedTuple):
    runs: list[Assessment]
    failed: dict[str, str]  # the reason, by the run's name


def sweep(study: Study, data: Path, output: Path) -> SweepOutcome:
    """A run that fails is reported, and does not stop the others."""
    check_writable(output)
    jobs = Planner(data, output.absolute(), study.dataset_choices).plan(study.trials)
    runs, failed = [], {}
    for number, job in enumerate(jobs, start=1):
        name, parent = job.trial.name, job.trial.parent
        try:
            if parent in failed:
                raise CaptionerError(f"It starts from '{parent}', which failed.")
            run = _finished(job, f"Run {number}/{len(jobs)}, {name}")
            assert run.origin is not None
            # The same data, which may have moved since.
            run.origin = replace(job.origin, fingerprint=run.origin.fingerprint)
            one = Assessment(
                name,
                job.folder,
                run,
                job.origin,
                Split.open(run, split="test"),
                study.decoding,
                study.ranking,
            )
            notice(f"{name}: test perplexity {one.evaluation.perplexity:.2f}.")
            runs.append(one)
        except CaptionerError as error:
            failed[name] = str(error)
            notice(f"error: run '{name}': {error}")
    if not runs:
        raise CaptionerError("No run of the study succeeded.")
    return SweepOutcome(runs, failed)


def caption_files(study: Study, data: Path) -> list[Path]:
    """Those of a dataset, which no output may replace."""
    return [] if _stores_in(data) else files_of(origin_of(data, **study.dataset_choices))


def _stores_in(data: Path) -> list[Path]:
    return sorted(filter(is_store, data.iterdir())) if data.is_dir() and not is_store(data) else []


class Planner:
    """Finds each trial's data, options and folder, so that every mistake shows before any training."""

    def __init__(self, data: Path, output: Path, dataset_choices: dict[str, Any]) -> None:
        self.data, self.output, self.dataset_choices = data, output, dataset_choices
        self._open, self._file_digest = cache(open_corpus), cache(_file_digest)
        self._groups: dict[Path, dict[Options, Path]] = {}
        self._jobs: dict[str, Job] = {}

    def plan(self, trials: list[Trial]) -> list[Job]:
        for trial in trials:
            with blaming(f"run '{trial.name}'"):
                self._jobs[trial.name] = self._job(trial)
        return list(self._jobs.values())

    def _job(self, trial: Trial) -> Job:
        origin, corpus = self._data(trial)
        parent = self._jobs[trial.parent] if trial.parent else None
        start = {"init_from": str(parent.folder)} if parent else {}
        options = replace(
            choose_options(trial.options | start, corpus, parent.options if parent else None), init_from=""
        )
        encoder = (corpus.encoder or "unnamed").partition(":")[0]
        inputs = [corpus.fingerprint, parent and parent.folder.parts[-2:]]
        if options.word_vectors not in ("", "captions"):
            inputs.append(self._file_digest(Path(options.word_vectors)))
        group = _for_this_code(self.output / "runs" / f"{encoder}-{digest(inputs)[:8]}")
        folder = self._folder(group, trial, options)
        planned = dict(lr=options.lr, epochs=options.epochs) if parent else dict(encoder=trial.encoder)
        return Job(trial, origin, folder, options, trial.options | self.dataset_choices | start | planned)

    def _data(self, trial: Trial) -> tuple[Origin, Corpus]:
        data = self.data
        if stores := _stores_in(data):
            encoder = trial.encoder or DEFAULT_ENCODER
            if data / encoder not in stores:
                raise CaptionerError(
                    f"{data} has no store named {encoder}. "
                    f"Make it with `captioner prepare DATASET -o {data / encoder} --encoder {encoder}`."
                )
            data /= encoder
        origin = origin_of(data, **self.dataset_choices)
        corpus = self._open(origin, trial.encoder, trial.options.get("augment", 0))
        for split in SPLITS:
            corpus.split(split)
        if trial.options.get("grid") and not corpus.has_grid:
            raise CaptionerError(f"{data} has no feature grid. Use a store that has one.")
        if trial.options.get("finetune") and corpus.encoder != ENCODERS["resnet50"].identity:
            raise CaptionerError('finetune trains ResNet-50. Start from a run with encoder = "resnet50".')
        return origin, corpus

    def _folder(self, group: Path, trial: Trial, options: Options) -> Path:
        """The runs in one `group` folder have the same inputs, and differ in their options alone."""
        if group not in self._groups:
            saved = {folder: Run.open(folder).options for folder in sorted(group.glob("*")) if is_run(folder)}
            self._groups[group] = {replace(own, init_from=""): folder for folder, own in saved.items()}
        name = "-".join(re.findall(r"[a-z0-9_.]+", trial.name.lower()))[:LONGEST_NAME].strip(".") or "run"
        return self._groups[group].setdefault(options, group / f"{name}-{digest(options.as_dict())[:6]}")


def _for_this_code(group: Path) -> Path:
    """`group` belongs to the course files that first used it. After an edit, runs go beside it.

    It is a note and no part of the name, so that the runs of release 0.1.0, which kept none, are found.
    """
    code, note = source_digest(*(course.FOLDER / name for name in COURSE_FILES)), group / "code-digest"
    if not note.exists():
        with atomic_file(note) as scratch:
            scratch.write_text(code)
    return group if note.read_bytes() == code.encode() else group.with_name(f"{group.name}-{code[:6]}")


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise CaptionerError(f"Cannot read {path}: {error.strerror}.") from error


def _finished(job: Job, label: str) -> Run:
    run = Run.open(job.folder) if is_run(job.folder) else None
    if run and run.finished:
        notice(f"{label}: done already, in {job.folder}.")
        return run
    notice(f"{label}: {'resuming' if run else 'training'} in {job.folder}.")
    return train(job.origin.path, job.folder, resume=True, **job.arguments)
