"""Train the runs of a study that a folder does not hold yet.

A run is known by what it is trained on and by all its options, not by its name. So a changed study
trains anew without losing the old runs, and studies that share a folder share their identical runs.
"""

import re
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from captioner.console import notice
from captioner.data.dataset import SPLITS
from captioner.encoders import ENCODERS
from captioner.errors import CaptionerError
from captioner.files import check_writable
from captioner.options.training import Options
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.evaluate import Split
from captioner.pipeline.sources import DEFAULT_ENCODER, open_corpus, origin_of
from captioner.pipeline.study import Study, Trial, blaming
from captioner.pipeline.train import train
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run, is_run
from captioner.storage.shard import digest
from captioner.storage.store import is_store
from captioner.training.recipes import choose_options

LONGEST_NAME = 40


class Job(NamedTuple):
    trial: Trial
    data: Path
    folder: Path
    options: Options
    arguments: dict[str, Any]  # of `train`


def sweep(study: Study, data: Path, output: Path) -> list[Assessment]:
    """The runs that succeeded. One that fails is reported, and does not stop the others."""
    check_writable(output)
    jobs = Planner(data, output.absolute()).plan(study.trials)
    done: dict[str, Assessment] = {}
    for number, job in enumerate(jobs, start=1):
        name, parent = job.trial.name, job.trial.parent
        try:
            if parent and parent not in done:
                raise CaptionerError(f"It starts from '{parent}', which failed.")
            run = _finished(job, f"Run {number}/{len(jobs)}, {name}")
            assessment = Assessment(name, job.folder, run, Split.open(run, job.data), study.decoding)
            notice(f"{name}: test perplexity {assessment.evaluation.perplexity:.2f}.")
            done[name] = assessment
        except CaptionerError as error:
            notice(f"error: run '{name}': {error}")
    if not done:
        raise CaptionerError("No run of the study succeeded.")
    return list(done.values())


class Planner:
    """Finds each trial's data, options and folder, so that every mistake shows before any training."""

    def __init__(self, data: Path, output: Path) -> None:
        self.data, self.output = data, output
        self._open = cache(open_corpus)
        self._shelves: dict[Path, dict[Options, Path]] = {}
        self._jobs: dict[str, Job] = {}

    def plan(self, trials: list[Trial]) -> list[Job]:
        for trial in trials:
            with blaming(f"run '{trial.name}'"):
                self._jobs[trial.name] = self._job(trial)
        return list(self._jobs.values())

    def _job(self, trial: Trial) -> Job:
        data, corpus = self._data(trial)
        parent = self._jobs[trial.parent] if trial.parent else None
        untrained_parent = Run(parent.options, 0, 0, (), None, None, None) if parent else None
        start = {"init_from": str(parent.folder)} if parent else {}
        options = replace(choose_options(trial.options | start, corpus, untrained_parent), init_from="")
        encoder = (corpus.encoder or "unnamed").partition(":")[0]
        shelf = f"{encoder}-{digest([corpus.fingerprint, parent and parent.folder.parts[-2:]])[:8]}"
        folder = self._folder(self.output / "runs" / shelf, trial, options)
        planned = dict(lr=options.lr, epochs=options.epochs) if parent else dict(encoder=trial.encoder)
        return Job(trial, data, folder, options, trial.options | start | planned)

    def _data(self, trial: Trial) -> tuple[Path, Corpus]:
        data = self.data
        stores = sorted(filter(is_store, data.iterdir())) if data.is_dir() and not is_store(data) else []
        if stores:
            encoder = trial.encoder or DEFAULT_ENCODER
            if data / encoder not in stores:
                raise CaptionerError(
                    f"{data} has no store named {encoder}. "
                    f"Make it with `captioner prepare DATASET -o {data / encoder} --encoder {encoder}`."
                )
            data /= encoder
        corpus = self._open(origin_of(data), trial.encoder, trial.options.get("augment", 0))
        for split in SPLITS:
            corpus.split(split)
        if trial.options.get("grid") and not corpus.has_grid:
            raise CaptionerError(f"{data} has no feature grid. Use a store that has one.")
        if trial.options.get("finetune") and corpus.encoder != ENCODERS["resnet50"].identity:
            raise CaptionerError('finetune trains ResNet-50. Start from a run with encoder = "resnet50".')
        return data.absolute(), corpus

    def _folder(self, shelf: Path, trial: Trial, options: Options) -> Path:
        """A shelf holds the runs on one data set from one start, which differ in their options alone."""
        if shelf not in self._shelves:
            saved = {folder: Run.open(folder).options for folder in sorted(shelf.glob("*")) if is_run(folder)}
            self._shelves[shelf] = {replace(own, init_from=""): folder for folder, own in saved.items()}
        name = "-".join(re.findall(r"[a-z0-9_.]+", trial.name.lower()))[:LONGEST_NAME].strip(".") or "run"
        return self._shelves[shelf].setdefault(options, shelf / f"{name}-{digest(asdict(options))[:6]}")


def _finished(job: Job, label: str) -> Run:
    run = Run.open(job.folder) if is_run(job.folder) else None
    if run and run.finished:
        notice(f"{label}: done already, in {job.folder}.")
        return run
    notice(f"{label}: {'resuming' if run else 'training'} in {job.folder}.")
    return train(job.data, job.folder, resume=True, **job.arguments)
