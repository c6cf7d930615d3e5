"""A run's results on the test split. Each is computed once, and then read from the cache."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.data.dataset import Origin
from captioner.errors import CaptionerError
from captioner.files import atomic_file, cache_dir
from captioner.locations import find_run
from captioner.metrics import Scores
from captioner.metrics.meteor import english, meteor
from captioner.metrics.scores import Metric
from captioner.options.declare import flag
from captioner.options.decoding import DecodeOptions
from captioner.pipeline.evaluate import Evaluation, Split
from captioner.pipeline.retrieve import Retrieval, retrieve
from captioner.pipeline.sources import origin_of
from captioner.runtime.source import source_digest
from captioner.storage.run import Run, arrays_digest
from captioner.storage.shard import digest

# All the code between a run's weights and its scores.
SOURCES = ("data", "decoding", "encoders", "metrics", "models", "options", "pipeline", "runtime", "storage")


@dataclass(eq=False)
class Assessment:
    """A named run and its test split, which is None if the run's data is not at hand."""

    name: str
    folder: Path
    run: Run
    origin: Origin | None  # of the data that it is tested on
    tested: Split | None
    decoding: Mapping[str, Any]  # fields of `DecodeOptions`
    ranking: Mapping[str, Any]  # fields of `RetrievalOptions`
    problem: str = ""  # why it has no split
    _sampled: dict[float | None, Scores] = field(default_factory=dict, init=False)

    @property
    def has_data(self) -> bool:
        return self.tested is not None

    @property
    def split(self) -> Split:
        assert self.tested is not None
        return self.tested

    @property
    def main_metric(self) -> str:
        """CIDEr, which a single test image does not have."""
        return "cider" if "cider" in self.evaluation.scores.metrics else "rouge_l"

    def tested_like(self, other: "Assessment") -> bool:
        """On the same photos and references, in the same order."""
        ours, theirs = ([(photo.id, photo.captions) for photo in one.split.photos] for one in (self, other))
        return ours == theirs

    @property
    def search(self) -> DecodeOptions:
        given = dict(self.decoding)
        seed = given.pop("seed", DecodeOptions.seed)  # a search without chance refuses it; `sampled` needs it
        return replace(self.split.captioner.decode_options(**given), seed=seed)

    @property
    def seconds(self) -> float:
        """Of training, without start-up and validation."""
        return sum(epoch.seconds for epoch in self.run.history)

    @cached_property
    def evaluation(self) -> Evaluation:
        split, captions = self.split, self._captions(self.search)
        scores = split.score(captions, meteor=False)
        if english.installed():
            counts = self._cached(
                ["meteor", captions], lambda: split.score(captions).metrics["meteor"].statistics.tolist()
            )
            notes = {key: note for key, note in scores.notes.items() if key != "meteor"}
            scores = Scores(
                scores.images, scores.metrics | {"meteor": Metric(np.array(counts), meteor)}, notes
            )
        else:
            scores = split.score(captions)  # which notes how to install METEOR
        perplexity, accuracy = self._cached("fit", split.perplexity_and_accuracy)
        return Evaluation(split.photos, captions, scores, perplexity, accuracy, split.corpus.has_raw_captions)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return self.evaluation.scores.intervals()

    @cached_property
    def retrieval(self) -> Retrieval:
        question = ["retrieval", self.ranking]
        return Retrieval(**self._cached(question, lambda: asdict(retrieve(self.split, **self.ranking))))

    def sampled(self, temperature: float | None) -> Scores:
        """The scores of captions drawn at `temperature`. None is greedy decoding."""
        if temperature not in self._sampled:
            method: Any = dict(decode="sample", temperature=float(temperature)) if temperature else {}
            plain = DecodeOptions("greedy", max_length=self.search.max_length, seed=self.search.seed)
            self._sampled[temperature] = self.split.score(
                self._captions(replace(plain, **method)), meteor=False
            )
        return self._sampled[temperature]

    def _captions(self, search: DecodeOptions) -> list[str]:
        return self._cached(asdict(search), lambda: self.split.captions(**search.used()))

    @cached_property
    def _identity(self) -> str:
        run, split = self.run, self.split
        model = [
            run.options.as_dict(),
            run.decoder_identity,
            run.tokenizer.to_json(),
            arrays_digest(run.statistics),
        ]
        features = arrays_digest({"pooled": split.corpus.features(split.images, grid=False)})
        data = [split.corpus.fingerprint, features, [photo.captions for photo in split.photos]]
        return digest([source_digest(*SOURCES), model, data])

    def _cached(self, question: object, compute: Callable[[], Any]) -> Any:
        path = cache_dir("results") / f"{digest([self._identity, question])}.json"
        with suppress(OSError, ValueError):  # absent or damaged
            return json.loads(path.read_bytes())
        answer = compute()
        with atomic_file(path) as scratch:
            scratch.write_text(json.dumps(answer))
        return answer


def assess(
    runs: Sequence[Path | str],
    data: Path | str | None = None,
    dataset_choices: Mapping[str, Any] | None = None,
    ranking_options: Mapping[str, Any] | None = None,
    **decoding: Any,
) -> list[Assessment]:
    """Runs on `data` or, by default, each on its own data if that is still there."""
    choices, ranking = dataset_choices or {}, ranking_options or {}
    if choices and not data:
        raise CaptionerError(f"{flag(min(choices))} goes with --data. Give both.")
    assessments = []
    for name, path in run_names(runs).items():
        run, split, problem = Run.open_for_use(path), None, ""
        try:
            split = Split.open(run, data, **choices)
        except CaptionerError as error:
            if data:
                raise
            problem = str(error)
            notice(f"{name} is not scored. {problem}")
        origin = origin_of(data, **choices) if data else run.origin
        assessments.append(Assessment(name, find_run(path), run, origin, split, decoding, ranking, problem))
    return assessments


def run_names(runs: Sequence[Path | str]) -> dict[str, Path | str]:
    """Each run under its folder's name or, if two would share one, under its path."""
    names = [Path(run).resolve().name for run in runs]
    return {name if names.count(name) == 1 else str(run): run for name, run in zip(names, runs, strict=True)}
