"""Caption a split, and score the captions and the model's predictions against the references."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from captioner.console import notice, progress
from captioner.data.dataset import Photo
from captioner.decoding.forcing import force
from captioner.errors import CaptionerError
from captioner.metrics import Scores, score
from captioner.pipeline.caption import Caption, Captioner, Inputs, RunLike
from captioner.pipeline.sources import corpus_of, origin_of
from captioner.runtime.parallel import Result
from captioner.storage.corpus import Corpus

IMAGES_IN_A_CHUNK = 25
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
        if len({tuple(corpus.photos[i].id for i in corpus.split(name)) for corpus in corpora}) > 1:
            raise CaptionerError("The runs were trained on different photos. Give them the same --data.")
        unseen = slice(None) if name == "train" else self._unseen(name)
        self._images_in = [corpus.split(name)[unseen] for corpus in corpora]
        self.images = self._images_in[0]
        self.photos = [self.corpus.photos[image] for image in self.images]

    def _unseen(self, name: str) -> np.ndarray:
        """Another split of the same dataset, such as the course's, may have trained on this one's photos."""
        trained_on = np.concatenate([run.seen_photos for run in self.captioner.runs])
        seen = np.isin(self.corpus.marks(self.corpus.split(name)), trained_on)
        if seen.all():
            raise CaptionerError(f"The model was trained on all the {name} photos of {self.corpus.path}.")
        if seen.any():
            notice(
                f"Leaving out {seen.sum():,} of the {len(seen):,} {name} photos: "
                "the model was trained on them."
            )
        return ~seen

    @classmethod
    def open(
        cls,
        run: RunLike | Sequence[RunLike] | None,
        data: Path | str | None = None,
        split: str = "test",
        images: Path | str | None = None,
    ) -> "Split":
        captioner = Captioner.load(run)
        if images and not data:
            raise CaptionerError("--images goes with --data. Give both.")
        origin = origin_of(data, images) if data else None
        return cls(captioner, [corpus_of(member, origin) for member in captioner.runs], split)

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


def evaluate(
    run: RunLike | Sequence[RunLike] | None,
    data: Path | str | None = None,
    split: str = "test",
    **options: Any,
) -> Evaluation:
    """Score a run, or several as an ensemble. `options` are fields of `DecodeOptions`."""
    return Split.open(run, data, split).evaluate(**options)
