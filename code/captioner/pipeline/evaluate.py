"""Caption a split, and score the captions and the model's predictions against the references."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from captioner.console import notice, progress
from captioner.data.dataset import CHOICE_NAMES, Photo
from captioner.decoding.forcing import force
from captioner.errors import CaptionerError
from captioner.metrics import Scores, score
from captioner.options.declare import flag
from captioner.pipeline.caption import Caption, Captioner, Inputs, RunLike
from captioner.pipeline.sources import corpus_of, origin_of
from captioner.runtime.parallel import Result
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run
from captioner.storage.seen import has_seen, holds_most_names, knows_only_names

IMAGES_IN_A_CHUNK = 25
HELD_OUT = "held-out"  # in place of a split: all the photos that the model has not seen
SEEN_AS = {"train": "the model was trained on them", "val": "the model was validated on them"}
NOT_COMPARABLE = (
    "This data.p has no raw captions, so its references hold <unk> and lack one-letter words. "
    "These scores are not comparable with published ones."
)


@dataclass(frozen=True)
class Evaluation:
    photos: list[Photo]
    captions: list[str]
    scores: Scores
    perplexity: float
    accuracy: float
    comparable: bool

    def summary(self) -> dict[str, Any]:
        figures = dict(perplexity=self.perplexity, accuracy=self.accuracy, images=len(self.photos))
        return self.scores.values | figures | ({} if self.comparable else {"note": NOT_COMPARABLE})


class Split:
    """A captioner, and one split of the data that each of its runs reads."""

    def __init__(self, captioner: Captioner, corpora: Sequence[Corpus], name: str) -> None:
        self.captioner, self.corpora, self.corpus = captioner, corpora, corpora[0]
        self.name = name
        members = [np.arange(len(c.photos)) if name == HELD_OUT else c.split(name) for c in corpora]
        ids = {tuple(c.photos[i].id for i in own) for c, own in zip(corpora, members, strict=True)}
        if len(ids) > 1:
            raise CaptionerError("The runs were trained on different photos. Give them the same --data.")
        self.left_out: dict[str, int] = {}  # how many photos, for each reason
        if name != HELD_OUT and (shared := len(self.corpus.members(name)) - len(members[0])):
            self.left_out["they are also in another split"] = shared
        unseen = self._unseen(members[0])
        self._images_in = [own[unseen] for own in members]
        self.images = self._images_in[0]
        self.photos = [self.corpus.photos[image] for image in self.images]

    def _unseen(self, images: np.ndarray) -> np.ndarray:
        """Which of `images` are new to the model. It may know them from other data, under other names."""
        unseen = np.ones(len(images), bool)
        what = "photos" if self.name == HELD_OUT else f"{self.name} photos"
        for role in {"train": [], "val": ["train"]}.get(self.name, ["train", "val"]):
            by_run = [has_seen(run.statistics, role, self.corpus, images) for run in self.captioner.runs]
            seen = unseen & np.any(by_run, axis=0)
            unseen &= ~seen
            if not unseen.any():
                used = "trained" if role == "train" else "trained or validated"
                raise CaptionerError(
                    f"The model was {used} on all the {what} of {self.corpus.path}, or on copies of them. "
                    "Give it photos that it has not seen."
                )
            if seen.any():
                self.left_out[SEEN_AS[role]] = int(seen.sum())
                notice(f"Leaving out {seen.sum():,} of the {len(images):,} {what}: {SEEN_AS[role]}.")
        return unseen

    @classmethod
    def open(
        cls,
        run: RunLike | Sequence[RunLike] | None,
        data: Path | str | None = None,
        split: str | None = None,
        images: Path | str | None = None,
        **choices: str,
    ) -> "Split":
        """`choices` say how to read a dataset. Without a `split`, `_default_split` chooses."""
        captioner = Captioner.load(run)
        if not data and (given := ["images"] if images else list(choices)):
            raise CaptionerError(f"{flag(given[0])} goes with --data. Give both.")
        origin = origin_of(data, images, None, **choices) if data else None
        corpora = [corpus_of(member, origin) for member in captioner.runs]
        return cls(captioner, corpora, split or _default_split(captioner, corpora[0]))

    def inputs(self, chosen: np.ndarray) -> Inputs:
        """The features of `photos[chosen]`."""
        members = zip(self.corpora, self._images_in, self.captioner.runs, strict=True)
        return [corpus.features(images[chosen], run.options.reads_grid) for corpus, images, run in members]

    def map_chunks(self, job: Callable[[np.ndarray], Result], description: str) -> list[Result]:
        """`job(chosen)` for all the photos, a few at a time, on every core."""
        chunks = self.chunks()
        return list(progress(self.captioner.on_all_cores(job, chunks), description, len(chunks)))

    def chunks(self) -> list[np.ndarray]:
        count = len(self.photos)
        return np.array_split(np.arange(count), -(-count // IMAGES_IN_A_CHUNK))

    def captions(self, **options: Any) -> list[str]:
        inputs = map(self.inputs, np.arange(len(self.photos))[:, None])
        found = self.captioner.search_each(inputs, self.captioner.decode_options(**options))
        return [cast(list[Caption], own)[0].text for own in progress(found, "Captioning", len(self.photos))]

    def score(self, captions: Sequence[str], meteor: bool = True) -> Scores:
        return score(captions, [photo.captions for photo in self.photos], meteor)

    def perplexity_and_accuracy(self) -> tuple[float, float]:
        captioner = self.captioner

        def totals(chunk: np.ndarray) -> list[float]:
            references = self.corpus.token_ids(self.images[chunk], captioner.tokenizer)
            forced = force(captioner.stepper, captioner.stepper_input(self.inputs(chunk)), references)
            return [part.sum() for part in forced]

        log_prob, correct, tokens = np.sum(self.map_chunks(totals, "Reading the references"), axis=0).tolist()
        return math.exp(-log_prob / tokens), correct / tokens

    def evaluate(self, **options: Any) -> Evaluation:
        captions = self.captions(**options)
        fit = self.perplexity_and_accuracy()
        return Evaluation(self.photos, captions, self.score(captions), *fit, self.corpus.has_raw_captions)


def _default_split(captioner: Captioner, corpus: Corpus) -> str:
    """The test split, unless this is new data that has none of its own. Drawing one would waste the rest."""
    given = {photo.split for photo in corpus.photos if photo.split_given}
    if "test" in given or any(_is_own_data(run, corpus) for run in captioner.runs):
        return "test"
    if "val" in given:
        notice(f"{corpus.path} has no test split, so its val split is scored.")
        return "val"
    return HELD_OUT


def _is_own_data(run: Run, corpus: Corpus) -> bool:
    """A run that knows only names cannot tell which photos of its edited or moved dataset are new."""
    if run.origin and run.origin.fingerprint == corpus.fingerprint:
        return True
    is_in_place = run.origin is not None and Path(run.origin.path) == corpus.path
    return knows_only_names(run.statistics) and (is_in_place or holds_most_names(run.statistics, corpus))


def evaluate(
    run: RunLike | Sequence[RunLike] | None,
    data: Path | str | None = None,
    split: str | None = None,
    images: Path | str | None = None,
    **options: Any,
) -> Evaluation:
    """Score a run, or several as an ensemble. `options` are fields of `DecodeOptions` and of `Choices`."""
    choices = {name: options.pop(name) for name in CHOICE_NAMES if name in options}
    return Split.open(run, data, split, images, **choices).evaluate(**options)
